"""`dtcnn fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dtcnn_cli.console import format_table, print_result, show_progress
from dtcnn_cli.device_options import (
    BOARD_HELP,
    DEVICE_HELP,
    DisplayOption,
    SpeedOption,
    format_fmax,
    format_resource_rows,
)
from dtcnn_cli.options import (
    DesignArgument,
    ForceOption,
    JsonOption,
    LanesOption,
    SizeOption,
    parse_size,
    reserve_stdout,
)

if TYPE_CHECKING:
    from dtcnn.cost.resources import Resources


def command(
    design: DesignArgument,
    device: Annotated[str | None, typer.Option(metavar="NAME", help=DEVICE_HELP)] = None,
    board: Annotated[
        str | None,
        typer.Option(metavar="NAME", help=f"{BOARD_HELP} Leaves room for the link or display."),
    ] = None,
    display: DisplayOption = None,
    reserve: Annotated[
        str | None,
        typer.Option(
            metavar="AMOUNTS", help="Keep free for other logic, such as luts=2000,brams=4 or 20%."
        ),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(
            metavar="VIDEO", help="Such as 1080p60 or 800x600@75. Default: maximum throughput."
        ),
    ] = None,
    size: SizeOption = None,
    stages: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Default: the design's steps, its proven depth, or all that fit."
        ),
    ] = None,
    lanes: LanesOption = None,
    speed: SpeedOption = None,
    clock: Annotated[float | None, typer.Option(metavar="MHZ", help="The clock to assume.")] = None,
    route: Annotated[
        bool, typer.Option("--route", help="Route the result, and report the measured figures.")
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="NEW.toml",
            callback=reserve_stdout,
            help="Write the design with the selected configuration.",
        ),
    ] = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Choose lanes and stages for a device or a board, from an estimate of the routed resources."""
    from dtcnn.errors import InputError
    from dtcnn.io.design_output import check_design_output
    from dtcnn.io.design_reader import list_design_files, load_any, save
    from dtcnn.schema.overrides import override_hardware
    from dtcnn_boards.fitting.request import fit

    if target and size:
        raise InputError("--target includes the frame size; omit --size")
    sized_design = override_hardware(load_any(design), parse_size(size), stages, lanes)
    if output:
        check_design_output(output, list_design_files(design), force=force)
    with show_progress(when_piped=True) as progress:
        result = fit(
            sized_design,
            device,
            target,
            board=board,
            display=display,
            reserve=reserve,
            route=route,
            stages=stages,
            lanes=lanes,
            speed=speed,
            clock_mhz=clock,
            progress=progress,
        )
    if output:
        save(result.design, output, force=force)
    hardware = result.design.hardware
    rows = [
        ("device", result.device.title),
        ("frame", f"{hardware.width}x{hardware.height}"),
        ("stages", result.stages),
        *((f"  in {path}", stages) for path, stages in result.task_stages.items()),
        *((key, getattr(hardware, key)) for key in ("lanes", "rows", "family")),
        *([("dsp_products", hardware.dsp_products)] if hardware.dsp_products else []),
        *format_resource_rows(
            result.resources, result.device.capacity, "" if result.routed else "about "
        ),
        *((name, _format_reservation(part)) for name, part in result.reserved.items()),
        (
            "clock" if result.routed else "assumed clock",
            f"{format_fmax(result.clock_mhz, result.untimed_cells)} ({result.clock_basis})",
        ),
        ("passes/s" if result.one_pass_assumed else "frames/s", f"{result.frames_per_s:,.1f}"),
        ("cell updates/s", f"{result.cell_updates_per_s / 1e9:.3g} G"),
    ]
    print_result(result.to_dict(), format_table(rows), as_json=as_json)


def _format_reservation(part: Resources) -> str:
    from dtcnn.cost.resources import RESOURCE_TITLES

    counts = (f"{count:,} {RESOURCE_TITLES[key]}" for key, count in part.to_dict().items() if count)
    return f"{', '.join(counts) or 'nothing'} reserved"
