"""The tables of `model.py` that compare the simulator with other libraries."""

import time
from functools import partial
from typing import Any

import model_peers as peers
import numpy as np
from model_workloads import (
    CROSS,
    DIFFUSION_FUNCTION,
    FULL_HD,
    MEDIUM,
    SQUARE,
    STEPS,
    WORKLOADS,
    Rows,
    create_difference_design,
    create_noise,
    format_size,
    measure_times,
    read_full_hd_image,
    require_match,
)
from scipy import ndimage
from timing import measure_best_times

from dtcnn import Design, simulate, simulate_float


def measure_peers() -> Rows:
    """Million cell updates per second: the whole call, one thread, 50 steps or until converged.

    "Full sweep" turns off the skipping of inactive tiles. C is the fastest of its variants.
    """
    yield [
        *("Workload", "Size", "dtcnn", "Full sweep", "OpenCV float32", "C", "APyTypes"),
        *("dtcnn / OpenCV", "dtcnn / APyTypes"),
    ]
    for name, design in WORKLOADS.items():
        for shape in (SQUARE, MEDIUM, FULL_HD):
            image = create_noise(shape)
            result = simulate(design, image, STEPS)
            steps = result.steps
            # Non-converging networks amplify float32 errors, so OpenCV is checked after 5 steps.
            float_state = simulate_float(design, image, 5).state
            require_match(
                np.allclose(peers.create_opencv_peer(design, 5)(image), float_state, atol=1e-3),
                "OpenCV",
            )
            apytypes_peer = peers.create_apytypes_peer(design, 2)
            require_match(
                np.array_equal(apytypes_peer(image), simulate(design, image, 2).state), "APyTypes"
            )
            c_peers = [
                peers.compile_c_peer(design, steps, shape, variant) for variant in peers.C_VARIANTS
            ]
            require_match(all(np.array_equal(run(image), result.state) for run in c_peers), "C")
            c_times = measure_times(*(partial(run, image) for run in c_peers), seconds=0)

            run_dtcnn = partial(simulate, design, image, steps, threads=1)
            times = measure_times(
                run_dtcnn,
                partial(run_dtcnn, skip_quiet=False),
                partial(peers.create_opencv_peer(design, steps), image),
                partial(c_peers[int(np.argmin(c_times))], image),
                seconds=1,
            )
            # APyTypes is timed for two steps, minus its time for zero steps.
            two_step_time, setup_time = measure_best_times(
                partial(apytypes_peer, image),
                partial(peers.create_apytypes_peer(design, 0), image),
                clock=time.thread_time,
            )
            times.append(setup_time + (two_step_time - setup_time) * steps / 2)
            rates = [f"{image.size * steps / seconds / 1e6:,.0f}" for seconds in times]
            ratios = f"{times[2] / times[0]:.1f}x", f"{times[4] / times[0]:,.0f}x"
            yield [name, format_size(shape), *rates, *ratios]


def measure_diffusion() -> Rows:
    """Million cell updates per second for nonlinear diffusion: the whole call, one thread.

    Tile skipping is off. The peer is the fastest of its float32 variants in OpenCV and NumPy.
    """
    yield ["Formats", "Size", "dtcnn", "Peer", "dtcnn / peer"]
    cases: dict[str, dict[str, Any]] = {
        "stated": {"fixed": {"frac_bits": 13}},
        f"derived for {STEPS} steps": {"steps": STEPS},
        "derived for convergence": {},
    }
    for origin, keys in cases.items():
        design = create_difference_design(CROSS, DIFFUSION_FUNCTION, **keys)
        name = f"F = {design.fixed.frac_bits}, {origin}"
        for shape in (SQUARE, FULL_HD):
            image = create_noise(shape)
            expected = simulate_float(design, image, 5).state
            short_runs = [
                partial(peers.create_diffusion_peer(1 / 8, 5, variant), image)
                for variant in peers.DIFFUSION_VARIANTS
            ]
            require_match(all(np.allclose(run(), expected, atol=1e-4) for run in short_runs), name)
            variant = peers.DIFFUSION_VARIANTS[
                int(np.argmin(measure_times(*short_runs, seconds=0)))
            ]
            run_dtcnn = partial(simulate, design, image, STEPS, threads=1, skip_quiet=False)
            steps = run_dtcnn().steps
            times = measure_times(
                run_dtcnn,
                partial(peers.create_diffusion_peer(1 / 8, steps, variant), image),
                seconds=0,
            )
            rates = [f"{image.size * steps / seconds / 1e6:,.0f}" for seconds in times]
            yield [name, format_size(shape), *rates, f"{times[1] / times[0]:.1f}x"]


def measure_holes() -> Rows:
    """Milliseconds for the catalogue's `hole-filler` at eta = 1 and 1920x1080, on one thread."""
    yield ["Image", "Steps", "dtcnn", "SciPy", "SciPy / dtcnn"]
    design = Design(eta=1, layer=[{"template": "hole-filler"}])
    for name in ("text.png", "horse.png", "camera.png"):
        image = read_full_hd_image(name)
        run = partial(simulate, design, image, threads=1)
        run_scipy = partial(ndimage.binary_fill_holes, image < 128)
        result = run()
        require_match(np.array_equal(result.pixels == 0, run_scipy()), "SciPy")
        times = measure_times(run, run_scipy, seconds=1)
        cells = [f"{seconds * 1e3:.1f}" for seconds in times]
        yield [name, result.steps, *cells, f"{times[1] / times[0]:.2f}x"]
