"""The configuration that `fit` selects."""

from dataclasses import dataclass, field

from dtcnn.cost.resources import Resources
from dtcnn.schema.design import Design
from dtcnn.schema.program import Program, list_designs
from dtcnn_boards.devices import Device
from dtcnn_boards.reservations import (
    Reservations,
)
from dtcnn_boards.synthesis.pipeline_estimate import list_stated_stages


@dataclass(frozen=True)
class Fit:
    """The result of `fit`. The resources and the rates are estimates unless `routed`."""

    design: Design | Program
    """The design, with the selected configuration under `[hardware]`."""
    device: Device
    resources: Resources
    clock_mhz: float
    clock_basis: str
    """How `clock_mhz` was determined."""
    frames_per_s: float
    one_pass_assumed: bool
    """Whether `frames_per_s` counts the passes of an engine."""
    cell_updates_per_s: float
    board: str | None = None
    reserved: Reservations = field(default_factory=dict)
    """What was kept free. `resources` includes the board's parts only if `routed`."""
    routed: bool = False
    untimed_cells: tuple[str, ...] = ()
    """The cell types with unknown delays in the core from which `clock_mhz` was derived."""

    @property
    def stages(self) -> int:
        """The stage count. For a program it is the total of all cores."""
        return sum(filter(None, list_stated_stages(self.design)))

    @property
    def task_stages(self) -> dict[str, int | None]:
        """The stage count of each task of a program, by path. It is empty for a design."""
        designs = list_designs(self.design).items()
        return {path: design.hardware.stages for path, design in designs if path}

    def to_dict(self) -> dict[str, object]:
        hardware_keys = {"width", "height", "lanes", "rows", "family", "dsp_products"}
        return {
            "device": self.device.name,
            "speed_grade": self.device.speed,
            **self.design.hardware.model_dump(include=hardware_keys),
            "stages": self.stages,
            **({"task_stages": self.task_stages} if self.task_stages else {}),
            **self.resources.to_dict(),
            "available": self.device.capacity.to_dict(),
            "clock_mhz": self.clock_mhz,
            "clock_basis": self.clock_basis,
            "frames_per_s": self.frames_per_s,
            "one_pass_assumed": self.one_pass_assumed,
            "cell_updates_per_s": self.cell_updates_per_s,
            "board": self.board,
            "reserved": {name: part.to_dict() for name, part in self.reserved.items()},
            "routed": self.routed,
            "untimed_cells": self.untimed_cells,
        }
