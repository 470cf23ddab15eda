"""The clock frequency that `fit` assumes for a core that it has not routed."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from dtcnn.toolchain.processes import run_in_background
from dtcnn_boards.fitting.options import FitOptions
from dtcnn_boards.synthesis.fit_search import Estimate

FMAX_DERATING = 0.7
"""The Fmax of a full device, as a fraction of that of a two-stage core."""
UNROUTED_MHZ = 150.0
"""The assumed clock of a device that no open tool routes."""


class AssumedClock(NamedTuple):
    """A frequency, how it was determined, and the cell types that its timing omits."""

    mhz: float
    basis: str
    untimed_cells: tuple[str, ...] = ()


@contextmanager
def start_clock_estimate(
    estimate: Estimate, options: FitOptions
) -> Iterator[Callable[[], AssumedClock]]:
    """Route the shallow core of `estimate` during the block. Yield a getter that waits for it."""
    with run_in_background(partial(_estimate_clock, estimate, options)) as future:

        def wait_for_clock() -> AssumedClock:
            if options.measures_clock and not future.done():
                options.progress("routing a two-stage core", 0, None)
            return future.result()

        yield wait_for_clock


def _estimate_clock(estimate: Estimate, options: FitOptions) -> AssumedClock:
    if options.clock_mhz is not None:
        return AssumedClock(options.clock_mhz, "as given")
    if not options.measures_clock:
        return AssumedClock(UNROUTED_MHZ, "a default, since no open tool routes this device")
    sample = estimate.route_shallow_core()
    basis = f"{FMAX_DERATING:.0%} of the {sample.fmax_mhz:.0f} MHz of a routed two-stage core"
    return AssumedClock(math.floor(FMAX_DERATING * sample.fmax_mhz), basis, sample.untimed_cells)
