"""The coefficients of a layer as polynomials, and the proofs of the multipliers."""

from collections.abc import Mapping
from dataclasses import dataclass

from dtcnn.fixed_point.interval import Interval
from dtcnn_rtl.core import Core
from dtcnn_rtl.datapath.multipliers import FACTOR_PORT, OPERAND_PORT, PRODUCT_PORT, Multiplier
from dtcnn_rtl.processor.core import ProcessorCore
from dtcnn_rtl.registers.register_map import format_register_name
from dtcnn_sim.proofs.adders import Json, UnprovenError, get_module, partition_netlist
from dtcnn_sim.proofs.multiplier_cells import abstract_dsp_blocks, create_mul_cell
from dtcnn_sim.proofs.polynomial import Polynomial
from dtcnn_sim.results import Check

EXACT_PRODUCTS = "exact products"


@dataclass(frozen=True)
class SymbolicParameters:
    """The parameters of one layer: a register is a variable, and anything else is a constant.

    Attributes:
        layer_index: The layer, counted from 0.
        register_ranges: The range of each register that can hold more than one value.
        multipliers: The modules that multiply by a register, or on DSP blocks by a constant.
    """

    layer_index: int
    register_ranges: Mapping[str, Interval]
    multipliers: tuple[Multiplier, ...]

    @staticmethod
    def from_core(core: Core, layer_index: int) -> SymbolicParameters:
        """Return the parameters of the layer `layer_index` of `core`."""
        register_map = (
            core.instruction_set.task_registers
            if isinstance(core, ProcessorCore)
            else core.registers
        )
        registers = register_map.parameters if register_map else {}
        register_ranges = {
            name: register.range
            for name, register in registers.items()
            if register.range.low < register.range.high
        }
        return SymbolicParameters(layer_index, register_ranges, core.multipliers)

    def get_polynomial(self, name: str, constant: int) -> Polynomial:
        """Return the per-layer or global register `name`, or `constant` if there is neither."""
        for port in format_register_name(self.layer_index, name), name:
            if port in self.register_ranges:
                return Polynomial.from_port(port)
        return Polynomial.from_constant(constant)

    def abstract_multipliers(self, module: Json) -> Json:
        """Return `module` with each multiplier replaced by a `$mul` cell of the same latency."""
        latencies = {multiplier.name: multiplier.product.cycle for multiplier in self.multipliers}

        def abstract_instance(instance: Json) -> Json:
            connections = instance["connections"]
            if connections["clk"] != module["ports"]["clk"]["bits"]:
                raise UnprovenError(f"multiplier {instance['type']} is not connected to clk")
            buses = (connections[port] for port in (FACTOR_PORT, OPERAND_PORT, PRODUCT_PORT))
            return create_mul_cell(latencies[instance["type"]], *buses)

        cells = {
            name: abstract_instance(cell) if cell["type"] in latencies else cell
            for name, cell in module["cells"].items()
        }
        return module | {"cells": cells}


def prove_multipliers(core: Core, modules: Json) -> list[Check]:
    """Return one check for each multiplier of `core`, whose netlists are in `modules`.

    The layer proofs assume exact products, so a multiplier without a proof is reported as skipped.
    """
    checks = []
    for index, multiplier in enumerate(core.multipliers):
        name = f"{EXACT_PRODUCTS} {index + 1}"
        widths = f"{len(multiplier.factor.bits)} x {len(multiplier.operand.bits)}"
        if multiplier.is_inferred or multiplier.is_single_block:
            failure = _find_multiplier_failure(multiplier, modules)
            premise = " if its MULT18X18D is" * multiplier.is_single_block
            detail = f"the multiplier of {widths} bits is exact{premise}"
            checks.append(Check.from_failure(name, failure, detail))
        else:
            reason = (
                f"the multiplier of {widths} bits consists of adders or several DSP blocks;"
                " it is co-simulated, and the proofs above assume that it is exact"
            )
            checks.append(Check.from_skip_reason(name, reason))
    return checks


def _find_multiplier_failure(multiplier: Multiplier, modules: Json) -> str | None:
    input_ranges = {
        FACTOR_PORT: multiplier.factor.format.stored_range,
        OPERAND_PORT: multiplier.operand.format.stored_range,
    }
    port_cycles = {OPERAND_PORT: 0, PRODUCT_PORT: multiplier.product.cycle}
    try:
        module = abstract_dsp_blocks(get_module(modules, multiplier.name))
        netlist = partition_netlist(module, input_ranges, port_cycles)
    except UnprovenError as error:
        return f"{multiplier.name}: {error}"
    expected = Polynomial.from_port(FACTOR_PORT) * Polynomial.from_port(OPERAND_PORT)
    output_bits = netlist.residual_netlist["ports"][PRODUCT_PORT]["bits"]
    is_product = any(
        exact.polynomial == expected and list(exact.bits[: len(output_bits)]) == output_bits
        for exact in netlist.sums.values()
    )
    if is_product and expected.compute_range(input_ranges).bits <= len(output_bits):
        return None
    return f"{multiplier.name}: output {PRODUCT_PORT} is not {FACTOR_PORT} * {OPERAND_PORT}"
