"""The output y of a cell, as a function of its state x."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import assert_never, override

from amaranth import Cat, Const

from dtcnn.fixed_point.interval import Interval
from dtcnn.ir.network import QuantisedLayer
from dtcnn.planning.codebook import Codebook
from dtcnn.planning.value_format import BIT_FORMAT, ValueFormat
from dtcnn_rtl.datapath.codebook import build_converter
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.values import PipelineValue


@dataclass(frozen=True)
class OutputFunction:
    """y = clip(x, -1, 1), for values with `frac_bits` fractional bits."""

    frac_bits: int

    @property
    def format(self) -> ValueFormat:
        """The format that represents every y."""
        return ValueFormat(Interval.from_magnitude(1 << self.frac_bits))

    def apply(self, pipeline: PipelineBuilder, x: PipelineValue) -> PipelineValue:
        """Return y in the cycle of `x`. It adds no logic if `x` is already an output."""
        return pipeline.clamp_value(x, self.format.value_range)

    def compress(self, y: PipelineValue) -> PipelineValue:
        """Return the bits of `y` from which `restore` recovers it. It adds no logic."""
        return y

    def restore(self, pipeline: PipelineBuilder, bits: PipelineValue) -> PipelineValue:
        """Return the y that `compress` converted to `bits`."""
        return self.apply(pipeline, bits)

    def encode_boundary(self, boundary: int, *, is_output: bool) -> int:
        """Return the word that represents the raw `boundary` among outputs, or among states."""
        return boundary


class SignOutput(OutputFunction):
    """y = +1 where x >= 0, and -1 elsewhere."""

    @property
    @override
    def format(self) -> ValueFormat:
        return ValueFormat(Interval.from_magnitude(1), self.frac_bits)

    @override
    def apply(self, pipeline: PipelineBuilder, x: PipelineValue) -> PipelineValue:
        bits = Cat(Const(1), x.bits[-1]).as_signed()
        return PipelineValue(bits, self.format, x.cycle, x.is_combinational, label=f"{x.stem}_sign")

    @override
    def compress(self, y: PipelineValue) -> PipelineValue:
        return PipelineValue(y.bits[-1].as_signed(), BIT_FORMAT, y.cycle, label=f"{y.stem}_bit")


@dataclass(frozen=True)
class CodedOutput(OutputFunction):
    """Converts a code of `states` to the code in `outputs` for `function` of its value."""

    states: Codebook
    outputs: Codebook
    function: Callable[[int], int]

    @property
    @override
    def format(self) -> ValueFormat:
        return self.outputs.format

    @override
    def apply(self, pipeline: PipelineBuilder, x: PipelineValue) -> PipelineValue:
        name = f"{x.stem}_output"
        return build_converter(pipeline, self.states, x, self.outputs, self.function, name)

    @override
    def restore(self, pipeline: PipelineBuilder, bits: PipelineValue) -> PipelineValue:
        return bits

    @override
    def encode_boundary(self, boundary: int, *, is_output: bool) -> int:
        return (self.outputs if is_output else self.states).encode_boundary(boundary)


def get_output_function(layer: QuantisedLayer) -> OutputFunction:
    """Return the output function of the cell model of `layer`."""
    match layer.cell_model:
        case "chua-yang" | "full-signal-range":
            return OutputFunction(layer.fixed.frac_bits)
        case "sign":
            return SignOutput(layer.fixed.frac_bits)
        case _:
            assert_never(layer.cell_model)
