"""Random designs that fit the registers of a programmable core, and frames for them."""

import random
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from dtcnn.dynamics.states import quantise_input
from dtcnn.fixed_point.interval import Interval
from dtcnn.fixed_point.pixels import is_pixels
from dtcnn.ir.planes import FrameInputs
from dtcnn.limits import MAX_MAGNITUDE
from dtcnn_rtl.core import Core
from dtcnn_rtl.registers.register_map import (
    INPUT_MODES,
    POLARITIES,
    RegisterMap,
    format_register_name,
)
from dtcnn_rtl.registers.register_set import RegisterSet, build_register_set
from dtcnn_sim.stimulus.frames import Frame, create_random_frame, has_raw_ports


def create_random_register_set(
    register_map: RegisterMap, seed: int, *, extreme: bool = False
) -> RegisterSet:
    """Return the register values of a random design that fits `register_map`.

    The taps are small, so that most cells stay unsaturated. With `extreme` every value is at an end
    of its range, which gives the largest sums. The values come from `build_register_set`, so a
    simulation checks that function together with the circuit.
    """
    rng = random.Random(seed)

    def draw_value(register_name: str, max_magnitude: Fraction) -> Fraction:
        register = register_map.parameters[register_name]
        scale = 1 << register.frac_bits
        max_word = MAX_MAGNITUDE * scale if extreme else max(int(max_magnitude * scale), 1)
        word_range = register.range.intersection(Interval.from_magnitude(max_word))
        bounds = word_range.low, word_range.high
        return Fraction(rng.choice(bounds) if extreme else rng.randint(*bounds), scale)

    def draw_layer(layer_index: int) -> dict[str, Any]:
        worst_case = register_map.layers[layer_index]
        row_count = 2 * worst_case.row_radius + 1
        column_count = 2 * worst_case.column_radius + 1
        # The taps have the same format as z.
        z_register = format_register_name(layer_index, "z")
        max_tap = Fraction(2, row_count + column_count)
        layer: dict[str, Any] = {
            key: [
                [draw_value(z_register, max_tap) for _ in range(column_count)]
                for _ in range(row_count)
            ]
            for key in "ab"
        }
        for key in "boundary", "initial":
            kind_register = format_register_name(layer_index, f"{key}_kind")
            kind = rng.choice(register_map.parameters[kind_register].choices)
            value_register = format_register_name(layer_index, key)
            layer[key] = draw_value(value_register, Fraction(1)) if kind == "value" else kind
        return layer | {"z": draw_value(z_register, max_tap)}

    has_bit_ports = register_map.approved.design.hardware.ports == "bits"
    design = register_map.approved.design.replace(
        positive=rng.choice(POLARITIES),
        input="binary" if has_bit_ports else rng.choice([*INPUT_MODES, "grey"]),
        eta=1 if extreme else draw_value("eta", Fraction(1)),
        certify=False,
        # Stated, so that the formats are not derived again from the random layers.
        fixed=dict(register_map.approved.design.fixed) | {"coef_digits": None},
        layers=[draw_layer(layer_index) for layer_index in range(len(register_map.layers))],
    )
    return build_register_set(register_map, design)


def create_frame_for_register_set(
    core: Core, register_set: RegisterSet, seed: int, name: str
) -> Frame:
    """Return a random frame, with the output expected once `register_set` is loaded into `core`."""
    rng = np.random.default_rng(seed)
    frame = create_random_frame(core, core.size, rng, name)
    inputs = frame.inputs
    if register_set.register_map.has_sideband and register_set.approved.network.needs_second_image:
        second = create_random_frame(core, core.size, rng)
        frame = replace(frame, sideband_values=second.field_values[0])
        inputs = FrameInputs({"input": inputs.input, "second-image": second.inputs.input})
    if has_raw_ports(core):
        # The loaded design reads the words on the ports, which the core's own design quantised.
        network = core.approved.network
        inputs = inputs.map_images(
            lambda image: quantise_input(network, image) / network.layers[0].one
        )
    elif register_set.approved.network.positive != core.approved.network.positive:
        # Pixels of 9 to 15 bits are float cell values, which depend on the polarity.
        inputs = inputs.map_images(lambda image: image if is_pixels(image) else -image)
    loaded_core = replace(core, approved=register_set.approved)
    return replace(
        frame, core=loaded_core, inputs=inputs, runs=tuple(loaded_core.run_model(inputs))
    )
