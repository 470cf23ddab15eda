"""The contents of a core, counted in units that do not depend on the device."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Component = Literal[
    "adder_bits",
    "register_bits",
    "clamp_bits",
    "mux_bits",
    "mask_bits",
    "comparator_bits",
    "reduction_bits",
    "table_luts",
    "ram_mux_bits",
    "counter_bits",
    "windows",
    "input_port_bits",
    "output_port_bits",
    "bus_bits",
    "stream_ports",
    "raster_ports",
    "runtime_sizes",
    "engines",
    "axi_masters",
]
"""A unit of logic. The last five are control blocks of nearly constant size."""


class Memory(NamedTuple):
    """A RAM with one write port and one read port.

    Attributes:
        style: "inferred" leaves the choice to synthesis, "block" forbids LUT RAM, "primitive"
            instantiates ECP5 block RAMs, and "distributed" has an asynchronous read.
    """

    depth: int
    word_bits: int
    style: Literal["inferred", "block", "primitive", "distributed"]


@dataclass
class Inventory:
    """The amount of each component, and the number of memories of each shape."""

    components: dict[Component, float] = field(default_factory=dict)
    memories: Counter[Memory] = field(default_factory=Counter)
    dsp_count: int = 0

    def add_component(self, component: Component, amount: float = 1) -> None:
        self.components[component] = self.components.get(component, 0) + amount

    def add_memory(self, memory: Memory, count: int = 1) -> None:
        if memory.word_bits:
            self.memories[memory] += count

    def add_instances(self, module: Inventory, count: int) -> None:
        """Add `count` copies of `module`."""
        for component, amount in module.components.items():
            self.add_component(component, amount * count)
        self.dsp_count += module.dsp_count * count
        for memory, memory_count in module.memories.items():
            self.add_memory(memory, memory_count * count)
