"""The `[hardware]` table, which configures the core. Only `pixel_bits` changes a result."""

import json
from typing import Annotated, Any, Literal, Self, assert_never

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from dtcnn.errors import InputError
from dtcnn.limits import MAX_IMAGES, MAX_INSTRUCTIONS, MAX_RADIUS, MAX_SIDE, MAX_STAGES
from dtcnn.schema.config_model import ConfigModel, StrictBool, StrictInt
from dtcnn.schema.video_timing import Blanking, get_standard_mode

LANES = (1, 2, 4, 8)
BIT_LANES = (8, 16, 32, 64)
"""The lane counts with `ports = "bits"`."""
ROWS = (1, 2, 4, 8)
REGISTER_BITS = 32
RGB_CHANNEL_COUNT = 3

Family = Literal["portable", "ecp5", "ice40"]
CoreKind = Literal["chain", "engine", "processor"]


def is_multi_pass_kind(kind: CoreKind) -> bool:
    """Return whether a core of `kind` can take more steps on a frame than it has stages."""
    match kind:
        case "chain":
            return False
        case "engine" | "processor":
            return True
        case _:
            assert_never(kind)


def _get_lane_counts(ports: str | None) -> tuple[int, ...]:
    return BIT_LANES if ports == "bits" else LANES


def _validate_rows(rows: int) -> int:
    if rows not in ROWS:
        raise ValueError(f"should be {_format_choices(ROWS)}, not {rows}")
    return rows


def _format_choices(counts: tuple[int, ...]) -> str:
    return f"{', '.join(map(str, counts[:-1]))} or {counts[-1]}"


def _validate_template_side(side: int) -> int:
    if side % 2 == 0:
        raise ValueError(f"should be odd, not {side}")
    return side


TemplateSide = Annotated[
    StrictInt, Field(ge=1, le=2 * MAX_RADIUS + 1), AfterValidator(_validate_template_side)
]


class Hardware(ConfigModel):
    """The `[hardware]` table. `width` and `height` are in pixels, `lanes` in pixels per clock."""

    width: StrictInt | None = Field(None, ge=1, le=MAX_SIDE)
    height: StrictInt | None = Field(None, ge=1, le=MAX_SIDE)
    stages: StrictInt | None = Field(None, ge=1, le=MAX_STAGES)
    ports: Literal["pixels", "raw", "bits"] = "pixels"
    lanes: StrictInt = Field(default_factory=lambda keys: _get_lane_counts(keys.get("ports"))[0])
    rows: Annotated[StrictInt, AfterValidator(_validate_rows)] = 1
    """Image rows that a stage processes in parallel. They share the lanes and the line buffer."""
    family: Family = "portable"
    """The FPGA family whose memory primitives the Verilog targets."""
    core: CoreKind | None = None
    """None selects the chain, unless the boundary or the depth requires the engine."""
    memory: Literal["on-chip", "axi"] = "on-chip"
    """The location of the engine's frame buffer."""
    memory_base: StrictInt = Field(0, ge=0, lt=2**63, multiple_of=4096)
    """The frame buffer's byte address in external memory."""
    pixel_bits: StrictInt = Field(8, ge=8, le=16)
    """The bits of a grey level on the pixel ports, and between the tasks of a program."""
    pixel_format: Literal["grey", "rgb"] = "grey"
    bus: Literal["axi-stream", "video"] = "axi-stream"
    """AXI4-Stream video, or a raster with DE, HSYNC and VSYNC."""
    timing: Blanking | str | None = None
    """A standard mode, or the blanking. An AXI4-Stream core only reports the buffer for it."""
    tlast: Literal["line", "frame"] = "line"
    runtime_size: StrictBool = False
    """Take the frame size from ports, with `width` and `height` as the maximum."""
    programmable: StrictBool = False
    """Store the templates in AXI4-Lite registers. A processor takes the next four keys too."""
    template_rows: TemplateSide | None = None
    template_columns: TemplateSide | None = None
    tap_bits: StrictInt | None = Field(None, ge=2, le=REGISTER_BITS)
    """The width in bits of a tap or of z, including the sign."""
    dsp_products: StrictInt | None = Field(None, ge=0, le=(2 * MAX_RADIUS + 1) ** 2 + 1)
    """The number of a cell's products, and of those in B*u, on DSP blocks.

    None means all if the taps are registers, and none if they are constants.
    """
    images: StrictInt = Field(6, ge=1, le=MAX_IMAGES)
    """The number of 8-bit images in a processor's frame buffer."""
    input_images: StrictInt = Field(4, ge=1, le=4)
    """How many of the input, second, bias and mask images a processor's input port carries."""
    instructions: StrictInt = Field(64, ge=2, le=MAX_INSTRUCTIONS)
    """The capacity of a processor's instruction memory."""

    @field_validator("lanes")
    @classmethod
    def _validate_lanes(cls, lanes: int, info: ValidationInfo) -> int:
        ports = info.data.get("ports")
        if lanes not in (counts := _get_lane_counts(ports)):
            condition = ' with ports = "bits"' if ports == "bits" else ""
            hint = '; more lanes need ports = "bits"' if lanes in BIT_LANES else ""
            raise ValueError(f"should be {_format_choices(counts)}{condition}, not {lanes}{hint}")
        return lanes

    @field_validator("timing", mode="plain")
    @classmethod
    def _validate_timing(cls, timing: Any) -> Blanking | str | None:
        try:
            if isinstance(timing, dict):
                return Blanking(**timing)
            if isinstance(timing, str):
                get_standard_mode(timing)
        except InputError as error:
            raise ValueError(str(error)) from None
        if not isinstance(timing, Blanking | str | None):
            raise ValueError(f'should be a mode such as "720p60", or a table, not {timing!r:.40}')
        return timing

    @model_validator(mode="after")
    def _validate_port_keys(self) -> Self:
        """Reject a key that has no meaning for the selected ports."""
        if self.ports != "pixels":
            self._require_values(f'ports = "{self.ports}"', pixel_bits=8, pixel_format="grey")
        if self.core == "processor":
            self._require_values('core = "processor"', pixel_bits=8, pixel_format="grey", rows=1)
        if self.pixel_format == "rgb":
            self._require_values('pixel_format = "rgb"', pixel_bits=8)
        if isinstance(self.timing, str):
            raster = get_standard_mode(self.timing).raster
            for key, length in ("width", raster.width), ("height", raster.height):
                if getattr(self, key) is not None:
                    self._require_values(f'timing = "{self.timing}"', **{key: length})
        if self.ports == "bits":
            self._require_values('ports = "bits"', bus="axi-stream")
        if self.bus == "video":
            self._require_values('bus = "video"', lanes=1, rows=1, tlast="line", runtime_size=False)
            if self.core and is_multi_pass_kind(self.core):
                raise ValueError(
                    f'bus = "video" needs core = "chain": the {self.core} accepts no input while'
                    " it computes, and a raster cannot stall"
                )
        return self

    def _require_values(self, cause: str, **values: object) -> None:
        for key, value in values.items():
            if (actual := getattr(self, key)) != value:
                raise ValueError(
                    f"{cause} needs {key} = {json.dumps(value)}, not {json.dumps(actual)}"
                )

    @property
    def lane_counts(self) -> tuple[int, ...]:
        """The values of `lanes` that the ports support, ascending."""
        return _get_lane_counts(self.ports)

    @property
    def pixel_depth(self) -> int:
        """The bits of one grey level on the pixel ports."""
        return 1 if self.ports == "bits" else self.pixel_bits

    @property
    def pixel_field_bits(self) -> int:
        """The width of one lane of a pixel port."""
        if self.ports == "bits":
            return 1
        channel_count = RGB_CHANNEL_COUNT if self.pixel_format == "rgb" else 1
        return channel_count * -(-self.pixel_bits // 8) * 8

    @property
    def frame_size(self) -> tuple[int | None, int | None]:
        """(width, height) as stated, directly or by a standard mode."""
        if not isinstance(self.timing, str):
            return self.width, self.height
        raster = get_standard_mode(self.timing).raster
        return raster.width, raster.height

    @property
    def blanking(self) -> Blanking | None:
        """The blanking of `timing`."""
        if isinstance(self.timing, str):
            return get_standard_mode(self.timing).raster.blanking
        return self.timing

    @property
    def single_pass_stages(self) -> int | None:
        """`stages`, which is then also the step count, unless `core` states a multi-pass core."""
        return None if self.core and is_multi_pass_kind(self.core) else self.stages
