"""Both kinds of frame buffer: on-chip RAM, and the AXI4 master."""

import pytest

from dtcnn.planning.fifo_depths import MAX_BURST_BEATS
from dtcnn.planning.geometry import StreamGeometry
from dtcnn.planning.memories import FrameMemoryMap
from dtcnn_rtl.engine.axi_master import AxiMaster
from dtcnn_rtl.engine.frame_buffer import get_read_latency
from dtcnn_rtl.engine.on_chip_buffer import OnChipFrameBuffer
from dtcnn_rtl.registers.axi_lite import SLAVE_ERROR
from support.components import (
    AxiMemory,
    Bench,
    Monitor,
    StreamSource,
    create_library,
    create_rows,
    traffic_patterns,
)

WIDTH = 10
HEIGHT = 15
GEOMETRY = StreamGeometry((WIDTH, HEIGHT), (WIDTH, HEIGHT), 1)
ROWS = create_rows(WIDTH, HEIGHT)
BASE_ADDRESS = 0x1000


def create_axi_master(halo_rows):
    memory_map = FrameMemoryMap(GEOMETRY, halo_rows, MAX_BURST_BEATS)
    return AxiMaster(create_library(), memory_map, 9, base_address=BASE_ADDRESS, write_latency=0)


async def start_phase(bench, *, reads_frame):
    bench.ctx.set(bench.dut.reads_frame, reads_frame)
    bench.ctx.set(bench.dut.bank_select, reads_frame)
    await bench.pulse(bench.dut.restart)


async def write_rows(bench, rows, gap_rate, *agents):
    dut = bench.dut
    words = [word for row in rows for word in row]
    source = StreamSource(dut.write, words, gap_rate, dut.can_write_row)
    await bench.run_until(lambda: not source.pending, source, *agents)
    await bench.run_cycles(3, source, *agents)


async def check_round_trip(bench, halo_rows, gap_rate, create_agents):
    """Reset within a write phase, write `ROWS`, and read them back between their halos."""
    dut = bench.dut
    await write_rows(bench, create_rows(WIDTH, 4, 300), 0, *create_agents())
    await bench.reset()
    agents = create_agents()
    await start_phase(bench, reads_frame=False)
    await write_rows(bench, ROWS, gap_rate, *agents)
    await bench.run_until(lambda: bench.ctx.get(dut.writes_complete), *agents)
    await bench.run_cycles(1, *agents)

    await start_phase(bench, reads_frame=True)
    reads = Monitor(dut.read_enable, dut.read_data, delay_cycles=get_read_latency("portable"))
    expected_rows = [ROWS[y % HEIGHT] for y in range(-halo_rows, HEIGHT + halo_rows)]
    for _ in expected_rows:
        await bench.run_until(lambda: bench.ctx.get(dut.can_read_row), reads, *agents)
        for read_enable, cycle_count in (1, WIDTH), (0, 1):
            bench.ctx.set(dut.read_enable, read_enable)
            await bench.run_cycles(cycle_count, reads, *agents)
    await bench.run_cycles(10, reads, *agents)
    assert reads.rows == [(word,) for row in expected_rows for word in row]


@pytest.mark.parametrize("gap_rate", [0, 0.5])
@pytest.mark.parametrize("halo_rows", [0, 2])
def test_on_chip_buffer_returns_the_written_frame(halo_rows, gap_rate):
    dut = OnChipFrameBuffer(create_library(), FrameMemoryMap(GEOMETRY, halo_rows, 1), 9)
    Bench(dut).simulate(lambda bench: check_round_trip(bench, halo_rows, gap_rate, list))


@traffic_patterns
def test_axi_master_returns_the_written_frame(gap_rate, stall_rate):
    dut = create_axi_master(halo_rows=2)
    Bench(dut).simulate(
        lambda bench: check_round_trip(bench, 2, gap_rate, lambda: [AxiMemory(dut.bus, stall_rate)])
    )


def test_axi_master_writes_from_the_base_address_and_reports_each_error_response():
    dut = create_axi_master(halo_rows=0)

    async def test(bench):
        memory = AxiMemory(dut.bus, response=SLAVE_ERROR)
        errors = Monitor(dut.error)
        await write_rows(bench, ROWS, 0, memory, errors)
        await bench.run_until(lambda: bench.ctx.get(dut.writes_complete), memory, errors)
        word_count = WIDTH * HEIGHT
        assert memory.words == {BASE_ADDRESS + 4 * index: index + 1 for index in range(word_count)}
        assert len(errors.cycles) == -(-word_count // MAX_BURST_BEATS)

    Bench(dut).simulate(test)


def test_axi_master_bursts_are_within_the_axi3_limit():
    dut = create_axi_master(halo_rows=0)
    requests = [Monitor(channel.valid, channel.payload.len) for channel in (dut.bus.aw, dut.bus.ar)]
    Bench(dut).simulate(
        lambda bench: check_round_trip(bench, 0, 0, lambda: [AxiMemory(dut.bus), *requests])
    )
    assert [max(monitor.rows) for monitor in requests] == [(15,), (15,)]
