"""Count what `full-signal-range` and the sharing of odd functions save, with Yosys for an ECP5.

Each row is a whole chain of four stages for 640 x 480 frames, synthesised and not routed.

Usage: python benchmarks/general_cell_area.py [NAME ...]
"""

import argparse
from collections.abc import Iterator
from unittest import mock

from dtcnn import Design
from dtcnn.planning.operands import OperandSet
from dtcnn_boards.synthesis.synthesise import count_resources
from dtcnn_cli.console import format_table
from dtcnn_rtl import Core, generate

FOUR_NEIGHBOURS = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
LINEAR_FLUX = {"points": [[-0.5, 0], [-0.25, -0.25], [0.25, 0.25], [0.5, 0]]}
QUADRATIC_FLUX = {"points": [[-0.5, 0], [0, 1], [0.5, 0]], "multiply": True}


def create_design(layer: dict[str, object], lanes: int = 1, **keys: object) -> Design:
    hardware = {"width": 640, "height": 480, "lanes": lanes, "family": "ecp5"}
    return Design.model_validate(
        {
            "positive": "white",
            "eta": 0.125,
            "steps": 4,
            "certify": False,
            "layers": [{"initial": "input", "boundary": "zero-flux"} | layer],
            "fixed": {"frac_bits": 10, "coef_frac_bits": 8},
            "hardware": hardware,
        }
        | keys
    )


def create_diffusion(function: dict[str, object], lanes: int = 1, **layer_keys: object) -> Design:
    term = {"source": "y1", "reference": "y1", "taps": FOUR_NEIGHBOURS, "function": function}
    return create_design({"a": 1, "terms": [term]} | layer_keys, lanes)


DIFFUSIONS = {
    "linear": create_diffusion(LINEAR_FLUX),
    "linear-4-lanes": create_diffusion(LINEAR_FLUX, lanes=4),
    "linear-constant-boundary": create_diffusion(LINEAR_FLUX, boundary=0),
    "multiply": create_diffusion(QUADRATIC_FLUX),
}


def iter_variants(name: str) -> Iterator[tuple[str, Core]]:
    """Yield the core of the comparison `name` without the optimisation, and then with it."""
    if name == "cell-model":
        layer: dict[str, object] = {"a": [[0, 1, 0], [1, 2, 1], [0, 1, 0]], "b": 4}
        for cell_model in ("chua-yang", "full-signal-range"):
            yield cell_model, generate(create_design(layer, cell_model=cell_model))
        return
    with mock.patch.object(OperandSet, "partners", {}):
        unshared_core = generate(DIFFUSIONS[name])
    yield "each tap", unshared_core
    yield "each pair", generate(DIFFUSIONS[name])


def main() -> None:
    names = ["cell-model", *DIFFUSIONS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=names, metavar="NAME", help=", ".join(names))
    rows: list[list[object]] = [["design", "variant", "x bits", "LUTs", "FFs", "block RAMs"]]
    for name in parser.parse_args().names or names:
        for variant, core in iter_variants(name):
            resources = count_resources(core)
            state_bits = core.layers[0].state_bits
            rows.append([name, variant, state_bits, resources.luts, resources.ffs, resources.brams])
    print(format_table(rows))


if __name__ == "__main__":
    main()
