"""The random processor of a seed, and the random program that it loads."""

import random
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, get_args

from dtcnn.fixed_point.rounding import Overflow, Rounding
from dtcnn.ir.equation import CellModel
from dtcnn.ir.planes import ImagePlane
from dtcnn.limits import MAX_IMAGES
from dtcnn.schema.design import Design
from dtcnn.schema.program import SOURCE_KEYS, UNTIL_UNCHANGED, Program, Task
from dtcnn_rtl.processor.compiler import compile_program
from dtcnn_sim.campaign.designs import draw_comparison_formats, lower_step_size
from dtcnn_sim.campaign.layers import LayerGenerator

_PROCESSOR_PROBABILITY = 0.15
_MAX_NESTING_DEPTH = 2
_MAX_STEPS = 5


def is_processor_seed(seed: int) -> bool:
    """Return whether the campaign draws a processor for `seed`."""
    return random.Random(f"program {seed}").random() < _PROCESSOR_PROBABILITY


def create_random_processor(seed: int) -> tuple[Design, Program]:
    """Return the design of a small processor, and a program that fits it."""
    rng = random.Random(seed)
    has_energy = rng.random() < 0.5
    frac_bits = rng.randint(2, 10)
    fixed = {
        "frac_bits": frac_bits,
        "coef_frac_bits": rng.randint(1, 8),
        "eta_frac_bits": 8,
        "state_bits": rng.choice([None, frac_bits + rng.randint(2, 5)]),
        "rounding": "toward-zero" if has_energy else rng.choice(get_args(Rounding)),
        "overflow": "saturate" if has_energy else rng.choice(get_args(Overflow)),
        **draw_comparison_formats(random.Random(f"arithmetic {seed}"), has_energy),
    }
    cell_model: CellModel = rng.choice(["chua-yang", *get_args(CellModel)])
    generator = _ProgramGenerator(rng, fixed, cell_model, has_energy and cell_model != "sign")
    program = generator.draw_program(depth=1).replace(name=f"program{seed}")
    lanes = rng.choice([1, 1, 2])
    min_ports = 1 + get_args(ImagePlane).index(program.image_planes[-1])
    hardware = {
        "core": "processor",
        "width": lanes * rng.randint(3, 5),
        "height": rng.randint(2, 5),
        "stages": rng.randint(1, 4 - lanes),
        "lanes": lanes,
        "images": MAX_IMAGES,
        "input_images": rng.randint(min_ports, 4),
        "memory": rng.choice(["on-chip", "on-chip", "axi"]),
        "tlast": rng.choice(["line", "line", "frame"]),
        "runtime_size": rng.random() < 0.25,
        "dsp_products": rng.choice([None, None, rng.randint(0, 9)]),
    }
    core = generator.draw_design().replace(name=f"campaign{seed}", hardware=hardware)
    # With no spare capacity, a fault at the last image or the last instruction shows.
    compiled = [compile_program(core, source) for source in (program, core)]
    capacities = {
        "images": max(core.hardware.input_images, *(item.image_count for item in compiled)),
        "instructions": max(len(item.instructions) for item in compiled),
    }
    return core.replace(hardware=capacities), program


@dataclass(frozen=True)
class _ProgramGenerator:
    """Draws tasks with the core's `fixed` table and `cell_model`, so that none is rejected."""

    rng: random.Random
    fixed: dict[str, Any]
    cell_model: CellModel
    has_energy: bool

    def draw_program(self, depth: int) -> Program:
        """Return up to three tasks. `depth` is the nesting level, from 1."""
        rng = self.rng
        tasks: list[Task] = []
        for number in range(1, rng.randint(1, 4 - depth) + 1):
            is_nested = depth < _MAX_NESTING_DEPTH and rng.random() < 0.3
            design = self.draw_program(depth + 1) if is_nested else self.draw_design(is_task=True)
            names = ["input", *(task.name for task in tasks)]
            other_planes = design.image_planes[1:]
            sources = {SOURCE_KEYS[plane]: rng.choice([plane, *names]) for plane in other_planes}
            # Some task must read each result.
            image = rng.choice(names) if names[-1] in sources.values() else names[-1]
            repeat = rng.choice([1, 1, 1, 2, 3, UNTIL_UNCHANGED, UNTIL_UNCHANGED])
            keys = {"name": f"task{number}", "design": design, "image": image, "repeat": repeat}
            if repeat == UNTIL_UNCHANGED:
                keys["max_repeats"] = rng.randint(1, 4)
            tasks.append(Task.model_validate(keys | sources))
        return Program.model_validate({"tasks": tasks})

    def draw_design(self, *, is_task: bool = False) -> Design:
        """Return one 3 x 3 layer. Only a task reads other images than the input."""
        rng = self.rng
        coef_frac_bits = self.fixed["coef_frac_bits"]
        layer = LayerGenerator(
            rng, coef_frac_bits, 9, 1, self.has_energy, is_engine=False
        ).draw_standard_layer()
        if isinstance(layer["boundary"], str):
            layer["boundary"] = "zero-flux"
        if is_task:
            scale = 1 << coef_frac_bits
            layer["mask"] = rng.random() < 0.25
            layer["terms"] = [
                {"source": plane, "taps": Fraction(rng.randint(1, 2 * scale), sign * scale)}
                for plane, sign in (("second-image", rng.choice([1, -1])), ("bias", -1))
                if rng.random() < 0.25
            ]
        elif layer["initial"] == "second-image":
            layer["initial"] = "input"
        design = Design(
            positive=rng.choice(["white", "black"]),
            input=rng.choice(["grey", "grey", "binary"]),
            cell_model=self.cell_model,
            eta=rng.choice([1, 1, Fraction(rng.randint(1, 8), 8)]),
            certify=self.has_energy,
            layers=[layer],
            fixed=self.fixed,
            **{rng.choice(["steps", "steps", "max_steps"]): rng.randint(1, _MAX_STEPS)},
        )
        return lower_step_size(design) if self.has_energy else design
