# amaranth: UnusedElaboratable=no
"""Simple dual-port memories: one write port and one read port. Initial contents are undefined."""

from dataclasses import dataclass

from amaranth import Cat, ClockSignal, Const, Instance, Module, Mux, Signal, Value
from amaranth.lib.memory import Memory

from dtcnn.planning.bits import count_address_bits
from dtcnn.planning.memories import (
    BLOCK_RAM_READ_CYCLES,
    DP16KD_DEPTH,
    LUTRAM_DEPTH,
    MAX_WORDS_PER_LUT,
    MIN_DELAY_LINE_CYCLES,
    MIN_DELAY_LINE_WIDTH,
)
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.lib.logic import add_register

ALWAYS_ENABLED = Const(1)


@dataclass(frozen=True)
class WritePort:
    """`data` is stored at `address` in each cycle in which `enable` is high."""

    enable: Value
    address: Value
    data: Value


def build_block_ram(
    m: Module,
    library: ModuleLibrary,
    depth: int,
    write_port: WritePort,
    read_address: Value,
    read_enable: Value = ALWAYS_ENABLED,
    *,
    name: str = "ram",
    read_cycles: int | None = None,
    saves_luts: bool = False,
) -> Value:
    """Add the block RAM `name` of `depth` words to `m`, and return its read data.

    The words are as wide as `write_port.data`. The word at `read_address` appears after
    `read_cycles` cycles in which `read_enable` is high, by default `BLOCK_RAM_READ_CYCLES`. Reading
    an address in the cycle in which it is written is undefined. With `saves_luts`, synthesis may
    not substitute LUT RAM that is more than one LUT deep.
    """
    internal_cycles = 1
    if library.is_inline:
        data = _infer_memory(m, name, depth, write_port, read_address, read_enable)
    else:
        is_dp16kd = library.family == "ecp5" and LUTRAM_DEPTH < depth <= DP16KD_DEPTH
        internal_cycles += is_dp16kd
        inferred_name = "block_ram" if saves_luts and depth > MAX_WORDS_PER_LUT else "ram"
        module_name = library.use_memory("ecp5_ram" if is_dp16kd else inferred_name)
        data = _instantiate_memory(
            m, module_name, name, depth, write_port, read_address, i_read=read_enable
        )
    read_cycles = read_cycles or BLOCK_RAM_READ_CYCLES[library.family]
    for delay in range(1, read_cycles - internal_cycles + 1):
        register = Signal(len(data), name=f"{name}_data_q{delay}", reset_less=True)
        m.d.sync += register.eq(Mux(read_enable, data, register))
        data = register
    return data


def build_lutram(
    m: Module,
    library: ModuleLibrary,
    depth: int,
    write_port: WritePort,
    read_address: Value,
    *,
    name: str = "ram",
) -> Value:
    """Add the LUT RAM `name` of `depth` words to `m`, and return its asynchronous read data."""
    if library.is_inline:
        return _infer_memory(m, name, depth, write_port, read_address, None)
    module_name = library.use_memory("small_ram")
    return _instantiate_memory(m, module_name, name, depth, write_port, read_address)


def has_lutram(library: ModuleLibrary) -> bool:
    """Return whether the target family has LUT RAM, which makes long delay lines cheap."""
    return library.family == "ecp5"


def build_lutram_delay_line(
    m: Module, library: ModuleLibrary, value: Value, cycle_count: int, *, name: str
) -> Value | None:
    """Return `value` delayed by `cycle_count` cycles through the circular LUT RAM buffer `name`.

    Return None, and add nothing to `m`, if plain registers would be smaller.
    """
    if (
        not has_lutram(library)
        or cycle_count < MIN_DELAY_LINE_CYCLES
        or len(value) < MIN_DELAY_LINE_WIDTH
    ):
        return None
    address = Signal(range(cycle_count - 1), name=f"{name}_address", reset_less=True)
    m.d.sync += address.eq(Mux(address == cycle_count - 2, 0, address + 1))
    depth = max(cycle_count - 1, LUTRAM_DEPTH)
    write_port = WritePort(ALWAYS_ENABLED, address, value)
    read_data = build_lutram(m, library, depth, write_port, address, name=name)
    return add_register(m, read_data, f"{name}_output")


def _infer_memory(
    m: Module,
    name: str,
    depth: int,
    write_port: WritePort,
    read_address: Value,
    read_enable: Value | None,
) -> Value:
    """Add Amaranth's own memory, whose read is asynchronous if `read_enable` is None."""
    memory = Memory(shape=len(write_port.data), depth=depth, init=[], attrs={"no_rw_check": 1})
    m.submodules[name] = memory
    writer = memory.write_port()
    reader = memory.read_port(domain="comb" if read_enable is None else "sync")
    m.d.comb += [
        writer.en.eq(write_port.enable),
        writer.addr.eq(write_port.address),
        writer.data.eq(write_port.data),
        reader.addr.eq(read_address),
    ]
    if read_enable is not None:
        m.d.comb += reader.en.eq(read_enable)
    return reader.data


def _instantiate_memory(
    m: Module,
    module_name: str,
    name: str,
    depth: int,
    write_port: WritePort,
    read_address: Value,
    **extra_ports: Value,
) -> Value:
    read_data = Signal(len(write_port.data), name=f"{name}_data")
    address_bits = count_address_bits(depth)
    m.submodules[name] = Instance(
        module_name,
        p_WIDTH=len(read_data),
        p_ADDRESS_BITS=address_bits,
        p_DEPTH=depth,
        i_clk=ClockSignal(),
        i_write=write_port.enable,
        i_write_address=Cat(write_port.address, Const(0, address_bits))[:address_bits],
        i_write_data=write_port.data,
        i_read_address=Cat(read_address, Const(0, address_bits))[:address_bits],
        o_read_data=read_data,
        **extra_ports,
    )
    return read_data
