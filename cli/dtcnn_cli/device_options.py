"""Options and formatting shared by the commands for devices and boards."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from dtcnn.cost.resources import Resources

DEVICE_HELP = (
    "ice40-up5k, ecp5-25f, ecp5-45f, ecp5-85f or gowin-gw1nr-9; for resources only, xc7a35t,"
    " xc7a100t or xc7z020."
)
BOARD_HELP = "icebreaker, ulx3s-85f, tang-nano-9k or arty-a7."
DeviceOption = Annotated[str, typer.Option(metavar="NAME", help=DEVICE_HELP)]
SpeedOption = Annotated[
    int | None, typer.Option(metavar="GRADE", help="The ECP5's speed grade: 6, 7 or 8 (default).")
]
PlacerSeedOption = Annotated[int, typer.Option(metavar="N", help="The placer's random seed.")]
DisplayOption = Annotated[
    str | None,
    typer.Option(
        metavar="MODE", help="Show the input and the result over DVI, such as 640x480 or 720p60."
    ),
]
BaudOption = Annotated[int, typer.Option(metavar="N", help="The serial link's baud rate.")]


def format_resource_rows(
    used: Resources, capacity: Resources, prefix: str = ""
) -> list[tuple[str, str]]:
    """Return a table row for each resource, with `prefix` before the used count."""
    return [
        (
            resource.title,
            f"{prefix}{resource.used:,} of {resource.available:,} ({resource.fraction:.0%})",
        )
        for resource in used.iter_utilisation(capacity)
    ]


def format_fmax(fmax_mhz: float, untimed_cells: Sequence[str]) -> str:
    """Return `fmax_mhz` with its unit, as an upper bound if there are `untimed_cells`."""
    if not untimed_cells:
        return f"{fmax_mhz:g} MHz"
    return (
        f"at most {fmax_mhz:g} MHz: paths through {', '.join(untimed_cells)} are untimed;"
        " dsp_products = 0 under [hardware] avoids DSP blocks"
    )
