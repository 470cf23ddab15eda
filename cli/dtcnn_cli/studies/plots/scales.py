"""The scales, limits and labels of the axes of a panel."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator
from numpy.typing import NDArray

from dtcnn_cli.studies.groups import NumericAxis, format_level
from dtcnn_cli.studies.metrics import MetricKind
from dtcnn_cli.studies.plots.page import escape_text
from dtcnn_cli.studies.point_table import PointTable

type Direction = Literal["x", "y"]

_MIN_LOGARITHMIC_RATIO = 30
_MAX_DECADES = 6
_TICK_STEPS = (1, 2, 5, 10)


def get_axis_label(axis: NumericAxis, points: PointTable) -> str:
    """Return the label of `axis`. For the step size, `points` must all be of one kind."""
    if axis.kind != "eta":
        return escape_text(axis.title)
    return r"$\eta\,/\,\eta_{\max}$" if points.get_level("is_ratio") else r"Step size $\eta$"


def set_level_ticks(
    axes: Axes,
    direction: Direction,
    positions: Sequence[float],
    levels: Sequence[float | None],
    max_count: int,
) -> None:
    """Label `positions` with `levels`, omitting enough that at most `max_count` remain."""
    stride = math.ceil(len(levels) / max_count)
    labels = [
        (f"{level:.4g}" if isinstance(level, float) else format_level(level)).replace("-", "\u2212")
        for level in levels[::stride]
    ]
    getattr(axes, f"{direction}axis").set_ticks(positions[::stride], labels)


def set_value_scale(
    axes: Axes, direction: Direction, kind: MetricKind, values: NDArray[np.float64], tick_count: int
) -> None:
    """Fit an axis to `values`, which are measurements of `kind` or NaN."""
    axis = getattr(axes, f"{direction}axis")
    set_scale = getattr(axes, f"set_{direction}scale")
    set_limits = getattr(axes, f"set_{direction}lim")
    values = values[np.isfinite(values)]
    positive = values[values > 0]
    axis.grid(True)
    if (
        kind in ("error", "count")
        and positive.size
        and (positive.max() > _MIN_LOGARITHMIC_RATIO * positive.min())
    ):
        top = math.floor(math.log10(positive.max()))
        bottom = max(math.floor(math.log10(positive.min())), top - _MAX_DECADES)
        stride = math.ceil((top - bottom + 2) / tick_count)
        # Errors are often exactly 0, so the scale is linear below its lowest decade.
        has_zero = values.min() < 10.0**bottom
        if has_zero:
            bottom = top - stride * math.ceil((top - bottom) / stride)
            set_scale("symlog", linthresh=10.0**bottom, linscale=0.7 * stride)
            set_limits(-0.25 * 10.0**bottom, 2 * positive.max())
        else:
            set_scale("log")
            set_limits(10.0**bottom / 1.3, 1.3 * positive.max())
        axis.set_ticks(
            [0] * int(has_zero) + [10.0**power for power in range(top, bottom - 1, -stride)]
        )
        axis.set_minor_locator(NullLocator())
        return
    axis.set_major_locator(
        MaxNLocator(max(2, tick_count - 1), steps=_TICK_STEPS, integer=kind == "count")
    )
    if kind != "psnr":
        maximum = positive.max() if positive.size else 100 if kind == "rate" else 1
        set_limits(-0.05 * maximum, 1.06 * maximum)
        if maximum < 0.01:
            # An offset such as 1e-3 at the end of the axis would overlap the titles.
            axis.set_major_formatter(lambda value, _: f"{value:.2g}".replace("e-0", "e\u2212"))
