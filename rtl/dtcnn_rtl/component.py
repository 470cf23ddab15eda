# amaranth: UnusedElaboratable=no
"""A core as an Amaranth component."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from amaranth import Module, ResetSignal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dtcnn.fixed_point.pixels import Image
from dtcnn.ir.network import Size
from dtcnn.ir.planes import FrameInputs
from dtcnn.schema.design import Design
from dtcnn.schema.program import Program
from dtcnn.text_files import AnyPath
from dtcnn_rtl.core import Core, Port
from dtcnn_rtl.generator import generate
from dtcnn_rtl.lib.axi import create_axi_signature
from dtcnn_rtl.video.streams import create_video_signature

_VIDEO_PORT = re.compile(r"([sm])_axis_t(\w+)")
_BUS_PORT = re.compile(r"([sm]\d*_axi)_(aw|w|b|ar|r)(\w+)")
_HANDSHAKE_NAMES = ("valid", "ready")


class CoreComponent(wiring.Component):
    """The circuit of `core` in plain Amaranth, in the `sync` domain.

    Attributes:
        core: The same circuit as Verilog, with its data fields, timing and register map.
        input: In, stream with the payload fields `data`, `user` and `last`: `s_axis_*`.
        output: Out, stream with the same fields: `m_axis_*`.
        s_axi: In, AXI4-Lite, in a programmable core. It has one stream for each channel.
        m_axi, m1_axi, ...: Out, AXI4, for each of `core.external_memories`.

    Every other port of `core`, except the clock and the reset, has its Verilog name and width.
    """

    def __init__(self, core: Core) -> None:
        self.core = core
        self._ports = [port for port in core.ports if port.name not in ("aclk", "aresetn")]
        super().__init__(_create_members(self._ports))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        wires = {port.name: self._get_port_signal(port.name) for port in self._ports}
        wires["aresetn"] = ~ResetSignal(allow_reset_less=True)
        self.core.instantiate_inline(m, self.core.top, wires)
        return m

    def _get_port_signal(self, port_name: str) -> Value:
        stream_path, name = _parse_port_name(port_name)
        interface = self
        for member_name in stream_path:
            interface = getattr(interface, member_name)
        if stream_path and name not in _HANDSHAKE_NAMES:
            return interface.payload[name]
        return getattr(interface, name)


def build_component(
    design: Design | Program | AnyPath,
    image_size: Size | None = None,
    *,
    image: Image | FrameInputs | AnyPath | None = None,
    initial: Image | AnyPath | None = None,
    bias: Image | AnyPath | None = None,
    mask: Image | AnyPath | None = None,
) -> CoreComponent:
    """Certify `design`, and return its core as a component for an Amaranth design.

    The parameters and the errors are those of `generate`.
    """
    core = generate(design, image_size, image=image, initial=initial, bias=bias, mask=mask)
    return CoreComponent(core)


class _PortPath(NamedTuple):
    stream_path: tuple[str, ...]
    """The members from the component down to the port's stream. Empty outside a stream."""
    name: str


def _parse_port_name(port_name: str) -> _PortPath:
    if match := _VIDEO_PORT.fullmatch(port_name):
        return _PortPath(("input" if match[1] == "s" else "output",), match[2])
    if match := _BUS_PORT.fullmatch(port_name):
        return _PortPath((match[1], match[2]), match[3])
    return _PortPath((), port_name)


def _create_members(ports: Iterable[Port]) -> dict[str, wiring.Member]:
    members = {}
    buses: dict[str, dict[str, dict[str, int]]] = {}
    for port in ports:
        flow = In if port.direction == "input" else Out
        match _parse_port_name(port.name):
            case (), name:
                members[name] = flow(port.bits)
            case (stream_name,), "data":
                members[stream_name] = flow(create_video_signature(port.bits))
            case (bus_name, channel), name if name not in _HANDSHAKE_NAMES:
                buses.setdefault(bus_name, {}).setdefault(channel, {})[name] = port.bits
    for bus_name, channels in buses.items():
        flow = In if bus_name == "s_axi" else Out
        members[bus_name] = flow(create_axi_signature(channels))
    return members
