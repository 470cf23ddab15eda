"""A column store of a sweep's points, which can be filtered and split into groups."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

type PointRecord = tuple[Mapping[str, Any], Mapping[str, float | None]]
"""The factors and the measurements of a point. Every record has the same keys."""


@dataclass(frozen=True)
class _Factor:
    """A column with few distinct values. Numeric levels ascend, others are in order of use."""

    levels: list[Any]
    codes: NDArray[np.intc]

    @staticmethod
    def from_codes(code_by_level: dict[Any, int], codes: array[int]) -> _Factor:
        levels = list(code_by_level)
        if all(isinstance(level, int | float | None) for level in levels):
            levels.sort(key=lambda level: -math.inf if level is None else level)
        ranks = np.argsort([code_by_level[level] for level in levels]).astype(np.intc)
        return _Factor(levels, ranks[np.frombuffer(codes, np.intc)])


@dataclass(frozen=True, eq=False)
class PointTable:
    """A subset of the points. Subsets share their columns."""

    _factors: dict[str, _Factor]
    _measurements: dict[str, NDArray[np.float64]]
    _indices: NDArray[np.intp]

    @staticmethod
    def from_records(records: Iterable[PointRecord]) -> PointTable:
        """Return the table of `records`, which must not be empty."""
        code_by_level: dict[str, dict[Any, int]] = defaultdict(dict)
        codes: dict[str, array[int]] = defaultdict(lambda: array("i"))
        values: dict[str, array[float]] = defaultdict(lambda: array("d"))
        point_count = 0
        for factors, measurements in records:
            point_count += 1
            for key, level in factors.items():
                codes[key].append(code_by_level[key].setdefault(level, len(code_by_level[key])))
            for key, value in measurements.items():
                values[key].append(math.nan if value is None else value)
        return PointTable(
            {key: _Factor.from_codes(code_by_level[key], codes[key]) for key in codes},
            {key: np.frombuffer(column) for key, column in values.items()},
            np.arange(point_count),
        )

    def __len__(self) -> int:
        return len(self._indices)

    def get_values(self, measurement: str) -> NDArray[np.float64]:
        """Return `measurement` for each point, with NaN where it does not apply."""
        return self._measurements[measurement][self._indices]

    def get_codes(self, factor: str) -> NDArray[np.intc]:
        """Return an integer for each point, which identifies its level of `factor`."""
        return self._factors[factor].codes[self._indices]

    def get_level(self, factor: str, index: int = 0) -> Any:
        """Return the level of `factor` at the point with `index` in this table."""
        column = self._factors[factor]
        return column.levels[column.codes[self._indices[index]]]

    def list_levels(self, factor: str) -> list[Any]:
        """Return the levels of `factor` that occur, in order."""
        return [self._factors[factor].levels[code] for code in np.unique(self.get_codes(factor))]

    def count_levels(self, factor: str) -> Counter[Any]:
        """Return the number of points at each level of `factor`."""
        codes, counts = np.unique_counts(self.get_codes(factor))
        levels = [self._factors[factor].levels[code] for code in codes]
        return Counter(dict(zip(levels, counts.tolist(), strict=True)))

    def select(self, mask: NDArray[np.bool_]) -> PointTable:
        """Return the points at which `mask` is true."""
        return replace(self, _indices=self._indices[mask])

    def select_measured(self, measurement: str) -> PointTable:
        """Return the points that have `measurement`."""
        return self.select(~np.isnan(self.get_values(measurement)))

    def split(self, *factors: str) -> dict[tuple[Any, ...], PointTable]:
        """Return the non-empty groups by their levels of `factors`, in lexicographic order."""
        if not len(self):
            return {}
        codes = np.array([self.get_codes(factor) for factor in factors])
        order = np.lexsort(codes[::-1])
        starts = np.flatnonzero(np.diff(codes[:, order]).any(axis=0)) + 1
        groups = [replace(self, _indices=part) for part in np.split(self._indices[order], starts)]
        return {tuple(map(group.get_level, factors)): group for group in groups}
