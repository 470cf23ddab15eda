"""A design's coefficients as a vector, in which the taps that a symmetry relates are one entry."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import product
from math import inf
from typing import Literal, NamedTuple

from dtcnn.ir.terms import Offset, Taps
from dtcnn.schema.design import Design, Layer

type Values = tuple[Fraction, ...]
"""One value for each of a design's tap groups."""
type TemplateKey = Literal["a", "b", "z"] | int
"""A key of a layer, or the index of one of its terms."""

_CENTRE = (0, 0)


class TapGroup(NamedTuple):
    """Taps of one template that are equal, or opposite where `signs` has -1."""

    layer_index: int
    key: TemplateKey
    signs: dict[Offset, int]
    value: Fraction

    @property
    def is_centre(self) -> bool:
        return _CENTRE in self.signs

    @property
    def square_distance(self) -> int:
        """The squared distance of each tap from the centre, in cells."""
        row, column = next(iter(self.signs))
        return row**2 + column**2

    @property
    def origin(self) -> int:
        """The value that rescaling the equation leaves as it is: 1 for the centre of A, else 0."""
        return int(self.key == "a" and self.is_centre)


def list_tap_groups(design: Design) -> list[TapGroup]:
    """Return the groups of the nonzero taps and z of each layer, and the centre of each A."""
    groups = []
    for layer_index, layer in enumerate(design.layers):
        for key, taps in _iter_templates(layer):
            symmetries = _list_symmetries(taps)
            remaining = ({_CENTRE: Fraction(0)} if key == "a" else {}) | taps
            while remaining:
                offset, value = next(iter(remaining.items()))
                signs = {_transform(offset, *mirror): sign for mirror, sign in symmetries}
                if offset == _CENTRE:
                    signs = {_CENTRE: 1}
                groups.append(TapGroup(layer_index, key, signs, value))
                remaining = {other: tap for other, tap in remaining.items() if other not in signs}
    return groups


def build_layers(design: Design, groups: Sequence[TapGroup], values: Values) -> list[Layer]:
    """Return the layers of `design` with `values` for its `groups`, without terms that are 0."""
    templates: dict[tuple[int, TemplateKey], dict[Offset, Fraction]] = {}
    for group, value in zip(groups, values, strict=True):
        taps = templates.setdefault((group.layer_index, group.key), {})
        taps |= {offset: sign * value for offset, sign in group.signs.items() if value}
    layers = []
    for layer_index, layer in enumerate(design.layers):
        rows = {
            key: Taps.from_offsets(taps, Fraction(0)).rows
            for (index, key), taps in templates.items()
            if index == layer_index
        }
        changes: dict[str, object] = {key: rows[key] for key in ("a", "b") if key in rows}
        if "z" in rows:
            changes["z"] = rows["z"][0][0]
        if layer.terms:
            changes["terms"] = [
                term.replace(taps=rows[index])
                for index, term in enumerate(layer.terms)
                if templates.get((layer_index, index))
            ]
        layers.append(layer.replace(**changes))
    return layers


def iter_truncated_designs(design: Design) -> Iterator[Design]:
    """Yield `design` without the taps beyond its four nearest neighbours, then beyond its eight.

    The remaining neighbours of a template take over the sum of the removed ones, if it has a sign.
    """
    groups = list_tap_groups(design)

    def sum_neighbours(template: TapGroup, max_distance: float) -> Fraction:
        return Fraction(
            sum(
                group.value * sum(group.signs.values())
                for group in groups
                if group[:2] == template[:2] and 0 < group.square_distance <= max_distance
            )
        )

    def truncate_value(group: TapGroup, max_distance: int) -> Fraction:
        if group.square_distance > max_distance:
            return Fraction(0)
        kept_sum = sum_neighbours(group, max_distance)
        gain = sum_neighbours(group, inf) / kept_sum if kept_sum and not group.is_centre else 1
        return group.value * max(gain, 1)

    for max_distance in 1, 2:
        if any(group.square_distance > max_distance for group in groups):
            values = tuple(truncate_value(group, max_distance) for group in groups)
            yield design.replace(layers=build_layers(design, groups, values))


def rescale_values(groups: Sequence[TapGroup], values: Values, scale: Fraction) -> Values:
    """Return the values for which the residual of each cell is `scale` times as large.

    With eta divided by `scale`, an unsaturated cell takes the same steps.
    """
    pairs = zip(groups, values, strict=True)
    return tuple(group.origin + scale * (value - group.origin) for group, value in pairs)


def _iter_templates(layer: Layer) -> Iterator[tuple[TemplateKey, dict[Offset, Fraction]]]:
    yield "a", Taps(layer.a).nonzero
    yield "b", Taps(layer.b).nonzero
    yield "z", {_CENTRE: layer.z} if layer.z else {}
    for index, term in enumerate(layer.terms):
        yield index, Taps(term.taps).nonzero


def _transform(offset: Offset, row_sign: int, column_sign: int, is_transposed: int) -> Offset:
    row, column = offset[::-1] if is_transposed else offset
    return row_sign * row, column_sign * column


def _list_symmetries(taps: dict[Offset, Fraction]) -> list[tuple[tuple[int, int, int], int]]:
    """Return each rotation or reflection that multiplies the neighbours' taps by one sign."""
    neighbours = {offset: tap for offset, tap in taps.items() if offset != _CENTRE}
    return [
        (mirror, sign)
        for mirror in product((1, -1), (1, -1), (0, 1))
        for sign in (1, -1)
        if all(
            neighbours.get(_transform(offset, *mirror)) == sign * tap
            for offset, tap in neighbours.items()
        )
    ]
