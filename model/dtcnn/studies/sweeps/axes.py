"""The axes that a study, or one of its `[[case]]` tables, gives by key."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from dtcnn.fixed_point.rounding import Datapath, ModelRounding, Overflow
from dtcnn.ir.equation import CellModel
from dtcnn.limits import MAX_FRAC_BITS, MAX_STATE_BITS, MAX_STEPS
from dtcnn.schema.config_model import ConfigModel, StrictInt
from dtcnn.schema.numbers import Positive, StepSize
from dtcnn.studies.sweeps.axis_values import Axis

type AxisValues = Mapping[str, tuple[Any, ...]]
"""The values of each axis, outermost axis first."""

AXIS_KEYS = (
    "cell_model",
    "steps",
    "eta",
    "eta_ratio",
    "eta_frac_bits",
    "coef_frac_bits",
    "coef_digits",
    "frac_bits",
    "state_bits",
    "integer_bits",
    "datapath",
    "overflow",
    "rounding",
)
"""The swept keys, outermost first, so that adjacent points share their float runs."""
UNLIMITED_DIGITS = "unlimited"
_EXCLUSIVE_KEYS = (("eta", "eta_ratio"), ("state_bits", "integer_bits"))


def _make_integer_or_word_validator(word: str, minimum: int, maximum: int) -> PlainValidator:
    def parse_value(value: Any) -> Any:
        if value != word and not (type(value) is int and minimum <= value <= maximum):
            raise ValueError(f'should be "{word}" or an integer from {minimum} to {maximum}')
        return value

    return PlainValidator(parse_value)


WordBits = Annotated[StrictInt, Field(ge=2, le=MAX_STATE_BITS)]
LinkedBits = Annotated[
    int | Literal["frac_bits"], _make_integer_or_word_validator("frac_bits", 0, MAX_FRAC_BITS)
]
DigitLimit = Annotated[
    int | Literal["unlimited"], _make_integer_or_word_validator(UNLIMITED_DIGITS, 1, MAX_STATE_BITS)
]


class StudyAxes(ConfigModel):
    """The keys of `AXIS_KEYS`. An omitted axis is empty, and keeps each design's value."""

    cell_model: Axis[CellModel] = ()
    steps: Axis[Annotated[StrictInt, Field(ge=0, le=MAX_STEPS)]] = ()
    eta: Axis[StepSize] = ()
    eta_ratio: Axis[Positive] = ()
    """Step sizes as multiples of each point's own eta_max."""
    eta_frac_bits: Axis[LinkedBits] = ()
    coef_frac_bits: Axis[LinkedBits] = ()
    coef_digits: Axis[DigitLimit] = ()
    frac_bits: Axis[Annotated[StrictInt, Field(ge=0, le=MAX_FRAC_BITS)]] = ()
    state_bits: Axis[WordBits] = ()
    integer_bits: Axis[WordBits] = ()
    """`state_bits - frac_bits`, which includes the sign bit."""
    datapath: Axis[Datapath] = ()
    overflow: Axis[Overflow] = ()
    rounding: Axis[ModelRounding] = ()

    @model_validator(mode="after")
    def _validate_exclusive_keys(self) -> Self:
        for first, second in _EXCLUSIVE_KEYS:
            if getattr(self, first) and getattr(self, second):
                raise ValueError(f"give {first} or {second}, not both")
        return self

    @property
    def stated_axes(self) -> AxisValues:
        """The values of each key that this table gives."""
        return {key: getattr(self, key) for key in AXIS_KEYS if getattr(self, key)}

    def override_axes(self, base: AxisValues) -> AxisValues:
        """Return `base` with this table's axes in place of those that set the same quantity."""
        stated = self.stated_axes
        replaced_keys = {key for keys in _EXCLUSIVE_KEYS if stated.keys() & keys for key in keys}
        axes = {key: base[key] for key in base if key not in replaced_keys} | dict(stated)
        return {key: axes[key] for key in AXIS_KEYS if key in axes}


def count_combinations(axes: AxisValues) -> int:
    """Return the size of the Cartesian product of `axes`."""
    return math.prod(map(len, axes.values()))


def have_common_combination(first: AxisValues, second: AxisValues) -> bool:
    """Return whether the Cartesian products of `first` and `second` intersect."""
    return first.keys() == second.keys() and all(
        not set(first[key]).isdisjoint(second[key]) for key in first
    )
