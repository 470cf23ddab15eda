"""The memory map of a stored frame, and the ports that every kind of frame buffer has."""

from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from dtcnn.planning.memories import BLOCK_RAM_READ_CYCLES, FrameMemoryMap
from dtcnn.schema.hardware import Family
from dtcnn_rtl.video.frame_size import FrameSizeSignature


def get_read_latency(family: Family) -> int:
    """Return the read latency of every kind of frame buffer, in cycles."""
    return BLOCK_RAM_READ_CYCLES[family] + 2


class FrameBuffer(wiring.Component):
    """Stores one frame. Addresses are implicit: each phase accesses the words in raster order.

    Args:
        memory_map: The layout of the frame.
        word_bits: The width of a word.
        extra_members: The ports that a subclass adds.

    Attributes:
        frame_size: In, `FrameSize`.
        restart: In, 1 bit. Pulses between phases, and returns both addresses to their start.
        reads_frame: In, 1 bit. The phase that follows `restart` reads the frame.
        bank_select: In, 1 bit. The bank of the first rows that is written. The other bank is read.
        write: In, always-ready stream of `word_bits` bits.
        can_write_row: Out, 1 bit. One more row can be written, in addition to the words in flight.
        writes_complete: Out, 1 bit. Every written word has reached the memory.
        read_enable: In, 1 bit. Reads the next word.
        read_data: Out, `word_bits` bits. Valid `get_read_latency` cycles after `read_enable`.
        can_read_row: Out, 1 bit. A complete row can be read without a gap.
        error: Out, 1 bit. Pulses for each error response.
    """

    def __init__(
        self, memory_map: FrameMemoryMap, word_bits: int, **extra_members: wiring.Member
    ) -> None:
        self.memory_map = memory_map
        super().__init__(
            {
                "frame_size": In(FrameSizeSignature(memory_map.geometry)),
                "restart": In(1),
                "reads_frame": In(1),
                "bank_select": In(1),
                "write": In(stream.Signature(word_bits, always_ready=True)),
                "can_write_row": Out(1),
                "writes_complete": Out(1),
                "read_enable": In(1),
                "read_data": Out(word_bits),
                "can_read_row": Out(1),
                "error": Out(1),
                **extra_members,
            }
        )
