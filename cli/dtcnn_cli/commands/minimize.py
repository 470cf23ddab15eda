"""`dtcnn minimize`."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from dtcnn_cli.console import format_table, print_result, show_progress
from dtcnn_cli.options import (
    BiasOption,
    DesignArgument,
    ForceOption,
    InitialOption,
    JsonOption,
    MaskOption,
    reserve_stdout,
)

if TYPE_CHECKING:
    from dtcnn.studies.word_length.minimize import Minimized, MinimizedProgram
    from dtcnn_boards import MinimizedLuts


def command(
    design: DesignArgument,
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Images, or directories of images.")
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="NEW.toml",
            callback=reserve_stdout,
            help="By default, NAME-minimized.toml here.",
        ),
    ] = None,
    objective: Annotated[
        Literal["bits", "luts"],
        typer.Option(help="With luts, also move taps and eta to cheap values, and synthesise."),
    ] = "bits",
    device: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The FPGA for --objective luts. By default, ecp5-25f."),
    ] = None,
    max_error: Annotated[
        str | None,
        typer.Option(metavar="E", help="Maximum error in y. By default, 8-bit pixels must match."),
    ] = None,
    max_wrong: Annotated[
        str | None, typer.Option(metavar="FRACTION", help="Fraction of pixels that may be wrong.")
    ] = None,
    min_psnr: Annotated[
        str | None, typer.Option(metavar="DB", help="Minimum PSNR against the float model.")
    ] = None,
    trials: Annotated[
        int,
        typer.Option(metavar="N", help="Extra format combinations, and coefficient sets, to try."),
    ] = 500,
    initial: InitialOption = None,
    bias: BiasOption = None,
    mask: MaskOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Find the smallest formats, or the fewest LUTs, that preserve a design's output."""
    import dtcnn
    from dtcnn.io.atomic_output import atomic_outputs
    from dtcnn.io.overwrite_policy import OverwritePolicy

    if device is not None and objective != "luts":
        raise dtcnn.InputError("--device applies only to --objective luts")
    default_output = Path(f"{Path(design).stem}-minimized.toml")
    policy = OverwritePolicy([*dtcnn.list_design_files(design), initial, bias, mask], force=force)
    if output is None:
        policy.check_outputs([default_output])
    minimize: Callable[..., Minimized | MinimizedProgram | MinimizedLuts] = dtcnn.minimize
    if objective == "luts":
        from dtcnn.cost import DEFAULT_DEVICE
        from dtcnn_boards import minimize_luts

        minimize = partial(minimize_luts, device=DEFAULT_DEVICE if device is None else device)
    with show_progress(when_piped=objective == "luts") as progress:
        result = minimize(
            design,
            inputs,
            output,
            initial=initial,
            bias=bias,
            mask=mask,
            max_error=max_error,
            max_wrong=max_wrong,
            min_psnr=min_psnr,
            trials=trials,
            force=force,
            progress=progress,
        )
    if output is None:
        output = default_output
        with atomic_outputs(policy) as transaction:
            transaction.write(output, dtcnn.to_toml(result.design))
    if isinstance(result, dtcnn.Minimized):
        summary = _result_to_dict(result)
        sections = [_format_result(result)]
    elif isinstance(result, dtcnn.MinimizedProgram):
        tasks = [{"name": path} | _result_to_dict(task) for path, task in result.tasks.items()]
        summary = {"goal": str(result.goal), "tasks": tasks}
        sections = [f"Task {path}:\n{_format_result(task)}" for path, task in result.tasks.items()]
    else:
        summary = result.to_dict()
        sections = [_format_lut_result(result)]
    text = "\n\n".join([f"Goal: {result.goal}.", *sections])
    text += f"\nWrote {output}. Its error is verified on these inputs only."
    print_result(summary | {"design": output}, text, as_json=as_json)


def _result_to_dict(result: Minimized) -> dict[str, Any]:
    return result.formats._asdict() | {
        "state_bits": result.design.fixed.state_bits,
        "goal": str(result.goal),
        "guarantee": result.guarantee,
        "exhaustive": result.exhaustive,
        "trials": result.trials,
        "one_bit_fewer": result.one_bit_fewer,
        "ranges": list(map(asdict, result.ranges)),
        "observed_steps": result.observed_steps,
        "overflows": result.overflows,
    }


def _format_range(low: float, high: float) -> str:
    return f"{low:.10g} to {high:.10g}"


def _format_result(result: Minimized) -> str:
    formats = [("Format", "Bits", "With one bit fewer")] + [
        (key, str(bits), result.one_bit_fewer[key])
        for key, bits in result.formats._asdict().items()
    ]
    step_limit = f" to step {result.observed_steps:,}" if result.observed_steps else ""
    ranges = [("Layer", "Quantity", "Proven range", f"Observed range{step_limit}")] + [
        (
            str(entry.layer),
            entry.quantity,
            _format_range(*entry.proven),
            _format_range(*entry.observed),
        )
        for entry in result.ranges
    ]
    state_limit = 2.0 ** (result.formats.integer_bits - 1)
    state_range = _format_range(-state_limit, state_limit - 2.0**-result.formats.frac_bits)
    overflow = f"{result.design.fixed.overflow}s {result.overflows:,} times"
    search_summary = (
        "No combination with a smaller total passes."
        if result.exhaustive
        else "No single format can be shorter; more --trials may find a smaller total."
    )
    return "\n".join(
        [
            format_table(formats) + "\n",
            format_table(ranges) + "\n",
            f"x has {result.design.fixed.state_bits} bits, holds {state_range}, and {overflow}.",
            f"Guarantee: {result.guarantee or 'none'}.",
            f"Tried {result.trials:,} combinations. {search_summary}",
        ]
    )


def _format_lut_result(result: MinimizedLuts) -> str:
    rows = [("Design", "LUTs", "Flip-flops", "Block RAMs")] + [
        (title, f"{counts.luts:,}", f"{counts.ffs:,}", f"{counts.brams:,}")
        for title, counts in (
            ("As given", result.before),
            ("Shortest formats", result.formats_only),
            ("Result", result.after),
        )
    ]
    return "\n".join(
        [
            format_table(rows) + "\n",
            "Synthesised for the {}, with frames of {} x {}.".format(result.device, *result.size),
            f"Guarantee: {result.guarantee or 'none'}.",
            f"Simulated {result.trials:,} coefficient sets.",
        ]
    )
