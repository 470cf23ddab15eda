"""The resources of a display's top level, other than the core's."""

import math

from dtcnn.cost.resources import Resources
from dtcnn.ir.network import Size
from dtcnn.schema.video_timing import Raster
from dtcnn_boards.reservations import BOARD_RESERVATIONS, Reservations

FRAME_STORE = "frame store"
"""The name of that reservation."""
BYTES_PER_RAM = 2048
"""The pixels in one block RAM of the ECP5 or the Gowin."""


def count_frame_store_rams(size: Size) -> int:
    """Return the block RAMs that hold one frame of `size`."""
    return math.ceil(math.prod(size) / BYTES_PER_RAM)


def estimate_display_resources(screen: Raster, size: Size, capacity: Resources) -> Reservations:
    """Return the parts of a display of `screen` around a core with frames of `size`.

    A frame store is among them if it leaves at least half of the block RAMs of `capacity`.
    """
    line_ram_count = math.ceil(screen.line_cycles / BYTES_PER_RAM)
    parts = {"display": Resources(luts=1400, ffs=900, brams=line_ram_count, dsps=0)}
    ram_count = count_frame_store_rams(size)
    if 2 * ram_count > capacity.brams:
        return parts
    # One more RAM buffers the result for the link.
    frame_store = Resources(luts=400 + 6 * ram_count, ffs=250, brams=ram_count + 1, dsps=0)
    return {**parts, **BOARD_RESERVATIONS, FRAME_STORE: frame_store}
