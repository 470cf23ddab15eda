"""The signatures of the video streams and of the row bursts."""

from amaranth import Module
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import Out

from dtcnn.planning.geometry import StreamGeometry
from dtcnn_rtl.datapath.row_stream import SIDEBAND_NAMES, RowStream

RASTER_SIGNALS = ("data", "de", "hsync", "vsync")
"""The native video ports, without the prefix `vid_in_` or `vid_out_`."""


def create_video_signature(data_bits: int) -> stream.Signature:
    """Return the signature of AXI4-Stream video: `tdata`, `tuser` and `tlast` as a payload."""
    return stream.Signature(data.StructLayout({"data": data_bits, "user": 1, "last": 1}))


def create_pixel_signature(data_bits: int) -> stream.Signature:
    """Return the signature of complete frames in raster order, without backpressure.

    `line_end` and `frame_end` mark the last beat of a line and of a frame. A separate `can_accept`
    port gives almost-full flow control: the producer stops within a few cycles after it falls.
    """
    layout = data.StructLayout({"data": data_bits, "line_end": 1, "frame_end": 1})
    return stream.Signature(layout, always_ready=True)


def create_burst_signature(geometry: StreamGeometry, **data_bits: int) -> wiring.Signature:
    """Return the signature of a `RowStream`: `active`, the sideband, and the `data_bits` ports."""
    sideband_bits = dict.fromkeys(SIDEBAND_NAMES, geometry.rows_per_burst)
    widths = {"active": 1} | sideband_bits | data_bits
    return wiring.Signature({name: Out(width) for name, width in widths.items()})


def create_row_stream(geometry: StreamGeometry, bursts: wiring.PureInterface) -> RowStream:
    """Return the stream, without planes, that the interface `bursts` carries."""
    sideband = {name: getattr(bursts, name) for name in SIDEBAND_NAMES}
    return RowStream(geometry, bursts.active, sideband, {})


def drive_bursts(m: Module, bursts: wiring.PureInterface, source: RowStream) -> None:
    """Drive `active` and the sideband of the interface `bursts` from `source`."""
    m.d.comb += bursts.active.eq(source.active)
    m.d.comb += [getattr(bursts, name).eq(bits) for name, bits in source.sideband.items()]
