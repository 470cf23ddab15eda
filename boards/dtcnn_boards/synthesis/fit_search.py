"""A best-first search over lane and row counts, which synthesises only those that can win."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from dtcnn.approval import resolve_frame_size
from dtcnn.cost.resources import Resources
from dtcnn.progress import Progress
from dtcnn.schema.design import Design
from dtcnn.schema.hardware import ROWS
from dtcnn.schema.overrides import state_hardware
from dtcnn.schema.program import Program, list_designs
from dtcnn_boards.devices import Device
from dtcnn_boards.synthesis.estimate import ResourceEstimate
from dtcnn_boards.synthesis.pipeline_estimate import PipelineEstimate, list_stated_stages

type Estimate = ResourceEstimate | PipelineEstimate


class Layout(NamedTuple):
    """The values of the `[hardware]` keys of the same names."""

    lanes: int
    rows: int


@dataclass(frozen=True)
class FitCandidate:
    """A layout with the stage count that fits."""

    layout: Layout
    stages: int
    frame_period: float
    """In clock cycles."""
    is_measured: bool
    """Whether the layout was synthesised, and not only scaled from a narrower one."""


class FitSearch:
    """Estimates `design` on `device` with `lanes` lanes, or with any count if that is None.

    The stage count is that under `[hardware]`, or else the largest that fits. For a program it is
    the total of all cores.
    """

    def __init__(
        self, design: Design | Program, device: Device, lanes: int | None, progress: Progress
    ) -> None:
        self.design = design
        self._device = device
        self._progress = progress
        self._estimates: dict[Layout, Estimate] = {}
        stated_stages = list_stated_stages(design)
        self.has_fixed_depth = None not in stated_stages
        self.min_stages = sum(stages or 1 for stages in stated_stages)
        lane_counts = [lanes] if lanes else design.hardware.lane_counts
        self.base_estimate = self.measure_layout(Layout(lane_counts[0], 1))
        width, _ = resolve_frame_size(next(iter(list_designs(design).values())), None)
        # With the lanes of bit ports, line buffers are wide enough for four rows to pay.
        max_chain_rows = 4 if design.hardware.ports == "bits" else 2
        max_rows = 1 if self.base_estimate.is_multi_pass else max_chain_rows
        self._layouts = [
            Layout(lane_count, rows)
            for lane_count in lane_counts
            if width % lane_count == 0
            for rows in ROWS
            if rows <= min(lane_count, max_rows)
        ]

    def measure_layout(self, layout: Layout) -> Estimate:
        """Return the estimate from synthesising `layout`, which happens once."""
        if layout not in self._estimates:
            design = state_hardware(self.design, layout._asdict())
            self._estimates[layout] = (
                PipelineEstimate.from_program(design, self._device, self._progress)
                if isinstance(design, Program)
                else ResourceEstimate.from_design(design, self._device, self._progress)
            )
        return self._estimates[layout]

    def find_best(
        self, capacity: Resources, compute_score: Callable[[FitCandidate], float]
    ) -> FitCandidate | None:
        """Return the measured candidate within `capacity` with the highest positive score.

        Of equal scores, that with the fewest lanes and rows wins.
        """
        while True:
            candidates = [self._create_candidate(layout, capacity) for layout in self._layouts]
            feasible = [item for item in candidates if item.stages and compute_score(item) > 0]
            best = max(feasible, key=compute_score, default=None)
            if best is None:
                # Scaling overestimates the logic of a wide layout, so it proves no failure.
                unmeasured = [item for item in candidates if not item.is_measured]
                plausible_capacity = capacity._replace(luts=2 * capacity.luts, ffs=2 * capacity.ffs)
                retries = (
                    self._create_candidate(item.layout, plausible_capacity) for item in unmeasured
                )
                best = next((item for item in retries if item.stages and compute_score(item)), None)
            if best is None or best.is_measured:
                return best
            self.measure_layout(best.layout)

    def _create_candidate(self, layout: Layout, capacity: Resources) -> FitCandidate:
        nearest = max(
            (
                item
                for item in self._estimates
                if item.lanes <= layout.lanes and item.rows <= layout.rows
            ),
            key=lambda item: (item.rows, item.lanes),
        )
        is_measured = nearest == layout
        lane_ratio = layout.lanes // nearest.lanes
        estimate = self._estimates[nearest]
        if not is_measured:
            estimate = estimate.scale_layout(lane_ratio, layout.rows // nearest.rows)
        if self.has_fixed_depth:
            stages = self.min_stages
            stages *= estimate.predict_resources(stages).is_within(capacity)
        else:
            stages = estimate.find_max_stages(capacity)
        frame_period = estimate.predict_frame_period(stages) / lane_ratio
        return FitCandidate(layout, stages, frame_period, is_measured)
