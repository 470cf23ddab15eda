"""A frame buffer in on-chip RAM."""

from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Any

from amaranth import Module, Value

from dtcnn.planning.bits import count_address_bits
from dtcnn.planning.memories import (
    BLOCK_RAM_READ_CYCLES,
    FrameMemoryMap,
    select_bank_depth,
)
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.engine.address_generator import AddressGenerator
from dtcnn_rtl.engine.frame_buffer import FrameBuffer
from dtcnn_rtl.lib.logic import add_register, mask_value
from dtcnn_rtl.lib.memory import WritePort, build_block_ram


class OnChipFrameBuffer(FrameBuffer):
    """A `FrameBuffer` in the block RAM that `library` selects. It never stalls and never fails."""

    def __init__(self, library: ModuleLibrary, memory_map: FrameMemoryMap, word_bits: int) -> None:
        self._library = library
        super().__init__(memory_map, word_bits)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline = PipelineBuilder(m, self._library)
        writer = AddressGenerator(m, "write", self, self.write.valid, is_read=False)
        reader = AddressGenerator(m, "read", self, self.read_enable, is_read=True)
        write_port = WritePort(self.write.valid, writer.address, self.write.payload)
        word = _build_banked_ram(pipeline, self.memory_map.word_count, write_port, reader.address)
        read_word = add_register(m, word, "read_word")
        m.d.comb += [
            self.read_data.eq(read_word),
            self.can_read_row.eq(1),
            self.can_write_row.eq(1),
            self.writes_complete.eq(1),
            self.error.eq(0),
        ]
        return m


def _build_banked_ram(
    pipeline: PipelineBuilder, depth: int, write_port: WritePort, read_address: Value
) -> Value:
    """Add a RAM, on ECP5 in banks that fit the DP16KD. On other families synthesis splits it.

    It spans many blocks that are far apart, so its inputs are registered.
    """
    m = pipeline.m
    library = pipeline.library
    registered_port = WritePort(
        enable=pipeline.delay_bits(write_port.enable, 1, resettable=True),
        address=add_register(m, write_port.address, "write_address"),
        data=pipeline.delay_bits(write_port.data, 1),
    )
    read_address = add_register(m, read_address, "read_address")
    bank_depth = select_bank_depth(depth, len(write_port.data))
    if library.family != "ecp5" or depth <= bank_depth:
        return build_block_ram(m, library, depth, registered_port, read_address)
    offset_bits = count_address_bits(bank_depth)
    masked_words = []
    for bank_index, start in enumerate(range(0, depth, bank_depth)):
        name = f"bank{bank_index}"
        is_written = write_port.enable & (write_port.address[offset_bits:] == bank_index)
        write_enable = pipeline.delay_bits(is_written, 1, resettable=True, name=f"{name}_write")
        bank_port = replace(registered_port, enable=write_enable)
        word_count = min(bank_depth, depth - start)
        read_data = build_block_ram(m, library, word_count, bank_port, read_address, name=name)
        selected = add_register(m, read_address[offset_bits:] == bank_index, f"{name}_selected")
        selected = pipeline.delay_bits(selected, BLOCK_RAM_READ_CYCLES[library.family] - 1)
        masked_words.append(mask_value(read_data, selected))
    return reduce(or_, masked_words)
