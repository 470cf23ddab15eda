"""Measure what `minimize --objective luts` saves over `minimize`, and how long `minimize` takes.

The table "luts" is for 40 dB on a 256 x 256 part of the photograph, with Yosys for an ECP5. It
takes about five CPU minutes until its netlists are cached. The table "time" needs no synthesis.

Usage: python benchmarks/minimize.py [luts | time] [NAME ...]
"""

import argparse
import time
from pathlib import Path
from typing import Any

import dtcnn
from dtcnn import Design
from dtcnn_boards import minimize_luts
from dtcnn_cli.console import format_table

PHOTOGRAPH = dtcnn.read_image(Path(__file__).parents[1] / "examples/camera.png")
MIN_PSNR_DB = 40


def create_design(layer: dict[str, Any], **keys: Any) -> Design:
    layer = {"initial": "input", "boundary": "zero-flux"} | layer
    return Design(positive="white", layers=[layer], **keys)


# The search was not developed on the five typed designs.
DESIGNS = {
    "diffusion-3x3": dtcnn.load("diffusion-3x3"),
    "diffusion-5x5": dtcnn.load("diffusion-5x5"),
    "edge-preserving-diffusion": dtcnn.load("edge-preserving-diffusion"),
    "recursive-low-pass": create_design(
        {"a": "[.045 .115 .045; .115 .13 .115; .045 .115 .045]", "b": 0.23},
        eta=0.85,
        hardware={"stages": 12},
    ),
    "deblur": create_design(
        {"a": "[-.035 -.085 -.035; -.085 .27 -.085; -.035 -.085 -.035]", "b": 1.21},
        eta=0.65,
        hardware={"stages": 6},
    ),
    "diagonal-blur": create_design(
        {"a": "[.29 .06 .01; .06 .16 .06; .01 .06 .29]"}, eta=0.45, steps=6
    ),
    "relief": create_design(
        {
            "a": "[.07 .11 .02; .13 .19 .09; .03 .08 .06]",
            "b": "[-.31 -.22 0; -.22 .17 .22; 0 .22 .31]",
            "z": 0.05,
        },
        eta=0.7,
        steps=5,
    ),
    "unsharp-5x5": create_design(
        {
            "b": "[-.004 -.016 -.023 -.016 -.004; -.016 -.062 -.094 -.062 -.016;"
            " -.023 -.094 1.86 -.094 -.023; -.016 -.062 -.094 -.062 -.016;"
            " -.004 -.016 -.023 -.016 -.004]"
        },
        eta=1,
    ),
}


def measure_luts(names: list[str]) -> None:
    """Print the LUTs after `minimize`, and after `minimize_luts` of its result.

    That result has the typed numbers of the original, and so the same float model.
    """
    image = PHOTOGRAPH[200:456, 128:384]
    row_format = "{:26}{:>9}{:>18}{:>7}{:>8}".format
    print(row_format("Design", "minimize", "--objective luts", "Ratio", "Trials"))
    for name in names or DESIGNS:
        shortest = dtcnn.minimize(DESIGNS[name], image, min_psnr=MIN_PSNR_DB).design
        result = minimize_luts(shortest, image, min_psnr=MIN_PSNR_DB)
        counts = f"{result.luts_before:,}", f"{result.luts_after:,}"
        ratio = f"{result.luts_before / result.luts_after:.2f}x"
        print(row_format(name, *counts, ratio, result.trials), flush=True)


def measure_time() -> None:
    """Print the CPU seconds of `minimize` on four-neighbour diffusion to its equilibrium.

    The comparison is one run of the float model, and one of the result with its stall test.
    """
    design = create_design({"a": "1/4 * [0 1 0; 1 0 1; 0 1 0]", "boundary": 0}, eta=0.5)
    # The first call may compile kernels.
    dtcnn.minimize(design, PHOTOGRAPH[:16, :16])
    rows: list[list[object]] = [["Size", "Trials", "minimize", "Two runs", "Ratio"]]
    for side in (32, 100, 160):
        image = PHOTOGRAPH[100:, 100:][:side, :side]
        start = time.process_time()
        result = dtcnn.minimize(design, image)
        search_time = time.process_time() - start
        dtcnn.simulate_float(design, image)
        dtcnn.simulate(result.design, image)
        run_time = time.process_time() - start - search_time
        times = f"{search_time:.1f}", f"{run_time:.1f}", f"{search_time / run_time:.1f}x"
        rows.append([f"{side}x{side}", result.trials, *times])
    print(format_table(rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", choices=["luts", "time"])
    parser.add_argument("names", nargs="*", choices=list(DESIGNS), metavar="NAME")
    arguments = parser.parse_args()
    if arguments.table != "luts":
        measure_time()
    if arguments.table != "time":
        measure_luts(arguments.names)


if __name__ == "__main__":
    main()
