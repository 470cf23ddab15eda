"""The resources of a core, estimated without generating or synthesising it."""

from dtcnn.cost.cores import count_core
from dtcnn.cost.devices import DEFAULT_DEVICE, PARTS, find_part
from dtcnn.cost.families import COST_MODELS, CostModel
from dtcnn.cost.inventory import Inventory
from dtcnn.cost.resources import Resources
from dtcnn.errors import InputError, Keyword
from dtcnn.ir.network import Network, Size
from dtcnn.planning.layer_plan import DEFAULT_ENGINE_STAGES, wraps_vertically
from dtcnn.schema.hardware import Hardware


def estimate_resources(
    network: Network,
    hardware: Hardware,
    size: Size,
    device: str = DEFAULT_DEVICE,
    *,
    stages: int | None = None,
) -> Resources:
    """Return about what `dtcnn_boards.count_resources` reports for the core of `network`.

    The core is `hardware.core`. Where that is None it is a chain, unless the boundary needs the
    engine.

    Args:
        network: The quantised network.
        hardware: The `[hardware]` table.
        size: (width, height) in cells, used where `hardware` states no frame size.
        device: A device name, such as "ecp5-25f".
        stages: The stage count, used where `hardware` states none. An engine has a default.

    Raises:
        InputError: The device or the core has no estimate, or the core cannot be built as stated.
    """
    model = find_cost_model(device)
    if hardware.family == "ecp5" and find_part(device).family != "ecp5":
        raise InputError(f'family = "ecp5" uses primitives that the {device} does not have')
    return model.count_resources(take_inventory(network, hardware, size, stages))


def find_cost_model(device: str) -> CostModel:
    """Return the model of `device`. Raises `InputError` if it is unknown or has no model."""
    part = find_part(device)
    if part.family not in COST_MODELS:
        choices = ", ".join(name for name, other in PARTS.items() if other.family in COST_MODELS)
        raise InputError(f"the {part.name} has no resource estimate; the choices are {choices}")
    return COST_MODELS[part.family]


def take_inventory(
    network: Network, hardware: Hardware, size: Size, stages: int | None = None
) -> Inventory:
    """Return the contents of a core. The arguments are those of `estimate_resources`."""
    if hardware.programmable or hardware.core == "processor":
        key = "programmable" if hardware.programmable else 'core = "processor"'
        raise InputError(f"a core with {key} has no resource estimate; use dtcnn synth")
    _ = network.fixed.deterministic_rounding
    needs_engine = any(map(wraps_vertically, network.layers))
    if needs_engine and (hardware.core == "chain" or hardware.bus == "video"):
        raise InputError(
            "a layer wraps from the bottom row to the top, which a chain cannot stream"
        )
    is_engine = needs_engine or hardware.core == "engine"
    stage_count = hardware.stages or stages
    if stage_count is None and is_engine:
        stage_count = DEFAULT_ENGINE_STAGES
    if stage_count is None or stage_count < 1:
        raise InputError(t"{Keyword('stages')} must be at least 1, got {stage_count}")
    width, height = hardware.frame_size
    size = width or size[0], height or size[1]
    return count_core(network, hardware, size, stage_count, is_engine=is_engine)
