"""The inventory of a whole core: its ports, its stages, and an engine's frame buffer."""

from collections.abc import Sequence

from dtcnn.cost.inventory import Inventory, Memory
from dtcnn.cost.pipeline_counter import CountedValue, PipelineCounter, count_wires
from dtcnn.cost.stages import Planes, count_g_planes, count_stage, get_state_formats
from dtcnn.cost.window import PlaneFormats
from dtcnn.fixed_point.interval import Interval
from dtcnn.ir.network import Network, Size
from dtcnn.ir.planes import ImagePlane
from dtcnn.planning.bits import count_address_bits
from dtcnn.planning.fifo_depths import (
    MAX_BURST_BEATS,
    compute_axi_fifo_limits,
    compute_input_fifo_depth,
    compute_output_fifo_limits,
)
from dtcnn.planning.geometry import compute_geometry
from dtcnn.planning.layer_plan import LayerPlan, count_halo_rows, list_dropped_images
from dtcnn.planning.luma import LUMA_WEIGHTS
from dtcnn.planning.memories import FrameMemoryMap, select_bank_depth
from dtcnn.planning.narrow_plan import NarrowPlan, plan_narrow_layers
from dtcnn.planning.stream_planes import format_g_plane, format_state_plane, format_stream_plane
from dtcnn.planning.value_format import BIT_FORMAT, ValueFormat
from dtcnn.schema.hardware import Hardware

_PORT_CYCLES = 4
"""The latency of the conversions at both ports."""
_SYNC_DELAY = Memory(2048, 2, "block")
"""Delays HSYNC and VSYNC by a line or more. A longer delay stores only their changes."""


def count_core(
    network: Network, hardware: Hardware, size: Size, stage_count: int, *, is_engine: bool
) -> Inventory:
    """Return the inventory of the chain or the engine of `network`, for frames of `size`."""
    return _CoreCounter(network, hardware, size).count(stage_count, is_engine=is_engine)


class _CoreCounter:
    def __init__(self, network: Network, hardware: Hardware, size: Size) -> None:
        self._network = network
        self._hardware = hardware
        self._geometry = compute_geometry(network, hardware, size)
        self._pipeline = PipelineCounter(self._geometry, hardware.family)
        self._inventory = self._pipeline.inventory
        self._has_raw_ports = hardware.ports == "raw"
        self._layers: Sequence[LayerPlan] = plan_narrow_layers(
            network, outputs_state=self._has_raw_ports
        ) or [
            LayerPlan(layer, network.h, dsp_products=hardware.dsp_products or 0)
            for layer in network.layers
        ]
        read_planes = {
            plane
            for plan in self._layers
            for plane in (*plan.bias_operands.planes, *plan.feedback_operands.planes)
        } | {layer.initial for layer in network.layers}
        # Synthesis removes the port logic of an input that nothing reads.
        self._read_images = [
            plane for plane in network.image_planes if plane in read_planes or plane == "mask"
        ]

    def count(self, stage_count: int, *, is_engine: bool) -> Inventory:
        network = self._network
        inventory = self._inventory
        images = {
            format_stream_plane(plane): PlaneFormats.from_value(self._count_decoder(plane))
            for plane in self._read_images
        }
        dropped_images = list_dropped_images(network)
        stage_images = {name: images[name] for name in images if name not in dropped_images}
        states = {
            format_state_plane(index): get_state_formats(plan)
            for index, plan in enumerate(self._layers)
        }
        initial_images = [
            format_stream_plane(layer.initial)
            for layer in network.layers
            if isinstance(layer.initial, str)
        ]
        bias_module = self._pipeline.create_module()
        g_planes, latency = count_g_planes(
            bias_module, images, self._layers, {*stage_images, *initial_images}
        )
        planes = stored_planes = stage_images | g_planes | states
        if is_engine and "windows" in bias_module.inventory.components:
            stored_planes = planes | self._count_first_pass_bias(images, planes)
        else:
            inventory.add_instances(bias_module.inventory, 1)
        stage = count_stage(self._pipeline, planes, self._layers)
        inventory.add_instances(stage.logic, stage_count)
        inventory.add_instances(stage.forwarding, stage_count - 1 + is_engine)
        inventory.add_instances(stage.unsettled, 1)
        stage_cycles = stage_count * stage.cycle_latency
        if is_engine:
            self._count_frame_buffer(stored_planes, stage_count, stage_cycles)
        self._count_ports(_PORT_CYCLES + (0 if is_engine else latency + stage_cycles))
        return inventory

    def _count_first_pass_bias(self, images: Planes, planes: Planes) -> dict[str, PlaneFormats]:
        """Count an engine's g where it needs a line buffer. Return the stored format of each g.

        The first pass computes it, so all `planes` pass through its window. Until then its field of
        the frame buffer holds the image.
        """
        pipeline = self._pipeline
        image_format = next(iter(images.values())).value
        fields = {
            format_g_plane(index): PlaneFormats.from_value(
                ValueFormat(plan.g_range).compute_hull(image_format)
            )
            for index, plan in enumerate(self._layers)
            if plan.has_g_plane
        }
        stored = {
            name if name in images else f"stored_{name}": formats
            for name, formats in planes.items()
        }
        count_g_planes(pipeline, {**images, **stored}, self._layers, stored)
        g_bits = sum(count_wires(planes[name].value) for name in fields)
        pipeline.add_logic("mux_bits", g_bits)
        pipeline.add_logic("register_bits", g_bits)
        return fields

    def _count_decoder(self, plane: ImagePlane) -> ValueFormat:
        """Count the conversion of the port's field for `plane`, and return the plane's format."""
        pipeline = self._pipeline
        frac_bits = self._network.fixed.frac_bits
        if self._hardware.pixel_format == "rgb":
            channel_format = ValueFormat(Interval(0, 255))
            pipeline.add_weighted_sum(
                (CountedValue.from_format(channel_format), weight)
                for weight in LUMA_WEIGHTS.values()
            )
        is_binary = plane == "mask" or (self._network.binary_input and plane != "bias")
        if is_binary and self._has_raw_ports:
            pipeline.add_logic("reduction_bits", frac_bits + 2)
        if plane == "mask":
            return BIT_FORMAT
        if is_binary:
            if isinstance(plan := self._layers[0], NarrowPlan):
                return plan.image_codebook.format
            return ValueFormat(Interval.from_magnitude(1), frac_bits)
        unit_format = ValueFormat(Interval.from_magnitude(1 << frac_bits))
        if self._has_raw_ports:
            pipeline.add_logic("clamp_bits", unit_format.width)
        else:
            pipeline.add_carry_chain(unit_format.width + 1)
        pipeline.add_register(unit_format, 0)
        return unit_format

    def _count_encoder(self) -> int:
        """Count the conversion of the last state for the port, and return the bits of one lane."""
        pipeline = self._pipeline
        plan = self._layers[-1]
        if self._has_raw_ports:
            return plan.layer.state_range.bits
        bit_depth = self._hardware.pixel_depth
        formats = get_state_formats(plan)
        if bit_depth > 1 and not plan.is_narrow:
            y = CountedValue.from_format(formats.output)
            if formats.output_wires > 1:
                state = CountedValue.from_format(formats.value)
                y = pipeline.clamp_value(state, formats.output.value_range)
            pipeline.add_weighted_sum([(y, (1 << bit_depth) - 1)])
        return bit_depth

    def _count_ports(self, cycle_latency: int) -> None:
        """Count both ports, where the data takes `cycle_latency` cycles to reach the output."""
        geometry = self._geometry
        inventory = self._inventory
        field_bits = self._hardware.pixel_field_bits
        if self._has_raw_ports:
            field_bits = -(-(self._network.fixed.frac_bits + 2) // 8) * 8
        input_bits = field_bits * len(self._read_images) * geometry.lane_count
        output_bits = self._count_encoder() * geometry.lane_count + 1
        # Two registers follow the input FIFO, and a binary input needs only a pixel's top bit.
        is_top_bit_only = (
            self._network.binary_input
            and not self._has_raw_ports
            and self._hardware.pixel_format == "grey"
        )
        unread_bits = input_bits * (field_bits - 1) / field_bits if is_top_bit_only else 0
        inventory.add_component("register_bits", 2 * (input_bits - unread_bits))
        if self._hardware.bus == "video":
            inventory.add_component("raster_ports")
            if "windows" in inventory.components:
                inventory.add_memory(_SYNC_DELAY)
            return
        inventory.add_component("stream_ports")
        inventory.add_component("runtime_sizes", geometry.has_runtime_size)
        inventory.add_component("input_port_bits", input_bits)
        inventory.add_component("output_port_bits", output_bits)
        row_count = geometry.rows_per_burst
        inventory.add_component("mux_bits", (input_bits + output_bits) * (row_count - 1))
        output_depth, _ = compute_output_fifo_limits(geometry, cycle_latency)
        fifos = (compute_input_fifo_depth(geometry), input_bits), (output_depth, output_bits)
        for depth, word_bits in fifos * row_count:
            self._count_fifo(depth, word_bits)
        for length in geometry.beats_per_line, geometry.max_height:
            inventory.add_component("counter_bits", 3 * count_address_bits(length))

    def _count_fifo(self, depth: int, word_bits: int) -> None:
        self._pipeline.add_block_ram(depth, word_bits)
        # Two addresses and a level.
        self._inventory.add_component("counter_bits", 3 * count_address_bits(depth))

    def _count_frame_buffer(self, planes: Planes, stage_count: int, cycle_latency: int) -> None:
        """Count an engine's memory for `planes`, and its control."""
        geometry = self._geometry
        inventory = self._inventory
        cell_bits = sum(count_wires(formats.value) for formats in planes.values())
        word_bits = cell_bits * geometry.lane_count
        is_external = self._hardware.memory == "axi"
        halo_rows = count_halo_rows(self._network, stage_count)
        depth = FrameMemoryMap(
            geometry, halo_rows, MAX_BURST_BEATS if is_external else 1
        ).word_count
        inventory.add_component("engines")
        inventory.add_component(
            "counter_bits", (2 + 2 * bool(halo_rows)) * count_address_bits(depth)
        )
        inventory.add_component("mux_bits", word_bits)
        inventory.add_component("register_bits", 3 * word_bits)
        if is_external:
            inventory.add_component("axi_masters")
            inventory.add_component("bus_bits", word_bits)
            for fifo_depth in compute_axi_fifo_limits(geometry, cycle_latency)[:2]:
                self._count_fifo(fifo_depth, word_bits)
            return
        bank_depth = (
            select_bank_depth(depth, word_bits) if self._pipeline.family == "ecp5" else depth
        )
        for start in range(0, depth, bank_depth):
            self._pipeline.add_block_ram(min(bank_depth, depth - start), word_bits)
            inventory.add_component("ram_mux_bits", word_bits * bool(start))
