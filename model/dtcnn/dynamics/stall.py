"""The stall test: detects convergence that is due only to the dead band of the rounding."""

from collections.abc import Mapping, Sequence

import numpy as np

from dtcnn.dynamics.lowering.floating import lower_float_continuation
from dtcnn.dynamics.lowering.kernel_terms import collect_kernel_terms
from dtcnn.dynamics.result import State, apply_cell_model, split_row_chunks, to_outputs
from dtcnn.dynamics.simulator import Simulator
from dtcnn.dynamics.tolerance import count_foreground_cells
from dtcnn.ir.network import Network
from dtcnn.ir.planes import ImagePlane
from dtcnn.progress import Progress
from dtcnn.schema.design import Design

# From this size, halving the memory matters more than tile skipping and cycle detection.
_OVERLAPPED_CELLS = 2**19
_MEDIAN_BINS_PER_UNIT = 2**13


def is_stalled(
    design: Design,
    network: Network,
    states: Sequence[State],
    first_bias: State,
    images: Mapping[ImagePlane, State],
    max_steps: int,
    progress: Progress,
    counts_all_cells: bool,
) -> bool:
    """Return whether the float model, continued from the raw `states`, leaves the tolerance.

    It is compared after 8, 16, 32... steps, up to `max_steps`, since a slow drift shows long before
    it ends. `tolerance_cells` is a fraction of all cells with `counts_all_cells`, else of the
    foreground. `first_bias` is the first layer's raw g, and `images` are the stored raw images.
    """
    if _is_drift_within_tolerance(network, float(design.tolerance)):
        return False
    config = lower_float_continuation(network)
    last_state = states[-1]
    overlapped = (
        last_state.size >= _OVERLAPPED_CELLS
        and len(states) == 1
        and config.layers[0].edge != "periodic"
    )
    simulator = Simulator(
        config, last_state.shape, overlapped=overlapped, first_bias_bits=8 * first_bias.itemsize
    )
    simulator.buffers.first_bias[...] = first_bias
    for plane, image in simulator.buffers.images.items():
        image[...] = images[plane]
    simulator.compute_static_biases(config.layers[1:])
    for x, state in zip(simulator.get_state(0), states, strict=True):
        x[...] = state
    if not overlapped:
        simulator.enable_cycle_detection(32)
    while not (simulator.converged or simulator.period) and simulator.step < max_steps:
        stop_step = min(2 * simulator.step or 8, max_steps)
        simulator.advance(stop_step, lambda step: progress("testing for a stall", step, None))
        float_state = simulator.get_state(simulator.step + simulator.converged)[-1]
        if _exceeds_tolerance(design, last_state, float_state, counts_all_cells):
            return True
        if simulator.settled_step is not None:
            break
    return False


def _exceeds_tolerance(
    design: Design, state: State, reference: State, counts_all_cells: bool
) -> bool:
    frac_bits = design.fixed.frac_bits
    state, reference = (
        apply_cell_model(x, frac_bits, design.cell_model) for x in (state, reference)
    )
    wrong_cell_count = 0
    for rows in split_row_chunks(state):
        errors = np.abs(to_outputs(state[rows], frac_bits) - to_outputs(reference[rows], frac_bits))
        wrong_cell_count += int(np.count_nonzero(errors > float(design.tolerance)))
    if wrong_cell_count > design.tolerance_cells * state.size:
        return True
    if counts_all_cells or not wrong_cell_count:
        return False
    median = _estimate_median_output(reference, frac_bits)
    foreground_cell_count = sum(
        count_foreground_cells(design, to_outputs(reference[rows], frac_bits), median)
        for rows in split_row_chunks(reference)
    )
    return wrong_cell_count > design.tolerance_cells * foreground_cell_count


def _estimate_median_output(state: State, frac_bits: int) -> float:
    """Return the median of y to 1 / `_MEDIAN_BINS_PER_UNIT`, without a copy of `state`."""
    counts = np.zeros(2 * _MEDIAN_BINS_PER_UNIT + 1, np.int64)
    for rows in split_row_chunks(state):
        bins = np.rint((to_outputs(state[rows], frac_bits) + 1) * _MEDIAN_BINS_PER_UNIT)
        counts += np.bincount(bins.astype(np.intp).ravel(), minlength=len(counts))
    middle_ranks = (state.size - 1) // 2, state.size // 2
    middle_bins = np.searchsorted(counts.cumsum(), middle_ranks, side="right")
    return float(middle_bins.mean()) / _MEDIAN_BINS_PER_UNIT - 1


def _is_drift_within_tolerance(network: Network, tolerance: float) -> bool:
    """Where the sum of |A| is below 1, a geometric series bounds the remaining drift."""
    layer, *upper_layers = network.layers
    feedback = collect_kernel_terms(layer).feedback
    if feedback.function_terms or len(feedback.taps) > 1 or layer.cell_model == "sign":
        return False
    gain = sum(map(abs, feedback.iter_weights())) / (1 << layer.fixed.coef_frac_bits)
    contraction_margin = 1 - gain
    rounded_product_count = len(list(feedback.iter_weights())) * layer.fixed.rounds_products
    dead_band = float((1 / network.eta + rounded_product_count) / layer.one)
    return not (upper_layers or layer.can_overflow) and dead_band < contraction_margin * tolerance
