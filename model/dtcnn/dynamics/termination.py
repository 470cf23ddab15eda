"""Running a simulator to termination, and classifying how the run terminated."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dtcnn.dynamics.lowering.floating import CONVERGENCE_TOLERANCE
from dtcnn.dynamics.lowering.kernel_calls import FLOAT_STATE_LIMIT
from dtcnn.dynamics.recording import Recording
from dtcnn.dynamics.result import Result, RunStatus, State
from dtcnn.dynamics.simulator import Simulator
from dtcnn.dynamics.stall import is_stalled
from dtcnn.dynamics.stall_bound import is_stall_excluded
from dtcnn.fixed_point.pixels import get_word_dtype
from dtcnn.ir.network import Network
from dtcnn.limits import MAX_STEPS
from dtcnn.progress import Progress
from dtcnn.schema.design import Design
from dtcnn.theory.quantised_design import QuantisedDesign

DEFAULT_MAX_STEPS = 100_000

# Most runs end before this step, and so never allocate a checkpoint.
_FIRST_CHECKPOINT_STEP = 32
_FIRST_CHECKPOINT_STEP_OF_FIXED_RUN = 1024
# A state that the limit confines can oscillate below it.
_DIVERGED_MAGNITUDE = FLOAT_STATE_LIMIT / 1e10


def copy_states(simulator: Simulator, step: int, network: Network | None) -> tuple[State, ...]:
    """Copy every layer's x at `step` in its word type, or as floats if `network` is None."""
    if network is None:
        return tuple(x.copy() for x in simulator.get_state(step))
    layers = zip(simulator.get_state(step), network.layers, strict=True)
    return tuple(x.astype(get_word_dtype(layer.state_bits)) for x, layer in layers)


@dataclass(frozen=True)
class PreparedRun:
    quantised: QuantisedDesign
    network: Network | None
    """None for the float model."""
    create_simulator: Callable[..., Simulator]
    """Returns a simulator at step 0. With `recording=False` it records no energy or statistics."""
    progress: Progress
    stall_counts_all_cells: bool = False
    """Whether the stall test applies `tolerance_cells` to all cells, not to the foreground."""

    @property
    def design(self) -> Design:
        return self.quantised.design

    @property
    def _can_cycle(self) -> bool:
        """Whether a repeated state has the same future, which stochastic rounding prevents."""
        return not (self.network and self.network.fixed.is_stochastic)

    def run_fixed_steps(self, steps: int) -> Result:
        """Return x(steps). A cycle is not a failure here: complete periods are skipped."""
        simulator = self.create_simulator()
        if self._can_cycle and not simulator.is_recording:
            simulator.enable_cycle_detection(_FIRST_CHECKPOINT_STEP_OF_FIXED_RUN)
        # The step after shows whether x(steps) has converged or settled.
        last_step = steps
        simulator.set_convergence_check_step(last_step)
        self._advance(simulator, last_step + 1, total=steps)
        if simulator.period:
            last_step = simulator.step + (steps - simulator.step) % simulator.period
            simulator.disable_cycle_detection()
            self._advance(simulator, last_step + 1, total=last_step)
        if simulator.converged:
            if not self._has_diverged(simulator):
                return self._build_result(simulator, "converged", simulator.step)
            last_step = simulator.step
        return self._build_result(simulator, "step-limit", last_step, requested_steps=steps)

    def run_until_converged(self, needs_stall_test: Callable[[Result], bool]) -> Result:
        """Run until convergence, a cycle or the step limit.

        The stall test can take longer than the run, so it is applied only to a result for which
        `needs_stall_test` returns True.
        """
        simulator = self.create_simulator()
        step_limit, may_cycle = self._advance_to_limit(simulator)
        period = simulator.period
        # Free the checkpoint before the result's arrays are allocated.
        simulator.disable_cycle_detection()
        if self._has_diverged(simulator):
            return self._build_result(simulator, "step-limit", min(simulator.step, step_limit))
        if simulator.converged:
            result = self._build_result(simulator, "converged", simulator.step)
            if (
                self.network is None
                # Rounded products can cancel a residual that is not 0.
                or (not self.network.fixed.rounds_products and simulator.is_exact_equilibrium())
                or not needs_stall_test(result)
                or is_stall_excluded(
                    self.design,
                    self.network,
                    result.state,
                    simulator.buffers.first_bias,
                    self.stall_counts_all_cells,
                )
            ):
                return result
            bias = simulator.buffers.first_bias.copy()
            images = {plane: image.copy() for plane, image in simulator.buffers.images.items()}
            del simulator
            max_steps = max(self.design.max_steps or 0, DEFAULT_MAX_STEPS)
            if is_stalled(
                self.design,
                self.network,
                result.states,
                bias,
                images,
                max_steps,
                self.progress,
                self.stall_counts_all_cells,
            ):
                return replace(result, status="stalled", succeeded=False)
            return result

        result = self._build_result(simulator, "step-limit", min(simulator.step, step_limit))
        recording = simulator.get_recording()
        if may_cycle and not period:
            # The checkpoint lags, so a cycle may have closed undetected. Then x(step_limit) recurs.
            simulator.stop_recording()
            simulator.set_checkpoint(simulator.get_state_bits(step_limit).copy(), step_limit)
            self._advance(simulator, 2 * step_limit, "looking for a cycle", 2 * step_limit)
            period = simulator.period
        del simulator
        return self._find_cycle_start(result, recording, period, step_limit) if period else result

    def _has_diverged(self, simulator: Simulator) -> bool:
        """Return whether a float x has grown so far that terms may have read it clipped."""
        if self.network or not any(layer.is_state_read for layer in self.quantised.equations):
            return False
        x = simulator.get_state(simulator.step)
        return bool(max(x.max(), -x.min()) > _DIVERGED_MAGNITUDE)

    def _advance(
        self,
        simulator: Simulator,
        stop_step: int,
        task: str = "simulating",
        total: int | None = None,
    ) -> None:
        simulator.advance(stop_step, lambda step: self.progress(task, step, total))

    def _advance_to_limit(self, simulator: Simulator) -> tuple[int, bool]:
        """Return the step limit, and whether the run might be in a cycle."""
        step_limit = self.design.max_steps or DEFAULT_MAX_STEPS
        if self._can_cycle:
            simulator.enable_cycle_detection(_FIRST_CHECKPOINT_STEP)
        self._advance(simulator, step_limit + 1)
        if simulator.converged or simulator.period or not self._can_cycle:
            return step_limit, self._can_cycle
        # Imported late: few runs reach this point, and the certificate imports SciPy.
        from dtcnn.theory.certificate import check

        width = simulator.buffers.width
        height = simulator.buffers.height
        if not check(self.quantised, (width, height)).certified:
            return step_limit, True
        if not self.design.max_steps:
            if self.network:
                simulator.disable_cycle_detection()
                step_limit = MAX_STEPS
            else:
                # The guarantee covers only the quantised numbers, so floats keep a finite limit:
                # several times what diffusion across the array takes, or a wave through every cell.
                step_limit += int(64 * max(width, height) ** 2 / self.quantised.network.eta)
            self._advance(simulator, step_limit + 1)
        return step_limit, self.network is None

    def _find_cycle_start(
        self, step_limit_result: Result, recording: Recording, period: int, step_limit: int
    ) -> Result:
        """Run two simulators one period apart; they are first equal at the start of the cycle."""
        trailing = self.create_simulator(recording=False)
        leading = self.create_simulator(recording=False)
        task = "finding the start of the cycle"
        leading.set_checkpoint(trailing.get_state_bits(0), 0)
        self._advance(leading, period, task)
        while not leading.period:
            if leading.step >= step_limit:
                return step_limit_result
            start = trailing.step + 1
            trailing.advance(start)
            leading.set_checkpoint(trailing.get_state_bits(start), start)
            leading.advance(start + period)
            if start % 64 == 0:
                self.progress(task, start, None)
        del leading
        start = trailing.step
        states = copy_states(trailing, start, self.network)
        if self.network is None:
            period = _find_observable_period(trailing, states, period)
        energy = recording.decode_energy(start + period)
        for trace in energy or ():
            trace.extend(trace[start : start + 1])
        return replace(
            step_limit_result,
            states=states,
            status="cycle",
            steps=start,
            period=period,
            energy=energy,
            tallies=recording.decode_statistics(start + period),
        )

    def _build_result(
        self, simulator: Simulator, status: RunStatus, step: int, requested_steps: int | None = None
    ) -> Result:
        """`requested_steps` is the step count that x(step) represents in a fixed-length run."""
        recording = simulator.get_recording()
        is_valid = not self._has_diverged(simulator)
        states = copy_states(simulator, step, self.network)
        return Result(
            states=states,
            status=status,
            steps=step if requested_steps is None else requested_steps,
            settled_step=simulator.settled_step if is_valid else None,
            stopped_steps=simulator.stopped_steps if is_valid else (None,) * len(states),
            period=None,
            succeeded=is_valid and (status == "converged" or requested_steps is not None),
            frac_bits=self.design.fixed.frac_bits if self.network else None,
            positive=self.design.positive or "white",
            recoder=self.design.recoder,
            energy=recording.decode_energy(step + 1),
            tallies=recording.decode_statistics(step),
            cell_model=self.design.cell_model,
        )


def _find_observable_period(simulator: Simulator, states: tuple[State, ...], period: int) -> int:
    """Return the shortest divisor of `period` that repeats within the float tolerance."""
    start = simulator.step
    for candidate_period in range(2, period // 2 + 1):
        if period % candidate_period == 0:
            simulator.advance(start + candidate_period)
            if (
                np.abs(simulator.get_state(start + candidate_period) - states).max()
                <= CONVERGENCE_TOLERANCE
            ):
                return candidate_period
    return period
