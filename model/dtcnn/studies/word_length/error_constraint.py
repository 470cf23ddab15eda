"""The maximum error against the float model that `minimize` accepts."""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Annotated

import numpy as np

from dtcnn.dynamics.result import Result
from dtcnn.dynamics.tolerance import count_foreground_cells
from dtcnn.schema.config_model import ConfigModel
from dtcnn.schema.design import Design
from dtcnn.schema.numbers import Number, make_range_validator

_PEAK = 2
"""The peak-to-peak range of y."""


class ErrorConstraint(ConfigModel):
    """An error limit. By default, every 8-bit output pixel must equal the float model's."""

    max_error: Annotated[Number, make_range_validator(2)] | None = None
    """The maximum error in y of a correct cell. If None, 8-bit pixels are compared."""
    max_wrong: Annotated[Number, make_range_validator(1)] | None = None
    """The fraction of all cells that may be wrong."""
    min_psnr: Annotated[Number, make_range_validator(300)] | None = None
    """In dB. If no other field is set, this is the only condition."""

    @property
    def _limits_wrong_cells(self) -> bool:
        return self.min_psnr is None or self.max_error is not None or self.max_wrong is not None

    def widen_tolerances(self, design: Design, references: Iterable[Result]) -> Design:
        """Return `design` with tolerances that accept this error against `references`."""
        if self.max_error is not None and self.max_error > design.tolerance:
            design = design.replace(tolerance=self.max_error)
        if not self.max_wrong:
            return design
        # `max_wrong` is relative to all cells, and `tolerance_cells` to the foreground.
        cells_per_foreground_cell = max(
            Fraction(reference.output.size, count_foreground_cells(design, reference.output) or 1)
            for reference in references
        )
        fraction = Fraction(
            min(math.ceil(1000 * self.max_wrong * cells_per_foreground_cell), 1000), 1000
        )
        return (
            design.replace(tolerance_cells=fraction)
            if fraction > design.tolerance_cells
            else design
        )

    @property
    def max_mean_square(self) -> float:
        """An upper bound on the mean squared error of an output that meets the constraint."""
        bounds = [] if self.min_psnr is None else [_PEAK**2 / 10 ** (float(self.min_psnr) / 10)]
        if self._limits_wrong_cells:
            max_error = _PEAK / 255 if self.max_error is None else self.max_error
            bounds.append(float(max_error**2 + _PEAK**2 * (self.max_wrong or 0)))
        return min(bounds)

    def find_violation(self, result: Result, reference: Result) -> str | None:
        """Describe how `result` violates the constraint against `reference`, or return None."""
        # `compare_outputs` also finds the median, which takes longer than a short run.
        errors = np.abs(result.output - reference.output)
        if self._limits_wrong_cells:
            if self.max_error is None:
                is_wrong = result.pixels != reference.pixels
                description = "differ"
            else:
                is_wrong = errors > float(self.max_error)
                description = f"are off by more than {float(self.max_error):g}"
            wrong_count = int(np.count_nonzero(is_wrong))
            if wrong_count > (self.max_wrong or 0) * errors.size:
                return (
                    f"{wrong_count:,} of {errors.size:,} pixels {description}"
                    f" (largest error {errors.max():.3g})"
                )
        if self.min_psnr is not None and (mean_square := float(np.mean(np.square(errors)))):
            psnr_db = 10 * math.log10(_PEAK**2 / mean_square)
            if psnr_db < self.min_psnr:
                return f"the PSNR is {psnr_db:.2f} dB"
        return None

    def __str__(self) -> str:
        parts = []
        if self._limits_wrong_cells:
            cells = f"all but {float(self.max_wrong) * 100:g}% of pixels" if self.max_wrong else ""
            relation = (
                "equal to" if self.max_error is None else f"within {float(self.max_error):g} of"
            )
            parts.append(f"{cells or 'every pixel'} {relation} the float model's")
        if self.min_psnr is not None:
            parts.append(f"a PSNR of at least {float(self.min_psnr):g} dB")
        return " and ".join(parts)
