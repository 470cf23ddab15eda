"""Seeded random designs with small cores, on which the resource estimate is measured."""

import random
from typing import Any

import dtcnn
from dtcnn import Design

KINDS = ("linear", "linear", "narrow", "function", "linear", "layers", "narrow", "function")
"""The kind of design for each seed, cyclically."""

_ROUNDINGS = ("toward-zero", "floor", "half-up", "half-away", "half-even")
_SIZES = ((64, 48), (128, 96), (160, 120), (320, 240), (640, 480))
_ENGINE_SIZES = ((32, 32), (64, 48), (128, 96))
_GENERAL_TEMPLATES = ("median", "gradient-magnitude", "inpainting", "poisson", "local-minimum")

_OPTIONS: tuple[dict[str, Any], ...] = (
    {"hardware": {"bus": "video", "timing": "640x480", "width": 640, "height": 480}},
    {"hardware": {"runtime_size": True}},
    {"fixed": {"datapath": "per-product"}},
    {"hardware": {"pixel_format": "rgb"}},
    {"hardware": {"ports": "bits", "lanes": 16}},
    {"hardware": {"dsp_products": 2}},
    {"fixed": {"coef_digits": 2}},
)


def draw_design(seed: int) -> Design:
    """Return the design of `seed`. It states its frame size, its core and its stage count."""
    rng = random.Random(seed)
    kind = KINDS[seed % len(KINDS)]
    while True:
        try:
            design = _draw_network(rng, kind).replace(steps=None, certify=False)
            design = design.replace(hardware=_draw_hardware(rng, kind))
            if design.hardware.core == "chain":
                design = design.replace(steps=design.hardware.stages)
            approved = dtcnn.approve(design)
        except dtcnn.DtcnnError:
            continue
        is_periodic = any(layer.boundary == "periodic" for layer in approved.network.layers)
        if design.hardware.core == "engine" or not is_periodic:
            return design


def draw_option_design(seed: int) -> Design:
    """Return a chain of two stages with one of the less common keys, which `seed` selects."""
    rng = random.Random(seed)
    option = _OPTIONS[seed % len(_OPTIONS)]
    kind = "narrow" if "ports" in option.get("hardware", {}) else "linear"
    hardware = {"core": "chain", "width": 320, "height": 240, "stages": 2}
    while True:
        try:
            design = _draw_network(rng, kind).replace(steps=2, certify=False, hardware=hardware)
            design = design.replace(**option)
            dtcnn.approve(design)
        except dtcnn.DtcnnError:
            continue
        if design.layers[0].boundary != "periodic":
            return design


def _draw_network(rng: random.Random, kind: str) -> Design:
    if kind == "narrow":
        name = rng.choice([entry.name for entry in dtcnn.templates()][:40])
        return Design(layers=[{"template": name}], input="binary", eta=1)
    frac_bits = rng.randint(3, 11)
    fixed = {
        "frac_bits": frac_bits,
        "coef_frac_bits": rng.randint(2, 9),
        "eta_frac_bits": 8,
        "rounding": rng.choice(_ROUNDINGS),
        "state_bits": rng.choice([None, None, frac_bits + 2, frac_bits + 3]),
        "overflow": rng.choice(["saturate", "saturate", "wrap"]),
    }
    if kind == "function" and rng.random() < 0.3:
        return Design(layers=[{"template": rng.choice(_GENERAL_TEMPLATES)}], fixed=fixed)
    layers = [_draw_layer(rng) for _ in range(2 if kind == "layers" else 1)]
    if kind == "function":
        layers[0] |= {"a": rng.choice([0, 1, 0.4]), "term": [_draw_function_term(rng)]}
    return Design(
        positive=rng.choice(["white", "black"]),
        eta=rng.choice([1, 0.5, 0.25, 0.625, 0.1, 0.3, 0.6]),
        cell_model=rng.choice(["chua-yang"] * 4 + ["full-signal-range"] * 2 + ["sign"]),
        input=rng.choice(["grey"] * 4 + ["binary"]),
        layers=layers,
        fixed=fixed,
    )


def _draw_layer(rng: random.Random) -> dict[str, Any]:
    return {
        "a": _draw_template(rng, rng.choice(["cross", "ring", "dense", "row", "wide", "centre"])),
        "b": _draw_template(rng, rng.choice(["none", "centre", "centre", "ring", "dense"])),
        "z": rng.choice([0, round(rng.uniform(-1, 1), 2)]),
        "initial": rng.choice(["input", "input", 0]),
        "boundary": rng.choice([0, -1, "zero-flux", "zero-flux", "replicate", "periodic"]),
        "mask": rng.random() < 0.1,
    }


def _draw_template(rng: random.Random, shape: str) -> list[list[float]]:
    """Return taps of `shape`, which are decimals or small multiples of a quarter."""
    is_decimal = rng.random() < 0.7

    def draw_tap() -> float:
        return round(rng.uniform(-1, 1.5), 2) if is_decimal else rng.randint(-4, 8) / 4

    centre, edge, corner = draw_tap(), draw_tap(), draw_tap()
    match shape:
        case "none":
            return [[0]]
        case "centre":
            return [[centre]]
        case "row":
            return [[edge, centre, corner]]
        case "cross":
            return [[0, edge, 0], [edge, centre, edge], [0, edge, 0]]
        case "ring":
            return [[corner, edge, corner], [edge, centre, edge], [corner, edge, corner]]
        case "wide":
            taps = [centre, edge, corner, draw_tap(), 0]
            return [[taps[abs(r) + abs(c)] / 4 for c in range(-2, 3)] for r in range(-2, 3)]
        case _:
            return [[draw_tap() for _ in range(3)] for _ in range(3)]


def _draw_function_term(rng: random.Random) -> dict[str, Any]:
    knee = round(rng.uniform(0.05, 0.5), 2)
    height = round(rng.uniform(0.1, 1), 2)
    function = rng.choice(
        [
            {"points": [[-knee, -height], [knee, height]]},
            {"points": [[-2 * knee, 0], [-knee, -height], [knee, height], [2 * knee, 0]]},
            {"points": [[-knee, -height], [0, 0], [knee, 0.3]], "interpolation": "step"},
            {"points": [[-knee, 0], [0, height], [knee, 0]], "multiply": True},
        ]
    )
    source, reference = rng.choice([("y1", "y1")] * 3 + [("input", "input"), ("y1", None)])
    taps = _draw_template(rng, rng.choice(["cross", "cross", "ring"]))
    taps[1][1] = 0
    return {"source": source, "reference": reference, "taps": taps, "function": function}


def _draw_hardware(rng: random.Random, kind: str) -> dict[str, Any]:
    core = rng.choice(["chain", "chain", "engine"])
    memory = rng.choice(["on-chip"] * 3 + ["axi"]) if core == "engine" else "on-chip"
    width, height = rng.choice(_ENGINE_SIZES if core == "engine" else _SIZES)
    is_narrow = kind == "narrow"
    lanes = rng.choice([1, 2, 4, 8] if is_narrow else [1, 1, 1, 2, 4])
    return {
        "core": core,
        "memory": memory,
        "width": width,
        "height": height,
        "lanes": lanes,
        "rows": rng.choice([1, 1, 1, 2]) if lanes > 1 else 1,
        "stages": rng.randint(2, 12) if is_narrow else rng.randint(1, max(2, 5 // lanes)),
        "family": rng.choice(["portable", "portable", "ecp5"]),
        "ports": rng.choice(["pixels"] * 5 + ["raw"]),
    }
