"""The designs, images and helpers that the tables of `model.py` share."""

import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from timing import measure_best_times

import dtcnn
from dtcnn import Design

EXAMPLES = Path(__file__).parents[1] / "examples"
SQUARE = (512, 512)
MEDIUM = (700, 900)
FULL_HD = (1080, 1920)
STEPS = 50

type Rows = Iterator[list[object]]


def create_design(
    a: Any, b: Any, eta: str, frac_bits: int, state_bits: int | None = None
) -> Design:
    layer = {"a": a, "b": [[b]], "initial": "input"}
    fixed = {"frac_bits": frac_bits, "coef_frac_bits": 8, "state_bits": state_bits}
    return Design(positive="white", eta=eta, layer=[layer], fixed=fixed)


def replace_layer_keys(design: Design, **keys: Any) -> Design:
    return design.replace(layers=[design.layers[0].replace(**keys)])


SPARSE = create_design([[0, 1, 0], [1, 2, 1], [0, 1, 0]], 4, "5/8", 7, 12)
DENSE = create_design(
    "[0.31 0.83 -0.22; -0.91 1.07 0.77; 0.18 -0.69 -0.43]", "0.25", "153/256", 10, 16
)
WORKLOADS = {
    "sparse": SPARSE,
    "sparse, non-converging cross": replace_layer_keys(
        SPARSE, a="[0 2 0; 1 1 -1; 0 -2 0]", b=[[1]]
    ),
    "sparse, non-converging diagonals": replace_layer_keys(
        SPARSE, a="[1 0 -1; 0 1 0; 1 0 -1]", b=[[1]]
    ),
    "dense": DENSE,
    "dense, other taps": replace_layer_keys(DENSE, a="[-.57 .23 .94; .66 .41 -.73; -.88 -.35 .49]"),
}
CROSS = "[0 1 0; 1 0 1; 0 1 0]"


def create_difference_design(taps: str, function: dict[str, Any], **keys: Any) -> Design:
    """Return a design that adds `function` of the difference to each neighbour."""
    term = {"source": "y1", "reference": "y1", "taps": taps, "function": function}
    layer = {"a": 1, "term": [term], "initial": "input", "boundary": "zero-flux"}
    return Design(**{"positive": "white", "eta": "1/8", "layer": [layer]} | keys)


DIFFUSION_FUNCTION = {"points": [["-1/2", 0], ["-1/4", "-1/4"], ["1/4", "1/4"], ["1/2", 0]]}


def create_noise(shape: tuple[int, int]) -> Any:
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def read_full_hd_image(name: str) -> Any:
    """Return the example image `name`, scaled to 1920x1080 by repeating pixels."""
    image = dtcnn.read_image(EXAMPLES / name)
    rows, columns = (
        np.arange(side) * old_side // side
        for side, old_side in zip(FULL_HD, image.shape, strict=True)
    )
    return image[np.ix_(rows, columns)]


def measure_times(
    *calls: Callable[[], object], seconds: float, clock: Callable[[], float] = time.thread_time
) -> list[float]:
    """Return the minimum time of each of `calls`, which alternate for about `seconds` in all."""
    first_times = measure_best_times(*calls, clock=clock)
    round_count = max(2, round(seconds / sum(first_times)))
    later_times = measure_best_times(*calls, round_count=round_count, clock=clock)
    return list(map(min, first_times, later_times, strict=True))


def require_match(condition: object, subject: str) -> None:
    if not condition:
        sys.exit(f"results differ: {subject}")


def format_size(shape: tuple[int, int]) -> str:
    return f"{shape[1]}x{shape[0]}"
