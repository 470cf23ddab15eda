"""Lowering of the bit-accurate model to the narrowest lanes that its ranges allow."""

from collections.abc import Sequence
from functools import lru_cache, reduce

from dtcnn.dynamics.codegen.abi import (
    NO_FEATURES,
    PAIRED_MAGNITUDE_LIMIT,
    ROUNDING_FIELDS,
    SEGMENT_TILES,
    SLOT_BYTES,
    TILE_ROWS,
    Feature,
    VectorFormat,
    detect_cpu_features,
)
from dtcnn.dynamics.lowering.energy_terms import find_energy_groups
from dtcnn.dynamics.lowering.integer_functions import (
    IntegerFunctionTerm,
    count_common_trailing_zeros,
)
from dtcnn.dynamics.lowering.kernel_config import KernelConfig, build_kernel_config
from dtcnn.dynamics.lowering.kernel_terms import TermSum, collect_kernel_terms
from dtcnn.dynamics.lowering.stencils import LinearStencil, LoweredLayer, LoweredSum, Stencil
from dtcnn.errors import InputError
from dtcnn.fixed_point.array_rounding import get_rounding_addends
from dtcnn.fixed_point.interval import Interval
from dtcnn.fixed_point.random_words import hash_words
from dtcnn.fixed_point.rounding import ModelRounding
from dtcnn.ir.network import Network, QuantisedLayer

_MAX_SUM_BITS = 8 * SLOT_BYTES


def _round_up_to_lane_bits(bits: int) -> int:
    return max(16, 1 << (bits - 1).bit_length())


def _get_rounding_parameters(
    rounding: ModelRounding, shift: int, prefix: str = ""
) -> dict[str, int]:
    # A stochastic kernel computes its own addends.
    addends = get_rounding_addends("floor" if rounding == "stochastic" else rounding, shift)
    names = (prefix + name for name in ROUNDING_FIELDS)
    return dict(zip(names, (shift, *addends), strict=True))


class _IntegerSum:
    """A sum of terms, without the `dropped_bits` low bits that are zero in all of them."""

    def __init__(self, layer: QuantisedLayer, terms: TermSum) -> None:
        self._terms = terms
        self._functions = [IntegerFunctionTerm(layer, term) for term in terms.function_terms]
        offset = terms.constant * layer.one
        self.dropped_bits = count_common_trailing_zeros(
            min([layer.fixed.coef_frac_bits, *(term.max_dropped_bits for term in self._functions)]),
            offset,
            *terms.iter_weights(),
        )
        self.offset = offset >> self.dropped_bits
        self.argument_ranges = [term.argument_range for term in self._functions]
        self.product_ranges = [
            term.compute_product_range(self.dropped_bits) for term in self._functions
        ]

    def list_weights(self) -> list[float]:
        """Return every factor by which a kernel multiplies cells."""
        stencils = [term.build_stencil(self.dropped_bits, paired=False) for term in self._functions]
        groups = [group for stencil in stencils for group in stencil.groups]
        return [
            *(weight >> self.dropped_bits for weight in self._terms.iter_weights()),
            *(weight for group in groups for *_, weight in group.segments),
        ]

    def build_stencils(self, vector_format: VectorFormat) -> list[Stencil]:
        bits = self.dropped_bits
        return [
            *(term.build_stencil(bits, paired=vector_format.paired) for term in self._functions),
            *(
                LinearStencil(plane, {offset: tap >> bits for offset, tap in taps.items()})
                for plane, taps in self._terms.taps.items()
            ),
        ]


class _IntegerLayer:
    """A layer with the common powers of two factored out of its products, which narrows them."""

    def __init__(self, layer: QuantisedLayer, h: int) -> None:
        self.layer = layer
        fixed = layer.fixed
        self.feedback, self.bias = (
            _IntegerSum(layer, sum_) for sum_ in collect_kernel_terms(layer)
        )
        self.dropped_bits = self.feedback.dropped_bits
        bias_dropped_bits = self.bias.dropped_bits
        h_dropped_bits = count_common_trailing_zeros(fixed.eta_frac_bits, h)
        self.h = h >> h_dropped_bits
        self.scale_bits = fixed.coef_frac_bits - self.dropped_bits
        self.shift = self.scale_bits + fixed.eta_frac_bits - h_dropped_bits
        self.bias_shift = fixed.coef_frac_bits - bias_dropped_bits
        self.rounding_features = Feature.STOCHASTIC if fixed.is_stochastic else NO_FEATURES
        rounded_product_range = Interval(0, 0)
        # The products of integer taps are exact.
        if fixed.rounds_products and self.scale_bits:
            self.rounding_features |= Feature.ROUNDS_PRODUCTS
            max_weight = int(max(map(abs, self.feedback.list_weights())))
            rounded_product_range = Interval.from_magnitude(
                max_weight * layer.one + (1 << self.scale_bits)
            )

        # Intermediate sums may wrap. Only values that are compared or shifted right must fit.
        self.cell_range = reduce(
            Interval.hull,
            [
                *(layer.unclamped_range, layer.state_range, layer.g_range),
                Interval.from_magnitude(2 * layer.one),
                # Terms read x under a symmetric limit.
                Interval.from_magnitude(layer.state_range.magnitude if layer.is_state_read else 0),
                *self.feedback.argument_ranges,
                *self.bias.argument_ranges,
            ],
        )
        product = layer.residual_range.shift_right_outward(self.dropped_bits) * self.h
        self.sum_range = reduce(
            Interval.hull,
            [
                self.cell_range,
                product + Interval(0, 1 << self.shift),
                layer.bias_sum_range.shift_right_outward(bias_dropped_bits)
                + Interval(0, 1 << self.bias_shift),
                layer.target_range.shift_right_outward(self.dropped_bits),
                Interval.from_magnitude(layer.one << self.scale_bits),
                rounded_product_range,
                *self.feedback.product_ranges,
                *self.bias.product_ranges,
            ],
        )

    @property
    def energy_factor_range(self) -> Interval:
        """The range of A*y + 2g - y, with a fixed boundary doubled."""
        doubled = self.layer.target_range.shift_right_outward(self.dropped_bits) * 2
        return doubled + Interval.from_magnitude(self.layer.one << self.scale_bits)

    @property
    def fits_paired_lanes(self) -> bool:
        weights = [*self.feedback.list_weights(), *self.bias.list_weights(), 1 << self.scale_bits]
        differences = self.layer.g_range - self.layer.state_range
        return (
            not self.rounding_features
            and self.cell_range.hull(differences).bits <= 16
            and all(abs(weight) <= PAIRED_MAGNITUDE_LIMIT for weight in weights)
        )

    def lower(self, vector_format: VectorFormat) -> LoweredLayer:
        layer = self.layer
        clips_state = layer.cell_model == "full-signal-range"
        word = Interval.from_word_bits(min(layer.state_bits, vector_format.cell_bits))
        limits = layer.state_range if clips_state else word
        step = _get_rounding_parameters(layer.fixed.rounding, self.shift) | {
            "scale_bits": self.scale_bits,
            "h": self.h,
            "residual_bits": layer.residual_range.shift_right_outward(self.dropped_bits).bits,
            "can_overflow": layer.can_overflow,
            "wrap_shift": vector_format.cell_bits - layer.state_bits if layer.wraps else 0,
            "min_state": limits.low,
            "max_state": limits.high,
            "settles_by_output": not (layer.wraps or layer.is_state_read),
            "max_negative_target": -layer.negative_target_margin >> self.dropped_bits,
        }
        if self.rounding_features:
            step |= _get_rounding_parameters(layer.fixed.rounding, self.scale_bits, "product_")
            step["random_key"] = hash_words(layer.fixed.seed, layer.index)
        bias = _get_rounding_parameters("half-away", self.bias_shift) | {"offset": self.bias.offset}
        return LoweredLayer(
            equation=layer,
            step=LoweredSum(self.feedback.build_stencils(vector_format), step),
            bias=LoweredSum(self.bias.build_stencils(vector_format), bias),
            one=layer.one,
            boundary=0 if isinstance(layer.boundary, str) else layer.boundary,
            initial=layer.initial or 0,
            constant_bias=layer.g_range.low,
            clips_state=clips_state,
            coefficient_scale=1 << layer.fixed.coef_frac_bits,
            dropped_bits=self.dropped_bits,
            rounding_features=self.rounding_features,
        )


def _choose_vector_format(layers: Sequence[_IntegerLayer], energy: bool) -> VectorFormat:
    ranges = [layer.sum_range for layer in layers] + [
        layer.energy_factor_range for layer in layers if energy
    ]
    sum_bits = _round_up_to_lane_bits(max(interval.bits for interval in ranges))
    if sum_bits > _MAX_SUM_BITS:
        raise InputError(
            f"the sums of this design need {max(interval.bits for interval in ranges)} bits, and"
            f" the model's limit is {_MAX_SUM_BITS}; lower frac_bits, coef_frac_bits or"
            " eta_frac_bits, or the slopes of its functions"
        )
    vector_bits, has_pair_multiply, _ = detect_cpu_features()
    if sum_bits == 32 and has_pair_multiply and all(layer.fits_paired_lanes for layer in layers):
        return VectorFormat(vector_bits // 16, 16, 16, 32, paired=True)
    word_bits = _round_up_to_lane_bits(max(layer.layer.state_range.bits for layer in layers))
    bias_fits = all(layer.layer.g_range.bits <= word_bits for layer in layers)
    # CPUs have no vectors of words above 64 bits, so more lanes would only use registers.
    lane_count = vector_bits // sum_bits if sum_bits <= 64 else 2
    return VectorFormat(lane_count, word_bits, word_bits if bias_fits else sum_bits, sum_bits)


@lru_cache(maxsize=256)
def lower_integer_network(network: Network, energy: bool = False) -> KernelConfig:
    """Return the kernel configuration of `network`. `energy` widens the lanes to record it."""
    layers = [_IntegerLayer(layer, network.h) for layer in network.layers]
    vector_format = _choose_vector_format(layers, energy)
    product_bits = 0
    if energy:
        addend_count = SEGMENT_TILES * TILE_ROWS * vector_format.lane_count
        bits = max(
            (layer.energy_factor_range * (layer.layer.one * addend_count)).bits + 1
            for layer in layers
        )
        product_bits = max(64, vector_format.sum_bits, _round_up_to_lane_bits(bits))
    # An overflow can return x to the same value with a dx that is not 0.
    hides_unsettled_cells = any(
        layer.wraps or (layer.can_overflow and layer.is_state_read) for layer in network.layers
    )
    return build_kernel_config(
        vector_format,
        [layer.lower(vector_format) for layer in layers],
        find_energy_groups(network.layers) if energy else None,
        product_bits,
        can_skip_inactive_tiles=not hides_unsettled_cells,
    )
