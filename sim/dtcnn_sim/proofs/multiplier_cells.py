"""Pipelined `$mul` cells, which stand for multiplier modules and DSP blocks in a netlist."""

from itertools import dropwhile

from dtcnn_sim.proofs.adders import Bit, Json, UnprovenError

_OPERAND_BITS = 18
_REGISTERS = ("INPUTA", "INPUTB", "PIPELINE", "OUTPUT")
_LATENCY_CYCLES = 3
_CONTROL_LEVELS = {"SIGNEDA": 1, "SIGNEDB": 1, "SOURCEA": 0, "SOURCEB": 0, "CE0": 1, "RST0": 0}


def create_mul_cell(latency: int, left: list[Bit], right: list[Bit], product: list[Bit]) -> Json:
    """Return the cell whose `product` is the signed `left * right` of `latency` cycles before."""
    return {
        "type": "$mul",
        "latency": latency,
        "parameters": {"A_SIGNED": "1", "B_SIGNED": "1"},
        "port_directions": {"A": "input", "B": "input", "Y": "output"},
        "connections": {"A": left, "B": right, "Y": product},
    }


def abstract_dsp_blocks(module: Json) -> Json:
    """Return `module` with each MULT18X18D replaced by the product that its model computes.

    The settings that make it one are stated here, so that the generator's are checked.

    Raises:
        UnprovenError: A block has other settings.
    """

    def abstract_block(block: Json) -> Json:
        pins = block["connections"]
        if (
            pins["CLK0"] != module["ports"]["clk"]["bits"]
            or any(pins[pin] != [str(level)] for pin, level in _CONTROL_LEVELS.items())
            or any(block["parameters"].get(f"REG_{name}_CLK") != "CLK0" for name in _REGISTERS)
        ):
            raise UnprovenError("a MULT18X18D is not a signed multiplier with all its registers")

        def read_bus(name: str, width: int) -> list[Bit]:
            return [bit for index in range(width) for bit in pins[f"{name}{index}"]]

        # Each low zero of an operand is a low zero of the product.
        left, right = (
            list(dropwhile(lambda bit: bit == "0", read_bus(name, _OPERAND_BITS))) for name in "AB"
        )
        product = read_bus("P", 2 * _OPERAND_BITS)[-len(left) - len(right) :]
        return create_mul_cell(_LATENCY_CYCLES, left, right, product)

    cells = {
        name: abstract_block(cell) if cell["type"] == "MULT18X18D" else cell
        for name, cell in module["cells"].items()
    }
    return module | {"cells": cells}
