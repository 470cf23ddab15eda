"""The tables of `model.py` that give the cost of each feature of a design."""

from functools import partial

import numpy as np
from model_workloads import (
    CROSS,
    DENSE,
    DIFFUSION_FUNCTION,
    FULL_HD,
    SQUARE,
    STEPS,
    WORKLOADS,
    Rows,
    create_difference_design,
    create_noise,
    measure_times,
    replace_layer_keys,
)

from dtcnn import Design, simulate, simulate_float
from dtcnn.ir.planes import FrameInputs

RING = "[1 1 1; 1 0 1; 1 1 1]"


def measure_features() -> Rows:
    """Million cell updates per second: `dense` with one change, the whole call, one thread."""
    yield ["Change", "128x128", "512x512", "1920x1080"]
    taps = np.random.default_rng(0).integers(-90, 90, (5, 5))
    a_5x5 = [
        [f"{tap}/100" for tap in row] for row in taps - taps[::-1, ::-1] + np.eye(5, dtype=int)
    ]
    upper_layer = DENSE.layers[0].replace(b="[0 1/8 0; 1/8 0 1/8; 0 1/8 0]")
    variants = {
        "none": DENSE,
        "5x5": replace_layer_keys(DENSE, a=a_5x5),
        **{mode: replace_layer_keys(DENSE, boundary=mode) for mode in ("zero-flux", "periodic")},
        **{mode: DENSE.replace(fixed={"rounding": mode}) for mode in ("floor", "half-even")},
        **{
            mode: DENSE.replace(fixed={"state_bits": 12, "overflow": mode})
            for mode in ("saturate", "wrap")
        },
        **{
            f"{bits}-bit words, {coef_bits}-bit taps and eta": DENSE.replace(
                fixed={
                    **{"frac_bits": bits - 4, "state_bits": bits},
                    **{"coef_frac_bits": coef_bits, "eta_frac_bits": coef_bits},
                }
            )
            for bits, coef_bits in ((32, 16), (64, 30))
        },
        "three layers (per layer)": DENSE.replace(
            layers=[DENSE.layers[0], upper_layer, upper_layer]
        ),
    }
    runs = {name: partial(simulate, design) for name, design in variants.items()}
    runs["energy trace"] = partial(simulate, DENSE, energy=True)
    runs["energy and statistics"] = partial(simulate, DENSE, energy=True, tally=True)
    runs["float model"] = partial(simulate_float, DENSE)
    runs["float energy trace"] = partial(simulate_float, DENSE, energy=True)
    for name, run in runs.items():
        rates = []
        for shape in ((128, 128), SQUARE, FULL_HD):
            call = partial(run, create_noise(shape), STEPS, threads=1)
            result = call()
            updates = result.state.size * len(result.states) * result.steps
            rates.append(f"{updates / measure_times(call, seconds=0.1)[0] / 1e6:,.0f}")
        yield [name, *rates]


def couple_layers(design: Design, taps: str) -> Design:
    """Return two copies of the layer of `design`, each of which reads the other through `taps`."""
    layer = design.layers[0]
    return design.replace(
        layers=[
            layer.replace(terms=[{"source": "y2", "taps": f"-1 * {taps}"}]),
            layer.replace(b=0, terms=[{"source": "y1", "taps": taps}]),
        ]
    )


def measure_terms() -> Rows:
    """Million cell updates per second and layer at 1920x1080: the whole call, one thread.

    Tile skipping is off. Each row is compared with the one-layer design that its name starts with.
    """
    yield ["Design", "Rate", "One-layer rate", "Ratio"]
    image = create_noise(FULL_HD)
    cross = WORKLOADS["sparse, non-converging cross"]
    formats = {"frac_bits": 10, "coef_frac_bits": 8}
    sign_function = {"points": [["-1/1024", -1], [0, 0], [1, 1]], "interpolation": "step"}
    conductance = {"points": [["-1/2", 0], [0, 1], ["1/2", 0]], "multiply": True}
    median_term = {"source": "input", "reference": "x1", "taps": f"1/64 * {RING}"}
    cases = {
        "sparse, two layers coupled at the centre": (cross, couple_layers(cross, "[1]")),
        "dense, two layers coupled at the centre": (DENSE, couple_layers(DENSE, "[0.37]")),
        "sparse, two layers coupled by a cross": (cross, couple_layers(cross, CROSS)),
        "dense, two layers coupled by a cross": (
            DENSE,
            couple_layers(DENSE, "[0 .2 0; .2 0 .2; 0 .2 0]"),
        ),
        "dense, mask": (DENSE, replace_layer_keys(DENSE, mask=True)),
        "dense, bias map": (
            DENSE,
            replace_layer_keys(DENSE, terms=[{"source": "bias", "taps": 1}]),
        ),
        "dense, full-signal-range": (DENSE, DENSE.replace(cell_model="full-signal-range")),
        "dense, sign": (DENSE, DENSE.replace(cell_model="sign")),
    }
    functions = {
        "linear function on 4 taps": create_difference_design(CROSS, DIFFUSION_FUNCTION),
        "multiply on 4 taps": create_difference_design(CROSS, conductance),
        "step function on 8 taps (median)": replace_layer_keys(
            DENSE, a=1, b=0, terms=[median_term | {"function": sign_function}]
        ),
    }
    for name, design in functions.items():
        cases[f"dense, replaced by a {name}"] = DENSE, design.replace(fixed=formats)
    for name, designs in cases.items():
        runs = [
            partial(
                simulate,
                design,
                FrameInputs(dict.fromkeys(design.image_planes, image)),
                STEPS,
                threads=1,
                skip_quiet=False,
            )
            for design in designs
        ]
        update_counts = [
            image.size * len(run.states) * run.steps for run in (run() for run in runs)
        ]
        times = measure_times(*runs, seconds=0.8)
        base_rate, rate = (
            count / seconds / 1e6 for count, seconds in zip(update_counts, times, strict=True)
        )
        yield [name, f"{rate:,.0f}", f"{base_rate:,.0f}", f"{rate / base_rate:.0%}"]
