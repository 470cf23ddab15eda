"""Hypothesis strategies for random designs and images."""

from fractions import Fraction
from typing import get_args

import numpy as np
from hypothesis import strategies as st

from dtcnn.errors import InputError
from dtcnn.fixed_point.rounding import Overflow, Rounding
from dtcnn.ir.equation import CellModel
from dtcnn.ir.quantise import quantise_layers
from dtcnn.schema.design import Design

ROUNDINGS = get_args(Rounding)
OVERFLOWS = get_args(Overflow)
BOUNDARIES = ("fixed", "zero-flux", "periodic")
CELL_MODELS = get_args(CellModel)
SOURCE_IMAGES = ("input", "second-image", "bias")


def numbers(magnitude):
    """Draw integers, dyadic fractions, and decimals that no binary format represents exactly."""
    return st.sampled_from([1, 4, 100]).flatmap(
        lambda denominator: st.integers(-magnitude * denominator, magnitude * denominator).map(
            lambda numerator: Fraction(numerator, denominator)
        )
    )


@st.composite
def templates(draw, max_radius=1, *, rows=True, symmetric=False, magnitude=3):
    """Draw a template. `symmetric` mirrors both axes, so T is symmetric under every boundary."""
    row_radius = draw(st.integers(0, max_radius)) if rows else 0
    column_radius = draw(st.sampled_from([*range(1, max_radius + 1), 0]))
    taps = {}
    for i in range(-row_radius, row_radius + 1):
        for j in range(-column_radius, column_radius + 1):
            mirrored = symmetric and (i > 0 or j > 0)
            taps[i, j] = taps[-abs(i), -abs(j)] if mirrored else draw(numbers(magnitude))
    return [
        [taps[i, j] for j in range(-column_radius, column_radius + 1)]
        for i in range(-row_radius, row_radius + 1)
    ]


@st.composite
def layers(draw, max_radius=1, *, boundaries=BOUNDARIES, rows=True, symmetric=False):
    boundary = draw(st.sampled_from(boundaries))
    return {
        "a": draw(templates(max_radius, rows=rows, symmetric=symmetric)),
        "b": draw(templates(max_radius, rows=rows)),
        "z": draw(numbers(2)),
        "initial": draw(st.just("input") | numbers(1)),
        "boundary": draw(numbers(1)) if boundary == "fixed" else boundary,
    }


@st.composite
def formats(draw, bits=(2, 12), *, roundings=ROUNDINGS, overflows=OVERFLOWS):
    """Draw a `[fixed]` table. `bits` is the range of fractional bits; up to 54 always fit."""
    frac_bits = draw(st.integers(*bits))
    return {
        "frac_bits": frac_bits,
        "coef_frac_bits": draw(st.integers(0, bits[1])),
        "eta_frac_bits": draw(st.integers(*bits)),
        "state_bits": draw(st.none() | st.integers(frac_bits + 2, frac_bits + 5)),
        "rounding": draw(st.sampled_from(roundings)),
        "overflow": draw(st.sampled_from(overflows)),
    }


@st.composite
def designs(
    draw,
    *,
    max_layers=1,
    max_radius=1,
    bits=(2, 12),
    boundaries=BOUNDARIES,
    roundings=ROUNDINGS,
    overflows=OVERFLOWS,
    rows=True,
    symmetric=False,
):
    """Draw a runnable design with an explicit eta, with or without a convergence guarantee."""
    fixed = draw(formats(bits, roundings=roundings, overflows=overflows))
    denominator = 2 ** draw(st.integers(0, fixed["eta_frac_bits"]))
    layer = layers(max_radius, boundaries=boundaries, rows=rows, symmetric=symmetric)
    return Design(
        positive=draw(st.sampled_from(["white", "black"])),
        eta=Fraction(draw(st.integers(1, denominator)), denominator),
        certify=False,
        layer=draw(st.lists(layer, min_size=1, max_size=max_layers)),
        fixed=fixed,
    )


@st.composite
def functions(draw, max_points=4):
    """Draw the `function` of a term."""
    arguments = draw(st.lists(numbers(2), min_size=1, max_size=max_points, unique=True))
    return {
        "points": [[v, draw(numbers(1))] for v in sorted(arguments)],
        "interpolation": draw(st.sampled_from(["linear", "step", "linear", "step-strict"])),
        "multiply": draw(st.booleans()),
    }


@st.composite
def terms(draw, planes, max_radius=1, *, rows=True):
    """Draw a `[[layer.term]]` table that reads the named `planes`."""
    source = draw(st.sampled_from(planes))
    return {
        "source": source,
        "taps": draw(templates(max_radius, rows=rows, symmetric=draw(st.booleans()), magnitude=1)),
        "reference": draw(st.sampled_from([None, source]) | st.sampled_from(planes)),
        "function": draw(functions() | st.none()),
    }


@st.composite
def general_designs(
    draw,
    *,
    max_terms=2,
    cell_models=CELL_MODELS,
    source_images=SOURCE_IMAGES,
    plane_kinds="yx",
    masks=True,
    boundaries=(*BOUNDARIES, "replicate"),
    **options,
):
    """Draw one of `designs(**options)`, with terms, masks and a cell model.

    `design.image_planes` lists the images that it needs; see `frames`.
    """
    base = draw(designs(boundaries=boundaries, **options))
    numbers_from_one = range(1, len(base.layers) + 1)
    planes = [f"{kind}{number}" for kind in plane_kinds for number in numbers_from_one]
    term = terms(
        [*planes, *source_images], options.get("max_radius", 1), rows=options.get("rows", True)
    )
    design = base.replace(
        cell_model=draw(st.sampled_from(cell_models)),
        layers=[
            layer.replace(
                terms=[draw(term) for _ in range(max_terms - draw(st.integers(0, max_terms)))],
                mask=masks and draw(st.booleans()),
            )
            for layer in base.layers
        ],
    )
    try:
        quantise_layers(design)
    except InputError:
        # No range is proved for a state that feeds itself, or the range needs over 64 bits.
        return design.replace(fixed={"state_bits": design.fixed.frac_bits + 5})
    return design


@st.composite
def comparison_designs(draw, *, datapath, roundings=ROUNDINGS, **options):
    """Draw one of `general_designs(**options)` with `datapath`, a seed and maybe `coef_digits`."""
    plane_kinds = "yx" if datapath == "exact" else ""
    design = draw(general_designs(plane_kinds=plane_kinds, roundings=roundings, **options))
    fixed = {"datapath": datapath, "seed": draw(st.integers(0, 2**32 - 1))}
    # Rounding a tap on x up can take away the state's proven range.
    if not any(layer.is_state_read for layer in design.equations):
        fixed["coef_digits"] = draw(st.none() | st.integers(1, 3))
    return design.replace(fixed=fixed)


@st.composite
def frames(draw, design, *args, **options):
    """Draw `images(*args, **options)` of one size, for each plane of `design.image_planes`."""
    image = draw(images(*args, **options))
    height, width = image.shape
    same_size = images(width, height, min_width=width, min_height=height)
    return {"input": image} | {plane: draw(same_size) for plane in design.image_planes[1:]}


@st.composite
def images(draw, max_width=8, max_height=6, *, min_width=1, min_height=1):
    """Draw 8-bit pixels: grey noise, or black and white, which drives sums to their extremes."""
    shape = draw(st.integers(min_height, max_height)), draw(st.integers(min_width, max_width))
    pixels = np.random.default_rng(draw(st.integers(0, 2**32))).integers(0, 256, shape, np.uint8)
    return (pixels >> 7) * np.uint8(255) if draw(st.booleans()) else pixels
