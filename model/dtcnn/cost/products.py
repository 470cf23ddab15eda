"""The logic of the products that share no adders: rounded ones, and those on DSP blocks."""

from collections.abc import Mapping

from dtcnn.cost.pipeline_counter import CountedValue, PipelineCounter
from dtcnn.fixed_point.interval import Interval
from dtcnn.ir.value_sets import compute_rounded_range
from dtcnn.planning.layer_plan import ECP5_DSP_CYCLES, ECP5_OPERAND_BITS, LayerPlan
from dtcnn.planning.operands import Operand, OperandSet
from dtcnn.planning.value_format import ValueFormat


def count_separate_products(
    pipeline: PipelineCounter,
    plan: LayerPlan,
    operand_set: OperandSet,
    values: Mapping[Operand, CountedValue],
) -> list[tuple[CountedValue, int]]:
    """Return the addends that replace `plan.list_separate_operands`, which have `values`."""
    layer = plan.layer
    weights = plan.get_constant_weights(operand_set)
    assert weights is not None
    products = {}
    for factor, operands in plan.list_dsp_products(operand_set.group):
        signed_factor = factor if weights[operands[0]] > 0 else -factor
        total = pipeline.add_weighted_sum(
            (values[operand], weights[operand] // signed_factor) for operand in operands
        )
        products[operands[0]] = _count_dsp_product(pipeline, total, signed_factor)
    addends = []
    for tap in plan.rounded_taps if operand_set.group == "feedback" else ():
        product = products.pop(tap, None) or pipeline.add_weighted_sum(
            [(values[tap], weights[tap])]
        )
        result_range = compute_rounded_range(layer, product.format.value_range)
        rounding = layer.fixed.deterministic_rounding
        rounded = pipeline.add_rounded_quotient(
            product, layer.product_shift, rounding, result_range
        )
        addends.append((rounded, 1 << layer.product_shift))
    return addends + [(product, 1) for product in products.values()]


def _count_dsp_product(
    pipeline: PipelineCounter, operand: CountedValue, factor: int
) -> CountedValue:
    # Each limb after the first holds one bit fewer than a block's operand.
    factor_limbs, operand_limbs = (
        max(1, -(-(bits - 1) // (ECP5_OPERAND_BITS - 1)))
        for bits in (Interval(factor, factor).bits, operand.format.width)
    )
    block_count = factor_limbs * operand_limbs
    product_format = ValueFormat(operand.format.stored_range * factor, operand.format.exponent)
    pipeline.inventory.dsp_count += block_count * pipeline.geometry.lane_count
    for _ in range(block_count - 1):
        pipeline.add_carry_chain(product_format.width)
    if pipeline.family == "ecp5":
        return pipeline.add_register(product_format, operand.cycle + ECP5_DSP_CYCLES)
    product = pipeline.add_register(product_format, operand.cycle)
    return pipeline.delay_to_cycle(product, product.cycle + 1)
