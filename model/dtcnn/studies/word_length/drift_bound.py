"""A proof that a run which ends near the float model's equilibrium has not stalled.

Where the sum of |A| is at most 1, a float step never increases the largest difference between two
states. So the float run of the stall test stays as near to the reference as it starts. For
diffusion that run would take as long as the reference itself.
"""

import numpy as np

from dtcnn.dynamics.lowering.floating import CONVERGENCE_TOLERANCE
from dtcnn.dynamics.result import Result
from dtcnn.dynamics.termination import DEFAULT_MAX_STEPS
from dtcnn.ir.terms import LinearTerm, Taps
from dtcnn.schema.design import Design
from dtcnn.theory.quantised_design import quantise


def is_drift_bounded(
    candidate: Design, result: Result, original: Design, reference: Result
) -> bool:
    """Return True only if the stall test would pass for the converged `result` of `candidate`.

    `reference` is the converged float run of `original` on the same frame.
    """
    network = quantise(candidate)
    layer, *upper_layers = network.layers
    typed = original.layers[0]
    if upper_layers or typed.terms or typed.mask or layer.can_overflow or layer.product_shift:
        return False
    if original.cell_model == "sign" or candidate.cell_model != original.cell_model:
        return False
    # Both runs must apply the same map, so no tap, bias or boundary value may be rounded.
    scale = 1 << layer.fixed.coef_frac_bits
    taps = {
        offset: tap
        for term in layer.feedback_terms
        if isinstance(term, LinearTerm)
        for offset, tap in term.taps.nonzero.items()
    }
    exact_taps = {offset: tap * scale for offset, tap in Taps(typed.a).nonzero.items()}
    has_bias = typed.z or Taps(typed.b).nonzero or layer.g_range.magnitude
    is_boundary_exact = (
        isinstance(typed.boundary, str) or typed.boundary * layer.one == layer.boundary
    )
    if (
        taps != exact_taps
        or has_bias
        or not is_boundary_exact
        or sum(map(abs, taps.values())) > scale
    ):
        return False
    distance = np.abs(result.state / layer.one - reference.state).max()
    # The reference is itself only near an equilibrium, and so moves a little in each step.
    step_count = max(candidate.max_steps or 0, DEFAULT_MAX_STEPS)
    reference_drift = step_count * CONVERGENCE_TOLERANCE / (original.eta or 1)
    return bool(2 * distance + reference_drift <= candidate.tolerance)
