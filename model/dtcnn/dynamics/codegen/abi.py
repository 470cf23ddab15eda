"""The binary interface of the kernels: vector formats, tile sizes and argument tables."""

import struct
from collections.abc import Collection, Mapping, Sequence
from enum import IntFlag, auto
from functools import cache
from typing import NamedTuple

from dtcnn.dynamics.codegen.numba_internals import get_target_features
from dtcnn.dynamics.codegen.tap_patterns import OFFSETS_3X3, Offset, TapPattern

TILE_ROWS = 4
"""Rows of a tile, each one vector wide. A band is one row of tiles."""
SEGMENT_TILES = 32
"""The maximum number of adjacent tiles of a band that one kernel call processes."""
WINDOW_MARGIN = 512
"""Bytes of padding on each side of a scratch row: the maximum radius in the widest lane."""
WINDOW_STRIDE = 64 * SEGMENT_TILES + 2 * WINDOW_MARGIN + 64

# The step kernel returns these flags above a dirty mask, which covers its segment and one more tile
# on each side.
MOVED = 1 << 40
UNSETTLED = 1 << 41

VECTOR_PARTS = 8
"""The step kernel finds which of this many equal parts of a vector changed."""

# The convergence test that the step kernel applies.
NO_TEST, SETTLED_TEST, EQUILIBRIUM_TEST = range(3)

PAIRED_MAGNITUDE_LIMIT = 2**15 - 1
"""The largest cell and weight in a paired format."""

ENERGY_BITS = 384
RECORD_WORDS = ENERGY_BITS // 64 + 1
"""64-bit words recorded per layer and step: the energy, then the overflow count."""

ARGUMENT_FIELDS = (
    *("kernel", "parameters", "source", "back_buffer_offset"),
    *("reference", "reference_back_buffer_offset", "mask", "bias", "ranges", "dirty_table"),
    *("row_map", "column_map", "stride", "width", "height"),
)
"""The argument block: addresses and sizes, 64 bits each. `back_buffer_offset` is the distance in
bytes from the source at even steps to the source at odd steps. `kernel` is the kernel that reads
the block. `dirty_table` has a byte of dirty bits for each mask of unchanged `VECTOR_PARTS`.
"""
ARGUMENT_BLOCK_BYTES = 8 * len(ARGUMENT_FIELDS)
ROUNDING_FIELDS = ("shift", "add_if_positive", "add_if_negative", "ties_to_even")
PARAMETER_FIELDS = (
    *("features", "entry_count", "row_radius", "column_radius"),
    *("boundary", "one", "source_limit", "reference_limit", "scale_bits", "offset", "h"),
    *ROUNDING_FIELDS,
    *(f"weight{offset}" for offset in OFFSETS_3X3),
    *("can_overflow", "wrap_shift", "min_state", "max_state", "convergence_tolerance"),
    *("settles_by_output", "max_negative_target", "constant_bias", "random_key"),
    *(f"product_{name}" for name in ROUNDING_FIELDS),
)
"""The parameter table. `entry_count` taps or function groups follow it.

A plane is read as clip(word, -limit, limit), which gives y for a limit of `one`.
"""
SLOT_BYTES = 32
"""Bytes per parameter. Slots are little-endian, so a kernel loads only the width of its lanes."""
RANGE_QUANTITIES = ("x", "g", "r")
"""The quantities whose minimum and maximum the statistics kernel records, one slot for each."""


class Feature(IntFlag):
    """An optional part of a kernel."""

    PARTIAL_SUMS = auto()
    """Call the kernel of the preceding argument block, and add the sums that it stores."""
    SIGN_SOURCE = auto()
    SIGN_REFERENCE = auto()
    MASK = auto()
    CLIPS_STATE = auto()
    """Clip x' to `min_state` and `max_state`, which does not count as an overflow."""
    STEP_FUNCTION = auto()
    MULTIPLIES = auto()
    SELF_REFERENCE = auto()
    """The reference is the source. This and the next two only save work in a fused kernel."""
    ODD_SEGMENTS = auto()
    """Every segment is a clip to a range that is symmetric about 0."""
    SHARES_WINDOW = auto()
    """The kernel's own taps read this term's source, and only at the centre."""
    CONSTANT_BIAS = auto()
    """g is the parameter `constant_bias`, and its array is never written."""
    TRUNCATES = auto()
    """dx is rounded toward zero, with instructions of AVX2."""
    MULTIPLIES_HIGH = auto()
    """With `TRUNCATES`: dx is the high half of a 32-bit product. In 16-bit lanes h / 2^shift must
    be below 1. In paired lanes shift must be at most 16, and the top byte of r only its sign."""
    DYNAMIC = auto()
    """Test the parameter `features` at run time, so that one kernel serves every combination."""
    ROUNDS_PRODUCTS = auto()
    """Round each product of the step. It needs `GENERIC_PATTERN`, and lanes that are not paired."""
    STOCHASTIC = auto()
    """Round the step stochastically. It needs lanes that are not paired."""


NO_FEATURES = Feature(0)
COMPILE_TIME_FEATURES = Feature.ROUNDS_PRODUCTS | Feature.STOCHASTIC
"""The features that even a kernel with `Feature.DYNAMIC` does not test at run time."""


class KernelVariant(NamedTuple):
    """The compile-time options of a kernel, other than its vector format.

    Attributes:
        pattern: The tap pattern. In a function term, tap group k is `FunctionGroup` k - 1.
        features: The optional parts.
        segment_counts: For a fused function term, the number of segments in each group.
        fused_terms: The terms that are computed inline, in the order of their argument blocks.
        constants: The parameters that are compile-time constants, with their values.
    """

    pattern: TapPattern
    features: Feature
    segment_counts: tuple[int, ...] = ()
    fused_terms: tuple[KernelVariant, ...] = ()
    constants: tuple[tuple[str, float], ...] = ()


class FunctionGroup(NamedTuple):
    """Taps that share a function, whose sum over them is `constant` plus each segment's sum.

    A segment (low, high, weight) gives weight * clip(v, low, high). With `Feature.STEP_FUNCTION`
    it gives weight * high where v > low, and 0 elsewhere.
    """

    offsets: Sequence[Offset]
    constant: float
    segments: Sequence[tuple[float, float, float]]


class VectorFormat(NamedTuple):
    """The compile-time types of a kernel. Taps, formats and roundings are run-time parameters."""

    lane_count: int
    """Cells per vector."""
    word_bits: int
    """The storage width of x."""
    bias_bits: int
    """The storage width of g, or 0 where it is a float."""
    sum_bits: int
    paired: bool = False
    """Whether 16-bit cells are multiplied two taps at a time into 32-bit sums, as x86 can."""
    is_float: bool = False
    """Whether x and the sums are floats."""

    @property
    def cell_bits(self) -> int:
        """The width of y in scratch memory."""
        return self.word_bits if self.paired else self.sum_bits

    @property
    def partial_sum_bytes(self) -> int:
        """The size of the sums of one segment, which are stored below a thread's scratch rows."""
        return SEGMENT_TILES * TILE_ROWS * self.lane_count * self.sum_bits // 8


class CpuFeatures(NamedTuple):
    vector_bits: int
    has_pair_multiply: bool
    has_sign_transfer: bool


@cache
def detect_cpu_features() -> CpuFeatures:
    """Return the vector capabilities of the CPU that Numba compiles for."""
    features = get_target_features()
    bits = 512 if "+avx512bw" in features else 256 if "+avx2" in features else 128
    return CpuFeatures(bits, has_pair_multiply="+sse2" in features, has_sign_transfer=bits == 256)


def pack_slot(value: float) -> bytes:
    """Return `value` as one little-endian slot of `SLOT_BYTES`."""
    if isinstance(value, float):
        return struct.pack("<d", value).ljust(SLOT_BYTES, b"\0")
    return value.to_bytes(SLOT_BYTES, "little", signed=True)


def pack_linear_parameters(
    vector_format: VectorFormat, taps: Mapping[Offset, float], parameters: Mapping[str, float]
) -> bytes:
    """Return the parameter table, then each tap's byte offset in scratch and its weight."""
    radii = compute_radii(taps)
    entries = _pack_tap_pairs(taps) if vector_format.paired else taps
    weights = {f"weight{offset}": taps.get(offset, 0) for offset in OFFSETS_3X3}
    slots: list[float] = []
    for offset, weight in entries.items():
        slots += [_compute_scratch_offset(vector_format, offset, radii[0]), weight]
    return _pack_table({**parameters, **weights, "entry_count": len(entries)}, radii, slots)


def pack_function_parameters(
    vector_format: VectorFormat, groups: Sequence[FunctionGroup], parameters: Mapping[str, float]
) -> bytes:
    """Return the parameter table, then the slots of each group.

    They are its tap count, segment count and constant, each tap's byte offset in scratch, and the
    three numbers of each segment.
    """
    radii = compute_radii([offset for group in groups for offset in group.offsets])
    slots: list[float] = []
    for offsets, constant, segments in groups:
        slots += [len(offsets), len(segments), constant]
        slots += [_compute_scratch_offset(vector_format, offset, radii[0]) for offset in offsets]
        slots += [number for segment in segments for number in segment]
    return _pack_table({**parameters, "entry_count": len(groups)}, radii, slots)


def compute_radii(offsets: Collection[Offset]) -> tuple[int, int]:
    """Return the largest row and column distances among `offsets`."""
    row_radius = max((abs(row) for row, _ in offsets), default=0)
    return row_radius, max((abs(column) for _, column in offsets), default=0)


def _compute_scratch_offset(vector_format: VectorFormat, offset: Offset, row_radius: int) -> int:
    row, column = offset
    return (row + row_radius) * WINDOW_STRIDE + column * vector_format.cell_bits // 8


def _pack_table(
    parameters: Mapping[str, float], radii: tuple[int, int], entry_slots: Sequence[float]
) -> bytes:
    """Fields that are missing from `parameters` are 0."""
    values = {**parameters, "row_radius": radii[0], "column_radius": radii[1]}
    slots = [*(values.get(name, 0) for name in PARAMETER_FIELDS), *entry_slots]
    return b"".join(map(pack_slot, slots))


def _pack_tap_pairs(taps: Mapping[tuple[int, int], float]) -> dict[tuple[int, int], float]:
    """Pack each tap and its right neighbour into the two halves of a 32-bit weight."""
    pairs: dict[tuple[int, int], float] = {}
    for i, j in sorted(taps):
        if (i, j - 1) not in pairs:
            pairs[i, j] = int(taps[i, j]) & 0xFFFF | int(taps.get((i, j + 1), 0)) << 16
    return pairs
