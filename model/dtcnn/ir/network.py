"""The quantised network: the only source of numbers and widths for the model and the circuit.

In the formulas, F is `frac_bits` and C is `coef_frac_bits`.
"""

from dataclasses import dataclass, fields
from fractions import Fraction
from functools import cached_property
from typing import Any, Self

from dtcnn.errors import InputError
from dtcnn.fixed_point.interval import Interval
from dtcnn.fixed_point.polarity import Polarity
from dtcnn.fixed_point.rounding import Datapath, ModelRounding, Overflow, Rounding, round_half_away
from dtcnn.ir.equation import LayerEquation, list_image_planes
from dtcnn.ir.planes import ImagePlane, Plane
from dtcnn.ir.ranges import StateRanges, compute_argument_range, compute_sum_range, get_plane_range
from dtcnn.ir.terms import FunctionTerm, Offset

Size = tuple[int, int]
"""Width, then height, in cells."""


@dataclass(frozen=True)
class NumberFormats:
    """The values of a design's `[fixed]` table, whether stated or derived."""

    frac_bits: int
    coef_frac_bits: int
    eta_frac_bits: int
    state_bits: int | None
    rounding: ModelRounding
    overflow: Overflow
    coef_digits: int | None = None
    datapath: Datapath = "exact"
    seed: int = 0
    """0 unless the rounding is stochastic, so that an unused seed changes no hash."""

    @property
    def is_stochastic(self) -> bool:
        return self.rounding == "stochastic"

    @property
    def rounds_products(self) -> bool:
        return self.datapath == "per-product"

    @property
    def deterministic_rounding(self) -> Rounding:
        """`rounding`, for a consumer that has no random numbers. Else raises `InputError`."""
        if self.rounding == "stochastic":
            raise InputError(
                'rounding = "stochastic" exists only in the model; use another mode for hardware'
            )
        return self.rounding

    @property
    def only_shortens_moves(self) -> bool:
        """Whether dx lies between 0 and the exact increment, as every convergence proof needs."""
        return self.rounding == "toward-zero" and not self.rounds_products


@dataclass(frozen=True, kw_only=True)
class QuantisedLayer(LayerEquation[int]):
    """One layer in raw integers, with the proven range of each quantity in its step.

    Coefficients are in units of 2^-C; `initial`, `boundary`, x, y, u and g are in units of 2^-F.

    Attributes:
        fixed: The number formats.
        state_ranges: For each of `state_planes`, a range that contains its layer's `state_range`.
    """

    fixed: NumberFormats
    state_ranges: StateRanges = ()

    @classmethod
    def from_equation(cls, equation: LayerEquation[int], fixed: NumberFormats) -> Self:
        """Return the layer that computes `equation`, whose numbers are raw in `fixed`."""
        values: dict[str, Any] = {
            field.name: getattr(equation, field.name) for field in fields(LayerEquation)
        }
        return cls(**values, fixed=fixed)

    @property
    def one(self) -> int:
        """+1 as a raw x, y, u or g."""
        return 1 << self.fixed.frac_bits

    def get_plane_range(self, plane: Plane) -> Interval:
        """Return the raw values that a term of this layer can read from `plane`."""
        return get_plane_range(plane, self.one, self.state_ranges)

    def compute_argument_range(self, term: FunctionTerm, offset: Offset) -> Interval:
        """Return the raw range of the argument v at the tap `offset` of `term`."""
        return compute_argument_range(term, offset, self.one, self.state_ranges)

    @cached_property
    def bias_sum_range(self) -> Interval:
        """The range of the sum of `bias_terms`, before it is rounded to g."""
        return compute_sum_range(self.bias_terms, self.one)

    @cached_property
    def g_range(self) -> Interval:
        scale = 1 << self.fixed.coef_frac_bits
        limits = self.bias_sum_range.low, self.bias_sum_range.high
        return Interval(*(round_half_away(Fraction(limit, scale)) for limit in limits))

    @property
    def product_shift(self) -> int:
        """The low bits that are rounded off each product of A*y: C, or 0 if they are exact."""
        return self.fixed.coef_frac_bits if self.fixed.rounds_products else 0

    @cached_property
    def target_range(self) -> Interval:
        """The range of feedback + g * 2^C, toward which x * 2^C moves."""
        feedback_range = compute_sum_range(
            self.feedback_terms, self.one, self.state_ranges, self.product_shift
        )
        return feedback_range + self.g_range * (1 << self.fixed.coef_frac_bits)

    @cached_property
    def unclamped_range(self) -> Interval:
        """The range of x + dx without overflow. With eta <= 1, only rounding passes the target."""
        targets = self.target_range.shift_right_outward(self.fixed.coef_frac_bits)
        initial = self.initial if isinstance(self.initial, int) else 0
        return targets.hull(Interval.from_magnitude(self.one)).hull(Interval(initial, initial))

    @property
    def _required_range(self) -> Interval:
        """The range of x in a word that is wide enough."""
        if self.cell_model == "full-signal-range":
            return Interval.from_magnitude(self.one)
        return self.unclamped_range

    @property
    def state_bits(self) -> int:
        return self.fixed.state_bits or self._required_range.bits

    @property
    def can_overflow(self) -> bool:
        """Whether x can leave its word, so that `fixed.overflow` applies."""
        return self.state_bits < self._required_range.bits

    @property
    def wraps(self) -> bool:
        return self.can_overflow and self.fixed.overflow == "wrap"

    @cached_property
    def state_range(self) -> Interval:
        word = Interval.from_word_bits(self.state_bits)
        return word if self.wraps else word.intersection(self._required_range)

    @property
    def negative_target_margin(self) -> int:
        """How far below 0 the raw target of a negative sign cell must be for y to stay -1.

        A mode that rounds up can move x to 0 from a target within one unit of x below it.
        """
        can_round_up = self.fixed.rounding not in ("toward-zero", "floor")
        return 1 << self.fixed.coef_frac_bits if can_round_up else 1

    @cached_property
    def residual_range(self) -> Interval:
        """The range of r = feedback + (g - x) * 2^C."""
        return self.target_range - self.state_range * (1 << self.fixed.coef_frac_bits)


@dataclass(frozen=True)
class Network:
    """A quantised network.

    Attributes:
        layers: The layers, from the one that reads the input image to the one that is output.
        h: The step size, in units of 2^-eta_frac_bits.
        positive: The gray level that is +1.
        binary_input: Whether images are thresholded to -1 and +1.
    """

    layers: tuple[QuantisedLayer, ...]
    h: int
    positive: Polarity
    binary_input: bool

    @property
    def fixed(self) -> NumberFormats:
        return self.layers[0].fixed

    @property
    def eta(self) -> Fraction:
        return Fraction(self.h, 1 << self.fixed.eta_frac_bits)

    @property
    def image_planes(self) -> tuple[ImagePlane, ...]:
        """The images that a frame must supply."""
        return list_image_planes(self.layers)

    @property
    def needs_second_image(self) -> bool:
        return "second-image" in self.image_planes
