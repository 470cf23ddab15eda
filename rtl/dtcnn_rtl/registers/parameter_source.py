# amaranth: UnusedElaboratable=no
"""Where a datapath gets its templates, step size, boundary, polarity and initial state from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, override

from amaranth import Signal, Value

from dtcnn.approval import Approved
from dtcnn.fixed_point.interval import Interval
from dtcnn.ir.planes import ImagePlane
from dtcnn.planning.stream_planes import format_state_plane
from dtcnn.planning.value_format import find_latest_cycle
from dtcnn_rtl.backend.library import ModuleBuilder
from dtcnn_rtl.datapath.cell import LayerCoefficients
from dtcnn_rtl.datapath.codebook import build_decoder, build_encoder
from dtcnn_rtl.datapath.conversion import (
    add_state_planes,
    build_initial_states,
    decode_pixel,
    decode_raw_word,
    encode_pixel,
)
from dtcnn_rtl.datapath.narrow_cell import NarrowCoefficients, create_narrow_coefficients
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.row_stream import PlaneBeat, RowStream
from dtcnn_rtl.datapath.values import PipelineValue
from dtcnn_rtl.lib.axi import add_bus_ports
from dtcnn_rtl.registers.axi_lite import RegisterFile
from dtcnn_rtl.registers.coefficients import RegisterCoefficients, RegisterInputs
from dtcnn_rtl.registers.register_map import RegisterMap, format_register_name


class FrameEvents(NamedTuple):
    """The signals with which a source changes its values only between frames."""

    build_empty_flag: Callable[[], Value]
    """Returns a flag that is high while no frame is in the core. It may add logic."""
    done: Value
    """Pulses for each frame that leaves the core."""
    sync_reset: Value
    hold: Signal
    """The source drives it high to have the core emptied."""


class ParameterSource(ABC):
    """Builds the parts of a top module that depend on the network's parameters.

    Attributes:
        approved: The design that sizes the datapath. Its network bounds every value of the source.
        register_map: The registers behind the AXI4-Lite port, or None without that port.
    """

    register_map: RegisterMap | None = None

    def __init__(self, approved: Approved) -> None:
        self.approved = approved
        self._network = approved.network
        self._has_raw_ports = approved.design.hardware.ports == "raw"
        self._pixel_depth = approved.design.hardware.pixel_depth

    @property
    def port_planes(self) -> tuple[ImagePlane, ...]:
        """The images on the input port."""
        return self._network.image_planes

    @property
    def has_sideband(self) -> bool:
        """Whether the last of `port_planes` is on `SIDEBAND_PORT`, and not in `s_axis_tdata`."""
        return bool(self.register_map and self.register_map.has_sideband)

    @abstractmethod
    def create_coefficients(self) -> Sequence[LayerCoefficients]:
        """Return the coefficients of each layer."""

    @abstractmethod
    def decode_input(
        self, pipeline: PipelineBuilder, plane: ImagePlane, word: PipelineValue, limits: Interval
    ) -> PipelineValue:
        """Convert one lane of the image `plane` to a fixed-point value within `limits`."""

    def decode_states(self, pipeline: PipelineBuilder, source: RowStream) -> RowStream:
        """Return `source` with fixed-point values in the last layer's state plane."""
        return source

    @abstractmethod
    def encode_output_pixel(self, pipeline: PipelineBuilder, x: PipelineValue) -> PipelineValue:
        """Convert the state `x` to a grey level."""

    @abstractmethod
    def initialise_states(self, pipeline: PipelineBuilder, source: RowStream) -> RowStream:
        """Return the input of the first stage, given a stream of the images and of g."""

    @abstractmethod
    def connect(self, top: ModuleBuilder, pipeline: PipelineBuilder, frames: FrameEvents) -> None:
        """Add the source's ports to `top`, and drive `frames.hold` and `pipeline.config_inputs`.

        The top module calls it last, when the datapath has requested every input that it needs.
        """


class ConstantParameters(ParameterSource):
    """The parameters of `approved`, fixed in the circuit."""

    @override
    def create_coefficients(self) -> Sequence[LayerCoefficients]:
        dsp_products = self.approved.design.hardware.dsp_products or 0
        return [
            LayerCoefficients(layer, self._network.h, dsp_products=dsp_products)
            for layer in self._network.layers
        ]

    @override
    def decode_input(
        self, pipeline: PipelineBuilder, plane: ImagePlane, word: PipelineValue, limits: Interval
    ) -> PipelineValue:
        # A bias image is never thresholded.
        network = replace(self._network, binary_input=False) if plane == "bias" else self._network
        if self._has_raw_ports:
            return decode_raw_word(pipeline, network, word, limits)
        return decode_pixel(pipeline, network, word)

    @override
    def encode_output_pixel(self, pipeline: PipelineBuilder, x: PipelineValue) -> PipelineValue:
        return encode_pixel(pipeline, self._network, x, self._pixel_depth)

    @override
    def initialise_states(self, pipeline: PipelineBuilder, source: RowStream) -> RowStream:
        return build_initial_states(pipeline, self._network, source)

    @override
    def connect(self, top: ModuleBuilder, pipeline: PipelineBuilder, frames: FrameEvents) -> None:
        """Constants need no ports and no drivers."""


class NarrowParameters(ConstantParameters):
    """Constant parameters, for a datapath whose planes carry the codes of `layers`."""

    def __init__(self, approved: Approved, layers: Sequence[NarrowCoefficients]) -> None:
        super().__init__(approved)
        self._layers = layers

    @override
    def create_coefficients(self) -> Sequence[LayerCoefficients]:
        return self._layers

    @override
    def decode_input(
        self, pipeline: PipelineBuilder, plane: ImagePlane, word: PipelineValue, limits: Interval
    ) -> PipelineValue:
        value = super().decode_input(pipeline, plane, word, limits)
        # An image without a codebook is not read.
        codebook = self._layers[0].codebooks.get(plane)
        return build_encoder(pipeline, codebook, value) if codebook else value

    @override
    def decode_states(self, pipeline: PipelineBuilder, source: RowStream) -> RowStream:
        last = self._layers[-1]
        plane = format_state_plane(last.layer.index)
        values = [
            build_decoder(pipeline, last.state_codebook, code, last.layer.one)
            for code in source.planes[plane].values
        ]
        return replace(source, planes={**source.planes, plane: PlaneBeat(values)})

    @override
    def initialise_states(self, pipeline: PipelineBuilder, source: RowStream) -> RowStream:
        states = [layer.build_initial_codes(pipeline, source) for layer in self._layers]
        return add_state_planes(pipeline, self._network, source, states)


class RuntimeParameters(ParameterSource):
    """The parameters of `register_map` as configuration inputs, which a subclass drives."""

    register_map: RegisterMap

    def __init__(self, register_map: RegisterMap) -> None:
        super().__init__(register_map.worst_case_design)
        self.register_map = register_map
        self._inputs = RegisterInputs(register_map)

    @override
    def create_coefficients(self) -> Sequence[LayerCoefficients]:
        return [
            RegisterCoefficients(layer, self._network.h, self._inputs, layer_index)
            for layer_index, layer in enumerate(self._network.layers)
        ]

    @override
    def decode_input(
        self, pipeline: PipelineBuilder, plane: ImagePlane, word: PipelineValue, limits: Interval
    ) -> PipelineValue:
        networks = [
            replace(self._network, positive="white", binary_input=is_binary)
            for is_binary in (False, True)
        ]
        if self._has_raw_ports:
            choices = [decode_raw_word(pipeline, network, word, limits) for network in networks]
        else:
            pixel = self._apply_polarity(pipeline, word)
            choices = [decode_pixel(pipeline, network, pixel) for network in networks]
        return self._select_by_register(pipeline, "input", choices, f"{word.stem}_value")

    @override
    def encode_output_pixel(self, pipeline: PipelineBuilder, x: PipelineValue) -> PipelineValue:
        networks = (
            replace(self._network, positive="white"),
            replace(self._network, positive="black"),
        )
        choices = [encode_pixel(pipeline, network, x, self._pixel_depth) for network in networks]
        return self._select_by_register(pipeline, "positive", choices, f"{x.stem}_pixel")

    @override
    def initialise_states(self, pipeline: PipelineBuilder, source: RowStream) -> RowStream:
        planes = [source.planes[name].values for name in ("u", "second") if name in source.planes]
        states = []
        for layer_index in range(len(self._network.layers)):
            value_register = format_register_name(layer_index, "initial")
            kind_register = format_register_name(layer_index, "initial_kind")
            value = self._inputs.get_value(pipeline, value_register)
            states.append(
                [
                    self._select_by_register(
                        pipeline,
                        kind_register,
                        [value, *lane_inputs],
                        f"{value_register}_lane{lane}",
                    )
                    for lane, lane_inputs in enumerate(zip(*planes, strict=True))
                ]
            )
        if self.has_sideband:
            other_planes = {
                name: plane for name, plane in source.planes.items() if name != "second"
            }
            source = replace(source, planes=other_planes)
        return build_initial_states(pipeline, self._network, source, states)

    def _apply_polarity(self, pipeline: PipelineBuilder, word: PipelineValue) -> PipelineValue:
        """Return the pixel `word`, inverted if black is positive. The latency is 1 cycle."""
        invert = self._inputs.get_choice_flags(pipeline, "positive")["black"].bits
        bits = (word.bits ^ invert.replicate(len(word.bits)).as_signed()).as_signed()
        return pipeline.ensure_registered(
            replace(word, bits=bits, is_combinational=True, label=f"{word.stem}_polarised")
        )

    def _select_by_register(
        self,
        pipeline: PipelineBuilder,
        name: str,
        choices: Sequence[PipelineValue],
        result_name: str,
    ) -> PipelineValue:
        """Return the element of `choices` whose index is the code in the register `name`."""
        choices = [pipeline.ensure_registered(choice) for choice in choices]
        flags = self._inputs.get_choice_flags(pipeline, name).values()
        cases = list(zip(flags, choices[1:], strict=True))
        selected = pipeline.select_value(choices[0], cases, find_latest_cycle(choices), result_name)
        return pipeline.ensure_registered(selected)


class RegisterParameters(RuntimeParameters):
    """Parameters that software writes over AXI4-Lite.

    New values become active only while the core is empty, so each frame uses one register set.
    """

    @property
    @override
    def port_planes(self) -> tuple[ImagePlane, ...]:
        return ("input", "second-image") if self.has_sideband else super().port_planes

    @override
    def connect(self, top: ModuleBuilder, pipeline: PipelineBuilder, frames: FrameEvents) -> None:
        core_empty = frames.build_empty_flag()
        register_file = RegisterFile(pipeline.library, self.register_map)
        pipeline.library.add_component(top.m, "register_file", register_file)
        add_bus_ports(top, "s_axi", register_file.bus)
        top.m.d.comb += [
            register_file.core_empty.eq(core_empty),
            register_file.sync_reset.eq(frames.sync_reset),
            frames.hold.eq(register_file.apply_pending),
        ]
        for name, value in pipeline.config_inputs.items():
            top.m.d.comb += value.bits.eq(getattr(register_file.active, name))


def create_parameter_source(approved: Approved) -> ParameterSource:
    """Return the source that the `[hardware]` table of `approved` selects."""
    if register_map := RegisterMap.from_approved(approved):
        return RegisterParameters(register_map)
    has_raw_ports = approved.design.hardware.ports == "raw"
    layers = create_narrow_coefficients(approved.network, outputs_state=has_raw_ports)
    return NarrowParameters(approved, layers) if layers else ConstantParameters(approved)
