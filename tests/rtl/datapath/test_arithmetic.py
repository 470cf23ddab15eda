"""The pipelined arithmetic against plain integers, in Amaranth's own simulator."""

import random
from fractions import Fraction
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from amaranth import ClockDomain, Module, Signal, signed
from amaranth.sim import Simulator

from dtcnn import Fixed
from dtcnn.fixed_point.interval import Interval
from dtcnn.fixed_point.pixels import build_pixel_table, words_to_pixels
from dtcnn.planning.subexpressions import iter_signed_digits
from dtcnn.planning.value_format import ValueFormat
from dtcnn_rtl.backend.library import ModuleLibrary
from dtcnn_rtl.datapath.adder_tree import build_weighted_sum
from dtcnn_rtl.datapath.conversion import decode_pixel, encode_pixel
from dtcnn_rtl.datapath.pipeline_builder import PipelineBuilder
from dtcnn_rtl.datapath.rounding import add_quotient, divide_by_power_of_two
from dtcnn_rtl.datapath.values import ZERO, PipelineValue
from support.reference import ROUND


def simulate_circuit(circuit, ranges, beats, input_cycles=None):
    """Return the result of `circuit(pipeline, *words)` for each beat, at one beat per cycle."""
    m = Module()
    m.domains.sync = ClockDomain()
    formats = [ValueFormat(value_range) for value_range in ranges]
    input_cycles = input_cycles or [0] * len(formats)
    words = [
        PipelineValue(Signal(signed(value_format.width)), value_format, cycle)
        for value_format, cycle in zip(formats, input_cycles, strict=True)
    ]
    result = circuit(PipelineBuilder(m, ModuleLibrary("unit")), *words)
    actual = []

    async def drive_and_sample(context):
        for cycle in range(len(beats) + result.cycle):
            for i, word in enumerate(words):
                context.set(word.bits, beats[(cycle - word.cycle) % len(beats)][i])
            actual.append(context.get(result.bits) << result.format.exponent)
            await context.tick()

    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_testbench(drive_and_sample)
    simulator.run()
    return actual[result.cycle :]


def simulate_unary_circuit(circuit, numbers):
    return simulate_circuit(
        circuit, [Interval(min(numbers), max(numbers))], [(n,) for n in numbers]
    )


def create_network(frac_bits, positive, is_binary=False):
    fixed = Fixed(frac_bits=frac_bits)
    layers = [SimpleNamespace(fixed=fixed, cell_model="chua-yang")]
    return SimpleNamespace(fixed=fixed, layers=layers, positive=positive, binary_input=is_binary)


def test_signed_digits_sum_to_the_number_and_are_not_adjacent():
    for number in range(-300, 300):
        digits = list(iter_signed_digits(number))
        assert sum(digits) == number
        assert all(abs(high) >= 4 * abs(low) for low, high in pairwise(digits))


@pytest.mark.parametrize(
    "factors", [[1], [-1], [-3, -6], [256, 256, -512, 1], [79, 212, -56, -233, 274], [2**40 - 1, 7]]
)
def test_weighted_sum_is_exact_for_extreme_values_and_unequal_input_cycles(factors):
    rng = random.Random(0)
    beats = [[rng.choice([-128, 128, rng.randint(-128, 128)]) for _ in factors] for _ in range(60)]
    beats += [[sign * (128 if factor > 0 else -128) for factor in factors] for sign in (1, -1)]

    def circuit(pipeline, *words):
        return build_weighted_sum(
            pipeline,
            [*zip(words, factors, strict=True), (PipelineValue.from_constant(-12), 1)],
            "total",
        )

    input_cycles = [i % 3 for i in range(len(factors))]
    actual = simulate_circuit(
        circuit, [Interval.from_magnitude(128)] * len(factors), beats, input_cycles
    )
    assert actual == [sum(map(int.__mul__, beat, factors, strict=True)) - 12 for beat in beats]


@pytest.mark.parametrize("rounding", ROUND)
@pytest.mark.parametrize(("factor", "shift"), [(1, 1), (5, 3), (12, 4), (3, 12)])
def test_rounding_modes_match_the_reference_on_ties_of_both_signs(rounding, factor, shift):
    def circuit(pipeline, word):
        quotient = divide_by_power_of_two(
            pipeline,
            build_weighted_sum(pipeline, [(word, factor)], "scaled"),
            shift,
            rounding,
            word,
            "quotient",
        )
        return add_quotient(pipeline, ZERO, quotient, Interval.from_magnitude(64), "result")

    numbers = range(-40, 41)
    assert simulate_unary_circuit(circuit, numbers) == [
        ROUND[rounding](Fraction(n * factor, 2**shift)) for n in numbers
    ]


@pytest.mark.parametrize("limits", [(-1, 1), (-16, 16), (-16, 15), (-11, 37), (-128, 128)])
def test_clamp_value_matches_numpy_clip(limits):
    numbers = range(-200, 200)
    actual = simulate_unary_circuit(
        lambda pipeline, word: pipeline.ensure_registered(
            pipeline.clamp_value(word, Interval(*limits))
        ),
        numbers,
    )
    assert actual == np.clip(numbers, *limits).tolist()


@pytest.mark.parametrize("positive", ["white", "black"])
@pytest.mark.parametrize(
    ("frac_bits", "is_binary"),
    [(0, False), (6, False), (7, False), (15, False), (62, False), (5, True)],
)
def test_decode_pixel_matches_the_model_for_every_pixel(frac_bits, is_binary, positive):
    def circuit(pipeline, word):
        return pipeline.ensure_registered(
            decode_pixel(pipeline, create_network(frac_bits, positive, is_binary), word)
        )

    as_signed = np.arange(256, dtype=np.uint8).view(np.int8).tolist()
    assert (
        simulate_unary_circuit(circuit, as_signed)
        == build_pixel_table(255, frac_bits, positive, is_binary).tolist()
    )


@pytest.mark.parametrize("positive", ["white", "black"])
@pytest.mark.parametrize("frac_bits", [0, 3, 8])
@pytest.mark.parametrize("depth", [8, 13])
def test_encode_pixel_matches_the_model_for_every_state(frac_bits, positive, depth):
    states = range(-(1 << frac_bits) - 9, (1 << frac_bits) + 9)
    actual = simulate_unary_circuit(
        lambda pipeline, x: encode_pixel(pipeline, create_network(frac_bits, positive), x, depth),
        states,
    )
    expected = words_to_pixels(np.array(states), frac_bits, positive, depth)
    assert [pixel % 2**depth for pixel in actual] == expected.tolist()
