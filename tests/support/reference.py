"""The arithmetic written directly from its definition, in plain integers and fractions.

It shares no code with the product, which is compared against it.
"""

import math
from fractions import Fraction
from functools import cache
from itertools import pairwise

HALF = Fraction(1, 2)
ROUND = {
    "toward-zero": math.trunc,
    "floor": math.floor,
    "half-up": lambda v: math.floor(v + HALF),
    "half-away": lambda v: math.floor(v + HALF) if v >= 0 else math.ceil(v - HALF),
    "half-even": round,
}


def quantise_nearest(value, bits):
    return ROUND["half-away"](Fraction(value) * 2**bits)


@cache
def list_nearest_sums(value, digit_count):
    """Return sums of at most `digit_count` signed powers of two, with the nearest to `value`."""
    if not digit_count or not value:
        return {0}
    sign = 1 if value > 0 else -1
    upper_power = 2 ** math.floor(abs(value)).bit_length()
    return {0} | {
        digit + rest
        for digit in (sign * upper_power, sign * (upper_power // 2))
        for rest in list_nearest_sums(value - digit, digit_count - 1)
    }


def quantise_coefficient(value, bits, digit_count=None):
    if digit_count is None:
        return quantise_nearest(value, bits)
    scaled = Fraction(value) * 2**bits
    return min(list_nearest_sums(scaled, digit_count), key=lambda n: (abs(n - scaled), -abs(n)))


def draw_fraction(*words):
    """Return the random fraction of a seed, layer, step, row, rounding index and column."""
    state = 0
    for word in words:
        state = (state + word + 0x9E3779B9) % 2**32
        for shift, factor in (16, 0x7FEB352D), (15, 0x846CA68B), (16, 1):
            state = (state ^ (state >> shift)) * factor % 2**32
    return Fraction(state, 2**32)


def build_rounder(design, index, planes):
    """Return R(value, row, column, rounding index) of the layer at `index` in the step."""
    fixed = design.fixed
    if fixed.rounding != "stochastic":
        return lambda value, *_: ROUND[fixed.rounding](value)
    return lambda value, i, j, rounding_index: math.floor(
        value + draw_fraction(fixed.seed, index, planes["step"], i, rounding_index, j)
    )


def list_extreme_rounders(design, index, planes):
    """Return the rounders that bound every outcome of a step."""
    if design.fixed.rounding != "stochastic":
        return [build_rounder(design, index, planes)]
    return [lambda value, *_: math.floor(value), lambda value, *_: math.ceil(value)]


def clip(value, low, high):
    return max(low, min(high, value))


def read_neighbour(grid, i, j, boundary, frac_bits):
    height = len(grid)
    width = len(grid[0])
    if boundary == "periodic":
        return grid[i % height][j % width]
    if boundary == "replicate":
        return grid[clip(i, 0, height - 1)][clip(j, 0, width - 1)]
    if boundary == "zero-flux":
        i = i % (2 * height)
        j = j % (2 * width)
        return grid[min(i, 2 * height - 1 - i)][min(j, 2 * width - 1 - j)]
    return (
        grid[i][j] if 0 <= i < height and 0 <= j < width else quantise_nearest(boundary, frac_bits)
    )


def interpolate(points, v):
    """Return f(v) on straight lines between `points`, and constant outside them."""
    for (v0, f0), (v1, f1) in pairwise(points):
        if v0 <= v <= v1:
            return f0 + (f1 - f0) * (v - v0) / (v1 - v0)
    return points[0][1] if v < points[0][0] else points[-1][1]


@cache
def build_phi(weight, function, frac_bits, coef_frac_bits, coef_digits=None):
    """Return phi of one tap, from a raw v to units of 2^-(F+C). `function` may be None."""
    if function is None:
        tap = quantise_coefficient(weight, coef_frac_bits, coef_digits)
        return lambda v: tap * v
    one = 2**frac_bits
    points = function.points
    limits = [quantise_nearest(v, frac_bits) for v, _ in points]
    levels = [quantise_coefficient(weight * f, coef_frac_bits, coef_digits) for _, f in points]
    anchor = quantise_coefficient(weight * interpolate(points, 0), coef_frac_bits, coef_digits)
    slopes = [
        quantise_coefficient(weight * (f1 - f0) / (v1 - v0), coef_frac_bits, coef_digits)
        for (v0, f0), (v1, f1) in pairwise(points)
    ]

    def evaluate_phi(v):
        if function.interpolation == "linear":
            phi = anchor * one + sum(
                slope * (clip(v, low, high) - clip(0, low, high))
                for slope, (low, high) in zip(slopes, pairwise(limits), strict=True)
            )
        else:
            matches = [
                level
                for limit, level in zip(limits, levels, strict=True)
                if v < limit or (v == limit and function.interpolation == "step")
            ]
            phi = (matches[0] if matches else levels[-1]) * one
        return math.trunc(Fraction(phi * v, one)) if function.multiply else phi

    return evaluate_phi


def correlate(template, grid, boundary, fixed, reference=None, function=None):
    """Sum phi(`grid` at the neighbour - `reference` at the cell) over the taps of `template`."""
    row_radius = len(template) // 2
    column_radius = len(template[0]) // 2
    bits = fixed.frac_bits, fixed.coef_frac_bits, fixed.coef_digits
    taps = [
        (k - row_radius, m - column_radius, build_phi(tap, function, *bits))
        for k, row in enumerate(template)
        for m, tap in enumerate(row)
        if tap
    ]

    def sum_taps(i, j):
        centre = 0 if reference is None else reference[i][j]
        return sum(
            phi(read_neighbour(grid, i + k, j + m, boundary, fixed.frac_bits) - centre)
            for k, m, phi in taps
        )

    return [[sum_taps(i, j) for j in range(len(grid[0]))] for i in range(len(grid))]


def sum_rounded_products(template, grid, boundary, fixed, rounder):
    """Correlate `template` with `grid`, rounding each product to F bits by `rounder`."""
    scale = 2**fixed.coef_frac_bits
    taps = [
        (k - len(template) // 2, m - len(row) // 2, raw_tap)
        for k, row in enumerate(template)
        for m, tap in enumerate(row)
        if (raw_tap := quantise_coefficient(tap, fixed.coef_frac_bits, fixed.coef_digits))
    ]

    def sum_taps(i, j):
        products = [
            Fraction(tap * read_neighbour(grid, i + k, j + m, boundary, fixed.frac_bits), scale)
            for k, m, tap in taps
        ]
        return scale * sum(rounder(value, i, j, number) for number, value in enumerate(products, 1))

    return [[sum_taps(i, j) for j in range(len(grid[0]))] for i in range(len(grid))]


def map_cells(function, *grids):
    return [list(map(function, *rows, strict=True)) for rows in zip(*grids, strict=True)]


def clip_outputs(x, fixed):
    one = 2**fixed.frac_bits
    return map_cells(lambda v: clip(v, -one, one), x)


def compute_outputs(design, x):
    """y of one layer, under the design's cell model."""
    if design.cell_model == "sign":
        return map_cells(lambda v: (1 if v >= 0 else -1) * 2**design.fixed.frac_bits, x)
    return clip_outputs(x, design.fixed)


def is_static(term):
    return {term.source, term.reference} <= {"input", "second-image", "bias", None}


def sum_terms(layer, linear_sums, terms, planes, fixed):
    """Return `linear_sums` plus each of `terms`, which read `planes` by name."""
    sums = [
        correlate(
            term.taps,
            planes[term.source],
            layer.boundary,
            fixed,
            planes[term.reference] if term.reference else None,
            term.function,
        )
        for term in terms
    ]
    return map_cells(lambda *addends: sum(addends), linear_sums, *sums)


def compute_bias(layer, u, fixed, planes=None):
    """g = B*u + z + the static terms, which need `planes`."""
    z = quantise_coefficient(layer.z, fixed.coef_frac_bits, fixed.coef_digits) * 2**fixed.frac_bits
    control = correlate(layer.b, u, layer.boundary, fixed)
    sums = sum_terms(layer, control, filter(is_static, layer.terms), planes, fixed)
    return map_cells(lambda s: quantise_nearest(Fraction(s + z, 2**fixed.coef_frac_bits), 0), sums)


def name_planes(design, states, u, second_image=None, bias=None, mask=None, step=0):
    """Return `step`, and every plane by its name in a design file. `states` holds each x."""
    planes = {"input": u, "second-image": second_image, "bias": bias, "mask": mask, "step": step}
    for number, x in enumerate(states, 1):
        planes |= {f"x{number}": x, f"y{number}": compute_outputs(design, x)}
    return planes


def compute_targets(design, index, planes, rounder=None):
    """A*y + the other terms + g of the layer at `index`, in units of 2^-(F+C)."""
    layer = design.layers[index]
    fixed = design.fixed
    g = compute_bias(layer, planes[f"y{index}" if index else "input"], fixed, planes)
    operands = layer.a, planes[f"y{index + 1}"], layer.boundary, fixed
    if fixed.datapath == "per-product":
        feedback = sum_rounded_products(*operands, rounder or build_rounder(design, index, planes))
    else:
        feedback = correlate(*operands)
    terms = [term for term in layer.terms if not is_static(term)]
    sums = sum_terms(layer, feedback, terms, planes, fixed)
    return map_cells(lambda total, bias: total + bias * 2**fixed.coef_frac_bits, sums, g)


def map_moving_cells(design, index, planes, function, frozen_function, rounder=None):
    """Map `function`(x, target, dx) over cells that move, and `frozen_function`(x) elsewhere."""
    fixed = design.fixed
    rounder = rounder or build_rounder(design, index, planes)
    eta = Fraction(math.floor(design.eta * 2**fixed.eta_frac_bits), 2**fixed.eta_frac_bits)
    x = planes[f"x{index + 1}"]
    targets = compute_targets(design, index, planes, rounder)

    def map_cell(i, j):
        if design.layers[index].mask and planes["mask"][i][j] <= 0:
            return frozen_function(x[i][j])
        residual = Fraction(targets[i][j], 2**fixed.coef_frac_bits) - x[i][j]
        return function(x[i][j], targets[i][j], rounder(eta * residual, i, j, 0))

    return [[map_cell(i, j) for j in range(len(x[0]))] for i in range(len(x))]


def step_layer(design, index, planes):
    """x' of the layer at `index`."""
    fixed = design.fixed

    def step_cell(state, _, increment):
        next_state = state + increment
        if design.cell_model == "full-signal-range":
            return clip(next_state, -(2**fixed.frac_bits), 2**fixed.frac_bits)
        if fixed.state_bits is None:
            return next_state
        half_range = 2 ** (fixed.state_bits - 1)
        if fixed.overflow == "wrap":
            return (next_state + half_range) % (2 * half_range) - half_range
        return clip(next_state, -half_range, half_range - 1)

    return map_moving_cells(design, index, planes, step_cell, lambda state: state)


def find_settled_cells(design, index, planes, *, wraps=False):
    """Whether each cell of the layer at `index` is settled. `wraps` means that its x can wrap."""
    one = 2**design.fixed.frac_bits
    target_one = one * 2**design.fixed.coef_frac_bits
    is_state_read = design.cell_model != "full-signal-range" and any(
        f"x{index + 1}" in (term.source, term.reference)
        for layer in design.layers
        for term in layer.terms
    )

    def is_cell_settled(state, target, increment):
        if increment == 0:
            return True
        if wraps or is_state_read:
            return False
        if design.cell_model == "sign":
            if state < 0 and design.fixed.rounding.startswith(("half", "stochastic")):
                return target <= -(2**design.fixed.coef_frac_bits)
            return (state >= 0) == (target >= 0)
        return (state >= one and target >= target_one) or (state <= -one and target <= -target_one)

    outcomes = [
        map_moving_cells(design, index, planes, is_cell_settled, lambda _: True, rounder)
        for rounder in list_extreme_rounders(design, index, planes)
    ]
    return map_cells(lambda *flags: all(flags), *outcomes)


def read_pixels(design, pixels, full_scale=255):
    sign = -1 if design.positive == "black" else 1
    return map_cells(
        lambda p: quantise_nearest(
            Fraction(sign * (2 * p - full_scale), full_scale), design.fixed.frac_bits
        ),
        pixels,
    )


def read_mask(design, pixels, full_scale=255):
    """+1 where a pixel is positive in the design's polarity, else -1."""
    sign = -1 if design.positive == "black" else 1
    return map_cells(lambda p: 1 if sign * (2 * p - full_scale) > 0 else -1, pixels)


def compute_trajectory(design, u, steps, second_image=None, bias=None, mask=None):
    """Every layer's x at steps 0 to `steps`, from raw images. The design must state eta."""
    fixed = design.fixed

    def build_initial_state(layer):
        if isinstance(layer.initial, str):
            x = u if layer.initial == "input" else second_image
        else:
            x = map_cells(lambda _: quantise_nearest(layer.initial or 0, fixed.frac_bits), u)
        return clip_outputs(x, fixed) if design.cell_model == "full-signal-range" else x

    history = [[build_initial_state(layer) for layer in design.layers]]
    for step in range(steps):
        planes = name_planes(design, history[-1], u, second_image, bias, mask, step)
        history.append([step_layer(design, index, planes) for index in range(len(design.layers))])
    return history
