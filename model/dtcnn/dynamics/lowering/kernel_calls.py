"""The kernel calls that compute a sum of stencils, and the variant of the kernel for each."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dtcnn.dynamics.codegen.abi import (
    COMPILE_TIME_FEATURES,
    NO_FEATURES,
    PAIRED_MAGNITUDE_LIMIT,
    Feature,
    KernelVariant,
    VectorFormat,
    detect_cpu_features,
    pack_function_parameters,
    pack_linear_parameters,
)
from dtcnn.dynamics.codegen.tap_patterns import (
    GENERIC_PATTERN,
    OFFSETS_3X3,
    TapPattern,
    find_tap_pattern,
)
from dtcnn.dynamics.lowering.stencils import FunctionStencil, LinearStencil, LoweredLayer, Stencil
from dtcnn.ir.planes import OutputPlane, Plane, StatePlane

# Larger sums take too long to compile unrolled.
_MAX_FUSED_TERMS = 4
_MAX_FUSED_OPERATIONS = 96
_MAX_SIGN_BYTE_BITS = 25
"""The widest value whose top byte in a 32-bit lane holds only its sign."""

FLOAT_STATE_LIMIT = 1e100
"""Terms read a float x clipped to this magnitude, so that a diverging run never reaches NaN."""

_NEUTRAL_PARAMETERS = {
    "h": 1,
    **dict.fromkeys(("scale_bits", "shift", "can_overflow", "ties_to_even"), 0),
    **dict.fromkeys(("add_if_positive", "add_if_negative"), 0),
}
"""A specialised kernel omits the operations of each parameter that has its value here."""


class KernelCall(NamedTuple):
    """One kernel and its operands. With `Feature.PARTIAL_SUMS`, it first makes the preceding call.

    Attributes:
        name: The kernel, for `compile_tile_kernel`.
        layer_index: The layer whose boundary and g it uses.
        source: The plane that its taps read.
        reference: The plane that a function kernel subtracts, if any.
        parameters: The packed parameter table.
        generic: The variant that many designs share.
        specialised: The fastest variant, or None if a later call computes the term inline.
    """

    name: str
    layer_index: int
    source: Plane
    reference: Plane | None
    parameters: bytes
    generic: KernelVariant
    specialised: KernelVariant | None


class CallBuilder:
    """Appends the calls of one layer to `calls`."""

    def __init__(
        self, vector_format: VectorFormat, layer: LoweredLayer, calls: list[KernelCall]
    ) -> None:
        self._vector_format = vector_format
        self._layer = layer
        self._calls = calls

    def add_chain(
        self,
        name: str,
        stencils: Sequence[tuple[Stencil, int]],
        parameters: Mapping[str, float],
        features: Feature = NO_FEATURES,
        *,
        is_repeated: bool = True,
    ) -> int:
        """Add a call for each stencil, and return the index of the last, which is kernel `name`.

        Args:
            name: The kernel that adds the partial sums of the others.
            stencils: Each stencil, with the factor of its constant boundary.
            parameters: The scalar parameters of the last call.
            features: The features of the last call.
            is_repeated: Whether the calls are made at every step, which makes specialising pay.
        """
        calls = []
        for position, (stencil, boundary_factor) in enumerate(stencils):
            call_features = Feature.PARTIAL_SUMS if position else NO_FEATURES
            call_features |= self._get_sign_feature(stencil.source, Feature.SIGN_SOURCE)
            values = {
                "one": self._layer.one,
                "boundary": self._layer.boundary * boundary_factor,
                "source_limit": self._get_limit(stencil.source),
            }
            if isinstance(stencil, FunctionStencil):
                call = self._build_function_call(stencil, values, call_features)
            elif position < len(stencils) - 1:
                call = self._build_linear_call("linear", stencil, values, call_features)
            else:
                call = self._build_linear_call(
                    name, stencil, {**values, **parameters}, call_features | features
                )
            calls.append(call)
        if is_repeated:
            self._calls += self._fuse_calls(calls, [stencil for stencil, _ in stencils])
        else:
            self._calls += [call._replace(specialised=call.generic) for call in calls]
        return len(self._calls) - 1

    def _fuse_calls(self, calls: list[KernelCall], stencils: list[Stencil]) -> list[KernelCall]:
        """Return `calls`, with the terms inlined into the last one if they are few and 3x3."""
        if not (
            1 < len(calls) <= _MAX_FUSED_TERMS + 1
            and self._vector_format.sum_bits <= 64
            and sum(stencil.operation_count for stencil in stencils) <= _MAX_FUSED_OPERATIONS
            and all(set(stencil.offsets) <= set(OFFSETS_3X3) for stencil in stencils)
        ):
            return calls
        *variants, last_variant = (call.specialised or call.generic for call in calls)
        terms = tuple(
            _build_fused_term(stencil, variant, stencils[-1])
            for stencil, variant in zip(stencils[:-1], variants, strict=True)
        )
        return [
            *(call._replace(specialised=None) for call in calls[:-1]),
            calls[-1]._replace(specialised=last_variant._replace(fused_terms=terms)),
        ]

    def _get_sign_feature(self, plane: Plane | None, feature: Feature) -> Feature:
        is_sign = isinstance(plane, OutputPlane) and self._layer.equation.cell_model == "sign"
        return feature if is_sign else NO_FEATURES

    def _get_limit(self, plane: Plane) -> float:
        if not isinstance(plane, StatePlane):
            return self._layer.one
        if self._vector_format.is_float:
            return FLOAT_STATE_LIMIT
        return (1 << self._vector_format.cell_bits - 1) - 1

    def _build_linear_call(
        self, name: str, stencil: LinearStencil, values: Mapping[str, float], features: Feature
    ) -> KernelCall:
        is_standard = name != "linear" and features in COMPILE_TIME_FEATURES
        dynamic_features = Feature.DYNAMIC | features & COMPILE_TIME_FEATURES
        parameters = {**values, "features": int(features)}
        # A standard layer with so few taps is fast enough in the generic kernel.
        is_generic = (is_standard and len(stencil.taps) < 3) or Feature.ROUNDS_PRODUCTS in features
        return KernelCall(
            name,
            self._layer.equation.index,
            stencil.source,
            None,
            pack_linear_parameters(self._vector_format, stencil.taps, parameters),
            KernelVariant(GENERIC_PATTERN, features if is_standard else dynamic_features),
            KernelVariant(GENERIC_PATTERN, features)
            if is_generic
            else self._specialise_linear_call(name, stencil, values, features),
        )

    def _specialise_linear_call(
        self, name: str, stencil: LinearStencil, values: Mapping[str, float], features: Feature
    ) -> KernelVariant:
        constants = tuple(
            (key, value) for key, value in _NEUTRAL_PARAMETERS.items() if values.get(key) == value
        )
        shift = int(values.get("shift", 0))
        sum_bits = self._vector_format.sum_bits
        if (
            name == "step"
            and detect_cpu_features().has_sign_transfer
            and sum_bits <= 32
            and not values["add_if_positive"]
            and not values["ties_to_even"]
            and 0 < values["add_if_negative"] == (1 << shift) - 1
        ):
            features |= Feature.TRUNCATES
            if self._vector_format.paired:
                fits_high_half = shift <= 16 and values["residual_bits"] <= _MAX_SIGN_BYTE_BITS
            else:
                fits_high_half = sum_bits == 16 and values["h"] < 1 << shift
            if fits_high_half:
                features |= Feature.MULTIPLIES_HIGH
        return KernelVariant(self._find_tap_pattern(stencil), features, constants=constants)

    def _find_tap_pattern(self, stencil: LinearStencil) -> TapPattern:
        vector_format = self._vector_format
        if vector_format.sum_bits > 64:
            return GENERIC_PATTERN
        max_group_size = len(OFFSETS_3X3)
        if vector_format.is_float:  # Floats keep one order of additions in every kernel.
            max_group_size = 1
        elif vector_format.paired:
            # Paired lanes add a group in 16 bits, and the energy doubles a boundary.
            max_group_size = max(
                1, PAIRED_MAGNITUDE_LIMIT // int(2 * self._get_limit(stencil.source))
            )
        return find_tap_pattern(stencil.taps, max_group_size)

    def _build_function_call(
        self, stencil: FunctionStencil, values: Mapping[str, float], features: Feature
    ) -> KernelCall:
        term = stencil.term
        _, function = term.functions[0]
        features |= self._get_sign_feature(term.reference, Feature.SIGN_REFERENCE)
        features |= Feature.STEP_FUNCTION if function.levels else NO_FEATURES
        features |= Feature.MULTIPLIES if function.multiply else NO_FEATURES
        parameters = {
            **values,
            "features": int(features),
            "reference_limit": self._get_limit(term.reference) if term.reference else 0,
            "shift": stencil.product_shift,
            "add_if_negative": (1 << stencil.product_shift) - 1,
        }
        return KernelCall(
            "function",
            self._layer.equation.index,
            term.source,
            term.reference,
            pack_function_parameters(self._vector_format, stencil.groups, parameters),
            KernelVariant(GENERIC_PATTERN, Feature.DYNAMIC),
            KernelVariant(GENERIC_PATTERN, features),
        )


def _build_fused_term(stencil: Stencil, variant: KernelVariant, main: Stencil) -> KernelVariant:
    """Return the options of a term that is computed inline, from those of its own kernel.

    `main` holds the taps of the kernel that it is inlined into.
    """
    features = variant.features & ~Feature.PARTIAL_SUMS
    if isinstance(stencil, LinearStencil):
        return KernelVariant(variant.pattern, features)
    groups = stencil.groups
    if stencil.source == main.source and set(main.offsets) <= {(0, 0)}:
        features |= Feature.SHARES_WINDOW
    if stencil.term.reference == stencil.source:
        features |= Feature.SELF_REFERENCE
        segments = [segment for group in groups for segment in group.segments]
        if Feature.STEP_FUNCTION not in features and all(low == -high for low, high, _ in segments):
            features |= Feature.ODD_SEGMENTS
    group_ids = {offset: k for k, group in enumerate(groups, 1) for offset in group.offsets}
    pattern = tuple(group_ids.get(offset, 0) for offset in OFFSETS_3X3)
    return KernelVariant(pattern, features, tuple(len(group.segments) for group in groups))
