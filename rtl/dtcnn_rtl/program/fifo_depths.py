"""Depths for the FIFOs between the cores of a program that rule out deadlock."""

from collections.abc import Sequence

from dtcnn.planning.memories import LUTRAM_DEPTH
from dtcnn.schema.flat_program import FlatProgram
from dtcnn_rtl.core import DesignCore

MIN_FIFO_DEPTH = LUTRAM_DEPTH


def compute_fifo_depths(program: FlatProgram, cores: Sequence[DesignCore]) -> list[tuple[int, ...]]:
    """Return the depth in beats of the FIFO at each input of each task.

    Each input of a join can hold all the beats in flight on the path to any other input.

    A deadlock is a cycle of waits: sources wait for a full FIFO at a join, which waits for another
    input, and so on back to a fork. Along that cycle the count of transferred beats falls by a
    FIFO's depth at each join, and rises by less on the way back, so the cycle cannot close. The
    cores are assumed to buffer nothing, since an engine accepts no input while it computes.
    """
    tasks = program.tasks
    path_beats = {str(plane): 0 for plane in program.image_planes}
    depths = []
    for index, (task, core) in enumerate(zip(tasks, cores, strict=True)):
        other_path_beats = (
            max((path_beats[other] for other in task.sources if other != name), default=0)
            for name in task.sources
        )
        depths.append(tuple(MIN_FIFO_DEPTH + beats for beats in other_path_beats))
        # No cycle of waits crosses a task that no stream bypasses.
        is_bypassed = any(
            name in path_beats for later_task in tasks[index + 1 :] for name in later_task.sources
        )
        longest_path = max(path_beats[name] for name in task.sources) + core.in_flight_beats
        path_beats[task.name] = longest_path if is_bypassed else 0
    return depths
