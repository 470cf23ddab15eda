"""Serialisation of designs and programs to TOML, with exact numbers and aligned matrices."""

from collections.abc import Iterator
from decimal import Context, Decimal, Inexact
from fractions import Fraction
from typing import Any

import tomli_w

from dtcnn.errors import InputError
from dtcnn.exact_numbers import Matrix
from dtcnn.limits import MAX_DIGITS
from dtcnn.schema.config_model import ConfigModel
from dtcnn.schema.design import Design, Fixed
from dtcnn.schema.program import Program

_ALWAYS_WRITTEN_KEYS = {
    *("format", "name", "fixed", "a", "b", "z", "boundary"),
    *("frac_bits", "coef_frac_bits", "eta_frac_bits", "rounding", "overflow"),
}


def to_toml(design: Design | Program) -> str:
    """Return TOML text that loads as `design`. Derived formats are written as comments."""
    return "\n".join(_format_table(design, "")) + "\n"


def _format_table(table: ConfigModel, prefix: str) -> Iterator[str]:
    nested_lines: list[str] = []
    for name, field in type(table).model_fields.items():
        key = str(field.validation_alias or name)
        value = getattr(table, name)
        is_default = value == field.get_default(
            call_default_factory=True, validated_data=dict(table)
        )
        if value is None or (is_default and key not in _ALWAYS_WRITTEN_KEYS):
            continue
        if isinstance(value, ConfigModel):
            nested_lines += ["", f"[{prefix}{key}]", *_format_table(value, f"{prefix}{key}.")]
        elif isinstance(value, tuple) and isinstance(value[0], ConfigModel):
            for item in value:
                nested_lines += ["", f"[[{prefix}{key}]]", *_format_table(item, f"{prefix}{key}.")]
        elif isinstance(table, Fixed) and name in table.derived_keys:
            yield f"# {key} = {value} is derived from the design; stating it overrides that"
        else:
            # A string has no raw line break, so this aligns only the rows of a matrix.
            row_separator = "\n" + " " * len(f"{key} = [")
            yield f"{key} = " + format_toml_value(value).replace("\n", row_separator)
    yield from nested_lines


def format_toml_value(value: Any) -> str:
    """Return `value`, a scalar, fraction, tuple or matrix, in TOML syntax."""
    if isinstance(value, Fraction):
        return _format_number(value)
    if not isinstance(value, tuple):
        return tomli_w.dumps({"key": value}).removeprefix("key = ").removesuffix("\n")
    if isinstance(value[0], tuple):
        return _format_matrix(value)
    return f"[{', '.join(map(format_toml_value, value))}]"


def _format_number(number: Fraction) -> str:
    try:
        exact_context = Context(prec=MAX_DIGITS // 2, traps=[Inexact])
        return str(exact_context.divide(Decimal(number.numerator), number.denominator)).lower()
    except Inexact:
        if len(str(number)) > MAX_DIGITS:
            raise InputError(f"cannot write a number of more than {MAX_DIGITS} digits") from None
        return f'"{number}"'


def _format_matrix(matrix: Matrix) -> str:
    cells = [[_format_number(tap) for tap in row] for row in matrix]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rows = [f"[{', '.join(map(str.rjust, row, widths, strict=True))}]" for row in cells]
    return "[" + ",\n".join(rows) + "]"
