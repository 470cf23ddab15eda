"""The operands and the weights of each layer's sums."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple

from dtcnn.fixed_point.interval import Interval
from dtcnn.fixed_point.signed_digits import count_signed_digits
from dtcnn.ir.equation import TermGroup
from dtcnn.ir.network import Network, QuantisedLayer
from dtcnn.ir.planes import OutputPlane
from dtcnn.planning.bits import count_trailing_zeros
from dtcnn.planning.operands import CENTRE, Operand, OperandSet, Tap, WeightedSum, lower_terms
from dtcnn.planning.stream_planes import (
    format_stream_plane,
)

ECP5_OPERAND_BITS = 18
ECP5_DSP_CYCLES = 3
"""The latency of a fully registered ECP5 DSP block."""
DEFAULT_ENGINE_STAGES = 8
"""Few enough for a small device, and enough that a pass is mostly arithmetic."""


class DspProduct(NamedTuple):
    """The odd `factor`, times the sum of `operands` with the rest of each one's weight."""

    factor: int
    operands: tuple[Operand, ...]


@dataclass(frozen=True)
class LayerPlan:
    """What the circuit of `layer` reads and sums. `h` is eta as a raw integer."""

    layer: QuantisedLayer
    h: int
    dsp_products: int = field(default=0, kw_only=True)
    """The most constant products of each sum that are on DSP blocks."""

    is_narrow: ClassVar[bool] = False
    """Whether the planes carry codes of their value sets, instead of fixed-point values."""

    @cached_property
    def _feedback(self) -> WeightedSum:
        return lower_terms(self.layer, "feedback")

    @cached_property
    def _bias(self) -> WeightedSum:
        return lower_terms(self.layer, "bias")

    @property
    def bias_constant(self) -> int:
        """z, in units of 2^-C."""
        return self._bias.constant

    @property
    def _centre_tap(self) -> Tap:
        return Tap(OutputPlane(self.layer.index), CENTRE)

    @cached_property
    def rounded_taps(self) -> tuple[Operand, ...]:
        """The feedback operands whose products are rounded. An integer tap's is exact."""
        unit = 1 << self.layer.product_shift
        return tuple(tap for tap, weight in self._feedback.weights.items() if weight % unit)

    def list_dsp_products(self, group: TermGroup) -> list[DspProduct]:
        """Return the `dsp_products` products of `group` that have the most signed digits.

        Operands whose weights differ only by sign and a power of two share a product, unless they
        are rounded. A power of two needs none.
        """
        is_feedback = group == "feedback"
        operand_set = self.feedback_operands if is_feedback else self.bias_operands
        weights = self.get_constant_weights(operand_set)
        if weights is None or not self.dsp_products:
            return []
        groups: dict[tuple[int, Operand | None], list[Operand]] = {}
        for operand in operand_set.operands:
            factor = abs(weights[operand]) >> count_trailing_zeros(weights[operand])
            is_rounded = is_feedback and operand in self.rounded_taps
            if factor > 1:
                groups.setdefault((factor, operand if is_rounded else None), []).append(operand)
        products = [DspProduct(factor, tuple(operands)) for (factor, _), operands in groups.items()]
        products.sort(key=lambda product: -count_signed_digits(product.factor))
        return products[: self.dsp_products]

    def list_separate_operands(self, group: TermGroup) -> list[Operand]:
        """Return the operands of `group` that have their own multiplier, and so share no sums."""
        operands = [tap for product in self.list_dsp_products(group) for tap in product.operands]
        return [*operands, *(self.rounded_taps if group == "feedback" else ())]

    @property
    def state_weight(self) -> int:
        """The weight of x in the feedback. Where y = x, the centre of A needs no operand."""
        if self.layer.cell_model != "full-signal-range" or self._centre_tap in self.rounded_taps:
            return 0
        return self._feedback.weights.get(self._centre_tap, 0)

    @cached_property
    def feedback_operands(self) -> OperandSet:
        operands = tuple(
            operand
            for operand in self._feedback.weights
            if not (self.state_weight and operand == self._centre_tap)
        )
        return OperandSet(self.layer.index, "feedback", operands)

    @cached_property
    def bias_operands(self) -> OperandSet:
        return OperandSet(self.layer.index, "bias", tuple(self._bias.weights))

    @property
    def has_g_plane(self) -> bool:
        """Whether g depends only on images, so that it is computed once and passed along."""
        planes = self.bias_operands.planes
        reads_only_images = all(isinstance(plane, str) for plane in planes)
        return reads_only_images and (bool(planes) or self.layer.index == 0)

    @property
    def g_range(self) -> Interval:
        """The range of the words that represent g."""
        return self.layer.g_range

    def get_constant_weights(self, operand_set: OperandSet) -> Mapping[Operand, int] | None:
        """Return the weight of each operand, or None if adders do not multiply them by it."""
        return (self._feedback if operand_set.group == "feedback" else self._bias).weights


def list_stage_operands(layers: Sequence[LayerPlan]) -> list[OperandSet]:
    """Return the operands that each stage reads: all except those of a plane of g."""
    return [
        *(layer.feedback_operands for layer in layers),
        *(layer.bias_operands for layer in layers if not layer.has_g_plane),
    ]


def list_g_plane_operands(layers: Sequence[LayerPlan]) -> list[OperandSet]:
    """Return the operands of each g that is computed once, before the first stage."""
    return [layer.bias_operands for layer in layers if layer.has_g_plane]


def list_dropped_images(network: Network) -> list[str]:
    """Return the stream planes of the images that no stage reads."""
    layers = [LayerPlan(layer, network.h) for layer in network.layers]
    planes = {plane for operands in list_stage_operands(layers) for plane in operands.planes}
    if any(layer.mask for layer in network.layers):
        planes.add("mask")
    return [format_stream_plane(image) for image in network.image_planes if image not in planes]


def wraps_vertically(layer: QuantisedLayer) -> bool:
    """Return whether the top row of `layer` depends on its bottom row, which rules out a chain."""
    return layer.boundary == "periodic" and layer.row_radius > 0


def count_halo_rows(network: Network, stage_count: int) -> int:
    """Return the rows from the opposite edge that precede and follow the frame in each pass."""
    if not any(map(wraps_vertically, network.layers)):
        return 0
    layers = [LayerPlan(layer, network.h) for layer in network.layers]
    g_radius = max((operands.row_radius for operands in list_g_plane_operands(layers)), default=0)
    stage_radius = max(operands.row_radius for operands in list_stage_operands(layers))
    return g_radius + stage_count * stage_radius
