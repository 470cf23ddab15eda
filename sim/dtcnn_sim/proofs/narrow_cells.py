"""Proofs that a layer's value sets are closed, and that its narrow modules are exact on them.

Symbolic simulation compares each module with the model's terms in `narrow_assertions.v.jinja`, for
every combination of values. The wide modules equal the same model, and therefore the narrow ones.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, assert_never

from dtcnn.ir.planes import OutputPlane, StatePlane
from dtcnn.ir.terms import ConstantTerm, FunctionTerm, LinearTerm, Term
from dtcnn.ir.value_sets import ValueSet, compute_output, round_products
from dtcnn.planning.bits import count_address_bits
from dtcnn.planning.operands import CENTRE, Tap, format_tap_name
from dtcnn.toolchain.tools import run_yosys
from dtcnn_rtl.datapath.cell import (
    BIAS_PORT,
    MASK_PORT,
    NEXT_STATE_PORT,
    STATE_PORT,
    UNSETTLED_PORT,
    BiasUnit,
    CellUnit,
)
from dtcnn_rtl.datapath.narrow_cell import NarrowCoefficients
from dtcnn_rtl.datapath.values import PipelineValue
from dtcnn_sim.proofs.and_inverter_graph import AndInverterGraph
from dtcnn_sim.proofs.decision_diagrams import FALSE, TRUE, DecisionDiagrams
from dtcnn_sim.proofs.solver import format_counterexample
from dtcnn_sim.rendering import render_template
from dtcnn_sim.results import Check

CLOSED_SETS = "closed value sets"
NARROW_CELLS = "narrow cells"

_CYCLE_BITS = 8


class _CodedInput(NamedTuple):
    """An input port, the wire of the assertions that it encodes, and the code of each value."""

    value: PipelineValue
    source: str
    codes: Mapping[int, int]


def prove_narrow_layer(
    bias_unit: BiasUnit, cell_unit: CellUnit, source_name: str, work_directory: Path
) -> list[Check]:
    """Prove one layer of a narrow core, whose Verilog is `source_name` in `work_directory`."""
    coefficients = cell_unit.coefficients
    assert isinstance(coefficients, NarrowCoefficients)
    closure_failure = _find_missing_initial_state(coefficients)
    equality_failure = None
    for unit in bias_unit, cell_unit:
        failures = _prove_unit(_Assertions(coefficients, unit), source_name, work_directory)
        closure_failure = closure_failure or failures[0]
        equality_failure = equality_failure or failures[1]
    values = coefficients.values
    closed_detail = (
        f"x(0) is among {len(values.states)} values of x and {len(values.outputs)} of y,"
        " and no step leaves them"
    )
    equal_detail = "on those values, g, the next state and the settled test equal the wide cell's"
    return [
        Check.from_failure(CLOSED_SETS, closure_failure, closed_detail),
        Check.from_failure(NARROW_CELLS, equality_failure, equal_detail),
    ]


def _prove_unit(
    assertions: _Assertions, source_name: str, work_directory: Path
) -> list[str | None]:
    """Return the failure of the closure and the failure of the equality, each None if proved."""
    (work_directory / "assertions.v").write_text(assertions.render(), encoding="utf-8")
    script = f"""
        read_verilog -defer {source_name}
        read_verilog -noautowire assertions.v
        hierarchy -top assertions
        proc -norom
        flatten
        setattr -unset init
        opt_merge
        opt_clean
        techmap
        aigmap
        setundef -undriven -anyseq
        write_aiger -ascii assertions.aag
    """
    run_yosys(script, work_directory)
    graph = AndInverterGraph.from_aiger((work_directory / "assertions.aag").read_text("utf-8"))
    diagrams = DecisionDiagrams()
    indices = [diagrams.create_variable(bit) for bit in range(sum(assertions.index_bits.values()))]
    unit = assertions.unit

    def find_failure(tests_equality: int, cycle_count: int) -> str | None:
        inputs_by_cycle = [
            [*(cycle >> bit & 1 for bit in range(_CYCLE_BITS)), tests_equality, *indices]
            for cycle in range(cycle_count)
        ]
        for holds in diagrams.simulate_cycles(graph, inputs_by_cycle):
            if holds is None:
                return f"{unit.name}: a result depends on an input of another beat"
            if holds != TRUE:
                counterexample = assertions.decode_indices(diagrams.find_zero(holds))
                return f"{unit.name}: {format_counterexample(counterexample)}"
        return None

    last_cycle = max(result.cycle for result in unit.results.values())
    return [find_failure(FALSE, 1), find_failure(TRUE, last_cycle + 1)]


def _find_missing_initial_state(coefficients: NarrowCoefficients) -> str | None:
    """Return a description of an x(0) that the layer's sets omit, if any."""
    layer = coefficients.layer
    values = coefficients.values
    states = [-layer.one, layer.one] if isinstance(layer.initial, str) else [layer.initial or 0]
    for state in states:
        is_present = all(state in members for members in values.states_by_g.values())
        if not is_present or compute_output(layer, state) not in values.outputs:
            return f"the initial state, the raw word {state}, is not in the sets"
    return None


class _Assertions:
    """The assertions about `unit`.

    Attributes:
        variables: The values of each free wire, by name.
    """

    def __init__(self, coefficients: NarrowCoefficients, unit: BiasUnit | CellUnit) -> None:
        self._coefficients = coefficients
        self.unit = unit
        layer = coefficients.layer
        values = coefficients.values
        self._g_codes = {g: coefficients.g_codebook.encode(g) for g in values.states_by_g}
        self.variables: dict[str, ValueSet] = {}
        self._own_wires: dict[Tap, str] = {}
        self._inputs: dict[str, _CodedInput] = {}
        terms = layer.bias_terms
        if isinstance(unit, CellUnit):
            terms = layer.feedback_terms
            self._add_cell_inputs(unit)
        self._addends = [addend for term in terms for addend in self._iter_addends(term)]
        for tap, value in unit.taps.items():
            assert isinstance(tap, Tap)
            codes = {raw: code for code, raw in coefficients.get_tap_values(tap).items()}
            self._inputs[unit.port_names[tap]] = _CodedInput(value, self._read_tap(tap)[0], codes)

    @property
    def index_bits(self) -> dict[str, int]:
        """The width of the index that selects each of `variables`, from the lowest input bits."""
        return {name: count_address_bits(len(values)) for name, values in self.variables.items()}

    def decode_indices(self, indices: int) -> dict[str, int]:
        """Return the value of each of `variables`. An index past the end selects the first."""
        assignment = {}
        for name, bits in self.index_bits.items():
            indices, index = divmod(indices, 1 << bits)
            values = self.variables[name]
            assignment[name] = values[index if index < len(values) else 0]
        return assignment

    def render(self) -> str:
        coefficients = self._coefficients
        layer = coefficients.layer
        values = coefficients.values
        next_states_by_g = values.states_by_g
        if not all(isinstance(plane, str) for plane in coefficients.bias_operands.planes):
            # The next step can have any g.
            common_states = set(values.states).intersection(*values.states_by_g.values())
            next_states_by_g = dict.fromkeys(values.states_by_g, tuple(sorted(common_states)))
        sum_magnitude = sum(max(map(abs, table.values())) for _, table in self._addends)
        plane_magnitude = max((abs(v) for wire in self.variables.values() for v in wire), default=0)
        magnitude = sum_magnitude + (plane_magnitude + layer.one << layer.fixed.coef_frac_bits)
        noise_bits = sum(port.value.format.width for port in self._inputs.values())
        return render_template(
            "narrow_assertions.v",
            layer=layer,
            unit=self.unit,
            is_cell=isinstance(self.unit, CellUnit),
            has_unit_step=coefficients.h == 1 << layer.fixed.eta_frac_bits,
            stores_output=coefficients.stores_output,
            width=max(magnitude.bit_length(), layer.g_range.bits, layer.state_bits, 8) + 2,
            input_bits=_CYCLE_BITS + sum(self.index_bits.values()) + noise_bits + 3,
            cycle_bits=_CYCLE_BITS,
            index_bits=self.index_bits,
            variables=self.variables,
            addends=self._addends,
            inputs=self._inputs,
            states=values.states,
            states_by_g=values.states_by_g,
            next_states_by_g=next_states_by_g,
            outputs=values.outputs,
            g_codes=self._g_codes,
            result_values=coefficients.state_codebook.get_values_by_code(),
            bias_port=BIAS_PORT,
            next_state_port=NEXT_STATE_PORT,
            unsettled_port=UNSETTLED_PORT,
        )

    def _add_cell_inputs(self, unit: CellUnit) -> None:
        coefficients = self._coefficients
        index = coefficients.layer.index
        self.variables = {"x": coefficients.values.states, "g": tuple(self._g_codes)}
        self._own_wires = {
            Tap(StatePlane(index), CENTRE): "x",
            Tap(OutputPlane(index), CENTRE): "y",
        }
        codes = {
            raw: code for code, raw in coefficients.state_codebook.get_values_by_code().items()
        }
        source = "y" if coefficients.stores_output else "x"
        self._inputs[STATE_PORT] = _CodedInput(unit.x, source, codes)
        if not unit.g.format.is_constant:
            self._inputs[BIAS_PORT] = _CodedInput(unit.g, "g", self._g_codes)
        if coefficients.layer.mask:
            self.variables["mask"] = 0, 1
        if unit.mask:
            self._inputs[MASK_PORT] = _CodedInput(unit.mask, "mask", {0: 0, 1: 1})

    def _read_tap(self, tap: Tap) -> tuple[str, ValueSet]:
        """Return the wire that holds `tap` and its values, after adding any variable for it."""
        values = tuple(self._coefficients.get_tap_values(tap).values())
        if tap in self._own_wires:
            return self._own_wires[tap], values
        name = format_tap_name(str(tap.plane).replace("-", "_"), tap.offset)
        self.variables[name] = values
        return name, values

    def _iter_addends(self, term: Term) -> Iterator[tuple[str, dict[int, int]]]:
        """Yield the argument of each addend of `term`, and the addend for each of its values."""
        match term:
            case ConstantTerm(value):
                yield "0", {0: value * self._coefficients.layer.one}
            case LinearTerm(source, taps):
                for offset, weight in taps.nonzero.items():
                    wire, values = self._read_tap(Tap(source, offset))
                    products = [weight * value for value in values]
                    if isinstance(self.unit, CellUnit):
                        products = round_products(self._coefficients.layer, products)
                    yield wire, dict(zip(values, products, strict=True))
            case FunctionTerm(source, functions, reference):
                subtrahend, references = (
                    self._read_tap(Tap(reference, CENTRE)) if reference else ("0", (0,))
                )
                for offset, function in functions:
                    wire, values = self._read_tap(Tap(source, offset))
                    arguments = sorted({value - other for value in values for other in references})
                    yield f"{wire} - {subtrahend}", {v: function.evaluate(v) for v in arguments}
            case _:
                assert_never(term)
