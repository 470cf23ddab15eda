"""Heat maps of the median error over two axes that change the template or its step count."""

import math
from collections.abc import Iterator
from itertools import batched
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from dtcnn_cli.studies import coverage
from dtcnn_cli.studies.groups import NumericAxis, SweepGroups
from dtcnn_cli.studies.plots import page, scales
from dtcnn_cli.studies.point_table import PointTable

_ROW_HEIGHT_INCHES = 2.3
_MAX_COLUMN_COUNT = 3
_TITLE_CHARACTERS_PER_INCH = 9
_BEST_STYLE: dict[str, Any] = {
    "marker": "*",
    "markersize": 8,
    "color": "white",
    "markeredgecolor": "black",
    "linestyle": "",
}


def create_error_maps(
    groups: SweepGroups, x_axis: NumericAxis, y_axis: NumericAxis
) -> Iterator[page.Plot]:
    """Yield pages with a map of `groups.score` for each template and arithmetic."""
    metric = groups.score
    points = groups.results.select_measured(metric.measurement)
    panels = [
        (title, section.split(y_axis.factor, x_axis.factor))
        for title, section in groups.split_panel_rows(points, "configuration", "rounding")
    ]
    if not panels:
        return
    x_levels, y_levels = (points.list_levels(axis.factor) for axis in (x_axis, y_axis))

    def compute_medians(cells: dict[tuple[float, ...], PointTable]) -> NDArray[np.float64]:
        medians = {
            key: estimate.value
            for key, cell in cells.items()
            if (estimate := metric.estimate(cell))
        }
        return np.array([[medians.get((y, x), np.nan) for x in x_levels] for y in y_levels])

    column_count = math.ceil(len(panels) / math.ceil(len(panels) / _MAX_COLUMN_COUNT))
    width = page.FULL_WIDTH_INCHES if column_count > 1 else page.COLUMN_WIDTH_INCHES
    is_higher_better = metric.kind == "psnr"
    rows = batched(panels, column_count, strict=False)
    for stem, page_rows in page.paginate("error-map", rows, lambda _: _ROW_HEIGHT_INCHES):
        figure = Figure(figsize=(width, _ROW_HEIGHT_INCHES * len(page_rows)), layout="constrained")
        page_panels = [panel for row in page_rows for panel in row]
        maps = [compute_medians(cells) for _, cells in page_panels]
        norm = Normalize(np.nanmin(maps), np.nanmax(maps))
        grid = figure.add_gridspec(len(page_rows), column_count)
        for index, ((title, _), medians) in enumerate(zip(page_panels, maps, strict=True)):
            axes = figure.add_subplot(grid[index])
            colours = "viridis" if is_higher_better else "viridis_r"
            image = axes.imshow(
                medians, colours, norm, origin="lower", aspect="auto", interpolation="none"
            )
            best_index = np.nanargmax(medians if is_higher_better else -medians)
            best_row, best_column = np.unravel_index(best_index, medians.shape)
            axes.add_line(Line2D([best_column], [best_row], **_BEST_STYLE))
            lines = fill(
                title,
                int(_TITLE_CHARACTERS_PER_INCH * width / column_count),
                max_lines=4,
                break_on_hyphens=False,
            )
            axes.set_title("\n".join(map(page.escape_text, lines.splitlines())), fontweight="bold")
            axes.set_xlabel(scales.get_axis_label(x_axis, points))
            axes.set_ylabel(scales.get_axis_label(y_axis, points))
            scales.set_level_ticks(axes, "x", range(len(x_levels)), x_levels, 5)
            scales.set_level_ticks(axes, "y", range(len(y_levels)), y_levels, 9)
        figure.colorbar(
            image,
            ax=figure.axes,
            label=f"{metric.axis_label}, median",
            aspect=20 * len(page_rows),
            pad=0.02,
        )
        samples = [cell for _, cells in page_panels for cell in cells.values()]
        notes = [
            f"Per cell: {coverage.describe_sample_sizes(samples)}.",
            coverage.describe_pooling(samples, groups.varied_names),
            groups.baseline_note,
            coverage.describe_coverage(groups.points, [metric]),
        ]
        caption = f"The median error by {x_axis.title} and {y_axis.title}."
        yield page.finish_page(
            figure, stem, caption, notes, [Line2D([], [], label="best cell", **_BEST_STYLE)]
        )
