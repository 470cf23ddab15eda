"""The logic of one cell: its bias g, and its Euler step."""

from collections.abc import Hashable
from typing import NamedTuple

from dtcnn.cost.operand_counter import OperandCounter
from dtcnn.cost.pipeline_counter import CountedValue, PipelineCounter, Quotient, count_wires
from dtcnn.cost.tables import ThresholdTreeCounter
from dtcnn.fixed_point.interval import Interval
from dtcnn.planning.layer_plan import LayerPlan
from dtcnn.planning.narrow_plan import G_KEY, NarrowPlan
from dtcnn.planning.value_format import BIT_FORMAT, ValueFormat


class CellOutput(NamedTuple):
    """The next state, and the logic of the `unsettled` flag, which only the last stage keeps."""

    x_next: CountedValue
    unsettled_logic: PipelineCounter


def count_bias(pipeline: PipelineCounter, plan: LayerPlan, reader: OperandCounter) -> CountedValue:
    """Count the bias module of `plan`, and return g."""
    if plan.g_range.low == plan.g_range.high:
        return CountedValue.from_constant(plan.g_range.low)
    if isinstance(plan, NarrowPlan):
        inputs: dict[Hashable, CountedValue] = dict(reader.count_taps(plan.bias_operands).items())
        tree = ThresholdTreeCounter(pipeline, inputs, plan.g_thresholds, plan.g_codebook)
        return pipeline.ensure_registered(tree.build(plan.list_addends("bias")))
    layer = plan.layer
    addends, tap_sum = reader.count_addends(plan.bias_operands)
    addends += [(CountedValue.from_constant(plan.bias_constant), layer.one), (tap_sum, 1)]
    drive = pipeline.add_weighted_sum(addends)
    shift = layer.fixed.coef_frac_bits
    return pipeline.add_rounded_quotient(drive, shift, "half-away", layer.g_range)


def count_cell(
    pipeline: PipelineCounter,
    plan: LayerPlan,
    reader: OperandCounter,
    g: CountedValue,
    x: CountedValue,
) -> CellOutput:
    """Count the cell module of `plan`, whose state and bias are `x` and `g`."""
    if isinstance(plan, NarrowPlan):
        return _count_narrow_cell(pipeline, plan, reader, g, x)
    layer = plan.layer
    fixed = layer.fixed
    scale = 1 << fixed.coef_frac_bits
    addends, tap_sum = reader.count_addends(plan.feedback_operands)
    x_cycle = max(g.cycle, min((value.cycle for value, _ in addends), default=0))
    addends += [(tap_sum, 1), (pipeline.delay_to_cycle(g, x_cycle), scale)]
    if pipeline.family == "ecp5":
        target = pipeline.add_weighted_sum(addends)
        addends = [(target, 1)]
        x_cycle = max(x_cycle, target.cycle)
    x = pipeline.delay_plane(x, x_cycle)
    residual = pipeline.add_weighted_sum([*addends, (x, plan.state_weight - scale)])
    product = pipeline.add_weighted_sum([(residual, plan.h)])
    shift = fixed.coef_frac_bits + fixed.eta_frac_bits
    delta_x = pipeline.divide_by_power_of_two(
        product, shift, fixed.deterministic_rounding, residual.cycle
    )
    if layer.mask:
        cycle = pipeline.align_values(*delta_x)
        masked = (pipeline.mask_value(value.format, cycle) for value in delta_x)
        delta_x = Quotient(*map(pipeline.ensure_registered, masked))
    x_next = pipeline.add_quotient(x, delta_x, layer.unclamped_range.hull(layer.state_range))
    if layer.cell_model == "full-signal-range":
        x_next = pipeline.clamp_value(x_next, layer.state_range)
    elif not layer.wraps:
        x_next = pipeline.clamp_value(x_next, Interval.from_word_bits(layer.state_range.bits))
    x_next = pipeline.ensure_registered(x_next)

    flag = pipeline.create_module()
    flag.add_logic("reduction_bits", 2 * delta_x.floor.format.width)
    if not (layer.is_state_read or layer.wraps):
        target = flag.add_weighted_sum([(residual, 1), (x, scale)])
        flag.add_logic("reduction_bits", target.format.width + x.format.width)
        flag.add_logic("register_bits", 2 * (target.cycle - x.cycle) + 6)
    state = CountedValue.from_format(ValueFormat(layer.state_range), x_next.cycle)
    return CellOutput(state, flag)


def _count_narrow_cell(
    pipeline: PipelineCounter,
    plan: NarrowPlan,
    reader: OperandCounter,
    g: CountedValue,
    x: CountedValue,
) -> CellOutput:
    taps = reader.count_taps(plan.feedback_operands)
    g = pipeline.delay_to_cycle(g, min((value.cycle for value in taps.values()), default=0))
    inputs: dict[Hashable, CountedValue] = dict([*taps.items(), (G_KEY, g)])
    tree = ThresholdTreeCounter(pipeline, inputs, plan.state_thresholds, plan.state_codebook)
    x_next = tree.build(plan.list_target_addends())
    code_bits = count_wires(x_next.format)
    if plan.layer.mask:
        pipeline.delay_to_cycle(x, x_next.cycle)
        pipeline.add_logic("mux_bits", code_bits)
    x_next = pipeline.ensure_registered(x_next)
    flag = pipeline.create_module()
    flag.add_logic("reduction_bits", 2 * code_bits)
    flag.add_logic("register_bits", code_bits * (x_next.cycle - 1))
    flag.add_register(BIT_FORMAT, x_next.cycle)
    return CellOutput(x_next, flag)
