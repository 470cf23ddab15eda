"""The quantities that tables and plots show, and their estimates over a group of points."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from dtcnn.studies.sweeps.rows import FAILED, SKIPPED, ResultRow
from dtcnn_cli.studies.estimates import Estimate, estimate_median, estimate_rate
from dtcnn_cli.studies.point_table import PointTable

type MetricKind = Literal["rate", "count", "error", "psnr"]

_NO_FLOAT_RESULT = "whose float runs did not converge"
_OUTPUT_RANGE = 2
RESOURCE_TITLES = {"luts": "LUTs", "ffs": "Flip-flops", "brams": "Block RAMs"}


@dataclass(frozen=True)
class Metric:
    measurement: str
    """A key of `measure_row`."""
    title: str
    kind: MetricKind
    """A rate is a mean in percent. The others are medians."""
    exclusion_reason: str = ""
    """Why a point that ran can lack the measurement."""

    @property
    def axis_label(self) -> str:
        unit = {"rate": " (%)", "psnr": " (dB)", "error": " (RMS)", "count": ""}[self.kind]
        return self.title + unit

    def estimate(self, points: PointTable) -> Estimate | None:
        """Return the estimate over those of `points` that have the measurement, if any do."""
        points = points.select_measured(self.measurement)
        if not len(points):
            return None
        values = points.get_values(self.measurement)
        if self.kind == "rate":
            rate = estimate_rate(values, points.get_codes(select_sampling_unit(points)))
            return Estimate(*(100 * bound for bound in rate))
        median = estimate_median(values)
        if self.kind != "psnr":
            return median
        with np.errstate(divide="ignore"):
            value, high, low, outer_high, outer_low = 20 * np.log10(
                _OUTPUT_RANGE / np.array(median)
            )
        return Estimate(value, low, high, outer_low, outer_high)


ENERGY_ROSE = Metric("energy_rose", "Energy rose", "rate", "without an energy")
CYCLE = Metric("cycle", "Limit cycle", "rate")
STALLED = Metric("stalled", "Stalled", "rate")
STEP_LIMIT = Metric("step_limit", "Step limit", "rate")
CONVERGENCE_RATES = (ENERGY_ROSE, CYCLE, STALLED, STEP_LIMIT)
SETTLED_STEP = Metric("settled_step", "Steps to settle", "count", "not settled")
CONVERGED_STEP = Metric("converged_step", "Steps to converge", "count", "without a fixed point")
WRONG_PIXELS = Metric("wrong_pixels", "Wrong pixels", "rate", _NO_FLOAT_RESULT)
FLOAT_ERROR = Metric("rms_error", "Error vs. float", "error", _NO_FLOAT_RESULT)
FLOAT_PSNR = Metric("rms_error", "PSNR vs. float", "psnr", _NO_FLOAT_RESULT)
ERROR_COMPONENTS = (
    Metric("step_size_error", "Step-size error", "error", _NO_FLOAT_RESULT),
    Metric("coefficient_error", "Coefficient error", "error", _NO_FLOAT_RESULT),
    Metric("arithmetic_error", "Arithmetic error", "error", _NO_FLOAT_RESULT),
)
TARGET_WRONG_PIXELS = Metric("target_wrong_pixels", "Pixels off target", "rate")
TARGET_ERROR = Metric("target_rms_error", "Error vs. target", "error")
TARGET_PSNR = Metric("target_rms_error", "PSNR vs. target", "psnr")


def select_sampling_unit(points: PointTable) -> str:
    """Return the factor with independent levels: the template or, if there is one, the image."""
    return "template" if np.ptp(points.get_codes("template")) else "image"


def measure_row(row: ResultRow) -> dict[str, float | None]:
    """Return the measurements of `row`. A point that did not run has only `eta_max`."""
    cells = row.cells or 1
    float_errors = {
        "wrong_pixels": (row.wrong_pixels or 0) / cells,
        "rms_error": row.rms_error,
    } | {metric.measurement: getattr(row, metric.measurement) for metric in ERROR_COMPONENTS}
    measurements: dict[str, float | None] = {
        "point": row.point,
        "cycle": row.status == "cycle",
        "stalled": row.status == "stalled",
        "step_limit": row.status == "step-limit",
        "energy_rose": None if row.energy_rises is None else row.energy_rises > 0,
        "settled_step": row.settled_step,
        "converged_step": row.converged_step,
        "target_wrong_pixels": row.target_wrong_pixels and row.target_wrong_pixels / cells,
        "target_rms_error": row.target_rms_error,
        # A run that cycles with its float model has a small error that means nothing.
        "acyclic_rms_error": None if row.float_status == "cycle" else row.rms_error,
        **{key: getattr(row, key) for key in ("stages", *RESOURCE_TITLES)},
        **(dict.fromkeys(float_errors) if row.arithmetic_error is None else float_errors),
    }
    has_result = row.status not in (FAILED, SKIPPED)
    return (measurements if has_result else dict.fromkeys(measurements)) | {"eta_max": row.eta_max}
