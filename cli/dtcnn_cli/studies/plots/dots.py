"""Metrics by category, with a line of markers for each arithmetic or template."""

from collections.abc import Iterator, Sequence
from itertools import batched, chain
from textwrap import shorten

import numpy as np
from matplotlib.axes import Axes

from dtcnn_cli.studies.groups import SweepGroups
from dtcnn_cli.studies.metrics import Metric
from dtcnn_cli.studies.plots import page, scales
from dtcnn_cli.studies.plots.metric_rows import (
    MetricRow,
    draw_intervals,
    list_notes,
    remove_empty_panels,
)
from dtcnn_cli.studies.plots.row_layout import Margins, create_row_figure, measure_tick_label_inches
from dtcnn_cli.studies.point_table import PointTable

_MAX_LINES_PER_ROW = 40
_MAX_LABEL_LENGTH = 56
_MIN_LABEL_INCHES = 1.3
_TICK_INCHES = 0.3
_LINE_INCHES = 0.145
_ROW_MARGIN_INCHES = 1.0


def create_dot_plots(
    groups: SweepGroups, points: PointTable, metrics: Sequence[Metric], name: str, caption: str
) -> Iterator[page.Plot]:
    """Yield pages that compare the arithmetics of `points`, or with only one the templates."""
    results = points.select_measured("point")
    arithmetics = groups.split_arithmetics(results)
    if len(arithmetics) > 1:
        sections = [
            (title, groups.split_arithmetics(section))
            for title, section in groups.split_panel_rows(results, "step_class")
        ]
    else:
        factors = ("configuration", "rounding", "step_class")
        sections = [
            (title[:1].upper() + title[1:], groups.split_templates(section))
            for title, section in groups.split_sections(results, *factors).items()
        ]
    rows, omissions = remove_empty_panels(
        [
            MetricRow.from_samples(title, dict(lines), metrics)
            for title, samples in sections
            for lines in batched(samples.items(), _MAX_LINES_PER_ROW, strict=False)
        ]
    )
    for stem, page_rows in page.paginate(name, rows, _get_height_inches):
        labels = [
            [shorten(label, _MAX_LABEL_LENGTH, placeholder=" ...") for label in row.samples]
            for row in page_rows
        ]
        label_inches = max(map(measure_tick_label_inches, chain.from_iterable(labels)))
        margins = Margins(left=0.15 + label_inches, between=0.22, bottom=0.53)
        layouts = [row.to_panel_row(_LINE_INCHES * (len(row.samples) + 0.4)) for row in page_rows]
        figure, all_axes = create_row_figure(layouts, margins)
        for row, row_labels, row_axes in zip(page_rows, labels, all_axes, strict=True):
            for axes, metric in zip(row_axes, row.panels, strict=True):
                _draw_panel(axes, row, metric, axes.get_position().width * figure.get_figwidth())
            row_axes[0].set_yticklabels(list(map(page.escape_text, row_labels)))
        notes = [*list_notes(groups, page_rows, points), omissions]
        yield page.finish_page(figure, stem, caption, notes)


def _get_height_inches(row: MetricRow) -> float:
    return _ROW_MARGIN_INCHES + _LINE_INCHES * len(row.samples)


def _draw_panel(axes: Axes, row: MetricRow, metric: Metric, panel_inches: float) -> None:
    fields = row.panels[metric]
    for index, sample in enumerate(row.samples.values()):
        style = page.get_rounding_style(sample.get_level("rounding"))
        draw_intervals(axes, "x", np.array([index], float), fields[:, [index]], style["color"])
        axes.plot(fields[0, index], index, **style)
    label = metric.axis_label
    axes.set_xlabel(label.replace(" (", "\n(") if panel_inches < _MIN_LABEL_INCHES else label)
    axes.set_yticks(range(len(row.samples)), [""] * len(row.samples))
    axes.set_ylim(len(row.samples) - 0.3, -0.7)
    axes.tick_params("y", length=0)
    axes.yaxis.grid(True, linestyle=":")
    tick_inches = _TICK_INCHES * (1.5 if metric.kind == "error" else 1)
    scales.set_value_scale(
        axes, "x", metric.kind, fields, min(7, 1 + round(panel_inches / tick_inches))
    )
