"""The processor's instructions, their encoding, and the bus writes that load them."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, get_args

from dtcnn.approval import Approved
from dtcnn.errors import InputError
from dtcnn.ir.planes import ImagePlane
from dtcnn.limits import MAX_PROGRAM_DEPTH
from dtcnn.planning.bits import round_up_to_power_of_two
from dtcnn.schema.design import Design
from dtcnn.schema.hardware import REGISTER_BITS
from dtcnn.schema.program import Program
from dtcnn_rtl.processor.control_registers import ControlRegister
from dtcnn_rtl.processor.task_registers import TaskRegisterMap
from dtcnn_rtl.registers.register_map import REGISTER_BYTES, RegisterWrite

MAX_LOOP_DEPTH = MAX_PROGRAM_DEPTH
MAX_WORD = 2**REGISTER_BITS - 1
IMAGE_INDEX_BITS = 4
SOURCE_FIELDS: Mapping[ImagePlane, str] = {
    "input": "input_image",
    "second-image": "second_image",
    "bias": "bias_image",
    "mask": "mask_image",
}
"""The field that selects the image of each plane."""
IMAGE_FIELDS = (*SOURCE_FIELDS.values(), "destination")

_OPCODE_BITS = 4
_CHOICE_BITS = 2
_FIRST_NUMBER_WORD = 3


class Opcode(IntEnum):
    """Any other code, including 0, is an invalid instruction."""

    RUN = 1
    """Run a task for `count` steps, or with `until` to its equilibrium, into `destination`."""
    COPY = 2
    """Copy `input_image` to `destination`, and record whether it differs from `second_image`."""
    LOOP = 3
    """Start a loop of `count` rounds."""
    REPEAT = 4
    """End a round. With `until`, the loop ends if the last `COPY` found no difference."""
    OUTPUT = 5
    """Send `input_image` to the output port, which ends the frame."""


class Field(NamedTuple):
    """The position of a field: `bits` bits from bit `offset` of the instruction's word `word`."""

    word: int
    offset: int
    bits: int


@dataclass(frozen=True)
class Instruction:
    """An opcode, and the raw value of each other field by name. An absent field is 0."""

    opcode: Opcode
    fields: Mapping[str, int] = field(default_factory=dict)
    label: str = ""
    """The path of the task or the loop that it was compiled from."""

    def get_field(self, name: str) -> int:
        return self.opcode if name == "opcode" else self.fields.get(name, 0)


def require_processor(source: Design | Program) -> Design:
    """Return `source`, or raise `InputError` unless it is the design of a processor."""
    if isinstance(source, Program) or source.hardware.core != "processor":
        raise InputError(
            'only a processor loads a program; use a design that sets core = "processor"'
        )
    return source


@dataclass(frozen=True)
class InstructionSet:
    """The formats and capacities of one processor. It does not depend on `stages` or `lanes`.

    Attributes:
        approved: The core's own design.
        task_registers: The parameter fields of a `RUN` instruction, with their ranges.
    """

    approved: Approved
    task_registers: TaskRegisterMap

    @staticmethod
    def from_approved(approved: Approved) -> InstructionSet:
        """Return the instruction set of `approved`, or raise `InputError` if it is no processor."""
        hardware = require_processor(approved.design).hardware
        if hardware.ports != "pixels":
            raise InputError('a processor stores 8-bit pixels, so ports should be "pixels"')
        return InstructionSet(approved, TaskRegisterMap.from_core_design(approved))

    @property
    def image_count(self) -> int:
        """The number of 8-bit images in the frame buffer."""
        return self.approved.design.hardware.images

    @property
    def instruction_count(self) -> int:
        """The capacity of the instruction memory."""
        return self.approved.design.hardware.instructions

    @property
    def port_planes(self) -> tuple[ImagePlane, ...]:
        """The fields of `s_axis_tdata`. Each is loaded into the image with its index."""
        port_count = min(self.approved.design.hardware.input_images, self.image_count)
        return get_args(ImagePlane)[:port_count]

    @cached_property
    def fields(self) -> dict[str, Field]:
        """Every field of an instruction, by name."""
        parameters = self.task_registers.parameters
        fields = {"opcode": Field(0, 0, _OPCODE_BITS), "until": Field(0, _OPCODE_BITS, 1)}
        choices = [name for name, register in parameters.items() if register.choices]
        for index, name in enumerate(choices):
            fields[name] = Field(0, 8 + _CHOICE_BITS * index, _CHOICE_BITS)
        for index, name in enumerate(IMAGE_FIELDS):
            fields[name] = Field(1, IMAGE_INDEX_BITS * index, IMAGE_INDEX_BITS)
        fields["count"] = Field(2, 0, REGISTER_BITS)
        numbers = [name for name in parameters if name not in choices]
        for word, name in enumerate(numbers, _FIRST_NUMBER_WORD):
            fields[name] = Field(word, 0, parameters[name].range.bits)
        return fields

    @property
    def word_count(self) -> int:
        """The 32-bit words of one instruction."""
        return 1 + max(position.word for position in self.fields.values())

    @property
    def stride_words(self) -> int:
        """The words from one instruction to the next."""
        return round_up_to_power_of_two(self.word_count)

    @property
    def memory_words(self) -> int:
        """The depth of the instruction memory."""
        return self.instruction_count * self.stride_words

    @property
    def program_address(self) -> int:
        """The byte address of instruction 0, which starts the upper half of the address space."""
        return round_up_to_power_of_two(self.memory_words * REGISTER_BYTES)

    @property
    def address_bits(self) -> int:
        return self.program_address.bit_length()

    @cached_property
    def checksum(self) -> int:
        """The value of the register `id`: a CRC-32 of all that a compiled program depends on."""
        description = (
            self.task_registers.checksum,
            [(name, *position) for name, position in self.fields.items()],
            self.image_count,
            self.instruction_count,
            self.port_planes,
            self.approved.size,
            self.approved.design.hardware.runtime_size,
        )
        return zlib.crc32(repr(description).encode())

    def encode_instruction(self, instruction: Instruction) -> tuple[int, ...]:
        """Return the `word_count` unsigned words of `instruction`."""
        words = [0] * self.word_count
        for name, (word, offset, bits) in self.fields.items():
            words[word] |= instruction.get_field(name) % (1 << bits) << offset
        return tuple(words)

    def encode_writes(
        self, instruction_words: Sequence[Sequence[int]], watchdog: int
    ) -> tuple[RegisterWrite, ...]:
        """Return the bus writes that load the words of each instruction into an idle core."""
        program_writes = (
            (self.program_address + REGISTER_BYTES * (index * self.stride_words + offset), word)
            for index, words in enumerate(instruction_words)
            for offset, word in enumerate(words)
        )
        return (
            (ControlRegister.ENABLE.value, 0),
            *program_writes,
            (ControlRegister.PROGRAM_LENGTH.value, len(instruction_words)),
            (ControlRegister.WATCHDOG.value, watchdog),
            (ControlRegister.ENABLE.value, 1),
        )
