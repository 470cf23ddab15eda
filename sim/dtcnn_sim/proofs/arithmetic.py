"""Proofs that a layer's bias and cell modules equal the model and meet the theorem's premises.

The adder trees are evaluated symbolically. The logic after them, which rounds and saturates, is
checked by SAT against the assertions in `arithmetic_assertions.v.jinja`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from dtcnn.fixed_point.interval import Interval
from dtcnn.ir.network import QuantisedLayer
from dtcnn.ir.planes import OutputPlane
from dtcnn.planning.bits import count_trailing_zeros
from dtcnn_rtl.datapath.arithmetic_unit import ArithmeticUnit
from dtcnn_rtl.datapath.cell import (
    BIAS_PORT,
    MASK_PORT,
    NEXT_STATE_PORT,
    STATE_PORT,
    UNSETTLED_PORT,
    BiasUnit,
    CellUnit,
)
from dtcnn_rtl.datapath.product_unit import NEIGHBOUR_PORT, ROUNDED_PORT, ProductUnit
from dtcnn_sim.proofs.adders import ExactSum, Json, PartitionedNetlist, UnprovenError
from dtcnn_sim.proofs.functions import prove_functions
from dtcnn_sim.proofs.polynomial import Polynomial
from dtcnn_sim.proofs.products import SymbolicParameters
from dtcnn_sim.proofs.solver import (
    Counterexample,
    format_counterexample,
    prove_assertions,
    write_assertions,
)
from dtcnn_sim.proofs.term_sums import ProvenTermSum
from dtcnn_sim.proofs.units import UnitInput, partition_unit
from dtcnn_sim.rendering import render_template
from dtcnn_sim.results import Check

EXACT_SUMS = "exact sums"
EXACT_BIAS = "exact bias"
ROUNDED_PRODUCTS = "rounded products"
DIRECTION = "direction"
STEP_LENGTH = "step length"
EXACT_STEP = "exact step"
MASKED_CELLS = "masked cells"

_CELL_ASSERTIONS = {
    "direction": (DIRECTION, "x changes only in the direction of its residual"),
    "step_length": (STEP_LENGTH, "x changes by at most eta times its residual"),
    "exact": (EXACT_STEP, "x' and the settled test equal the model's, so no word overflows"),
    "masked": (MASKED_CELLS, "outside the mask, x' = x and the cell is settled"),
}
"""The name and description of each check, by the name of its assertion wire."""


@dataclass(frozen=True)
class _AnalysedUnit:
    """A module in which every sum that the residual netlist reads is a quantity of the model.

    Attributes:
        quantities: The model's intermediate values, by their names in the assertions.
        sum_quantities: For each input of the residual netlist, the name of the quantity that it
            holds and the number of that quantity's low zero bits that it omits.
    """

    unit: ArithmeticUnit
    input_ranges: dict[str, Interval]
    netlist: PartitionedNetlist
    quantities: dict[str, Polynomial]
    sum_quantities: dict[str, tuple[str, int]]


def prove_layer(
    layer: QuantisedLayer,
    h: int,
    bias_unit: BiasUnit,
    cell_unit: CellUnit,
    parameters: SymbolicParameters,
    modules: Json,
    work_directory: Path,
) -> list[Check]:
    """Prove the arithmetic of one layer for every input, and return a check for each property.

    Args:
        layer: The model of the layer.
        h: The step size eta, as a raw integer.
        bias_unit: The generator's description of the module that computes g.
        cell_unit: The generator's description of the module that computes x'.
        parameters: The layer's registers, if the core is programmable.
        modules: The netlists that Yosys read from the generated Verilog, by module name.
        work_directory: A directory for the solver's files.
    """
    assertions = {
        wire: check for wire, check in _CELL_ASSERTIONS.items() if layer.mask or wire != "masked"
    }
    try:
        drive = ProvenTermSum(layer, bias_unit, parameters)
        feedback = ProvenTermSum(layer, cell_unit, parameters)
        quantities = {"drive": drive.polynomial}
        bias = _analyse_unit(bias_unit, drive.inputs, quantities, parameters, modules)
        cell = _analyse_cell_unit(layer, h, cell_unit, feedback, parameters, modules)
        shared_adder_count = drive.prove_tap_sums(modules) + feedback.prove_tap_sums(modules)
    except UnprovenError as error:
        dependent_names = EXACT_BIAS, *(name for name, _ in assertions.values())
        reason = f"it depends on the proof of {EXACT_SUMS}"
        skipped = (Check.from_skip_reason(name, reason) for name in dependent_names)
        return [Check(EXACT_SUMS, "failed", str(error)), *skipped]
    claims = drive.claims + feedback.claims
    product_checks = []
    if feedback.product_claims:
        failures = (
            _find_product_failure(layer, *claim, parameters, modules, work_directory)
            for claim in feedback.product_claims
        )
        detail = "each product of A*y is rounded as in the model"
        product_checks.append(
            Check.from_failure(ROUNDED_PRODUCTS, next(filter(None, failures), None), detail)
        )
        # They would hold only for the residual of the rounded products, which proves nothing.
        reason = 'it is a premise of the theorem, which does not cover datapath = "per-product"'
        for wire in "direction", "step_length":
            product_checks.append(Check.from_skip_reason(assertions.pop(wire)[0], reason))
    bias_counterexample = _prove_unit(bias, layer, h, ["exact"], work_directory)["exact"]
    counterexamples = _prove_unit(cell, layer, h, list(assertions), work_directory)
    if failed := [wire for wire, counterexample in counterexamples.items() if counterexample]:
        # A counterexample to the abstracted product may be spurious.
        counterexamples |= _prove_unit(cell, layer, h, failed, work_directory, exact_product=True)
    adder_count = bias.netlist.adder_count + cell.netlist.adder_count + shared_adder_count
    sums_detail = f"{adder_count} adders compute the sum for g, r and eta * r, and none overflows"
    bias_detail = "g is B*u + z and any static terms, rounded as in the model"
    return [
        *([prove_functions(claims, modules, work_directory)] if claims else []),
        Check(EXACT_SUMS, "passed", sums_detail),
        Check.from_failure(EXACT_BIAS, format_counterexample(bias_counterexample), bias_detail),
        *product_checks,
        *(
            Check.from_failure(name, format_counterexample(counterexamples[wire]), detail)
            for wire, (name, detail) in assertions.items()
        ),
    ]


def _find_product_failure(
    layer: QuantisedLayer,
    unit: ProductUnit,
    tap: Polynomial,
    parameters: SymbolicParameters,
    modules: Json,
    work_directory: Path,
) -> str | None:
    """Return why `unit` is not proved to round `tap` * y as `layer` does, or None if it is."""
    y = UnitInput(unit.y, layer.get_plane_range(OutputPlane(layer.index)))
    quantities = {"drive": y.to_polynomial(NEIGHBOUR_PORT) * tap}
    try:
        analysed = _analyse_unit(unit, {NEIGHBOUR_PORT: y}, quantities, parameters, modules)
    except UnprovenError as error:
        return str(error)
    counterexample = _prove_unit(analysed, layer, 0, ["exact"], work_directory)["exact"]
    return f"{unit.name}: {format_counterexample(counterexample)}" if counterexample else None


def _analyse_cell_unit(
    layer: QuantisedLayer,
    h: int,
    unit: CellUnit,
    feedback: ProvenTermSum,
    parameters: SymbolicParameters,
    modules: Json,
) -> _AnalysedUnit:
    inputs = feedback.inputs | {
        STATE_PORT: UnitInput(unit.x, layer.state_range),
        BIAS_PORT: UnitInput(unit.g, layer.g_range),
    }
    scale = 1 << layer.fixed.coef_frac_bits
    x = inputs[STATE_PORT].to_polynomial(STATE_PORT)
    target = feedback.polynomial + inputs[BIAS_PORT].to_polynomial(BIAS_PORT) * scale
    residual = target + x * -scale
    product = residual * parameters.get_polynomial("eta", h)
    quantities = {"x": x, "product": product, "residual": residual, "target": target}
    if layer.mask:
        if unit.mask is None:
            raise UnprovenError(f"{unit.name}: the module has no port {MASK_PORT}")
        inputs[MASK_PORT] = UnitInput(unit.mask, Interval.from_word_bits(1))
        quantities["mask"] = inputs[MASK_PORT].to_polynomial(MASK_PORT)
    for name in "eta", "wraps":
        register = parameters.get_polynomial(name, 0)
        if register.coefficients:
            quantities[name] = register
    return _analyse_unit(unit, inputs, quantities, parameters, modules)


def _analyse_unit(
    unit: ArithmeticUnit,
    inputs: Mapping[str, UnitInput],
    quantities: dict[str, Polynomial],
    parameters: SymbolicParameters,
    modules: Json,
) -> _AnalysedUnit:
    """Match each sum in the netlist of `unit` to one of `quantities`.

    Ranges and quantities come from the model. Only port formats and cycles come from the generator.
    """
    try:
        netlist, input_ranges = partition_unit(unit, inputs, modules, parameters)
        sum_quantities = {
            port: _match_quantity(exact, quantities) for port, exact in netlist.sums.items()
        }
    except UnprovenError as error:
        raise UnprovenError(f"{unit.name}: {error}") from None
    return _AnalysedUnit(unit, input_ranges, netlist, quantities, sum_quantities)


def _match_quantity(exact: ExactSum, quantities: Mapping[str, Polynomial]) -> tuple[str, int]:
    """Return the name of the quantity that equals `exact << shift`, and that shift."""
    for name, quantity in quantities.items():
        shift = quantity.trailing_zero_count - exact.polynomial.trailing_zero_count
        if shift >= 0 and exact.polynomial * (1 << shift) == quantity:
            return name, shift
    raise UnprovenError(
        f"the exact sums end at {exact.name} = {exact.polynomial}, which matches no quantity of the"
        " model; a coefficient is wrong, or the next register is too narrow"
    )


def _prove_unit(
    analysed: _AnalysedUnit,
    layer: QuantisedLayer,
    h: int,
    assertions: list[str],
    work_directory: Path,
    *,
    exact_product: bool = False,
) -> dict[str, Counterexample | None]:
    """Check `assertions` on the residual netlist of `analysed`.

    Unless `exact_product` is set, eta * r is over-approximated, which is much faster to solve.
    """
    fixed = layer.fixed
    is_cell = isinstance(analysed.unit, CellUnit)
    is_bias = isinstance(analysed.unit, BiasUnit)
    quotient_port = BIAS_PORT if is_bias else ROUNDED_PORT
    residual_netlist = analysed.netlist.residual_netlist
    port_widths = {name: len(port["bits"]) for name, port in residual_netlist["ports"].items()}
    shift = fixed.coef_frac_bits + (fixed.eta_frac_bits if is_cell else 0)
    constraints = {
        name: (quantity.compute_range(analysed.input_ranges), quantity.trailing_zero_count)
        for name, quantity in analysed.quantities.items()
    }
    formats = {name: value.format for name, value in analysed.unit.results.items()}
    outputs = {
        name: (port_widths[name], value_format.exponent)
        for name, value_format in formats.items()
        if not value_format.is_constant
    }
    constant_outputs = {
        name: value_format.value_range.low
        for name, value_format in formats.items()
        if value_format.is_constant
    }
    max_width = max(
        *(value_range.bits for value_range, _ in constraints.values()),
        *port_widths.values(),
        layer.state_bits,
    )
    verilog = render_template(
        "arithmetic_assertions.v",
        layer=layer,
        is_cell=is_cell,
        exact_product=exact_product,
        h=h,
        h_trailing_zero_count=count_trailing_zeros(h),
        shift=shift,
        rounding="half-away" if is_bias else fixed.rounding,
        width=max_width + shift + 4,
        free_inputs=[name for name in constraints if name != "target"],
        constraints=constraints,
        sum_quantities=analysed.sum_quantities,
        outputs=outputs,
        constant_outputs=constant_outputs,
        quotient_port=quotient_port,
        next_state_port=NEXT_STATE_PORT,
        unsettled_port=UNSETTLED_PORT,
    )
    setup_script = f"""
        {write_assertions(verilog, residual_netlist, work_directory)}
        setattr -set keep 1 assertions/w:*
        prep -flatten -top assertions
    """
    reported_wires = ["x", "residual", NEXT_STATE_PORT] if is_cell else ["drive", quotient_port]
    return prove_assertions(setup_script, assertions, reported_wires, work_directory)
