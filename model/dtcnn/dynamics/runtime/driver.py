"""The compiled step loop: it schedules dirty tiles on threads and detects termination."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dtcnn.dynamics.codegen.abi import (
    EQUILIBRIUM_TEST,
    MOVED,
    NO_TEST,
    RECORD_WORDS,
    SEGMENT_TILES,
    UNSETTLED,
)
from dtcnn.dynamics.codegen.jit import (
    SCAN_WORDS,
    apply_atomic,
    call_kernel,
    compile_entry_point,
    compile_inline,
    compile_internal,
    count_ones,
    find_nonzero_words,
    yield_cpu,
)

Int64Array = NDArray[np.int64]
TileMasks = NDArray[np.uint32]

NEVER = -1
_ZERO: Any = np.int64(0)
"""Numba compiles a function again for each literal argument, which this is not."""
RUN_STATE = np.dtype(
    [
        (name, np.int64)
        for name in (
            "band_count",
            "band_pitch",  # The words of a plane of the tile masks for one band.
            "band_radius",  # The row radius of the templates, in bands.
            "group_size",  # Bands that a thread claims at a time.
            "group_count",
            "first_group",  # Even steps go down from here, odd steps up from the group above.
            "unsettled_band",
            "overlapped",  # Whether the x buffers overlap, so steps must start at an edge.
            "max_pass_steps",  # The steps that one thread may interleave in a pass.
            "single_kernel",  # The kernel of a pass that is not a step, or 0.
            "single_kernel_args",
            "step",
            "convergence_check_step",  # This step exits early at the first unsettled change.
            "test",  # The convergence test to apply, until it passes.
            "unsettled",  # Like a layer's `moved`, one bit for each step of the pass.
            "settled_step",
            "record_address",  # The address of this step's records, or 0.
            "checkpoint_step",  # The step of the checkpoint state.
            "next_checkpoint_step",  # The step at which the checkpoint is replaced.
            "mismatch_index",  # Where the state last differed from the checkpoint.
            "period",
        )
    ]
)
LAYER_STATE = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("step_kernel", "bias_kernel", "energy_kernel", "statistics_kernel"),
            *("step_args", "bias_args", "energy_args", "moved", "stopped_step"),
        )
    ]
)

# A plane of the tile masks has a word for each segment, and a bit for each tile. An unused word
# precedes the segments of a band, and `band_radius` empty bands precede the first band.
# Planes 0 and 1 are the dirty masks of even and odd steps.
VALID_PLANE = 2
ALWAYS_ACTIVE_PLANE = 3
PLANE_COUNT = 4
# One row of counters per thread, and a last shared row. Rows share no cache line.
COUNTER_WORDS = 32
UNCLAIMED_GROUPS, SCRATCH_ADDRESS, WORKER_ACTIVE = range(3)
"""A thread's row: groups left in its region, its scratch address, and whether it is running."""
FINISHED_GROUPS, PASS_COUNT, IDLE_INCREMENT = range(3)
"""The shared row: groups finished in this pass, passes started, and the cost of an idle spin."""
_MIN_SWEEPS_PER_CHECKPOINT = 32
_CHECKPOINT_DUTY_DIVISOR = 4
"""Where steps can be interleaved, the checkpoint of step n expires n / this steps later."""
_SPIN_LIMIT = 2**17
WORKER_IDLE_SPIN_LIMIT = 2**12
"""A worker returns when its idle spin count reaches this."""


@compile_inline
def _read_mask(masks: TileMasks, plane: int, index: int) -> int:
    # Unsigned indices omit Numba's test for negative ones.
    return int(np.int64(masks[np.uint64(plane), np.uint64(index)]))


@compile_inline
def _mark_dirty(masks: TileMasks, plane: int, index: int, tiles: int) -> None:
    masks[np.uint64(plane), np.uint64(index)] |= np.uint32(tiles)


@compile_inline
def _locate_band(run: Any, band: int) -> int:
    """Return the index of the unused word that precedes the segments of `band`."""
    return int((band + run.band_radius) * run.band_pitch)


@compile_inline
def _find_active_segments(run: Any, masks: TileMasks, parity: int, index: int) -> int:
    """Return a bit for each of the `SCAN_WORDS` words from `index` that can have active tiles."""
    segments = find_nonzero_words(masks, ALWAYS_ACTIVE_PLANE, index)
    for distance in range(-run.band_radius, run.band_radius + 1):
        segments |= find_nonzero_words(masks, parity, index + distance * run.band_pitch)
    return int(segments & find_nonzero_words(masks, VALID_PLANE, index))


@compile_inline
def _compute_active_mask(run: Any, masks: TileMasks, parity: int, index: int) -> int:
    """Return the tiles of the segment at `index` that the previous step can have affected."""
    tiles = _read_mask(masks, ALWAYS_ACTIVE_PLANE, index) | _read_mask(masks, parity, index)
    offset = run.band_radius * run.band_pitch
    while offset > 0:
        tiles |= _read_mask(masks, parity, index - offset)
        tiles |= _read_mask(masks, parity, index + offset)
        offset -= run.band_pitch
    return tiles & _read_mask(masks, VALID_PLANE, index)


@compile_inline
def _is_outcome_known(run: Any, layers: Any) -> bool:
    """Return whether this step is run only for its tests, and they have already failed."""
    if run.test == EQUILIBRIUM_TEST:
        return bool(run.unsettled)
    return bool(
        run.step == run.convergence_check_step
        and layers[0].moved
        and (run.unsettled or run.test == NO_TEST)
    )


@compile_inline
def _step_segment(
    run: Any, layers: Any, masks: TileMasks, index: int, scratch: int, step_offset: int
) -> None:
    """Apply the step `run.step + step_offset` to the active tiles of the segment at `index`."""
    step = run.step + step_offset
    step_bit = 1 << step_offset
    row = int(np.int64(np.uint64(index) // np.uint64(run.band_pitch)))
    band = row - run.band_radius
    segment = index - row * run.band_pitch - 1
    active_mask = _compute_active_mask(run, masks, step & 1, index)
    tile_arguments = (step, band, segment, active_mask, scratch)
    dirty_mask = 0
    for layer_index in range(len(layers)):
        layer = layers[np.uint64(layer_index)]
        if layer.bias_kernel:
            call_kernel(layer.bias_kernel, layer.bias_args, tile_arguments, 0)
        test = NO_TEST if run.unsettled & step_bit else run.test
        result_flags = call_kernel(layer.step_kernel, layer.step_args, tile_arguments, test)
        dirty_mask |= result_flags
        # A branch on `MOVED` alone would be unpredictable.
        if result_flags & MOVED * (not layer.moved & step_bit):
            layer.moved |= step_bit
        if result_flags & UNSETTLED:
            run.unsettled |= step_bit
            run.unsettled_band = band
    # Bit 0 of `dirty_mask` is the last tile of the preceding segment.
    next_parity = step + 1 & 1
    _mark_dirty(masks, next_parity, index - 1, dirty_mask << SEGMENT_TILES - 1)
    _mark_dirty(masks, next_parity, index, dirty_mask >> 1)
    _mark_dirty(masks, next_parity, index + 1, dirty_mask >> SEGMENT_TILES + 1 & 1)


@compile_internal
def _step_bands(
    run: Any, layers: Any, masks: TileMasks, bands: tuple[int, int], scratch: int, step_offset: int
) -> None:
    """Apply the step `run.step + step_offset` to `range(*bands)`.

    The active segments are found before any call, so that the CPU can overlap successive calls.
    """
    parity = run.step + step_offset & 1
    start = _locate_band(run, bands[0])
    stop = _locate_band(run, bands[1])
    for index in range(start, stop):
        masks[np.uint64(parity ^ 1), np.uint64(index)] = 0
    for first_index in range(start, stop, SCAN_WORDS):
        pending = _find_active_segments(run, masks, parity, first_index)
        if stop - first_index < SCAN_WORDS:
            pending &= (1 << stop - first_index) - 1
        while pending and not _is_outcome_known(run, layers):
            index = first_index + count_ones(~pending & pending - 1)
            pending &= pending - 1
            _step_segment(run, layers, masks, index, scratch, step_offset)


@compile_internal
def _sweep_bands(
    run: Any, masks: TileMasks, bands: tuple[int, int], scratch: int, call: tuple[int, int, int]
) -> None:
    """Make `call`, a kernel with its block and `extra`, on every tile of `range(*bands)`."""
    kernel, kernel_args, extra = call
    if not kernel:
        return
    for band in range(bands[0], bands[1]):
        for segment in range(run.band_pitch - 1):
            valid_mask = _read_mask(masks, VALID_PLANE, _locate_band(run, band) + 1 + segment)
            call_kernel(kernel, kernel_args, (run.step, band, segment, valid_mask, scratch), extra)


@compile_inline
def _process_group(run: Any, layers: Any, masks: TileMasks, group: int, scratch: int) -> None:
    bands = group * run.group_size, min((group + 1) * run.group_size, run.band_count)
    if run.single_kernel:
        _sweep_bands(run, masks, bands, scratch, (run.single_kernel, run.single_kernel_args, _ZERO))
        return
    _step_bands(run, layers, masks, bands, scratch, _ZERO)
    for layer_index in range(len(layers) if run.record_address else 0):
        layer = layers[layer_index]
        record = run.record_address + 8 * RECORD_WORDS * layer_index
        _sweep_bands(run, masks, bands, scratch, (layer.energy_kernel, layer.energy_args, record))
        _sweep_bands(run, masks, bands, scratch, (layer.statistics_kernel, layer.step_args, record))


@compile_internal
def _process_groups(
    run: Any, layers: Any, masks: TileMasks, counters: Int64Array, thread_index: int
) -> None:
    """Claim and process groups of the current pass until none is left.

    Each thread starts on its own region, which therefore stays in its CPU's cache.
    """
    thread_count = len(counters) - 1
    scratch = counters[thread_index, SCRATCH_ADDRESS]
    finished_count = 0
    for rotated_index in range(thread_index, thread_index + thread_count):
        region = rotated_index % thread_count
        start = run.group_count * region // thread_count
        group_count = run.group_count * (region + 1) // thread_count - start
        while True:
            unclaimed_count = apply_atomic("add", counters, region, UNCLAIMED_GROUPS, -1)
            if unclaimed_count <= 0:
                break
            finished_count += 1
            first = run.first_group - start
            if not 0 <= first <= group_count:
                first = 0
            position = group_count - unclaimed_count
            # Alternating the direction starts a step on the bands that are still cached.
            group = first - 1 - position if run.step & 1 else first + position - group_count
            group += start + group_count if group < 0 else start
            _process_group(run, layers, masks, group, scratch)
    if finished_count:
        apply_atomic("add", counters, thread_count, FINISHED_GROUPS, finished_count)


@compile_entry_point
def run_worker(
    runs: Any, layers: Any, masks: TileMasks, counters: Int64Array, thread_index: int
) -> None:
    """Process groups of each pass until idle. A descheduled worker does not block a pass."""
    thread_count = len(counters) - 1
    seen_pass_count = 0
    idle_spin_count = 0
    while idle_spin_count < WORKER_IDLE_SPIN_LIMIT:
        pass_count = apply_atomic("load", counters, thread_count, PASS_COUNT, 0)
        if pass_count != seen_pass_count:
            seen_pass_count = pass_count
            idle_spin_count = 0
            _process_groups(runs[0], layers, masks, counters, thread_index)
        else:
            idle_spin_count += apply_atomic("load", counters, thread_count, IDLE_INCREMENT, 0)
            yield_cpu()
    apply_atomic("xchg", counters, thread_index, WORKER_ACTIVE, 0)


@compile_internal
def _run_pass(run: Any, layers: Any, masks: TileMasks, counters: Int64Array) -> None:
    thread_count = len(counters) - 1
    group_count = run.group_count
    apply_atomic("xchg", counters, thread_count, FINISHED_GROUPS, 0)
    for region in range(thread_count):
        size = group_count * (region + 1) // thread_count - group_count * region // thread_count
        apply_atomic("xchg", counters, region, UNCLAIMED_GROUPS, size)
    apply_atomic("add", counters, thread_count, PASS_COUNT, 1)
    _process_groups(run, layers, masks, counters, 0)
    # A running worker finishes within one group. Yielding at once could cost a time slice.
    spin_count = 0
    while apply_atomic("load", counters, thread_count, FINISHED_GROUPS, 0) < group_count:
        spin_count += 1
        if spin_count > _SPIN_LIMIT:
            yield_cpu()


@compile_internal
def _run_interleaved_pass(
    run: Any, layers: Any, masks: TileMasks, scratch: int, step_count: int
) -> None:
    """Apply `step_count` steps in one pass, so that a band is read from memory only once.

    Each step trails the previous one by the band radius. It therefore reads only finished bands,
    and overwrites only bands that the previous step no longer reads.
    """
    band_count = run.band_count
    # The cache holds about `max_pass_steps` bands, and the steps take turns on half as many.
    group_size = max(2, run.max_pass_steps // 2)
    for leading_band in range(0, band_count + (step_count - 1) * run.band_radius, group_size):
        for step_offset in range(step_count):
            first_band = leading_band - step_offset * run.band_radius
            bands = max(first_band, 0), min(first_band + group_size, band_count)
            if bands[0] < bands[1]:
                _step_bands(run, layers, masks, bands, scratch, step_offset)


@compile_internal
def _count_pass_steps(run: Any, stop_step: int) -> int:
    """Return the steps of the next pass. It cannot skip a state that is read or compared."""
    if run.checkpoint_step != NEVER:
        return 1
    for step in (run.convergence_check_step, run.next_checkpoint_step):
        if step >= run.step:
            stop_step = min(stop_step, step)
    return int(max(1, min(run.max_pass_steps, stop_step - run.step)))


@compile_internal
def _finish_step(run: Any, layers: Any) -> bool:
    """Consume the flags of `run.step`, and advance it if any cell moved. Return whether one did."""
    if run.record_address:
        run.record_address += 8 * RECORD_WORDS * len(layers)
    if run.test != NO_TEST and not run.unsettled & 1:
        run.settled_step = run.step
        run.test = NO_TEST
    run.unsettled >>= 1
    any_moved = False
    for layer_index in range(len(layers)):
        layer = layers[layer_index]
        any_moved |= bool(layer.moved & 1)
        layer.moved >>= 1
        if any_moved:
            # A layer that reads one above it can pause and then move again.
            layer.stopped_step = NEVER
        elif layer.stopped_step == NEVER:
            layer.stopped_step = run.step
    run.step += any_moved
    return any_moved


@compile_internal
def _is_checkpoint_amortised(run: Any, masks: TileMasks) -> bool:
    """Return whether `run.step` steps at the current activity cost much more than a state copy."""
    tile_count = 0
    # Skipping a band costs less than updating a tile.
    step_cost = run.band_count // 4
    for index in range(_locate_band(run, _ZERO), _locate_band(run, run.band_count)):
        tile_count += count_ones(_read_mask(masks, VALID_PLANE, index))
        step_cost += count_ones(_compute_active_mask(run, masks, run.step & 1, index))
    return bool(run.step * step_cost >= _MIN_SWEEPS_PER_CHECKPOINT * tile_count)


@compile_entry_point
def run_steps(
    runs: Any,
    layers: Any,
    masks: TileMasks,
    counters: Int64Array,
    even: Int64Array,
    odd: Int64Array,
    checkpoint: Int64Array,
    stop_step: int,
) -> None:
    """Step to `stop_step`, or until the state converges or equals `checkpoint`.

    The checkpoint is replaced at doubling steps (Brent's cycle detection, in constant memory).
    """
    run = runs[0]
    while run.step < stop_step:
        # The test exits at the first unsettled cell, usually near the previous one.
        starts_at_edge = run.test == NO_TEST or run.overlapped
        unsettled_group = run.unsettled_band // run.group_size
        run.first_group = 0 if starts_at_edge else unsettled_group + (run.step & 1)
        run.unsettled = 0
        step_count = _count_pass_steps(run, stop_step)
        if step_count == 1:
            _run_pass(run, layers, masks, counters)
        else:
            _run_interleaved_pass(run, layers, masks, counters[0, SCRATCH_ADDRESS], step_count)
        for _ in range(step_count):
            if not _finish_step(run, layers):
                return
        if run.step - 1 == run.convergence_check_step:
            return

        state = odd if run.step & 1 else even
        size = len(checkpoint)
        if run.checkpoint_step != NEVER:
            # The previous mismatch usually persists, so the comparison starts there.
            index = run.mismatch_index
            compared_count = 0
            while compared_count < size and state[index] == checkpoint[index]:
                index = index + 1 if index + 1 < size else 0
                compared_count += 1
            run.mismatch_index = index
            if compared_count == size:
                run.period = run.step - run.checkpoint_step
                return
            # Comparing every state prevents interleaving, so a long period is found later.
            is_expired = (
                run.step - run.checkpoint_step > run.checkpoint_step // _CHECKPOINT_DUTY_DIVISOR
            )
            if is_expired and run.max_pass_steps > 1 and run.next_checkpoint_step != NEVER:
                run.checkpoint_step = NEVER
        if run.step == run.next_checkpoint_step:
            if _is_checkpoint_amortised(run, masks):
                for index in range(size):
                    checkpoint[index] = state[index]
                run.checkpoint_step = run.step
            run.next_checkpoint_step = 2 * run.step


@compile_entry_point
def run_parallel_kernel(
    runs: Any, layers: Any, masks: TileMasks, counters: Int64Array, kernel: int, kernel_args: int
) -> None:
    """Call the kernel at the address `kernel` on every tile, with the block at `kernel_args`."""
    run = runs[0]
    run.single_kernel = kernel
    run.single_kernel_args = kernel_args
    _run_pass(run, layers, masks, counters)
    run.single_kernel = 0
