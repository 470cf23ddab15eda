"""AXI4 memory models in Verilog, for the backends that have no memory model of their own."""

from collections.abc import Sequence
from dataclasses import replace

from dtcnn_rtl.core import ExternalMemory, Port
from dtcnn_sim.bench import BenchConfig
from dtcnn_sim.rendering import render_template

_WRAPPER_MODULE = "dtcnn__with_memories"


def exclude_memory_ports(
    ports: Sequence[Port], memories: Sequence[ExternalMemory]
) -> tuple[Port, ...]:
    """Return the `ports` that do not belong to the bus of any of `memories`."""
    prefixes = tuple(f"{memory.bus_prefix}_" for memory in memories)
    return tuple(port for port in ports if not port.name.startswith(prefixes))


def wrap_with_memories(bench: BenchConfig) -> BenchConfig:
    """Return `bench` with a top module that instantiates both the design and its memories."""
    if not bench.memories:
        return bench
    ports = exclude_memory_ports(bench.ports, bench.memories)
    wrapper = render_template(
        "with_memories.v", name=_WRAPPER_MODULE, bench=bench, wrapper_ports=ports
    )
    return replace(
        bench,
        sources=(*bench.sources, wrapper),
        top=_WRAPPER_MODULE,
        ports=ports,
        monitors=tuple(monitor.add_instance_prefix("core") for monitor in bench.monitors),
        memories=(),
    )
