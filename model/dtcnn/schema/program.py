"""The schema of a program: a sequence of tasks that read its images or earlier outputs."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Final, Literal, Self

from pydantic import Field, PlainValidator, ValidationInfo, field_validator, model_validator

from dtcnn.errors import InputError
from dtcnn.ir.planes import FrameInputs, ImagePlane, get_plane_names, sort_image_planes
from dtcnn.limits import MAX_FLAT_TASKS, MAX_PROGRAM_DEPTH, MAX_REPEATS, MAX_TASKS
from dtcnn.messages import format_value, suggest_name
from dtcnn.schema.config_model import ConfigModel, StrictInt
from dtcnn.schema.design import Design, Document, Layer
from dtcnn.schema.hardware import Hardware

INPUT: Final = "input"
"""The name by which a task reads the program's own input."""
STREAM_KEYS = (
    *("width", "height", "lanes", "ports", "tlast", "runtime_size"),
    *("pixel_bits", "pixel_format", "bus", "timing"),
)
"""The `[hardware]` keys that every core of a pipeline shares."""
SOURCE_KEYS: Mapping[ImagePlane, str] = {
    "second-image": "second_image",
    "bias": "bias_image",
    "mask": "mask_image",
}
"""The key of a task that names the source of each plane other than the input."""
UNTIL_UNCHANGED: Final = "until-unchanged"
DEFAULT_MAX_REPEATS = 100_000


def join_task_path(parent_path: str, name: str) -> str:
    """Return the path of the task `name` in the program at `parent_path`, which may be empty."""
    return f"{parent_path}/{name}" if parent_path else name


def _parse_repeat(value: Any) -> Any:
    if value != UNTIL_UNCHANGED and not (type(value) is int and 1 <= value <= MAX_REPEATS):
        raise ValueError(
            f'should be an integer from 1 to {MAX_REPEATS:,} or "{UNTIL_UNCHANGED}",'
            f" not {format_value(value)}"
        )
    return value


def parse_design_or_program(value: Any) -> Design | Program:
    """Return `value` if it is a `Design` or a `Program`, and otherwise validate it as keys."""
    if isinstance(value, Design | Program):
        return value
    is_program = isinstance(value, dict) and not value.keys().isdisjoint(("task", "tasks"))
    return (Program if is_program else Design).model_validate(value)


class Task(ConfigModel):
    """A `[[task]]` table: a design or a program, the images that it reads, and its repetition.

    A source is the name of an earlier task, or of a plane for the program's own image of it.
    """

    name: str = Field(min_length=1, max_length=200)
    design: Annotated[Design | Program, PlainValidator(parse_design_or_program)]
    image: str = ""
    """The source of the input. `Program` defaults it to the previous task, or `INPUT`."""
    second_image: str | None = None
    bias_image: str | None = None
    mask_image: str | None = None
    repeat: Annotated[int | Literal["until-unchanged"], PlainValidator(_parse_repeat)] = 1
    """The number of rounds. Each takes the last result as its input; other images do not change."""
    max_repeats: StrictInt | None = Field(None, ge=1, le=MAX_REPEATS)
    """The round limit of `UNTIL_UNCHANGED`. None means `DEFAULT_MAX_REPEATS`."""

    @property
    def plane_sources(self) -> FrameInputs[str]:
        """The source of each image that this task reads."""
        other_sources = {plane: getattr(self, key) for plane, key in SOURCE_KEYS.items()}
        return FrameInputs({"input": self.image, **other_sources})

    @model_validator(mode="after")
    def _validate_sources(self) -> Self:
        required_planes = self.design.image_planes
        for plane, key in SOURCE_KEYS.items():
            reader = get_plane_names(plane).design_key
            if plane in required_planes and plane not in self.plane_sources:
                raise ValueError(
                    f'a layer has {reader}; set {key} to a task, "{INPUT}" or "{plane}"'
                )
            if plane in self.plane_sources and plane not in required_planes:
                raise ValueError(f"{key} is not used, since nothing in the task reads that image")
        return self

    @model_validator(mode="after")
    def _validate_max_repeats(self) -> Self:
        if self.max_repeats is not None and self.repeat != UNTIL_UNCHANGED:
            raise ValueError(f'max_repeats applies only with repeat = "{UNTIL_UNCHANGED}"')
        return self


class Program(Document):
    """A sequence of tasks that exchange 8-bit pixels. The last task's output is the result."""

    hardware: Hardware = Field(default_factory=Hardware)
    """`STREAM_KEYS`, and defaults for other keys. Each task's design holds the merged table."""
    tasks: tuple[Task, ...] = Field(validation_alias="task")

    @property
    def image_planes(self) -> tuple[ImagePlane, ...]:
        """The images that a frame must supply: those that a task reads by their plane's name."""
        sources = {source for task in self.tasks for source in task.plane_sources.values()}
        sources -= {task.name for task in self.tasks}
        return sort_image_planes([plane for plane in SOURCE_KEYS if plane in sources])

    @property
    def depth(self) -> int:
        """The number of levels of nested programs, including this one."""
        nested = (task.design for task in self.tasks if isinstance(task.design, Program))
        return 1 + max((program.depth for program in nested), default=0)

    @property
    def designs(self) -> dict[str, Design]:
        """The design of each task that is not a program, by path, in order of execution."""
        return {path: design for path, design in self._iter_tasks() if isinstance(design, Design)}

    def replace_designs(self, designs: Mapping[str, Design], parent_path: str = "") -> Self:
        """Return a copy with `designs`, by path. Their `[hardware]` tables are kept as they are."""
        tasks = []
        for task in self.tasks:
            path = join_task_path(parent_path, task.name)
            design = (
                task.design.replace_designs(designs, path)
                if isinstance(task.design, Program)
                else designs.get(path, task.design)
            )
            tasks.append(task.replace(design=design))
        return self.model_copy(update={"tasks": tuple(tasks)})

    def _iter_tasks(self, parent_path: str = "") -> Iterator[tuple[str, Design | Program]]:
        for task in self.tasks:
            path = join_task_path(parent_path, task.name)
            yield path, task.design
            if isinstance(task.design, Program):
                yield from task.design._iter_tasks(path)

    @classmethod
    def suggest_key(cls, unknown_key: str) -> str:
        if unknown_key in Hardware.get_file_keys():
            return "it belongs under [hardware]"
        if unknown_key in (*Task.get_file_keys(), *Design.get_file_keys(), *Layer.get_file_keys()):
            return "in a program it belongs under a [[task]]"
        return super().suggest_key(unknown_key)

    @field_validator("hardware")
    @classmethod
    def _validate_ports(cls, hardware: Hardware) -> Hardware:
        if hardware.ports != "pixels":
            raise ValueError('tasks pass pixels, so ports should be "pixels"')
        return hardware

    @field_validator("tasks", mode="before")
    @classmethod
    def _validate_task_list(cls, tasks: Any) -> Any:
        return cls.validate_table_array(tasks, "task", MAX_TASKS)

    @field_validator("tasks")
    @classmethod
    def _connect_tasks(cls, tasks: tuple[Task, ...], info: ValidationInfo) -> tuple[Task, ...]:
        program_hardware = info.data.get("hardware", Hardware())
        # A task that has the name of a plane hides the program's image of that plane.
        planes = [plane for plane in SOURCE_KEYS if all(task.name != plane for task in tasks)]
        names = [str(INPUT)]
        read_names: set[str] = set()
        connected_tasks = []
        for task in tasks:
            if task.name in names:
                raise ValueError(f"name {task.name!r} is already in use; task names must be unique")
            design = task.design.replace(
                hardware=_merge_hardware(program_hardware, task.design.hardware)
            )
            connected_tasks.append(task.replace(design=design, image=task.image or names[-1]))
            for source in connected_tasks[-1].plane_sources.values():
                if source not in (*names, *planes):
                    raise ValueError(
                        f"{task.name!r} reads {source!r}, which is not an earlier task;"
                        f" {suggest_name(source, [*names, *planes])}"
                    )
                read_names.add(source)
            names.append(task.name)
        for name in names[1:-1]:
            if name not in read_names:
                raise ValueError(f"no later task reads {name!r}; use it or remove it")
        return tuple(connected_tasks)

    @model_validator(mode="after")
    def _validate_nesting(self) -> Self:
        check_program_size(self.depth, len(self.designs))
        path, count = Counter(path for path, _ in self._iter_tasks()).most_common(1)[0]
        if count > 1:
            raise ValueError(f"two tasks have the path {path!r}; rename one")
        return self


def list_designs(source: Design | Program) -> dict[str, Design]:
    """Return `Program.designs`, where a single design is one task with the empty path."""
    return source.designs if isinstance(source, Program) else {"": source}


def replace_designs(source: Design | Program, designs: Mapping[str, Design]) -> Design | Program:
    """Return `source` with `designs`, whose keys are those of `list_designs`."""
    return source.replace_designs(designs) if isinstance(source, Program) else designs[""]


def check_program_size(depth: int, design_count: int) -> None:
    """Raise `InputError` if the nesting `depth` or the `design_count` is past its limit."""
    if depth > MAX_PROGRAM_DEPTH:
        raise InputError(f"programs may be nested at most {MAX_PROGRAM_DEPTH} deep")
    if design_count > MAX_FLAT_TASKS:
        raise InputError(
            f"a program may have at most {MAX_FLAT_TASKS} tasks, counting those of nested programs"
        )


def _merge_hardware(program_hardware: Hardware, task_hardware: Hardware) -> Hardware:
    return Hardware(
        **program_hardware.stated_keys
        | task_hardware.stated_keys
        | {key: getattr(program_hardware, key) for key in STREAM_KEYS}
    )
