"""One product of A*y in the per-product datapath, rounded to the format of x."""

from collections.abc import Callable

from dtcnn.ir.network import QuantisedLayer
from dtcnn.ir.value_sets import compute_rounded_range
from dtcnn.planning.value_format import ValueFormat
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.datapath.adder_tree import Addend, build_weighted_sum
from dtcnn_rtl.datapath.arithmetic_unit import ArithmeticUnit
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.rounding import build_rounded_quotient
from dtcnn_rtl.datapath.values import PipelineValue

# The ports of a `ProductUnit`, which the proofs look up by name.
NEIGHBOUR_PORT = "y"
ROUNDED_PORT = "rounded_product"


class ProductUnit(ArithmeticUnit):
    """Computes a * y / 2^C, rounded in the mode of `layer`, for one neighbour per cycle.

    Args:
        library: The library that receives the module.
        suffix: The module's name after the name of the top module.
        layer: The source of C and of the rounding.
        y_format: The format of the input `y`, which is valid in cycle 0.
        build_addends: Returns the addends of the exact product of the tap and its argument.
    """

    def __init__(
        self,
        library: ModuleLibrary,
        suffix: str,
        layer: QuantisedLayer,
        y_format: ValueFormat,
        build_addends: Callable[[PipelineBuilder, PipelineValue], list[Addend]],
    ) -> None:
        super().__init__(library, suffix)
        pipeline = self.pipeline
        self.y = self.add_value_input(NEIGHBOUR_PORT, y_format, 0)
        product = build_weighted_sum(pipeline, build_addends(pipeline, self.y), "exact_product")
        rounded = build_rounded_quotient(
            pipeline,
            product,
            layer.product_shift,
            layer.fixed.deterministic_rounding,
            compute_rounded_range(layer, product.format.value_range),
            "quotient",
        )
        self._add_result(ROUNDED_PORT, rounded)

    def connect_neighbour(
        self, parent: PipelineBuilder, instance_name: str, y: PipelineValue
    ) -> PipelineValue:
        """Add an instance for the neighbour `y` to `parent`, and return its rounded product."""
        results = self.connect_instance(parent, instance_name, {NEIGHBOUR_PORT: y})
        return results[ROUNDED_PORT].look_ahead(y.cycle)
