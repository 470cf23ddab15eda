"""A study's named templates: loaded with the current defaults, or with a stored sweep's."""

import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from dtcnn.catalogue.entries import get_template_path
from dtcnn.errors import InputError
from dtcnn.io.design_reader import list_design_files, load, load_any
from dtcnn.io.design_writer import to_toml
from dtcnn.schema.config_model import translate_validation_errors
from dtcnn.schema.design import Design
from dtcnn.schema.entry_variants import apply_variant_eta
from dtcnn.schema.hardware import Hardware
from dtcnn.schema.program import Program, list_designs, parse_design_or_program, replace_designs
from dtcnn.studies.sweeps.defaults import DEFAULT_MAX_STEPS, TemplateDefaults
from dtcnn.studies.sweeps.manifest import MANIFEST_FORMAT, SweepManifest
from dtcnn.studies.sweeps.study import Study
from dtcnn.theory.quantised_design import quantise_design, require_step_count


@dataclass(frozen=True)
class SweepTemplate:
    design: Design | Program
    """With `defaults` applied."""
    defaults: Mapping[str, TemplateDefaults]
    """By task path, as in `list_designs`."""
    text: str
    """The TOML that identifies the design in the manifest."""
    is_stored: bool
    """Whether the manifest holds this design, which was then validated when the sweep started."""
    input_paths: tuple[Path, ...]
    name: str
    """The `name` of the design as it was loaded. `design` may have lost it."""


def get_label(source: Design | Program | str) -> str:
    """Return the name of an entry of `Study.templates` in the results."""
    return source if isinstance(source, str) else source.name


def load_template(
    source: Design | Program | str, directory: Path, study: Study, manifest: SweepManifest | None
) -> SweepTemplate:
    """Load an entry of `study.templates`, whose path is relative to `directory`.

    If `manifest` holds the same design, the result has the numbers that are stored there.
    """
    label = get_label(source)
    if manifest and (stored_text := manifest.get_design_text(label)):
        with translate_validation_errors():
            stored = parse_design_or_program(tomllib.loads(stored_text, parse_float=Decimal))
        defaults = {path: manifest.get_defaults(label, path) for path in list_designs(stored)}
        stored = _apply_defaults(stored, defaults)
        file_name = get_template_path(source) if isinstance(source, str) else None
        if manifest.format == 1 and file_name and isinstance(stored, Design):
            input_paths: tuple[Path, ...] = (directory / file_name,)
            name = input_paths[0].stem
            is_same = input_paths[0].is_file() and _matches_template_file(label, directory, stored)
        else:
            design, input_paths = _load_design(source, directory)
            name = design.name
            if manifest.format == 1 and isinstance(design, Design) and isinstance(stored, Design):
                design = _remove_time_model(design, stored)
                if design.eta != stored.eta:
                    design = apply_variant_eta(design)
            is_same = list_designs(design).keys() == defaults.keys() and (
                _format_design(_apply_defaults(design, defaults), manifest.format)
                == _format_design(stored, manifest.format)
            )
        if is_same:
            return SweepTemplate(stored, defaults, stored_text, True, input_paths, name)
    design, input_paths = _load_design(source, directory)
    if study.max_steps is None and not all("steps" in axes for axes in study.case_axes):
        for task_design in list_designs(design).values():
            require_step_count(task_design)
    defaults = {path: _resolve_defaults(task, study) for path, task in list_designs(design).items()}
    design = _apply_defaults(design, defaults)
    text = _format_design(design, manifest.format if manifest else MANIFEST_FORMAT)
    return SweepTemplate(design, defaults, text, False, input_paths, design.name)


def _apply_defaults(
    source: Design | Program, defaults: Mapping[str, TemplateDefaults]
) -> Design | Program:
    designs = {path: defaults[path].apply(design) for path, design in list_designs(source).items()}
    return replace_designs(source, designs)


def _resolve_defaults(design: Design, study: Study) -> TemplateDefaults:
    """Return the current defaults of `design`, for the points of `study`."""
    design_keys: dict[str, Any] = {
        "tolerance": str(design.tolerance),
        "tolerance_cells": str(design.tolerance_cells),
        "max_steps": DEFAULT_MAX_STEPS,
    }
    fixed = design.fixed
    # A derived frac_bits must fit the smallest swept state_bits, as if the design set it.
    for state_bits in sorted(study.list_values("state_bits")):
        with suppress(InputError):
            fixed = design.replace(fixed={"state_bits": state_bits}).fixed
            break
    defaults = TemplateDefaults(
        {key: value for key, value in design_keys.items() if design.stated_keys.get(key) is None},
        {
            key: value
            for key, value in fixed
            if key not in {*design.fixed.stated_keys, "state_bits"}
        },
        etas={},
    )
    if design.eta or all(axes.keys() & {"eta", "eta_ratio"} for axes in study.case_axes):
        return defaults
    return replace(defaults, etas=_resolve_etas(defaults.apply(design), study))


def _resolve_etas(design: Design, study: Study) -> dict[str, str]:
    word_lengths = [design.fixed.coef_frac_bits]
    for axes in study.case_axes:
        for bits in axes.get("coef_frac_bits", ()):
            is_linked = bits == "frac_bits"
            word_lengths += axes.get("frac_bits", [design.fixed.frac_bits]) if is_linked else [bits]
    etas = {
        bits: quantise_design(design.replace(fixed={"coef_frac_bits": bits})).eta
        for bits in word_lengths
    }
    return {str(bits): str(eta) for bits, eta in etas.items() if eta}


def _load_design(
    source: Design | Program | str, directory: Path
) -> tuple[Design | Program, tuple[Path, ...]]:
    if not isinstance(source, str):
        return source, ()
    return load_any(source, directory), tuple(list_design_files(source, directory))


def _format_design(source: Design | Program, manifest_format: int) -> str:
    """Return the TOML of `source`, without the keys that change no column in that format."""
    return to_toml(_remove_unused_keys(source, keep_hardware=manifest_format > 2))


def _remove_unused_keys(source: Design | Program, *, keep_hardware: bool) -> Design | Program:
    hardware = source.hardware if keep_hardware else Hardware()
    if isinstance(source, Design):
        return source.replace(name="design", hardware=hardware, reduce=None, certify=True)
    tasks = [
        task.replace(design=_remove_unused_keys(task.design, keep_hardware=keep_hardware))
        for task in source.tasks
    ]
    return Program(name="program", hardware=hardware, tasks=tasks)


def _remove_time_model(design: Design, stored: Design) -> Design:
    """Return `design` as format 1 stored it: without `time`, or the eta that `time` implies."""
    is_eta_implied = design.time == "discrete" and design.eta == 1 and stored.eta is None
    return design.replace(time=None, eta=None if is_eta_implied else design.eta)


def _matches_template_file(reference: str, directory: Path, stored: Design) -> bool:
    """Return whether a template file can be the one that format 1 stored as `stored`.

    The parsers of that time ignored the settings that they did not understand. Today those are
    either applied or rejected, and neither is evidence that the file has changed.
    """
    try:
        (layer,) = load(reference, directory).equations
    except InputError:
        return True
    (stored_layer,) = stored.equations
    return (
        layer.terms == stored_layer.terms
        and stored_layer.initial in (None, layer.initial)
        and stored_layer.boundary in (0, layer.boundary)
    )
