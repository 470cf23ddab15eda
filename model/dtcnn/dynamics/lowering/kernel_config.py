"""A network as the kernel calls that compute it, with the parameter tables that they read."""

from collections.abc import Sequence
from dataclasses import dataclass

from dtcnn.dynamics.codegen.abi import NO_FEATURES, TILE_ROWS, Feature, VectorFormat, compute_radii
from dtcnn.dynamics.lowering.energy_terms import EnergyGroups, PairTerms, collect_energy_terms
from dtcnn.dynamics.lowering.kernel_calls import CallBuilder, KernelCall
from dtcnn.dynamics.lowering.stencils import LoweredLayer, Stencil
from dtcnn.ir.planes import BoundaryRule, ImagePlane, InitialPlane, Plane


@dataclass(frozen=True)
class LayerConfig:
    """One layer. Each call is an index into `KernelConfig.calls`."""

    step_call: int
    bias_call: int
    energy_call: int | None
    has_static_bias: bool
    """Whether g depends only on the images, so that it is computed once."""
    has_constant_bias: bool
    """Whether g is a parameter, so that it is never computed."""
    pair_terms: PairTerms | None
    last_source_index: int
    """The highest layer that this layer reads, or else its own index."""
    edge: BoundaryRule | None
    initial: float | InitialPlane
    dropped_bits: int
    """The low bits of r that are always zero, which the kernels leave out."""


@dataclass(frozen=True)
class KernelConfig:
    """All that a `Simulator` needs to run a network. The radii are those of one step, in cells."""

    vector_format: VectorFormat
    layers: tuple[LayerConfig, ...]
    calls: tuple[KernelCall, ...]
    stored_images: tuple[ImagePlane, ...]
    """The images that need a buffer. The input needs none if only the first layer's g reads it."""
    row_radius: int
    column_radius: int
    scratch_rows: int
    partial_sum_bytes: int
    operation_count: int
    """The taps of one step, with those of a function counted once for each segment."""
    can_skip_inactive_tiles: bool
    can_absorb_residuals: bool
    """Whether a rounding, an overflow or a clip can keep an x whose residual is not 0."""
    product_bits: int | None
    """The lane width for the products of the energy, or None if no energy is recorded."""


def _list_planes(stencils: Sequence[Stencil]) -> list[Plane]:
    return [plane for stencil in stencils for plane in stencil.planes]


def _has_static_bias(layer: LoweredLayer) -> bool:
    return all(isinstance(plane, str) for plane in _list_planes(layer.bias.stencils))


def _can_absorb_residuals(layer: LoweredLayer) -> bool:
    parameters = layer.step.parameters
    return bool(parameters["shift"] or parameters["can_overflow"] or layer.clips_state)


def _list_stored_images(layers: Sequence[LoweredLayer]) -> tuple[ImagePlane, ...]:
    first_bias_planes = _list_planes(layers[0].bias.stencils)
    planes: list[Plane] = [plane for plane in first_bias_planes if plane != "input"]
    for layer in layers:
        planes += _list_planes(layer.step.stencils)
        planes += _list_planes(layer.bias.stencils) if layer.equation.index else []
        planes += ["mask"] if layer.equation.mask else []
    return tuple(dict.fromkeys(plane for plane in planes if isinstance(plane, str)))


def _build_layer_config(
    builder: CallBuilder,
    layer: LoweredLayer,
    energy_group: frozenset[int] | None,
) -> LayerConfig:
    # A standard layer reads its g from the array, so that all such layers share one kernel.
    has_constant_bias = len(layer.step.stencils) > 1 and not _list_planes(layer.bias.stencils)
    bias_feature = Feature.CONSTANT_BIAS if has_constant_bias else NO_FEATURES
    step_features = bias_feature | (Feature.MASK if layer.equation.mask else NO_FEATURES)
    step_features |= Feature.CLIPS_STATE if layer.clips_state else NO_FEATURES
    step_features |= layer.rounding_features
    step_parameters = {**layer.step.parameters, "constant_bias": layer.constant_bias}
    has_static_bias = _has_static_bias(layer)
    energy_terms = collect_energy_terms(layer, energy_group)
    planes = _list_planes([*layer.step.stencils, *layer.bias.stencils])
    source_indices = [plane.layer_index for plane in planes if not isinstance(plane, str)]
    return LayerConfig(
        step_call=builder.add_chain(
            "step", [(term, 1) for term in layer.step.stencils], step_parameters, step_features
        ),
        bias_call=builder.add_chain(
            "bias",
            [(term, 1) for term in layer.bias.stencils],
            layer.bias.parameters,
            is_repeated=not has_static_bias,
        ),
        energy_call=builder.add_chain(
            "energy", energy_terms.stencils, step_parameters, bias_feature
        )
        if energy_terms
        else None,
        has_static_bias=has_static_bias,
        has_constant_bias=has_constant_bias,
        pair_terms=energy_terms.pair_terms if energy_terms else None,
        last_source_index=max([layer.equation.index, *source_indices]),
        edge=layer.equation.boundary_rule,
        initial=layer.initial,
        dropped_bits=layer.dropped_bits,
    )


def build_kernel_config(
    vector_format: VectorFormat,
    layers: Sequence[LoweredLayer],
    energy_groups: EnergyGroups | None,
    product_bits: int,
    *,
    can_skip_inactive_tiles: bool = True,
) -> KernelConfig:
    """Pack `layers` for kernels of `vector_format`.

    Args:
        vector_format: The lanes of every kernel.
        layers: The layers of the network.
        energy_groups: The groups whose energy is recorded, or None to record none.
        product_bits: The lane width for the products of the energy.
        can_skip_inactive_tiles: False if a cell can keep its x without being settled.
    """
    all_stencils: list[Stencil] = []
    step_stencils: list[Stencil] = []
    for layer in layers:
        all_stencils += [*layer.step.stencils, *layer.bias.stencils]
        step_stencils += layer.step.stencils
        step_stencils += () if _has_static_bias(layer) else layer.bias.stencils
    row_radius, column_radius = compute_radii(
        [offset for stencil in step_stencils for offset in stencil.offsets]
    )
    scratch_radius, _ = compute_radii(
        [offset for stencil in all_stencils for offset in stencil.offsets]
    )
    calls: list[KernelCall] = []
    layer_configs = tuple(
        _build_layer_config(CallBuilder(vector_format, layer, calls), layer, group)
        for layer, group in zip(layers, energy_groups or [None] * len(layers), strict=True)
    )
    has_term_kernels = len(all_stencils) > 2 * len(layers)
    return KernelConfig(
        vector_format=vector_format,
        layers=layer_configs,
        calls=tuple(calls),
        stored_images=_list_stored_images(layers),
        row_radius=row_radius,
        column_radius=column_radius,
        scratch_rows=TILE_ROWS + 2 * scratch_radius,
        partial_sum_bytes=vector_format.partial_sum_bytes if has_term_kernels else 0,
        operation_count=sum(stencil.operation_count for stencil in step_stencils),
        can_skip_inactive_tiles=can_skip_inactive_tiles
        and column_radius <= vector_format.lane_count,
        can_absorb_residuals=vector_format.is_float or any(map(_can_absorb_residuals, layers)),
        product_bits=product_bits if energy_groups else None,
    )
