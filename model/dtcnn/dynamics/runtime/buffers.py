"""The arrays of a simulation, and the argument blocks that point the kernels at them."""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dtcnn.dynamics.codegen.abi import (
    ARGUMENT_BLOCK_BYTES,
    ARGUMENT_FIELDS,
    RANGE_QUANTITIES,
    SLOT_BYTES,
    TILE_ROWS,
    pack_slot,
)
from dtcnn.dynamics.lowering.kernel_config import KernelConfig
from dtcnn.dynamics.result import State
from dtcnn.dynamics.runtime.driver import Int64Array
from dtcnn.dynamics.runtime.tiling import build_dirty_table, build_index_map, compute_padded_shape
from dtcnn.fixed_point.interval import Interval
from dtcnn.ir.planes import ImagePlane, Plane

_CACHE_LINE = 64
_HUGE_PAGE = 2**21
# Arrays that are a multiple of the page size apart cause false store-to-load dependencies.
_STAGGER = 5 * _CACHE_LINE


def get_address(array: NDArray[Any]) -> int:
    return array.ctypes.data


def get_buffer_address(array: NDArray[Any]) -> int:
    """Return the address of a writable, contiguous `array`, much faster than `get_address`."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array))


@cache
def _pack_initial_ranges(sum_bits: int) -> bytes:
    """Each minimum starts at the largest value of its lane, and each maximum at the smallest."""
    lane = Interval.from_word_bits(sum_bits)
    return (pack_slot(lane.high) + pack_slot(lane.low)) * len(RANGE_QUANTITIES)


def allocate_aligned(size: int, *, zeroed: bool = False) -> tuple[NDArray[np.uint8], int]:
    """Return `size` cache-aligned bytes and their address. The preceding line is readable."""
    # NumPy requests huge pages from 4 MiB on, and each one that is covered saves 512 page faults.
    alignment = _HUGE_PAGE if size >= _HUGE_PAGE // 2 else _CACHE_LINE
    span = _CACHE_LINE + size + -(_CACHE_LINE + size) % alignment
    block = (np.zeros if zeroed else np.empty)(span + alignment, np.uint8)
    start = get_buffer_address(block)
    padding = _CACHE_LINE + -start % alignment
    return block[padding : padding + size], start + padding


class StateBuffers:
    """Two buffers of x, for even and odd steps, one of g and one for each stored image.

    Each is padded to complete tiles.

    `overlapped` halves the memory of a single layer: its two buffers are then offset by a few rows,
    so that a step overwrites only rows that it has already read.
    """

    def __init__(
        self,
        config: KernelConfig,
        shape: tuple[int, ...],
        first_bias_bits: int,
        *,
        overlapped: bool,
    ) -> None:
        vector_format = config.vector_format
        layer_count = len(config.layers)
        self._config = config
        height, width = shape
        self.height = height
        self.width = width
        rows, stride = compute_padded_shape(shape, vector_format.lane_count)
        self.cell_count = rows * stride

        word_bytes = vector_format.word_bits // 8
        plane_bytes = self.cell_count * vector_format.word_bits // 8
        gap = (TILE_ROWS + config.row_radius) * stride * word_bytes
        back_buffer_offset = -gap if overlapped else layer_count * plane_bytes + _STAGGER
        even_offset = max(0, -back_buffer_offset)
        bias_bytes = [(first_bias_bits or 64) // 8] + [(vector_format.bias_bits or 64) // 8] * (
            layer_count - 1
        )
        images_offset = abs(back_buffer_offset) + layer_count * plane_bytes + _STAGGER
        image_pitch = plane_bytes + _STAGGER
        bias_offsets = [images_offset + len(config.stored_images) * image_pitch]
        for size in bias_bytes:
            bias_offsets.append(bias_offsets[-1] + self.cell_count * size)
        block, base = allocate_aligned(bias_offsets[-1])

        dtype = np.dtype(np.float64 if vector_format.is_float else f"i{word_bytes}")
        self._padded: State = np.ndarray(
            (2, layer_count, rows, stride),
            dtype,
            block.data,
            even_offset,
            (back_buffer_offset, plane_bytes, stride * word_bytes, word_bytes),
        )
        self._padded[0, :, height:] = 0
        self._padded[0, :, :, width:] = 0
        self.x = self._padded[:, :, :height, :width]
        """Indexed by parity, layer, row and column."""
        self.flat: Int64Array = np.ndarray(
            (2, layer_count * plane_bytes // 8),
            np.int64,
            block.data,
            even_offset,
            (back_buffer_offset, 8),
        )
        """The raw bits of all layers, indexed by parity."""
        first_bias = block[bias_offsets[0] : bias_offsets[1]].view(f"V{bias_bytes[0]}")
        self.first_bias = first_bias.reshape(rows, stride)[:height, :width]
        """The first layer's g, whose words may be longer than any of NumPy's."""
        self.images: dict[ImagePlane, State] = {}
        """The images of `config.stored_images`, in the words of x."""
        # The first layer's x buffer holds the input until its g has been computed.
        image_addresses: dict[ImagePlane, int] = {"input": base + even_offset}
        for index, plane in enumerate(config.stored_images):
            offset = images_offset + index * image_pitch
            self.images[plane] = np.ndarray((rows, stride), dtype, block.data, offset)[
                :height, :width
            ]
            image_addresses[plane] = base + offset

        def locate_plane(plane: Plane) -> tuple[int, int]:
            if isinstance(plane, str):
                return image_addresses[plane], 0
            return base + even_offset + plane.layer_index * plane_bytes, back_buffer_offset

        initial_ranges = _pack_initial_ranges(vector_format.sum_bits)
        tables = [call.parameters for call in config.calls]
        self._tables = np.frombuffer(
            bytearray(b"".join([initial_ranges * layer_count, *tables])), np.uint8
        )
        self._maps = [
            [build_index_map(side, layer.edge) for side in shape] for layer in config.layers
        ]
        ranges_address = get_buffer_address(self._tables)
        parameters_address = ranges_address + len(initial_ranges) * layer_count
        mask_address = image_addresses.get("mask", 0)
        # The cache may not hold this array: threads that miss it at once each build their own.
        self._dirty_table, dirty_table = build_dirty_table(
            config.column_radius, vector_format.lane_count
        )
        # Each row has the order of `ARGUMENT_FIELDS`.
        argument_blocks = []
        for call in config.calls:
            (_, row_map), (_, column_map) = self._maps[call.layer_index]
            source = locate_plane(call.source)
            argument_blocks.append(
                [
                    *(0, parameters_address),
                    *source,
                    *(locate_plane(call.reference) if call.reference else source),
                    *(mask_address, base + bias_offsets[call.layer_index]),
                    ranges_address + len(initial_ranges) * call.layer_index,
                    *(dirty_table, row_map, column_map, stride, width, height),
                ]
            )
            parameters_address += len(call.parameters)
        self._argument_blocks = np.array(argument_blocks, np.int64)
        first = get_buffer_address(self._argument_blocks)
        self.argument_blocks = range(
            first, first + self._argument_blocks.nbytes, ARGUMENT_BLOCK_BYTES
        )
        """The address of the argument block of each of `config.calls`."""

    def set_kernels(self, kernels: Sequence[int]) -> None:
        """Store the address of the kernel of each of `config.calls` in its argument block."""
        self._argument_blocks[:, ARGUMENT_FIELDS.index("kernel")] = kernels

    def read_ranges(self, layer: int) -> list[Interval]:
        """Return the observed ranges of `layer`, in the order of `RANGE_QUANTITIES`."""
        slots = self._tables.reshape(-1, SLOT_BYTES)[2 * len(RANGE_QUANTITIES) * layer :][
            : 2 * len(RANGE_QUANTITIES)
        ]
        size = self._config.vector_format.sum_bits // 8
        bounds = [int.from_bytes(bound[:size].tobytes(), "little", signed=True) for bound in slots]
        return list(map(Interval, bounds[::2], bounds[1::2], strict=True))
