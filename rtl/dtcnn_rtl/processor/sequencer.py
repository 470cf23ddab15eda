# amaranth: UnusedElaboratable=no
"""The state machine that fetches instructions, and runs them as passes over the frame buffer."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dtcnn.planning.bits import count_address_bits
from dtcnn.schema.hardware import REGISTER_BITS
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.engine.sequencer import build_drain_timer, create_phase_signature
from dtcnn_rtl.lib.logic import add_register
from dtcnn_rtl.lib.state_machine import OneHotStateMachine
from dtcnn_rtl.processor.control_registers import ErrorFlag
from dtcnn_rtl.processor.control_slave import STATUS_SIGNATURE, create_control_signature
from dtcnn_rtl.processor.instruction_memory import InstructionMemory, create_write_signature
from dtcnn_rtl.processor.instruction_set import (
    IMAGE_FIELDS,
    MAX_WORD,
    InstructionSet,
    Opcode,
)
from dtcnn_rtl.processor.loop_stack import LoopStack


def create_pass_signature(instruction_set: InstructionSet, stage_count: int) -> wiring.Signature:
    """Return the signature of `ProgramSequencer.current`. It is constant during each pass.

    - `fields`: each field of the current instruction.
    - `first_pass`: the pass starts a task, from its initial state.
    - `stage_enables`: a bit for each stage that takes a step. The first stages are enabled first.
    - `store_select`: one-hot, the image that receives the previous task's result, if any.
    - `result_positive`: the field `positive` of that task.
    - `copy_select`: one-hot, the image that receives a copy of `input_image`, if any.
    """
    fields = {name: Out(position.bits) for name, position in instruction_set.fields.items()}
    return wiring.Signature(
        {
            "fields": Out(wiring.Signature(fields)),
            "first_pass": Out(1),
            "stage_enables": Out(stage_count),
            "store_select": Out(instruction_set.image_count),
            "result_positive": Out(1),
            "copy_select": Out(instruction_set.image_count),
        }
    )


class ProgramSequencer(wiring.Component):
    """Loads a frame, and then runs the program until an `OUTPUT` instruction or a fatal error.

    A task's result stays in the state plane, and the next pass of any instruction stores it.

    Args:
        library: The library that the parent belongs to.
        instruction_set: The encoding and the capacities.
        rom_words: The words of each instruction that runs while `program_length` is 0.
        stage_count: Steps in one complete pass.
        drain_cycles: The latency of the pipeline.

    Attributes:
        unsettled, memory_error, busy, writes_complete: In, 1 bit each. As in `Sequencer`.
        differs: In, 1 bit. A pixel of `input_image` differs from that of `second_image`.
        control: In. See `create_control_signature`.
        instruction_write: In. See `create_write_signature`.
        phase: Out. As in `Sequencer`, with the steps of the current task. `settled` equals
            `status.settled`.
        current: Out. See `create_pass_signature`.
        status: Out, `STATUS_SIGNATURE`. It is cleared when the next frame has been loaded.
        reported_steps: Out, 32 bits. The steps of the last frame to start unloading.
        task_done: Out, 1 bit. Pulses after each task, with its steps in `phase.step_count`.
        task_settled: Out, 1 bit. With `task_done`: its last pass found every cell settled.
        instruction_cycles: The cycles of each instruction, other than those of its passes.
    """

    PASS_LATENCY_CYCLES = 8
    """From the last cycle of `busy` to a task's next `phase.start`, excluding `drain_cycles`."""

    def __init__(
        self,
        library: ModuleLibrary,
        instruction_set: InstructionSet,
        rom_words: Sequence[Sequence[int]],
        stage_count: int,
        drain_cycles: int,
    ) -> None:
        self._library = library
        self._instruction_set = instruction_set
        self._rom_length = len(rom_words)
        self._stage_count = stage_count
        self._drain_cycles = drain_cycles
        self._memory = InstructionMemory(library, instruction_set, rom_words)
        self._fetch_cycles = instruction_set.word_count + self._memory.read_latency
        self.instruction_cycles = self._fetch_cycles + 3
        inputs = "unsettled", "differs", "memory_error", "busy", "writes_complete"
        super().__init__(
            {
                **dict.fromkeys(inputs, In(1)),
                "control": In(create_control_signature(instruction_set)),
                "instruction_write": In(create_write_signature(instruction_set)),
                "phase": Out(create_phase_signature(MAX_WORD)),
                "current": Out(create_pass_signature(instruction_set, stage_count)),
                "status": Out(STATUS_SIGNATURE),
                "reported_steps": Out(REGISTER_BITS),
                "task_done": Out(1),
                "task_settled": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        phase = self.phase
        current = self.current
        fields = current.fields
        status = self.status
        stage_count = self._stage_count
        instruction_index = Signal.like(self.control.program_length, name="instruction_index")
        watchdog_count = Signal(REGISTER_BITS)
        remaining_steps = Signal(REGISTER_BITS)
        pass_steps = Signal(range(stage_count + 1))
        any_unsettled = Signal()
        any_difference = Signal()
        copy_changed = Signal()
        # The core's own design reports `settled` as an engine does, even if it states `steps`.
        own_design_unsettled = Signal()
        # The memory error is `phase.failed`, which also covers the loading of the frame.
        errors = {flag: Signal(name=f"{flag.name}_error".lower()) for flag in ~ErrorFlag.MEMORY}
        is_waiting = Signal(init=1)
        fetch_start = Signal()

        fsm = OneHotStateMachine(m, "LOAD")
        fetch_done = self._build_fetch_unit(m, instruction_index, fetch_start)
        loops = LoopStack(len(instruction_index))
        self._library.add_component(m, "loop_stack", loops)
        opcodes = {
            opcode: add_register(m, fields.opcode == opcode, f"is_{opcode.name.lower()}")
            for opcode in Opcode
        }
        is_valid = self._build_validity_check(m, opcodes, loops)
        length = self.control.program_length
        length_q = add_register(m, Mux(length.any(), length, self._rom_length), "active_length")
        is_past_end = add_register(m, instruction_index >= length_q, "is_past_end")
        is_expired = add_register(m, watchdog_count == 0, "watchdog_expired")
        must_stop = is_expired | self.control.abort | phase.failed
        destination = Cat(fields.destination == index for index in range(len(current.copy_select)))
        phase_end = build_drain_timer(
            m, self._drain_cycles, self.busy | phase.start | ~is_waiting, self.writes_complete
        )

        def check_for_stop(next_state: str) -> None:
            with m.If(must_stop):
                m.d.sync += errors[ErrorFlag.WATCHDOG].eq(is_expired)
                m.d.sync += errors[ErrorFlag.ABORTED].eq(self.control.abort)
                fsm.go_to("STOP")
            with m.Else():
                fsm.go_to(next_state)
            m.d.sync += watchdog_count.eq(watchdog_count - 1)

        m.d.comb += [
            phase.settled.eq(status.settled),
            self.task_settled.eq(~any_unsettled),
            loops.round_count.eq(fields.count),
            loops.body_index.eq(instruction_index),
        ]
        commands = loops.clear, loops.push, loops.pop, loops.next_round, loops.fail
        m.d.sync += [pulse.eq(0) for pulse in (*commands, phase.start, self.task_done)]
        m.d.sync += [
            phase.last_pass.eq(remaining_steps <= stage_count),
            status.settled.eq(~status.errors.any() & ~own_design_unsettled),
            phase.failed.eq((phase.failed & ~(phase.start & phase.loading)) | self.memory_error),
            any_unsettled.eq((any_unsettled | self.unsettled) & ~phase.start),
            any_difference.eq((any_difference | self.differs) & ~phase.start),
        ]
        m.d.comb += status.errors.eq(Cat(errors.get(flag, phase.failed) for flag in ErrorFlag))
        with m.If(phase.start & phase.unloading):
            m.d.sync += self.reported_steps.eq(status.steps)

        with fsm.in_state("LOAD"), m.If(phase_end):
            m.d.sync += is_waiting.eq(0)
            fsm.go_to("START_PROGRAM")

        with fsm.in_state("START_PROGRAM"):
            m.d.sync += [
                instruction_index.eq(0),
                watchdog_count.eq(self.control.watchdog),
                loops.clear.eq(1),
                copy_changed.eq(0),
                own_design_unsettled.eq(0),
                status.steps.eq(0),
                status.rounds.eq(0),
                *(error.eq(0) for error in errors.values()),
            ]
            fsm.go_to("UPDATE_FLAGS")

        # The comparisons of the wide counters are registered, which takes one cycle.
        with fsm.in_state("UPDATE_FLAGS"):
            fsm.go_to("START_FETCH")

        with fsm.in_state("START_FETCH"):
            with m.If(is_past_end):
                fsm.go_to("INVALID")
            with m.Else():
                m.d.comb += fetch_start.eq(~must_stop)
                check_for_stop("FETCH")

        with fsm.in_state("FETCH"), m.If(fetch_done):
            m.d.sync += instruction_index.eq(instruction_index + 1)
            fsm.go_to("EXECUTE")

        with fsm.in_state("EXECUTE"):
            m.d.sync += [
                remaining_steps.eq(fields.count),
                phase.step_count.eq(0),
                current.first_pass.eq(opcodes[Opcode.RUN]),
            ]
            with m.If(~is_valid):
                fsm.go_to("INVALID")
            with m.Elif(opcodes[Opcode.LOOP]):
                m.d.sync += loops.push.eq(1)
                fsm.go_to("UPDATE_FLAGS")
            with m.Elif(opcodes[Opcode.REPEAT]):
                m.d.sync += status.rounds.eq(status.rounds + 1)
                is_unchanged = fields.until & ~copy_changed
                with m.If(loops.has_failed | is_unchanged):
                    m.d.sync += loops.pop.eq(1)
                with m.Elif(loops.is_last_round):
                    m.d.sync += [loops.pop.eq(1), loops.fail.eq(fields.until)]
                    with m.If(fields.until):
                        m.d.sync += errors[ErrorFlag.ROUND_LIMIT].eq(1)
                with m.Else():
                    m.d.sync += loops.next_round.eq(1)
                    m.d.sync += instruction_index.eq(loops.return_index)
                fsm.go_to("UPDATE_FLAGS")
            with m.Else():
                fsm.go_to("UPDATE_PASS_FLAGS")

        with fsm.in_state("UPDATE_PASS_FLAGS"):
            fsm.go_to("PREPARE_PASS")

        with fsm.in_state("PREPARE_PASS"):
            steps = Mux(phase.last_pass, remaining_steps, stage_count)
            m.d.sync += pass_steps.eq(Mux(opcodes[Opcode.RUN], steps, 0))
            check_for_stop("START_PASS")

        with fsm.in_state("INVALID"):
            m.d.sync += errors[ErrorFlag.INVALID_INSTRUCTION].eq(1)
            fsm.go_to("STOP")

        with fsm.in_state("STOP"):
            m.d.sync += [
                fields.opcode.eq(Opcode.OUTPUT),
                fields.input_image.eq(0),
                pass_steps.eq(0),
            ]
            fsm.go_to("UPDATE_OPCODE")

        with fsm.in_state("UPDATE_OPCODE"):
            fsm.go_to("START_PASS")

        with fsm.in_state("START_PASS"):
            enables = Cat(pass_steps > index for index in range(stage_count))
            m.d.sync += [
                current.stage_enables.eq(enables),
                current.copy_select.eq(Mux(opcodes[Opcode.COPY], destination, 0)),
                phase.bank_select.eq(~phase.bank_select),
                phase.loading.eq(0),
                phase.stepping.eq(~opcodes[Opcode.OUTPUT]),
                phase.unloading.eq(opcodes[Opcode.OUTPUT]),
                phase.start.eq(1),
                is_waiting.eq(1),
            ]
            fsm.go_to("PASS")

        with fsm.in_state("PASS"), m.If(phase_end):
            m.d.sync += is_waiting.eq(0)
            fsm.go_to("END_PASS")

        with fsm.in_state("END_PASS"):
            m.d.sync += [
                current.store_select.eq(0),
                current.first_pass.eq(0),
                remaining_steps.eq(remaining_steps - pass_steps),
                phase.step_count.eq(phase.step_count + pass_steps),
                status.steps.eq(status.steps + pass_steps),
            ]
            with m.If(opcodes[Opcode.OUTPUT]):
                m.d.sync += [
                    phase.unloading.eq(0),
                    phase.loading.eq(1),
                    phase.start.eq(1),
                    is_waiting.eq(1),
                ]
                fsm.go_to("LOAD")
            with m.Elif(opcodes[Opcode.COPY]):
                m.d.sync += copy_changed.eq(any_difference)
                fsm.go_to("UPDATE_FLAGS")
            with m.Elif(phase.last_pass | (fields.until & ~any_unsettled)):
                m.d.sync += [
                    current.store_select.eq(destination),
                    current.result_positive.eq(fields.positive),
                    own_design_unsettled.eq(any_unsettled & self._memory.reads_rom),
                    self.task_done.eq(1),
                ]
                with m.If(fields.until & any_unsettled):
                    m.d.sync += [loops.fail.eq(1), errors[ErrorFlag.STEP_LIMIT].eq(1)]
                fsm.go_to("UPDATE_FLAGS")
            with m.Else():
                fsm.go_to("UPDATE_PASS_FLAGS")
        return m

    def _build_fetch_unit(self, m: Module, instruction_index: Value, start: Value) -> Value:
        """Load `current.fields` after `start`, and return a pulse for the last cycle of that."""
        instruction_set = self._instruction_set
        memory = self._memory
        self._library.add_component(m, "instruction_memory", memory)
        wiring.connect(m, wiring.flipped(self.instruction_write), memory.write)
        word_index = Signal(count_address_bits(instruction_set.stride_words))
        fetch_cycle = Signal(self._fetch_cycles)
        m.d.sync += [
            word_index.eq(Mux(start, 0, word_index + 1)),
            fetch_cycle.eq(Cat(start, fetch_cycle)),
            memory.reads_rom.eq(self.control.program_length == 0),
        ]
        m.d.comb += memory.read_address.eq(Cat(word_index, instruction_index))
        for name, (word, offset, bits) in instruction_set.fields.items():
            with m.If(fetch_cycle[memory.read_latency + word]):
                m.d.sync += getattr(self.current.fields, name).eq(memory.read_data[offset:][:bits])
        return fetch_cycle[-1]

    def _build_validity_check(
        self, m: Module, opcodes: dict[Opcode, Signal], loops: LoopStack
    ) -> Value:
        """Return whether the instruction can run. The latency from its first words is 2 cycles."""
        fields = self.current.fields
        image_count = self._instruction_set.image_count
        in_range = Cat(getattr(fields, name) < image_count for name in IMAGE_FIELDS).all()
        has_images = add_register(m, in_range, "images_in_range")
        has_count = add_register(m, fields.count.any(), "count_nonzero")
        conditions = (
            opcodes[Opcode.RUN] & has_count,
            opcodes[Opcode.COPY] | opcodes[Opcode.OUTPUT],
            opcodes[Opcode.LOOP] & has_count & ~loops.is_full,
            opcodes[Opcode.REPEAT] & ~loops.is_empty,
        )
        return add_register(m, Cat(conditions).any() & has_images, "instruction_valid")
