"""Conversion between one lane of a pixel port and a grey level of `pixel_depth` bits."""

from dataclasses import replace

from amaranth import Cat, Const, Value

from dtcnn.fixed_point.interval import Interval
from dtcnn.planning.luma import LUMA_FRAC_BITS, LUMA_WEIGHTS
from dtcnn.planning.value_format import ValueFormat
from dtcnn.schema.hardware import RGB_CHANNEL_COUNT, Hardware
from dtcnn_rtl.datapath.adder_tree import build_weighted_sum
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.values import PipelineValue


def extract_grey_level(
    pipeline: PipelineBuilder, hardware: Hardware, word: PipelineValue
) -> PipelineValue:
    """Return the low bits of the registered lane `word`, or its luma, as a signed word."""
    depth = hardware.pixel_depth
    if len(word.bits) == depth:
        return word
    level_format = ValueFormat(Interval.from_word_bits(depth))
    if hardware.pixel_format == "grey":
        return PipelineValue(
            word.bits[:depth].as_signed(), level_format, word.cycle, label=word.stem
        )
    channel_format = ValueFormat(Interval(0, (1 << depth) - 1))
    addends = [(PipelineValue.from_constant(1 << LUMA_FRAC_BITS - 1), 1)]
    for index, (name, weight) in enumerate(LUMA_WEIGHTS.items()):
        bits = Cat(word.bits.word_select(index, depth), Const(0, 1)).as_signed()
        channel = replace(word, bits=bits, format=channel_format, label=f"{word.stem}_{name}")
        addends.append((channel, weight))
    total = pipeline.ensure_registered(build_weighted_sum(pipeline, addends, f"{word.stem}_sum"))
    luma = total.bits[LUMA_FRAC_BITS - total.format.exponent :][:depth].as_signed()
    return PipelineValue(luma, level_format, total.cycle, label=f"{word.stem}_luma")


def pack_grey_level(hardware: Hardware, level: Value) -> Value:
    """Return the lane that carries `level`: padded with zeros, or on all three channels."""
    if hardware.pixel_format == "rgb":
        return level.replicate(RGB_CHANNEL_COUNT)
    return Cat(level, Const(0, hardware.pixel_field_bits - len(level)))
