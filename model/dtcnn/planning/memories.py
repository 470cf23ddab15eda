"""The latencies and the sizes of a core's memories."""

from dataclasses import dataclass

from dtcnn.planning.geometry import StreamGeometry

# ECP5 block RAM has a long clock-to-output time, so a fabric register follows its output register.
# On iCE40 the logic is slower than the RAM, so no extra register helps.
BLOCK_RAM_READ_CYCLES = {"portable": 2, "ecp5": 3, "ice40": 1}
"""Read latency of `build_block_ram` for each device family."""
UNREGISTERED_READ_CYCLES = {"portable": 1, "ecp5": 2, "ice40": 1}
"""The least `read_cycles` of `build_block_ram`, at which no fabric register follows the block."""
LUTRAM_DEPTH = 16
"""Words in one LUT RAM primitive."""
DP16KD_DEPTH = 16384
"""Maximum words in one ECP5 block RAM."""
MAX_WORDS_PER_LUT = 64
MIN_DELAY_LINE_CYCLES = 4
MIN_DELAY_LINE_WIDTH = 8

DP16KD_DEPTHS = {36: 512, 18: 1024, 9: 2048, 4: 4096, 2: 8192, 1: DP16KD_DEPTH}
"""The depth of one block RAM in words, by the width of a word."""
_MAX_SHALLOW_BANKS = 16
"""The read multiplexer has one cycle, which limits its inputs."""


def select_bank_depth(depth: int, width: int) -> int:
    """Return the words in each bank of an ECP5 RAM of `depth` words of `width` bits.

    A DP16KD uses its parity bits only when it is at most 2,048 words deep, and shallow banks leave
    fewer words unused. Each bank adds a multiplexer input, so of equal sizes the deepest is chosen.
    """

    def count_blocks(bank_depth: int) -> int:
        bank_sizes = (min(bank_depth, depth - start) for start in range(0, depth, bank_depth))
        return sum(-(-width // get_block_width(size)) for size in bank_sizes)

    shallow_depths = (size for size in (8192, 4096, 2048) if size * _MAX_SHALLOW_BANKS >= depth)
    return min([DP16KD_DEPTH, *shallow_depths], key=count_blocks)


def get_block_width(depth: int) -> int:
    """Return the bits in a word of a DP16KD that holds `depth` words."""
    return next(width for width, max_depth in DP16KD_DEPTHS.items() if depth <= max_depth)


@dataclass(frozen=True)
class FrameMemoryMap:
    """One word for each cycle of each burst, in order. Each pass overwrites the frame in place.

    The first `halo_rows` rows of a periodic frame are read again at the end of a pass. They have a
    second bank after the frame, and consecutive passes alternate between the two banks.
    """

    geometry: StreamGeometry
    halo_rows: int
    alignment_words: int
    """Both banks start and end at multiples of this."""

    @property
    def frame_words(self) -> int:
        return self._count_aligned_words(self.geometry.max_height)

    @property
    def second_bank_words(self) -> int:
        return self._count_aligned_words(min(self.halo_rows, self.geometry.max_height))

    @property
    def word_count(self) -> int:
        return self.frame_words + self.second_bank_words

    @property
    def read_start_rows(self) -> int:
        """Rows before the end of the frame at which a pass with a halo starts to read."""
        return (self.halo_rows - 1) % self.geometry.max_height + 1

    def _count_aligned_words(self, row_count: int) -> int:
        word_count = self.geometry.count_bursts(row_count) * self.geometry.burst_cycles
        return word_count + -word_count % self.alignment_words
