"""The AXI4-Lite slave and its register banks."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_
from typing import Any

from amaranth import Cat, Const, Module, Shape, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from dtcnn.fixed_point.interval import Interval
from dtcnn.planning.bits import LUT_INPUT_COUNT
from dtcnn.planning.value_format import FLAG_FORMAT
from dtcnn.schema.hardware import REGISTER_BITS
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.values import PipelineValue
from dtcnn_rtl.lib.axi import create_axi_signature
from dtcnn_rtl.lib.logic import add_register, mask_value
from dtcnn_rtl.lib.skid_buffer import add_skid_buffer
from dtcnn_rtl.registers.register_map import APPLY_ADDRESS, ID_ADDRESS, REGISTER_BYTES, RegisterMap

SLAVE_ERROR = 0b10
"""The AXI response SLVERR."""


class AxiLiteSlave(wiring.Component):
    """The channels of an AXI4-Lite slave that serves one read and one write at a time.

    Args:
        library: The library that the parent belongs to.
        address_bits: The width of a byte address.
        members: The ports that a subclass adds.

    Attributes:
        bus: In, AXI4-Lite with 32-bit data.
        sync_reset: In, 1 bit. Clears the handshakes. See `SkidBuffer`.
    """

    def __init__(
        self, library: ModuleLibrary, address_bits: int, members: Mapping[str, wiring.Member]
    ) -> None:
        self._library = library
        bus = create_axi_signature(
            {
                "aw": {"addr": address_bits},
                "w": {"data": REGISTER_BITS, "strb": REGISTER_BYTES},
                "b": {"resp": 2},
                "ar": {"addr": address_bits},
                "r": {"data": REGISTER_BITS, "resp": 2},
            }
        )
        super().__init__({"bus": In(bus), "sync_reset": In(1), **members})

    def _buffer_request_channel(self, m: Module, name: str) -> stream.Interface:
        """Return the channel `name` of `bus` after a skid buffer."""
        channel = getattr(self.bus, name)
        skid = add_skid_buffer(
            m, self._library, f"{name}_skid_buffer", channel.payload.shape(), self.sync_reset
        )
        wiring.connect(m, wiring.flipped(channel), skid.input)
        return skid.output

    def _build_response_channel(
        self,
        pipeline: PipelineBuilder,
        name: str,
        requests: Sequence[stream.Interface],
        is_okay: PipelineValue,
        **fields: Value,
    ) -> Value:
        """Drive the channel `name`, and return a pulse for the cycle that consumes `requests`.

        That cycle is `is_okay.cycle` cycles after all requests are valid. They are stable until
        then, so the values that decode them need no latency matching.
        """
        m = pipeline.m
        channel = getattr(self.bus, name)
        busy = Signal(name=f"{name}_busy")
        start = Cat(request.valid for request in requests).all() & ~busy
        decoded = pipeline.delay_bits(start, is_okay.cycle, resettable=True, name=f"{name}_start")
        transfer = channel.valid & channel.ready
        m.d.comb += [request.ready.eq(decoded) for request in requests]
        m.d.sync += [
            busy.eq((start | busy) & ~transfer),
            channel.valid.eq((decoded | channel.valid) & ~transfer & ~self.sync_reset),
        ]
        fields["resp"] = mask_value(Const(SLAVE_ERROR), ~is_okay.bits)
        for field_name, value in fields.items():
            register = Signal(len(value), name=f"{name}_{field_name}", reset_less=True)
            with m.If(decoded):
                m.d.sync += register.eq(value)
            m.d.comb += channel.payload[field_name].eq(register)
        return decoded

    def _build_read_channels(
        self, pipeline: PipelineBuilder, readable: Mapping[int, Value]
    ) -> None:
        """Add a pipelined AND-OR multiplexer over `readable`, whose keys are byte addresses."""
        m = pipeline.m
        ar = self._buffer_request_channel(m, "ar")
        selected = {address: match_address(pipeline, ar, address, "read") for address in readable}
        # The extra bit above each word is high if the address is mapped.
        words = [
            mask_value(Cat(_extend_to_bus_width(value), Const(1)), selected[address].bits)
            for address, value in readable.items()
        ]
        cycle = 1
        while len(words) > 1:
            starts = range(0, len(words), LUT_INPUT_COUNT)
            groups = [words[start : start + LUT_INPUT_COUNT] for start in starts]
            words = [
                add_register(m, reduce(or_, group), f"read_word_l{cycle}_{index}")
                for index, group in enumerate(groups)
            ]
            cycle += 1
        is_mapped = PipelineValue(words[0][-1], FLAG_FORMAT, cycle)
        self._build_response_channel(pipeline, "r", [ar], is_mapped, data=words[0][:-1])


class RegisterFile(AxiLiteSlave):
    """AXI4-Lite slave with three register banks: staging, shadow and active.

    The bus reads and writes the staging bank. A write to `apply` copies it to the shadow bank, so
    that software can continue to write while the shadow bank waits for the core to empty and then
    becomes active.

    Args:
        library: The library that the parent belongs to.
        register_map: The registers.

    Attributes:
        bus: In, AXI4-Lite with 32-bit data. A write is rejected with SLVERR unless its address is
            writable, all its strobes are high and its value is in the register's range.
        core_empty: In, 1 bit. High while every frame that has started has also finished.
        apply_pending: Out, 1 bit. High from a write to `apply` until the shadow bank is active,
            which takes 2 cycles with `core_empty` high. No frame may start while it is high.
        active: Out, one member for each register. The values that the datapath uses.
    """

    def __init__(self, library: ModuleLibrary, register_map: RegisterMap) -> None:
        self._register_map = register_map
        bank = {
            name: Out(
                Shape.cast(range(register.range.low, register.range.high + 1)),
                init=register_map.reset_values[name],
            )
            for name, register in register_map.parameters.items()
        }
        super().__init__(
            library,
            register_map.address_bits,
            {
                "core_empty": In(1),
                "apply_pending": Out(1),
                "active": Out(wiring.Signature(bank)),
            },
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pipeline = PipelineBuilder(m, self._library)
        register_map = self._register_map
        active = {name: getattr(self.active, name) for name in register_map.parameters}
        staging = {name: Signal.like(active[name], name=f"staging_{name}") for name in active}
        shadow = {name: Signal.like(active[name], name=f"shadow_{name}") for name in active}
        load_shadow = Signal()
        load_active = Signal()

        self._build_write_channels(pipeline, staging, load_shadow)
        readable = {ID_ADDRESS: Const(register_map.checksum), APPLY_ADDRESS: self.apply_pending}
        readable |= {register_map.addresses[name]: signal for name, signal in staging.items()}
        self._build_read_channels(pipeline, readable)
        m.d.sync += [
            load_active.eq(self.apply_pending & self.core_empty),
            self.apply_pending.eq(load_shadow | (self.apply_pending & ~load_active)),
        ]
        with m.If(load_shadow):
            m.d.sync += [shadow[name].eq(signal) for name, signal in staging.items()]
        with m.If(load_active):
            m.d.sync += [active[name].eq(signal) for name, signal in shadow.items()]
        return m

    def _build_write_channels(
        self, pipeline: PipelineBuilder, staging: Mapping[str, Signal], load_shadow: Signal
    ) -> None:
        m = pipeline.m
        addresses = self._register_map.addresses
        aw = self._buffer_request_channel(m, "aw")
        w = self._buffer_request_channel(m, "w")
        data = w.payload.data.as_signed()
        all_strobes = pipeline.register_flag(w.payload.strb.all(), 0, "all_strobes")

        ranges = {
            addresses[name]: register.range
            for name, register in self._register_map.parameters.items()
        }
        ranges[APPLY_ADDRESS] = Interval(1, 1)
        in_range = {
            limits: _check_range(pipeline, data, limits, f"range{index}")
            for index, limits in enumerate(dict.fromkeys(ranges.values()))
        }
        accepted = {
            address: pipeline.register_flag(
                match_address(pipeline, aw, address, "write").bits
                & in_range[limits].bits
                & all_strobes.bits,
                2,
                f"write_{address:#x}_accepted",
            )
            for address, limits in ranges.items()
        }
        is_okay = pipeline.build_or_tree(list(accepted.values()), "write_okay")
        decoded = self._build_response_channel(pipeline, "b", [aw, w], is_okay)

        m.d.sync += load_shadow.eq(decoded & accepted[APPLY_ADDRESS].bits)
        data_q = pipeline.delay_bits(data, 1, name="write_data")
        for name, signal in staging.items():
            write_enable = add_register(
                m, decoded & accepted[addresses[name]].bits, f"{name}_write_enable"
            )
            with m.If(write_enable):
                m.d.sync += signal.eq(data_q)


def match_address(
    pipeline: PipelineBuilder, request: stream.Interface, address: int, access: str
) -> PipelineValue:
    """Return, in cycle 1, whether `request` is for the word at the byte address `address`."""
    byte_bits = (REGISTER_BYTES - 1).bit_length()
    is_match = request.payload.addr[byte_bits:] == address >> byte_bits
    return pipeline.register_flag(is_match, 0, f"{access}_{address:#x}_selected")


def _check_range(
    pipeline: PipelineBuilder, data: Value, limits: Interval, name: str
) -> PipelineValue:
    """Return, in cycle 2, whether the signed `data` is within `limits`."""
    truncated = data[: limits.bits].as_signed()
    sign_bits = data[limits.bits - 1 :]
    all_ones, all_zeros, above_min, below_max = (
        pipeline.register_flag(condition, 0, f"{name}_{suffix}").bits
        for suffix, condition in (
            ("all_ones", sign_bits.all()),
            ("all_zeros", ~sign_bits.any()),
            ("above_min", truncated >= limits.low),
            ("below_max", truncated <= limits.high),
        )
    )
    return pipeline.register_flag(
        (all_ones | all_zeros) & above_min & below_max, 1, f"{name}_valid"
    )


def _extend_to_bus_width(value: Value) -> Value:
    """Sign-extend or zero-extend `value`, according to its shape, to `REGISTER_BITS`."""
    return (value | Const(0, REGISTER_BITS))[:REGISTER_BITS]
