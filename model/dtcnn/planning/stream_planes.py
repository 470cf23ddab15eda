"""The names of the planes of a row stream."""

from typing import assert_never

from dtcnn.ir.planes import ImagePlane, OutputPlane, Plane, StatePlane

IMAGE_STREAM_PLANES: dict[ImagePlane, str] = {
    "input": "u",
    "second-image": "second",
    "bias": "bias",
    "mask": "mask",
}
"""The plane that holds each image. The mask has one bit, which is set where a cell moves."""


def format_state_plane(layer_index: int) -> str:
    """Return the name of the plane that holds a layer's state: `x1` for `layer_index` 0."""
    return f"x{layer_index + 1}"


def format_g_plane(layer_index: int) -> str:
    """Return the name of the plane that holds a layer's constant g: `g`, `g2`, `g3`, ..."""
    return f"g{layer_index + 1}" if layer_index else "g"


def format_stream_plane(plane: Plane) -> str:
    """Return the stream's plane from which a term reads `plane`. An output is derived from x."""
    match plane:
        case OutputPlane(layer_index) | StatePlane(layer_index):
            return format_state_plane(layer_index)
        case str():
            return IMAGE_STREAM_PLANES[plane]
        case _:
            assert_never(plane)
