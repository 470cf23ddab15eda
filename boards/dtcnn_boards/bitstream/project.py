"""The sources and constraints of a board's top level, generated with amaranth-boards."""

from collections.abc import Mapping
from dataclasses import dataclass

from dtcnn.errors import InputError, Keyword
from dtcnn.ir.network import Size
from dtcnn.ir.planes import FrameInputs
from dtcnn.schema.design import Design
from dtcnn.schema.hardware import Hardware
from dtcnn.schema.program import Program, list_designs, replace_designs
from dtcnn.schema.video_timing import Raster
from dtcnn_boards.bitstream.clocking import BoardClock
from dtcnn_boards.bitstream.display_top import DisplayTop
from dtcnn_boards.bitstream.top import BoardTop
from dtcnn_boards.board import Board
from dtcnn_boards.devices import ECP5, GOWIN
from dtcnn_boards.display.configuration import Display
from dtcnn_boards.display.layout import constrain_to_display
from dtcnn_boards.synthesis.netlist import (
    CORE_MODULE,
    TOP_MODULE,
    Netlist,
    list_core_read_commands,
    synthesise_netlist,
)
from dtcnn_rtl import generate
from dtcnn_rtl.core import Core

# Vivado would otherwise write a bitstream that fails timing.
_VIVADO_TIMING_CHECK = (
    "if {[get_property SLACK [get_timing_paths]] < 0}"
    ' {error "timing was missed; use fewer stages or lanes"}'
)


def require_eight_bit_grey(hardware: Hardware, carrier_name: str) -> None:
    """Raise `InputError` if `hardware` has deeper or RGB pixels, which a board cannot carry."""
    if hardware.pixel_field_bits > 8:
        raise InputError(
            f"the {carrier_name} carries 8-bit grey pixels; remove pixel_bits and pixel_format from"
            " [hardware]"
        )


def constrain_to_board(
    design: Design | Program, board: Board, screen: Raster | None = None, size: Size | None = None
) -> Design | Program:
    """Return `design` with the `[hardware]` keys that the top level of `board` requires.

    `screen` is the raster of its display, if it has one, and `size` that display's default frame.
    """
    hardware = design.hardware
    if hardware.ports != "pixels":
        raise InputError(
            f'the serial link carries pixels; remove ports = "{hardware.ports}" from [hardware]'
        )
    require_eight_bit_grey(hardware, "display" if screen else "serial link")
    if screen:
        design = constrain_to_display(design, screen, size)
    elif hardware.bus == "video":
        raise InputError(
            t'the serial link needs AXI4-Stream; remove bus = "video" from [hardware], or pass'
            t" {Keyword('display')}"
        )
    designs = {path: _constrain_core(task, board) for path, task in list_designs(design).items()}
    return replace_designs(design, designs)


def _constrain_core(design: Design, board: Board) -> Design:
    hardware = design.hardware
    if hardware.memory != "on-chip":
        raise InputError('a board\'s top level has no external memory; set memory = "on-chip"')
    # With `memory` unstated, a default engine would move a large frame to external memory.
    keys: dict[str, object] = {"memory": "on-chip"}
    has_multipliers = hardware.programmable or hardware.core == "processor"
    if board.device.family is GOWIN and has_multipliers and hardware.dsp_products is None:
        # No delays are known for Gowin's DSP blocks, so timing could not be checked.
        keys["dsp_products"] = 0
    if board.device.family is ECP5 and has_multipliers and "family" not in hardware.stated_keys:
        # Yosys leaves the DSP blocks of portable Verilog unregistered, which halves the clock.
        keys["family"] = "ecp5"
    return design.replace(hardware=keys)


def generate_board_core(
    design: Design | Program,
    board: Board,
    size: Size | None = None,
    *,
    inputs: FrameInputs | None = None,
    screen: Raster | None = None,
) -> Core:
    """Generate the core for `board`, or for its display of `screen`.

    The other arguments are those of `dtcnn_rtl.generate`.
    The core has a fixed name, so that no user-supplied text reaches a tool script.
    """
    board_design = constrain_to_board(design.replace(name=CORE_MODULE), board, screen, size)
    if inputs and isinstance(design, Program):
        # The link reports only the total depth, so no task's depth may depend on an image.
        return generate(board_design, (inputs.input.shape[1], inputs.input.shape[0]))
    return generate(board_design, size, image=inputs)


@dataclass(frozen=True)
class BoardProject:
    """The input files of the toolchain for one core, board and clock."""

    board: Board
    core: Core
    clock: BoardClock
    files: Mapping[str, str]
    """Maps a file name to its text."""
    display: Display | None = None

    @staticmethod
    def from_core(
        board: Board, core: Core, clock: BoardClock, display: Display | None = None
    ) -> BoardProject:
        """Elaborate the top level of `board` around `core`, clocked by `clock`."""
        build_plan = board.platform().prepare(
            DisplayTop(board, core, clock, display) if display else BoardTop(board, core, clock),
            TOP_MODULE,
            emit_src=False,
            script_after_read=f"add_files {CORE_MODULE}.v",
            script_after_route=_VIVADO_TIMING_CHECK,
        )
        files = {**build_plan.files, f"{CORE_MODULE}.v": core.verilog}
        return BoardProject(board, core, clock, files, display)

    def select_files(self, *suffixes: str) -> dict[str, str]:
        """Return the files of the top level and the core that have one of `suffixes`."""
        names = {f"{stem}.{suffix}" for stem in (TOP_MODULE, CORE_MODULE) for suffix in suffixes}
        return {name: text for name, text in self.files.items() if name in names}

    @property
    def sources(self) -> dict[str, str]:
        """The RTLIL and Verilog files."""
        return self.select_files("il", "v")

    @property
    def read_commands(self) -> list[str]:
        """The Yosys commands that read `sources`."""
        has_rtlil = f"{TOP_MODULE}.il" in self.files
        read_top = f"read_rtlil {TOP_MODULE}.il" if has_rtlil else f"read_verilog {TOP_MODULE}.v"
        return [*list_core_read_commands(self.core, self.board.device), read_top]

    def synthesise_netlist(self) -> Netlist:
        """Synthesise `sources` for the board's device."""
        return synthesise_netlist(self.sources, self.read_commands, self.board.device)
