"""The validated constraints of `fit`."""

from dataclasses import dataclass

from dtcnn.progress import Progress
from dtcnn_boards.board import Board
from dtcnn_boards.devices import Device
from dtcnn_boards.display.configuration import Display
from dtcnn_boards.reservations import (
    Reservations,
)
from dtcnn_boards.synthesis.video_mode import VideoMode

USER_LOGIC = "user logic"
"""The key of the caller's own reservation."""


@dataclass(frozen=True)
class FitOptions:
    """The constraints of a search. None leaves a value unconstrained."""

    device: Device
    board: Board | None
    display: Display | None
    reserved: Reservations
    video_mode: VideoMode | None
    clock_mhz: float | None
    progress: Progress

    @property
    def measures_clock(self) -> bool:
        """Whether the assumed clock comes from routing a two-stage core."""
        return self.clock_mhz is None and self.device.family.router is not None
