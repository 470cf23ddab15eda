"""The frame store, and the serial link that writes it and reads the result back."""

from typing import Any

from amaranth.hdl import Module, ResetInserter, Signal, signed
from amaranth.lib import stream, wiring
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out

from dtcnn.ir.network import Size
from dtcnn.planning.memories import BLOCK_RAM_READ_CYCLES
from dtcnn_boards.display.resources import BYTES_PER_RAM
from dtcnn_boards.link.bridge import FrameSerialiser
from dtcnn_boards.link.endpoint import LinkEndpoint
from dtcnn_boards.link.protocol import Identity
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.core import Core
from dtcnn_rtl.lib.logic import add_register
from dtcnn_rtl.lib.memory import WritePort, build_block_ram

_SOURCE_MARGIN_CYCLES = 32
"""More than the cycles from a write to the frame store until the core can read that pixel."""


class ImageLink(wiring.Component):
    """Stores the host's image, and returns the result in the protocol of a `SerialBridge`.

    Args:
        core: The video core.
        identity: Reported to the host.
        baud_divisor: Clock cycles per serial bit.

    Attributes:
        rx: In, 1 bit. The UART's input pin.
        tx: Out, 1 bit. The UART's output pin.
        has_image: Out, 1 bit. High from the end of the first image on.
        read_index: In. A pixel's index in raster order.
        read_pixel: Out, 8 bits. That pixel, after `READ_LATENCY` cycles.
        result: In. The output ports of `core` that have the same names.
    """

    READ_LATENCY = BLOCK_RAM_READ_CYCLES["portable"]

    def __init__(self, core: Core, identity: Identity, baud_divisor: int) -> None:
        self._core = core
        self._identity = identity
        self._baud_divisor = baud_divisor
        width, height = core.size
        self._pixel_count = width * height
        result_ports = {"vid_out_data": Out(8)} | dict.fromkeys(
            ("vid_out_de", "vid_out_vsync", "frame_done", "settled", "frame_error"), Out(1)
        )
        super().__init__(
            {
                "rx": In(1, init=1),
                "tx": Out(1, init=1),
                "has_image": Out(1),
                "read_index": In(range(self._pixel_count)),
                "read_pixel": Out(8),
                "result": In(wiring.Signature(result_ports)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.endpoint = endpoint = LinkEndpoint(self._identity, self._baud_divisor)
        m.d.comb += endpoint.rx.eq(self.rx)
        m.d.comb += self.tx.eq(endpoint.tx)
        is_loaded = self._add_frame_store(m, endpoint)

        # The core's output is of the new image only after the core's latency.
        flush_cycles = self._core.latency + _SOURCE_MARGIN_CYCLES
        flush_timer = Signal(signed(flush_cycles.bit_length() + 1), init=flush_cycles)
        with m.If(~is_loaded):
            m.d.sync += flush_timer.eq(flush_cycles)
        with m.Elif(~flush_timer[-1]):
            m.d.sync += flush_timer.eq(flush_timer - 1)

        result = self.result
        capture = RowCapture(self._core.size, BYTES_PER_RAM)
        frame_done = add_register(m, result.frame_done & capture.is_done, "is_result_complete")
        ports = {
            "m_axis_tdata": capture.output.payload,
            "m_axis_tvalid": capture.output.valid,
            "m_axis_tready": capture.output.ready,
            "frame_done": frame_done,
            "settled": add_register(m, result.settled, "result_settled"),
            "frame_error": add_register(m, result.frame_error, "result_error"),
        }
        serialiser = FrameSerialiser(self._core, ports)
        m.submodules.capture = ResetInserter(endpoint.session_reset)(capture)
        m.submodules.serialiser = ResetInserter(endpoint.session_reset)(serialiser)
        wiring.connect(m, serialiser.output, endpoint.tx_stream)
        m.d.comb += [
            capture.enable.eq(flush_timer[-1]),
            capture.pixel.eq(result.vid_out_data),
            capture.de.eq(result.vid_out_de),
            capture.vsync.eq(result.vid_out_vsync),
        ]
        return m

    def _add_frame_store(self, m: Module, endpoint: LinkEndpoint) -> Signal:
        """Add the RAM, and return a signal that is high once this session's image is in it."""
        source = endpoint.rx_stream
        write_index = Signal(range(self._pixel_count))
        is_loaded = Signal()
        # The padding after the image is discarded.
        write_enable = add_register(m, source.valid & ~is_loaded, "write_enable")
        write_pixel = add_register(m, source.payload, "write_pixel")
        is_last_pixel = add_register(m, write_index == self._pixel_count - 1, "is_last_pixel")
        m.d.comb += source.ready.eq(1)
        m.d.sync += self.has_image.eq(self.has_image | is_loaded)
        with m.If(endpoint.session_reset):
            m.d.sync += write_index.eq(0)
            m.d.sync += is_loaded.eq(0)
        with m.Elif(write_enable):
            m.d.sync += write_index.eq(write_index + 1)
            m.d.sync += is_loaded.eq(is_last_pixel)
        library = ModuleLibrary("frame_store", "portable", is_inline=True)
        write_port = WritePort(write_enable, write_index, write_pixel)
        pixel = build_block_ram(m, library, self._pixel_count, write_port, self.read_index)
        m.d.comb += self.read_pixel.eq(pixel)
        return is_loaded


class RowCapture(wiring.Component):
    """Reads one frame out of a raster that repeats it, as fast as `output` accepts it.

    A row is captured if it is the next one and the FIFO has room for it. Otherwise it is captured
    from a later frame. Rows must be at least 4 cycles apart.

    Args:
        size: (width, height) of a frame in pixels.
        depth: The capacity of the FIFO, at least one row.
    """

    enable: In(1)
    """The capture starts with the next vsync during which this is high."""
    pixel: In(8)
    de: In(1)
    vsync: In(1)
    """Active high."""
    output: Out(stream.Signature(8))
    is_done: Out(1)
    """High once the last pixel has left `output`."""

    def __init__(self, size: Size, depth: int) -> None:
        self._size = size
        self._depth = depth
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        width, height = self._size
        m.submodules.fifo = fifo = SyncFIFOBuffered(width=8, depth=self._depth)
        wiring.connect(m, fifo.r_stream, wiring.flipped(self.output))

        row_index = Signal(range(height + 1))
        captured_count = Signal(range(height + 1))
        is_started = Signal()
        is_row_selected = Signal()
        is_row_end = add_register(m, self.de, "de_q1") & ~self.de
        is_next_row = add_register(m, row_index == captured_count, "is_next_row")
        has_room = add_register(m, fifo.level <= self._depth - width, "has_room")
        m.d.sync += fifo.w_data.eq(self.pixel)
        m.d.sync += fifo.w_en.eq(self.de & is_row_selected)
        m.d.sync += self.is_done.eq((captured_count == height) & (fifo.level == 0))
        with m.If(~self.de):
            m.d.sync += is_row_selected.eq(is_started & is_next_row & has_room)
        with m.If(is_row_end):
            m.d.sync += row_index.eq(row_index + 1)
            m.d.sync += captured_count.eq(captured_count + is_row_selected)
        with m.If(self.vsync):
            m.d.sync += row_index.eq(0)
            m.d.sync += is_started.eq(is_started | self.enable)
        return m
