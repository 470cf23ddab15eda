"""The instruction memory, with the program of the core's own design as a ROM."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any

from amaranth import Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from dtcnn.planning.memories import BLOCK_RAM_READ_CYCLES
from dtcnn.schema.hardware import REGISTER_BITS
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.lib.logic import add_register, mask_value
from dtcnn_rtl.lib.memory import WritePort, build_block_ram
from dtcnn_rtl.processor.instruction_set import InstructionSet


def create_write_signature(instruction_set: InstructionSet) -> stream.Signature:
    """Return the signature of writes to the instruction memory: a word `address`, and `data`."""
    layout = {"address": range(instruction_set.memory_words), "data": REGISTER_BITS}
    return stream.Signature(data.StructLayout(layout), always_ready=True)


class InstructionMemory(wiring.Component):
    """Block RAM for a loaded program, and a ROM for the program that runs after reset.

    Args:
        library: Selects the RAM.
        instruction_set: Gives the depth.
        rom_words: The words of each instruction of the ROM.

    Attributes:
        write: In. See `create_write_signature`.
        reads_rom: In, 1 bit. Selects the ROM. It must be stable during a read.
        read_address: In. The word address.
        read_data: Out, 32 bits.
        read_latency: Cycles from `read_address` to `read_data`.
    """

    def __init__(
        self,
        library: ModuleLibrary,
        instruction_set: InstructionSet,
        rom_words: Sequence[Sequence[int]],
    ) -> None:
        self._library = library
        self._instruction_set = instruction_set
        self._rom_words = rom_words
        self.read_latency = BLOCK_RAM_READ_CYCLES[library.family] + 1
        super().__init__(
            {
                "write": In(create_write_signature(instruction_set)),
                "reads_rom": In(1),
                "read_address": In(range(instruction_set.memory_words)),
                "read_data": Out(REGISTER_BITS),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        instruction_set = self._instruction_set
        write_port = WritePort(
            self.write.valid, self.write.payload.address, self.write.payload.data
        )
        ram_word = build_block_ram(
            m, self._library, instruction_set.memory_words, write_port, self.read_address
        )
        rom_word = Signal(REGISTER_BITS)
        masked_words = (
            mask_value(Const(word, REGISTER_BITS), self.read_address == address)
            for index, words in enumerate(self._rom_words)
            for address, word in enumerate(words, index * instruction_set.stride_words)
            if word
        )
        m.d.comb += rom_word.eq(reduce(or_, masked_words))
        rom_word_q = PipelineBuilder(m, self._library).delay_bits(rom_word, self.read_latency - 1)
        word = add_register(m, Mux(self.reads_rom, rom_word_q, ram_word), "instruction_word")
        m.d.comb += self.read_data.eq(word)
        return m
