"""The frame reader's order of halo, frame and flush rows."""

import pytest

from dtcnn.planning.geometry import StreamGeometry
from dtcnn.planning.memories import FrameMemoryMap
from dtcnn_rtl.engine.frame_reader import FrameReader
from support.components import Bench, Monitor, RandomDriver, create_library, traffic_patterns

WIDTH = 4
GEOMETRY = StreamGeometry((WIDTH, 3), (WIDTH, 3), 1)
# For each row: row_valid, top, bottom and read_enable.
FRAME_ROWS = [(1, 1, 0, 1), (1, 0, 0, 1), (1, 0, 1, 1)]
FLUSH_ROW = 0, 0, 0, 0
PASSES = {
    0: [*FRAME_ROWS, FLUSH_ROW, FLUSH_ROW],
    1: [(0, 0, 1, 1), *FRAME_ROWS, (0, 1, 0, 1), FLUSH_ROW],
}


@traffic_patterns
@pytest.mark.parametrize("halo_rows", PASSES)
def test_a_pass_is_complete_after_a_reset_within_a_pass(halo_rows, gap_rate, stall_rate):
    dut = FrameReader(create_library(), FrameMemoryMap(GEOMETRY, halo_rows, 1), flush_row_count=2)
    bursts = dut.output

    async def test(bench):
        drivers = (
            RandomDriver(dut.can_read_row, gap_rate),
            RandomDriver(dut.burst_allowed, stall_rate),
        )
        await bench.pulse(dut.pass_start)
        await bench.run_until(lambda: bench.ctx.get(bursts.active), *drivers)
        await bench.reset()
        assert not bench.ctx.get(dut.busy)
        start_cycle = bench.cycle
        await bench.pulse(dut.pass_start)
        beats = Monitor(bursts.active, bursts.row_valid, bursts.top, bursts.bottom, dut.read_enable)
        await bench.run_cycles(150, beats, *drivers)
        assert beats.rows == [row for row in PASSES[halo_rows] for _ in range(WIDTH)]
        assert not bench.ctx.get(dut.busy)
        if gap_rate == stall_rate == 0:
            assert beats.cycles[0] - start_cycle == dut.LATENCY_CYCLES
            assert beats.cycles[WIDTH] - beats.cycles[0] == WIDTH + dut.gap_cycles

    Bench(dut).simulate(test)


@pytest.mark.parametrize("high_input", ["can_read_row", "burst_allowed"])
def test_a_stored_row_waits_for_both_data_and_capacity(high_input):
    dut = FrameReader(create_library(), FrameMemoryMap(GEOMETRY, 0, 1), flush_row_count=0)

    async def test(bench):
        bench.ctx.set(getattr(dut, high_input), 1)
        await bench.pulse(dut.pass_start)
        beats = Monitor(dut.output.active)
        await bench.run_cycles(20, beats)
        assert not beats.cycles
        assert bench.ctx.get(dut.busy)

    Bench(dut).simulate(test)
