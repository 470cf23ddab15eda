"""The weights with which an RGB port computes a grey level."""

# The BT.601 weights with which image files are read, from the low byte up.
LUMA_WEIGHTS = {"blue": 7471, "green": 38470, "red": 19595}
LUMA_FRAC_BITS = 16
