"""The data types that stimulus generators, simulator backends and scoreboards share.

A backend drives `StimulusSequence`s into the design that a `BenchConfig` describes, and writes the
samples of its `Monitor`s to a `Trace`. Nothing here depends on what the design computes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from dtcnn.progress import Progress
from dtcnn_rtl.core import ExternalMemory, Port
from dtcnn_sim.bit_packing import WORD_BYTES, BeatArray, count_words

RESET_CYCLES = 4
"""The length of the initial reset. A reset between two sequences lasts one cycle."""

type TraceFileKind = Literal["beats", "timestamps", "unknown"]


@dataclass(frozen=True)
class Monitor:
    """Signals that are sampled in every clock cycle in which the signal named `valid` is 1.

    Attributes:
        name: The name of the monitor's files in a `Trace`.
        valid: The hierarchical name of a 1-bit signal, relative to the top module.
        signals: The width in bits of each sampled signal, by hierarchical name.
        timestamp_interval: The number of beats from one recorded timestamp to the next.
    """

    name: str
    valid: str
    signals: Mapping[str, int]
    timestamp_interval: int = 1

    def add_instance_prefix(self, instance_name: str) -> Monitor:
        """Return this monitor for the parent of `instance_name`. It has the same trace files."""
        signals = {f"{instance_name}.{name}": bits for name, bits in self.signals.items()}
        return replace(self, valid=f"{instance_name}.{self.valid}", signals=signals)


@dataclass(frozen=True)
class BenchConfig:
    """A design under test with `aclk`, `aresetn`, and the streams `s_axis` and `m_axis`.

    Attributes:
        sources: The text of each Verilog file.
        top: The name of the top module.
        ports: The ports of the top module.
        monitors: The signals to record.
        memories: One memory for each AXI4 master.
        repeated_modules: The modules of `sources` that have several instances.
    """

    sources: tuple[str, ...]
    top: str
    ports: tuple[Port, ...]
    monitors: tuple[Monitor, ...]
    memories: tuple[ExternalMemory, ...] = ()
    repeated_modules: frozenset[str] = frozenset()


@dataclass(frozen=True)
class RegisterTransaction:
    """One write or read on the AXI4-Lite bus `s_axi`.

    Attributes:
        address: The byte address.
        word: The 32-bit value to write, or the value that a read is expected to return.
        expects_error: Whether the expected response is SLVERR.
        byte_count: The number of low bytes that a write enables in `wstrb`.
    """

    address: int
    word: int
    expects_error: bool = False
    byte_count: int = 4


@dataclass(frozen=True)
class RegisterSequence:
    """Register writes and then reads, which run concurrently with the input stream.

    Attributes:
        start_beat: The number of input beats that the design accepts before the first transaction.
        barrier_beat: The index of the first beat that is withheld until every transaction has its
            response. It is the first beat of a frame.
    """

    start_beat: int
    barrier_beat: int
    writes: tuple[RegisterTransaction, ...]
    reads: tuple[RegisterTransaction, ...] = ()


@dataclass(frozen=True, eq=False)
class StimulusSequence:
    """Input beats that are sent without waiting for any output.

    The sequence is complete when the design has accepted every beat and has output
    `expected_beat_count` beats.

    Attributes:
        beats: The values of `s_axis_tdata`, `s_axis_tuser`, `s_axis_tlast` and each sideband input.
        source_pauses: A repeating pattern of the cycles in which no new input beat becomes valid.
        sink_pauses: A repeating pattern of the cycles in which `m_axis_tready` is low.
        expected_beat_count: The number of output beats to wait for.
        timeout_cycles: The time limit for completion. A timeout ends the simulation.
        drain_cycles: Cycles after completion with `m_axis_tready` high, to detect extra beats.
        ends_with_reset: Whether to reset the design at `timeout_cycles` and continue instead.
        register_sequences: The register accesses, in order of `barrier_beat`.
    """

    beats: Mapping[str, BeatArray]
    source_pauses: NDArray[np.bool_]
    sink_pauses: NDArray[np.bool_]
    expected_beat_count: int
    timeout_cycles: int
    drain_cycles: int
    ends_with_reset: bool = False
    register_sequences: tuple[RegisterSequence, ...] = ()

    @property
    def segments(self) -> Iterator[tuple[slice, RegisterSequence | None]]:
        """The beat ranges between barriers, each with the register sequence that runs during it."""
        ends = [*(sequence.barrier_beat for sequence in self.register_sequences), self.beat_count]
        beat_ranges = map(slice, [0, *ends], ends, strict=False)
        return zip(beat_ranges, [*self.register_sequences, None], strict=True)

    @property
    def beat_count(self) -> int:
        """The number of input beats."""
        return len(self.beats["s_axis_tdata"])


@dataclass(frozen=True)
class WaveformRange:
    """The clock cycles to write to the VCD file `path`, counted from the start of simulation."""

    path: Path
    first_cycle: int
    last_cycle: int


@dataclass(frozen=True)
class Trace:
    """Monitor samples, stored in files so that deep chains need little memory.

    Each stimulus sequence and monitor has its own files of 32-bit words. A missing file is empty.
    """

    directory: Path

    def get_path(self, sequence_index: int, monitor: Monitor, kind: TraceFileKind) -> Path:
        """Return the path of one trace file. `harness.v.jinja` writes the same names."""
        return self.directory / f"{sequence_index}.{monitor.name}.{kind}"

    def count_beats(self, sequence_index: int, monitor: Monitor) -> int:
        """Return the number of beats that `monitor` recorded during one sequence."""
        path = self.get_path(sequence_index, monitor, "beats")
        beat_bytes = WORD_BYTES * _count_words_per_beat(monitor)
        return path.stat().st_size // beat_bytes if path.exists() else 0

    def read_beats(
        self, sequence_index: int, monitor: Monitor, start: int = 0, count: int = -1
    ) -> dict[str, BeatArray]:
        """Return up to `count` beats of each signal from index `start`; all if `count` is -1."""
        stride = _count_words_per_beat(monitor)
        path = self.get_path(sequence_index, monitor, "beats")
        rows = _read_words(path, start * stride, count * stride).reshape(-1, stride)
        column_ends = np.cumsum([count_words(bits) for bits in monitor.signals.values()])
        return dict(zip(monitor.signals, np.hsplit(rows, column_ends[:-1]), strict=True))

    def read_timestamps(self, sequence_index: int, monitor: Monitor) -> NDArray[np.uint32]:
        """Return the cycle of every `timestamp_interval`-th beat, from the start of simulation."""
        return _read_words(self.get_path(sequence_index, monitor, "timestamps"), 0, -1)

    def find_unknown_cycle(self, sequence_index: int, monitor: Monitor) -> int | None:
        """Return the first cycle in which a four-state simulator sampled X or Z, if any."""
        cycles = _read_words(self.get_path(sequence_index, monitor, "unknown"), 0, 1)
        return int(cycles[0]) if cycles.size else None


class SimulationRunner(Protocol):
    """The entry point of a simulator backend."""

    def __call__(
        self,
        bench: BenchConfig,
        sequences: Sequence[StimulusSequence],
        trace: Trace,
        progress: Progress,
        waveform: WaveformRange | None = None,
    ) -> None:
        """Reset `bench`, drive `sequences` in order, and write its monitors' samples to `trace`."""


def _count_words_per_beat(monitor: Monitor) -> int:
    return sum(count_words(bits) for bits in monitor.signals.values())


def _read_words(path: Path, start: int, count: int) -> NDArray[np.uint32]:
    if not path.exists():
        return np.zeros(0, np.uint32)
    return np.fromfile(path, np.uint32, max(count, -1), offset=WORD_BYTES * start)
