"""Validation before hardware generation. Every generator takes the resulting `Approved`."""

import logging
from dataclasses import dataclass
from functools import cached_property, lru_cache

from dtcnn.errors import CheckError, InputError, Keyword
from dtcnn.fixed_point.pixels import MAX_FLOAT_PIXEL_FRAC_BITS, check_size
from dtcnn.io.design_reader import resolve_design
from dtcnn.ir.network import Network, Size
from dtcnn.layers.reduction.result import Reduction
from dtcnn.schema.design import Design
from dtcnn.schema.recoder import Recoder
from dtcnn.schema.video_timing import Raster
from dtcnn.text_files import AnyPath
from dtcnn.theory.certificate import Certificate, check
from dtcnn.theory.quantised_design import QuantisedDesign, quantise_design, require_step_count


@dataclass(frozen=True)
class Approved:
    """A design that passed validation and certification for frames of `size` (width, height)."""

    design: Design
    """The design after any reduction, which is also the reference for verification."""
    network: Network
    size: Size
    certificate: Certificate
    recoder: Recoder | None = None
    """The lookup table that the core applies to the last layer's output."""
    reduction: Reduction | None = None
    """The result of the reduction check, for a design with a `[reduce]` table."""

    @cached_property
    def quantised(self) -> QuantisedDesign:
        """`design` with `network`, which `simulate`, `check` and `approve` use as it is."""
        return QuantisedDesign.from_network(self.design, self.network)

    @property
    def raster(self) -> Raster | None:
        """The timing of the native video ports, or None for AXI4-Stream ports."""
        hardware = self.design.hardware
        blanking = hardware.blanking
        return Raster(*self.size, blanking) if blanking and hardware.bus == "video" else None


def resolve_frame_size(design: Design, image_size: Size | None) -> Size:
    """Return (width, height) from `design.hardware`, with unset values from `image_size`."""
    image_width, image_height = image_size or (None, None)
    stated_width, stated_height = design.hardware.frame_size
    width = stated_width or image_width
    height = stated_height or image_height
    if width is None or height is None:
        raise InputError(
            t"the frame size is unknown; pass {Keyword('size')}, or set width and height under"
            t" [hardware]"
        )
    check_size(width, height)
    return width, height


def approve(design: Design | QuantisedDesign | AnyPath, image_size: Size | None = None) -> Approved:
    """Validate, reduce, certify and quantise `design` for hardware generation.

    `image_size` is the (width, height) in pixels that applies where `design.hardware` sets none.
    Raises `InputError` if a required key is missing, and `CheckError` if the reduction is rejected
    or, with `design.certify`, the convergence guarantee is lost.
    """
    design = resolve_design(design)
    quantised = quantise_design(design)
    design = quantised.design
    # Raise on stochastic rounding first, since certify = false would not help.
    _ = design.number_formats.deterministic_rounding
    _validate_ports(design)
    size = resolve_frame_size(design, image_size)
    quantised.require_runnable(on_pixels=design.hardware.ports != "raw")
    require_step_count(design)
    reduction = _check_reduction(quantised, size[0]) if design.reduce else None
    if reduction:
        if reduction.applies and not reduction.approved:
            raise CheckError(f"the reduction is rejected: {reduction.reason}")
        design = reduction.design or design.replace(reduce=None)
        quantised = quantise_design(design)
    # With a run-time frame size, the certificate must hold for every size.
    certificate = check(quantised, None if design.hardware.runtime_size else size)
    if certificate.forfeited and design.certify:
        raise CheckError(f"{certificate.reason}; to generate it anyway, set certify = false")
    return Approved(design, quantised.network, size, certificate, design.recoder, reduction)


def _validate_ports(design: Design) -> None:
    hardware = design.hardware
    if hardware.bus == "video" and hardware.timing is None:
        raise InputError(
            'bus = "video" needs timing under [hardware]: a mode such as "720p60", or a table of'
            " h_front, h_sync, h_back, v_front, v_sync and v_back"
        )
    frac_bits = design.fixed.frac_bits
    if hardware.pixel_bits not in (8, 16) and frac_bits > MAX_FLOAT_PIXEL_FRAC_BITS:
        raise InputError(
            f"pixel_bits = {hardware.pixel_bits} needs frac_bits of at most"
            f" {MAX_FLOAT_PIXEL_FRAC_BITS}, not {frac_bits}"
        )


@lru_cache(maxsize=32)
def _check_reduction(quantised: QuantisedDesign, width: int) -> Reduction:
    from dtcnn.layers.reduction.driver import reduce

    # Raise on a missing eta, for which the reduction check would substitute a default.
    _ = quantised.network
    reduction = reduce(quantised.design, width=width)
    if not reduction.applies:
        logging.getLogger(__name__).warning("dtcnn: %s; building it unreduced", reduction.reason)
    elif reduction.approved and reduction.preserve == "mosaic":
        logging.getLogger(__name__).warning("dtcnn: in the reduced core, %s", reduction.reason)
    return reduction
