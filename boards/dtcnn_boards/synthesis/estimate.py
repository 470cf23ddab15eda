"""Extrapolation of a deep core's resources and speed from two shallow cores of the same design."""

import bisect
import json
import math
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from dtcnn.approval import approve
from dtcnn.cost.resources import Resources
from dtcnn.errors import InputError
from dtcnn.limits import MAX_STAGES
from dtcnn.progress import Progress, ignore_progress
from dtcnn.schema.design import Design
from dtcnn.toolchain.processes import run_in_background
from dtcnn.toolchain.synthesis import NETLIST_FILENAME
from dtcnn_boards.devices import GOWIN, Device
from dtcnn_boards.synthesis.capacity import OVERRIDE_HINT, CapacityError
from dtcnn_boards.synthesis.netlist import Netlist
from dtcnn_boards.synthesis.place_and_route import PlacerOptions, PnrResult
from dtcnn_boards.synthesis.wrapper import route_wrapped_core, synthesise_wrapped_core
from dtcnn_rtl import generate
from dtcnn_rtl.backend.library import FifoSize
from dtcnn_rtl.core import Core, DesignCore
from dtcnn_rtl.core_selection import is_multi_pass_design
from dtcnn_rtl.engine.configuration import check_frame_fits

# Both samples include the first and the last stage, which differ from the others. They are two
# stages apart because stages that process two rows alternate between two forms.
_SHALLOW_STAGES = 2
_DEEP_STAGES = 4
_MIN_LUTS_PER_PE = 150
ESTIMATE_MARGIN = 1.15


def replace_stages(design: Design, stages: int) -> Design:
    """Return `design` with `stages` stages. A chain's stated `steps` are changed to match."""
    steps = design.steps and (design.steps if is_multi_pass_design(approve(design)) else stages)
    return design.replace(steps=steps, hardware={"stages": stages})


@dataclass(frozen=True)
class ResourceEstimate:
    """The packed resources of a design as a function of its stage count."""

    shallow_core: DesignCore
    device: Device
    shallow_resources: Resources
    deep_resources: Resources
    cycles_per_stage: float = 0
    """The increase of the frame period for each added stage. It is 0 for a chain."""
    deep_fifo_sizes: tuple[FifoSize, ...] = ()

    @staticmethod
    def from_design(
        design: Design, device: Device, progress: Progress = ignore_progress
    ) -> ResourceEstimate:
        """Synthesise and pack `design` for `device` at both sample depths."""
        hardware = design.hardware
        progress(f"measuring lanes = {hardware.lanes}, rows = {hardware.rows}", 0, None)
        shallow_core, deep_core = (
            generate(replace_stages(design, stages)) for stages in (_SHALLOW_STAGES, _DEEP_STAGES)
        )
        with run_in_background(partial(_count_packed_resources, deep_core, device)) as future:
            shallow_resources = _count_packed_resources(shallow_core, device)
            deep_resources = future.result()
        period_increase = deep_core.frame_period - shallow_core.frame_period
        return ResourceEstimate(
            shallow_core=shallow_core,
            device=device,
            shallow_resources=shallow_resources,
            deep_resources=deep_resources,
            cycles_per_stage=period_increase / (_DEEP_STAGES - _SHALLOW_STAGES),
            deep_fifo_sizes=deep_core.fifo_sizes,
        )

    @staticmethod
    def from_core(
        core: DesignCore, device: Device, progress: Progress = ignore_progress
    ) -> ResourceEstimate:
        """Return the estimate for the design, the core type and the frame size of `core`."""
        width, height = core.size
        design = core.source.replace(hardware={"width": width, "height": height})
        return ResourceEstimate.from_design(design, device, progress)

    @property
    def is_multi_pass(self) -> bool:
        return self.shallow_core.is_multi_pass

    @property
    def lanes(self) -> int:
        return self.shallow_core.lanes

    def count_updates_per_pass(self, stages: int) -> int:
        """Return the cell updates in one pass of a frame through `stages` stages."""
        width, height = self.shallow_core.size
        return width * height * len(self.shallow_core.approved.network.layers) * stages

    def scale_layout(self, lane_ratio: int, row_ratio: int) -> ResourceEstimate:
        """Scale the logic with the lane count, and the line buffers inversely with the rows."""

        def scale_resources(resources: Resources) -> Resources:
            scaled = Resources(*(count * lane_ratio for count in resources))
            return scaled._replace(brams=-(-resources.brams // row_ratio))

        return replace(
            self,
            shallow_resources=scale_resources(self.shallow_resources),
            deep_resources=scale_resources(self.deep_resources),
            deep_fifo_sizes=(),
        )

    def predict_resources(self, stages: int, fifo_sizes: tuple[FifoSize, ...] = ()) -> Resources:
        """Return the resources at `stages`. Passing `fifo_sizes` avoids generating a core."""
        resources = self._extrapolate_resources(stages)
        if stages <= _DEEP_STAGES or not self.deep_fifo_sizes:
            return resources
        if not resources.is_within(self.device.capacity):
            return resources
        fifo_sizes = fifo_sizes or _get_fifo_sizes(replace_stages(self.shallow_core.source, stages))
        return resources._replace(brams=resources.brams + self._count_extra_fifo_rams(fifo_sizes))

    def _count_extra_fifo_rams(self, fifo_sizes: tuple[FifoSize, ...]) -> int:
        """Return the block RAMs that linear extrapolation misses, since FIFO depths double."""
        family = self.device.family
        ram_count = 0
        for sample_size, size in zip(self.deep_fifo_sizes, fifo_sizes, strict=True):
            if size.depth > sample_size.depth:
                ram_count += family.count_block_rams(*size)
                # Synthesis may map a FIFO of less than half a block RAM to LUTs.
                if 2 * sample_size.depth * sample_size.bits >= family.ram_bits:
                    ram_count -= family.count_block_rams(*sample_size)
        return ram_count

    def _extrapolate_resources(self, stages: int) -> Resources:
        factor = (stages - _SHALLOW_STAGES) / (_DEEP_STAGES - _SHALLOW_STAGES)
        pairs = zip(self.shallow_resources, self.deep_resources, strict=True)
        return Resources(
            *(math.ceil(shallow + factor * max(0, deep - shallow)) for shallow, deep in pairs)
        )

    def predict_frame_period(self, stages: int) -> float:
        """Return the frame period in cycles at `stages` stages."""
        return self.shallow_core.frame_period + (stages - _SHALLOW_STAGES) * self.cycles_per_stage

    def find_max_stages(self, capacity: Resources) -> int:
        """Return the largest stage count that fits in `capacity`, or 0 if none does."""
        upper_bound = bisect.bisect(
            range(1, MAX_STAGES + 1),
            False,
            key=lambda stages: not self._extrapolate_resources(stages).is_within(capacity),
        )
        for stages in range(upper_bound, 0, -1):
            if self.predict_resources(stages).is_within(capacity):
                return stages
        return 0

    def route_shallow_core(self) -> PnrResult:
        """Place and route `shallow_core`."""
        netlist = synthesise_wrapped_core(self.shallow_core, self.device)
        return route_wrapped_core(netlist, PlacerOptions())


def check_estimated_fit(core: Core, device: Device, progress: Progress = ignore_progress) -> None:
    """Raise `CapacityError` if a network of `core` clearly exceeds the capacity of `device`.

    The limit is `ESTIMATE_MARGIN` times the capacity. Synthesising such a core could take hours.
    """
    for instance in core.instances:
        _check_instance_fit(instance.core, device, progress)


def _check_instance_fit(core: DesignCore, device: Device, progress: Progress) -> None:
    _check_frame_buffer_fit(core, device)
    min_luts = core.cells_per_clock * _MIN_LUTS_PER_PE
    if core.stages <= 2 * _DEEP_STAGES or min_luts < device.capacity.luts:
        return
    estimate = ResourceEstimate.from_core(core, device, progress)
    required = estimate.predict_resources(core.stages, core.fifo_sizes)
    resource = required.find_bottleneck(device.capacity)
    if resource.fraction > ESTIMATE_MARGIN:
        raise CapacityError(
            t"the design does not fit: it needs about {resource.used:,} {resource.title} and the"
            t" {device.name} has {resource.available:,}; use at most"
            t" {estimate.find_max_stages(device.capacity)} stages, fewer lanes, or a larger device"
            t"{OVERRIDE_HINT}"
        )


@lru_cache(maxsize=64)
def _get_fifo_sizes(design: Design) -> tuple[FifoSize, ...]:
    return generate(design).fifo_sizes


def _check_frame_buffer_fit(core: DesignCore, device: Device) -> None:
    capacity_bits = device.capacity.brams * device.family.ram_bits
    try:
        check_frame_fits(core, capacity_bits, f"the {device.name}'s block RAM")
    except InputError as error:
        raise CapacityError(t"the design does not fit: {error}") from None


def _count_packed_resources(core: DesignCore, device: Device) -> Resources:
    _check_frame_buffer_fit(core, device)
    netlist = synthesise_wrapped_core(core, device)
    family = device.family
    if family.router is None or not netlist.resources.is_within(device.capacity):
        return netlist.resources
    packed = route_wrapped_core(netlist, PlacerOptions(), "--pack-only").resources
    if family is not GOWIN:
        return packed
    return packed._replace(luts=packed.luts + _count_pass_through_luts(netlist))


def _count_pass_through_luts(netlist: Netlist) -> int:
    """Return the Gowin flip-flops with no LUT of their own, which get one after placement."""
    lut_count = 0
    for module in json.loads((netlist.directory / NETLIST_FILENAME).read_bytes())[
        "modules"
    ].values():
        cells = [(cell["type"], cell["connections"]) for cell in module["cells"].values()]
        logic_nets = {net for _, pins in cells for net in pins.get("F", pins.get("SUM", []))}
        data_nets = [pins["D"][0] for cell_type, pins in cells if cell_type.startswith("DFF")]
        lut_count += len(data_nets) - len(logic_nets.intersection(data_nets))
    return lut_count
