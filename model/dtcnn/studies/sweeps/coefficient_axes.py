"""The `[[coefficient]]` tables of a study: axes that set taps or z in a design."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from numbers import Integral
from typing import Annotated, Any, Literal, Self, assert_never

from pydantic import Field, PlainValidator, model_validator

from dtcnn.errors import InputError
from dtcnn.exact_numbers import Matrix
from dtcnn.limits import MAX_LAYERS, MAX_RADIUS, MAX_TERMS
from dtcnn.messages import format_value, suggest_name
from dtcnn.schema.config_model import ConfigModel, StrictInt
from dtcnn.schema.design import Design
from dtcnn.schema.numbers import Number
from dtcnn.studies.sweeps.axis_values import Axis

type Offset = tuple[int, int]
"""Rows below and columns right of a template's centre."""
Symmetry = Literal["none", "point", "antisymmetric", "axes", "isotropic"]


def _parse_offsets(value: Any) -> tuple[Offset, ...]:
    pairs = value.tolist() if hasattr(value, "tolist") else value
    if not (isinstance(pairs, list | tuple) and pairs and isinstance(pairs[0], list | tuple)):
        pairs = [pairs]
    for pair in pairs:
        is_pair = isinstance(pair, list | tuple) and len(pair) == 2
        if not is_pair or any(isinstance(x, bool) or not isinstance(x, Integral) for x in pair):
            raise ValueError(
                "should be two integers [rows, columns] from the centre, or a list of such pairs,"
                f" not {format_value(pair)}"
            )
        if max(map(abs, pair)) > MAX_RADIUS:
            raise ValueError(f"should be within +-{MAX_RADIUS}, not {format_value(pair)}")
    return tuple(dict.fromkeys((int(row), int(column)) for row, column in pairs))


def _list_symmetric_offsets(offset: Offset, symmetry: Symmetry) -> list[tuple[Offset, int]]:
    """Return the offsets that move with `offset`, each with the sign of its value."""
    row, column = offset
    reflections = [(row, column), (-row, -column), (-row, column), (row, -column)]
    match symmetry:
        case "none":
            offsets = reflections[:1]
        case "point":
            offsets = reflections[:2]
        case "antisymmetric":
            return [(offset, 1), ((-row, -column), -1)]
        case "axes":
            offsets = reflections
        case "isotropic":
            offsets = reflections + [(second, first) for first, second in reflections]
        case _:
            assert_never(symmetry)
    return [(symmetric_offset, 1) for symmetric_offset in offsets]


class CoefficientAxis(ConfigModel):
    """A `[[coefficient]]` table: the values of z, or of taps that move together."""

    key: Literal["a", "b", "z"] | None = None
    term: StrictInt | None = Field(None, ge=1, le=MAX_TERMS)
    """The one-based number of the term whose `taps` are set, in place of `key`."""
    values: Axis[Number]
    offset: Annotated[tuple[Offset, ...], PlainValidator(_parse_offsets)] = ((0, 0),)
    symmetry: Symmetry = "none"
    layer: StrictInt | None = Field(None, ge=1, le=MAX_LAYERS)
    task: str | None = Field(None, min_length=1)
    name: str | None = Field(None, min_length=1, max_length=40)

    @model_validator(mode="after")
    def _validate_taps(self) -> Self:
        if (self.key is None) == (self.term is None):
            raise ValueError('give either key ("a", "b" or "z") or term (its number in the layer)')
        if self.key == "z" and (self.offset != ((0, 0),) or self.symmetry != "none"):
            raise ValueError('key = "z" has no offset or symmetry')
        if self.symmetry == "antisymmetric":
            for row, column in self.offset:
                if (-row, -column) in self.offset:
                    raise ValueError(
                        f'symmetry = "antisymmetric" gives both signs to offset [{row}, {column}]'
                    )
        return self

    @property
    def label(self) -> str:
        """The name of the axis, in `results.csv` and in figures."""
        row, column = self.offset[0]
        taps = "z" if self.key == "z" else f"{self.key or f'term{self.term}'}[{row},{column}]"
        parts = (self.task, self.layer and f"layer{self.layer}", taps)
        return self.name or ".".join(part for part in parts if part)

    @property
    def signs(self) -> dict[Offset, int]:
        """The factor, +1 or -1, of the value at each offset that the axis sets."""
        return dict(
            pair
            for offset in self.offset
            for pair in _list_symmetric_offsets(offset, self.symmetry)
        )

    def find_shared_offset(self, other: CoefficientAxis) -> Offset | None:
        """Return an offset at which this axis and `other` set the same coefficient."""
        locations = {(axis.task, axis.layer or 1, axis.key, axis.term) for axis in (self, other)}
        shared_offsets = self.signs.keys() & other.signs.keys() if len(locations) == 1 else set()
        return min(shared_offsets, default=None)

    def validate_location(self, designs: Mapping[str, Design]) -> None:
        """Raise `InputError` unless `designs`, from `list_designs`, have the coefficient."""
        if (self.task or "") not in designs:
            if "" in designs:
                raise InputError(f"task = {format_value(self.task)} needs a program, not a design")
            if self.task is None:
                raise InputError(f"task is required for a program, such as {next(iter(designs))!r}")
            hint = suggest_name(self.task, list(designs))
            raise InputError(f"there is no task {format_value(self.task)}; {hint}")
        layers = designs[self.task or ""].layers
        if self.layer is None and len(layers) > 1:
            raise InputError(f"layer is required, since the design has {len(layers)} layers")
        if self.layer and self.layer > len(layers):
            raise InputError(f"layer = {self.layer}, but the last layer is {len(layers)}")
        term_count = len(layers[(self.layer or 1) - 1].terms)
        if self.term and self.term > term_count:
            raise InputError(f"term = {self.term}, but the layer's term count is {term_count}")

    def apply_value(self, design: Design, value: Fraction) -> Design:
        """Return `design`, which passed `validate_location`, with this axis at `value`."""
        layers = list(design.layers)
        index = (self.layer or 1) - 1
        layer = layers[index]
        taps = {offset: sign * value for offset, sign in self.signs.items()}
        if self.key == "z":
            layers[index] = layer.replace(z=value)
        elif self.key:
            layers[index] = layer.replace(**{self.key: _set_taps(getattr(layer, self.key), taps)})
        else:
            terms = [
                term.replace(taps=_set_taps(term.taps, taps)) if number == self.term else term
                for number, term in enumerate(layer.terms, 1)
            ]
            layers[index] = layer.replace(terms=terms)
        return design.replace(layers=layers)


def _set_taps(matrix: Matrix, new_taps: dict[Offset, Fraction]) -> Matrix:
    """Return `matrix` with `new_taps`, padded with zeros if they lie outside it."""
    taps = {
        (row_index - len(matrix) // 2, column_index - len(row) // 2): tap
        for row_index, row in enumerate(matrix)
        for column_index, tap in enumerate(row)
    } | new_taps
    rows, columns = (max(map(abs, coordinates)) for coordinates in zip(*taps, strict=True))
    return tuple(
        tuple(taps.get((row, column), Fraction(0)) for column in range(-columns, columns + 1))
        for row in range(-rows, rows + 1)
    )


def apply_coefficients(
    designs: Mapping[str, Design], values: Iterable[tuple[CoefficientAxis, Fraction]]
) -> dict[str, Design]:
    """Return `designs`, from `list_designs`, with each axis in `values` at its value."""
    changed = dict(designs)
    for axis, value in values:
        changed[axis.task or ""] = axis.apply_value(changed[axis.task or ""], value)
    return changed
