"""The stream between stages: bursts of complete rows, without backpressure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from amaranth import Cat, Const, Mux, Signal, Value

from dtcnn.planning.bits import count_address_bits
from dtcnn.planning.geometry import SIDEBAND_LEAD_CYCLES, StreamGeometry
from dtcnn.planning.value_format import FLAG_FORMAT, ValueFormat, find_latest_cycle
from dtcnn_rtl.datapath.naming import derive_name
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.submodule import Submodule
from dtcnn_rtl.datapath.values import PipelineValue
from dtcnn_rtl.lib.logic import mask_value, split_value
from dtcnn_rtl.lib.memory import build_lutram_delay_line

SIDEBAND_NAMES = ("row_valid", "top", "bottom")


@dataclass(frozen=True)
class PlaneBeat:
    """One beat of one plane: a value for each lane, ordered by row and then from left to right."""

    values: list[PipelineValue]
    """They have the same format, and are valid in cycle 0."""

    @staticmethod
    def from_values(values: Sequence[PipelineValue]) -> PlaneBeat:
        """Return a beat of aligned, registered `values`, with their cycle redefined as 0."""
        return PlaneBeat([replace(value, cycle=0, is_combinational=False) for value in values])

    @staticmethod
    def from_bits(bits: Value, value_format: ValueFormat, lane_count: int) -> PlaneBeat:
        """Unpack `lane_count` values from the low end of `bits`, named `<bits>_lane<index>`."""
        name = derive_name(bits)
        lanes = split_value(bits, value_format.width, lane_count)
        return PlaneBeat(
            [
                PipelineValue(lane.as_signed(), value_format, label=f"{name}_lane{index}")
                for index, lane in enumerate(lanes)
            ]
        )

    @property
    def format(self) -> ValueFormat:
        return self.values[0].format

    @property
    def bits(self) -> Value:
        """The packed values, lane 0 in the low bits. A constant plane has zero width."""
        return Cat(value.bits for value in self.values if not self.format.is_constant)

    def replace_bits(self, bits: Value) -> PlaneBeat:
        """Return a beat of the same format and lane count that is carried by `bits`."""
        return PlaneBeat.from_bits(bits, self.format, len(self.values))


@dataclass(frozen=True)
class RowStream:
    """A stream of bursts, each of `geometry.rows_per_burst` rows.

    `active` is high in every cycle of a burst, and at least one idle cycle follows each burst.
    `active` and `sideband` precede the data in `planes` by `SIDEBAND_LEAD_CYCLES`.
    """

    geometry: StreamGeometry
    active: Value
    sideband: Mapping[str, Value]
    """For each of `SIDEBAND_NAMES`, one bit for each row of the burst.

    `row_valid` is low for a flush row, which only pushes earlier rows through the line buffers.
    `top` and `bottom` mark the first and the last row of a frame.
    """
    planes: Mapping[str, PlaneBeat]
    cycle_latency: int = 0
    """Cycles from the start of a burst at the stream's source to its start here."""
    row_latency: int = 0
    """Rows that the line buffers since the source hold back."""
    column: Value | None = None
    """The index of the beat within its burst, timed like `active`, if the stages share it."""

    def advance_pipeline(
        self, pipeline: PipelineBuilder, planes: Mapping[str, Sequence[PipelineValue]]
    ) -> RowStream:
        """Return the stream of `planes`, which are computed from this stream's planes.

        All values are registered and aligned to the latest, and the sideband is delayed to match.
        """
        planes = {
            name: [pipeline.ensure_registered(value) for value in values]
            for name, values in planes.items()
        }
        cycle = max(0, find_latest_cycle(value for values in planes.values() for value in values))
        return replace(
            self,
            active=self.get_active(pipeline, cycle - SIDEBAND_LEAD_CYCLES),
            sideband={
                name: pipeline.delay_bits(bits, cycle) for name, bits in self.sideband.items()
            },
            column=None if self.column is None else pipeline.delay_bits(self.column, cycle),
            planes={
                name: PlaneBeat.from_values(delay_lanes(pipeline, values, cycle))
                for name, values in planes.items()
            },
            cycle_latency=self.cycle_latency + cycle,
        )

    def get_active(self, pipeline: PipelineBuilder, cycle: int) -> Value:
        """Return `active`, aligned with the data that is valid in `cycle`."""
        return pipeline.delay_bits(self.active, cycle + SIDEBAND_LEAD_CYCLES, resettable=True)

    def get_column(self, pipeline: PipelineBuilder, cycle: int, name: str) -> Value:
        """Return the index within its burst of the beat whose data is valid in `cycle`.

        It is `column` delayed, or else the new counter `name`.
        """
        if self.column is not None:
            return pipeline.delay_bits(self.column, cycle + SIDEBAND_LEAD_CYCLES)
        width = count_address_bits(self.geometry.burst_cycles)
        column = Signal(width, name=name, reset_less=True)
        active = self.get_active(pipeline, cycle)
        pipeline.m.d.sync += column.eq(Mux(active, (column + 1)[:width], 0))
        return column

    def get_valid(self, pipeline: PipelineBuilder, row_index: int, cycle: int = 0) -> PipelineValue:
        """Return whether the data in `cycle` holds frame cells in row `row_index` of the burst."""
        row_valid = pipeline.delay_bits(self.sideband["row_valid"], cycle + SIDEBAND_LEAD_CYCLES)
        valid = self.get_active(pipeline, cycle) & row_valid[row_index]
        return PipelineValue(
            valid, FLAG_FORMAT, cycle, label=f"{derive_name(row_valid)}_row{row_index}"
        )

    def gate_rows(self, enable: Value) -> RowStream:
        """Return the stream with every row turned into a flush row while `enable` is low."""
        row_valid = mask_value(self.sideband["row_valid"], enable)
        return replace(self, sideband={**self.sideband, "row_valid": row_valid})

    def mask_constant_sideband(self) -> RowStream:
        """Return the stream with the sideband bits that can never be high tied to 0.

        Every frame starts in the same row of a burst, and a frame of fixed height also ends in the
        same row. Synthesis would propagate these constants too, but only one register at a time
        along the whole chain.
        """
        geometry = self.geometry
        frame_rows = {"top": 0}
        if geometry.min_size[1] == geometry.max_height:
            frame_rows["bottom"] = geometry.max_height - 1
        sideband = dict(self.sideband)
        for name, frame_row in frame_rows.items():
            row_index = (frame_row + self.row_latency) % geometry.rows_per_burst
            sideband[name] = sideband[name] & Const(1 << row_index, geometry.rows_per_burst)
        return replace(self, sideband=sideband)

    @property
    def wires(self) -> dict[str, Value]:
        """Everything that crosses a module boundary, by port name without a prefix."""
        planes = {name: plane.bits for name, plane in self.planes.items() if len(plane.bits)}
        column = {} if self.column is None else {"column": self.column}
        return {"active": self.active, **self.sideband, **column, **planes}

    def replace_wires(self, wires: Mapping[str, Value], prefix: str) -> RowStream:
        """Return a stream of the same formats, carried by the `wires` whose names have `prefix`."""
        return replace(
            self,
            active=wires[f"{prefix}active"],
            sideband={name: wires[prefix + name] for name in SIDEBAND_NAMES},
            column=wires.get(f"{prefix}column"),
            planes={
                name: plane
                if plane.format.is_constant
                else plane.replace_bits(wires[prefix + name])
                for name, plane in self.planes.items()
            },
        )

    def add_input_ports(self, submodule: Submodule) -> RowStream:
        """Add `in_*` ports for a stream of these formats to `submodule`, and return that stream."""
        ports = {
            f"in_{name}": submodule.add_input(f"in_{name}", len(wire))
            for name, wire in self.wires.items()
        }
        return replace(self.replace_wires(ports, "in_"), cycle_latency=0, row_latency=0)


def delay_lanes(
    pipeline: PipelineBuilder, values: Sequence[PipelineValue], cycle: int
) -> list[PipelineValue]:
    """Delay `values` of one format to `cycle`, through one LUT RAM if that is smaller."""
    if not values[0].format.is_constant:
        start_cycle = find_latest_cycle(values)
        beat = PlaneBeat.from_values(pipeline.align_values(*values))
        bits = build_lutram_delay_line(
            pipeline.m,
            pipeline.library,
            beat.bits,
            cycle - start_cycle,
            name=f"{values[0].name}_delay",
        )
        if bits is not None:
            return [value.look_ahead(cycle) for value in beat.replace_bits(bits).values]
    return [pipeline.delay_to_cycle(value, cycle) for value in values]
