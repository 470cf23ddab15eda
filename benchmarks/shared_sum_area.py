"""Count what shared partial sums save in a PE of the wide datapath, with Yosys for an ECP5.

A PE's cost is that of one inner stage of a chain, divided by its 8 lanes, for 640 x 480 frames. The
stage is synthesised and not routed.

Usage: python benchmarks/shared_sum_area.py [NAME ...]
"""

import argparse
from contextlib import ExitStack
from unittest import mock

from general_cell_area import create_design

from dtcnn import Design
from dtcnn.cost.resources import Resources
from dtcnn_boards.devices import find_device
from dtcnn_boards.synthesis.netlist import TOP_MODULE, synthesise_netlist
from dtcnn_cli.console import format_table
from dtcnn_rtl import generate

LANE_COUNT = 8
DENSE = [[0.31, 0.83, -0.22], [-0.91, 1.07, 0.77], [0.18, -0.69, -0.43]]
BINOMIAL = [1, 4, 6, 4, 1]
DESIGNS = {
    "dense": create_design(
        {"a": DENSE, "b": 0.25, "boundary": 0},
        LANE_COUNT,
        eta="153/256",
        fixed={"frac_bits": 10, "coef_frac_bits": 8, "state_bits": 16},
    ),
    "binomial-5x5": create_design(
        {"a": [[row * column / 256 for column in BINOMIAL] for row in BINOMIAL], "b": 0},
        LANE_COUNT,
        eta=1,
    ),
    "sparse": create_design(
        {"a": [[0, 1, 0], [1, 2, 1], [0, 1, 0]], "b": 4, "boundary": 0},
        LANE_COUNT,
        eta=0.625,
        fixed={"frac_bits": 7, "state_bits": 12},
    ),
}


def measure_pe(design: Design, *, is_shared: bool) -> tuple[float, float]:
    """Return the LUTs and the flip-flops of one PE."""
    with ExitStack() as patches:
        if not is_shared:
            patches.enter_context(mock.patch("dtcnn.planning.shared_sums._MAX_ADDER_RATIO", 0))
            patches.enter_context(
                mock.patch("dtcnn.planning.adder_tree._factor_constant", lambda odd: (odd,))
            )
        resources = measure_stage(design)
    return resources.luts / LANE_COUNT, resources.ffs / LANE_COUNT


def measure_stage(design: Design) -> Resources:
    """Return the resources of one inner stage."""
    core = generate(design.replace(steps=1))
    # Only the last stage of a chain keeps the logic of its `unsettled` flag.
    commands = [
        "read_verilog core.v",
        f"hierarchy -top {core.top}_stage",
        f"rename -top {TOP_MODULE}",
        f"delete -port {TOP_MODULE}/unsettled",
    ]
    netlist = synthesise_netlist({"core.v": core.verilog}, commands, find_device("ecp5-25f"))
    return netlist.resources


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", choices=list(DESIGNS), metavar="NAME", help=", ".join(DESIGNS)
    )
    rows: list[list[object]] = [["design", "LUTs", "shared", "change", "FFs", "shared", "change"]]
    for name in parser.parse_args().names or DESIGNS:
        separate_counts = measure_pe(DESIGNS[name], is_shared=False)
        shared_counts = measure_pe(DESIGNS[name], is_shared=True)
        rows.append([name])
        for separate, shared in zip(separate_counts, shared_counts, strict=True):
            rows[-1] += [round(separate), round(shared), f"{shared / separate - 1:+.0%}"]
    print(format_table(rows))


if __name__ == "__main__":
    main()
