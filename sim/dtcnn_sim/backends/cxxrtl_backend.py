"""The CXXRTL backend."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from dtcnn.progress import Progress
from dtcnn_sim.bench import (
    RESET_CYCLES,
    BenchConfig,
    Monitor,
    RegisterSequence,
    StimulusSequence,
    Trace,
    TraceFileKind,
    WaveformRange,
)
from dtcnn_sim.bit_packing import BeatArray
from dtcnn_sim.cxxrtl.build import build
from dtcnn_sim.cxxrtl.simulation import CYCLES_PER_CALL, CycleArray, Simulation, Sink
from dtcnn_sim.memories import wrap_with_memories

_INPUT_HANDSHAKE = {"valid": "s_axis_tvalid", "ready": "s_axis_tready"}
_OUTPUT_HANDSHAKE = {"valid": "m_axis_tvalid", "ready": "m_axis_tready"}
_FAST_COMPILE_MAX_TIMEOUT_CYCLES = 300_000
"""The timeouts cover the passes of an engine, and are several times the actual cycles."""
_STALL_PATTERN_CYCLES = 97
_STALL_PROBABILITY = 0.4


def run_simulation(
    bench: BenchConfig,
    sequences: Sequence[StimulusSequence],
    trace: Trace,
    progress: Progress,
    waveform: WaveformRange | None = None,
) -> None:
    """Implement `SimulationRunner` with CXXRTL."""
    bench = wrap_with_memories(bench)
    monitored_signals = {
        signal for monitor in bench.monitors for signal in (monitor.valid, *monitor.signals)
    }
    watch = sorted(monitored_signals - {port.name for port in bench.ports})
    progress("Compiling the Verilog", 0, None)
    total_beat_count = sum(sequence.beat_count for sequence in sequences)
    sent_beat_count = 0
    timeout_cycles = sum(sequence.timeout_cycles for sequence in sequences)
    model = build(
        bench.sources,
        bench.top,
        clock="aclk",
        watch=watch,
        shared_modules=bench.repeated_modules,
        waveform=waveform is not None,
        fast_compile=timeout_cycles < _FAST_COMPILE_MAX_TIMEOUT_CYCLES,
    )

    def report_progress(accepted_count: int) -> None:
        progress("Simulating", sent_beat_count + accepted_count, total_beat_count)

    with Simulation(model) as simulation:
        if waveform:
            simulation.record_waveform(waveform.path, waveform.first_cycle, waveform.last_cycle)
        _reset_design(simulation, RESET_CYCLES)
        for sequence_index, sequence in enumerate(sequences):
            monitor_sinks = [
                _attach_monitor(simulation, trace, sequence_index, monitor)
                for monitor in bench.monitors
            ]
            is_complete = _drive_sequence(simulation, sequence, report_progress)
            simulation.detach(*monitor_sinks)
            sent_beat_count += sequence.beat_count
            if sequence.ends_with_reset:
                _reset_design(simulation, 1)
            elif not is_complete:
                break


def _reset_design(simulation: Simulation, cycle_count: int) -> None:
    simulation["aresetn"] = 0
    simulation.tick(cycle_count)
    simulation["aresetn"] = 1


def _attach_monitor(
    simulation: Simulation, trace: Trace, sequence_index: int, monitor: Monitor
) -> Sink:
    def append_to_trace(beats: BeatArray, cycles: CycleArray) -> None:
        timestamps = cycles[
            -sink.count % monitor.timestamp_interval :: monitor.timestamp_interval
        ].astype(np.uint32)
        files: dict[TraceFileKind, BeatArray] = {"beats": beats, "timestamps": timestamps}
        for kind, words in files.items():
            with trace.get_path(sequence_index, monitor, kind).open("ab") as file:
                file.write(words.data)

    sink = simulation.attach_sink(
        list(monitor.signals), valid=monitor.valid, on_beats=append_to_trace
    )
    return sink


def _run_register_sequence(
    simulation: Simulation,
    register_sequence: RegisterSequence,
    wait_for_beats: Callable[[Sink, int], None],
) -> None:
    """Issue the writes and then the reads, with random stalls on all five AXI4-Lite channels."""
    rng = np.random.default_rng(register_sequence.start_beat)

    def get_channel_options(name: str) -> dict[str, Any]:
        handshake = {role: f"s_axi_{name}{role}" for role in ("valid", "ready")}
        return {"pauses": rng.random(_STALL_PATTERN_CYCLES) < _STALL_PROBABILITY, **handshake}

    def run_transactions(
        response_channel: str, count: int, **requests: Mapping[str, list[int]]
    ) -> None:
        sources = [
            simulation.attach_source(
                {
                    f"s_axi_{name}{key}": np.array(values, np.uint32)
                    for key, values in fields.items()
                },
                **get_channel_options(name),
            )
            for name, fields in requests.items()
        ]
        responses = simulation.attach_sink(
            [f"s_axi_{response_channel}resp"], **get_channel_options(response_channel)
        )
        wait_for_beats(responses, count)
        simulation.detach(*sources, responses)

    writes = register_sequence.writes
    reads = register_sequence.reads
    data = {
        "data": [write.word for write in writes],
        "strb": [(1 << write.byte_count) - 1 for write in writes],
    }
    run_transactions("b", len(writes), aw={"addr": [write.address for write in writes]}, w=data)
    run_transactions("r", len(reads), ar={"addr": [read.address for read in reads]})


def _drive_sequence(
    simulation: Simulation, sequence: StimulusSequence, report_progress: Callable[[int], None]
) -> bool:
    """Drive `sequence`, and return whether it completed within its `timeout_cycles`."""

    def discard_beats(beats: BeatArray, cycles: CycleArray) -> None:
        """Only the sink's `count` is needed."""

    input_monitor = simulation.attach_sink(
        ["s_axis_tuser"], on_beats=discard_beats, **_INPUT_HANDSHAKE
    )
    sink = simulation.attach_sink(
        ["m_axis_tuser"], pauses=sequence.sink_pauses, on_beats=discard_beats, **_OUTPUT_HANDSHAKE
    )
    deadline_cycle = simulation.cycle + sequence.timeout_cycles

    def wait_for_beats(stream: Sink, count: int) -> None:
        while stream.count < count and simulation.cycle < deadline_cycle:
            simulation.tick(
                min(CYCLES_PER_CALL, deadline_cycle - simulation.cycle), until=(stream, count)
            )
            report_progress(input_monitor.count)

    for segment, register_sequence in sequence.segments:
        beats = {port: values[segment] for port, values in sequence.beats.items()}
        source = simulation.attach_source(beats, pauses=sequence.source_pauses, **_INPUT_HANDSHAKE)
        if register_sequence:
            wait_for_beats(input_monitor, register_sequence.start_beat)
            _run_register_sequence(simulation, register_sequence, wait_for_beats)
        wait_for_beats(input_monitor, segment.stop)
        simulation.detach(source)
    wait_for_beats(sink, sequence.expected_beat_count)
    simulation.detach(input_monitor, sink)
    is_complete = (
        input_monitor.count == sequence.beat_count and sink.count >= sequence.expected_beat_count
    )
    if is_complete:
        simulation["m_axis_tready"] = 1
        simulation.tick(sequence.drain_cycles)
    return is_complete
