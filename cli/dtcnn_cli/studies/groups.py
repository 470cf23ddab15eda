"""A sweep's points with the names of its axes and templates, split into report sections."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, Literal, NamedTuple

from dtcnn.schema.design import Design
from dtcnn.studies.sweep import Sweep
from dtcnn.studies.sweeps.axes import AXIS_KEYS
from dtcnn.studies.sweeps.grid import SweepGrid
from dtcnn.studies.sweeps.rows import FAILED, SKIPPED, ResultRow
from dtcnn_cli.studies.metrics import FLOAT_ERROR, TARGET_ERROR, TARGET_PSNR, Metric, measure_row
from dtcnn_cli.studies.point_table import PointRecord, PointTable

POOL_TITLE = "All templates"
_RANDOM_TEMPLATES_TITLE = "Random templates"
_STEP_CLASSES = {True: "safe step", False: "unsafe step", None: "no guarantee"}
_WORD_LENGTH_TITLES = {
    "frac_bits": "Fraction bits",
    "state_bits": "State bits",
    "coef_frac_bits": "Coefficient fraction bits",
    "integer_bits": "Integer bits",
    "eta_frac_bits": "Step fraction bits",
}
CONFIGURATION_DEFAULTS = {
    "cell_model": "chua-yang",
    "datapath": "exact",
    "coef_digits": None,
    "overflow": "saturate",
}
_BASELINE = "baseline"
_DEFAULT_DESIGN_NAME = Design.model_fields["name"].default


class NumericAxis(NamedTuple):
    factor: str
    title: str
    """Plain text. It can be the user's."""
    kind: Literal["word-length", "coefficient", "steps", "eta"]


FRAC_BITS_AXIS = NumericAxis("frac_bits", _WORD_LENGTH_TITLES["frac_bits"], "word-length")
ETA_AXIS = NumericAxis("step_size", "Step size", "eta")
"""Its levels are those of `eta_ratio` where the factor `is_ratio` is true, else those of `eta`."""


@dataclass(frozen=True)
class SweepGroups:
    """Every point of a sweep, and the factors by which its report splits them.

    The factors of `points` are the study's axes and those of `_iter_records`. A *configuration* is
    a cell model, a datapath, a digit limit and an overflow mode, which are never pooled.
    """

    grid: SweepGrid
    points: PointTable
    messages: Counter[tuple[str, str]]
    """The number of failed and skipped points, by status and message."""

    @staticmethod
    def from_sweep(sweep: Sweep) -> SweepGroups:
        """Read the rows of `sweep` in one pass over its journal."""
        messages = Counter[tuple[str, str]]()

        def iter_rows() -> Iterator[ResultRow]:
            for row in sweep.rows():
                if row.status in (FAILED, SKIPPED):
                    messages[row.status, row.message or ""] += 1
                yield row

        points = PointTable.from_records(_iter_records(sweep.grid, iter_rows()))
        return SweepGroups(sweep.grid, points, messages)

    @cached_property
    def results(self) -> PointTable:
        """The points that were neither failed nor skipped."""
        return self.points.select_measured("point")

    @cached_property
    def varied_names(self) -> dict[str, str]:
        """The study's name for each axis that has several values, by factor."""
        study = self.grid.study
        names = {key: key for key in AXIS_KEYS if _is_varied(self.grid, key)}
        return names | {
            f"coefficient {axis.label}": axis.label
            for axis in study.coefficient_axes.values()
            if len(axis.values) > 1
        }

    @cached_property
    def numeric_axes(self) -> list[NumericAxis]:
        """The varied word lengths, coefficients, step count and step size, in that order."""
        names = self.varied_names
        axes = [
            *(NumericAxis(key, title, "word-length") for key, title in _WORD_LENGTH_TITLES.items()),
            *(NumericAxis(key, names[key], "coefficient") for key in names if key not in AXIS_KEYS),
            NumericAxis("steps", "Step count", "steps"),
        ]
        has_eta_axis = any(
            len(self.grid.study.list_values(key)) > 1 for key in ("eta", "eta_ratio")
        )
        return [axis for axis in axes if axis.factor in names] + [ETA_AXIS] * has_eta_axis

    @property
    def word_length_axis(self) -> NumericAxis:
        """The first word length that the study varies, else `frac_bits`."""
        return next(
            (axis for axis in self.numeric_axes if axis.kind == "word-length"), FRAC_BITS_AXIS
        )

    @cached_property
    def score(self) -> Metric:
        """The error by which settings are compared. An exact output has no finite PSNR."""
        if not self.grid.targets:
            return FLOAT_ERROR
        return TARGET_PSNR if self.results.get_values("target_rms_error").all() else TARGET_ERROR

    @cached_property
    def baseline_note(self) -> str:
        """A sentence that defines the configuration named "baseline", if there is one."""
        if _BASELINE not in self.points.list_levels("configuration"):
            return ""
        defaults = [
            _describe_setting(key, CONFIGURATION_DEFAULTS[key])
            for key in _list_configuration_keys(self.grid)
        ]
        return f"Baseline: {', '.join(defaults)}."

    def split_templates(self, points: PointTable) -> dict[str, PointTable]:
        """Return `points` for each named template and for the random ones, after their pool."""
        groups = {title: group for (title,), group in points.split("title").items()}
        return ({POOL_TITLE: points} if len(groups) > 1 else {}) | groups

    def split_sections(self, points: PointTable, *factors: str) -> dict[str, PointTable]:
        """Return the groups of `points` by `factors`, whose levels are text, under their titles."""
        groups = points.split(*factors) if factors else {(): points}
        class_ranks = {title: rank for rank, title in enumerate(_STEP_CLASSES.values())}
        ranks = [
            class_ranks | {level: rank for rank, level in enumerate(points.list_levels(factor))}
            if factor != "step_class"
            else class_ranks
            for factor in factors
        ]
        order = sorted(groups, key=lambda levels: list(map(dict.get, ranks, levels, strict=True)))
        return {", ".join(filter(None, levels)): groups[levels] for levels in order}

    def split_arithmetics(self, points: PointTable) -> dict[str, PointTable]:
        """Return `points` by configuration and rounding mode."""
        return self.split_sections(points, "configuration", "rounding")

    def split_panel_rows(self, points: PointTable, *factors: str) -> list[tuple[str, PointTable]]:
        """Return a titled group for each section by `factors`, and each of `split_templates`."""
        return [
            (f"{template}: {section}" if section else template, group)
            for section, section_points in self.split_sections(points, *factors).items()
            for template, group in self.split_templates(section_points).items()
        ]


def format_level(level: Any) -> str:
    """Return the value of an axis as text. None is the design's own value, or no limit."""
    return "\u2013" if level is None else f"{level:.6g}" if isinstance(level, float) else str(level)


def _is_varied(grid: SweepGrid, key: str) -> bool:
    """Return whether `key` has several values, counting that of a case which omits it."""
    is_omitted = any(key not in axes for axes in grid.study.case_axes)
    return len(grid.study.list_values(key)) + is_omitted > 1


def _list_configuration_keys(grid: SweepGrid) -> list[str]:
    """Return the keys of `CONFIGURATION_DEFAULTS` that an axis varies, or two templates do."""
    points_per_template = prod(grid.shape[1:])
    # The random templates all have the settings of the first.
    template_count = min(grid.shape[0], len(grid.templates) + 1)
    first_rows = [
        grid.get_point(index * points_per_template).row for index in range(template_count)
    ]
    return [
        key
        for key in CONFIGURATION_DEFAULTS
        if _is_varied(grid, key) or len({getattr(row, key) for row in first_rows}) > 1
    ]


def _list_template_titles(grid: SweepGrid) -> dict[str, str]:
    """Return a distinct title for each named template, by its label in the results."""
    names = grid.study.titles or [
        re.sub(r"[-_\s]+", " ", name[:1].upper() + name[1:])
        for name in (template.name for template in grid.templates.values())
    ]
    titles: dict[str, str] = {}
    used_titles = {POOL_TITLE, _RANDOM_TEMPLATES_TITLE}
    for number, (label, title) in enumerate(zip(grid.templates, names, strict=True), 1):
        if not grid.study.titles and grid.templates[label].name == _DEFAULT_DESIGN_NAME:
            title = f"Template {number}"
        while title in used_titles:
            title = f"{title} ({number})"
        used_titles.add(title)
        titles[label] = title
    return titles


def _describe_setting(key: str, value: Any) -> str:
    if key == "coef_digits":
        return f"{value}-digit coefficients" if value else "unlimited digits"
    return f"{value} {'cell' if key == 'cell_model' else key}"


def _describe_configuration(row: ResultRow, varied_keys: list[str]) -> str:
    """Name the varied settings of `row`. If there are several, defaults are left out."""
    parts = [
        _describe_setting(key, getattr(row, key))
        for key in varied_keys
        if len(varied_keys) == 1 or getattr(row, key) != CONFIGURATION_DEFAULTS[key]
    ]
    return ", ".join(parts) or (_BASELINE if varied_keys else "")


def _iter_records(grid: SweepGrid, rows: Iterator[ResultRow]) -> Iterator[PointRecord]:
    titles = _list_template_titles(grid)
    configuration_keys = _list_configuration_keys(grid)
    points_per_image = prod(grid.shape[2:])
    for row in rows:
        is_ratio = row.eta_ratio is not None
        factors = {
            key: getattr(row, key) for key in (*AXIS_KEYS, "template", "image", "status", "core")
        }
        factors |= {
            "steps": row.requested_steps,
            "eta": None if is_ratio else row.eta,
            "step_size": row.eta_ratio if is_ratio else row.eta,
            "is_ratio": is_ratio,
            "step_class": _STEP_CLASSES[None if row.eta_max is None else row.safe_step],
            "title": titles.get(row.template, _RANDOM_TEMPLATES_TITLE),
            "configuration": _describe_configuration(row, configuration_keys),
            "setting": (row.point - 1) % points_per_image,
        }
        for label, value in (row.coefficients or {}).items():
            factors[f"coefficient {label}"] = value
        yield factors, measure_row(row)
