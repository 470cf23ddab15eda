"""The random design of each seed: its formats, its step size and its hardware options."""

import random
from fractions import Fraction
from typing import Any, get_args

from dtcnn.errors import InputError
from dtcnn.fixed_point.rounding import Overflow, Rounding
from dtcnn.ir.equation import CellModel, list_image_planes
from dtcnn.ir.quantise import quantise_layers
from dtcnn.limits import MAX_FRAC_BITS
from dtcnn.schema.design import Design
from dtcnn.schema.hardware import BIT_LANES, LANES, ROWS, Family
from dtcnn.theory.certificate import check
from dtcnn_sim.campaign.layers import LayerGenerator

_MAX_PRODUCTS = 250
"""Taps times lanes times stages. It limits the simulation of a design to seconds."""
_GENERAL_PROBABILITY = 0.6
_PROGRAMMABLE_PROBABILITY = 0.7
_ENGINE_PROBABILITY = 0.3
_MANY_ROWS_PROBABILITY = 0.3
_PER_PRODUCT_PROBABILITY = 0.4
_DSP_PROBABILITY = 0.25
_BINARY_PROBABILITY = 0.35
"""The share of designs with binary input, integer taps and eta = 1, which are mostly narrow."""


def create_random_design(seed: int, chains_only: bool = False) -> Design:
    """Return the design of `seed`. With `chains_only` it is a chain with fixed templates."""
    rng = random.Random(seed)
    # A third of the designs meet the theorem's conditions, so that the energy is checked too.
    is_certified = rng.random() < 1 / 3
    fixed = _draw_formats(rng, is_certified)
    lanes = rng.choice(LANES)
    stages = rng.randint(1, 3)
    layer_count = rng.choice([1, 1, 2, 2, 3])
    is_general = rng.random() < _GENERAL_PROBABILITY
    template_count = 4 if is_general else 2
    max_taps = max(_MAX_PRODUCTS // (template_count * lanes * stages * layer_count), 3)
    is_engine = not chains_only and random.Random(f"engine {seed}").random() < _ENGINE_PROBABILITY
    is_binary = random.Random(f"binary {seed}").random() < _BINARY_PROBABILITY
    may_be_programmable = not (chains_only or is_general or is_engine or is_binary)
    is_programmable = may_be_programmable and rng.random() < _PROGRAMMABLE_PROBABILITY
    # A programmable core has a multiplier for every tap, whether or not it is zero.
    max_radius = 1 + (lanes == 1) if is_programmable else 3
    generator = LayerGenerator(
        rng, fixed["coef_frac_bits"], max_taps, max_radius, is_certified, is_engine, is_binary
    )
    if is_programmable:
        stages = 1
        layer_count = min(layer_count, 2)
    layers = [generator.draw_standard_layer() for _ in range(layer_count)]
    cell_model: CellModel = rng.choice(get_args(CellModel)) if is_general else "chua-yang"
    if is_general:
        generator.add_general_features(layers, cell_model)
    scale = 1 << fixed["eta_frac_bits"]
    eta = Fraction(rng.choice([1, scale, *(rng.randint(1, scale) for _ in range(4))]), scale)
    design = Design(
        name=f"campaign{seed}",
        positive=rng.choice(["white", "black"]),
        input="binary" if is_binary else rng.choice(["grey"] * 5 + ["binary"]),
        cell_model=cell_model,
        eta=1 if is_binary or (is_certified and cell_model == "sign") else eta,
        certify=is_certified,
        layers=layers,
        fixed=fixed,
        recoder=_draw_recoder(rng) if rng.random() < 0.1 else None,
        hardware={
            "width": lanes * rng.randint(-(-7 // lanes), 6 + 8 // lanes),
            "height": rng.randint(1, 9),
            "stages": stages,
            "lanes": lanes,
            "rows": rng.randint(1, min(lanes, 2)),
            "family": rng.choice(get_args(Family)),
            "ports": rng.choice(["pixels", "pixels", "raw"]),
            "tlast": rng.choice(["line", "line", "frame"]),
            "runtime_size": rng.random() < 0.25,
        },
    )
    design = _draw_arithmetic(random.Random(f"arithmetic {seed}"), design)
    design = _bound_states(rng, design)
    if is_certified:
        design = lower_step_size(design)
    design = _draw_parallelism(random.Random(f"parallelism {seed}"), design, is_binary)
    if is_engine:
        return _make_engine(rng, design)
    return _make_programmable(rng, design) if is_programmable else design


def _draw_arithmetic(rng: random.Random, design: Design) -> Design:
    """Return `design`, possibly with `coef_digits`, rounded products and constants on DSPs."""
    fixed = draw_comparison_formats(rng, design.certify)
    if not all(term.is_static for layer in design.layers for term in layer.terms):
        fixed["datapath"] = "exact"
    dsp_products = rng.randint(1, 4) if rng.random() < _DSP_PROBABILITY else None
    return design.replace(fixed=fixed, hardware={"dsp_products": dsp_products})


def draw_comparison_formats(rng: random.Random, is_certified: bool) -> dict[str, Any]:
    """Return `coef_digits`, and a `datapath` that keeps the guarantee if `is_certified`."""
    rounds_products = not is_certified and rng.random() < _PER_PRODUCT_PROBABILITY
    return {
        "coef_digits": rng.choice([None] * 9 + [1, 2, 3]),
        "datapath": "per-product" if rounds_products else "exact",
    }


def _draw_parallelism(rng: random.Random, design: Design, is_binary: bool) -> Design:
    """Return `design`, possibly with bit ports, and with more than two rows at once."""
    hardware = design.hardware
    if design.input == "binary" and "bias" not in design.image_planes and rng.random() < 0.5:
        # More lanes than the layers were drawn for slow the simulation, unless they are narrow.
        is_small = is_binary and len(design.layers) == 1
        lanes = rng.choice(BIT_LANES) if is_small else BIT_LANES[0]
        hardware = hardware.replace(ports="bits", lanes=lanes, width=lanes * rng.randint(1, 5))
    if rng.random() < _MANY_ROWS_PROBABILITY:
        hardware = hardware.replace(rows=min(hardware.lanes, rng.choice(ROWS[2:])))
    return design.replace(hardware=hardware)


def _bound_states(rng: random.Random, design: Design) -> Design:
    """Return `design`, with `state_bits` if a state that its terms read has no usable range."""
    try:
        quantise_layers(design)
    except InputError:
        return design.replace(fixed={"state_bits": design.fixed.frac_bits + rng.randint(2, 5)})
    return design


def lower_step_size(design: Design) -> Design:
    """Return `design` with eta halved until it is certified, or else with `certify = false`."""
    while not (certificate := check(design)).certified:
        eta_frac_bits = design.fixed.eta_frac_bits + 1
        has_bound = certificate.eta_max is not None and design.cell_model != "sign"
        if not has_bound or not design.eta or eta_frac_bits > MAX_FRAC_BITS:
            return design.replace(certify=False)
        design = design.replace(eta=design.eta / 2, fixed={"eta_frac_bits": eta_frac_bits})
    return design


def _make_programmable(rng: random.Random, design: Design) -> Design:
    """Return `design` on a programmable core, if one can hold it and simulates quickly."""
    fixed = design.fixed
    hardware = design.hardware
    templates = [taps.rows for equation in design.equations for taps in equation.stencils]
    row_count = max(map(len, templates))
    column_count = max(len(template[0]) for template in templates)
    product_count = (
        row_count * column_count * len(templates) * hardware.lanes * (hardware.stages or 1)
    )
    # The model of an ECP5 multiplier has a port for each bit, which is slow on Icarus.
    cost_per_product = 4 if hardware.family == "ecp5" else 1
    if (
        product_count * cost_per_product > _MAX_PRODUCTS
        or row_count // 2 > (hardware.height or 0)
        or max(fixed.frac_bits, fixed.coef_frac_bits, fixed.eta_frac_bits) > 28
        or (row_count > 1 and any(layer.boundary == "periodic" for layer in design.layers))
        or any(equation.boundary == "replicate" for equation in design.equations)
    ):
        return design
    hardware_keys = {
        "programmable": True,
        "template_rows": row_count,
        "template_columns": column_count,
        "tap_bits": rng.choice([None, fixed.coef_frac_bits + 3]),
        "dsp_products": rng.choice([None, None, rng.randint(0, row_count * column_count)]),
    }
    cell_model = design.cell_model if design.certify else rng.choice(get_args(CellModel))
    return design.replace(hardware=hardware_keys, cell_model=cell_model)


def _make_engine(rng: random.Random, design: Design) -> Design:
    plane_count = len(design.layers) + len(list_image_planes(design.equations))
    max_word_bits = design.hardware.lanes * plane_count * (design.fixed.frac_bits + 9)
    is_periodic = any(layer.boundary == "periodic" for layer in design.layers)
    hardware = {
        "core": "engine",
        "rows": 1 if is_periodic else design.hardware.rows,
        "memory": rng.choice(["on-chip", "axi" if max_word_bits <= 1024 else "on-chip"]),
        "memory_base": rng.choice([0, 0x1000, 0xFFFF_F000]),
    }
    step_limit = {rng.choice(["steps", "max_steps", "max_steps"]): rng.randint(1, 9)}
    return design.replace(hardware=hardware, **step_limit)


def _draw_formats(rng: random.Random, is_certified: bool) -> dict[str, Any]:
    def draw_bit_count() -> int:
        return rng.randint(0, 10) if rng.random() < 0.8 else rng.randint(11, 36)

    frac_bits = draw_bit_count()
    return {
        "frac_bits": frac_bits,
        "coef_frac_bits": draw_bit_count(),
        "eta_frac_bits": draw_bit_count(),
        "state_bits": rng.choice([None, frac_bits + rng.randint(2, 5)]),
        "rounding": "toward-zero" if is_certified else rng.choice(get_args(Rounding)),
        "overflow": "saturate" if is_certified else rng.choice(get_args(Overflow)),
    }


def _draw_recoder(rng: random.Random) -> dict[str, Any]:
    window = rng.randint(1, 4)
    table = "".join(rng.choices("+-", k=1 << window))
    lead_in = "".join(rng.choices("+-", k=window - 1))
    return {"window": window, "table": table, "lead_in": lead_in}
