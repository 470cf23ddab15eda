"""What every figure shares: its style, and a page with a legend and notes below the panels."""

import math
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.transforms import Bbox, BboxTransformTo

STYLE: Any = {
    "font.size": 8,
    "axes.labelsize": 7.5,
    "axes.titlesize": 8,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.linewidth": 0.4,
    "grid.alpha": 0.4,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "lines.linewidth": 1.0,
    "lines.markersize": 3.5,
    "lines.markeredgewidth": 0.8,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "legend.columnspacing": 1.4,
    # Publishers reject the default Type 3 fonts.
    "pdf.fonttype": 42,
}
FULL_WIDTH_INCHES = 7.0
COLUMN_WIDTH_INCHES = 3.5
_MAX_PANELS_HEIGHT_INCHES = 8.1
_MARGIN_INCHES = 0.06
NOTE_FONT_SIZE = 6.5
NOTE_LINE_INCHES = 0.113
NOTE_CHARACTERS_PER_INCH = 19
_LEGEND_ROW_INCHES = 0.17
_LEGEND_HANDLE_INCHES = 0.42
_LEGEND_CHARACTERS_PER_INCH = 16
# The Okabe-Ito palette, which is distinguishable with common colour vision deficiencies.
_ROUNDING_STYLES = {
    "toward-zero": ("#000000", "o", "-"),
    "floor": ("#D55E00", "s", "-"),
    "half-up": ("#0072B2", "^", "--"),
    "half-away": ("#009E73", "v", "-."),
    "half-even": ("#CC79A7", "D", ":"),
    "stochastic": ("#E69F00", "X", "--"),
}
_MIXED_ROUNDING_STYLE = ("#777777", "P", "-")


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    notes: str
    """The statistics, and the points that they are based on. The figure shows this too."""
    figure: Figure


def get_rounding_style(rounding: str) -> dict[str, Any]:
    """Return the `Line2D` properties of a mode, or of the several modes of a program's tasks."""
    colour, marker, dashes = _ROUNDING_STYLES.get(rounding, _MIXED_ROUNDING_STYLE)
    return {"color": colour, "marker": marker, "markerfacecolor": "white", "linestyle": dashes}


def escape_text(text: str) -> str:
    """Return the user's `text` on one line, such that Matplotlib finds no formula in it."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return printable.replace("$", r"\$")


def paginate[T](
    name: str, rows: Iterable[T], get_height_inches: Callable[[T], float]
) -> Iterator[tuple[str, list[T]]]:
    """Yield the file stem and the rows of each page: `name`, then `name-page2` and so on."""
    pages: list[list[T]] = []
    free_height = 0.0
    for row in rows:
        if get_height_inches(row) > free_height:
            pages.append([])
            free_height = _MAX_PANELS_HEIGHT_INCHES
        pages[-1].append(row)
        free_height -= get_height_inches(row)
    for number, page in enumerate(pages, 1):
        yield (name if number == 1 else f"{name}-page{number}"), page


def finish_page(
    figure: Figure, name: str, caption: str, notes: Iterable[str], handles: Sequence[Artist] = ()
) -> Plot:
    """Extend `figure` downward by a legend of `handles` and by `notes`, and return its plot."""
    width, panels_height = figure.get_size_inches()
    text = " ".join(" ".join(notes).split())
    lines = textwrap.wrap(text, int(NOTE_CHARACTERS_PER_INCH * width), break_on_hyphens=False)
    notes_height = 2 * _MARGIN_INCHES + NOTE_LINE_INCHES * len(lines)
    row_count, column_count = _compute_legend_shape(handles, width)
    footer_height = notes_height + _LEGEND_ROW_INCHES * row_count
    height = panels_height + footer_height
    figure.set_size_inches(width, height)
    panels_box = Bbox.from_bounds(0, footer_height / height, 1, panels_height / height)
    if isinstance(engine := figure.get_layout_engine(), ConstrainedLayoutEngine):
        engine.set(rect=panels_box.bounds, w_pad=_MARGIN_INCHES)
    else:
        for axes in figure.axes:
            axes.set_position(axes.get_position().transformed(BboxTransformTo(panels_box)))
    figure.text(
        _MARGIN_INCHES / width,
        _MARGIN_INCHES / height,
        "\n".join(map(escape_text, lines)),
        fontsize=NOTE_FONT_SIZE,
        va="bottom",
        color="0.2",
    )
    if handles:
        legend = figure.legend(
            handles=handles,
            loc="lower center",
            bbox_to_anchor=(0.5, notes_height / height),
            ncols=column_count,
            borderpad=0,
            borderaxespad=0,
        )
        legend.set_in_layout(False)
    return Plot(name, caption, text, figure)


def _compute_legend_shape(handles: Sequence[Artist], width_inches: float) -> tuple[int, int]:
    """Return the row and column counts of a legend that fits `width_inches`."""
    if not handles:
        return 0, 0
    label_length = max(len(str(handle.get_label())) for handle in handles)
    entry_inches = _LEGEND_HANDLE_INCHES + label_length / _LEGEND_CHARACTERS_PER_INCH
    row_count = math.ceil(len(handles) / max(1, int(width_inches / entry_inches)))
    return row_count, math.ceil(len(handles) / row_count)
