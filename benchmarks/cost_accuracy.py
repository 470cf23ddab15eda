"""Compare `dtcnn.cost.estimate_resources` with Yosys, on random designs for an ECP5.

The designs of the default run are disjoint from those of `--calibrate`, which fits and prints the
weights of `dtcnn/cost/families.py`. A run takes 5 to 10 CPU minutes until it is cached.

Usage: python benchmarks/cost_accuracy.py [--calibrate] [--first-seed N] [--count N]
"""

import argparse
import time
from typing import get_args

import numpy as np
from random_designs import draw_design, draw_option_design
from scipy.optimize import nnls

import dtcnn
from dtcnn.cost import DEFAULT_DEVICE, estimate_resources
from dtcnn.cost.estimate import find_cost_model, take_inventory
from dtcnn.cost.inventory import Component
from dtcnn.ir.value_sets import derive_value_sets
from dtcnn.planning.subexpressions import find_adder_graph
from dtcnn_boards import count_resources
from dtcnn_cli.console import format_table
from dtcnn_rtl import generate

COMPONENTS = get_args(Component)
LUT_ONLY_COMPONENTS = (
    *("adder_bits", "clamp_bits", "mux_bits", "mask_bits", "comparator_bits"),
    *("reduction_bits", "table_luts", "ram_mux_bits"),
)


def calibrate_weights() -> None:
    """Print the non-negative weights with the least squared relative error."""
    model = find_cost_model(DEFAULT_DEVICE)
    designs = [
        *map(draw_design, [*range(56), *range(1000, 1012)]),
        *map(draw_option_design, [*range(10), *range(1000, 1003)]),
    ]
    amounts = []
    ram_luts = []
    counts = []
    for design in designs:
        approved = dtcnn.approve(design)
        mapped = model.map_memories(
            take_inventory(approved.network, design.hardware, approved.size)
        )
        amounts.append([mapped.components.get(key, 0) for key in COMPONENTS])
        ram_luts.append(mapped.ram_luts)
        counts.append(count_resources(generate(design))[:2])

    def fit_weights(totals: np.ndarray, known: np.ndarray, excluded: tuple[str, ...]) -> np.ndarray:
        features = np.array(amounts) * [key not in excluded for key in COMPONENTS]
        return nnls(features / totals[:, None], 1 - known / totals)[0]

    luts, ffs = np.array(counts).T
    lut_weights = fit_weights(luts, np.array(ram_luts), ("register_bits",))
    ff_weights = fit_weights(ffs, 0 * ffs, LUT_ONLY_COMPONENTS)
    for key, lut_weight, ff_weight in zip(COMPONENTS, lut_weights, ff_weights, strict=True):
        print(f'"{key}": ({lut_weight:.3g}, {ff_weight:.3g}),')


def measure_accuracy(first_seed: int, design_count: int) -> None:
    """Print each design's counts and errors, and then their distribution."""
    designs = [
        *map(draw_design, range(first_seed, first_seed + design_count)),
        *map(draw_option_design, range(first_seed, first_seed + design_count // 4)),
    ]
    rows: list[list[object]] = [["Core", "LUTs", "Error", "FFs", "Error", "RAMs", "Error", "ms"]]
    errors = []
    durations = []
    for design in designs:
        approved = dtcnn.approve(design)
        derive_value_sets.cache_clear()
        find_adder_graph.cache_clear()
        start = time.process_time()
        estimate = estimate_resources(approved.network, design.hardware, approved.size)
        durations.append(1000 * (time.process_time() - start))
        actual = count_resources(generate(design))
        pairs = list(zip(estimate[:3], actual[:3], strict=True))
        errors.append([(predicted - count) / max(count, 1) for predicted, count in pairs])
        hardware = design.hardware
        rows.append([f"{hardware.core} {hardware.stages} x {hardware.lanes}"])
        for count, error in zip(actual[:3], errors[-1], strict=True):
            rows[-1] += [count, f"{error:+.0%}"]
        rows[-1].append(f"{durations[-1]:.1f}")
    print(format_table(rows), end="\n\n")
    summary = [["", "Median", "90th percentile", "Worst", "Within 20%"]]
    for title, column in zip(("LUTs", "FFs", "Block RAMs"), np.abs(errors).T, strict=True):
        percentiles = (f"{value:.1%}" for value in np.percentile(column, [50, 90, 100]))
        summary.append([title, *percentiles, f"{(column <= 0.2).sum()} of {len(column)}"])
    percentiles = (f"{value:.1f}" for value in np.percentile(durations, [50, 90, 100]))
    print(format_table([*summary, ["CPU ms", *percentiles, ""]]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calibrate", action="store_true", help="Fit the weights instead.")
    parser.add_argument("--first-seed", type=int, default=2000, help="Selects the designs.")
    parser.add_argument("--count", type=int, default=32, help="A quarter more have a rare key.")
    arguments = parser.parse_args()
    if arguments.calibrate:
        calibrate_weights()
    else:
        measure_accuracy(arguments.first_seed, arguments.count)


if __name__ == "__main__":
    main()
