"""The entry points that run all proofs for a design."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from dtcnn.approval import approve
from dtcnn.io.design_reader import resolve_document
from dtcnn.ir.network import Size
from dtcnn.planning.geometry import StreamGeometry
from dtcnn.progress import Progress, ignore_progress
from dtcnn.schema.design import Design
from dtcnn.schema.flat_program import flatten_program
from dtcnn.schema.program import Program
from dtcnn.text_files import AnyPath
from dtcnn.toolchain.temp_directories import create_temp_directory
from dtcnn.toolchain.tools import run_yosys, write_sources
from dtcnn_rtl import Core
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.chain import ChainTop
from dtcnn_rtl.generator import generate_single_stage
from dtcnn_rtl.program.core import add_task_context
from dtcnn_rtl.registers.parameter_source import ConstantParameters
from dtcnn_sim.proofs import handshake
from dtcnn_sim.proofs.arithmetic import prove_layer
from dtcnn_sim.proofs.narrow_cells import prove_narrow_layer
from dtcnn_sim.proofs.products import SymbolicParameters, prove_multipliers
from dtcnn_sim.results import Check, CheckReport
from dtcnn_sim.small_instance import generate_small_instance

_PLACEHOLDER_SIZE = 64, 64


@dataclass(frozen=True, eq=False)
class Proof(CheckReport):
    """The checks that `prove` ran."""

    handshake_clocks: int
    """The depth of the stream proofs in clock cycles. The arithmetic proofs are unbounded."""
    handshake_size: Size
    """The frame size of the stream proofs, as (width, height) in cells."""

    def to_dict(self) -> dict[str, Any]:
        bound = {"handshake_clocks": self.handshake_clocks, "handshake_size": self.handshake_size}
        return super().to_dict() | bound


def prove(design: Design | Program | AnyPath, *, progress: Progress = ignore_progress) -> Proof:
    """Prove the arithmetic of `design` for every input, and its handshake on a small instance.

    Every stage instantiates the same cell modules at any frame size, so `design` needs neither a
    size nor a stage count. `progress` receives the name of each phase. Each task of a
    program is proved as a design, and the bounds of the result are the smallest of any task.
    """
    design = resolve_document(design)
    if isinstance(design, Program):
        return _prove_program(design, progress)
    progress("Generating the core", 0, None)
    # Accept an uncertified design, so that the proof reports which premise fails.
    design = design.replace(certify=False)
    core = generate_single_stage(approve(design, _PLACEHOLDER_SIZE))
    approved = core.approved
    checks = prove_cells(core, progress)
    if core.approved.raster:
        reason = "native video has no handshake; its timing is co-simulated, not proved"
        return Proof((*checks, Check.from_skip_reason("raster timing", reason)), 0, (0, 0))
    if core.kind == "processor":
        reason = "a processor's sequencer, streams and buses are co-simulated, not proved"
        return Proof((*checks, Check.from_skip_reason("control", reason)), 0, (0, 0))
    progress("Proving the handshake", 0, None)
    # An engine's streams do not depend on its type of memory, and the proof has no AXI4 model.
    on_chip = replace(approved, design=approved.design.replace(hardware={"memory": "on-chip"}))
    small_core = generate_small_instance(
        replace(core, approved=on_chip), (2 * core.lanes, 2), max_stages=1, max_steps=1
    )
    checks += handshake.prove_handshake(small_core)
    if core.external_memories:
        checks.append(Check.from_skip_reason("AXI4 master", "it is co-simulated, not proved"))
    if core.registers:
        checks.append(Check.from_skip_reason("register bus", "it is co-simulated, not proved"))
    return Proof(tuple(checks), handshake.compute_cycle_bound(small_core), small_core.size)


def _prove_program(program: Program, progress: Progress) -> Proof:
    proofs: dict[Design, Proof] = {}
    checks: list[Check] = []
    for task in flatten_program(program).tasks:
        design = task.design.replace(name="task")
        if design not in proofs:
            with add_task_context(task):
                proofs[design] = prove(design, progress=progress)
        task_checks = proofs[design].checks
        checks += (replace(check, name=f"{task.name}: {check.name}") for check in task_checks)
    reason = "the connections between the tasks are co-simulated, not proved"
    checks.append(Check.from_skip_reason("pipeline", reason))
    shallowest = min(proofs.values(), key=lambda proof: proof.handshake_clocks)
    return replace(shallowest, checks=tuple(checks))


def prove_cells(core: Core, progress: Progress = ignore_progress) -> list[Check]:
    """Prove the function, product, bias, cell and multiplier modules of `core`, layer by layer.

    For a narrow core, these are the wide modules of its design, which its own must then equal.
    """
    if not any(cell_unit.coefficients.is_narrow for _, cell_unit in core.arithmetic):
        return _prove_wide_cells(core, progress)
    library = ModuleLibrary(core.top, core.approved.design.hardware.family)
    geometry = StreamGeometry(core.size, core.size, lane_count=1)
    wide_top = ChainTop(library, ConstantParameters(core.approved), geometry, stage_count=1)
    checks = _prove_wide_cells(wide_top.create_core(core.approved), progress)
    with create_temp_directory() as work_directory:
        (source_name,) = write_sources([core.verilog], work_directory)
        for layer_index, units in enumerate(core.arithmetic):
            progress("Proving the narrow cells", layer_index, len(core.arithmetic))
            layer_checks = prove_narrow_layer(*units, source_name, work_directory)
            checks += _add_layer_prefix(layer_checks, core, layer_index)
    return checks


def _add_layer_prefix(checks: Sequence[Check], core: Core, layer_index: int) -> list[Check]:
    prefix = f"layer {layer_index + 1}: " * (len(core.layers) > 1)
    return [replace(check, name=prefix + check.name) for check in checks]


def _prove_wide_cells(core: Core, progress: Progress) -> list[Check]:
    network = core.approved.network
    sum_units = [unit for pair in core.arithmetic for unit in pair]
    function_units = {function for unit in sum_units for function in unit.function_units.values()}
    tap_sum_units = [unit.tap_sums.unit for unit in sum_units if unit.tap_sums]
    product_units = {product for unit in sum_units for product in unit.product_units.values()}
    units = [*sum_units, *function_units, *product_units, *tap_sum_units, *core.multipliers]
    checks: list[Check] = []
    with create_temp_directory() as work_directory:
        script = f"""
            read_verilog {write_sources([core.verilog], work_directory)[0]}
            select {" ".join(unit.name for unit in units)}
            proc -noopt
            opt_clean
            write_json -selected units.json
        """
        run_yosys(script, work_directory)
        modules = json.loads((work_directory / "units.json").read_text("utf-8"))["modules"]
        for layer_index, (bias_unit, cell_unit) in enumerate(core.arithmetic):
            progress("Proving the cells", layer_index, len(network.layers))
            layer = core.layers[layer_index]
            parameters = SymbolicParameters.from_core(core, layer_index)
            layer_checks = prove_layer(
                layer, network.h, bias_unit, cell_unit, parameters, modules, work_directory
            )
            checks += _add_layer_prefix(layer_checks, core, layer_index)
    return checks + prove_multipliers(core, modules)
