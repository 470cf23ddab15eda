"""The depths of the FIFOs at a core's video ports and at its external memory."""

from dtcnn.planning.bits import round_up_to_power_of_two
from dtcnn.planning.geometry import SIDEBAND_LEAD_CYCLES, StreamGeometry

ALMOST_FULL_MARGIN = 4
"""Beats that can still arrive at a video FIFO after it has signalled that it is almost full."""


MAX_BURST_BEATS = 16
"""The limit of AXI3, as on a Zynq-7000's HP ports. Bursts are aligned to this length, so even on
the widest bus none crosses a 4 KB boundary."""
_LATENCY_BUFFER_BEATS = 96
"""The spare depth of each FIFO, which covers the latency of the memory."""
AXI_ALMOST_FULL_MARGIN = 8
"""Words that can still arrive after a FIFO has signalled that it is almost full."""


def compute_output_fifo_limits(geometry: StreamGeometry, cycle_latency: int) -> tuple[int, int]:
    """Return the depth of each FIFO, and the highest level at which a burst may start, in beats."""
    line_beats = geometry.beats_per_line
    pipeline_beats = (cycle_latency + SIDEBAND_LEAD_CYCLES) // geometry.rows_per_burst
    in_flight_beats = pipeline_beats + ALMOST_FULL_MARGIN + 1
    backlog = 0
    if (rows_per_burst := geometry.rows_per_burst) > 1:
        # The last row waits for the others, so most of it is still queued at the next burst. In a
        # long pipeline a burst can start while that row's FIFO also holds a part of the next one.
        if cycle_latency + 4 * ALMOST_FULL_MARGIN < line_beats:
            backlog = max(0, line_beats - in_flight_beats)
        else:
            backlog = line_beats + line_beats * (rows_per_burst - 2) // rows_per_burst
    reserved_beats = line_beats + in_flight_beats
    depth = round_up_to_power_of_two(reserved_beats + backlog + 3 * ALMOST_FULL_MARGIN)
    return depth, depth - reserved_beats


def compute_input_fifo_depth(geometry: StreamGeometry) -> int:
    """Return the depth of each FIFO of the line scheduler, in beats."""
    # The first row of a burst waits for the others, and is then read below the input rate.
    backlog = geometry.beats_per_line * (geometry.rows_per_burst - 1) // geometry.rows_per_burst
    return round_up_to_power_of_two(geometry.beats_per_line + backlog + 5 * ALMOST_FULL_MARGIN)


def compute_axi_fifo_limits(geometry: StreamGeometry, write_latency: int) -> tuple[int, int, int]:
    """Return the AXI4 master's write and read depth, and the free words that a written row needs.

    `write_latency` is the most cycles from the start of a row to the write of its first word.
    """
    write_headroom = geometry.burst_cycles + write_latency + AXI_ALMOST_FULL_MARGIN
    write_depth = round_up_to_power_of_two(write_headroom + _LATENCY_BUFFER_BEATS)
    read_depth = round_up_to_power_of_two(geometry.burst_cycles + _LATENCY_BUFFER_BEATS)
    return write_depth, read_depth, write_headroom
