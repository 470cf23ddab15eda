"""The pydantic type of an axis: one value, a list, a NumPy array or an inclusive range."""

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import AfterValidator, BeforeValidator

from dtcnn.exact_numbers import parse_exact_number
from dtcnn.limits import MAX_AXIS_VALUES

_INTEGER_TOLERANCE = 1e-12


def _parse_axis(values: Any) -> Sequence[Any]:
    if isinstance(values, dict):
        values = _expand_range(values)
    elif isinstance(values, np.ndarray):
        values = np.atleast_1d(values)
        if values.ndim > 1:
            raise ValueError(f"should be an array of one dimension, not of shape {values.shape}")
    elif not isinstance(values, list | tuple | range):
        values = [values]
    # `len` overflows on a range of 2^63 values.
    if isinstance(values, range) and values[MAX_AXIS_VALUES:]:
        raise ValueError(f"the range exceeds the limit of {MAX_AXIS_VALUES:,} values")
    if not 1 <= len(values) <= MAX_AXIS_VALUES:
        raise ValueError(f"should list 1 to {MAX_AXIS_VALUES:,} values, not {len(values):,}")
    return [_convert_scalar(value) if isinstance(value, np.generic) else value for value in values]


def _convert_scalar(scalar: np.generic) -> Any:
    """Return a Python value. `linspace` gives floats for integers, and `arange` misses 0 and 1."""
    value = scalar.item()
    is_finite_float = isinstance(value, float) and math.isfinite(value)
    if is_finite_float and abs(value - round(value)) < _INTEGER_TOLERANCE:
        return round(value)
    return value


def _expand_range(keys: dict[str, Any]) -> list[Fraction | int]:
    if not {"from", "to"} <= set(keys) <= {"from", "to", "step"}:
        raise ValueError(f"a range has the keys from, to and step, not {', '.join(keys) or 'none'}")
    first, last, step = (parse_exact_number(keys.get(key, 1)) for key in ("from", "to", "step"))
    if step <= 0 or last < first:
        raise ValueError(
            f"a range needs from <= to and step > 0, got from = {first}, to = {last}, step = {step}"
        )
    if "step" not in keys and (first.denominator > 1 or last.denominator > 1):
        raise ValueError("a range of fractions needs a step")
    count = (last - first) // step + 1
    if count > MAX_AXIS_VALUES:
        raise ValueError(f"the range exceeds the limit of {MAX_AXIS_VALUES:,} values")
    values = (first + step * index for index in range(count))
    return [int(value) if value.denominator == 1 else value for value in values]


def _require_distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    value, count = Counter(values).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{value} is listed twice")
    return values


_Value = TypeVar("_Value")
Axis = Annotated[
    tuple[_Value, ...], BeforeValidator(_parse_axis), AfterValidator(_require_distinct)
]
