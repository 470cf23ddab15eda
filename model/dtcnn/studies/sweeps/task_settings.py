"""The formats and the step size that a sweep point gives to one design."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

from dtcnn.ir.network import Size
from dtcnn.schema.design import Design, Fixed
from dtcnn.studies.sweeps.defaults import TemplateDefaults
from dtcnn.studies.sweeps.grid import resolve_formats
from dtcnn.theory.certificate import Certificate, check
from dtcnn.theory.quantised_design import QuantisedDesign, quantise_design

_RATIO_DIGITS = 12


@dataclass(frozen=True)
class TaskSettings:
    """A design, or a task of a program, at one point. Each property may raise `InputError`.

    Attributes:
        base_design: The design before `settings` are applied.
        defaults: The sweep's defaults for it.
        settings: The point's value on each axis.
        size: The (width, height) of the point's image.
        is_template_changed: Whether `base_design` has other coefficients or another cell model
            than the design that `defaults` were derived for.
    """

    base_design: Design
    defaults: TemplateDefaults
    settings: dict[str, Any]
    size: Size
    is_template_changed: bool

    @cached_property
    def fixed(self) -> Fixed:
        formats = resolve_formats(self.base_design.fixed, self.settings)
        return Fixed(**{key: formats[key] for key in Fixed.model_fields})

    @cached_property
    def _guaranteed_fixed(self) -> Fixed:
        return self.fixed.replace(
            rounding="toward-zero", overflow="saturate", datapath="exact", seed=0
        )

    @cached_property
    def eta_max(self) -> float | None:
        # eta_max does not depend on the rounding mode, so those points share one certificate.
        design = self.base_design.replace(fixed=self._guaranteed_fixed, eta=1)
        return check(design, self.size).eta_max

    @cached_property
    def _requested_eta(self) -> Fraction | None:
        if ratio := self.settings.get("eta_ratio"):
            # Without rounding, 3/4 of an eta_max of 2/3 would be slightly below 1/2.
            return round(Fraction(ratio) * Fraction(self.eta_max or 0), _RATIO_DIGITS)
        eta: Fraction | None = self.settings.get("eta", self.base_design.eta)
        has_other_digits = self.fixed.coef_digits != self.base_design.fixed.coef_digits
        if not eta and (self.is_template_changed or has_other_digits):
            eta = quantise_design(self.base_design.replace(fixed=self._guaranteed_fixed)).eta
        return eta or self.defaults.get_eta(self.base_design, self.fixed.coef_frac_bits)

    @property
    def skip_reason(self) -> str | None:
        """Why the point has no step size for this design, or None."""
        eta = self._requested_eta
        has_ratio = "eta_ratio" in self.settings
        if has_ratio and not (eta and eta <= 1):
            return "eta would be outside (0, 1]" if self.eta_max else "this template has no eta_max"
        is_derived = has_ratio or not self.settings.get("eta", self.base_design.eta)
        if is_derived and eta and eta * 2**self.fixed.eta_frac_bits < 1:
            return "eta would round down to 0 in eta_frac_bits"
        return None

    @cached_property
    def design(self) -> Design:
        return self.base_design.replace(fixed=self.fixed, eta=self._requested_eta)

    @cached_property
    def quantised(self) -> QuantisedDesign:
        return quantise_design(self.design)

    @property
    def eta(self) -> Fraction:
        """The step size before quantisation."""
        return self._requested_eta or self.quantised.network.eta

    @property
    def state_bits(self) -> int:
        return max(layer.state_bits for layer in self.quantised.network.layers)

    @cached_property
    def certificate(self) -> Certificate:
        return check(self.quantised, self.size)

    @property
    def is_step_safe(self) -> bool:
        """Whether the step size has a guarantee, given `toward-zero`, `saturate` and `exact`."""
        return check(self.design.replace(fixed=self._guaranteed_fixed), self.size).certified
