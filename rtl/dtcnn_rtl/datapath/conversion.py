"""Conversions between the data on the ports and the network's fixed-point values."""

from collections.abc import Sequence

from amaranth import Cat, Const, Mux, Value

from dtcnn.fixed_point.interval import Interval
from dtcnn.ir.network import Network, QuantisedLayer
from dtcnn.planning.layer_plan import list_dropped_images
from dtcnn.planning.stream_planes import format_state_plane, format_stream_plane
from dtcnn.planning.value_format import BIT_FORMAT, FLAG_FORMAT, ValueFormat
from dtcnn.schema.recoder import Recoder
from dtcnn_rtl.datapath.adder_tree import build_weighted_sum
from dtcnn_rtl.datapath.output_function import get_output_function
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.rounding import RoundedQuotient, add_quotient
from dtcnn_rtl.datapath.row_stream import RowStream
from dtcnn_rtl.datapath.values import ZERO, PipelineValue
from dtcnn_rtl.lib.logic import add_register, resize_signed


def decode_pixel(
    pipeline: PipelineBuilder, network: Network, pixel: PipelineValue
) -> PipelineValue:
    """Convert the unsigned bits of `pixel` to a value from -1 to 1 with the network's `frac_bits`.

    The latency is 1 cycle. With a binary input the result is combinational.
    """
    frac_bits = network.fixed.frac_bits
    grey_level = pixel.bits.as_unsigned()
    if network.positive != "white":
        grey_level = ~grey_level
    if network.binary_input:
        return _encode_sign(grey_level[-1], pixel.cycle, frac_bits, f"{pixel.stem}_sign")
    # The binary expansion of p / (2^n - 1) repeats the bits of p, so rounding is an increment.
    digits = grey_level.replicate(frac_bits // len(grey_level) + 2)[-frac_bits - 2 :]
    centred = Cat(digits[1:-1], ~digits[-1]).as_signed()
    floor = PipelineValue(centred, ValueFormat(Interval.from_word_bits(frac_bits + 1)), pixel.cycle)
    carry = PipelineValue(digits[0], FLAG_FORMAT, pixel.cycle)
    result_range = Interval.from_magnitude(1 << frac_bits)
    return add_quotient(
        pipeline, ZERO, RoundedQuotient(floor, carry), result_range, f"{pixel.stem}_decoded"
    )


def decode_raw_word(
    pipeline: PipelineBuilder, network: Network, word: PipelineValue, limits: Interval
) -> PipelineValue:
    """Clamp the raw `word` to `limits`, or threshold it for a binary input. It is combinational."""
    if network.binary_input:
        return _encode_sign(
            _is_positive(word), word.cycle, network.fixed.frac_bits, f"{word.stem}_sign"
        )
    return pipeline.clamp_value(word, limits)


def decode_mask(network: Network, word: PipelineValue, *, is_raw: bool) -> PipelineValue:
    """Return one bit that is set where the raw word or the pixel `word` is positive."""
    if is_raw:
        is_positive = _is_positive(word)
    else:
        is_positive = word.bits[-1] if network.positive == "white" else ~word.bits[-1]
    label = f"{word.stem}_positive"
    return PipelineValue(is_positive.as_signed(), BIT_FORMAT, word.cycle, True, label=label)


def encode_pixel(
    pipeline: PipelineBuilder, network: Network, x: PipelineValue, bit_depth: int
) -> PipelineValue:
    """Convert the state `x` to the pixel floor((y + 1) * (2^`bit_depth` - 1) / 2 + 1/2).

    y is the output of `x`, negated if black is positive.
    """
    frac_bits = network.fixed.frac_bits
    name = f"{x.stem}_{network.positive}"
    y = get_output_function(network.layers[-1]).apply(pipeline, x.rename(name))
    if bit_depth == 1:
        # Only the sign of y matters, which a clamp does not change.
        y = y if network.layers[-1].cell_model == "sign" else x
        is_black = y.bits[-1] if network.positive == "white" else _is_positive(y)
        return PipelineValue(
            (~is_black).as_signed(), BIT_FORMAT, y.cycle, True, label=f"{name}_bit"
        )
    full_scale = (1 << bit_depth) - 1
    factor = full_scale if network.positive == "white" else -full_scale
    scaled = build_weighted_sum(pipeline, [(y, factor)], f"{name}_scaled")
    shift = frac_bits + 1 - scaled.format.exponent
    centred = resize_signed(scaled.bits.shift_right(shift), bit_depth)
    # The remaining offset is half the range, and adding it inverts the top bit.
    pixel = Cat(centred[:-1], ~centred[-1]).as_signed()
    return PipelineValue(
        pixel, ValueFormat(Interval.from_word_bits(bit_depth)), scaled.cycle, label=f"{name}_pixel"
    )


def build_initial_states(
    pipeline: PipelineBuilder,
    network: Network,
    source: RowStream,
    overrides: Sequence[Sequence[PipelineValue]] = (),
) -> RowStream:
    """Return the input of the first stage: the planes of g, the images it reads, and each x(0).

    `source` has the planes of g and every image. `overrides`, if not empty, has x(0) by layer and
    lane, and replaces each layer's `initial`.
    """
    states = []
    for layer_index, layer in enumerate(network.layers):
        if overrides:
            values = overrides[layer_index]
        elif isinstance(layer.initial, str):
            values = source.planes[format_stream_plane(layer.initial)].values
        else:
            values = [PipelineValue.from_constant(layer.initial or 0)] * source.geometry.lane_count
        state_format = ValueFormat(layer.state_range)
        plane = format_state_plane(layer_index)
        named_values = (
            value.rename(f"initial_{plane}_lane{lane}") for lane, value in enumerate(values)
        )
        states.append(
            [
                pipeline.clamp_value(value, layer.state_range).convert_format(state_format)
                for value in named_values
            ]
        )
    return add_state_planes(pipeline, network, source, states)


def add_state_planes(
    pipeline: PipelineBuilder,
    network: Network,
    source: RowStream,
    states: Sequence[Sequence[PipelineValue]],
) -> RowStream:
    """Return `source` with `states`, by layer and lane, and without the images no stage reads."""
    dropped_images = list_dropped_images(network)
    planes: dict[str, Sequence[PipelineValue]] = {
        name: plane.values for name, plane in source.planes.items() if name not in dropped_images
    }
    planes |= {format_state_plane(index): values for index, values in enumerate(states)}
    return source.advance_pipeline(pipeline, planes)


def apply_recoder(
    pipeline: PipelineBuilder, recoder: Recoder, source: RowStream, layer: QuantisedLayer
) -> list[PipelineValue]:
    """Return `recoder` of the output of `layer` in `source`: +1 or -1 for each lane, in cycle 1."""
    m = pipeline.m
    frac_bits = layer.fixed.frac_bits
    table_bits = sum((sign == "+") << index for index, sign in enumerate(recoder.table))
    table = Const(table_bits, len(recoder.table))
    lead_in = Cat(Const(sign == "+", 1) for sign in recoder.lead_in)
    values = source.planes[format_state_plane(layer.index)].values
    if layer.cell_model == "sign":
        values = [get_output_function(layer).apply(pipeline, x) for x in values]
    lanes_per_row = source.geometry.lanes_per_row
    results = []
    for row, start in enumerate(range(0, len(values), lanes_per_row)):
        row_values = values[start : start + lanes_per_row]
        signs = add_register(m, Cat(map(_is_positive, row_values)), f"recoder_row{row}_signs")
        previous_signs = add_register(m, lead_in, f"recoder_row{row}_previous_signs")
        history = Cat(previous_signs, signs)
        active = source.get_active(pipeline, 1)
        m.d.sync += previous_signs.eq(Mux(active, history[lanes_per_row:], lead_in))
        for lane in range(lanes_per_row):
            table_index = history[lane : lane + recoder.window][::-1]
            name = f"recoded_lane{start + lane}"
            results.append(_encode_sign(table.bit_select(table_index, 1), 1, frac_bits, name))
    return results


def _encode_sign(is_positive: Value, cycle: int, frac_bits: int, name: str) -> PipelineValue:
    """Return +1 while `is_positive` is high, and -1 otherwise."""
    bits = Cat(Const(1), ~is_positive).as_signed()
    sign_format = ValueFormat(Interval.from_magnitude(1), frac_bits)
    return PipelineValue(bits, sign_format, cycle, is_combinational=True, label=name)


def _is_positive(value: PipelineValue) -> Value:
    return ~value.bits[-1] & value.bits.any()
