"""Lookup tables that convert between values and the codes of a `Codebook`."""

from collections.abc import Callable

from dtcnn.planning.codebook import Codebook
from dtcnn.planning.value_format import ValueFormat
from dtcnn_rtl.datapath.lookup_table import build_lookup_table
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.values import PipelineValue


def build_encoder(
    pipeline: PipelineBuilder, codebook: Codebook, value: PipelineValue
) -> PipelineValue:
    """Return the code of `value`, which must be in `codebook`. It is combinational."""
    entries = {(raw,): code for code, raw in codebook.get_values_by_code().items()}
    return build_lookup_table(pipeline, [value], entries, codebook.format, f"{value.stem}_code")


def build_decoder(
    pipeline: PipelineBuilder, codebook: Codebook, code: PipelineValue, one: int
) -> PipelineValue:
    """Return the value of `code`, in a format that also holds -`one` and `one`."""
    value_format = ValueFormat.from_values([*codebook.values, -one, one])
    entries = {(key,): raw for key, raw in codebook.get_values_by_code().items()}
    return build_lookup_table(pipeline, [code], entries, value_format, f"{code.stem}_value")


def build_converter(
    pipeline: PipelineBuilder,
    codebook: Codebook,
    code: PipelineValue,
    target: Codebook,
    function: Callable[[int], int],
    name: str,
) -> PipelineValue:
    """Return the code in `target` for `function` of the value of `code`, as `name`."""
    entries = {
        (key,): target.encode(function(raw)) for key, raw in codebook.get_values_by_code().items()
    }
    if target.format == codebook.format and all(key == (new,) for key, new in entries.items()):
        return code
    return build_lookup_table(pipeline, [code], entries, target.format, name)
