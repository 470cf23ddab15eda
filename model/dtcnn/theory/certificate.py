"""The convergence certificate: whether a design reaches a fixed point in its own arithmetic."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any, get_args

from markupsafe import Markup

from dtcnn.display import render_section, render_table
from dtcnn.fixed_point.pixels import check_size
from dtcnn.io.design_reader import resolve_design
from dtcnn.ir.network import QuantisedLayer, Size
from dtcnn.ir.quantise import quantise_step
from dtcnn.schema.design import Design
from dtcnn.text_files import AnyPath
from dtcnn.theory.group_bounds import GroupAnalysis, analyse_group
from dtcnn.theory.groups import LayerGroup, find_layer_groups
from dtcnn.theory.guarantees import Guarantee, StepSizeBound, report_bound
from dtcnn.theory.quantised_design import QuantisedDesign, quantise_design

_JSON_KEYS = (
    "certified",
    "guarantee",
    "symmetric",
    "eta",
    "lambda_min",
    "eta_max",
    "eta_max_any_size",
    "eta_max_gershgorin",
    "template_class",
    "forfeited",
    "reason",
)


@dataclass(frozen=True)
class LayerCertificate:
    """The certificate of one layer, which is that of its `group`.

    It is valid once the layers upstream of the group have converged. Eigenvalues are computed on
    first use, and `certified` seldom needs them.
    """

    layer: QuantisedLayer
    group: LayerGroup
    size: Size | None
    step: Fraction | None

    @property
    def _one(self) -> int:
        return self.group.tap_scale

    @cached_property
    def _analysis(self) -> GroupAnalysis:
        return analyse_group(self.group, self.size)

    @property
    def _any_size_bound(self) -> StepSizeBound | None:
        return self._analysis.any_size_bound

    @property
    def _bound(self) -> StepSizeBound | None:
        return self._analysis.bound

    @cached_property
    def is_eta_safe(self) -> bool:
        """Whether eta is within the bound, whatever the rounding, datapath and overflow."""
        step = self.step
        if step is None:
            return False
        if self.symmetric and self._analysis.gershgorin_bound.is_safe_eta(step):
            return True
        if self._any_size_bound and self._any_size_bound.is_safe_eta(step):
            return True
        return self._bound is not None and self._bound.is_safe_eta(step)

    @property
    def symmetric(self) -> bool:
        """Whether T is symmetric, so that the group has an energy."""
        return self._analysis.symmetric

    @property
    def layer_numbers(self) -> list[int]:
        """The layers of the group, counted from 1."""
        return [index + 1 for index in self.group.layer_indices]

    @property
    def energy_weight(self) -> int | None:
        """The factor of this layer's share in its group's energy: 1 if T is symmetric.

        It is None unless one factor for each layer makes T symmetric.
        """
        weights = self._analysis.energy_weights
        return weights[self.group.layer_indices.index(self.layer.index)] if weights else None

    @property
    def template_class(self) -> Guarantee | None:
        """The guarantee that the template allows, whether or not the design keeps it."""
        if self.symmetric and not self.group.has_sign_output:
            return "symmetric"
        return self._bound.guarantee if self._bound and self._bound.has_safe_eta else None

    @cached_property
    def certified(self) -> bool:
        wraps = any(layer.wraps for layer in self.group.layers)
        return self.layer.fixed.only_shortens_moves and not wraps and self.is_eta_safe

    @property
    def guarantee(self) -> Guarantee | None:
        return self.template_class if self.certified else None

    @property
    def forfeited(self) -> bool:
        return not self.certified and self.step is not None and self.template_class is not None

    @property
    def eta(self) -> float | None:
        return None if self.step is None else float(self.step)

    @property
    def lambda_min(self) -> float | None:
        return report_bound(self._bound, self._one).lambda_min

    @property
    def beta(self) -> float | None:
        """Under the "symmetric" guarantee, W falls by at least beta |dy|^2 at every step."""
        if self.guarantee != "symmetric" or self._bound is None or self.step is None:
            return None
        return float(self._bound.compute_beta(self.step))

    @property
    def method(self) -> str | None:
        """The method by which `eta_max` was computed."""
        return self._bound.method if self._bound else None

    @property
    def eta_max(self) -> float | None:
        return report_bound(self._bound, self._one).eta_max

    @property
    def eta_max_any_size(self) -> float | None:
        return report_bound(self._any_size_bound, self._one).eta_max

    @property
    def eta_max_gershgorin(self) -> float | None:
        bound = self._analysis.gershgorin_bound
        return None if self.lambda_min is None or not bound.has_safe_eta else float(bound.eta_max)

    @property
    def reason(self) -> str:
        size_text = f"at {self.size[0]}x{self.size[1]}" if self.size else "at every size"
        if self.certified:
            return f"T is {self.guarantee} and eta = {self.eta:g} is safe {size_text}"
        if feature := self.group.unsupported_feature:
            return f"no guarantee: the certificate does not apply to {feature}"
        if self._bound is None or not self._bound.has_safe_eta:
            hint = "set eta, then run" if self.step is None else "run"
            return (
                f"no guarantee: {self._describe_missing_class()} {size_text};"
                f" {hint} it to see whether it converges on your images"
            )
        failures = []
        if self.step is None:
            failures.append(f"eta has no default here; {self._suggest_eta(self._bound)}")
        elif self.group.has_sign_output and not self.is_eta_safe:
            failures.append(f'with cell_model = "sign", eta must be 1, not {self.eta:g}')
        elif not self.is_eta_safe:
            relation = "above" if self._bound.is_safe_eta(self._bound.eta_max) else "not below"
            failures.append(
                f"eta = {self.eta:g} is {relation} eta_max = {self.eta_max:.6g} {size_text};"
                f" {self._suggest_eta(self._bound)}"
            )
        if (rounding := self.layer.fixed.rounding) != "toward-zero":
            effect = "keep x moving forever" if rounding == "stochastic" else "cause limit cycles"
            failures.append(f'rounding = "{rounding}" can {effect}; use "toward-zero"')
        if self.layer.fixed.rounds_products:
            failures.append('datapath = "per-product" can cause limit cycles; use "exact"')
        if layer := next((layer for layer in self.group.layers if layer.wraps), None):
            failures.append(
                f'overflow = "wrap" can act with state_bits = {layer.state_bits};'
                f' use "saturate" or {layer.unclamped_range.bits} bits'
            )
        return "; ".join(failures)

    def _describe_missing_class(self) -> str:
        """Return the condition that T fails, for a group with no `template_class`."""
        if self.group.has_sign_output and self._bound:
            lambda_min = float(self._bound.lower_bound)
            return f'cell_model = "sign" needs lambda_min >= 0, and its bound is {lambda_min:.6g}'
        if self.group.has_sign_output:
            return 'cell_model = "sign" needs a symmetric T, and T is not symmetric'
        if self.group.has_function_terms:
            return "a function of a difference needs a symmetric T, and T is not symmetric"
        if len(self.group.layers) > 1:
            numbers = ", ".join(map(str, self.layer_numbers))
            return f"the block matrix T of layers {numbers} is not symmetric or symmetrisable"
        subject = 'with boundary = "replicate", T' if self.layer.boundary == "replicate" else "T"
        return f"{subject} is not symmetric, symmetrisable, feed-forward or contractive"

    def _suggest_eta(self, bound: StepSizeBound) -> str:
        scale = 1 << self.layer.fixed.eta_frac_bits
        h = math.floor(bound.eta_max * scale)
        if h and not bound.is_safe_eta(Fraction(h, scale)):
            h -= 1
        if h == 0:
            return "raise eta_frac_bits and set eta below eta_max"
        # Three significant digits, rounded down, so that the suggested value is safe as typed.
        digits = 10 ** (2 - math.floor(math.log10(h / scale)))
        suggested_eta = Fraction(h * digits // scale, digits)
        return (
            f"set eta = {float(suggested_eta) if suggested_eta * scale >= 1 else h / scale} or less"
        )

    def to_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in (*_JSON_KEYS, "beta", "method", "layer_numbers")}


def _compute_minimum(values: Iterable[float | None]) -> float | None:
    value_list = list(values)
    return None if None in value_list else min(value for value in value_list if value is not None)


@dataclass(frozen=True, repr=False)
class Certificate:
    """The certificate of a design. Each bound is the minimum over its layers, or None."""

    layers: tuple[LayerCertificate, ...]

    @property
    def size(self) -> Size | None:
        """Width and height; None for a certificate that holds at every size."""
        return self.layers[0].size

    @property
    def certified(self) -> bool:
        """Whether every run reaches a fixed point, from any state and on any input."""
        return all(layer.certified for layer in self.layers)

    @property
    def guarantee(self) -> Guarantee | None:
        """The theorem that certifies the design, or None."""
        return self.template_class if self.certified else None

    @property
    def template_class(self) -> Guarantee | None:
        classes = [layer.template_class for layer in self.layers]
        return None if None in classes else max(classes, key=get_args(Guarantee).index)

    @property
    def forfeited(self) -> bool:
        """Whether the step or the arithmetic loses a guarantee that a template allows."""
        return any(layer.forfeited for layer in self.layers)

    @property
    def symmetric(self) -> bool:
        return all(layer.symmetric for layer in self.layers)

    @property
    def eta(self) -> float | None:
        """The quantised step; None where the design states none and has no default."""
        return self.layers[0].eta

    @property
    def lambda_min(self) -> float | None:
        """The minimum eigenvalue of T, if the guarantee depends on it."""
        return _compute_minimum(layer.lambda_min for layer in self.layers)

    @property
    def eta_max(self) -> float | None:
        return _compute_minimum(layer.eta_max for layer in self.layers)

    @property
    def eta_max_any_size(self) -> float | None:
        return _compute_minimum(layer.eta_max_any_size for layer in self.layers)

    @property
    def eta_max_gershgorin(self) -> float | None:
        return _compute_minimum(layer.eta_max_gershgorin for layer in self.layers)

    @property
    def reason(self) -> str:
        """One line that explains the result and, if it is not certified, which key to change."""
        if len(self.layers) == 1:
            return self.layers[0].reason
        if self.certified:
            classes = ", ".join(str(layer.guarantee) for layer in self.layers)
            return f"eta = {self.eta:g} is safe in every layer ({classes})"
        layer_number, worst_layer = min(
            (
                (layer_number, layer)
                for layer_number, layer in enumerate(self.layers, 1)
                if not layer.certified
            ),
            key=lambda item: (not item[1].forfeited, item[1].eta_max or 0),
        )
        return f"layer {layer_number}: {worst_layer.reason}"

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON object of the `check` command."""
        return {key: getattr(self, key) for key in _JSON_KEYS} | {
            "size": list(self.size) if self.size else None,
            "layers": [layer.to_dict() for layer in self.layers],
        }

    def __repr__(self) -> str:
        keys = ("certified", "guarantee", "eta", "eta_max", "size")
        return f"Certificate({', '.join(f'{key}={getattr(self, key)!r}' for key in keys)})"

    def _repr_html_(self) -> Markup:
        rows = ((key, getattr(self, key)) for key in (*_JSON_KEYS, "size"))
        return render_section(
            "Certified" if self.certified else "Not certified", render_table(rows)
        )


def check(design: Design | QuantisedDesign | AnyPath, size: Size | None = None) -> Certificate:
    """Return the convergence certificate of `design`.

    Args:
        design: The network, with the number formats in which it is certified.
        size: The width and height of the array in cells, or None for every size.
    """
    design = resolve_design(design)
    if size is not None:
        size = int(size[0]), int(size[1])
        check_size(*size)
    quantised = quantise_design(design)
    bits = quantised.design.fixed.eta_frac_bits
    eta = quantised.eta
    if eta and quantised.design.eta is None and eta * 2**bits < 1:
        # A default that rounds to 0 is not an input error; `reason` names the keys to change.
        eta = None
    step = Fraction(quantise_step(eta, bits), 1 << bits) if eta else None
    return _build_certificate(quantised.layers, size, step)


# A certificate keeps its eigenvalues, which can take seconds to compute.
@lru_cache(maxsize=256)
def _build_certificate(
    layers: tuple[QuantisedLayer, ...], size: Size | None, step: Fraction | None
) -> Certificate:
    groups = {index: group for group in find_layer_groups(layers) for index in group.layer_indices}
    return Certificate(
        tuple(LayerCertificate(layer, groups[layer.index], size, step) for layer in layers)
    )
