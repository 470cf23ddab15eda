"""The result of `flow`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dtcnn_sim.backends.registry import explain_missing_cocotb
from dtcnn_sim.results import Cosimulation, Verification

if TYPE_CHECKING:
    from dtcnn.cost.resources import Resources


@dataclass(frozen=True)
class ResourceSavings:
    """Yosys's ECP5 resource counts without and with the reduction, at the same stage count."""

    before: Resources
    after: Resources

    def to_dict(self) -> dict[str, Any]:
        return {"before": self.before.to_dict(), "after": self.after.to_dict()}


@dataclass(frozen=True)
class FlowResult:
    full_frame: Cosimulation
    """The co-simulation of the written Verilog on the full image."""
    small_instances: tuple[Verification, ...]
    """The cocotb testbench on a small instance, once for each installed simulator."""
    savings: ResourceSavings | None
    files: tuple[Path, ...]

    @property
    def runs(self) -> tuple[Verification, ...]:
        return (self.full_frame, *self.small_instances)

    @property
    def instance_results(self) -> list[Cosimulation]:
        """The full-frame result for each of the core's `instances`."""
        return list(self.full_frame.tasks.values()) or [self.full_frame]

    @property
    def cocotb_skip_reason(self) -> str | None:
        """Why the cocotb testbenches did not run, or None if they ran."""
        return None if self.small_instances else explain_missing_cocotb()

    @property
    def passed(self) -> bool:
        return all(run.passed for run in self.runs)

    @property
    def failures(self) -> list[str]:
        return [
            f"{check.name} on {run.simulator}: {check.detail}"
            for run in self.runs
            for check in run.failures
        ]

    def to_dict(self) -> dict[str, Any]:
        result_data = self.full_frame.to_dict()
        # A design's only instance is described at the top level.
        instance_data = result_data.get("tasks", [result_data])
        for data, cosimulation in zip(instance_data, self.instance_results, strict=True):
            approved = cosimulation.core.approved
            data["certificate"] = approved.certificate.to_dict()
            data["reduction"] = approved.reduction and approved.reduction.to_dict()
        return result_data | {
            "passed": self.passed,
            "top": self.full_frame.core.top,
            "files": [str(path) for path in self.files],
            "waveform": str(self.files[-1]) if self.full_frame.waveform else None,
            "simulators": [run.simulator for run in self.runs],
            "small_instances": [run.to_dict() for run in self.small_instances],
            "cocotb_skip_reason": self.cocotb_skip_reason,
            "resources": self.savings and self.savings.to_dict(),
        }
