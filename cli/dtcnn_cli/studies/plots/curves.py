"""Metrics against a numeric axis, with a line for each rounding mode."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from dtcnn_cli.studies.coverage import format_counts
from dtcnn_cli.studies.groups import NumericAxis, SweepGroups
from dtcnn_cli.studies.metrics import Metric
from dtcnn_cli.studies.plots import page, scales
from dtcnn_cli.studies.plots.metric_rows import (
    MetricRow,
    draw_intervals,
    list_notes,
    remove_empty_panels,
)
from dtcnn_cli.studies.plots.row_layout import Margins, create_row_figure
from dtcnn_cli.studies.point_table import PointTable

_ROW_HEIGHT_INCHES = 2.0
_PANEL_HEIGHT_INCHES = 1.2
_MARGINS = Margins(left=0.55, between=0.54, bottom=0.42)
_ERROR_MARGINS = Margins(left=0.7, between=0.7, bottom=0.42)
"""For tick labels such as 0.0005."""
_MAX_MARKER_COUNT = 25
_LABEL_CHARACTERS_PER_INCH = 11


def create_curve_plots(
    groups: SweepGroups,
    points: PointTable,
    axis: NumericAxis,
    metrics: Sequence[Metric],
    name: str,
    caption: str,
) -> Iterator[page.Plot]:
    """Yield pages with a row of panels for each template and configuration of `points`."""
    equilibrium_note = ""
    if axis.kind == "steps":
        points, equilibrium_note = _remove_points_without_steps(points)
    # Safe steps isolate the effects of a word length. The other axes themselves move eta_max.
    factors = ("configuration", "step_class") if axis.kind == "word-length" else ("configuration",)
    rows = []
    for title, section in groups.split_panel_rows(points.select_measured("point"), *factors):
        for part in section.split("is_ratio").values() if axis.kind == "eta" else [section]:
            samples = part.split("rounding", axis.factor)
            samples = {key: sample for key, sample in samples.items() if key[1] is not None}
            rows.append(MetricRow.from_samples(title, samples, metrics))
    single_level_note = ""
    if axis.kind == "eta":
        rows, single_level_note = _remove_single_level_rows(rows)
    rows, omissions = remove_empty_panels(rows)
    for stem, page_rows in page.paginate(name, rows, lambda _: _ROW_HEIGHT_INCHES):
        layouts = [row.to_panel_row(_PANEL_HEIGHT_INCHES) for row in page_rows]
        has_errors = any(metric.kind == "error" for row in page_rows for metric in row.panels)
        figure, all_axes = create_row_figure(layouts, _ERROR_MARGINS if has_errors else _MARGINS)
        for row, row_axes in zip(page_rows, all_axes, strict=True):
            for axes, metric in zip(row_axes, row.panels, strict=True):
                _draw_panel(axes, row, metric, _find_max_level(row, axis))
                _set_level_axis(axes, row, axis, axes.get_position().width * figure.get_figwidth())
        used_roundings = {rounding for row in page_rows for rounding, _ in row.samples}
        handles = [
            Line2D([], [], label=rounding, **page.get_rounding_style(rounding))
            for rounding in points.list_levels("rounding")
            if rounding in used_roundings
        ]
        offset_note = "Markers are offset sideways for legibility." if len(handles) > 1 else ""
        notes = [offset_note, *list_notes(groups, page_rows, points), equilibrium_note]
        notes += [omissions, single_level_note]
        yield page.finish_page(figure, stem, caption, notes, handles)


def _remove_points_without_steps(points: PointTable) -> tuple[PointTable, str]:
    """Return `points` without those of a case that omits `steps`, and a note that counts them."""
    omitted = points.split("steps").get((None,))
    if omitted is None:
        return points, ""
    has_steps = points.get_codes("steps") != omitted.get_codes("steps")[0]
    count = format_counts([len(omitted)], "further point")
    return points.select(has_steps), f"Not drawn: {count} without a value of steps."


def _remove_single_level_rows(rows: list[MetricRow]) -> tuple[list[MetricRow], str]:
    """Return `rows` without those of a case that fixes eta, and a note that lists them."""
    curves = [row for row in rows if len({level for _, level in row.samples}) > 1]
    curve_titles = {row.title for row in curves}
    titles = [row.title for row in rows if row.title not in curve_titles and row.panels]
    if not (curves and titles):
        return rows, ""
    return curves, f"Rows with one step size, not drawn: {'; '.join(titles)}."


def _find_max_level(row: MetricRow, axis: NumericAxis) -> float:
    """Return the position that the horizontal axis must not pass."""
    is_eta = axis.kind == "eta" and not next(iter(row.samples.values())).get_level("is_ratio")
    return 1 if is_eta else np.inf


def _draw_panel(axes: Axes, row: MetricRow, metric: Metric, max_level: float) -> None:
    fields = row.panels[metric]
    sample_roundings = np.array([rounding for rounding, _ in row.samples])
    levels = np.array([level for _, level in row.samples], float)
    roundings = list(dict.fromkeys(sample_roundings.tolist()))
    distinct_levels = np.unique(levels)
    # Each mode is shifted sideways, so that equal values and their bars stay visible.
    gaps = np.diff(distinct_levels)
    spread = min(0.7 * gaps.min(), 0.02 * len(roundings) * gaps.sum()) if gaps.size else 0
    for index, rounding in enumerate(roundings):
        is_selected = sample_roundings == rounding
        shift = spread * ((index + 0.5) / len(roundings) - 0.5)
        positions = np.minimum(levels[is_selected], max_level - spread / 2) + shift
        style = page.get_rounding_style(rounding)
        draw_intervals(axes, "y", positions, fields[:, is_selected], style["color"])
        stride = 1 + len(distinct_levels) // _MAX_MARKER_COUNT
        axes.plot(positions, fields[0, is_selected], markevery=stride, clip_on=False, **style)
    axes.set_ylabel(metric.axis_label)
    scales.set_value_scale(axes, "y", metric.kind, fields, 7)


def _set_level_axis(axes: Axes, row: MetricRow, axis: NumericAxis, panel_inches: float) -> None:
    points = next(iter(row.samples.values()))
    levels = sorted({level for _, level in row.samples})
    axes.set_xlabel(scales.get_axis_label(axis, points))
    extent = levels[-1] - levels[0] or abs(levels[0]) or 1
    label_inches = max(len(f"{level:g}") for level in levels) / _LABEL_CHARACTERS_PER_INCH
    min_gap = min(np.diff(levels), default=extent)
    if min_gap / extent * 0.85 * panel_inches > 0.7 * label_inches:
        scales.set_level_ticks(axes, "x", levels, levels, len(levels))
    else:
        is_integer = isinstance(levels[0], int)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=is_integer))
    margin = 0.08 * extent
    axes.set_xlim(levels[0] - margin, min(levels[-1] + margin, _find_max_level(row, axis)))
