"""The line scheduler: complete bursts, their sideband, and flush bursts."""

from itertools import batched

from dtcnn.planning.geometry import SIDEBAND_LEAD_CYCLES, StreamGeometry
from dtcnn_rtl.video.line_scheduler import LineScheduler
from support.components import (
    Bench,
    Monitor,
    RandomDriver,
    StreamSource,
    create_library,
    create_rows,
    list_pixel_beats,
    traffic_patterns,
)

WIDTH = 6
HEIGHT = 12
FLUSH_ROW_COUNT = 2


@traffic_patterns
def test_lines_leave_as_complete_bursts_after_a_reset_of_a_full_fifo(gap_rate, stall_rate):
    geometry = StreamGeometry((WIDTH, HEIGHT), (WIDTH, HEIGHT), 1)
    dut = LineScheduler(create_library(), geometry, 8, FLUSH_ROW_COUNT)
    bursts = dut.output
    rows = create_rows(WIDTH, HEIGHT)

    async def test(bench):
        discarded = list_pixel_beats(create_rows(WIDTH, HEIGHT, 100))
        await bench.run_cycles(50, StreamSource(dut.input, discarded, can_accept=dut.can_accept))
        assert not bench.ctx.get(dut.can_accept | bursts.active)
        await bench.reset()
        source = StreamSource(dut.input, list_pixel_beats(rows), gap_rate, dut.can_accept)
        sideband = Monitor(bursts.active, bursts.row_valid, bursts.top, bursts.bottom)
        is_valid = bursts.active & bursts.row_valid
        beats = Monitor(is_valid, bursts.data, delay_cycles=SIDEBAND_LEAD_CYCLES)
        consumer = RandomDriver(dut.burst_allowed, stall_rate)
        await bench.run_cycles(300, source, sideband, beats, consumer)

        assert beats.rows == [(value,) for row in rows for value in row]
        row_flags = [(1, y == 0, y == HEIGHT - 1) for y in range(HEIGHT)]
        row_flags += FLUSH_ROW_COUNT * [(0, 0, 0)]
        assert sideband.rows == [flags for flags in row_flags for _ in range(WIDTH)]
        for cycles in batched(sideband.cycles, WIDTH, strict=True):
            assert cycles[-1] - cycles[0] == WIDTH - 1
        assert bench.ctx.get(dut.idle)
        if stall_rate == 0:
            assert beats.cycles[0] - source.transfer_cycles[WIDTH - 1] == dut.LATENCY_CYCLES

    Bench(dut).simulate(test)
