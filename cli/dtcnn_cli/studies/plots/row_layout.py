"""Figures of titled rows, each with its own number of equally wide panels.

Margins are set in inches. Matplotlib's constrained layout gives nested rows unequal panels,
collapses them beside long tick labels, and doubles the time to draw.
"""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from dtcnn_cli.studies.plots import page

_POINTS_PER_INCH = 72
_TITLE_LINE_INCHES = 0.135
_TITLE_CHARACTERS_PER_INCH = 13
_TITLE_PAD_INCHES = 0.09
_RIGHT_MARGIN_INCHES = 0.17
_MAX_COLUMN_LEFT_INCHES = 1.1


class PanelRow(NamedTuple):
    title: str
    subtitle: str
    panel_count: int
    panel_height_inches: float


class Margins(NamedTuple):
    """The space for labels, in inches."""

    left: float
    between: float
    bottom: float


def measure_tick_label_inches(label: str) -> float:
    """Return the width of the plain text `label` as a tick label."""
    font = FontProperties(size=rcParams["ytick.labelsize"])
    width, _, _ = text_to_path.get_text_width_height_descent(label, font, ismath=False)
    return width / _POINTS_PER_INCH


def create_row_figure(
    rows: Sequence[PanelRow], margins: Margins
) -> tuple[Figure, list[list[Axes]]]:
    """Return a figure for `rows`, one column wide if that suffices, and each row's axes."""
    is_wide = margins.left > _MAX_COLUMN_LEFT_INCHES or any(row.panel_count > 1 for row in rows)
    width = page.FULL_WIDTH_INCHES if is_wide else page.COLUMN_WIDTH_INCHES
    row_width = width - margins.left - _RIGHT_MARGIN_INCHES
    title_length = int(_TITLE_CHARACTERS_PER_INCH * row_width)
    subtitle_length = int(page.NOTE_CHARACTERS_PER_INCH * row_width)
    titles = [
        textwrap.wrap(row.title, title_length, max_lines=3, break_on_hyphens=False) for row in rows
    ]
    subtitles = [textwrap.wrap(row.subtitle, subtitle_length) for row in rows]
    row_heights = [
        _TITLE_LINE_INCHES * len(title)
        + page.NOTE_LINE_INCHES * len(subtitle)
        + 1.5 * _TITLE_PAD_INCHES
        + row.panel_height_inches
        + margins.bottom
        for row, title, subtitle in zip(rows, titles, subtitles, strict=True)
    ]
    height = sum(row_heights)
    figure = Figure(figsize=(width, height))
    all_axes = []
    for index, (row, title, subtitle) in enumerate(zip(rows, titles, subtitles, strict=True)):
        bottom = sum(row_heights[index + 1 :]) + margins.bottom
        pitch = (row_width + margins.between) / row.panel_count
        size = (pitch - margins.between) / width, row.panel_height_inches / height
        row_axes = [
            figure.add_axes(((margins.left + column * pitch) / width, bottom / height, *size))
            for column in range(row.panel_count)
        ]
        _set_titles(row_axes[0], title, subtitle)
        all_axes.append(row_axes)
    return figure, all_axes


def _set_titles(axes: Axes, title_lines: list[str], subtitle_lines: list[str]) -> None:
    subtitle_inches = _TITLE_PAD_INCHES + page.NOTE_LINE_INCHES * len(subtitle_lines)
    axes.set_title(
        "\n".join(map(page.escape_text, title_lines)),
        loc="left",
        y=1,
        fontweight="bold",
        pad=_POINTS_PER_INCH * subtitle_inches + 1,
    )
    axes.annotate(
        "\n".join(subtitle_lines),
        (0, 1),
        (0, _POINTS_PER_INCH * _TITLE_PAD_INCHES),
        xycoords="axes fraction",
        textcoords="offset points",
        fontsize=page.NOTE_FONT_SIZE,
    )
