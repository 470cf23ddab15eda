"""Maps of the run status by step size and one other axis, with eta_max."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import batched
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from dtcnn.studies.sweeps.rows import SKIPPED, STATUSES
from dtcnn_cli.studies import coverage
from dtcnn_cli.studies.groups import ETA_AXIS, FRAC_BITS_AXIS, NumericAxis, SweepGroups
from dtcnn_cli.studies.plots import page, scales
from dtcnn_cli.studies.point_table import PointTable

_STATUS_COLOURS = dict(
    zip(STATUSES, ("#A6D6F2", "#F0E442", "#D55E00", "#CC79A7", "#EEEEEE", "#777777"), strict=True)
)
_ROW_HEIGHT_INCHES = 1.75
_MAX_COLUMN_COUNT = 5
_MAX_TICK_COUNT = 9
_MAX_SEPARATED_CELLS = 40
_TITLE_CHARACTERS_PER_INCH = 14

type _Cells = dict[tuple[Any, ...], PointTable]
"""By level of the vertical axis, and step size."""


def create_status_maps(
    groups: SweepGroups, points: PointTable, title: str, name: str
) -> Iterator[page.Plot]:
    """Yield pages with a panel for each arithmetic of `points` that has a result."""
    axis = next((axis for axis in groups.numeric_axes if axis != ETA_AXIS), FRAC_BITS_AXIS)
    panels = [
        (arithmetic, {key: cell for key, cell in cells.items() if key[1] is not None})
        for arithmetic, arithmetic_points in groups.split_arithmetics(points).items()
        for part in arithmetic_points.split("is_ratio").values()
        if len(part.select_measured("point"))
        and (cells := part.split(axis.factor, ETA_AXIS.factor))
    ]
    if not panels:
        return
    column_count = math.ceil(len(panels) / math.ceil(len(panels) / _MAX_COLUMN_COUNT))
    rows = batched(panels, column_count, strict=False)
    width = page.FULL_WIDTH_INCHES if column_count > 1 else page.COLUMN_WIDTH_INCHES
    levels = points.list_levels(axis.factor)
    for stem, page_rows in page.paginate(name, rows, lambda _: _ROW_HEIGHT_INCHES):
        figure = Figure(
            figsize=(width, 0.3 + _ROW_HEIGHT_INCHES * len(page_rows)), layout="constrained"
        )
        heading = fill(title, int(11 * width), max_lines=1, placeholder=" ...")
        figure.suptitle(page.escape_text(heading), fontweight="bold", fontsize=9)
        grid = figure.add_gridspec(len(page_rows), column_count)
        bound_lines: dict[str, Line2D] = {}
        for row_index, row in enumerate(page_rows):
            for column_index, (arithmetic, cells) in enumerate(row):
                axes = figure.add_subplot(grid[row_index, column_index])
                line_length = int(_TITLE_CHARACTERS_PER_INCH * width / column_count)
                axes.set_title(fill(arithmetic, line_length, break_on_hyphens=False), fontsize=7)
                _draw_status_cells(axes, cells, levels)
                bound_lines |= {
                    str(line.get_label()): line for line in _draw_eta_max(axes, cells, levels)
                }
                _set_step_ticks(axes, cells, 3 if column_count > 3 else 5)
                _set_level_axis(axes, axis, levels, points, is_labelled=column_index == 0)
        page_cells = [cell for row in page_rows for _, cells in row for cell in cells.values()]
        statuses = sum(map(_count_drawn_statuses, page_cells), Counter[str]())
        patches = [
            Patch(facecolor=colour, label=status)
            for status, colour in _STATUS_COLOURS.items()
            if statuses[status]
        ]
        notes = _list_notes(groups, points, page_cells)
        handles = [*patches, *bound_lines.values()]
        yield page.finish_page(figure, stem, f"Run statuses: {title}.", notes, handles)


def _list_notes(groups: SweepGroups, points: PointTable, cells: list[PointTable]) -> list[str]:
    samples = [sample for cell in cells if len(sample := cell.select_measured("point"))]
    is_divided = any(len(_count_drawn_statuses(cell)) > 1 for cell in cells)
    excluded_counts = coverage.count_points_not_run(points.count_levels("status"))
    return [
        f"Per cell: {coverage.describe_sample_sizes(samples)}.",
        "A cell is divided in proportion to its statuses." if is_divided else "",
        coverage.describe_pooling(samples, groups.varied_names),
        groups.baseline_note,
        coverage.format_coverage(len(points), excluded_counts),
    ]


def _set_level_axis(
    axes: Axes, axis: NumericAxis, levels: list[Any], points: PointTable, *, is_labelled: bool
) -> None:
    scales.set_level_ticks(axes, "y", range(len(levels)), levels, _MAX_TICK_COUNT)
    axes.set_ylim(-0.5, len(levels) - 0.5)
    axes.tick_params(labelleft=is_labelled)
    if is_labelled:
        axes.set_ylabel(scales.get_axis_label(axis, points))


def _set_step_ticks(axes: Axes, cells: _Cells, max_count: int) -> None:
    """Label each step size if they are few and fill the axis, which eta_max can extend."""
    steps = sorted({step for _, step in cells})
    edges = _compute_cell_edges(steps, math.inf if _is_ratio(cells) else 1)
    is_filled = np.ptp(edges) > 0.8 * np.ptp(axes.get_xlim())
    is_even = min(np.diff(steps), default=1) > 0.8 * np.ptp(edges) / max_count
    if len(steps) <= max_count and is_filled and is_even:
        scales.set_level_ticks(axes, "x", steps, steps, max_count)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(max_count, steps=[1, 2, 5, 10]))


def _is_ratio(cells: _Cells) -> bool:
    return bool(next(iter(cells.values())).get_level("is_ratio"))


def _compute_cell_edges(steps: Sequence[float], max_step: float) -> NDArray[np.float64]:
    """Return the cell edges: the midpoints between `steps`, within 0 to `max_step`."""
    gaps = np.diff(steps) if len(steps) > 1 else np.array([steps[0] / 2])
    left_edges = np.subtract(steps, np.concatenate([gaps[:1], gaps])[: len(steps)] / 2)
    return np.append(left_edges, steps[-1] + gaps[-1] / 2).clip(0, max_step)


def _count_drawn_statuses(cell: PointTable) -> Counter[str]:
    """Return the status counts of a cell, without skipped points unless there are no others."""
    statuses = cell.count_levels("status")
    return statuses - Counter({SKIPPED: statuses[SKIPPED]}) or statuses


def _draw_status_cells(axes: Axes, cells: _Cells, levels: list[Any]) -> None:
    steps = sorted({step for _, step in cells})
    x_edges = _compute_cell_edges(steps, math.inf if _is_ratio(cells) else 1)
    y_edges = np.arange(len(levels) + 1) - 0.5
    column_by_step = {step: index for index, step in enumerate(steps)}
    row_by_level = {level: index for index, level in enumerate(levels)}
    boxes = []
    colours = []
    for (level, step), cell in cells.items():
        left, right = x_edges[column_by_step[step] : column_by_step[step] + 2]
        bottom = y_edges[row_by_level[level]]
        counts = _count_drawn_statuses(cell)
        for status in reversed(STATUSES):
            if counts[status]:
                top = bottom + counts[status] / counts.total()
                boxes.append([(left, bottom), (right, bottom), (right, top), (left, top)])
                colours.append(_STATUS_COLOURS[status])
                bottom = top
    axes.add_collection(PolyCollection(boxes, facecolors=colours, linewidths=0, antialiased=False))
    if max(len(steps), len(levels)) <= _MAX_SEPARATED_CELLS:
        axes.vlines(x_edges, y_edges[0], y_edges[-1], colors="white", linewidths=0.4)
        axes.hlines(y_edges, x_edges[0], x_edges[-1], colors="white", linewidths=0.4)
    axes.set_xlim(x_edges[0], x_edges[-1])
    axes.set_xlabel(scales.get_axis_label(ETA_AXIS, next(iter(cells.values()))))


def _draw_eta_max(axes: Axes, cells: _Cells, levels: list[Any]) -> list[Line2D]:
    """Draw eta_max at each level, and return the lines."""
    is_ratio = _is_ratio(cells)
    bounds: dict[Any, list[float]] = {level: [] for level in levels}
    for (level, _), cell in cells.items():
        values = cell.select_measured("eta_max").get_values("eta_max")
        if values.any():
            bounds[level] += (1, 1) if is_ratio else (values.min(), values.max())
    low, high = (
        np.repeat([extremum(values, default=np.nan) for values in bounds.values()], 2)
        for extremum in (min, max)
    )
    if np.allclose(low, high, rtol=0.01, equal_nan=True):
        curves = {r"$\eta_{\max}$": (low, "k")}
    else:
        curves = {r"min $\eta_{\max}$": (low, "k"), r"max $\eta_{\max}$": (high, "k:")}
    heights = np.repeat(np.arange(len(levels) + 1) - 0.5, 2)[1:-1]
    lines = []
    for label, (positions, line_format) in curves.items():
        # An eta_max of 1 restricts no step size.
        if not is_ratio:
            positions[positions >= 1] = np.nan
        if not np.isnan(positions).all():
            lines += axes.plot(positions, heights, line_format, label=label)
            left, right = axes.get_xlim()
            margin = 0.03 * (right - left)
            left = max(min(left, np.nanmin(positions) - margin), 0)
            right = max(right, np.nanmax(positions) + margin)
            axes.set_xlim(left, right if is_ratio else min(right, 1))
    return lines
