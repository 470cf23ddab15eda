"""Verify seeded random designs, and report which options they covered.

python benchmarks/campaign.py [--count 300] [--first 0] [--chains] [--sim cxxrtl --sim icarus]
"""

import argparse
import sys
import time
from collections import Counter, defaultdict

from dtcnn.io.design_writer import to_toml
from dtcnn.ir.terms import FunctionTerm
from dtcnn.schema.flat_program import flatten_program
from dtcnn.theory.quantised_design import quantise
from dtcnn_sim import list_installed_simulators, run_campaign
from dtcnn_sim.scoreboard import checks


def iter_term_features(layer):
    """Yield the kinds of term that `layer` has beyond A, B and z."""
    if layer.state_planes:
        yield "on a state"
    for group, term in layer.iter_grouped_terms():
        if isinstance(term, FunctionTerm):
            for _, function in term.functions:
                yield "static function" if group == "bias" else "feedback function"
                yield "step" if function.levels else "linear interpolation"
                yield from ["multiply"] * function.multiply


def iter_energy_cases(result):
    """Yield the certified cases that the design of `result` has, if its energy check passed."""
    verification = result.verification
    if not verification or verification.check(checks.ENERGY).verdict != "passed":
        return
    yield "checked"
    for layer in verification.core.approved.certificate.layers:
        if layer.certified and layer.energy_weight and not layer.group.upstream_indices:
            yield layer.layer.cell_model
            yield from ["coupled"] * (len(layer.group.layers) > 1)
            yield from ["diffusion"] * layer.group.has_function_terms
            yield from ["mask"] * layer.layer.mask


def list_program_features(result):
    """Return the values that a processor and its program cover, by feature."""
    features = set()
    for task in flatten_program(result.program).tasks:
        features |= set(task.design.image_planes[1:])
        features |= {"nested"} if "/" in task.path else set()
    for task in result.program.tasks:
        if task.repeat != 1:
            features.add("until unchanged" if isinstance(task.repeat, str) else "counted loop")
    return {
        "simulator": {result.simulator},
        "core": {f"processor, {result.design.hardware.memory}"},
        "program": features,
    }


def list_features(result):
    """Return the values that the design of `result` covers, by feature."""
    if result.program:
        return list_program_features(result)
    network = quantise(result.design)
    hardware = result.design.hardware
    layers = network.layers
    max_state_bits = max(layer.state_bits for layer in layers)
    chain_type = "programmable chain" if hardware.programmable else "fixed chain"
    return {
        "simulator": {result.simulator},
        "core": {f"engine, {hardware.memory}" if hardware.core == "engine" else chain_type},
        "lanes": {hardware.lanes},
        "rows": {hardware.rows},
        "family": {hardware.family},
        "layers": {len(layers)},
        "radius": {max(max(layer.row_radius, layer.column_radius) for layer in layers)},
        "boundary": {layer.boundary_rule or "fixed" for layer in layers},
        "cell model": {layers[0].cell_model},
        "terms": {feature for layer in layers for feature in iter_term_features(layer)},
        "energy": set(iter_energy_cases(result)),
        "rounding": {network.fixed.rounding},
        "overflow": {network.fixed.overflow for layer in layers if layer.can_overflow},
        "state bits": {
            "to 16" if max_state_bits <= 16 else "to 32" if max_state_bits <= 32 else "over 32"
        },
        "options": {
            name
            for name, is_used in {
                "narrow datapath": result.verification
                and any(result.verification.core.probes[0].encodings),
                "raw ports": hardware.ports == "raw",
                "bit ports": hardware.ports == "bits",
                "tlast per frame": hardware.tlast == "frame",
                "run-time size": hardware.runtime_size,
                "second image": network.needs_second_image,
                "signed digits": network.fixed.coef_digits,
                "rounded products": network.fixed.rounds_products,
                "constants on DSP blocks": hardware.dsp_products and not hardware.programmable,
                "recoder": result.design.recoder,
                "bias image": "bias" in network.image_planes,
                "mask": "mask" in network.image_planes,
            }.items()
            if is_used
        },
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--sim", action="append", help="default: cxxrtl for 1 in 5, else icarus")
    parser.add_argument("--chains", action="store_true", help="only chains with fixed templates")
    arguments = parser.parse_args()
    # Icarus compiles a small design fastest, and also detects X.
    simulators = arguments.sim or [
        "cxxrtl",
        *["icarus"] * 4 * ("icarus" in list_installed_simulators()),
    ]

    seeds = range(arguments.first, arguments.first + arguments.count)
    start_time = time.perf_counter()
    coverage = defaultdict(Counter)
    failure_count = 0
    cell_count = 0
    for result in run_campaign(seeds, simulators, chains_only=arguments.chains):
        print(f"seed {result.seed} on {result.simulator}: {result.failure or 'passed'}", flush=True)
        if result.failure:
            failure_count += 1
            print(to_toml(result.design))
            if result.program:
                print(to_toml(result.program))
        cell_count += result.verification.cells_compared if result.verification else 0
        for feature, values in list_features(result).items():
            coverage[feature].update(values)

    seconds = time.perf_counter() - start_time
    print(
        f"\n{len(seeds)} designs, {failure_count} failed,"
        f" {cell_count:,} cells compared, {seconds:.0f} s"
    )
    for feature, counts in coverage.items():
        print(
            f"{feature:<11}",
            ", ".join(f"{value}: {count}" for value, count in sorted(counts.items())),
        )
    return 1 if failure_count else 0


if __name__ == "__main__":
    sys.exit(main())
