"""Layer coefficients that come from registers instead of constants."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

from dtcnn.ir.planes import BoundaryRule
from dtcnn.planning.operands import Operand, OperandSet, format_tap_name
from dtcnn.planning.plane_stencil import RuntimeBoundary
from dtcnn.planning.value_format import FLAG_FORMAT, ValueFormat
from dtcnn_rtl.datapath.adder_tree import Addend, build_weighted_sum
from dtcnn_rtl.datapath.cell import LayerCoefficients, OperandValues
from dtcnn_rtl.datapath.multipliers import build_product
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.values import PipelineValue
from dtcnn_rtl.registers.register_map import RegisterMap, format_register_name


@dataclass(frozen=True)
class RegisterInputs:
    """Provides the registers of `register_map` to any module, as configuration inputs."""

    register_map: RegisterMap

    def get_value(self, pipeline: PipelineBuilder, name: str) -> PipelineValue:
        """Return the register `name` as a static value of `pipeline`."""
        register = self.register_map.parameters[name]
        return pipeline.get_config_input(name, ValueFormat(register.range))

    def get_choice_flags(self, pipeline: PipelineBuilder, name: str) -> dict[str, PipelineValue]:
        """Return, for each choice after the first, whether the register `name` selects it."""
        bits = self.get_value(pipeline, name).bits
        return {
            choice: PipelineValue(bits[index], FLAG_FORMAT, is_static=True)
            for index, choice in enumerate(self.register_map.parameters[name].choices[1:])
        }

    def multiply_by_register(
        self, pipeline: PipelineBuilder, name: str, operand: PipelineValue, product_index: int
    ) -> PipelineValue:
        """Return the product of the register `name` and `operand`.

        `product_index` counts the products of one module. Those below `dsp_products` use DSPs.
        """
        factor = self.get_value(pipeline, name)
        if factor.format.is_constant:
            return build_weighted_sum(
                pipeline, [(operand, factor.format.value_range.low)], f"times_{name}"
            )
        dsp_products = self.register_map.approved.design.hardware.dsp_products
        use_dsp = dsp_products is None or product_index < dsp_products
        return build_product(pipeline, factor, operand, f"times_{name}", use_dsp=use_dsp)


@dataclass(frozen=True)
class RegisterCoefficients(LayerCoefficients):
    """Coefficients from the registers of layer `layer_index`. `layer` is a `WorstCaseLayer`."""

    inputs: RegisterInputs
    layer_index: int

    @property
    def state_weight(self) -> int:
        """The centre of A is a register, so it keeps its own operand."""
        return 0

    @cached_property
    def rounded_taps(self) -> tuple[Operand, ...]:
        """Any register can hold a fraction."""
        return self.feedback_operands.operands if self.layer.product_shift else ()

    def get_constant_weights(self, operand_set: OperandSet) -> None:
        """The weights are registers."""

    def get_boundary(self, pipeline: PipelineBuilder) -> RuntimeBoundary:
        rule_flags = self.inputs.get_choice_flags(pipeline, self._qualify_name("boundary_kind"))
        value = self.inputs.get_value(pipeline, self._qualify_name("boundary"))
        rules = tuple((cast("BoundaryRule", rule), flag) for rule, flag in rule_flags.items())
        return RuntimeBoundary(value, rules)

    def get_wrap_flag(self, pipeline: PipelineBuilder) -> PipelineValue:
        if not self.layer.wraps:
            return super().get_wrap_flag(pipeline)
        return self.inputs.get_choice_flags(pipeline, self._qualify_name("wraps"))["may"]

    def build_feedback_addends(
        self, pipeline: PipelineBuilder, values: OperandValues
    ) -> list[Addend]:
        return self._build_products(pipeline, "a", values)

    def build_drive_addends(self, pipeline: PipelineBuilder, values: OperandValues) -> list[Addend]:
        z = self.inputs.get_value(pipeline, self._qualify_name("z"))
        return [*self._build_products(pipeline, "b", values), (z, self.layer.one)]

    def multiply_by_step_size(
        self, pipeline: PipelineBuilder, residual: PipelineValue
    ) -> tuple[PipelineValue, PipelineValue]:
        product_index = len(self.feedback_operands.operands)
        product = self.inputs.multiply_by_register(pipeline, "eta", residual, product_index)
        return product, product

    def _build_products(
        self, pipeline: PipelineBuilder, template: str, neighbours: OperandValues
    ) -> list[Addend]:
        addends = []
        operand_set = self.feedback_operands if template == "a" else self.bias_operands
        for operand, value in neighbours.items():
            index = operand_set.operands.index(operand)
            name = self._qualify_name(format_tap_name(template, operand.offset))
            addends.append((self.inputs.multiply_by_register(pipeline, name, value, index), 1))
        return addends

    def _qualify_name(self, name: str) -> str:
        return format_register_name(self.layer_index, name)
