"""How the cells of a frame are distributed over lanes and clock cycles."""

from dataclasses import dataclass

from dtcnn.errors import InputError, Keyword
from dtcnn.ir.network import Network, Size
from dtcnn.schema.hardware import Hardware

SIDEBAND_LEAD_CYCLES = 3
"""Cycles by which a beat's sideband precedes its data, to cover the line buffers' read latency."""
MIN_BLOCK_RAM_BURST_PERIOD = SIDEBAND_LEAD_CYCLES + 2
"""Minimum cycles between the starts of two bursts for a line buffer in block RAM."""


@dataclass(frozen=True)
class StreamGeometry:
    """Frame sizes as (width, height) in cells, and the parallelism of the stream."""

    max_size: Size
    min_size: Size
    lane_count: int
    """Cells per cycle."""
    rows_per_burst: int = 1
    """Rows that share the lanes, a power of two. Each stage's line buffer serves all of them."""
    has_runtime_size: bool = False
    """Whether each frame brings its own size, from `min_size` to `max_size`."""

    @property
    def max_height(self) -> int:
        return self.max_size[1]

    @property
    def lanes_per_row(self) -> int:
        return self.lane_count // self.rows_per_burst

    @property
    def row_index_bits(self) -> int:
        """The width of the index of a row within its burst. It is 0 for one row."""
        return self.rows_per_burst.bit_length() - 1

    def count_bursts(self, row_count: int) -> int:
        """Return the number of bursts that hold `row_count` rows."""
        return -(-row_count // self.rows_per_burst)

    @property
    def beats_per_line(self) -> int:
        """Beats at the ports in one line of the widest frame."""
        return self.max_size[0] // self.lane_count

    @property
    def burst_cycles(self) -> int:
        """Length of one burst of the widest frame."""
        return self.beats_per_line * self.rows_per_burst

    @property
    def first_burst_beats(self) -> int:
        """Beats at the input port that complete the first burst of the largest frame."""
        return self.beats_per_line * min(self.rows_per_burst, self.max_height)

    @property
    def min_burst_cycles(self) -> int:
        """Length of one burst of the narrowest frame."""
        return self.min_size[0] // self.lanes_per_row

    @property
    def min_burst_period(self) -> int:
        """Minimum cycles between the starts of two bursts. At least one of them is idle."""
        period = self.min_burst_cycles + 1
        if self.burst_cycles < MIN_BLOCK_RAM_BURST_PERIOD - 1:
            return period
        return max(period, MIN_BLOCK_RAM_BURST_PERIOD)

    @property
    def full_width_burst_period(self) -> int:
        """Minimum cycles between the starts of two bursts of the widest frame."""
        return max(self.burst_cycles + 1, self.min_burst_period)


def compute_geometry(network: Network, hardware: Hardware, size: Size) -> StreamGeometry:
    """Return the stream for frames of `size`. Raises `InputError` if the lanes do not fit."""
    width, height = size
    lane_count = hardware.lanes
    if width % lane_count:
        divisors = [count for count in hardware.lane_counts if width % count == 0]
        lanes_hint = t"{Keyword('lanes', divisors[-1])}, or " if divisors else t""
        raise InputError(
            t"{lane_count} lanes do not divide a width of {width}; pass "
            + lanes_hint
            + t"a {Keyword('size')} with a width of {width + -width % lane_count}"
        )
    if hardware.rows > lane_count:
        raise InputError(
            t"rows = {hardware.rows} needs at least one lane for each row, got lanes ="
            t" {lane_count}; set {Keyword('lanes')} to at least {hardware.rows}"
        )
    min_size = size
    if hardware.runtime_size:
        # A mirrored or wrapped neighbour must be inside the frame.
        layers = [layer for layer in network.layers if isinstance(layer.boundary, str)]
        min_width = max([1, *(layer.column_radius for layer in layers)])
        min_height = max([1, *(layer.row_radius for layer in layers)])
        min_size = min(width, min_width + -min_width % lane_count), min(height, min_height)
    return StreamGeometry(size, min_size, lane_count, hardware.rows, hardware.runtime_size)
