"""Selection of the function values that a cell takes from a neighbour, instead of computing them.

Two neighbours need an odd function of their difference with opposite signs. The earlier of them in
raster order computes it. The later takes it from another lane, or else from a delay if that is
smaller than a second function module.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from dtcnn.ir.planes import Plane
from dtcnn.planning.bits import count_address_bits
from dtcnn.planning.function_pieces import estimate_function_luts
from dtcnn.planning.geometry import StreamGeometry
from dtcnn.planning.operands import FunctionTap, OperandSet
from dtcnn.planning.plane_stencil import BoundaryCondition
from dtcnn.planning.value_format import ValueFormat

_RAM_BITS_PER_LUT = 42
"""The ratio of block RAM to lookup tables in an ECP5."""
_LUTS_PER_ADDRESS_BIT = 3
"""For the two column counters of a line buffer."""


def find_partner_lane(operand: FunctionTap, lane: int, geometry: StreamGeometry) -> int | None:
    """Return the lane of the neighbour of `operand`, if it is in the row and beat of `lane`."""
    row_offset, column_offset = operand.offset
    is_in_beat = not row_offset and lane % geometry.lanes_per_row + column_offset >= 0
    return lane + column_offset if is_in_beat else None


def select_delayed_operands(
    operand_set: OperandSet,
    boundary: BoundaryCondition,
    formats: Mapping[Plane, ValueFormat],
    geometry: StreamGeometry,
) -> list[FunctionTap]:
    """Return the operands to take from earlier beats: none, those in the same row, or all.

    `formats` has the format of each plane that `operand_set` reads.
    """
    candidates = [operand for operand in operand_set.partners if _can_delay(operand, boundary)]
    in_row = [operand for operand in candidates if not operand.offset[0]]
    choices: list[list[FunctionTap]] = [[], in_row, candidates]
    return min(
        choices, key=lambda choice: _estimate_luts(operand_set, boundary, choice, formats, geometry)
    )


def _can_delay(operand: FunctionTap, boundary: BoundaryCondition) -> bool:
    """Return whether the value of `operand` at the frame's edge is known without its neighbour."""
    row_offset, column_offset = operand.offset
    if boundary == "periodic":
        return not column_offset
    return isinstance(boundary, int) or abs(row_offset) + abs(column_offset) == 1


def _estimate_luts(
    operand_set: OperandSet,
    boundary: BoundaryCondition,
    delayed: Sequence[FunctionTap],
    formats: Mapping[Plane, ValueFormat],
    geometry: StreamGeometry,
) -> int:
    """Return the size of the logic that depends on `delayed`, with RAM counted as lookup tables."""
    lut_count = 0
    cell_bits = 0
    edge_luts: dict[object, int] = {}
    for operand in operand_set.partners:
        plane = operand.source.plane
        argument_range = formats[plane].value_range - formats[plane].value_range
        unit_luts = estimate_function_luts(operand.function, argument_range)
        result_bits = operand.function.compute_range(argument_range).bits
        lanes = [
            lane
            for lane in range(geometry.lane_count)
            if find_partner_lane(operand, lane, geometry) is None
        ]
        if operand not in delayed:
            lut_count += len(lanes) * unit_luts
            continue
        cell_bits += -operand.offset[0] * result_bits
        if isinstance(boundary, int):
            lut_count += len(lanes) * result_bits
            edge_luts |= {(operand.function, plane, lane): unit_luts for lane in lanes}
    if cell_bits:
        lut_count += _LUTS_PER_ADDRESS_BIT * count_address_bits(geometry.burst_cycles)
    rows_above: Counter[Plane] = Counter()
    for tap in operand_set.list_taps(excluded=delayed):
        rows_above[tap.plane] = max(rows_above[tap.plane], -tap.offset[0])
    cell_bits += sum(row_count * formats[plane].width for plane, row_count in rows_above.items())
    ram_luts = cell_bits * geometry.max_size[0] // _RAM_BITS_PER_LUT
    return lut_count + sum(edge_luts.values()) + ram_luts
