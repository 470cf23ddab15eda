"""The input framer on well-formed and malformed frames."""

import pytest

from dtcnn.planning.geometry import StreamGeometry
from dtcnn_rtl.video.input_framer import InputFramer
from support.components import (
    Bench,
    RandomDriver,
    StreamSink,
    StreamSource,
    create_library,
    list_pixel_beats,
    list_video_beats,
    traffic_patterns,
)

FRAME = [[1, 2, 3], [4, 5, 6]]
REPAIRS = {
    "well-formed": (list_video_beats(FRAME), FRAME),
    "short line": (list_video_beats([[7], [4, 5, 6]]), [[7, 0, 0], [4, 5, 6]]),
    "long line": (list_video_beats([[1, 2, 3, 9, 9], [4, 5, 6]]), FRAME),
    "short frame": (list_video_beats([[7, 8, 9]]), [[7, 8, 9], [0, 0, 0]]),
    "no start of frame": (list_video_beats(FRAME)[1:], []),
}


def create_framer():
    geometry = StreamGeometry((3, 2), (3, 2), 1)
    return InputFramer(create_library(), geometry, 8, packet_is_frame=False)


@traffic_patterns
@pytest.mark.parametrize("name", REPAIRS)
def test_frames_are_repaired_after_a_reset_within_a_frame(name, gap_rate, stall_rate):
    dut = create_framer()
    beats, repaired = REPAIRS[name]

    async def test(bench):
        consumer = RandomDriver(dut.can_accept, stall_rate)
        await bench.run_cycles(5, StreamSource(dut.input, list_video_beats(FRAME)), consumer)
        await bench.reset()
        source = StreamSource(dut.input, beats + list_video_beats(FRAME), gap_rate)
        sink = StreamSink(dut.output)
        errors = []

        def is_finished():
            errors.append(bench.ctx.get(dut.error))
            return bench.cycle == 150

        await bench.run_until(is_finished, source, sink, consumer)
        assert sink.payloads == list_pixel_beats(repaired) + list_pixel_beats(FRAME)
        assert any(errors) == (name != "well-formed")
        assert not errors[-1]
        if name == "well-formed" and stall_rate == 0:
            assert sink.transfer_cycles[0] - source.transfer_cycles[0] == dut.latency

    Bench(dut).simulate(test)


def test_hold_delays_the_next_frame_but_not_the_current_one():
    dut = create_framer()

    async def test(bench):
        source = StreamSource(dut.input, 2 * list_video_beats(FRAME))
        sink = StreamSink(dut.output)
        bench.ctx.set(dut.can_accept, 1)
        await bench.run_until(lambda: sink.payloads, source, sink)
        for hold, frame_count in (1, 1), (0, 2):
            bench.ctx.set(dut.hold, hold)
            await bench.run_cycles(20, source, sink)
            assert sink.payloads == frame_count * list_pixel_beats(FRAME)

    Bench(dut).simulate(test)
