"""How synthesis maps an inventory to the resources of a device family."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from dtcnn.cost.inventory import Component, Inventory, Memory
from dtcnn.cost.resources import Resources
from dtcnn.planning.memories import DP16KD_DEPTHS, LUTRAM_DEPTH, get_block_width


class RamPrimitive(NamedTuple):
    """One kind of RAM cell.

    Attributes:
        depths: The words of one cell, by their width.
        byte_bits: The bits that share a write enable.
        cost: Yosys's cost of one cell, in flip-flops.
        luts: The LUTs of one cell. A block RAM has none.
    """

    depths: Mapping[int, int]
    byte_bits: int
    cost: int
    luts: int = 0


class _RamMapping(NamedTuple):
    """`cell_count` cells of `primitive`, in `bank_count` banks that a multiplexer joins."""

    cost: float
    primitive: RamPrimitive
    cell_count: int
    bank_count: int


class MappedInventory(NamedTuple):
    """An inventory whose memories are replaced by RAM cells and the logic around them."""

    components: Mapping[Component, float]
    ram_luts: int
    brams: int


@dataclass(frozen=True)
class CostModel:
    """The RAM cells of a device family, and the LUTs and the flip-flops of each component."""

    ram_primitives: tuple[RamPrimitive, ...]
    weights: Mapping[Component, tuple[float, float]]
    """From `python benchmarks/cost_accuracy.py --calibrate`."""

    def count_resources(self, inventory: Inventory) -> Resources:
        """Return the resources that synthesis is expected to report for `inventory`."""
        components, ram_luts, brams = self.map_memories(inventory)
        luts, ffs = (
            round(sum(amount * self.weights[key][index] for key, amount in components.items()))
            for index in range(2)
        )
        return Resources(luts + ram_luts, ffs, brams, inventory.dsp_count)

    def map_memories(self, inventory: Inventory) -> MappedInventory:
        """Choose the RAM cells of each memory of `inventory`."""
        logic = Inventory(dict(inventory.components))
        ram_luts = 0
        brams = 0
        for memory, count in inventory.memories.items():
            if memory.style == "primitive":
                brams += count * -(-memory.word_bits // get_block_width(memory.depth))
                continue
            _, primitive, cell_count, bank_count = self._select_mapping(memory)
            ram_luts += count * cell_count * primitive.luts
            brams += count * cell_count * (not primitive.luts)
            logic.add_component("ram_mux_bits", count * (bank_count - 1) * memory.word_bits)
            if primitive.luts and memory.style != "distributed":
                logic.add_component("register_bits", count * memory.word_bits)
        return MappedInventory(logic.components, ram_luts, brams)

    def _select_mapping(self, memory: Memory) -> _RamMapping:
        """Return the cheapest mapping by the costs of Yosys's `memory_libmap`."""
        mappings = []
        for primitive in self.ram_primitives:
            if memory.style == ("block" if primitive.luts else "distributed"):
                continue
            for cell_bits, cell_depth in primitive.depths.items():
                bank_count = -(-memory.depth // cell_depth)
                # Banks can share a cell, in whole bytes.
                bank_bits = memory.word_bits + -memory.word_bits % min(
                    primitive.byte_bits, cell_bits
                )
                cell_count = -(-bank_count * bank_bits // cell_bits)
                mux_cost = ((bank_count - 1) * memory.word_bits + bank_count * (bank_count > 1)) / 2
                cost = cell_count * primitive.cost + mux_cost
                mappings.append(_RamMapping(cost, primitive, cell_count, bank_count))
        return min(mappings, key=lambda mapping: mapping.cost)


COST_MODELS = {
    "ecp5": CostModel(
        ram_primitives=(
            RamPrimitive({4: LUTRAM_DEPTH}, byte_bits=4, cost=4, luts=6),
            RamPrimitive(DP16KD_DEPTHS, byte_bits=9, cost=128),
        ),
        weights={
            "adder_bits": (0.94, 0),
            "register_bits": (0, 0.895),
            "clamp_bits": (0.659, 0),
            "mux_bits": (1.17, 0),
            "mask_bits": (1.08, 0),
            "comparator_bits": (1.05, 0),
            "reduction_bits": (0.227, 0),
            "table_luts": (0.998, 0),
            "ram_mux_bits": (0.789, 0),
            "counter_bits": (1.46, 0.751),
            "windows": (10.8, 26),
            "input_port_bits": (1.61, 2.73),
            "output_port_bits": (0.197, 0),
            "bus_bits": (5.54, 8.06),
            "stream_ports": (137, 78.8),
            "raster_ports": (148, 63.3),
            "runtime_sizes": (284, 133),
            "engines": (129, 191),
            "axi_masters": (131, 16.3),
        },
    ),
}
"""By the name of the device family."""
