"""The result row of a point, and the CSV table of all rows."""

import codecs
import csv
from collections.abc import Iterable, Sequence
from typing import BinaryIO, NamedTuple

FAILED = "failed"
SKIPPED = "skipped"
"""There is no step: `eta_ratio` gives none in (0, 1], or a derived step rounds down to 0."""
STATUSES = ("converged", "stalled", "cycle", "step-limit", SKIPPED, FAILED)


class ResultRow(NamedTuple):
    """The result of one point. None marks a value that does not apply or was not computed.

    The field names are the CSV columns, and the field order is the format of a journal record.
    Records of manifest formats 1 and 2 end with `message`.
    """

    point: int
    template: str
    image: str
    rounding: str
    overflow: str
    frac_bits: int
    coef_frac_bits: int
    eta_frac_bits: int
    state_bits: int | None = None
    integer_bits: int | None = None
    eta_ratio: float | None = None
    eta: float | None = None
    eta_quantised: float | None = None
    eta_max: float | None = None
    safe_step: bool | None = None
    """Whether this step has a guarantee, given `toward-zero`, `saturate` and `exact`."""
    certified: bool | None = None
    status: str = FAILED
    period: int | None = None
    steps: int | None = None
    settled_step: int | None = None
    converged_step: int | None = None
    energy_rises: int | None = None
    largest_rise: float | None = None
    total_rise: float | None = None
    saturations: int | None = None
    float_status: str | None = None
    cells: int | None = None
    wrong_pixels: int | None = None
    largest_error: float | None = None
    rms_error: float | None = None
    psnr_db: float | None = None
    reference_status: str | None = None
    step_size_error: float | None = None
    coefficient_error: float | None = None
    arithmetic_error: float | None = None
    total_error: float | None = None
    message: str | None = None
    cell_model: str | None = None
    datapath: str | None = None
    coef_digits: int | None = None
    rounding_seed: int | None = None
    requested_steps: int | None = None
    """The point's value on the axis `steps`."""
    target_wrong_pixels: int | None = None
    target_rms_error: float | None = None
    target_psnr_db: float | None = None
    core: str | None = None
    stages: int | None = None
    luts: int | None = None
    ffs: int | None = None
    brams: int | None = None
    dsps: int | None = None
    coefficients: dict[str, float] | None = None
    """The point's value on each coefficient axis, by its name. Each is a column of the CSV."""


def write_csv(rows: Iterable[ResultRow], coefficient_names: Sequence[str], file: BinaryIO) -> None:
    """Write a header and `rows` to `file` as UTF-8, and leave it open."""
    writer = csv.writer(codecs.getwriter("utf-8")(file))
    writer.writerow([*ResultRow._fields[:-1], *map(_escape_formula, coefficient_names)])
    writer.writerows(
        [*map(_escape_formula, row[:-1]), *(row.coefficients or {}).values()] for row in rows
    )


def _escape_formula(value: object) -> object:
    """Prefix a quote to text that a spreadsheet would evaluate as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
