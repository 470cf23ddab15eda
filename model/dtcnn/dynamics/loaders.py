"""Loading images into a simulator without a full-size temporary copy."""

from functools import lru_cache

import numpy as np

from dtcnn.dynamics.codegen.jit import compile_lookup_kernel
from dtcnn.dynamics.result import State, split_row_chunks
from dtcnn.dynamics.runtime.buffers import get_address, get_buffer_address
from dtcnn.dynamics.simulator import Loader, Simulator
from dtcnn.fixed_point.pixels import Image, is_pixels, to_values, to_words
from dtcnn.fixed_point.polarity import Polarity
from dtcnn.ir.planes import ImagePlane


def is_thresholded(plane: ImagePlane, binary_input: bool) -> bool:
    """Return whether the image of `plane` is converted to -1 and +1.

    A mask always is, since a small positive value could otherwise be rounded to 0.
    """
    return plane == "mask" or (binary_input and plane != "bias")


def _convert_image(image: Image, frac_bits: int | None, positive: Polarity, binary: bool) -> State:
    if frac_bits is None:
        return to_values(image, positive, binary=binary)
    return to_words(image, frac_bits, positive, binary=binary)


@lru_cache(maxsize=64)
def _build_lookup_table(
    pixel_bytes: int, word_dtype: str, frac_bits: int | None, positive: Polarity, binary: bool
) -> State:
    gray_levels = np.arange(1 << 8 * pixel_bytes, dtype=f"u{pixel_bytes}")
    return _convert_image(gray_levels, frac_bits, positive, binary).astype(word_dtype)


def create_image_loader(
    image: Image, frac_bits: int | None, positive: Polarity, binary: bool
) -> Loader:
    """Return a loader that writes `image` as raw words of `frac_bits`, or as floats for None."""

    def load(simulator: Simulator, x: State) -> None:
        if not is_pixels(image):
            for rows in split_row_chunks(x):
                x[rows] = _convert_image(image[rows], frac_bits, positive, binary)
            return
        pixels = np.ascontiguousarray(image, f"u{image.itemsize}")
        table = _build_lookup_table(pixels.itemsize, x.dtype.str, frac_bits, positive, binary)
        height, width = x.shape
        kernel_args = np.array(
            [
                get_address(pixels),
                get_buffer_address(table),
                get_address(x),
                width,
                height,
                x.strides[0],
            ]
        )
        simulator.run_parallel_kernel(
            compile_lookup_kernel(8 * pixels.itemsize, 8 * x.itemsize),
            get_buffer_address(kernel_args),
        )

    return load


def create_word_loader(words: State) -> Loader:
    return lambda _, x: np.copyto(x, words, casting="unsafe")
