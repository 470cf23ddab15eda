"""`study.json`: the identity of a sweep's study, and the defaults that it uses."""

import json
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from dtcnn.errors import InputError, OverwriteError
from dtcnn.studies.sweeps.defaults import CONSTANT_DEFAULTS, TemplateDefaults
from dtcnn.studies.sweeps.rows import ResultRow

MANIFEST_FORMAT = 3
"""Format 1 has no `defaults`, and its stall test counts wrong cells against all cells.

Formats 1 and 2 store designs without `[hardware]`, and their points have no cost.
"""
MANIFEST_FILE_NAME = "study.json"


def format_defaults_key(label: str, task_path: str) -> str:
    """Return the key of a task's defaults. The path of a single design is empty."""
    return f"{label}: task {task_path}" if task_path else label


@dataclass(frozen=True)
class SweepManifest:
    format: int
    identity: Mapping[str, Any]
    """See `SweepGrid.compute_identity`."""
    defaults: Mapping[str, TemplateDefaults]
    """By `format_defaults_key`."""

    def get_design_text(self, label: str) -> str | None:
        """Return the stored TOML of the template `label`, if there is one."""
        return dict[str, str](self.identity.get("templates", ())).get(label)

    def get_defaults(self, label: str, task_path: str) -> TemplateDefaults:
        """Return the stored defaults of one task of the template `label`."""
        return self.defaults.get(format_defaults_key(label, task_path), CONSTANT_DEFAULTS)

    def to_json(self) -> str:
        """Return the text of `study.json`."""
        defaults = {label: asdict(values) for label, values in self.defaults.items()}
        content = {"format": self.format, "study": self.identity, "defaults": defaults}
        return json.dumps(content | {"columns": ResultRow._fields}, indent=1)


def read_manifest(directory: Path) -> SweepManifest:
    """Read the manifest in `directory`. Raises `OverwriteError` if the file is not a manifest."""
    path = directory / MANIFEST_FILE_NAME
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > MANIFEST_FORMAT:
            raise InputError(
                f"{directory} holds results in format {content['format']}, but this version"
                f" supports formats up to {MANIFEST_FORMAT}; upgrade dtcnn"
            )
        stored = content["defaults"] if content["format"] > 1 else {}
        defaults = {label: TemplateDefaults(**values) for label, values in dict(stored).items()}
        manifest = SweepManifest(content["format"], dict(content["study"]), defaults)
        for _, text in manifest.identity.get("templates", ()):
            tomllib.loads(text)
    except ValueError, TypeError, LookupError:
        raise OverwriteError(f"{path} is damaged, or is not a sweep manifest") from None
    return manifest
