"""A pipelined Verilog module that is emitted once and instantiated many times."""

from collections.abc import Mapping

from amaranth import ClockSignal, Instance, Module, ResetSignal, Signal, Value, signed

from dtcnn.planning.value_format import ValueFormat
from dtcnn_rtl.backend.library import ModuleBuilder, ModuleLibrary
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.values import PipelineValue


class Submodule(ModuleBuilder):
    """A module named `<top>_<suffix>` whose ports `clk` and `rst` follow its parent's domain."""

    def __init__(self, library: ModuleLibrary, suffix: str) -> None:
        super().__init__(library, suffix)
        self.pipeline = PipelineBuilder(self.m, library, self.inputs)
        self.inputs |= {"clk": self.domain.clk, "rst": self.domain.rst}

    def add_value_input(self, name: str, value_format: ValueFormat, cycle: int) -> PipelineValue:
        """Add an input that must be valid in `cycle`. A constant format needs no port."""
        if value_format.is_constant:
            return PipelineValue.from_constant(value_format.value_range.low)
        return PipelineValue(self.add_input(name, signed(value_format.width)), value_format, cycle)

    def forward_config_inputs(
        self, parent: PipelineBuilder, delay_cycles: int = 0
    ) -> dict[str, Value]:
        """Return a driver in `parent` for each configuration port, delayed by `delay_cycles`."""
        return {
            name: parent.delay_bits(parent.get_config_input(name, value.format).bits, delay_cycles)
            for name, value in self.pipeline.config_inputs.items()
        }

    def instantiate(
        self, m: Module, instance_name: str, inputs: Mapping[str, Value]
    ) -> dict[str, Signal]:
        """Add an instance to `m`, and return its outputs. Both mappings are keyed by port name."""
        outputs = {
            port: Signal(signal.shape(), name=f"{instance_name}_{port}")
            for port, signal in self.outputs.items()
        }
        library = self.pipeline.library
        if library.is_inline:
            wires = {port: inputs[port] for port in self.inputs if port not in ("clk", "rst")}
            self.factory(library).add_to_parent(m, instance_name, wires | outputs)
            return outputs
        library.instance_counts[self.name] += 1
        drivers = {"clk": ClockSignal(), "rst": ResetSignal(), **inputs}
        m.submodules[instance_name] = Instance(
            self.name,
            *(("i", port, drivers[port].as_unsigned()) for port in self.inputs),
            *(("o", port, signal) for port, signal in outputs.items()),
        )
        return outputs
