"""The output FIFO: flow control, frame markers and the `settled` flag."""

import random
from collections import deque

from dtcnn.planning.geometry import SIDEBAND_LEAD_CYCLES, StreamGeometry
from dtcnn_rtl.video.output_fifo import OutputFifo
from support.components import (
    Bench,
    Monitor,
    StreamSink,
    create_library,
    create_rows,
    list_video_beats,
    traffic_patterns,
)

WIDTH = 6
HEIGHT = 8
UNSETTLED_VALUE = 20


class BurstSource:
    """Sends each of `rows` as one burst while `dut` can accept one. None is a flush row."""

    def __init__(self, dut, rows, gap_rate=0):
        self._dut = dut
        self._rows = deque(rows)
        self._gap_rate = gap_rate
        self._random = random.Random(1)
        self._beats = deque()
        self._data = deque([0] * SIDEBAND_LEAD_CYCLES)

    def drive(self, ctx):
        bursts = self._dut.input
        can_start = not self._beats and self._rows and ctx.get(self._dut.can_accept)
        if can_start and self._random.random() >= self._gap_rate:
            row = self._rows.popleft()
            ctx.set(bursts.row_valid, row is not None)
            self._beats.extend([*(row or [UNSETTLED_VALUE] * WIDTH), None])
        self._data.append(self._beats.popleft() if self._beats else None)
        ctx.set(bursts.active, self._data[-1] is not None)
        value = self._data.popleft() or 0
        ctx.set(bursts.data, value)
        ctx.set(bursts.unsettled, value == UNSETTLED_VALUE)

    def sample(self, ctx, cycle):
        pass


@traffic_patterns
def test_bursts_leave_as_frames_after_a_reset_of_a_full_fifo(gap_rate, stall_rate):
    geometry = StreamGeometry((WIDTH, HEIGHT), (WIDTH, HEIGHT), 1)
    dut = OutputFifo(
        create_library(), geometry, 8, cycle_latency=0, row_latency=0, packet_is_frame=False
    )
    unsettled_frame = create_rows(WIDTH, HEIGHT)
    settled_frame = create_rows(WIDTH, HEIGHT, 100)

    async def test(bench):
        await bench.run_cycles(70, BurstSource(dut, unsettled_frame))
        assert not bench.ctx.get(dut.can_accept)
        await bench.reset()
        source = BurstSource(dut, [*unsettled_frame, None, *settled_frame], gap_rate)
        sink = StreamSink(dut.output, stall_rate)
        frames = Monitor(dut.frame_done, dut.settled)
        bursts = Monitor(dut.input.active)
        await bench.run_until(lambda: len(frames.rows) == 2, source, sink, frames, bursts)
        assert sink.payloads == list_video_beats(unsettled_frame) + list_video_beats(settled_frame)
        assert frames.rows == [(0,), (1,)]
        assert frames.cycles[-1] == sink.transfer_cycles[-1] + 1
        if stall_rate == 0:
            assert sink.transfer_cycles[0] - bursts.cycles[0] == SIDEBAND_LEAD_CYCLES + dut.latency

    Bench(dut).simulate(test)
