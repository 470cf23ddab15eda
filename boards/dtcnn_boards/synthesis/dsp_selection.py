"""The number of constant products to move onto the DSP blocks that a core leaves idle."""

from dtcnn.cost.resources import Resources
from dtcnn.planning.layer_plan import LayerPlan
from dtcnn_boards.devices import ECP5
from dtcnn_boards.synthesis.estimate import ResourceEstimate


def suggest_dsp_products(estimate: ResourceEstimate, stages: int, capacity: Resources) -> int:
    """Return the `dsp_products` that may fit more than `stages` stages in `capacity`, or 0.

    Only the ECP5 qualifies. The Gowin's and Xilinx's DSP paths are not timed, and the iCE40's
    multiplier is slower than its adders.
    """
    core = estimate.shallow_core
    network = core.approved.network
    if (
        estimate.device.family is not ECP5
        or core.approved.design.hardware.dsp_products is not None
        or core.multipliers
        or any(cell.coefficients.is_narrow for _, cell in core.arithmetic)
    ):
        return 0
    required = estimate.predict_resources(stages + 1)
    if not required._replace(luts=0, ffs=0).is_within(capacity):
        return 0
    max_count = capacity.dsps // (core.lanes * len(network.layers) * (stages + 1))
    plans = (LayerPlan(layer, network.h, dsp_products=max_count) for layer in network.layers)
    return max(len(plan.list_dsp_products("feedback")) for plan in plans)
