"""The neighbours that a template reads from a plane, and their boundary condition."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from dtcnn.ir.planes import BoundaryRule, Plane, StatePlane
from dtcnn.ir.terms import Offset
from dtcnn.planning.operands import FunctionTap, OperandSet
from dtcnn.planning.stream_planes import format_stream_plane


@dataclass(frozen=True)
class RuntimeBoundary[T = Any]:
    """A boundary that is selected at run time: `value`, unless the flag of a rule is high."""

    value: T
    rule_flags: tuple[tuple[BoundaryRule, T], ...]


BoundaryCondition = int | BoundaryRule | RuntimeBoundary


@dataclass(frozen=True)
class PlaneStencil:
    """The neighbours that a template reads from one plane."""

    plane: str
    offsets: tuple[Offset, ...]
    boundary: BoundaryCondition
    name: str = field(default="u1", compare=False)
    """The prefix of the names of the neighbours. Stencils that differ only here share logic."""
    reads_output: bool = True
    """Whether the neighbours pass through the plane's output function, if it has one."""
    is_causal: bool = False
    """Whether it reads no row below the centre row, even at an edge, and so adds no latency."""

    @property
    def edge_rules(self) -> tuple[BoundaryRule, ...]:
        """The boundary conditions, other than a fixed value, that the circuit must implement."""
        if isinstance(self.boundary, RuntimeBoundary):
            return tuple(rule for rule, _ in self.boundary.rule_flags)
        return () if isinstance(self.boundary, int) else (self.boundary,)

    @property
    def row_radius(self) -> int:
        return max((abs(row_offset) for row_offset, _ in self.offsets), default=0)

    @property
    def rows_above(self) -> int:
        """The number of rows above the centre row that the line buffers must hold."""
        row_offsets = [row_offset for row_offset, _ in self.offsets]
        mirrored_rows = max(row_offsets, default=0) - 1 if "zero-flux" in self.edge_rules else 0
        return max(0, -min(row_offsets, default=0), mirrored_rows)

    def compute_row_latency(self, rows_per_burst: int) -> int:
        """Return the number of rows by which the centre row must trail the input.

        A row that wraps horizontally must be complete before its first cell is computed.
        """
        if self.is_causal:
            return 0
        has_column_offset = any(column_offset for _, column_offset in self.offsets)
        wraps = "periodic" in self.edge_rules and has_column_offset
        return self.row_radius + wraps * rows_per_burst


def create_stencils(
    operand_set: OperandSet, boundary: BoundaryCondition, delayed: Sequence[FunctionTap] = ()
) -> dict[Plane, PlaneStencil]:
    """Return the stencil of each plane that the operands read, other than those in `delayed`."""
    taps = operand_set.list_taps(excluded=delayed)
    return {
        plane: PlaneStencil(
            format_stream_plane(plane),
            tuple(tap.offset for tap in taps if tap.plane == plane),
            boundary,
            operand_set.format_neighbour_prefix(plane),
            reads_output=not isinstance(plane, StatePlane),
        )
        for plane in operand_set.planes
    }
