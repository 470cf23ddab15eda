"""Conversion between pixels, float cell values and fixed-point words."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dtcnn.errors import InputError
from dtcnn.fixed_point.polarity import Polarity
from dtcnn.limits import MAX_CELLS, MAX_SIDE

Image = NDArray[Any]
"""Rows of `uint8` or `uint16` pixels, or of float values in [-1, 1]."""
Words = NDArray[np.signedinteger[Any]]
"""Raw fixed-point integers."""

MAX_FLOAT_PIXEL_FRAC_BITS = 38
"""Up to this `frac_bits`, the float value of a pixel of 15 bits rounds to the exact word."""


def get_word_dtype(bits: int) -> type[np.signedinteger[Any]]:
    """Return the narrowest of int16, int32 and int64 that holds `bits` signed bits."""
    return np.int16 if bits <= 16 else np.int32 if bits <= 32 else np.int64


def check_size(width: int, height: int) -> None:
    """Raise `InputError` if an image of `width` x `height` pixels is empty or too large."""
    if min(width, height) < 1:
        raise InputError(f"an image of {width} x {height} has no pixels")
    if max(width, height) > MAX_SIDE or width * height > MAX_CELLS:
        raise InputError(
            f"an image of {width} x {height} exceeds the limit of {MAX_SIDE:,} pixels per side"
            f" and {MAX_CELLS:,} in total"
        )


def as_image(array: Any) -> Image:
    """Return `array` as a validated 2-D image, or raise `InputError`. A 1-D array is one row."""
    image = np.asarray(array)
    if image.ndim not in (1, 2):
        raise InputError(f"an image should have rows and columns only, not shape {image.shape}")
    image = np.atleast_2d(image)
    check_size(image.shape[1], image.shape[0])
    if image.dtype.kind == "f":
        if not (image.min() >= -1 and image.max() <= 1):
            raise InputError(
                f"float cell values should be in [-1, 1], not {image.min():g} to {image.max():g}"
            )
    elif not (image.dtype.kind == "u" and image.itemsize <= 2):
        raise InputError(
            f"an image should hold uint8 or uint16 pixels, or floats in [-1, 1], not {image.dtype}"
        )
    return image


def is_pixels(image: Image) -> bool:
    """Return whether `image` holds integer pixels rather than float cell values."""
    return image.dtype.kind == "u"


def _get_sign(positive: Polarity) -> int:
    return 1 if positive == "white" else -1


def _scale_gray_levels(levels: Image, full_scale: int, positive: Polarity) -> NDArray[np.float64]:
    return _get_sign(positive) * (2 * levels.astype(np.float64) - full_scale) / full_scale


def to_values(image: Image, positive: Polarity, *, binary: bool = False) -> NDArray[np.float64]:
    """Return `image` as unquantised values in [-1, 1], or with `binary` as +1 and -1."""
    if is_pixels(image):
        values = _scale_gray_levels(image, np.iinfo(image.dtype).max, positive)
    else:
        values = image.astype(np.float64)
    return np.where(values > 0, 1.0, -1.0) if binary else values


@lru_cache(maxsize=64)
def build_pixel_table(
    full_scale: int, frac_bits: int, positive: Polarity, binary: bool = False
) -> Words:
    """Return the word with `frac_bits` fractional bits for each pixel from 0 to `full_scale`."""
    # The object dtype uses Python integers, since the product can exceed 64 bits.
    centred = _get_sign(positive) * (2 * np.arange(full_scale + 1, dtype=object) - full_scale)
    one = 1 << frac_bits
    magnitude = one if binary else (2 * one * abs(centred) + full_scale) // (2 * full_scale)
    table: Words = (np.sign(centred) * magnitude).astype(get_word_dtype(frac_bits + 2))
    table.flags.writeable = False
    return table


def to_words(image: Image, frac_bits: int, positive: Polarity, *, binary: bool = False) -> Words:
    """Return `image` quantised to `frac_bits` fractional bits: to nearest, ties away from zero."""
    if is_pixels(image):
        return build_pixel_table(np.iinfo(image.dtype).max, frac_bits, positive, binary).take(image)
    # Adding 0.5 in floating point before truncating would round twice.
    fractional_part, integer_part = np.modf(
        np.ldexp(to_values(image, positive, binary=binary), frac_bits)
    )
    words: Words = (integer_part + np.trunc(2 * fractional_part)).astype(
        get_word_dtype(frac_bits + 2)
    )
    return words


def get_pixel_dtype(bit_depth: int) -> type[np.unsignedinteger[Any]]:
    """Return the dtype of pixels of `bit_depth` bits, which must be 8 or 16."""
    if bit_depth not in (8, 16):
        raise InputError(f"the bit depth must be 8 or 16, got {bit_depth!r}")
    return _get_storage_dtype(bit_depth)


def _get_storage_dtype(bit_depth: int) -> type[np.unsignedinteger[Any]]:
    return np.uint8 if bit_depth <= 8 else np.uint16


def values_to_pixels(
    values: NDArray[np.floating[Any]], positive: Polarity, bit_depth: int = 8
) -> Image:
    """Return float states or outputs as the nearest pixels of `bit_depth` bits."""
    gray_levels = (_get_sign(positive) * np.clip(values, -1, 1) + 1) * (2**bit_depth - 1) / 2
    pixels: Image = np.floor(gray_levels + 0.5).astype(_get_storage_dtype(bit_depth))
    return pixels


def words_to_pixels(words: Words, frac_bits: int, positive: Polarity, bit_depth: int = 8) -> Image:
    """Return raw states or outputs as the nearest pixels of `bit_depth` bits."""
    one = 1 << frac_bits
    product_bits = frac_bits + bit_depth + 3
    product_type = get_word_dtype(product_bits) if product_bits <= 64 else object
    full_scale = 2**bit_depth - 1
    # In place, since a program converts the result of every task.
    gray_levels = np.clip(words, -one, one).astype(product_type, copy=False)
    gray_levels *= _get_sign(positive) * full_scale
    gray_levels += one * full_scale + one
    gray_levels >>= frac_bits + 1
    pixels: Image = gray_levels.astype(_get_storage_dtype(bit_depth))
    return pixels


def to_eight_bits(image: Image, positive: Polarity) -> NDArray[np.uint8]:
    """Return `image` rounded to 8-bit pixels."""
    return to_gray_levels(image, positive, 8)


def to_gray_levels(image: Image, positive: Polarity, bit_depth: int) -> Image:
    """Return `image` rounded to the integers from 0 to 2^`bit_depth` - 1 that a port carries."""
    if is_pixels(image) and 8 * image.itemsize == bit_depth:
        return image
    return values_to_pixels(to_values(image, positive), positive, bit_depth)


def expand_gray_levels(levels: NDArray[Any], bit_depth: int) -> Image:
    """Return the nearest `uint8` or `uint16` pixels to `levels` of `bit_depth` bits."""
    dtype = _get_storage_dtype(bit_depth)
    source_scale = 2**bit_depth - 1
    target_scale = np.iinfo(dtype).max
    if source_scale != target_scale:
        levels = (levels.astype(np.uint32) * target_scale + source_scale // 2) // source_scale
    return levels.astype(dtype, copy=False)


def reduce_bit_depth(image: Image, positive: Polarity, bit_depth: int) -> Image:
    """Return `image` as `uint8` or `uint16` pixels that have only 2^`bit_depth` levels."""
    return expand_gray_levels(to_gray_levels(image, positive, bit_depth), bit_depth)


def to_model_image(image: Image, positive: Polarity, bit_depth: int) -> Image:
    """Return the image with the exact values of `image` on a port of `bit_depth` bits.

    No integer dtype has a full scale of 9 to 15 bits, so those give float cell values.
    """
    if bit_depth not in range(9, 16):
        return reduce_bit_depth(image, positive, bit_depth)
    return _scale_gray_levels(
        to_gray_levels(image, positive, bit_depth), 2**bit_depth - 1, positive
    )
