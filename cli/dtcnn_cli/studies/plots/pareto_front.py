"""Scatter plots of error against each estimated resource, with the Pareto front."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from dtcnn_cli.studies.coverage import format_counts
from dtcnn_cli.studies.groups import SweepGroups
from dtcnn_cli.studies.metrics import RESOURCE_TITLES
from dtcnn_cli.studies.pareto import Candidates, CostStudy
from dtcnn_cli.studies.plots import page, scales
from dtcnn_cli.studies.plots.row_layout import Margins, PanelRow, create_row_figure

_ROW_HEIGHT_INCHES = 2.6
_PANEL_HEIGHT_INCHES = 1.8
_MARGINS = Margins(left=0.65, between=0.3, bottom=0.42)
_CONFIGURATION_MARKERS = "os^vDPX<>ph"
_FRONT_STYLE: dict[str, Any] = {"color": "#56B4E9", "linewidth": 1.4, "zorder": 1}
_MIN_LOGARITHMIC_RATIO = 20
_MIN_LABEL_DISTANCE = 0.07
"""As a fraction of the panel."""


def create_pareto_plots(groups: SweepGroups, cost_study: CostStudy) -> Iterator[page.Plot]:
    """Yield pages with a row for each template, and a panel for each resource that varies."""
    markers = dict(
        zip(groups.points.list_levels("configuration"), cycle(_CONFIGURATION_MARKERS), strict=False)
    )
    rows = [
        (
            title,
            candidates,
            [key for key in RESOURCE_TITLES if key == "luts" or np.ptp(candidates.means[key])],
        )
        for title, candidates in cost_study.candidates.items()
    ]
    for stem, page_rows in page.paginate("pareto", rows, lambda _: _ROW_HEIGHT_INCHES):
        layouts = [
            PanelRow(title, _describe_settings(candidates), len(resources), _PANEL_HEIGHT_INCHES)
            for title, candidates, resources in page_rows
        ]
        figure, all_axes = create_row_figure(layouts, _MARGINS)
        for (_, candidates, resources), row_axes in zip(page_rows, all_axes, strict=True):
            for axes, resource in zip(row_axes, resources, strict=True):
                _draw_panel(axes, candidates, resource, markers)
                axes.tick_params(labelleft=axes is row_axes[0])
            _number_front(row_axes[0], candidates)
            row_axes[0].set_ylabel(cost_study.error_title)
        notes = [
            cost_study.note,
            "Filled markers are on the front, and numbers refer to the table of the front.",
            groups.baseline_note,
            cost_study.coverage,
        ]
        handles = _create_handles([candidates for _, candidates, _ in page_rows], markers)
        yield page.finish_page(
            figure, stem, "The Pareto front of cost against error.", notes, handles
        )


def _describe_settings(candidates: Candidates) -> str:
    settings = format_counts([len(candidates.errors)], "setting")
    return f"{settings}. Per marker: {format_counts([candidates.runs_per_setting], 'run')}."


def _draw_panel(axes: Axes, candidates: Candidates, resource: str, markers: dict[str, str]) -> None:
    costs = candidates.means[resource]
    front = candidates.find_front(resource)
    is_on_front = np.isin(np.arange(len(costs)), front)
    points = candidates.points
    series = np.array([points.get_codes(key) for key in ("configuration", "rounding")]).T
    series = series[candidates.first_indices]
    for codes in np.unique(series, axis=0):
        is_selected = (series == codes).all(axis=1)
        index = candidates.first_indices[is_selected][0]
        colour = page.get_rounding_style(points.get_level("rounding", index))["color"]
        marker = markers[points.get_level("configuration", index)]
        for mask, style in (
            (is_selected & ~is_on_front, {"markerfacecolor": "none", "alpha": 0.45}),
            (is_selected & is_on_front, {"zorder": 3}),
        ):
            axes.plot(costs[mask], candidates.errors[mask], marker, color=colour, **style)
    axes.step(costs[front], candidates.errors[front], where="post", **_FRONT_STYLE)
    axes.set_xlabel(RESOURCE_TITLES[resource])
    if costs.max() > _MIN_LOGARITHMIC_RATIO * costs.min() > 0:
        axes.set_xscale("log")
        is_short = costs.max() < 100 * costs.min()
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if is_short else (1,)))
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        axes.xaxis.set_major_locator(
            MaxNLocator(4, steps=[1, 2, 5, 10], integer=True, min_n_ticks=min(2, len(set(costs))))
        )
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.margins(x=0.1)
    scales.set_value_scale(axes, "y", "error", candidates.errors, 7)


def _number_front(axes: Axes, candidates: Candidates) -> None:
    """Write the rank beside each point of the LUT front that is not too near the previous one."""
    front = candidates.find_front("luts")
    coordinates = np.column_stack((candidates.means["luts"][front], candidates.errors[front]))
    axes.autoscale_view()
    positions = (axes.transData - axes.transAxes).transform(coordinates)
    previous = np.array([np.inf, np.inf])
    for rank, (coordinate, position) in enumerate(zip(coordinates, positions, strict=True), 1):
        if np.abs(position - previous).max() >= _MIN_LABEL_DISTANCE:
            previous = position
            # No setting lies below and to the left of a point on the front.
            axes.annotate(
                str(rank),
                coordinate,
                (-3, -1),
                textcoords="offset points",
                ha="right",
                va="top" if position[1] > 0.08 else "bottom",
                fontsize=6,
            )


def _create_handles(all_candidates: list[Candidates], markers: dict[str, str]) -> list[Line2D]:
    def list_levels(factor: str) -> list[str]:
        levels = (level for entry in all_candidates for level in entry.points.list_levels(factor))
        return [level for level in dict.fromkeys(levels) if level]

    handles = [Line2D([], [], label="Pareto front", **_FRONT_STYLE)]
    for rounding in list_levels("rounding"):
        colour = page.get_rounding_style(rounding)["color"]
        handles.append(Line2D([], [], label=rounding, color=colour, marker="o", linestyle=""))
    return handles + [
        Line2D(
            [],
            [],
            label=name,
            color="0.4",
            marker=markers[name],
            markerfacecolor="none",
            linestyle="",
        )
        for name in list_levels("configuration")
    ]
