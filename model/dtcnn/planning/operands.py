"""A layer's terms as weighted sums of operands: neighbours, and functions of neighbours."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import gcd
from typing import NamedTuple, assert_never

from dtcnn.ir.equation import TermGroup
from dtcnn.ir.functions import TapFunction
from dtcnn.ir.network import QuantisedLayer
from dtcnn.ir.planes import OutputPlane, Plane, get_input_plane
from dtcnn.ir.terms import ConstantTerm, FunctionTerm, LinearTerm, Offset, sum_linear_terms

CENTRE = (0, 0)


@dataclass(frozen=True)
class Tap:
    """The value of `plane` at the neighbour `offset`, with the boundary condition applied."""

    plane: Plane
    offset: Offset

    @property
    def taps(self) -> tuple[Tap, ...]:
        return (self,)


@dataclass(frozen=True)
class FunctionTap:
    """`function(source - reference)`, or `function(source)`. One of the taps is at the centre."""

    function: TapFunction
    source: Tap
    reference: Tap | None

    @property
    def taps(self) -> tuple[Tap, ...]:
        """The neighbours that the operand reads."""
        return (self.source, self.reference) if self.reference else (self.source,)

    @property
    def offset(self) -> Offset:
        """The offset of the term's tap."""
        return next((tap.offset for tap in self.taps if tap.offset != CENTRE), CENTRE)


type Operand = Tap | FunctionTap


class WeightedSum(NamedTuple):
    """One adder tree. The sum is in units of 2^-(F+C), and `constant` in units of 2^-C."""

    weights: dict[Operand, int]
    constant: int


def lower_function_tap(
    layer: QuantisedLayer, term: FunctionTerm, offset: Offset
) -> tuple[FunctionTap, int]:
    """Return the operand and the weight whose product is phi at the tap `offset` of `term`.

    Taps whose functions are proportional get the same function. An odd function of a difference
    always subtracts the earlier cell in raster order, so that two neighbours need the same value.
    """
    function, weight = _factor_function(dict(term.functions)[offset])
    source = Tap(term.source, offset)
    reference = Tap(term.reference, CENTRE) if term.reference else None
    max_argument = layer.compute_argument_range(term, offset).magnitude
    if term.reference == term.source and offset < CENTRE and function.is_odd(max_argument):
        return FunctionTap(function, Tap(term.source, CENTRE), source), -weight
    return FunctionTap(function, source, reference), weight


def lower_terms(layer: QuantisedLayer, group: TermGroup) -> WeightedSum:
    """Return the terms of `group` as one sum, without operands of zero weight."""
    layer.require_standard_fields(
        "the circuit", supported=("mask", "cell_model", "is_state_read", "replicate")
    )
    linear_terms = []
    function_weights: Counter[Operand] = Counter()
    constant = 0
    for term in layer.feedback_terms if group == "feedback" else layer.bias_terms:
        match term:
            case LinearTerm():
                linear_terms.append(term)
            case FunctionTerm():
                for offset, _ in term.functions:
                    operand, weight = lower_function_tap(layer, term, offset)
                    function_weights[operand] += weight
            case ConstantTerm(value) if group == "bias":
                constant += value
            case ConstantTerm():
                layer.reject_term("the circuit", group, term)
            case _:
                assert_never(term)
    weights: dict[Operand, int] = {
        Tap(plane, offset): weight
        for plane, taps in sum_linear_terms(linear_terms).items()
        for offset, weight in taps.nonzero.items()
    }
    weights |= {operand: weight for operand, weight in function_weights.items() if weight}
    return WeightedSum(weights, constant)


def _factor_function(function: TapFunction) -> tuple[TapFunction, int]:
    """Return a function with coprime coefficients, and the weight that gives `function`."""
    divisor = gcd(*function.coefficients)
    if not divisor:
        return function, 0
    if function.multiply and not function.levels:
        # The product is rounded, so only its sign can be factored out.
        divisor = 1
    if next(filter(None, function.coefficients)) < 0:
        divisor = -divisor
    factored = replace(
        function,
        slopes=tuple(slope // divisor for slope in function.slopes),
        anchor=function.anchor // divisor,
        levels=tuple(level // divisor for level in function.levels),
    )
    return factored, divisor


@dataclass(frozen=True)
class OperandSet:
    """The operands of the bias module or the cell module of the layer at `layer_index`."""

    layer_index: int
    group: TermGroup
    operands: tuple[Operand, ...]

    @property
    def name(self) -> str:
        """The suffix of the module's name."""
        return f"{'cell' if self.group == 'feedback' else 'bias'}{self.layer_index + 1}"

    def list_taps(self, excluded: Collection[Operand] = ()) -> list[Tap]:
        """Return each neighbour that the operands other than `excluded` read, once."""
        operands = (operand for operand in self.operands if operand not in excluded)
        return list(dict.fromkeys(tap for operand in operands for tap in operand.taps))

    @cached_property
    def planes(self) -> tuple[Plane, ...]:
        """Each plane that an operand reads, once."""
        return tuple(dict.fromkeys(tap.plane for tap in self.list_taps()))

    @property
    def row_radius(self) -> int:
        return max((abs(operand.offset[0]) for operand in self.operands), default=0)

    @property
    def function_taps(self) -> list[FunctionTap]:
        return [operand for operand in self.operands if isinstance(operand, FunctionTap)]

    @cached_property
    def partners(self) -> Mapping[FunctionTap, FunctionTap]:
        """Each operand whose value a neighbour also needs, and that earlier neighbour's operand."""
        partners = {}
        for operand in self.function_taps:
            if operand.reference and operand.reference.offset != CENTRE:
                row_offset, column_offset = operand.offset
                source = Tap(operand.source.plane, (-row_offset, -column_offset))
                partner = FunctionTap(operand.function, source, operand.source)
                if partner in self.port_names:
                    partners[operand] = partner
        return partners

    @cached_property
    def port_names(self) -> Mapping[Operand, str]:
        """The input port of each operand, such as `y_n1`, `x2_centre` or `phi1_e1`."""
        function_numbers: dict[object, int] = {}
        names = {}
        for operand in self.operands:
            if isinstance(operand, FunctionTap):
                key = operand.function, *(tap.plane for tap in operand.taps)
                prefix = f"phi{function_numbers.setdefault(key, len(function_numbers) + 1)}"
            else:
                prefix = self._format_port_prefix(operand.plane)
            names[operand] = format_tap_name(prefix, operand.offset)
        return names

    def format_neighbour_prefix(self, plane: Plane) -> str:
        """Return the prefix of the names of the window's wires for the neighbours on `plane`."""
        prefix = self._format_port_prefix(plane)
        return (
            f"{prefix}{self.layer_index + 1}" if prefix in ("y", "u") else f"{self.name}_{prefix}"
        )

    def _format_port_prefix(self, plane: Plane) -> str:
        if self.group == "feedback" and plane == OutputPlane(self.layer_index):
            return "y"
        if self.group == "bias" and plane == get_input_plane(self.layer_index):
            return "u"
        return str(plane).replace("-", "_")


def format_tap_name(prefix: str, offset: tuple[int, int]) -> str:
    """Return a name such as `y_n1_e2` (one row north, two columns east) or `y_centre`."""
    row_offset, column_offset = offset
    vertical = f"_{'s' if row_offset > 0 else 'n'}{abs(row_offset)}" if row_offset else ""
    horizontal = (
        f"_{'e' if column_offset > 0 else 'w'}{abs(column_offset)}" if column_offset else ""
    )
    return prefix + (vertical + horizontal or "_centre")
