"""The AXI4-Stream input port, which repairs malformed frames and reports them."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, ResetSignal, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dtcnn.planning.geometry import StreamGeometry
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.lib.logic import add_keep_wire, add_register, build_and_or_mux, mask_value
from dtcnn_rtl.lib.skid_buffer import SkidBuffer, add_skid_buffer
from dtcnn_rtl.video.frame_size import DIMENSION_BITS, FrameSizeController, FrameSizeSignature
from dtcnn_rtl.video.streams import create_pixel_signature, create_video_signature
from dtcnn_rtl.video.timing import RasterCounter


class InputFramer(wiring.Component):
    """Pads short lines and frames with zeros, and drops beats that belong to no line.

    Args:
        library: The library that the parent belongs to.
        geometry: The frame size and the lane count.
        data_bits: The width of a beat.
        packet_is_frame: Whether `last` ends a frame instead of a line. Frames then need no `user`
            until one has been seen; from then on they do, and `last` may also end each line.

    Attributes:
        input: In, video stream.
        output: Out, pixel stream. The complete frames.
        can_accept: In, 1 bit. `output.valid` is low in each cycle after one in which it is low.
        hold: In, 1 bit. No frame starts while it is high.
        sync_reset: In, 1 bit. Clears `input.ready` and `error`. See `SkidBuffer`.
        error: Out, 1 bit. High from a framing error until the end of the next error-free frame.
        frame_started: Out, 1 bit. Pulses with the first beat of each frame on `output`.
        frame_size: Out, `FrameSize`. The size of the frames on `output`.
        frame_width, frame_height: In, `DIMENSION_BITS` bits. With a run-time size, they are sampled
            with each frame's first beat. A frame of an invalid size is dropped.
        frame_finished, datapath_idle: In, 1 bit. See `FrameSizeController`.
        size_check_cycles: Cycles for which a run-time size stalls each frame, or 0.
        latency: Cycles from a frame's first beat on `input` to that beat on `output`.
    """

    def __init__(
        self,
        library: ModuleLibrary,
        geometry: StreamGeometry,
        data_bits: int,
        *,
        packet_is_frame: bool,
    ) -> None:
        self._library = library
        self._geometry = geometry
        self._packet_is_frame = packet_is_frame
        self.size_check_cycles = FrameSizeController.LATENCY_CYCLES * geometry.has_runtime_size
        self.latency = 2 + self.size_check_cycles
        super().__init__(
            {
                "input": In(create_video_signature(data_bits)),
                "output": Out(create_pixel_signature(data_bits)),
                "can_accept": In(1),
                "hold": In(1),
                "sync_reset": In(1),
                "error": Out(1),
                "frame_started": Out(1),
                "frame_size": Out(FrameSizeSignature(geometry)),
                "frame_width": In(DIMENSION_BITS),
                "frame_height": In(DIMENSION_BITS),
                "frame_finished": In(1),
                "datapath_idle": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        packet_is_frame = self._packet_is_frame
        can_accept = self.can_accept
        skid = self._buffer_sideband(m)
        data = self._buffer_data(m, skid)
        valid = skid.output.valid
        # The framer raises `ready` only together with `valid`.
        transfer = skid.output.ready
        user = skid.output.payload[0]
        last = skid.output.payload[1]

        between_frames = Signal()
        skipping = Signal()
        padding = Signal()
        pad_to_frame_end = Signal()
        framing_error = Signal()
        frame_error_free = Signal()
        requires_user: Value = Const(1)
        if packet_is_frame:
            requires_user = Signal(name="requires_user")
            m.d.sync += requires_user.eq(requires_user | (valid & user))
        is_frame_start = between_frames & (user | ~(requires_user | skipping))

        start_allowed = ~self.hold
        stall = is_frame_start & self.hold
        if self._geometry.has_runtime_size:
            request = valid & is_frame_start & ~transfer
            controller = self._add_size_controller(m, skid.output.payload[2:], request)
            start_allowed &= controller.accepted
            stall |= is_frame_start & ~controller.accepted & ~controller.rejected

        early_user = user & ~between_frames
        in_frame = (is_frame_start & start_allowed) | ~(between_frames | user | skipping)
        frame_beat_valid = add_keep_wire(m, valid & in_frame, "frame_beat_valid")
        forwarded = frame_beat_valid & can_accept & ~padding
        # An iCE40 register resets only while enabled, so a separate reset would add a gate.
        output_transfer = add_keep_wire(
            m,
            ((frame_beat_valid | padding) & can_accept) | ResetSignal(allow_reset_less=True),
            "output_transfer",
        )
        ready = add_keep_wire(m, can_accept & ~padding & ~early_user, "beat_ready")
        m.d.comb += transfer.eq(valid & ready & ~stall)

        position = RasterCounter(m, "position", self.frame_size, output_transfer)
        line_end = position.line_end
        frame_end = position.frame_end
        packet_end = frame_end if packet_is_frame else line_end
        early_last = forwarded & last & ~(packet_end | (line_end & (requires_user | user)))
        frame_truncated = valid & can_accept & early_user
        output = self.output
        has_no_error = frame_error_free | self.frame_started
        frame_recovered = output.valid & output.payload.frame_end & has_no_error

        m.d.comb += between_frames.eq(position.frame_start)
        skip_next = ~last & (packet_end | ~in_frame)
        m.d.sync += skipping.eq(build_and_or_mux(transfer, skip_next, skipping))
        with m.If(padding):
            padding_end = frame_end | (line_end & ~pad_to_frame_end)
            m.d.sync += padding.eq(~(can_accept & padding_end))
        with m.Else():
            m.d.sync += [
                padding.eq(early_last | frame_truncated),
                pad_to_frame_end.eq(early_user | packet_is_frame),
            ]
        output_beat = add_register(
            m, Cat(mask_value(data, ~padding), line_end, frame_end), "output_beat"
        )
        m.d.comb += output.payload.eq(output_beat)
        m.d.sync += [
            output.valid.eq(output_transfer),
            self.frame_started.eq(forwarded & between_frames),
            framing_error.eq(padding | (transfer & (~in_frame | (packet_end & ~last)))),
            frame_error_free.eq(~framing_error & has_no_error),
            self.error.eq((framing_error | (self.error & ~frame_recovered)) & ~self.sync_reset),
        ]
        return m

    def _buffer_sideband(self, m: Module) -> SkidBuffer:
        """Add a skid buffer whose payload is `user`, `last` and any run-time size, from bit 0."""
        sideband = Cat(self.input.payload.user, self.input.payload.last)
        if self._geometry.has_runtime_size:
            sideband = Cat(sideband, self.frame_width, self.frame_height)
        skid = add_skid_buffer(m, self._library, "skid_buffer", len(sideband), self.sync_reset)
        m.d.comb += [
            skid.input.valid.eq(self.input.valid),
            skid.input.payload.eq(sideband),
            self.input.ready.eq(skid.input.ready),
        ]
        return skid

    def _buffer_data(self, m: Module, skid: SkidBuffer) -> Value:
        """Return the data of the beat at the output of `skid`.

        It is stored in two ping-pong registers. Each loads in every cycle in which it is empty, so
        its high-fanout clock enable comes directly from a flip-flop, and not from `input.ready`.
        """
        data = self.input.payload.data
        is_write = self.input.valid & self.input.ready
        is_read = skid.output.ready
        write_index = Signal()
        read_index = Signal()
        m.d.sync += [
            write_index.eq(write_index ^ is_write),
            read_index.eq(read_index ^ is_read),
        ]
        registers = []
        for index, name in enumerate(("even_beat", "odd_beat")):
            register = Signal(len(data), name=name, reset_less=True)
            is_empty = Signal(name=f"{name}_empty", init=1)
            is_filled = is_write & (write_index == index)
            is_emptied = is_read & (read_index == index)
            m.d.sync += is_empty.eq((is_empty & ~is_filled) | is_emptied)
            with m.If(is_empty):
                m.d.sync += register.eq(data)
            registers.append(register)
        return Mux(read_index, registers[1], registers[0])

    def _add_size_controller(self, m: Module, size: Value, request: Value) -> FrameSizeController:
        controller = FrameSizeController(self._geometry)
        self._library.add_component(m, "size_controller", controller)
        wiring.connect(m, controller.frame_size, wiring.flipped(self.frame_size))
        m.d.comb += [
            Cat(controller.width, controller.height).eq(size),
            controller.request.eq(request),
            controller.frame_started.eq(self.frame_started),
            controller.frame_finished.eq(self.frame_finished),
            controller.datapath_idle.eq(self.datapath_idle),
        ]
        return controller
