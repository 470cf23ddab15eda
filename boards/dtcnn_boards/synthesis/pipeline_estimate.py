"""The resources and the speed of a program's pipeline, as the sum of its tasks' estimates."""

import bisect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from dtcnn.cost.resources import Resources
from dtcnn.limits import MAX_STAGES
from dtcnn.planning.bits import round_up_to_power_of_two
from dtcnn.planning.memories import LUTRAM_DEPTH
from dtcnn.progress import Progress, ignore_progress
from dtcnn.schema.design import Design
from dtcnn.schema.program import Program, list_designs, replace_designs
from dtcnn_boards.devices import Device
from dtcnn_boards.synthesis.estimate import ResourceEstimate, replace_stages
from dtcnn_boards.synthesis.netlist import CORE_MODULE
from dtcnn_boards.synthesis.place_and_route import PnrResult
from dtcnn_rtl.generator import generate_program
from dtcnn_rtl.program.core import add_task_context, unroll_program

_FIFO_LOGIC = Resources(luts=60, ffs=60, brams=0, dsps=0)
"""The counters, the skid buffer and any LUT RAM of the FIFO at one input of a task."""


def list_stated_stages(source: Design | Program) -> list[int | None]:
    """Return the stage count that each core of `source` states. Each round has its own core."""
    if isinstance(source, Design):
        return [source.hardware.stages]
    return [task.design.hardware.stages for task in unroll_program(source).tasks]


def distribute_stages(source: Design | Program, total_stages: int) -> Design | Program:
    """Return `source` with equal shares of `total_stages` for the cores that state no count."""
    share = compute_stage_share(source, total_stages)
    designs = {
        path: replace_stages(design, design.hardware.stages or share)
        for path, design in list_designs(source).items()
    }
    return replace_designs(source, designs)


def compute_stage_share(source: Design | Program, total_stages: int) -> int:
    """Return the stage count that `distribute_stages` gives each such core. It is at least 1."""
    stated = list_stated_stages(source)
    return max(1, (total_stages - sum(filter(None, stated))) // max(1, stated.count(None)))


@dataclass(frozen=True)
class PipelineEstimate:
    """The members of `ResourceEstimate` for a program. `stages` is as in `distribute_stages`.

    Attributes:
        program: Every task states its frame size and its type of core.
        tasks: The estimate of each task, by path.
    """

    program: Program
    device: Device
    tasks: Mapping[str, ResourceEstimate]

    @staticmethod
    def from_program(
        program: Program, device: Device, progress: Progress = ignore_progress
    ) -> PipelineEstimate:
        """Synthesise and pack each task. Equal tasks share the cached results."""
        estimates = {}
        for task in unroll_program(program).tasks:
            if task.path not in estimates:
                with add_task_context(task):
                    design = task.design.replace(name=CORE_MODULE)
                    estimates[task.path] = ResourceEstimate.from_design(design, device, progress)
        return PipelineEstimate(program, device, estimates)

    @property
    def is_multi_pass(self) -> bool:
        return any(estimate.is_multi_pass for estimate in self.tasks.values())

    @property
    def lanes(self) -> int:
        return self.program.hardware.lanes

    def predict_resources(self, stages: int) -> Resources:
        """Return the resources of the cores and of the FIFOs between them."""
        parts = [estimate.predict_resources(count) for estimate, count in self._list_cores(stages)]
        if not (total := _add_resources(parts)).is_within(self.device.capacity):
            return total
        for depth in _list_fifo_depths(distribute_stages(self.program, stages)):
            shape = (
                round_up_to_power_of_two(depth),
                self.program.hardware.pixel_field_bits * self.lanes,
            )
            ram_count = self.device.family.count_block_rams(*shape)
            # Only the iCE40 has no LUT RAM for the shallow FIFOs.
            is_block_ram = depth > LUTRAM_DEPTH or self.device.family.name == "ice40"
            parts.append(_FIFO_LOGIC._replace(brams=ram_count * is_block_ram))
        return _add_resources(parts)

    def predict_frame_period(self, stages: int) -> float:
        """Return the frame period of the slowest core, in cycles."""
        cores = self._list_cores(stages)
        return max(estimate.predict_frame_period(count) for estimate, count in cores)

    def count_updates_per_pass(self, stages: int) -> int:
        cores = self._list_cores(stages)
        return sum(estimate.count_updates_per_pass(count) for estimate, count in cores)

    def find_max_stages(self, capacity: Resources) -> int:
        """Return the largest total stage count that fits in `capacity`, or 0 if none does."""
        stated = list_stated_stages(self.program)
        max_share = MAX_STAGES if None in stated else 1
        totals = [sum(count or share for count in stated) for share in range(1, max_share + 1)]
        fitting_count = bisect.bisect(
            totals, False, key=lambda total: not self.predict_resources(total).is_within(capacity)
        )
        return totals[fitting_count - 1] if fitting_count else 0

    def scale_layout(self, lane_ratio: int, row_ratio: int) -> PipelineEstimate:
        tasks = {
            path: estimate.scale_layout(lane_ratio, row_ratio)
            for path, estimate in self.tasks.items()
        }
        return replace(self, tasks=tasks)

    def route_shallow_core(self) -> PnrResult:
        """Place and route the shallow core of each task, and return the slowest result."""
        results = (estimate.route_shallow_core() for estimate in self.tasks.values())
        return min(results, key=lambda result: result.fmax_mhz)

    def _list_cores(self, stages: int) -> list[tuple[ResourceEstimate, int]]:
        """Return the estimate and the stage count of each core."""
        share = compute_stage_share(self.program, stages)
        return [
            (self.tasks[task.path], task.design.hardware.stages or share)
            for task in unroll_program(self.program).tasks
        ]


def _add_resources(parts: list[Resources]) -> Resources:
    return Resources(*map(sum, zip(*parts, strict=True)))


@lru_cache(maxsize=64)
def _list_fifo_depths(program: Program) -> list[int]:
    """Return the depth in beats of each FIFO, including the one at the input port."""
    if all(len(task.sources) == 1 for task in unroll_program(program).tasks):
        return [LUTRAM_DEPTH] * (1 + len(list_stated_stages(program)))
    tasks = generate_program(program).tasks
    return [LUTRAM_DEPTH, *(depth for instance in tasks for depth in instance.fifo_depths)]
