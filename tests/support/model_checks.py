"""Comparisons of the simulator with the plain-integer reference model."""

from itertools import islice

import numpy as np

from dtcnn import simulate
from dtcnn.dynamics.states import exact_energy, is_settled, quantise_inputs, trajectory
from dtcnn.ir.planes import FrameInputs
from dtcnn.theory.groups import find_layer_groups
from dtcnn.theory.quantised_design import quantise
from support import reference


def flatten(grid):
    return [value for row in grid for value in row]


def to_frame_inputs(images):
    """`images` is the input's pixels, or those of each plane."""
    return FrameInputs(images if isinstance(images, dict) else {"input": images})


def compute_history(design, inputs, steps):
    """Return every plane by name, at each step from 0 to `steps`."""
    u, *others = (
        (reference.read_mask if plane == "mask" else reference.read_pixels)(
            design, inputs[plane].tolist()
        )
        if plane in inputs
        else None
        for plane in ("input", "second-image", "bias", "mask")
    )
    return [
        reference.name_planes(design, states, u, *others, step)
        for step, states in enumerate(reference.compute_trajectory(design, u, steps, *others))
    ]


def get_states(design, planes):
    return [planes[f"x{index + 1}"] for index in range(len(design.layers))]


def is_reference_settled(design, planes):
    return all(
        all(flatten(reference.find_settled_cells(design, layer.index, planes, wraps=layer.wraps)))
        for layer in quantise(design).layers
    )


def compute_layer_bias(design, index, planes):
    u = planes[f"y{index}" if index else "input"]
    return reference.compute_bias(design.layers[index], u, design.fixed, planes)


def compute_doubled_pair_energy(layer, term, y, fixed):
    """Sum the trapezoids of phi up to each difference; twice where the neighbour is fixed."""
    total = 0
    for (k, m), tap in np.ndenumerate(np.array(term.taps, object)):
        phi = reference.build_phi(
            tap, term.function, fixed.frac_bits, fixed.coef_frac_bits, fixed.coef_digits
        )
        for i, j in np.ndindex(len(y), len(y[0])):
            row = i + k - len(term.taps) // 2
            column = j + m - len(term.taps[0]) // 2
            neighbour = reference.read_neighbour(y, row, column, layer.boundary, fixed.frac_bits)
            is_cell = isinstance(layer.boundary, str) or (
                0 <= row < len(y) and 0 <= column < len(y[0])
            )
            potential = sum(phi(v) + phi(v + 1) for v in range(abs(neighbour - y[i][j])))
            total += potential * (1 if is_cell else 2)
    return total


def compute_layer_energy(design, index, group_indices, planes):
    """The sum of y (y - P - Q): P is the target, and Q is P without the group's own outputs."""
    layer = design.layers[index]
    y = planes[f"y{index + 1}"]
    pair_terms = [term for term in layer.terms if term.function and not reference.is_static(term)]
    layers = list(design.layers)
    layers[index] = layer.replace(terms=[term for term in layer.terms if term not in pair_terms])
    exact_fixed = design.fixed.model_copy(update={"datapath": "exact"})
    linear_design = design.model_copy(update={"layers": tuple(layers), "fixed": exact_fixed})
    zeros = reference.map_cells(lambda _: 0, y)
    external_planes = planes | {f"{kind}{k + 1}": zeros for k in group_indices for kind in "xy"}
    square_weight = 0 if design.cell_model == "sign" else 2**design.fixed.coef_frac_bits
    terms = reference.map_cells(
        lambda y, p, q: y * (square_weight * y - p - q),
        y,
        reference.compute_targets(linear_design, index, planes),
        reference.compute_targets(linear_design, index, external_planes),
    )
    doubled = sum(compute_doubled_pair_energy(layer, term, y, design.fixed) for term in pair_terms)
    return sum(flatten(terms)) + doubled // 2


def compute_energies(design, planes):
    """Return each layer's 2^(2F+C+1) W, or None where the theory defines none."""
    energies = {
        index: compute_layer_energy(design, index, group.layer_indices, planes)
        for group in find_layer_groups(quantise(design).layers)
        for index in group.layer_indices
        if not group.unsupported_feature
    }
    return tuple(map(energies.get, range(len(design.layers))))


def assert_results_equal(first, second):
    assert np.array_equal(first.states, second.states)
    for key in ("status", "steps", "settled_step", "stopped_steps", "energy", "tallies"):
        assert getattr(first, key) == getattr(second, key)


def assert_states_match(design, images, steps=4):
    inputs = to_frame_inputs(images)
    history = compute_history(design, inputs, steps)
    expected = [get_states(design, planes) for planes in history]
    network = quantise(design)
    actual = islice(trajectory(network, quantise_inputs(network, inputs)), steps + 1)
    assert [[x.tolist() for x in states] for states in actual] == expected
    result = simulate(design, inputs, steps)
    assert [x.tolist() for x in result.states] == expected[-1]
    outputs = np.array(history[-1][f"y{len(design.layers)}"], float)
    assert np.array_equal(result.output, outputs / 2**design.fixed.frac_bits)
    settled_steps = (k for k, planes in enumerate(history) if is_reference_settled(design, planes))
    assert result.settled_step == next(settled_steps, None)


def assert_observations_match(design, images, steps=3):
    inputs = to_frame_inputs(images)
    result = simulate(design, inputs, steps, energy=True, tally=True)
    history = compute_history(design, inputs, result.steps)
    energies = [compute_energies(design, planes) for planes in history]
    assert list(result.energy) == [
        [] if None in trace else list(trace) for trace in zip(*energies, strict=True)
    ]
    network = quantise(design)
    words = quantise_inputs(network, inputs)
    assert exact_energy(network, result.states, words) == energies[-1]
    assert is_settled(network, result.states, words) == is_reference_settled(design, history[-1])
    for index, tally in enumerate(result.tallies):
        assert_statistics_match(design, index, history, tally)


def assert_statistics_match(design, index, history, tally):
    def collect_cells(compute_grid):
        return [value for planes in history for value in flatten(compute_grid(planes))]

    xs = collect_cells(lambda planes: planes[f"x{index + 1}"])
    gs = collect_cells(lambda planes: compute_layer_bias(design, index, planes))
    targets = collect_cells(lambda planes: reference.compute_targets(design, index, planes))
    rs = [t - (x << design.fixed.coef_frac_bits) for x, t in zip(xs, targets, strict=True)]
    ranges = tally.observed, tally.observed_g, tally.observed_r
    assert [(r.low, r.high) for r in ranges] == [(min(v), max(v)) for v in (xs, gs, rs)]
    unclamped_xs = collect_cells(
        lambda planes: reference.map_moving_cells(
            design, index, planes, lambda x, _, dx: x + dx, int
        )
    )
    next_xs = xs[len(xs) // len(history) :]
    changed_count = sum(a != b for a, b in zip(unclamped_xs, next_xs, strict=False))
    assert tally.overflows == (0 if design.cell_model == "full-signal-range" else changed_count)
