"""The rows around each burst of a stream."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from amaranth import Cat, Mux, Signal, Value, signed

from dtcnn.planning.geometry import MIN_BLOCK_RAM_BURST_PERIOD, SIDEBAND_LEAD_CYCLES
from dtcnn.planning.memories import BLOCK_RAM_READ_CYCLES, UNREGISTERED_READ_CYCLES
from dtcnn.planning.plane_stencil import PlaneStencil
from dtcnn.planning.value_format import FLAG_FORMAT
from dtcnn_rtl.datapath.output_function import OutputFunction
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.row_stream import SIDEBAND_NAMES, PlaneBeat, RowStream
from dtcnn_rtl.datapath.values import PipelineValue
from dtcnn_rtl.lib.logic import add_wire
from dtcnn_rtl.lib.memory import WritePort, build_block_ram, build_lutram


class LineBuffers:
    """Buffers rows until the rows below them have arrived.

    Rows are indexed from the first row of the centre burst. From there down the buffers hold
    full-width values. Above it they hold only outputs, unless a stencil reads the values.

    Args:
        pipeline: The pipeline that receives the logic.
        source: The input stream.
        stencils: Every stencil that will be passed to `get_row`.
        outputs: The output function of each plane that has one.
        prefix: The prefix of the names of the control signals and the RAM.
        is_narrow: Whether the planes carry codes. Their logic is shallow and registers would
            dominate its cost, so those around the RAM are omitted.

    Attributes:
        centre_stream: The unchanged centre rows of every plane of `source`. It adds row latency,
            and no cycle latency.
        first_beat, last_beat: Flags for the first and the last beat of each burst.
        sideband: For each of `SIDEBAND_NAMES`, the flag of each row by row index.
    """

    def __init__(
        self,
        pipeline: PipelineBuilder,
        source: RowStream,
        stencils: Sequence[PlaneStencil],
        outputs: Mapping[str, OutputFunction],
        prefix: str = "",
        *,
        is_narrow: bool = False,
    ) -> None:
        rows_per_burst = source.geometry.rows_per_burst
        self._pipeline = pipeline
        self._source = source
        self._geometry = source.geometry
        read_planes = {stencil.plane for stencil in stencils if stencil.reads_output}
        self._outputs = outputs
        self._output_planes = read_planes & outputs.keys()
        self._is_narrow = is_narrow
        self._prefix = prefix
        self._stencils = stencils
        self._row_latency = max(
            (stencil.compute_row_latency(rows_per_burst) for stencil in stencils), default=0
        )
        # Both are keyed by plane name and row index.
        self._value_rows: dict[tuple[str, int], list[PipelineValue]] = {}
        self._output_rows: dict[tuple[str, int], list[PipelineValue]] = {}

        active = source.active
        was_active = source.get_active(pipeline, 1 - SIDEBAND_LEAD_CYCLES)
        self.first_beat = pipeline.register_flag(
            active & ~was_active, -SIDEBAND_LEAD_CYCLES, f"{prefix}first_beat"
        )
        last_beat = add_wire(pipeline.m, was_active & ~active, f"{prefix}last_beat")
        self.last_beat = PipelineValue(last_beat, FLAG_FORMAT, 1 - SIDEBAND_LEAD_CYCLES)
        self.sideband = {
            name: self._build_sideband_history(source.sideband[name], prefix + name)
            for name in SIDEBAND_NAMES
        }
        self._build_line_buffers()

        centre_rows = range(rows_per_burst)
        self.centre_stream = replace(
            source,
            sideband={
                name: add_wire(
                    pipeline.m,
                    Cat(flags[row].bits for row in centre_rows),
                    f"{prefix}centre_{name}",
                )
                for name, flags in self.sideband.items()
            },
            planes={
                name: PlaneBeat.from_values(
                    [value for row in centre_rows for value in self._value_rows[name, row]]
                )
                for name in source.planes
            },
            row_latency=source.row_latency + self._row_latency,
        )

    def _build_sideband_history(self, incoming: Value, name: str) -> dict[int, PipelineValue]:
        """Return one sideband flag for each row of the window, by row index."""
        rows_above = max((stencil.rows_above for stencil in self._stencils), default=0)
        stored_rows = range(-rows_above, self._row_latency)
        flags = incoming
        if stored_rows:
            history = Signal(len(stored_rows), name=f"{name}_history")
            # The history shifts at the end of each burst.
            shifted = Cat(history, self._pipeline.delay_bits(incoming, 1))[len(incoming) :]
            self._pipeline.m.d.sync += history.eq(Mux(self.last_beat.bits, shifted, history))
            flags = Cat(history, incoming)
        return {
            row: PipelineValue(
                flag, FLAG_FORMAT, -SIDEBAND_LEAD_CYCLES, label=f"{name}_{_format_row(row)}"
            )
            for row, flag in enumerate(flags, stored_rows.start)
        }

    def _build_line_buffers(self) -> None:
        """Fill `_value_rows` and `_output_rows`. One RAM holds the rows of all planes."""
        stored_values = [
            pair for name in self._source.planes for pair in self._build_plane_rows(name)
        ]
        if stored_values:
            read_data = self._build_line_ram([written for _, written in stored_values])
            self._pipeline.m.d.comb += Cat(read.bits for read, _ in stored_values).eq(read_data)

    def _build_plane_rows(self, name: str) -> list[tuple[PipelineValue, PipelineValue]]:
        """Fill the rows of the plane `name`. Return what the RAM reads and writes in each field."""
        pipeline = self._pipeline
        lanes_per_row = self._geometry.lanes_per_row
        rows_per_burst = self._geometry.rows_per_burst
        beat = self._source.planes[name].values
        output = self._outputs[name] if name in self._output_planes else None
        stencils = [stencil for stencil in self._stencils if stencil.plane == name]
        first_row = -max((stencil.rows_above for stencil in stencils), default=0)
        first_value_row = -max(
            (stencil.rows_above for stencil in stencils if not (output and stencil.reads_output)),
            default=0,
        )

        def allocate_row(prototype: PipelineValue, row: int) -> list[PipelineValue]:
            if prototype.format.is_constant:
                return [prototype] * lanes_per_row
            names = (f"{name}_{_format_row(row)}_lane{lane}" for lane in range(lanes_per_row))
            shape = signed(prototype.format.width)
            return [PipelineValue(Signal(shape, name=label), prototype.format) for label in names]

        stored_rows = {
            row: allocate_row(beat[0], row) for row in range(first_value_row, self._row_latency)
        }
        rows = dict(stored_rows)
        for index in range(rows_per_burst):
            row = self._row_latency + index
            rows[row] = [
                value.rename(f"{name}_{_format_row(row)}_lane{lane}")
                for lane, value in enumerate(beat[index * lanes_per_row :][:lanes_per_row])
            ]
        self._value_rows |= {(name, row): values for row, values in rows.items()}
        written_rows = {row: rows[row + rows_per_burst] for row in stored_rows}
        if output:
            outputs = {
                row: [output.apply(pipeline, value) for value in values]
                for row, values in rows.items()
            }
            output_only_rows = range(first_row, first_value_row)
            for row in output_only_rows:
                stored_rows[row] = allocate_row(output.compress(outputs[0][0]), row)
                outputs[row] = [output.restore(pipeline, value) for value in stored_rows[row]]
            for row in output_only_rows:
                written_rows[row] = list(map(output.compress, outputs[row + rows_per_burst]))
            self._output_rows |= {(name, row): values for row, values in outputs.items()}
        return [
            (read, written)
            for row, values in stored_rows.items()
            for read, written in zip(values, written_rows[row], strict=True)
            if not read.format.is_constant
        ]

    def get_row(self, stencil: PlaneStencil, row: int) -> list[PipelineValue]:
        """Return the row `row` as `stencil` reads it, without the boundary condition."""
        reads_output = stencil.reads_output and stencil.plane in self._outputs
        return (self._output_rows if reads_output else self._value_rows)[stencil.plane, row]

    def _build_line_ram(self, values: Sequence[PipelineValue]) -> Value:
        """Return the packed `values` of the previous burst, valid in cycle 0."""
        pipeline = self._pipeline
        library = pipeline.library
        source = self._source
        prefix = self._prefix
        write_cycle = 0 if self._is_narrow else 1
        write_port = WritePort(
            enable=source.get_active(pipeline, write_cycle),
            address=source.get_column(pipeline, write_cycle, f"{prefix}write_column"),
            data=Cat(pipeline.delay_to_cycle(value, write_cycle).bits for value in values),
        )
        build_ram: Callable[..., Value] = build_lutram
        read_cycles = 0
        if self._geometry.min_burst_period >= MIN_BLOCK_RAM_BURST_PERIOD:
            latencies = UNREGISTERED_READ_CYCLES if self._is_narrow else BLOCK_RAM_READ_CYCLES
            read_cycles = latencies[library.family]
            build_ram = partial(
                build_block_ram, read_cycles=read_cycles, saves_luts=self._is_narrow
            )
        read_address = source.get_column(pipeline, -read_cycles, f"{prefix}read_column")
        depth = self._geometry.burst_cycles
        name = f"{prefix}line_buffer"
        return build_ram(pipeline.m, library, depth, write_port, read_address, name=name)


def _format_row(row: int) -> str:
    """Return `row2` for the row index 2, and `above1` for -1."""
    return f"row{row}" if row >= 0 else f"above{-row}"
