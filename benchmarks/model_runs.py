"""The tables of `model.py` that compare ways to run one design."""

import time
from functools import partial

import numpy as np
from model_workloads import (
    EXAMPLES,
    FULL_HD,
    SPARSE,
    STEPS,
    WORKLOADS,
    Rows,
    create_noise,
    measure_times,
    read_full_hd_image,
    require_match,
)
from scipy import ndimage

import dtcnn
from dtcnn import Design, simulate

HOLE_FILLER = Design(
    positive="white",
    eta="1/2",
    layer=[{"a": "[0 1 0; 1 3 1; 0 1 0]", "b": [[4]], "z": -1, "initial": 1, "boundary": -1}],
)


def measure_convergence() -> Rows:
    """Milliseconds for `sparse` at 1920x1080 on one thread: to convergence, and with `steps=`."""
    yield ["Image", "Status", "Steps", "To convergence", "Same steps", "Ratio"]
    horse = dtcnn.read_image(EXAMPLES / "horse-noisy.png")
    images = {
        "horse-noisy.png, tiled": np.tile(horse, (4, 5))[: FULL_HD[0], : FULL_HD[1]].copy(),
        **{
            f"{name}, scaled": read_full_hd_image(name)
            for name in ("horse-noisy.png", "camera.png", "text.png")
        },
        "uniform noise": create_noise(FULL_HD),
    }
    for name, image in images.items():
        run = partial(simulate, SPARSE, image, threads=1)
        result = run()
        times = measure_times(run, partial(run, result.steps), seconds=0.8)
        cells = [f"{seconds * 1e3:.1f}" for seconds in times]
        yield [name, result.status, result.steps, *cells, f"{times[0] / times[1]:.2f}x"]


def measure_wave() -> Rows:
    """Hole filling to convergence on 1024x1024, one thread."""
    yield ["Image", "Steps", "Seconds", "Full sweep", "Speed-up"]
    horse = ndimage.zoom(
        dtcnn.read_image(EXAMPLES / "horse.png"), (1024 / 328, 1024 / 400), order=0
    )
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(1024, 1024)), 6)
    rings = abs(np.hypot(*np.mgrid[-512:512, -512:512] % 256 - 128) - 80) < 9
    for name, mask in {"horse": horse < 128, "blobs": field > 0.02, "rings": rings}.items():
        run = partial(simulate, HOLE_FILLER, mask * np.uint8(255), threads=1)
        result = run()
        require_match(np.array_equal(result.pixels > 0, ndimage.binary_fill_holes(mask)), "SciPy")
        skipping_time, full_time = measure_times(run, partial(run, skip_quiet=False), seconds=0.6)
        yield [
            name,
            result.steps,
            f"{skipping_time:.3f}",
            f"{full_time:.3f}",
            f"{full_time / skipping_time:.1f}x",
        ]


def measure_threads() -> Rows:
    """Milliseconds on the wall clock for the whole call at 1920x1080."""
    yield ["Workload", "One thread", "Two threads", "Speed-up"]
    for name in ("sparse", "sparse, non-converging cross", "dense"):
        image = create_noise(FULL_HD)
        runs = [partial(simulate, WORKLOADS[name], image, STEPS, threads=count) for count in (1, 2)]
        require_match(np.array_equal(runs[0]().state, runs[1]().state), "threads")
        serial_time, parallel_time = measure_times(*runs, seconds=1, clock=time.perf_counter)
        yield [
            name,
            f"{serial_time * 1e3:.1f}",
            f"{parallel_time * 1e3:.1f}",
            f"{serial_time / parallel_time:.2f}x",
        ]
