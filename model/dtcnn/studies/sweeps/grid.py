"""The grid of a sweep: a study with its input files loaded, and the indexing of its points."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dtcnn.fixed_point.pixels import Image, is_pixels
from dtcnn.io.design_writer import format_toml_value
from dtcnn.ir.equation import CellModel
from dtcnn.ir.planes import FrameInputs, ImagePlane, get_plane_names
from dtcnn.schema.config_model import ConfigModel
from dtcnn.schema.design import Design, Fixed
from dtcnn.schema.program import Program, list_designs
from dtcnn.studies.sweeps.axes import UNLIMITED_DIGITS, AxisValues, count_combinations
from dtcnn.studies.sweeps.coefficient_axes import CoefficientAxis, apply_coefficients
from dtcnn.studies.sweeps.defaults import CONSTANT_DEFAULTS, TemplateDefaults
from dtcnn.studies.sweeps.manifest import MANIFEST_FORMAT, SweepManifest, format_defaults_key
from dtcnn.studies.sweeps.random_inputs import RANDOM_FIXED, derive_rounding_seed
from dtcnn.studies.sweeps.rows import ResultRow
from dtcnn.studies.sweeps.study import Study
from dtcnn.studies.sweeps.study_images import (
    add_unique,
    list_image_files,
    prefix_errors,
    read_input_images,
    read_shared_images,
    read_targets,
)
from dtcnn.studies.sweeps.templates import SweepTemplate, get_label, load_template
from dtcnn.text_files import AnyPath, read_toml
from dtcnn.theory.quantised_design import quantise_design


class TemplateVariant(NamedTuple):
    """A template with those settings of a point that change its float model, apart from eta."""

    template_index: int
    coefficients: tuple[Fraction, ...]
    """One value for each of `SweepGrid.coefficient_axes`."""
    cell_model: CellModel | None
    steps: int | None


@dataclass(frozen=True)
class SweepPoint:
    """One combination of a template, an image and settings."""

    variant: TemplateVariant
    image_index: int
    settings: dict[str, Any]
    """One value for each axis of the point's case, and the `seed` of stochastic rounding."""
    row: ResultRow
    """The columns that are known before evaluation."""

    def to_failed_row(self, reason: str) -> ResultRow:
        """Return a row with status `failed` and the message `reason`."""
        return self.row._replace(message=reason)


@dataclass(frozen=True, eq=False)
class SweepGrid:
    """All the data that a worker needs to evaluate any point.

    Random templates and images are indexed after the named ones, and generated on demand.
    """

    study: Study
    templates: dict[str, SweepTemplate]
    images: dict[str, Image]
    shared_images: dict[ImagePlane, Image]
    """The second, bias and mask images that the study gives."""
    targets: tuple[Image, ...]
    """None, one for all images, or one for each."""
    input_paths: tuple[Path, ...] = ()
    """The files that were read, which no output may replace."""
    format: int = MANIFEST_FORMAT
    """The format of the manifest, which selects the rule of the stall test."""

    @staticmethod
    def from_study(source: Study | AnyPath, manifest: SweepManifest | None = None) -> SweepGrid:
        """Read the study `source`. Templates that `manifest` holds get its stored defaults."""
        if isinstance(source, Study):
            return _read_grid(source, Path(), manifest)
        path = Path(source)
        keys = {"name": path.stem[:200]} | read_toml(path)
        with prefix_errors(str(path)):
            grid = _read_grid(Study(**keys), path.parent, manifest)
        return replace(grid, input_paths=(path, *grid.input_paths))

    @cached_property
    def designs(self) -> dict[str, Design | Program]:
        return {label: template.design for label, template in self.templates.items()}

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.study.compute_shape(len(self.designs), len(self.images))

    @property
    def point_count(self) -> int:
        return math.prod(self.shape)

    @property
    def has_costs(self) -> bool:
        """Whether points get cost estimates. The recorded points of formats 1 and 2 have none."""
        return self.format > 2

    @cached_property
    def coefficient_axes(self) -> list[CoefficientAxis]:
        return list(self.study.coefficient_axes.values())

    @cached_property
    def _case_axes(self) -> list[AxisValues]:
        return self.study.case_axes

    @cached_property
    def _named_designs(self) -> list[tuple[str, Design | Program]]:
        return list(self.designs.items())

    @cached_property
    def _image_labels(self) -> list[str]:
        return list(self.images)

    def get_design(self, template_index: int) -> Design | Program:
        """Return the design or program of a named or random template."""
        if template_index < len(self.designs):
            return self._named_designs[template_index][1]
        assert self.study.random_templates
        sample_number = template_index - len(self.designs) + 1
        return self.study.random_templates.generate(self.study.seed, sample_number)

    def get_defaults(self, template_index: int, task_path: str) -> TemplateDefaults:
        """Return the defaults of one task of a named or random template."""
        if template_index < len(self.designs):
            return self.templates[self._named_designs[template_index][0]].defaults[task_path]
        return CONSTANT_DEFAULTS

    def get_image(self, image_index: int) -> Image:
        """Return a named or random image."""
        if image_index < len(self.images):
            return self.images[self._image_labels[image_index]]
        assert self.study.random_images
        sample_number = image_index - len(self.images) + 1
        return self.study.random_images.generate(self.study.seed, sample_number)

    def get_target(self, image_index: int) -> Image | None:
        """Return the expected output for an image, if the study has targets."""
        return self.targets[image_index % len(self.targets)] if self.targets else None

    def create_inputs(self, planes: Iterable[ImagePlane], image: Image) -> FrameInputs:
        """Return `image`, together with the study's image of each other of `planes`."""
        return FrameInputs({**self.shared_images, "input": image}).select_planes(planes)

    def get_point(self, index: int) -> SweepPoint:
        """Return the point at the zero-based `index`, in row-major order over `shape`."""
        study = self.study
        template_index, image_index, *value_indices, setting_index = _unravel(index, self.shape)
        coefficients = {
            axis.label: axis.values[value_index]
            for axis, value_index in zip(self.coefficient_axes, value_indices, strict=True)
        }
        settings = self._get_settings(setting_index)
        if template_index < len(self.designs):
            template_label, design = self._named_designs[template_index]
            tasks = [(task.fixed, task.cell_model) for task in list_designs(design).values()]
        else:
            template_label = f"random {template_index - len(self.designs) + 1}"
            tasks = [(RANDOM_FIXED, "chua-yang")]
        if image_index < len(self.images):
            image_label = self._image_labels[image_index]
        else:
            image_label = f"random {image_index - len(self.images) + 1}"
        columns = _combine_formats(
            [
                resolve_formats(fixed, settings)
                | {"cell_model": settings.get("cell_model", cell_model)}
                for fixed, cell_model in tasks
            ]
        )
        del columns["seed"]
        if "stochastic" in columns["rounding"]:
            settings["seed"] = derive_rounding_seed(study.seed, index + 1)
        row = ResultRow(
            point=index + 1,
            template=template_label,
            image=image_label,
            eta=float(settings["eta"]) if "eta" in settings else None,
            eta_ratio=float(settings["eta_ratio"]) if "eta_ratio" in settings else None,
            requested_steps=settings.get("steps"),
            rounding_seed=settings.get("seed"),
            coefficients={label: float(value) for label, value in coefficients.items()} or None,
            **columns,
        )
        variant = TemplateVariant(
            template_index,
            tuple(coefficients.values()),
            settings.get("cell_model"),
            settings.get("steps"),
        )
        return SweepPoint(variant, image_index, settings, row)

    def _get_settings(self, setting_index: int) -> dict[str, Any]:
        """Return one combination of axis values. The cases are indexed one after another."""
        for axes in self._case_axes:
            if setting_index < count_combinations(axes):
                indices = _unravel(setting_index, [len(values) for values in axes.values()])
                return {key: axes[key][index] for key, index in zip(axes, indices, strict=True)}
            setting_index -= count_combinations(axes)
        raise IndexError(f"setting_index is {setting_index} past the last case")

    def compute_identity(self) -> dict[str, Any]:
        """Return every input that determines the results, as JSON values.

        A sweep resumes only in a directory whose manifest has the same identity.
        """
        study = self.study
        keys: dict[str, Any] = {
            "templates": [[label, template.text] for label, template in self.templates.items()],
            "images": [[label, _hash_image(image)] for label, image in self.images.items()],
        }
        for plane, image in self.shared_images.items():
            keys[get_plane_names(plane).parameter] = _hash_image(image)
        keys["targets"] = [_hash_image(target) for target in self.targets]
        random_keys = ("seed", "random_templates", "random_images")
        for key in (*random_keys, "max_steps", "reference_eta", *study.stated_axes):
            keys[key] = _to_json_value(getattr(study, key))
        if len(study.steps) == 1:
            # Manifests of formats 1 and 2 store an integer.
            keys["steps"] = study.steps[0]
        if self.has_costs or "device" in study.stated_keys:
            keys["device"] = study.device
        keys["hardware"] = _to_json_value(dict(sorted(study.hardware.stated_keys.items()))) or None
        keys["coefficient"] = _to_json_value(tuple(self.coefficient_axes))
        keys["case"] = [_to_json_value(case.stated_axes) for case in study.cases]
        return {key: value for key, value in keys.items() if value not in (None, [])}

    def create_manifest(self) -> SweepManifest:
        """Return the manifest from which this sweep can be resumed."""
        defaults = {
            format_defaults_key(label, path): task_defaults
            for label, template in self.templates.items()
            for path, task_defaults in template.defaults.items()
        }
        return SweepManifest(self.format, self.compute_identity(), defaults)


def resolve_formats(fixed: Fixed, settings: dict[str, Any]) -> dict[str, Any]:
    """Return a point's `[fixed]` keys, without validating their combination."""
    formats: dict[str, Any] = {key: settings.get(key, value) for key, value in fixed}
    frac_bits = formats["frac_bits"]
    if formats["coef_digits"] == UNLIMITED_DIGITS:
        formats["coef_digits"] = None
    if "integer_bits" in settings:
        formats["state_bits"] = frac_bits + settings["integer_bits"]
    elif fixed.state_bits and "state_bits" not in settings:
        # Keep the design's integer bits when `frac_bits` changes.
        formats["state_bits"] = frac_bits + fixed.state_bits - fixed.frac_bits
    if formats["state_bits"]:
        formats["integer_bits"] = formats["state_bits"] - frac_bits
    return {key: frac_bits if value == "frac_bits" else value for key, value in formats.items()}


def _combine_formats(task_formats: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the longest of each word length, and the distinct names of each mode."""
    combined = {}
    for key in {key for formats in task_formats for key in formats}:
        values = [formats[key] for formats in task_formats if formats.get(key) is not None]
        is_mode = any(isinstance(value, str) for value in values)
        combined[key] = ", ".join(dict.fromkeys(values)) if is_mode else max(values, default=None)
    return combined


def _unravel(index: int, shape: Sequence[int]) -> list[int]:
    """Return the row-major coordinates of `index`. Unlike NumPy's, `shape` may be empty."""
    coordinates = []
    for length in reversed(shape):
        index, coordinate = divmod(index, length)
        coordinates.append(coordinate)
    return coordinates[::-1]


def _read_grid(study: Study, directory: Path, manifest: SweepManifest | None) -> SweepGrid:
    templates: dict[str, SweepTemplate] = {}
    for position, source in enumerate(study.templates, 1):
        with prefix_errors(f"templates[{position}]"):
            add_unique(
                templates, get_label(source), load_template(source, directory, study, manifest)
            )
    designs = [template.design for template in templates.values()]
    images = read_input_images(study, directory, len(designs))
    on_pixels = study.random_images is not None or any(map(is_pixels, images.values()))
    for position, template in enumerate(templates.values(), 1):
        if not template.is_stored:
            with prefix_errors(f"templates[{position}]"):
                _validate_template(template.design, study, on_pixels=on_pixels)
    if study.random_templates:
        with prefix_errors("random_templates"):
            _validate_template(study.random_templates.generate(study.seed, 1), study)
    template_paths = [path for template in templates.values() for path in template.input_paths]
    return SweepGrid(
        study,
        templates,
        images,
        read_shared_images(study, directory, designs, images),
        read_targets(study, directory, images),
        (*template_paths, *list_image_files(study, directory)),
        manifest.format if manifest else MANIFEST_FORMAT,
    )


def _validate_template(source: Design | Program, study: Study, *, on_pixels: bool = True) -> None:
    """Raise `InputError` if `source` lacks a swept coefficient, or a key that its runs need."""
    designs = list_designs(source)
    for key, axis in study.coefficient_axes.items():
        with prefix_errors(key):
            axis.validate_location(designs)
    # A non-zero z makes `positive` required, and large taps `initial`.
    extreme_values = [(axis, max(axis.values, key=abs)) for axis in study.coefficient_axes.values()]
    for design in apply_coefficients(designs, extreme_values).values():
        with prefix_errors("hardware"):
            study.override_hardware(design.hardware)
        for cell_model in study.list_values("cell_model") or [design.cell_model]:
            quantise_design(design.replace(cell_model=cell_model)).require_runnable(
                on_pixels=on_pixels or isinstance(source, Program)
            )


def _hash_image(image: Image) -> str:
    digest = hashlib.sha256(np.ascontiguousarray(image).data).hexdigest()
    return f"{image.shape[1]}x{image.shape[0]} {image.dtype} sha256:{digest}"


def _to_json_value(value: Any) -> Any:
    if isinstance(value, ConfigModel | dict):
        return {key: _to_json_value(field_value) for key, field_value in dict(value).items()}
    if isinstance(value, tuple):
        return list(map(_to_json_value, value))
    return format_toml_value(value).strip('"') if isinstance(value, Fraction) else value
