"""One simulation of a core: its sources, scenarios and monitors, and the waveform of a failure."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dtcnn.errors import InputError, Keyword
from dtcnn.io.atomic_output import atomic_outputs
from dtcnn.io.overwrite_policy import OverwritePolicy
from dtcnn.toolchain.cache import compute_cache_key, prune_cache_directory
from dtcnn.toolchain.temp_directories import create_temp_directory
from dtcnn_rtl.core import Core
from dtcnn_rtl.processor.core import LoadedProcessor
from dtcnn_sim.backends.registry import get_backend
from dtcnn_sim.bench import BenchConfig, Trace, WaveformRange
from dtcnn_sim.netlist import NETLIST_SLOWDOWN, synthesise_netlist
from dtcnn_sim.options import VerificationOptions
from dtcnn_sim.raster_adapter import wrap_with_raster_adapter
from dtcnn_sim.scoreboard.monitors import MonitorSet
from dtcnn_sim.scoreboard.observation import Observation, SimulationFailure
from dtcnn_sim.scoreboard.register_responses import list_register_monitors
from dtcnn_sim.scoreboard.task_runs import TaskMonitors
from dtcnn_sim.stimulus.frames import Frame
from dtcnn_sim.stimulus.program_scenarios import add_program_accesses
from dtcnn_sim.stimulus.raster_scenarios import build_raster_scenarios
from dtcnn_sim.stimulus.register_scenarios import build_register_scenarios
from dtcnn_sim.stimulus.scenarios import Scenario, build_stream_scenarios
from dtcnn_sim.stimulus.step_budget import estimate_cell_updates, select_probes

_CYCLES_BEFORE_FAILURE = 128
_CYCLES_AFTER_FAILURE = 512


class SimulationRun:
    """The bench and the scenarios for one input frame.

    Attributes:
        thorough: Whether the run includes every scenario.
        nested_instances: Each monitored instance below the top module, with its monitors.
        task_monitors: The monitors of the tasks of a loaded processor, or None.
    """

    def __init__(self, input_frame: Frame, options: VerificationOptions) -> None:
        core = input_frame.core
        self._core = core
        self._options = options
        self._backend = get_backend(options.simulator)
        self._backend.check_installation()
        # Synthesis flattens the hierarchy and renames wires, so a netlist exposes only its ports.
        probes = () if options.netlist else select_probes(core, input_frame.steps)
        self._monitors = MonitorSet.from_core(core, probes)
        self.nested_instances = [
            (
                instance,
                MonitorSet.from_core(
                    instance.core, select_probes(instance.core, run.steps), instance.instance_name
                ),
            )
            for run in input_frame.runs
            if (instance := run.instance).hierarchy and not options.netlist
        ]
        self.task_monitors = None
        if isinstance(core, LoadedProcessor) and not options.netlist:
            probes = select_probes(core.processor, input_frame.steps)
            self.task_monitors = TaskMonitors.from_core(core.processor, probes)
        self._bench = self._configure_bench()
        self.thorough = (
            self._is_small(input_frame) if options.thorough is None else options.thorough
        )
        build_scenarios = build_raster_scenarios if core.approved.raster else build_stream_scenarios
        scenarios = build_scenarios(input_frame, options.seed, thorough=self.thorough)
        if isinstance(core, LoadedProcessor):
            scenarios = add_program_accesses(core, scenarios, options.seed)
        self._scenarios = [
            *scenarios,
            *build_register_scenarios(core, scenarios[0], options.seed, thorough=self.thorough),
        ]

    @contextmanager
    def observe_scenarios(self) -> Iterator[list[Observation]]:
        """Simulate, and yield an observation for each scenario. Exiting deletes their trace."""
        with create_temp_directory() as temp_directory:
            trace = Trace(temp_directory)
            self._simulate(self._scenarios, trace)
            yield [
                Observation(self._core, self._monitors, trace, index, scenario)
                for index, scenario in enumerate(self._scenarios)
                # No scenario runs after a timeout. The reset and the input frame always count.
                if index < 2 or trace.count_beats(index, self._monitors.input)
            ]

    def write_waveform(self, failure: SimulationFailure, policy: OverwritePolicy) -> Path:
        """Write a VCD file of the cycles around `failure`, and return its path.

        It repeats the simulation, since recording a waveform in every run is many times slower.
        """
        name = f"{self._core.top}-{compute_cache_key(self._bench.sources, failure)}.vcd"
        path = Path(self._options.waveform or prune_cache_directory("waveforms") / name)
        with create_temp_directory() as temp_directory:
            waveform = WaveformRange(
                path=temp_directory / "failure.vcd",
                first_cycle=max(failure.cycle - _CYCLES_BEFORE_FAILURE, 0),
                last_cycle=failure.cycle + _CYCLES_AFTER_FAILURE,
            )
            self._simulate(
                self._scenarios[: failure.scenario_index + 1], Trace(temp_directory), waveform
            )
            content = waveform.path.read_bytes()
        with atomic_outputs(policy) as transaction:
            transaction.write(path, content, explicit=not self._options.waveform)
        return path

    def _simulate(
        self, scenarios: Sequence[Scenario], trace: Trace, waveform: WaveformRange | None = None
    ) -> None:
        sequences = [scenario.sequence for scenario in scenarios]
        self._backend.run_simulation(
            self._bench, sequences, trace, self._options.progress, waveform
        )

    def _is_small(self, input_frame: Frame) -> bool:
        """Return whether every scenario together takes only seconds on the selected simulator."""
        cell_updates = estimate_cell_updates(self._core, input_frame.steps)
        slowdown = NETLIST_SLOWDOWN if self._options.netlist else 1
        return cell_updates * slowdown <= self._backend.max_cell_updates_for_all_scenarios

    def _configure_bench(self) -> BenchConfig:
        core = self._core
        override = self._options.verilog
        verilog = core.verilog if override is None else _read_verilog_override(core, override)
        sources = verilog, core.simulation_models
        if self._options.netlist:
            self._options.progress("Synthesising", 0, None)
            sources = synthesise_netlist(core, verilog)
        nested_monitors = [
            monitor.add_instance_prefix(instance.instance_name)
            for instance, monitor_set in self.nested_instances
            for monitor in monitor_set.result_monitors
        ]
        nested_monitors += self.task_monitors.recorded if self.task_monitors else ()
        monitors = *self._monitors.all_monitors, *list_register_monitors(core), *nested_monitors
        bench = BenchConfig(
            sources, core.top, core.ports, monitors, core.external_memories, core.repeated_modules
        )
        return (
            wrap_with_raster_adapter(bench, core.approved.raster.blanking)
            if core.approved.raster
            else bench
        )


def _read_verilog_override(core: Core, verilog: str | Path) -> str:
    """Return the text of `verilog`, or raise `InputError` if it lacks a port or probe of `core`."""
    text = verilog if isinstance(verilog, str) else verilog.read_text("utf-8-sig", "replace")
    identifiers = set(re.findall(r"\w+", text))
    port_names = (port.name for port in core.ports)
    for name in core.top, *port_names, *(probe.valid for probe in core.probes):
        if name not in identifiers:
            raise InputError(
                t"the Verilog has no {name}, so it is not this design's core of {core.stages}"
                t" stages; to test your own RTL, export a bench with {Keyword('testbench', True)}"
            )
    return text
