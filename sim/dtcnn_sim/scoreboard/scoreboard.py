"""The comparison of every recorded cell and status output with the integer model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from dtcnn.dynamics.states import exact_energy, quantise_inputs, trajectory
from dtcnn.fixed_point.pixels import Image, Words
from dtcnn.ir.network import Network, QuantisedLayer
from dtcnn.ir.planes import FrameInputs
from dtcnn.planning.codebook import StateEncoding
from dtcnn.progress import Progress
from dtcnn_rtl.core import Probe
from dtcnn_sim.results import Mismatch
from dtcnn_sim.scoreboard.observation import Observation, ObservedCells, SimulationFailure
from dtcnn_sim.stimulus.frames import Frame


class FrameRef(NamedTuple):
    """One occurrence of a frame in the simulation."""

    observation: Observation
    frame_index: int

    @property
    def frame(self) -> Frame:
        return self.observation.scenario.frames[self.frame_index]


@dataclass
class MismatchCounter:
    """The number of values compared, the number that differed, and the first failure."""

    compared_count: int = 0
    mismatch_count: int = 0
    failure: SimulationFailure | None = None


@dataclass
class FrameRecord:
    """What the hardware produced for the first occurrence of the input frame."""

    output: Words
    settled: bool
    steps: int
    states: tuple[Words, ...] = ()
    """Each layer's x at the last recorded step."""
    energy_steps: list[int] = field(default_factory=list)
    """The recorded steps."""
    energy: list[tuple[int | None, ...]] = field(default_factory=list)
    """By recorded step, each layer's share of its group's energy. None if that has no energy."""
    y_changed: list[tuple[bool, ...]] = field(default_factory=list)
    """Whether each layer's y, or an x that terms read, changed between two recorded steps."""

    @staticmethod
    def from_frame_ref(frame_ref: FrameRef) -> FrameRecord:
        """Return the record of the ports, with no states yet."""
        observation, frame_index = frame_ref
        status = observation.read_status(frame_index)
        return FrameRecord(
            output=observation.read_output_frame(frame_index).values,
            settled=bool(status.get("settled")),
            steps=status.get("steps", sum(run.steps for run in frame_ref.frame.runs)),
        )

    @property
    def energy_by_layer(self) -> tuple[list[int], ...]:
        """`energy` by layer and then by step. The list is empty for a layer without an energy."""
        traces = zip(*self.energy, strict=True)
        return tuple([share for share in trace if share is not None] for trace in traces)

    def append_states(
        self, network: Network, step: int, states: tuple[Words, ...], words: FrameInputs[Words]
    ) -> None:
        """Record each layer's x(`step`), and its energy for the raw images `words`."""
        if self.states:
            self.y_changed.append(
                tuple(map(_has_visible_change, network.layers, self.states, states, strict=True))
            )
        self.states = states
        self.energy_steps.append(step)
        self.energy.append(exact_energy(network, states, words))


class Scoreboard:
    """Compares the observations of one core with the model.

    It holds one step of one frame at a time, so its memory does not grow with the stages.

    Args:
        observations: One for each scenario that ran.
        input_frame: The frame that `record` describes. A mismatch is reported in it if it has one.
    """

    def __init__(self, observations: Sequence[Observation], input_frame: Frame) -> None:
        self.input_frame = input_frame
        self._probes_by_stage: dict[int, list[Probe]] = defaultdict(list)
        for probe in observations[0].monitors.probes:
            self._probes_by_stage[probe.step].append(probe)
        self._frame_refs: dict[Frame, list[FrameRef]] = {input_frame: []}
        for observation in observations:
            for frame_index, frame in enumerate(observation.scenario.frames):
                self._frame_refs.setdefault(frame, []).append(FrameRef(observation, frame_index))
        self.record = FrameRecord.from_frame_ref(self._frame_refs[input_frame][0])
        self.states = MismatchCounter()
        self.outputs = MismatchCounter()
        self.statuses = MismatchCounter()

    def compare_frames(self, progress: Progress) -> None:
        """Compare every occurrence of every frame, and update the counters and `record`."""
        for frame, frame_refs in self._frame_refs.items():
            if self._probes_by_stage and not frame.is_masked:
                self._compare_trajectory(frame, progress)
            for frame_ref in frame_refs:
                self._compare_output(frame_ref)
                self._compare_status(frame_ref)

    def _compare_trajectory(self, frame: Frame, progress: Progress) -> None:
        network = frame.core.approved.network
        words = quantise_inputs(network, frame.inputs)
        steps = range(frame.steps + 1)
        for step, expected in zip(steps, trajectory(network, words), strict=False):
            progress(f"Comparing {frame.name}", step, len(steps))
            # A multi-pass core reuses its stages. Step 0 has a probe of its own.
            stage = step and (step - 1) % frame.core.stages + 1
            if probes := self._probes_by_stage.get(stage):
                actual = [
                    self._compare_states(frame_ref, probes, step, expected)
                    for frame_ref in self._frame_refs[frame]
                ]
                if frame is self.input_frame:
                    self.record.append_states(network, step, actual[0], words)

    def _compare_states(
        self, frame_ref: FrameRef, probes: Sequence[Probe], step: int, expected: Sequence[Words]
    ) -> tuple[Words, ...]:
        """Compare each layer's x(`step`) with `expected`, and return the hardware's values."""
        observation, frame_index = frame_ref
        actual = tuple(np.zeros_like(state) for state in expected)
        for probe in probes:
            rows = slice(probe.first_row, None, probe.row_stride)
            for layer_index, cells in enumerate(observation.read_states(frame_index, probe, step)):
                expected_rows = expected[layer_index][rows]
                layer = observation.core.layers[layer_index]
                encoding = probe.encodings[layer_index]
                states = _decode_states(layer, encoding, cells, expected_rows)
                actual[layer_index][rows] = states.values
                self._compare_cells(frame_ref, states, expected_rows, step, layer_index + 1, probe)
        return actual

    def _compare_output(self, frame_ref: FrameRef) -> None:
        frame = frame_ref.frame
        last_run = frame.runs[-1]
        cells = frame_ref.observation.read_output_frame(frame_ref.frame_index)
        last_layer = len(last_run.result.states)
        self._compare_cells(frame_ref, cells, frame.expected_output, last_run.steps, last_layer)

    def _compare_cells(
        self,
        frame_ref: FrameRef,
        cells: ObservedCells,
        expected: Image,
        step: int,
        layer: int,
        probe: Probe | None = None,
    ) -> None:
        """Count the mismatches in `cells`, which come from `probe` or else the output port."""
        counter = self.states if probe else self.outputs
        differs = (cells.values != expected).ravel()
        differs[cells.received_count :] = True
        counter.compared_count += differs.size
        counter.mismatch_count += int(np.count_nonzero(differs))
        if not differs.any():
            return
        cell_index = int(differs.argmax())
        row, column = divmod(cell_index, expected.shape[1])
        mismatch = Mismatch(
            step=step,
            layer=layer,
            row=probe.first_row + row * probe.row_stride if probe else row,
            column=column,
            expected=int(expected[row, column]),
            actual=int(cells.values[row, column]) if cell_index < cells.received_count else None,
            at_output=probe is None,
            frame=frame_ref.frame.name,
        )
        reported = counter.failure.mismatch if counter.failure else None
        if reported is None or _is_earlier_in_frame(mismatch, reported):
            observation = frame_ref.observation
            monitor = observation.monitors.probes[probe] if probe else observation.monitors.output
            beat_index = cells.first_beat + cell_index // (probe or observation.core).lanes
            cycle = observation.estimate_cycle(monitor, beat_index)
            counter.failure = observation.create_failure(str(mismatch), cycle, mismatch)

    def _compare_status(self, frame_ref: FrameRef) -> None:
        """Compare the outputs that are valid with `frame_done`."""
        observation, frame_index = frame_ref
        frame = frame_ref.frame
        actual = observation.read_status(frame_index)
        expected = {"memory_error": 0, "steps": frame.steps, "settled": int(frame.expected_settled)}
        wrong_ports = [
            port for port in expected if port in actual and actual[port] != expected[port]
        ]
        self.statuses.compared_count += 1
        if actual and not wrong_ports:
            return
        self.statuses.mismatch_count += 1
        if self.statuses.failure is None:
            port = wrong_ports[0] if actual else "settled"
            outcome = f"it was {actual[port]}" if actual else "frame_done never pulsed"
            self.statuses.failure = observation.create_failure(
                f"{port} should be {expected[port]} for {frame.name} and {outcome}",
                observation.estimate_cycle(observation.monitors.status, frame_index),
            )


def _decode_states(
    layer: QuantisedLayer, encoding: StateEncoding | None, cells: ObservedCells, expected: Words
) -> ObservedCells:
    """Return the x that the probed `cells` represent. An unassigned code differs from `expected`.

    A code for y represents every x with that output. It gives `expected` if that is one of them.
    """
    if encoding is None:
        return cells
    states = ~expected
    outputs = _compute_outputs(layer, expected)
    for code, value in encoding.codebook.get_values_by_code().items():
        has_code = cells.values == code
        states[has_code] = value
        if encoding.is_output:
            np.copyto(states, expected, where=has_code & (outputs == value))
    return replace(cells, values=states)


def _has_visible_change(layer: QuantisedLayer, before: Words, after: Words) -> bool:
    """Return whether a term can distinguish the states `before` and `after` of `layer`."""
    if layer.is_state_read:
        return not np.array_equal(before, after)
    return not np.array_equal(_compute_outputs(layer, before), _compute_outputs(layer, after))


def _compute_outputs(layer: QuantisedLayer, states: Words) -> Words:
    if layer.cell_model == "sign":
        return np.where(states >= 0, layer.one, -layer.one)
    return np.clip(states, -layer.one, layer.one)


def _is_earlier_in_frame(first: Mismatch, second: Mismatch) -> bool:
    get_position = attrgetter("step", "layer", "row", "column")
    return first.frame == second.frame and bool(get_position(first) < get_position(second))
