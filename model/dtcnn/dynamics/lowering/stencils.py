"""A layer's terms in the numbers of the kernels, before they are packed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dtcnn.dynamics.codegen.abi import NO_FEATURES, Feature, FunctionGroup
from dtcnn.ir.equation import LayerEquation
from dtcnn.ir.planes import InitialPlane, Plane
from dtcnn.ir.terms import FunctionTerm, Offset


@dataclass(frozen=True)
class LinearStencil:
    """The taps on one plane, by offset."""

    source: Plane
    taps: Mapping[Offset, float]

    @property
    def planes(self) -> tuple[Plane, ...]:
        """The planes on which the sum depends."""
        return (self.source,) if self.taps else ()

    @property
    def offsets(self) -> Iterable[Offset]:
        return self.taps

    @property
    def operation_count(self) -> int:
        return len(self.taps)


@dataclass(frozen=True)
class FunctionStencil:
    """The groups of one function term. `product_shift` is the right shift after `multiply`."""

    term: FunctionTerm[Any]
    groups: Sequence[FunctionGroup]
    product_shift: int = 0

    @property
    def source(self) -> Plane:
        return self.term.source

    @property
    def planes(self) -> tuple[Plane, ...]:
        return self.term.planes

    @property
    def offsets(self) -> Iterable[Offset]:
        return (offset for offset, _ in self.term.functions)

    @property
    def operation_count(self) -> int:
        """The taps, each counted once more for each of its segments."""
        return sum(len(group.offsets) * (1 + len(group.segments)) for group in self.groups)


type Stencil = LinearStencil | FunctionStencil


class LoweredSum(NamedTuple):
    """The operands of a step or bias kernel.

    Attributes:
        stencils: One for each term kernel, and last the taps that the kernel itself applies.
        parameters: The kernel's own scalar parameters.
    """

    stencils: Sequence[Stencil]
    parameters: Mapping[str, float]


class LoweredLayer(NamedTuple):
    """One layer. Every value is in the units of the kernels.

    Attributes:
        equation: The source of the boundary rule, the cell model and the mask.
        step: The feedback terms.
        bias: The bias terms.
        one: +1 as a value of a plane.
        boundary: The constant boundary, or 0 where there is a rule.
        initial: x(0).
        constant_bias: g, if no bias term reads a plane.
        clips_state: Whether x' is clipped to the step's `min_state` and `max_state`.
        coefficient_scale: The number of units of the coefficients of `equation` in 1.
        dropped_bits: The low bits of r that are always zero, which the kernels leave out.
        rounding_features: Those of `COMPILE_TIME_FEATURES` that the step has.
    """

    equation: LayerEquation[Any]
    step: LoweredSum
    bias: LoweredSum
    one: float
    boundary: float
    initial: float | InitialPlane
    constant_bias: float
    clips_state: bool
    coefficient_scale: int
    dropped_bits: int = 0
    rounding_features: Feature = NO_FEATURES
