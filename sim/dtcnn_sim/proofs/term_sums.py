"""The sum of a layer's terms as a polynomial in the input ports of its bias or cell module."""

from collections import defaultdict
from typing import assert_never

from dtcnn.fixed_point.interval import Interval
from dtcnn.ir.functions import TapFunction
from dtcnn.ir.network import QuantisedLayer
from dtcnn.ir.planes import OutputPlane, Plane, get_input_plane
from dtcnn.ir.terms import ConstantTerm, FunctionTerm, LinearTerm, Offset, sum_linear_terms
from dtcnn.ir.value_sets import compute_rounded_range
from dtcnn.planning.operands import (
    CENTRE,
    FunctionTap,
    Operand,
    Tap,
    format_tap_name,
    lower_function_tap,
)
from dtcnn_rtl.datapath.cell import STATE_PORT, BiasUnit, CellUnit
from dtcnn_rtl.datapath.function_unit import FunctionUnit
from dtcnn_rtl.datapath.product_unit import ProductUnit
from dtcnn_rtl.datapath.tap_sums import TAP_SUM_PORT
from dtcnn_rtl.processor.task_registers import WEIGHT_REGISTERS
from dtcnn_sim.proofs.adders import Json, UnprovenError
from dtcnn_sim.proofs.functions import FunctionClaim
from dtcnn_sim.proofs.polynomial import Polynomial
from dtcnn_sim.proofs.products import SymbolicParameters
from dtcnn_sim.proofs.units import UnitInput, divide_range, partition_unit

_SUPPORTED_FIELDS = ("mask", "cell_model", "is_state_read", "replicate")


class ProvenTermSum:
    """The terms of `layer` that `unit` must add, read from the model.

    The generator only says which port carries a function's value, and with which weight. Each such
    statement becomes one of `claims`, which are proved separately.

    Attributes:
        polynomial: The sum, in units of 2^-(F+C).
        inputs: The ports that it reads, by name.
        claims: What it assumes of each function unit.
        product_claims: Each module whose rounded product it assumes, with that product's tap.
        shared_weights: The weight of each tap that `unit` gets in one sum. See `prove_tap_sums`.

    Raises:
        UnprovenError: `unit` has no port for a tap.
    """

    def __init__(
        self, layer: QuantisedLayer, unit: BiasUnit | CellUnit, parameters: SymbolicParameters
    ) -> None:
        layer.require_standard_fields("the arithmetic proof", _SUPPORTED_FIELDS)
        self._layer = layer
        self._unit = unit
        self._parameters = parameters
        self._omitted_functions: dict[FunctionTap, list[TapFunction]] = defaultdict(list)
        self.polynomial = Polynomial()
        self.inputs: dict[str, UnitInput] = {}
        self.claims: list[tuple[FunctionUnit, FunctionClaim]] = []
        self.product_claims: list[tuple[ProductUnit, Polynomial]] = []
        self.shared_weights: dict[Tap, int] = {}
        linear_terms = []
        constant = 0
        for term in layer.feedback_terms if isinstance(unit, CellUnit) else layer.bias_terms:
            match term:
                case LinearTerm():
                    linear_terms.append(term)
                case ConstantTerm():
                    constant += term.value
                case FunctionTerm():
                    for offset, function in term.functions:
                        self._add_function_tap(term, offset, function)
                case _:
                    assert_never(term)
        for plane, taps in sum_linear_terms(linear_terms).items():
            for offset, tap in taps.nonzero.items():
                self._add_linear_tap(plane, offset, tap)
        if unit.tap_sums:
            weights = self.shared_weights.items()
            ranges = (layer.get_plane_range(tap.plane) * weight for tap, weight in weights)
            self.inputs[TAP_SUM_PORT] = UnitInput(unit.tap_sum, sum(ranges, Interval(0, 0)))
            self.polynomial += self.inputs[TAP_SUM_PORT].to_polynomial(TAP_SUM_PORT)
        if isinstance(unit, BiasUnit):
            self.polynomial += parameters.get_polynomial("z", constant) * layer.one
        for operand, functions in self._omitted_functions.items():
            # Taps of one operand have the same points, so they cancel if their coefficients do.
            if any(map(sum, zip(*(phi.coefficients for phi in functions), strict=True))):
                raise UnprovenError(f"{unit.name}: no port has the function at {operand.offset}")

    def prove_tap_sums(self, modules: Json) -> int:
        """Prove that the shared sum of every lane has `shared_weights`, and return its adder count.

        Raises:
            UnprovenError: A sum is wrong, or can overflow.
        """
        if self._unit.tap_sums is None:
            return 0
        unit = self._unit.tap_sums.unit
        inputs = {
            unit.port_names[tap]: UnitInput(value, self._layer.get_plane_range(tap.plane))
            for tap, value in unit.taps.items()
        }
        try:
            netlist, input_ranges = partition_unit(unit, inputs, modules)
        except UnprovenError as error:
            raise UnprovenError(f"{unit.name}: {error}") from None
        for lane, sum_port in enumerate(unit.sum_ports):
            expected = Polynomial()
            for tap, weight in self.shared_weights.items():
                port = unit.port_names[Tap(tap.plane, (tap.offset[0], tap.offset[1] + lane))]
                expected += inputs[port].to_polynomial(port) * weight
            actual = netlist.evaluate_output(sum_port, input_ranges)
            scale = 1 << unit.results[sum_port].format.exponent
            if actual is None or actual * scale != expected:
                raise UnprovenError(
                    f"{unit.name}: {sum_port} is not {expected}; a coefficient is wrong, or a"
                    " register is too narrow"
                )
        return netlist.adder_count

    def _add_linear_tap(self, plane: Plane, offset: Offset, tap: int) -> None:
        layer = self._layer
        unit = self._unit
        is_cell = isinstance(unit, CellUnit)
        is_template = plane == (OutputPlane if is_cell else get_input_plane)(layer.index)
        coefficient = Polynomial.from_constant(tap)
        if is_template:
            register = format_tap_name("a" if is_cell else "b", offset)
            coefficient = self._parameters.get_polynomial(register, tap)
        elif plane in WEIGHT_REGISTERS:
            coefficient = self._parameters.get_polynomial(WEIGHT_REGISTERS[plane], tap)
        if is_cell and coefficient.trailing_zero_count < layer.product_shift:
            self._add_rounded_product(Tap(plane, offset), coefficient, tap)
            return
        if unit.tap_sums and Tap(plane, offset) in unit.tap_sums.taps:
            self.shared_weights[Tap(plane, offset)] = tap
            return
        is_state = is_template and offset == CENTRE and layer.cell_model == "full-signal-range"
        if is_state and isinstance(unit, CellUnit):
            value = UnitInput(unit.x, layer.state_range).to_polynomial(STATE_PORT)
        else:
            value = self._read_operand(Tap(plane, offset), layer.get_plane_range(plane))
        self.polynomial += value * coefficient

    def _add_rounded_product(self, operand: Tap, coefficient: Polynomial, largest_tap: int) -> None:
        layer = self._layer
        if operand not in self._unit.product_units:
            raise UnprovenError(
                f"{self._unit.name}: the product at {operand.offset} is not rounded"
            )
        if (claim := (self._unit.product_units[operand], coefficient)) not in self.product_claims:
            self.product_claims.append(claim)
        products = layer.get_plane_range(operand.plane) * largest_tap
        value = self._read_operand(operand, compute_rounded_range(layer, products))
        self.polynomial += value * (1 << layer.product_shift)

    def _add_function_tap(self, term: FunctionTerm, offset: Offset, function: TapFunction) -> None:
        layer = self._layer
        operand, weight = lower_function_tap(layer, term, offset)
        if operand not in self._unit.taps:
            self._omitted_functions[operand].append(function)
            return
        taps = Tap(term.source, offset), term.reference and Tap(term.reference, CENTRE)
        is_reversed = (operand.source, operand.reference) != taps
        if is_reversed and (operand.reference, operand.source) != taps:
            raise UnprovenError(f"{self._unit.name}: the function at {offset} reads other cells")
        arguments = layer.compute_argument_range(term, offset)
        ranges = [layer.get_plane_range(tap.plane) for tap in operand.taps] + [Interval(0, 0)]
        claim = FunctionClaim(function, arguments, weight, is_reversed, *ranges[:2])
        self.claims.append((self._unit.function_units[operand], claim))
        value_range = divide_range(function.compute_range(arguments), weight)
        self.polynomial += self._read_operand(operand, value_range) * weight

    def _read_operand(self, operand: Operand, value_range: Interval) -> Polynomial:
        if operand not in self._unit.taps:
            raise UnprovenError(f"{self._unit.name}: no port has the tap at {operand.offset}")
        port = self._unit.port_names[operand]
        self.inputs[port] = UnitInput(self._unit.taps[operand], value_range)
        return self.inputs[port].to_polynomial(port)
