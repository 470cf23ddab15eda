# amaranth: UnusedElaboratable=no
"""Verilog modules, and their conversion to a single file."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from importlib import resources
from typing import Any, NamedTuple, Self

from amaranth import (
    ClockDomain,
    ClockSignal,
    Elaboratable,
    Instance,
    Module,
    ResetSignal,
    Shape,
    Signal,
    Value,
)
from amaranth.back import rtlil
from amaranth.lib import wiring

from dtcnn.schema.hardware import Family
from dtcnn_rtl.backend.verilog_writer import render_verilog


class FifoSize(NamedTuple):
    """The depth of a FIFO in words, and the width of a word."""

    depth: int
    bits: int


class ModuleBuilder:
    """One Verilog module, named `<top>_<suffix>`, or `<top>` without a suffix.

    Subclasses add their logic in the constructor, so that latencies are known before elaboration.

    Attributes:
        m: The Amaranth module.
        domain: Its clock domain, `sync`. An inline module uses the domain of its parent instead.
        factory: Builds the same module again, in the library that it is given.
        inputs: The input ports by name, in declaration order.
        outputs: The output ports by name, in declaration order.
    """

    factory: Callable[[ModuleLibrary], Self]

    def __new__(cls, library: ModuleLibrary, *args: Any, **kwargs: Any) -> Self:
        builder = super().__new__(cls)
        builder.factory = partial(_construct_module, cls, args, kwargs)
        return builder

    def __init__(self, library: ModuleLibrary, suffix: str = "") -> None:
        self.name = f"{library.top}_{suffix}" if suffix else library.top
        self.m = Module()
        self.domain = ClockDomain("sync")
        if not library.is_inline:
            self.m.domains.sync = self.domain
        self.inputs: dict[str, Signal] = {}
        self.outputs: dict[str, Signal] = {}
        library.modules.append(self)

    def add_input(self, name: str, shape: Shape | int = 1) -> Signal:
        """Add the input port `name`, and return its signal."""
        self.inputs[name] = Signal(shape, name=name)
        return self.inputs[name]

    def add_output(self, name: str, value: Value) -> None:
        """Add the output port `name`, driven by `value`."""
        self.outputs[name] = Signal(value.shape(), name=name)
        self.m.d.comb += self.outputs[name].eq(value)

    def add_to_parent(self, m: Module, instance_name: str, wires: Mapping[str, Value]) -> None:
        """Add this inline module to `m`, and connect `wires`, which are keyed by port name.

        Inputs that are not in `wires` stay at 0.
        """
        m.submodules[instance_name] = self._get_inline_logic()
        for name, wire in wires.items():
            if name in self.outputs:
                m.d.comb += wire.eq(self.outputs[name])
            elif self.inputs[name] is not self.domain.clk:
                m.d.comb += self.inputs[name].eq(wire)

    def _get_inline_logic(self) -> Elaboratable:
        return self.m


def _construct_module[T: ModuleBuilder](
    cls: type[T], args: tuple[Any, ...], kwargs: Mapping[str, Any], library: ModuleLibrary
) -> T:
    return cls(library, *args, **kwargs)


class ModuleLibrary:
    """All the modules of one Verilog file.

    Args:
        top: The name of the top module, and the prefix of every other module's name.
        family: The device family that the memories and multipliers are written for.
        is_inline: Whether the modules are for an Amaranth design instead of a Verilog file. They
            then contain no `Instance`: each use of a submodule is a copy, and memories and
            multipliers are inferred, with the latency that they have in `family`.

    Attributes:
        modules: The modules in order of creation.
        instance_counts: The number of instance statements of each datapath module, by name.
        fifo_sizes: The size of each `Fifo`.
        multipliers: The multiplier modules that all layers share, by their parameters.
        functions: The function modules that all layers share, by their parameters.
        primitives: The names of the device primitives that the modules instantiate.
    """

    def __init__(self, top: str, family: Family = "portable", *, is_inline: bool = False) -> None:
        self.top = top
        self.family = family
        self.is_inline = is_inline
        self.modules: list[ModuleBuilder] = []
        self.instance_counts: Counter[str] = Counter()
        self.fifo_sizes: list[FifoSize] = []
        self.primitives: set[str] = set()
        self.multipliers: dict[Hashable, Any] = {}
        self.functions: dict[Hashable, Any] = {}
        self._memories: set[str] = set()
        self._component_netlists: list[str] = []
        self._component_path = [top]

    def add_component(self, m: Module, name: str, component: wiring.Component) -> None:
        """Add `component` to `m` as the submodule `name`. It must drive all its outputs.

        In Verilog it becomes the module `<top>_<path of instance names>`. It is converted on its
        own, because Amaranth gives a nested module inferred ports instead of its signature's.
        """
        if self.is_inline:
            m.submodules[name] = component
            return
        # The `ready` of an always-ready stream is a constant, and needs no port.
        ports = [
            ("i" if member.flow == wiring.In else "o", "__".join(path), Value.cast(value))
            for path, member, value in component.signature.flatten(component)
            if isinstance(Value.cast(value), Signal)
        ]
        self._component_path.append(name)
        module_name = "_".join(self._component_path)
        signals = {port_name: signal for _, port_name, signal in ports}
        self._component_netlists.append(_convert_to_rtlil(component, module_name, signals))
        self._component_path.pop()
        # From here on the signals are wires of the parent, where their names must be unique.
        for port_name, signal in signals.items():
            signal.name = f"{name}_{port_name.replace('__', '_')}"
        m.submodules[name] = Instance(module_name, *ports, i_clk=ClockSignal(), i_rst=ResetSignal())

    def use_primitive(self, name: str) -> str:
        """Record a use of the device primitive that `verilog/<name>.v` models. Return `name`."""
        self.primitives.add(name)
        return name

    def use_memory(self, name: str) -> str:
        """Include the memory `verilog/<name>.v` in the file, and return its module name there.

        "block_ram" is "ram" with an attribute that forbids its replacement by LUT RAM.
        """
        self._memories.add(name)
        if name == "ecp5_ram":
            self.use_primitive("DP16KD")
        return f"{self.top}_{name}"

    def generate_verilog(self) -> str:
        """Return the Verilog of all modules and of the memories that they use."""
        netlists = [
            _convert_to_rtlil(module.m, module.name, module.inputs | module.outputs)
            for module in self.modules
        ]
        memories = [_render_memory(name, self.top) for name in sorted(self._memories)]
        return render_verilog("\n".join(netlists + self._component_netlists), self.top, memories)


def read_simulation_models(primitives: Iterable[str]) -> str:
    """Return the Verilog simulation models of the device primitives named in `primitives`."""
    return "".join(map(_read_source, sorted(primitives)))


def _render_memory(name: str, top: str) -> str:
    source_name = "ram" if name == "block_ram" else name
    text = _read_source(source_name).replace(f"module {source_name}", f"module {top}_{name}")
    if name == "block_ram":
        return text.replace("no_rw_check", 'no_rw_check, ram_style = "block"')
    return text


def _read_source(name: str) -> str:
    return (resources.files("dtcnn_rtl") / "verilog" / f"{name}.v").read_text(encoding="utf-8")


def _convert_to_rtlil(logic: Elaboratable, module_name: str, signals: Mapping[str, Signal]) -> str:
    ports = [(name, signal, None) for name, signal in signals.items()]
    return str(rtlil.convert(logic, name=module_name, ports=ports, emit_src=False))
