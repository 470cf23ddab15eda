"""Rows of panels with one metric each: their estimates, and the notes that explain them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from dtcnn_cli.studies.coverage import describe_coverage, describe_pooling, describe_sample_sizes
from dtcnn_cli.studies.estimates import Estimate
from dtcnn_cli.studies.groups import SweepGroups
from dtcnn_cli.studies.metrics import Metric
from dtcnn_cli.studies.plots.row_layout import PanelRow
from dtcnn_cli.studies.plots.scales import Direction
from dtcnn_cli.studies.point_table import PointTable

_MAX_LISTED_OMISSIONS = 6
_NEGLIGIBLE_ERROR = 1e-12


@dataclass(frozen=True)
class MetricRow:
    title: str
    samples: Mapping[Any, PointTable]
    """The points of each marker."""
    panels: dict[Metric, NDArray[np.float64]]
    """For each metric, the fields of an `Estimate` by sample. NaN marks a missing one."""
    omitted: Sequence[Metric] = ()
    """The metrics that other rows draw, and that are 0 in this one."""

    @staticmethod
    def from_samples(
        title: str, samples: Mapping[Any, PointTable], metrics: Sequence[Metric]
    ) -> MetricRow:
        """Estimate `metrics`, without those that no sample has."""
        missing = [np.nan] * len(Estimate._fields)
        panels = {
            metric: np.array([metric.estimate(sample) or missing for sample in samples.values()]).T
            for metric in metrics
        }
        return MetricRow(
            title,
            samples,
            {metric: fields for metric, fields in panels.items() if not np.isnan(fields).all()},
        )

    def to_panel_row(self, panel_height_inches: float) -> PanelRow:
        """Return the layout of this row, whose subtitle gives its sample sizes."""
        samples = [
            measured
            for sample in self.samples.values()
            for metric in self.panels
            if len(measured := sample.select_measured(metric.measurement))
        ]
        subtitle = (
            f"Per marker: {describe_sample_sizes(samples)}. {_describe_omissions(self.omitted)}"
        )
        return PanelRow(self.title, subtitle, len(self.panels), panel_height_inches)


def remove_empty_panels(rows: Sequence[MetricRow]) -> tuple[list[MetricRow], str]:
    """Return `rows` without the panels that show only zeros, and a note on what they all omit.

    If no panel would remain, the first one does.
    """
    rows = [row for row in rows if row.panels]
    drawn_panels = [
        {metric: fields for metric, fields in row.panels.items() if not _is_empty(metric, fields)}
        for row in rows
    ]
    if rows and not any(drawn_panels):
        drawn_panels[0] = dict([next(iter(rows[0].panels.items()))])
    drawn_metrics = {metric for panels in drawn_panels for metric in panels}
    kept_rows = []
    omitted_titles = []
    for row, panels in zip(rows, drawn_panels, strict=True):
        omitted = [metric for metric in row.panels if metric in drawn_metrics - panels.keys()]
        if panels:
            kept_rows.append(replace(row, panels=panels, omitted=omitted))
        else:
            omitted_titles.append(row.title)
    all_metrics = dict.fromkeys(metric for row in rows for metric in row.panels)
    note = _describe_omissions([metric for metric in all_metrics if metric not in drawn_metrics])
    if len(omitted_titles) > _MAX_LISTED_OMISSIONS:
        note += f" {len(omitted_titles)} rows of zeros are not drawn."
    elif omitted_titles:
        note += f" Rows of zeros, not drawn: {'; '.join(omitted_titles)}."
    return kept_rows, note


def _describe_omissions(metrics: Sequence[Metric]) -> str:
    titles = ", ".join(metric.title.lower() for metric in metrics)
    return titles and f"Panels of zeros, not drawn: {titles}."


def _is_empty(metric: Metric, fields: NDArray[np.float64]) -> bool:
    # The confidence interval of a rate of 0 only restates the sample size.
    shown = fields[0] if metric.kind == "rate" else fields
    return metric.kind != "psnr" and not (shown > _NEGLIGIBLE_ERROR).any()


def list_notes(groups: SweepGroups, rows: Sequence[MetricRow], points: PointTable) -> list[str]:
    """Return the sentences under a page of `rows`. `points` are those of all its pages."""
    panels = [panel for row in rows for panel in row.panels.items()]
    kinds = {metric.kind for metric, fields in panels if not np.isnan(fields[1]).all()}
    notes = []
    if "rate" in kinds:
        notes.append("Bars of rates are 95% confidence intervals, clustered by template or image.")
    if kinds - {"rate"}:
        notes.append("Medians have bars for the quartiles and the 5th to 95th percentile.")
    samples = (sample for row in rows for sample in row.samples.values())
    return [
        *notes,
        describe_pooling(samples, groups.varied_names),
        groups.baseline_note,
        describe_coverage(points, dict(panels)),
    ]


def draw_intervals(
    axes: Axes,
    direction: Direction,
    positions: NDArray[np.float64],
    fields: NDArray[np.float64],
    colour: str,
) -> None:
    """Draw the intervals of one of `MetricRow.panels`, along `direction` at `positions`."""
    draw_lines = axes.vlines if direction == "y" else axes.hlines
    _, low, high, outer_low, outer_high = fields
    has_outer_interval = not np.isnan(outer_low).all()
    draw_lines(positions, outer_low, outer_high, colors=colour, linewidths=0.45, alpha=0.7)
    draw_lines(
        positions,
        low,
        high,
        colors=colour,
        linewidths=1.7 if has_outer_interval else 0.8,
        alpha=0.7,
    )
