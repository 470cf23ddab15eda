"""Double-buffered simulation state and the methods that step it."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from dtcnn.dynamics.codegen.abi import (
    EQUILIBRIUM_TEST,
    NO_TEST,
    RECORD_WORDS,
    SETTLED_TEST,
)
from dtcnn.dynamics.codegen.jit import SCAN_WORDS, compile_tile_kernel
from dtcnn.dynamics.lowering.kernel_calls import KernelCall
from dtcnn.dynamics.lowering.kernel_config import KernelConfig, LayerConfig
from dtcnn.dynamics.pair_energy import compute_pair_energy
from dtcnn.dynamics.recording import Recording
from dtcnn.dynamics.result import State
from dtcnn.dynamics.runtime import driver
from dtcnn.dynamics.runtime.buffers import StateBuffers, get_address
from dtcnn.dynamics.runtime.driver import NEVER, Int64Array
from dtcnn.dynamics.runtime.thread_pool import ThreadPool, get_max_thread_count
from dtcnn.dynamics.runtime.tiling import (
    build_tile_masks,
    compute_mask_layout,
    compute_padded_shape,
    divide_round_up,
    estimate_active_fraction,
)
from dtcnn.ir.planes import FrameInputs

Loader = Callable[["Simulator", State], None]
"""Writes an image's cell values into the x of one layer of a simulator."""

# Work is measured in bytes of sums multiplied by taps.
_WORK_BETWEEN_SIGNALS = 2**32
_WORK_PER_THREAD = 2**23
_MIN_STEPS_BETWEEN_THREAD_CHOICES = 8
_GROUPS_PER_THREAD = 64
_CACHE_BYTES = 3 * 2**17
_MIN_INTERLEAVED_BYTES = 2**20
_MAX_PASS_STEPS = 32
# Smaller arrays do not amortise the compilation of a kernel for their tap pattern in one
# short run.
_MIN_SPECIALISED_CELLS = 2**18
_MAX_GENERIC_WORK = 2**35
_RECORDED_STEPS_PER_CALL = 256

_generic_work: Counter[Hashable] = Counter()
"""For each set of specialised kernels, the work that generic ones have done in its place."""


def _decode_step(step: Any) -> int | None:
    return None if step == NEVER else int(step)


class Simulator:
    """Holds x(step) and x(step - 1), and records the first step that was settled.

    A step that changes nothing is not counted, so `step` stops at convergence.

    Args:
        config: The lowered network.
        shape: Rows and columns of the array.
        threads: The thread count, or None to choose it from the work of the active tiles.
        tally: Record overflow counts and observed ranges.
        skip_inactive: Skip tiles whose neighbourhood did not change.
        overlapped: Overlap the two x buffers; see `StateBuffers`.
        first_bias_bits: The width of the first layer's g, if it differs from that of `config`.
    """

    def __init__(
        self,
        config: KernelConfig,
        shape: tuple[int, ...],
        *,
        threads: int | None = 1,
        tally: bool = False,
        skip_inactive: bool = True,
        overlapped: bool = False,
        first_bias_bits: int | None = None,
    ) -> None:
        vector_format = config.vector_format
        first_format = (
            vector_format._replace(bias_bits=first_bias_bits) if first_bias_bits else vector_format
        )
        self.config = config
        rows, stride = compute_padded_shape(shape, vector_format.lane_count)
        self._first_format = first_format
        self._tally = tally
        self.buffers = StateBuffers(config, shape, first_format.bias_bits, overlapped=overlapped)
        self._masks = build_tile_masks(
            config, *shape, skip_inactive=skip_inactive and not overlapped
        )
        blocks = self.buffers.argument_blocks
        self._layers = np.array(
            [
                (
                    *(0, 0, 0, 0, blocks[layer.step_call], blocks[layer.bias_call]),
                    *(blocks[layer.energy_call or 0], 0, NEVER),
                )
                for layer in config.layers
            ],
            driver.LAYER_STATE,
        )
        self._kernel_set = first_format, tally, *(call.specialised for call in config.calls)
        # Statistics are used in sweeps over many formats, where compile time would dominate.
        self._bind_kernels(
            is_specialised=(rows * stride >= _MIN_SPECIALISED_CELLS and not tally)
            or _generic_work[self._kernel_set] >= _MAX_GENERIC_WORK
        )
        self._pair_energies: list[list[Any]] = []
        self._checkpoint = np.empty(0, np.int64)
        self._records: list[Int64Array] = []
        self.is_recording = tally or config.product_bits is not None

        self._work = (
            self.buffers.cell_count
            * (config.operation_count + 8 * len(config.layers))
            * vector_format.sum_bits
            // 8
        )
        self._adapts_threads = False
        if self.is_recording or overlapped:
            threads = 1
        elif threads is None:
            useful_count = self._work // _WORK_PER_THREAD
            threads = min(get_max_thread_count(), useful_count) if useful_count > 1 else 1
            self._adapts_threads = threads > 1
        layout = compute_mask_layout(config, *shape)
        threads = min(threads, layout.band_count)

        runs = np.zeros(1, driver.RUN_STATE)
        self._thread_pool = ThreadPool(threads, config, runs, self._layers, self._masks)
        run = runs[0]
        self._run = run
        run["band_count"], run["band_pitch"], run["band_radius"] = layout
        # Overlapped buffers need the bands in strict order, upward as well as downward.
        group_size = 1 if overlapped else divide_round_up(SCAN_WORDS // 2, layout.band_pitch)
        if threads > 1:
            group_size = divide_round_up(layout.band_count, threads * _GROUPS_PER_THREAD)
        run["group_size"] = group_size
        run["group_count"] = divide_round_up(layout.band_count, group_size)
        self._step_bytes = None if overlapped or self.is_recording else self._count_step_bytes()
        run["overlapped"] = overlapped
        run["test"] = SETTLED_TEST
        for field in (
            "convergence_check_step",
            "settled_step",
            "checkpoint_step",
            "next_checkpoint_step",
        ):
            run[field] = NEVER

    def _count_step_bytes(self) -> int | None:
        """Return the cache that each interleaved step occupies, or None to interleave no steps."""
        config = self.config
        # A float x still changes after convergence, and a periodic band reads the opposite edge.
        if config.vector_format.is_float or any(
            layer.edge == "periodic" for layer in config.layers
        ):
            return None
        array_count = 3 * len(config.layers) + len(config.stored_images)
        total_bytes = array_count * self.buffers.cell_count * config.vector_format.word_bits // 8
        if total_bytes < _MIN_INTERLEAVED_BYTES:
            return None
        return int(total_bytes // self._run["band_count"] * max(1, self._run["band_radius"]))

    def _bind_kernels(self, *, is_specialised: bool) -> None:
        """Compile each call's generic or specialised kernel. Both give the same results."""
        config = self.config

        def compile_call(call: KernelCall, name: str) -> int:
            reads_first_bias = not call.layer_index and name in ("step", "energy", "statistics")
            variant = call.specialised if is_specialised else call.generic
            if variant is None:
                return 0
            return compile_tile_kernel(
                name,
                self._first_format if reads_first_bias else config.vector_format,
                variant,
                *((config.product_bits,) if name == "energy" else ()),
            )

        kernels = [compile_call(call, call.name) for call in config.calls]
        self._kernels = kernels
        self._is_specialised = is_specialised
        self.buffers.set_kernels(kernels)
        for state, layer in zip(self._layers, config.layers, strict=True):
            state["step_kernel"] = kernels[layer.step_call]
            if not layer.has_static_bias:
                state["bias_kernel"] = kernels[layer.bias_call]
            if layer.energy_call is not None:
                state["energy_kernel"] = kernels[layer.energy_call]
            if self._tally:
                state["statistics_kernel"] = compile_call(
                    config.calls[layer.step_call], "statistics"
                )

    def _count_generic_steps(self, step_count: int) -> None:
        """Specialise the kernels once the generic ones have cost about a compilation."""
        _generic_work[self._kernel_set] += step_count * self._work
        if _generic_work[self._kernel_set] >= _MAX_GENERIC_WORK:
            self._bind_kernels(is_specialised=True)

    def load_bias(self, loaders: FrameInputs[Loader]) -> None:
        """Load the stored images and compute each static g. The input is left in the first x."""
        loaders.input(self, self.buffers.x[0][0])
        for plane, image in self.buffers.images.items():
            loaders[plane](self, image)
        self.compute_static_biases(self.config.layers)

    def compute_static_biases(self, layers: Iterable[LayerConfig]) -> None:
        """Compute the g of each of `layers` that depends only on the images."""
        for layer in layers:
            if layer.has_static_bias and not layer.has_constant_bias:
                call = layer.bias_call
                self.run_parallel_kernel(self._kernels[call], self.buffers.argument_blocks[call])

    def load_images(self, loaders: FrameInputs[Loader]) -> None:
        """Call `load_bias`, and set every layer's initial state."""
        self.load_bias(loaders)
        x = self.buffers.x[0]
        for layer_index, layer in reversed(list(enumerate(self.config.layers))):
            if not isinstance(layer.initial, str):
                x[layer_index] = layer.initial
            elif layer.initial != "input":
                loaders[layer.initial](self, x[layer_index])
            elif layer_index:
                x[layer_index] = x[0]

    def run_parallel_kernel(self, kernel: int, kernel_args: int) -> None:
        """Call the kernel at the address `kernel` on every tile, on all threads."""
        self._thread_pool.run(driver.run_parallel_kernel, kernel, kernel_args)

    @property
    def step(self) -> int:
        return int(self._run["step"])

    @property
    def converged(self) -> bool:
        return bool(self._layers[-1]["stopped_step"] != NEVER)

    @property
    def period(self) -> int | None:
        """The steps since the checkpoint if the state equals it, else None."""
        return int(self._run["period"]) or None

    @property
    def settled_step(self) -> int | None:
        return _decode_step(self._run["settled_step"])

    @property
    def stopped_steps(self) -> tuple[int | None, ...]:
        steps = list(map(_decode_step, self._layers["stopped_step"].tolist()))
        if steps[0] is None or steps[-1] is not None:
            return tuple(steps)
        # A layer that is still may move again, unless every layer that can reach it is still too.
        stopped_count = 0
        last_source_index = 0
        for layer_index, layer in enumerate(self.config.layers):
            last_source_index = max(last_source_index, layer.last_source_index)
            if last_source_index == layer_index and steps[layer_index] is not None:
                stopped_count = layer_index + 1
        return (*steps[:stopped_count], *[None] * (len(steps) - stopped_count))

    def get_state(self, step: int) -> State:
        """Return a view of every layer's x at `step`, which is the current or the previous step."""
        view: State = self.buffers.x[step & 1]
        return view

    def get_state_bits(self, step: int) -> Int64Array:
        view: Int64Array = self.buffers.flat[step & 1]
        return view

    def enable_cycle_detection(self, first_checkpoint_step: int) -> None:
        """Start Brent's cycle detection, with the first checkpoint at `first_checkpoint_step`."""
        self._checkpoint = np.empty(self.buffers.flat.shape[1], np.int64)
        self._run["next_checkpoint_step"] = first_checkpoint_step

    def set_checkpoint(self, bits: Int64Array, step: int) -> None:
        """Stop when the state equals `bits`, which is the state at `step`."""
        self._checkpoint = bits
        self._run["checkpoint_step"] = step
        self._run["next_checkpoint_step"] = NEVER

    def disable_cycle_detection(self) -> None:
        self.set_checkpoint(np.empty(0, np.int64), NEVER)
        self._run["period"] = 0

    def set_convergence_check_step(self, step: int) -> None:
        """Let `step` exit early: x(step + 1) is not read, only whether x(step) is final."""
        if not self.is_recording:
            self._run["convergence_check_step"] = step

    def stop_recording(self) -> None:
        self.is_recording = False
        self._run["record_address"] = 0

    def advance(self, stop_step: int, on_progress: Callable[[int], None] | None = None) -> None:
        """Step to `stop_step`, or until the state converges or equals the checkpoint."""
        # Python handles Ctrl-C only between native calls, so each takes a fraction of a second.
        steps_per_call = max(1, _WORK_BETWEEN_SIGNALS // (self._work + 2**12))
        has_pair_terms = self.is_recording and any(layer.pair_terms for layer in self.config.layers)
        if self.is_recording:
            steps_per_call = 1 if has_pair_terms else min(steps_per_call, _RECORDED_STEPS_PER_CALL)
        while (step := self.step) < stop_step and not (self.converged or self.period):
            if step and on_progress:
                on_progress(step)
            steps = min(steps_per_call, stop_step - step)
            if self._adapts_threads:
                steps = min(steps, max(_MIN_STEPS_BETWEEN_THREAD_CHOICES, step // 4))
            if has_pair_terms:
                self._record_pair_energies()
            if self.is_recording:
                records = np.zeros((steps, len(self._layers), RECORD_WORDS), np.int64)
                self._run["record_address"] = get_address(records)
                self._run_steps(step + steps)
                self._records.append(records[: self.step - step + self.converged])
            else:
                self._run_steps(step + steps)
            if not self._is_specialised:
                self._count_generic_steps(self.step - step)

    def _record_pair_energies(self) -> None:
        self._pair_energies.append(
            [
                compute_pair_energy(layer.pair_terms, x) if layer.pair_terms else 0
                for layer, x in zip(self.config.layers, self.get_state(self.step), strict=True)
            ]
        )

    def _run_steps(self, stop_step: int) -> None:
        even, odd = self.buffers.flat
        active_fraction = 1.0
        if self.step and (self._adapts_threads or self._step_bytes):
            active_fraction = estimate_active_fraction(self._masks, self.step & 1)
        # Where most tiles are skipped, workers would mostly spin.
        parallel = self._thread_pool.has_workers and (
            not self._adapts_threads or self._work * active_fraction >= 2 * _WORK_PER_THREAD
        )
        if parallel or self._step_bytes is None:
            self._run["max_pass_steps"] = 1
        else:
            cached_steps = _CACHE_BYTES // max(1, int(self._step_bytes * active_fraction))
            self._run["max_pass_steps"] = min(_MAX_PASS_STEPS, max(2, cached_steps))
        self._thread_pool.run(
            driver.run_steps, even, odd, self._checkpoint, stop_step, parallel=parallel
        )

    def is_exact_equilibrium(self) -> bool:
        """Return whether every cell has a zero residual or is saturated toward its target.

        The simulator must have converged. The test may stop partway through a step, so the
        simulator cannot continue after it.
        """
        if not self.config.can_absorb_residuals:
            return True
        self.stop_recording()
        settled = self._run["settled_step"]
        self._run["test"] = EQUILIBRIUM_TEST
        self._masks[self.step & 1] = self._masks[driver.VALID_PLANE]
        self._run_steps(self.step + 1)
        self._run["settled_step"] = settled
        # The driver ends a test that has passed.
        return bool(self._run["test"] == NO_TEST)

    def get_recording(self) -> Recording:
        layers = range(len(self._layers)) if self._layers[0]["statistics_kernel"] else ()
        return Recording(
            self.config,
            self._records,
            self._pair_energies,
            [self.buffers.read_ranges(layer_index) for layer_index in layers],
        )
