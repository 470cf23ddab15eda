"""The controller of the run-time frame size."""

import pytest

from dtcnn.planning.geometry import StreamGeometry
from dtcnn_rtl.video.frame_size import FrameSizeController
from support.components import Bench, Monitor

GEOMETRY = StreamGeometry((16, 8), (4, 2), 2, has_runtime_size=True)


def request_size(bench, width, height):
    bench.ctx.set(bench.dut.width, width)
    bench.ctx.set(bench.dut.height, height)
    bench.ctx.set(bench.dut.request, 1)


def get_size(bench):
    size = bench.dut.frame_size
    return bench.ctx.get(size.beats_per_line) * GEOMETRY.lane_count, bench.ctx.get(size.height)


@pytest.mark.parametrize("size", [(16, 8), (18, 8), (16, 9), (2, 8), (16, 1), (7, 4)])
def test_the_current_size_and_invalid_sizes_are_decided_after_the_latency(size):
    dut = FrameSizeController(GEOMETRY)

    async def test(bench):
        bench.ctx.set(dut.datapath_idle, 1)
        request_size(bench, *size)
        decisions = Monitor(dut.accepted | dut.rejected, dut.accepted, dut.rejected)
        await bench.run_cycles(8, decisions)
        assert decisions.cycles[0] == dut.LATENCY_CYCLES
        assert set(decisions.rows) == {(1, 0) if size == GEOMETRY.max_size else (0, 1)}
        assert get_size(bench) == GEOMETRY.max_size

    Bench(dut).simulate(test)


def test_a_new_size_waits_for_an_empty_core_and_lasts_until_reset():
    dut = FrameSizeController(GEOMETRY)

    async def test(bench):
        await bench.pulse(dut.frame_started)
        await bench.pulse(dut.frame_started)
        request_size(bench, 6, 3)
        for is_idle, finishes_frame in (1, False), (1, True), (0, True):
            bench.ctx.set(dut.datapath_idle, is_idle)
            if finishes_frame:
                await bench.pulse(dut.frame_finished)
            await bench.run_cycles(6)
            assert get_size(bench) == GEOMETRY.max_size
            assert not bench.ctx.get(dut.accepted)
        bench.ctx.set(dut.datapath_idle, 1)
        changes = Monitor(dut.frame_size.changed)
        await bench.run_until(lambda: bench.ctx.get(dut.accepted), changes)
        assert changes.cycles
        assert get_size(bench) == (6, 3)
        await bench.reset()
        assert get_size(bench) == GEOMETRY.max_size

    Bench(dut).simulate(test)
