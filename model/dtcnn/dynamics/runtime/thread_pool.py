"""The threads that process the bands of a simulation in parallel."""

import os
import weakref
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from threading import Thread
from typing import Any

import numba
import numpy as np

from dtcnn.dynamics.codegen.abi import WINDOW_STRIDE
from dtcnn.dynamics.lowering.kernel_config import KernelConfig
from dtcnn.dynamics.runtime import driver
from dtcnn.dynamics.runtime.buffers import allocate_aligned


def get_max_thread_count() -> int:
    """Return the CPUs that this process may use, or `NUMBA_NUM_THREADS` if that is lower."""
    return max(1, min(os.process_cpu_count() or 1, int(numba.config.NUMBA_NUM_THREADS)))


@cache
def _get_worker_queue(process_id: int, worker_index: int) -> SimpleQueue[tuple[Any, ...]]:
    """Return the task queue of a persistent worker thread, starting the thread on first use.

    Starting a thread takes as long as a step at 1080p. `process_id` is in the cache key because a
    forked process has no workers. An executor's threads would block the interpreter's exit.
    """
    task_queue: SimpleQueue[tuple[Any, ...]] = SimpleQueue()

    def process_tasks() -> None:
        while True:
            driver.run_worker(*task_queue.get())

    Thread(target=process_tasks, name=f"dtcnn-{worker_index}", daemon=True).start()
    return task_queue


def _release_workers(counters: driver.Int64Array) -> None:
    """Stop the workers now, so that the next simulation need not wait for their spin limit."""
    counters[-1, driver.IDLE_INCREMENT] = driver.WORKER_IDLE_SPIN_LIMIT


class ThreadPool:
    """The calling thread and `thread_count - 1` workers, which stop spinning when idle."""

    def __init__(
        self,
        thread_count: int,
        config: KernelConfig,
        runs: Any,
        layers: Any,
        masks: driver.TileMasks,
    ) -> None:
        scratch_bytes = config.partial_sum_bytes + config.scratch_rows * WINDOW_STRIDE
        self._counters = np.zeros((thread_count + 1, driver.COUNTER_WORDS), np.int64)
        self._scratch, scratch_address = allocate_aligned(thread_count * scratch_bytes, zeroed=True)
        for thread_index in range(thread_count):
            self._counters[thread_index, driver.SCRATCH_ADDRESS] = (
                scratch_address + thread_index * scratch_bytes + config.partial_sum_bytes
            )
        self.has_workers = thread_count > 1
        self._shared_arguments = runs, layers, masks, self._counters
        if self.has_workers:
            weakref.finalize(self, _release_workers, self._counters)

    def run(self, function: Any, *arguments: Any, parallel: bool = True) -> None:
        """Call a driver entry point with the shared state and `arguments`.

        With `parallel` the workers run too, and otherwise any that still spins is released.
        """
        self._counters[-1, driver.IDLE_INCREMENT] = 0 if parallel else driver.WORKER_IDLE_SPIN_LIMIT
        try:
            if parallel and self.has_workers:
                self._start_workers()
            function(*self._shared_arguments, *arguments)
        finally:
            self._counters[-1, driver.IDLE_INCREMENT] = 1

    def _start_workers(self) -> None:
        # If no thread can be started, as at interpreter exit, the caller does all the work.
        with suppress(RuntimeError):
            for thread_index in range(1, len(self._counters) - 1):
                if not self._counters[thread_index, driver.WORKER_ACTIVE]:
                    self._counters[thread_index, driver.WORKER_ACTIVE] = 1
                    _get_worker_queue(os.getpid(), thread_index).put(
                        (*self._shared_arguments, thread_index)
                    )
