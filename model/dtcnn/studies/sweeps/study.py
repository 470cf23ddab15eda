"""The schema of a study file: the templates, images and settings to sweep."""

import math
import os
from fractions import Fraction
from itertools import combinations
from typing import Annotated, Any, Self, TypeVar

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)

from dtcnn.cost import DEFAULT_DEVICE
from dtcnn.cost.devices import find_part
from dtcnn.cost.estimate import find_cost_model
from dtcnn.errors import InputError
from dtcnn.fixed_point.pixels import Image, as_image
from dtcnn.limits import MAX_STEPS, MAX_STUDY_TABLES, MAX_SWEEP_POINTS
from dtcnn.schema.config_model import ConfigModel, StrictInt
from dtcnn.schema.design import Design, Document
from dtcnn.schema.hardware import Hardware
from dtcnn.schema.numbers import Number, StepSize
from dtcnn.schema.program import Program
from dtcnn.studies.sweeps.axes import (
    AxisValues,
    StudyAxes,
    count_combinations,
    have_common_combination,
)
from dtcnn.studies.sweeps.axis_values import Axis
from dtcnn.studies.sweeps.coefficient_axes import CoefficientAxis
from dtcnn.studies.sweeps.random_inputs import RandomImages, RandomTemplates
from dtcnn.studies.sweeps.rows import ResultRow

_COLOUR_CHANNEL_COUNTS = (3, 4)


def _parse_name(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value) or "\0" in str(value):
        raise ValueError("should be a non-empty string")
    return str(os.fspath(value))


def _parse_design_or_name(value: Any) -> Design | Program | str:
    return value if isinstance(value, Design | Program) else _parse_name(value)


def _parse_image_or_name(value: Any) -> Image | str:
    return as_image(value) if isinstance(value, np.ndarray) else _parse_name(value)


def _list_sources(values: Any) -> Any:
    """Return a list. An array is one image, unless it holds names or is a stack of images."""
    if not isinstance(values, np.ndarray):
        return values if isinstance(values, list | tuple) else [values]
    if values.dtype.kind in "OTU":
        return values.ravel().tolist()
    is_stack = values.ndim == 3 and values.shape[-1] not in _COLOUR_CHANNEL_COUNTS
    return list(values) if is_stack else [values]


_Value = TypeVar("_Value")
Sources = Annotated[tuple[_Value, ...], BeforeValidator(_list_sources)]
ImageOrName = Annotated[Image | str, PlainValidator(_parse_image_or_name)]


class Study(StudyAxes, Document):
    """The contents of a study file. An omitted axis keeps each design's value."""

    name: str = Field("study", min_length=1, max_length=200)
    seed: StrictInt = Field(0, ge=0, lt=2**64)
    templates: Sources[
        Annotated[Design | Program | str, PlainValidator(_parse_design_or_name)]
    ] = ()
    titles: Sources[Annotated[str, Field(min_length=1, max_length=200)]] = ()
    """The name of each of `templates` in figures and tables."""
    images: Sources[ImageOrName] = ()
    targets: Sources[ImageOrName] = ()
    """The expected output for each input image, or one for all."""
    random_templates: RandomTemplates | None = None
    random_images: RandomImages | None = None
    initial: ImageOrName | None = None
    """The image for a layer with initial = "second-image"."""
    bias: ImageOrName | None = None
    mask: ImageOrName | None = None
    max_steps: StrictInt | None = Field(None, ge=1, le=MAX_STEPS)
    reference_eta: StepSize = Fraction(1, 32)
    """The step size of the float run that approximates continuous time."""
    device: str = DEFAULT_DEVICE
    """The FPGA for which costs are estimated."""
    hardware: Hardware = Field(default_factory=Hardware)
    """Its stated keys replace those of each design, in the cost estimates."""
    z: Axis[Number] = ()
    """Short for a `[[coefficient]]` table with key = "z"."""
    coefficients: tuple[CoefficientAxis, ...] = Field((), validation_alias="coefficient")
    cases: tuple[StudyAxes, ...] = Field((), validation_alias="case")
    """Each overrides some axes. The study's points are those of all cases."""

    @classmethod
    def preprocess_keys(cls, keys: dict[str, Any]) -> dict[str, Any]:
        # TOML assigns a key to the preceding table, so top-level keys are easily misplaced.
        table_types: dict[str, type[ConfigModel]] = {
            "random_templates": RandomTemplates,
            "random_images": RandomImages,
            "coefficient": CoefficientAxis,
            "case": StudyAxes,
            "hardware": Hardware,
        }
        for name, table_type in table_types.items():
            top_level_keys = set(cls.get_file_keys()) - set(table_type.get_file_keys())
            tables = super().preprocess_keys(keys).get(name)
            for table in tables if isinstance(tables, list) else [tables]:
                if isinstance(table, dict) and (misplaced_keys := table.keys() & top_level_keys):
                    raise ValueError(f"{name}.{min(misplaced_keys)} belongs above the first table")
        # `steps` was an optional integer before it was an axis.
        return {key: value for key, value in keys.items() if key != "steps" or value is not None}

    @field_validator("coefficients", "cases", mode="before")
    @classmethod
    def _validate_table_list(cls, tables: Any, info: ValidationInfo) -> Any:
        if isinstance(tables, list | tuple) and not tables:
            return tables
        key = str(info.field_name).removesuffix("s")
        return cls.validate_table_array(tables, key, MAX_STUDY_TABLES)

    @field_validator("device")
    @classmethod
    def _validate_device(cls, device: str) -> str:
        try:
            find_cost_model(device)
        except InputError as error:
            raise ValueError(str(error)) from None
        return find_part(device).name

    @field_validator("hardware")
    @classmethod
    def _validate_hardware(cls, hardware: Hardware) -> Hardware:
        if "pixel_bits" in hardware.stated_keys:
            raise ValueError("pixel_bits changes results, so it belongs in the design")
        return hardware

    @model_validator(mode="after")
    def _validate_grid(self) -> Self:
        for kind in ("templates", "images"):
            if not (getattr(self, kind) or getattr(self, f"random_{kind}")):
                raise ValueError(f"{kind}: list at least one, or add a [random_{kind}] table")
        if self.titles and len(self.titles) != len(self.templates):
            raise ValueError(
                f"titles: should list one for each of the {len(self.templates)} templates,"
                f" not {len(self.titles)}"
            )
        self.compute_shape(len(self.templates), len(self.images))
        for (first, axes), (second, other_axes) in combinations(enumerate(self.case_axes, 1), 2):
            if have_common_combination(axes, other_axes):
                raise ValueError(f"case[{second}] repeats points of case[{first}]")
        return self

    @model_validator(mode="after")
    def _validate_coefficient_axes(self) -> Self:
        for key, axis in self.coefficient_axes.items():
            if axis.label in ResultRow._fields:
                raise ValueError(f"{key}.name: {axis.label!r} is a column of results.csv")
        for (key, axis), (other_key, other) in combinations(self.coefficient_axes.items(), 2):
            if offset := axis.find_shared_offset(other):
                coefficient = "z" if axis.key == "z" else f"the tap at {list(offset)}"
                raise ValueError(f"{key} and {other_key} both set {coefficient}")
            if axis.label == other.label:
                raise ValueError(f"{key} and {other_key} both have the name {axis.label!r}")
        return self

    @property
    def coefficient_axes(self) -> dict[str, CoefficientAxis]:
        """`coefficients` and `z`, by their key in error messages."""
        axes = {f"coefficient[{number}]": axis for number, axis in enumerate(self.coefficients, 1)}
        return axes | ({"z": CoefficientAxis(key="z", values=self.z)} if self.z else {})

    @property
    def case_axes(self) -> list[AxisValues]:
        """The axes of each case. A study without `[[case]]` tables is one case."""
        return [case.override_axes(self.stated_axes) for case in self.cases] or [self.stated_axes]

    def override_hardware(self, hardware: Hardware) -> Hardware:
        """Return a design's `hardware` with the keys of the study's `[hardware]` table."""
        keys = self.hardware.stated_keys
        return hardware.replace(**keys) if keys else hardware

    def list_values(self, key: str) -> list[Any]:
        """Return the distinct values that any case gives to the axis `key`."""
        return list(dict.fromkeys(value for axes in self.case_axes for value in axes.get(key, ())))

    def compute_shape(self, named_template_count: int, named_image_count: int) -> tuple[int, ...]:
        """Return the number of templates, images, values of each coefficient axis, and settings.

        Raises `ValueError` if their product exceeds `MAX_SWEEP_POINTS`.
        """
        lengths = [
            ("templates", named_template_count + getattr(self.random_templates, "count", 0)),
            ("images", named_image_count + getattr(self.random_images, "count", 0)),
            *((axis.label, len(axis.values)) for axis in self.coefficient_axes.values()),
        ]
        setting_count = sum(map(count_combinations, self.case_axes))
        shape = (*(length for _, length in lengths), setting_count)
        if (point_count := math.prod(shape)) > MAX_SWEEP_POINTS:
            if self.cases:
                lengths.append(("settings in the cases", setting_count))
            else:
                lengths += [(key, len(values)) for key, values in self.stated_axes.items()]
            factors = " x ".join(f"{count:,} {key}" for key, count in lengths if count > 1)
            raise ValueError(
                f"{factors} make {point_count:,} points, and the limit is {MAX_SWEEP_POINTS:,}"
            )
        return shape
