# amaranth: UnusedElaboratable=no
"""The parameter source that reads the current instruction."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast, override

from amaranth import Signal, Value
from amaranth.lib import wiring

from dtcnn.fixed_point.interval import Interval
from dtcnn.ir.planes import ImagePlane
from dtcnn.planning.value_format import BIT_FORMAT
from dtcnn_rtl.backend.library import ModuleBuilder
from dtcnn_rtl.datapath.adder_tree import Addend
from dtcnn_rtl.datapath.cell import LayerCoefficients, OperandValues
from dtcnn_rtl.datapath.conversion import decode_pixel
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.values import PipelineValue
from dtcnn_rtl.lib.axi import add_bus_ports
from dtcnn_rtl.processor.compiler import compile_program
from dtcnn_rtl.processor.control_slave import ControlSlave
from dtcnn_rtl.processor.instruction_set import InstructionSet
from dtcnn_rtl.processor.sequencer import ProgramSequencer, create_pass_signature
from dtcnn_rtl.processor.task_registers import MASK_REGISTER, WEIGHT_REGISTERS
from dtcnn_rtl.registers.coefficients import RegisterCoefficients
from dtcnn_rtl.registers.parameter_source import FrameEvents, RuntimeParameters
from dtcnn_rtl.registers.register_map import format_register_name


class InstructionCoefficients(RegisterCoefficients):
    """The coefficients of a programmable chain, and the weights of `WEIGHT_REGISTERS`."""

    @override
    def build_drive_addends(self, pipeline: PipelineBuilder, values: OperandValues) -> list[Addend]:
        planes = {operand: operand.taps[0].plane for operand in values}
        inputs = {operand: values[operand] for operand in values if planes[operand] == "input"}
        addends = super().build_drive_addends(pipeline, inputs)
        for index, (operand, value) in enumerate(values.items()):
            if operand not in inputs:
                name = self._qualify_name(WEIGHT_REGISTERS[planes[operand]])
                addends.append((self.inputs.multiply_by_register(pipeline, name, value, index), 1))
        return addends


class InstructionParameters(RuntimeParameters):
    """Parameters from the fields of an instruction, which change only between passes.

    Args:
        instruction_set: The processor's formats and capacities.
        stage_count: Steps in one complete pass.

    Attributes:
        boot_program: The core's own design, which runs after reset.
    """

    def __init__(self, instruction_set: InstructionSet, stage_count: int) -> None:
        super().__init__(instruction_set.task_registers)
        self.instruction_set = instruction_set
        self.boot_program = compile_program(instruction_set, instruction_set.approved.design)
        self._stage_count = stage_count

    @property
    @override
    def port_planes(self) -> tuple[ImagePlane, ...]:
        return self.instruction_set.port_planes

    @override
    def create_coefficients(self) -> Sequence[LayerCoefficients]:
        return [InstructionCoefficients(self._network.layers[0], self._network.h, self._inputs, 0)]

    @override
    def decode_input(
        self, pipeline: PipelineBuilder, plane: ImagePlane, word: PipelineValue, limits: Interval
    ) -> PipelineValue:
        if plane not in ("bias", "mask"):
            return super().decode_input(pipeline, plane, word, limits)
        pixel = self._apply_polarity(pipeline, word)
        if plane == "bias":
            network = replace(self._network, positive="white", binary_input=False)
            return decode_pixel(pipeline, network, pixel)
        flags = self._inputs.get_choice_flags(pipeline, format_register_name(0, MASK_REGISTER))
        moves = (pixel.bits[-1] | ~flags["yes"].bits).as_signed()
        return PipelineValue(moves, BIT_FORMAT, pixel.cycle, True, label=f"{word.stem}_moves")

    def create_pass_wires(self) -> wiring.PureInterface:
        """Return wires for `ProgramSequencer.current`, since the datapath is built first."""
        signature = create_pass_signature(self.instruction_set, self._stage_count)
        return signature.create(path=("current",))

    def add_sequencer(self, pipeline: PipelineBuilder, drain_cycles: int) -> ProgramSequencer:
        """Add the sequencer, for a datapath whose latency is `drain_cycles`."""
        self._sequencer = ProgramSequencer(
            pipeline.library,
            self.instruction_set,
            self.boot_program.words,
            self._stage_count,
            drain_cycles,
        )
        pipeline.library.add_component(pipeline.m, "sequencer", self._sequencer)
        return self._sequencer

    def drive_config_inputs(
        self, pipeline: PipelineBuilder, prefix: str, drivers: Mapping[str, Value]
    ) -> None:
        """Drive each configuration input of `pipeline` from `drivers`, or else from its field.

        Several pipelines share the top module, so their wires get `prefix` before their names.
        """
        for name, value in pipeline.config_inputs.items():
            driver = drivers.get(name, getattr(self._sequencer.current.fields, name))
            pipeline.m.d.comb += value.bits.eq(driver)
            cast("Signal", value.bits).name = f"{prefix}_{name}"

    @override
    def connect(self, top: ModuleBuilder, pipeline: PipelineBuilder, frames: FrameEvents) -> None:
        m = top.m
        sequencer = self._sequencer
        slave = ControlSlave(pipeline.library, self.instruction_set)
        pipeline.library.add_component(m, "control_slave", slave)
        add_bus_ports(top, "s_axi", slave.bus)
        top.add_output("irq", slave.interrupt)
        wiring.connect(m, slave.control, sequencer.control)
        wiring.connect(m, slave.instruction_write, sequencer.instruction_write)
        wiring.connect(m, sequencer.status, slave.status)
        m.d.comb += [
            slave.busy.eq(~frames.build_empty_flag()),
            slave.frame_done.eq(frames.done),
            slave.sync_reset.eq(frames.sync_reset),
            frames.hold.eq(~slave.enable),
        ]
        self.drive_config_inputs(pipeline, "task", {})
