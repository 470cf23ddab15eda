"""Read and validate the input, target, second, bias and mask images of a study."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dtcnn.errors import InputError
from dtcnn.fixed_point.pixels import Image
from dtcnn.io.images import list_image_paths, read_image
from dtcnn.ir.planes import ImagePlane, get_plane_names
from dtcnn.limits import MAX_CELLS
from dtcnn.schema.design import Design
from dtcnn.schema.program import SOURCE_KEYS, Program
from dtcnn.studies.sweeps.study import Study


@contextmanager
def prefix_errors(key: str) -> Iterator[None]:
    """Start the message of an `InputError` with `key`."""
    try:
        yield
    except InputError as error:
        raise InputError(t"{key}: {error}") from None


def add_unique(entries: dict[str, Any], label: str, value: object) -> None:
    """Add `value` to `entries`, unless `label` is there or is that of a random sample."""
    if label in entries or re.fullmatch(r"random \d+", label):
        raise InputError(f"the name {label!r} is already used or reserved; names must be unique")
    entries[label] = value


def read_input_images(study: Study, directory: Path, template_count: int) -> dict[str, Image]:
    """Return `study.images` by label. Paths are relative to `directory`."""
    sources: dict[str, tuple[str, Path | Image]] = {}
    for key, label, source in _expand_sources("images", study.images, directory):
        with prefix_errors(key):
            add_unique(sources, label, (key, source))
    try:
        # Check the point limit again, now that the image directories are expanded.
        study.compute_shape(template_count, len(sources))
    except ValueError as error:
        raise InputError(str(error)) from None
    return dict(zip(sources, _read_sources(list(sources.values())), strict=True))


def read_targets(study: Study, directory: Path, images: dict[str, Image]) -> tuple[Image, ...]:
    """Return `study.targets`: none, one for all inputs, or one for each of `images`."""
    entries = list(_expand_sources("targets", study.targets, directory))
    if len(entries) > 1 and (study.random_images or len(entries) != len(images)):
        expected = "" if study.random_images else f", or one for each of the {len(images)} inputs"
        raise InputError(f"targets: should be one image for all{expected}, not {len(entries)}")
    targets = _read_sources([(key, source) for key, _, source in entries])
    shapes = list(_list_input_shapes(study, images).items())
    for index, ((key, _, _), target) in enumerate(zip(entries, targets, strict=True)):
        _validate_size(key, target, dict(shapes if len(targets) == 1 else [shapes[index]]))
    return tuple(targets)


def read_shared_images(
    study: Study, directory: Path, designs: list[Design | Program], images: dict[str, Image]
) -> dict[ImagePlane, Image]:
    """Return the images of `initial`, `bias` and `mask`: exactly those that `designs` read."""
    shared_images = {}
    for plane in SOURCE_KEYS:
        key, design_key = get_plane_names(plane)
        source = getattr(study, key)
        readers = [
            position for position, design in enumerate(designs, 1) if plane in design.image_planes
        ]
        with prefix_errors(key):
            if source is None and readers:
                raise InputError(f"this key is required by templates[{readers[0]}]")
            if source is not None and not readers:
                raise InputError(f"no template has {design_key}")
            if source is not None:
                shared_images[plane] = (
                    read_image(directory / source) if isinstance(source, str) else source
                )
    for plane, image in shared_images.items():
        # A study that stores a wrongly sized second image has failed points, and must still open.
        if plane != "second-image":
            _validate_size(plane, image, _list_input_shapes(study, images))
    return shared_images


def list_image_files(study: Study, directory: Path) -> list[Path]:
    """Return every image file that `study` names."""
    sources = (*study.images, *study.targets, study.initial, study.bias, study.mask)
    return list_image_paths(directory / source for source in sources if isinstance(source, str))


def _expand_sources(
    list_key: str, sources: Sequence[Image | str], directory: Path
) -> Iterator[tuple[str, str, Path | Image]]:
    """Yield the key, the label and the file or array of each image, with directories expanded."""
    for position, source in enumerate(sources, 1):
        key = f"{list_key}[{position}]"
        if not isinstance(source, str):
            yield key, f"array {position}", source
            continue
        with prefix_errors(key):
            paths = list_image_paths([directory / source])
        for path in paths:
            is_named_file = path == directory / source
            yield key, source if is_named_file else f"{source.rstrip('/')}/{path.name}", path


def _read_sources(sources: list[tuple[str, Path | Image]]) -> list[Image]:
    images = []
    cell_count = 0
    for key, source in sources:
        with prefix_errors(key):
            images.append(read_image(source) if isinstance(source, Path) else source)
            if (cell_count := cell_count + images[-1].size) > MAX_CELLS:
                raise InputError(f"the images exceed the limit of {MAX_CELLS:,} pixels in total")
    return images


def _list_input_shapes(study: Study, images: dict[str, Image]) -> dict[str, tuple[int, ...]]:
    shapes = {label: image.shape for label, image in images.items()}
    if study.random_images:
        shapes["random_images"] = study.random_images.height, study.random_images.width
    return shapes


def _validate_size(key: str, image: Image, input_shapes: dict[str, tuple[int, ...]]) -> None:
    for label, (height, width) in input_shapes.items():
        if image.shape != (height, width):
            raise InputError(
                f"{key}: the image is {image.shape[1]} x {image.shape[0]}, and {label} is"
                f" {width} x {height}"
            )
