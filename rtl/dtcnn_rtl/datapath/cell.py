"""The arithmetic of one cell: its bias g = B*u + z, and its Euler step.

In the formulas, F is `frac_bits`, C is `coef_frac_bits`, and h is eta as a raw integer.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import assert_never

from amaranth import Mux

from dtcnn.fixed_point.interval import Interval
from dtcnn.ir.equation import TermGroup
from dtcnn.planning.codebook import StateEncoding
from dtcnn.planning.layer_plan import LayerPlan
from dtcnn.planning.operands import Operand
from dtcnn.planning.plane_stencil import BoundaryCondition
from dtcnn.planning.value_format import BIT_FORMAT, FLAG_FORMAT, ValueFormat, find_latest_cycle
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.datapath.adder_tree import Addend, build_weighted_sum
from dtcnn_rtl.datapath.arithmetic_unit import ArithmeticUnit
from dtcnn_rtl.datapath.multipliers import build_product
from dtcnn_rtl.datapath.operand_reader import LaneOperands
from dtcnn_rtl.datapath.output_function import OutputFunction, get_output_function
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.product_unit import ProductUnit
from dtcnn_rtl.datapath.rounding import (
    RoundedQuotient,
    add_quotient,
    build_rounded_quotient,
    divide_by_power_of_two,
)
from dtcnn_rtl.datapath.tap_sums import TAP_SUM_PORT
from dtcnn_rtl.datapath.values import ZERO, PipelineValue
from dtcnn_rtl.lib.logic import mask_value
from dtcnn_rtl.lib.memory import has_lutram

# The ports of the bias and cell modules, which the stage connects and the proofs look up by name.
BIAS_PORT = "g"
STATE_PORT = "x"
MASK_PORT = "mask"
NEXT_STATE_PORT = "x_next"
UNSETTLED_PORT = "unsettled"

type OperandValues = Mapping[Operand, PipelineValue]


@dataclass(frozen=True)
class LayerCoefficients(LayerPlan):
    """Builds the multiplications of one layer. Constants become adders, or else DSP products."""

    @property
    def state_encoding(self) -> StateEncoding | None:
        """The meaning of the codes in the state plane, or None if it holds x itself."""
        return None

    @property
    def output_function(self) -> OutputFunction:
        """How a term reads the layer's y from its state plane."""
        return get_output_function(self.layer)

    @property
    def image_function(self) -> OutputFunction:
        """How a term reads an image: clipped to the range from -1 to 1."""
        return OutputFunction(self.layer.fixed.frac_bits)

    def create_bias_unit(self, library: ModuleLibrary, operands: LaneOperands) -> BiasUnit:
        return BiasUnit(library, self, operands)

    def create_cell_unit(
        self, library: ModuleLibrary, operands: LaneOperands, g_format: ValueFormat, g_cycle: int
    ) -> CellUnit:
        return CellUnit(library, self, operands, g_format, g_cycle)

    def create_product_units(
        self, library: ModuleLibrary, operands: LaneOperands
    ) -> dict[Operand, ProductUnit]:
        """Return the module of each of `rounded_taps`. Equal constant products share one."""

        def build_addends(
            tap: Operand, pipeline: PipelineBuilder, y: PipelineValue
        ) -> list[Addend]:
            return self.build_feedback_addends(pipeline, {tap: y})

        weights = self.get_constant_weights(operands.operand_set)
        dsp_taps = [product.operands[0] for product in self.list_dsp_products("feedback")]
        modules: dict[Hashable, ProductUnit] = {}
        units = {}
        for tap in self.rounded_taps:
            y_format = operands.lanes[0][tap].format
            key = (weights[tap], y_format, tap in dsp_taps) if weights else tap
            if key not in modules:
                suffix = f"{operands.operand_set.name}_product{len(modules) + 1}"
                modules[key] = ProductUnit(
                    library, suffix, self.layer, y_format, partial(build_addends, tap)
                )
            units[tap] = modules[key]
        return units

    def get_boundary(self, pipeline: PipelineBuilder) -> BoundaryCondition:
        return self.layer.boundary

    def get_wrap_flag(self, pipeline: PipelineBuilder) -> PipelineValue:
        """Return whether x can wrap around, in which case saturation does not imply settling."""
        return PipelineValue.from_constant(self.layer.wraps)

    def build_feedback_addends(
        self, pipeline: PipelineBuilder, values: OperandValues
    ) -> list[Addend]:
        """Return the addends of A*y and the other feedback terms, except `state_weight` * x."""
        return self._build_constant_products(pipeline, "feedback", values)

    def build_drive_addends(self, pipeline: PipelineBuilder, values: OperandValues) -> list[Addend]:
        """Return the addends of B*u + z * 2^F and the static terms."""
        addends = self._build_constant_products(pipeline, "bias", values)
        return [*addends, (PipelineValue.from_constant(self._bias.constant), self.layer.one)]

    def multiply_by_step_size(
        self, pipeline: PipelineBuilder, residual: PipelineValue
    ) -> tuple[PipelineValue, PipelineValue]:
        """Return `h * residual`, and the `sign_source` with which to round it."""
        return build_weighted_sum(pipeline, [(residual, self.h)], "eta_residual"), residual

    def _build_constant_products(
        self, pipeline: PipelineBuilder, group: TermGroup, values: OperandValues
    ) -> list[Addend]:
        """Return `values` with their weights, after the multiplications on DSP blocks."""
        weights = (self._feedback if group == "feedback" else self._bias).weights
        addends = {operand: (value, weights[operand]) for operand, value in values.items()}
        for factor, operands in self.list_dsp_products(group):
            if operands[0] not in values:
                continue
            # Taking out the first sign spares the pre-adder a negation.
            signed_factor = factor if weights[operands[0]] > 0 else -factor
            multiples = [(addends.pop(tap)[0], weights[tap] // signed_factor) for tap in operands]
            total = build_weighted_sum(pipeline, multiples, f"dsp_operand{factor}")
            if total.format.is_constant:
                addends[operands[0]] = total, signed_factor
                continue
            constant = PipelineValue.from_constant(signed_factor)
            product = build_product(pipeline, constant, total, f"times_{factor}", use_dsp=True)
            addends[operands[0]] = product, 1
        return list(addends.values())


class _SumUnit(ArithmeticUnit):
    """A module with one input for each of `operands`, in the format and cycle that it has there.

    Attributes:
        taps: The inputs, by operand.
        port_names: The port of each of `taps`.
        function_units: The module that computes each function operand, outside this one.
        product_units: The module outside this one of each tap that arrives as a rounded product.
        tap_sums: The taps that arrive as one weighted sum instead, if any.
        tap_sum: The input for that sum, or else 0.
    """

    def __init__(self, library: ModuleLibrary, operands: LaneOperands) -> None:
        super().__init__(library, operands.operand_set.name)
        self.port_names = operands.operand_set.port_names
        self.function_units = operands.function_units
        self.product_units = operands.product_units
        self.taps = {
            operand: self.add_value_input(self.port_names[operand], value.format, value.cycle)
            for operand, value in operands.lanes[0].items()
        }
        self.tap_sums = operands.tap_sums
        tap_sum = self.tap_sums.lanes[0] if self.tap_sums else ZERO
        self.tap_sum = self.add_value_input(TAP_SUM_PORT, tap_sum.format, tap_sum.cycle)

    def connect_lane(
        self,
        parent: PipelineBuilder,
        operands: LaneOperands,
        lane: int,
        **other_inputs: PipelineValue,
    ) -> dict[str, PipelineValue]:
        """Add the instance of `lane` to `parent`, and return its results by port name."""
        inputs = {self.port_names[operand]: tap for operand, tap in operands.lanes[lane].items()}
        if operands.tap_sums:
            inputs[TAP_SUM_PORT] = operands.tap_sums.lanes[lane]
        instance_name = f"{operands.operand_set.name}_lane{lane}"
        return self.connect_instance(parent, instance_name, inputs | other_inputs)


class BiasUnit(_SumUnit):
    """Computes g = round_half_away((B*u + z * 2^F + static terms) / 2^C) for one cell per cycle.

    The output `g` omits the low bits that are always zero; `results[BIAS_PORT]` gives its format
    and cycle.
    """

    def __init__(
        self, library: ModuleLibrary, coefficients: LayerCoefficients, operands: LaneOperands
    ) -> None:
        super().__init__(library, operands)
        self._add_result(BIAS_PORT, self._build_bias(coefficients))

    def _build_bias(self, coefficients: LayerCoefficients) -> PipelineValue:
        pipeline = self.pipeline
        layer = coefficients.layer
        addends = [*coefficients.build_drive_addends(pipeline, self.taps), (self.tap_sum, 1)]
        drive = build_weighted_sum(pipeline, addends, "drive")
        if layer.g_range.low == layer.g_range.high:
            return PipelineValue.from_constant(layer.g_range.low)
        shift = layer.fixed.coef_frac_bits
        return build_rounded_quotient(pipeline, drive, shift, "half-away", layer.g_range, "bias")


class CellUnit(_SumUnit):
    """Computes one Euler step for one cell per cycle.

    The outputs are `x_next`, of the layer's `state_bits`, and the flag `unsettled`, which is high
    if the cell was not settled before the step. `results` gives their cycles.

    Args:
        library: The library that receives the module.
        coefficients: The layer's coefficients.
        operands: The operands of the feedback terms.
        g_format: The format of the input `g`.
        g_cycle: The cycle in which `g` must be valid.

    Attributes:
        g: The bias input.
        x: The state input, which must be valid in `x.cycle`.
        mask: The 1-bit input that is high where the cell moves, or None without a mask.
    """

    def __init__(
        self,
        library: ModuleLibrary,
        coefficients: LayerCoefficients,
        operands: LaneOperands,
        g_format: ValueFormat,
        g_cycle: int,
    ) -> None:
        super().__init__(library, operands)
        self.coefficients = coefficients
        self.layer = coefficients.layer
        self.g = self.add_value_input(BIAS_PORT, g_format, g_cycle)
        self.mask: PipelineValue | None = None
        self._g_cycle = g_cycle
        self._build_step(coefficients)

    def _build_step(self, coefficients: LayerCoefficients) -> None:
        """Add the inputs `x` and `mask`, and both results."""
        pipeline = self.pipeline
        layer = self.layer
        g_cycle = self._g_cycle
        fixed = layer.fixed
        scale = 1 << fixed.coef_frac_bits
        state_format = ValueFormat(layer.state_range)

        neighbours = {tap: y for tap, y in self.taps.items() if tap not in self.product_units}
        addends = coefficients.build_feedback_addends(pipeline, neighbours)
        addends += [(self.taps[tap], scale) for tap in self.product_units]
        addends += [(self.tap_sum, 1), (self.g, scale)]
        x_cycle = g_cycle
        if has_lutram(pipeline.library):
            # x is needed until the final adder. The later it enters, the more of that delay is in
            # the stage's LUT RAM instead of in registers here.
            target = build_weighted_sum(pipeline, addends, "feedback_sum")
            addends = [(target, 1)]
            x_cycle = max(g_cycle, find_latest_cycle([target]))
        self.x = self.add_value_input(STATE_PORT, state_format, x_cycle)
        addends.append((self.x, coefficients.state_weight - scale))
        residual = build_weighted_sum(pipeline, addends, "residual")

        product, sign_source = coefficients.multiply_by_step_size(pipeline, residual)
        shift = fixed.coef_frac_bits + fixed.eta_frac_bits
        delta_x = divide_by_power_of_two(
            pipeline, product, shift, fixed.deterministic_rounding, sign_source, "delta_x"
        )
        if layer.mask:
            mask_cycle = find_latest_cycle([self.x, delta_x.floor, delta_x.carry])
            self.mask = self.add_value_input(MASK_PORT, BIT_FORMAT, mask_cycle)
            delta_x = RoundedQuotient(
                self._apply_mask(delta_x.floor, self.mask, "masked_floor"),
                self._apply_mask(delta_x.carry, self.mask, "masked_carry"),
            )
        # A step never overshoots its target, so x + delta_x needs no more bits than the targets.
        x_next = add_quotient(
            pipeline, self.x, delta_x, layer.unclamped_range.hull(layer.state_range), "x_updated"
        )
        if layer.cell_model == "full-signal-range":
            x_next = pipeline.clamp_value(x_next, layer.state_range)
        elif not layer.wraps:
            x_next = pipeline.clamp_value(x_next, Interval.from_word_bits(state_format.width))
        self._add_result(
            NEXT_STATE_PORT, pipeline.ensure_registered(x_next).convert_format(state_format)
        )
        can_wrap = coefficients.get_wrap_flag(pipeline)
        self._add_result(UNSETTLED_PORT, self._build_unsettled_flag(residual, delta_x, can_wrap))

    def _apply_mask(self, value: PipelineValue, mask: PipelineValue, name: str) -> PipelineValue:
        """Return `value` where `mask` is high and otherwise 0, in the cycle after `mask`."""
        if value.format == ZERO.format:
            return value
        value = self.pipeline.delay_to_cycle(value, mask.cycle)
        stored_range = value.format.stored_range.hull(Interval(0, 0))
        bits = mask_value(value.bits, mask.bits)
        masked = PipelineValue(
            bits.as_signed() if value.bits.shape().signed else bits,
            ValueFormat(stored_range, value.format.exponent),
            mask.cycle,
            is_combinational=True,
            label=name,
        )
        return self.pipeline.ensure_registered(masked)

    def _build_unsettled_flag(
        self, residual: PipelineValue, delta_x: RoundedQuotient, can_wrap: PipelineValue
    ) -> PipelineValue:
        """Return whether `delta_x` is nonzero, unless the step cannot change any output."""
        pipeline = self.pipeline
        scale = 1 << self.layer.fixed.coef_frac_bits
        floor, carry = pipeline.align_values(delta_x.floor, delta_x.carry)
        is_nonzero = Mux(carry.bits[0], ~floor.bits.all(), floor.bits.any())
        nonzero_flag = pipeline.register_flag(is_nonzero, floor.cycle, "delta_x_nonzero")
        if self.layer.is_state_read or (self.layer.wraps and not can_wrap.is_static):
            return nonzero_flag
        target = build_weighted_sum(pipeline, [(residual, 1), (self.x, scale)], "target")
        x_limit = self.layer.one
        target_limit = x_limit * scale
        if self.layer.cell_model == "sign":
            x_limit = 1
            target_limit = self.layer.negative_target_margin
        flags = pipeline.align_values(
            nonzero_flag,
            *self._build_saturation_flags(self.x, x_limit, "x"),
            *self._build_saturation_flags(target, target_limit, "target"),
        )
        is_nonzero, x_high, x_low, target_high, target_low = (flag.bits for flag in flags)
        if can_wrap.is_static:
            x_high = x_high & ~can_wrap.bits
            x_low = x_low & ~can_wrap.bits
        unsettled = is_nonzero & ~(x_high & target_high) & ~(x_low & target_low)
        return pipeline.register_flag(unsettled, flags[0].cycle, "is_unsettled")

    def _build_saturation_flags(
        self, value: PipelineValue, limit: int, name: str
    ) -> list[PipelineValue]:
        """Return registered flags for whether the output of `value` is +1, and whether it is -1.

        `limit` is a power of two. The output is -1 up to -`limit`, and +1 from `limit`, or in a
        sign cell from 0.
        """
        is_negative = value.bits[-1]
        shift = max(0, limit.bit_length() - 1 - value.format.exponent)
        upper_bits = value.bits.shift_right(shift)
        is_low = is_negative & ~(upper_bits.all() & value.bits[:shift].any())
        match self.layer.cell_model:
            case "sign":
                is_high = ~is_negative
            case "chua-yang" | "full-signal-range":
                is_high = ~is_negative & upper_bits.any()
            case _:
                assert_never(self.layer.cell_model)
        return [
            self.pipeline.ensure_registered(
                PipelineValue(
                    condition,
                    FLAG_FORMAT,
                    value.cycle,
                    is_combinational=True,
                    label=f"{name}_saturated_{side}",
                )
            )
            for side, condition in (("high", is_high), ("low", is_low))
        ]
