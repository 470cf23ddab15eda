"""The estimated FPGA resources of a sweep point."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from dtcnn.cost import Resources, estimate_resources
from dtcnn.errors import InputError
from dtcnn.ir.network import Network, Size
from dtcnn.planning.layer_plan import DEFAULT_ENGINE_STAGES, wraps_vertically
from dtcnn.schema.design import Design
from dtcnn.schema.flat_program import flatten_program
from dtcnn.schema.hardware import Hardware
from dtcnn.schema.program import Program
from dtcnn.studies.sweeps.study import Study
from dtcnn.studies.sweeps.task_settings import TaskSettings


def compute_cost_columns(
    study: Study, template: Design | Program, tasks: Mapping[str, TaskSettings]
) -> dict[str, Any]:
    """Return the cost columns of a point, or only a `message` if it has no estimate.

    `tasks` are by the keys of `list_designs`. A program costs the sum of its unrolled tasks.
    """
    cores = []
    try:
        paths = [""]
        if isinstance(template, Program):
            paths = [task.path for task in flatten_program(template).unroll_loops().tasks]
        for path in paths:
            task = tasks[path]
            hardware = study.override_hardware(task.design.hardware)
            network = task.quantised.network
            cores.append(
                _estimate_core(network, hardware, task.design.steps, task.size, study.device)
            )
    except InputError as error:
        return {"message": f"no cost: {error}"}
    totals = map(sum, zip(*(resources for _, resources in cores), strict=True))
    return {
        "core": ", ".join(dict.fromkeys(str(hardware.core) for hardware, _ in cores)),
        "stages": sum(hardware.stages or 0 for hardware, _ in cores),
        **Resources(*totals).to_dict(),
    }


# Images of one size share their estimates.
@lru_cache(maxsize=1024)
def _estimate_core(
    network: Network, hardware: Hardware, steps: int | None, size: Size, device: str
) -> tuple[Hardware, Resources]:
    """Return `hardware` with its core and stage count stated, and that core's resources."""
    if network.fixed.is_stochastic:
        raise InputError("stochastic rounding exists only in the model")
    hardware = _select_core(network, hardware, steps)
    return hardware, estimate_resources(network, hardware, size, device)


def _select_core(network: Network, hardware: Hardware, steps: int | None) -> Hardware:
    """Return a chain if its length is known, else an engine, which finishes any image.

    The generator may fit a chain to one image. Settings would then cost more the slower they are,
    until an engine is cheaper again, and a Pareto front would mix the two.
    """
    is_chain_only = hardware.programmable or hardware.bus == "video"
    is_length_known = steps is not None or hardware.stages is not None
    is_chain = is_length_known and not any(map(wraps_vertically, network.layers))
    core = hardware.core or ("chain" if is_chain or is_chain_only else "engine")
    if core != "chain":
        default_stages = min(steps or DEFAULT_ENGINE_STAGES, DEFAULT_ENGINE_STAGES)
        return hardware.replace(core=core, stages=hardware.stages or default_stages)
    if not is_length_known:
        raise InputError("a chain needs steps, or stages under [hardware]")
    return hardware.replace(core=core, stages=hardware.stages if steps is None else steps)
