"""The tables of a network whose planes carry codes of their value sets.

Every step of such a network is exact, so x' is the target. Both g and the next state are then the
rank of a sum among constant thresholds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from typing import override

from dtcnn.fixed_point.interval import Interval
from dtcnn.ir.equation import TermGroup
from dtcnn.ir.network import Network, QuantisedLayer
from dtcnn.ir.planes import OutputPlane, Plane, StatePlane
from dtcnn.ir.value_sets import (
    LayerValues,
    ValueSetOverflowError,
    compute_output,
    compute_sum_set,
    derive_value_sets,
    round_products,
)
from dtcnn.planning.codebook import Codebook
from dtcnn.planning.layer_plan import LayerPlan
from dtcnn.planning.operands import CENTRE, Operand, OperandSet, Tap
from dtcnn.planning.threshold_tree import (
    MAX_MERGED_BITS,
    MAX_TABLE_BITS,
    TableAddend,
    list_class_minimums,
    space_evenly,
)

MAX_CODES = 64
"""The size limit of a codebook. With more values, tables are larger than the wide arithmetic."""
G_KEY = "g"
"""The key of the code of g in a `TableAddend`."""


@dataclass(frozen=True)
class NarrowPlan(LayerPlan):
    """One layer of a network whose planes carry codes.

    Attributes:
        values: The layer's value sets.
        codebooks: The codebook of each plane that a term can read.
        stores_output: Whether the layer's state plane holds y instead of x.
    """

    values: LayerValues
    codebooks: Mapping[Plane, Codebook]
    stores_output: bool

    is_narrow = True

    @property
    def state_codebook(self) -> Codebook:
        """The codebook of the layer's state plane."""
        plane_type = OutputPlane if self.stores_output else StatePlane
        return self.codebooks[plane_type(self.layer.index)]

    @override
    def get_constant_weights(self, operand_set: OperandSet) -> None:
        """The operands are codes, which tables weight."""

    @cached_property
    @override
    def rounded_taps(self) -> tuple[Operand, ...]:
        """The tables hold the rounded products, so no operand needs a rounder."""
        return ()

    @cached_property
    def g_codebook(self) -> Codebook:
        """One code for each class of values of g that give the same next state."""
        scale = 1 << self.layer.fixed.coef_frac_bits
        sums = compute_sum_set(addend.values.values() for addend in self.list_addends("feedback"))
        addends = [g * scale for g in self.values.states_by_g]
        minimums = list_class_minimums(addends, sums, self.state_thresholds)
        return Codebook(tuple(addend // scale for addend in space_evenly(addends, minimums)))

    @property
    @override
    def g_range(self) -> Interval:
        codebook = self.g_codebook
        if len(codebook.values) == 1:
            return Interval(codebook.first_code, codebook.first_code)
        return codebook.format.stored_range

    @property
    def state_thresholds(self) -> list[int]:
        """The least target that gives each code of the state plane after the first."""
        values = self.state_codebook.values[1:]
        if self.stores_output and self.layer.cell_model == "sign":
            return [0] * len(values)
        return [value << self.layer.fixed.coef_frac_bits for value in values]

    @property
    def g_thresholds(self) -> list[int]:
        """The least sum of the bias terms that is rounded to each code of g after the first."""
        scale = 1 << self.layer.fixed.coef_frac_bits
        values = self.g_codebook.values[1:]
        return [g * scale - (scale - (g <= 0)) // 2 for g in values]

    @cached_property
    @override
    def feedback_operands(self) -> OperandSet:
        return self._create_tap_set("feedback", self._feedback.weights)

    @cached_property
    @override
    def bias_operands(self) -> OperandSet:
        return self._create_tap_set("bias", self._bias.weights)

    @property
    def image_codebook(self) -> Codebook:
        """The codebook of a binary image."""
        return Codebook((-self.layer.one, self.layer.one))

    def get_stored_value(self, state: int) -> int:
        """Return the value that the state plane holds for the raw x `state`."""
        return compute_output(self.layer, state) if self.stores_output else state

    def get_tap_values(self, tap: Tap) -> dict[int, int]:
        """Return the raw value of each code that `tap` can have."""
        boundary = None if tap.offset == CENTRE else self.layer.boundary
        return self.codebooks[tap.plane].get_values_by_code(boundary)

    def list_addends(self, group: TermGroup) -> list[TableAddend]:
        """Return the terms of `group` as tables, keyed by `Tap`, in units of 2^-(F+C)."""
        weights, constant = self._feedback if group == "feedback" else self._bias
        addends = [self._tabulate_operand(*item) for item in weights.items()]
        if group == "feedback" and self.layer.product_shift:
            addends = list(map(self._round_table, addends))
        return [*addends, TableAddend((), {(): constant * self.layer.one})]

    def list_target_addends(self) -> list[TableAddend]:
        """Return the addends of feedback + g * 2^C. The key of g is `G_KEY`."""
        layer = self.layer
        scale = 1 << layer.fixed.coef_frac_bits
        codebook = self.g_codebook
        g_values = codebook.get_values_by_code()
        addends = self.list_addends("feedback")
        centre = self._centre_tap
        outputs = self.codebooks[centre.plane]
        is_joint = codebook.format.width + outputs.format.width <= MAX_MERGED_BITS
        if not is_joint or centre not in self.feedback_operands.operands:
            values = {(code,): g * scale for code, g in g_values.items()}
            return [*addends, TableAddend((G_KEY,), values)]
        # The pairs of g and y that no cell can hold are left out, which simplifies every table.
        joint_values = {
            (code, outputs.encode(compute_output(layer, state))): g_values[code] * scale
            for g, states in self.values.states_by_g.items()
            for code in [codebook.encode(g)]
            for state in states
        }
        centre_addends = [addend for addend in addends if addend.keys == (centre,)]
        joint = TableAddend((G_KEY, centre), joint_values)
        return [
            reduce(TableAddend.merge, centre_addends, joint),
            *(addend for addend in addends if addend.keys != (centre,)),
        ]

    def validate_table_sizes(self) -> None:
        """Raise `ValueSetOverflowError` if the layer's tables would be too large."""
        if max(len(self.state_codebook.values), len(self.g_codebook.values)) > MAX_CODES:
            raise ValueSetOverflowError(f"a plane needs more than {MAX_CODES} codes")
        for addends in self.list_addends("bias"), self.list_target_addends():
            compute_sum_set(addend.values.values() for addend in addends)

    def _round_table(self, addend: TableAddend) -> TableAddend:
        products = round_products(self.layer, addend.values.values())
        return TableAddend(addend.keys, dict(zip(addend.values, products, strict=True)))

    def _create_tap_set(self, group: TermGroup, operands: Mapping[Operand, int]) -> OperandSet:
        """Return the neighbours that `operands` read. Their functions become part of the tables."""
        taps = OperandSet(self.layer.index, group, tuple(operands)).list_taps()
        return OperandSet(self.layer.index, group, tuple(taps))

    def _tabulate_operand(self, operand: Operand, weight: int) -> TableAddend:
        tap_values = {tap: self.get_tap_values(tap) for tap in operand.taps}
        if sum((len(values) - 1).bit_length() for values in tap_values.values()) > MAX_TABLE_BITS:
            raise ValueSetOverflowError(f"a function has more than {MAX_TABLE_BITS} input bits")
        table = {}
        for codes in product(*tap_values.values()):
            raw = {tap: tap_values[tap][code] for tap, code in zip(tap_values, codes, strict=True)}
            if isinstance(operand, Tap):
                table[codes] = weight * raw[operand]
            else:
                reference = raw[operand.reference] if operand.reference else 0
                table[codes] = weight * operand.function.evaluate(raw[operand.source] - reference)
        return TableAddend(tuple(tap_values), table)


def plan_narrow_layers(network: Network, *, outputs_state: bool) -> Sequence[NarrowPlan] | None:
    """Return the layers of `network` on codes, or None if it needs the wide datapath.

    `outputs_state` is whether the last layer's x leaves the core, so that y does not suffice.
    """
    if network.eta != 1:
        return None  # No step is exact, and deriving the sets can take a long time.
    sets = derive_value_sets(network)
    codebooks = {plane: Codebook(values) for plane, values in sets.planes.items()}
    layers = []
    for layer, values in zip(network.layers, sets.layers, strict=True):
        if values is None or not _is_rank_of_target(layer, values):
            return None
        is_output_layer = outputs_state and layer is network.layers[-1]
        stores_output = values.is_output_sufficient and not is_output_layer
        layers.append(NarrowPlan(layer, network.h, values, codebooks, stores_output))
    try:
        for plan in layers:
            plan.validate_table_sizes()
    except ValueSetOverflowError:
        return None
    return layers


def _is_rank_of_target(layer: QuantisedLayer, values: LayerValues) -> bool:
    """Return whether x' rises with the target alone, and x and x' tell if a cell is settled."""
    is_limited = layer.can_overflow or layer.cell_model == "full-signal-range"
    return values.is_exact and not layer.wraps and not (layer.is_state_read and is_limited)
