import math
from fractions import Fraction

import numpy as np
import pytest

import dtcnn
from dtcnn.cost import estimate_resources
from dtcnn.progress import ignore_progress
from dtcnn.studies.cheap_coefficients.beam_search import GroupCost, round_jointly
from dtcnn.studies.cheap_coefficients.function_shapes import (
    iter_simplified_designs,
    list_breakpoints,
    move_breakpoints,
)
from dtcnn.studies.cheap_coefficients.search import find_finalists
from dtcnn.studies.cheap_coefficients.tap_groups import (
    build_layers,
    list_tap_groups,
    rescale_values,
)
from dtcnn.studies.cheap_coefficients.task_search import CoreCost
from dtcnn.studies.word_length.error_constraint import ErrorConstraint
from dtcnn.studies.word_length.problem import load_problem

SIZE = 40, 40
BLUR = {"a": "[.07 .14 .07; .14 .16 .14; .07 .14 .07]"}
FLUX = {
    "source": "y1",
    "reference": "y1",
    "taps": "[.04 .11 .04; .11 0 .11; .04 .11 .04]",
    "function": {"points": [[-0.7, -0.1], [-0.3, -0.27], [0.3, 0.27], [0.7, 0.1]]},
}


def create_design(layer, **keys):
    layer = {"initial": "input", "boundary": "zero-flux"} | layer
    return dtcnn.Design(positive="white", layers=[layer], **keys)


@pytest.fixture(scope="module")
def image(examples):
    return dtcnn.read_image(examples / "camera.png")[80:240:4, 160:320:4]


def estimate_cost(design):
    stages = design.steps or design.hardware.stages
    network = dtcnn.approve(design, SIZE).network
    return CoreCost(estimate_resources(network, design.hardware, SIZE, stages=stages).luts, stages)


def search_design(design, image, trials=40, estimate=estimate_cost):
    problem = load_problem(design, image, [None] * 3, ErrorConstraint(min_psnr=40), 0, None, False)
    return find_finalists(problem, estimate, trials, ignore_progress)


def compute_psnr(result, reference):
    return 10 * math.log10(4 / np.mean((result.output - reference.output) ** 2))


def test_groups_follow_symmetry_and_antisymmetry():
    design = create_design(BLUR | {"b": "[-.2 0 .2; -.6 .1 .6; -.2 0 .2]", "z": 0.3})
    groups = list_tap_groups(design)
    sizes = [(group.key, len(group.signs)) for group in groups]
    assert sizes == [("a", 1), ("a", 4), ("a", 4), ("b", 4), ("b", 2), ("b", 1), ("z", 1)]
    assert build_layers(design, groups, [group.value for group in groups]) == list(design.layers)


def test_rescaled_equation_takes_the_same_steps(image):
    design = create_design({"a": "[0 .1 0; .1 .3 .1; 0 .1 0]", "b": 0.2, "z": 0.05}, eta=0.25)
    groups = list_tap_groups(design)
    values = rescale_values(groups, [group.value for group in groups], Fraction(1, 4))
    rescaled = design.replace(layers=build_layers(design, groups, values), eta=1)
    expected, actual = (dtcnn.simulate_float(each, image, 5).output for each in (design, rescaled))
    np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_joint_rounding_keeps_a_sensitive_sum():
    # Rounded separately to powers of two, these would sum to 1.25 or 0.75.
    optimum = np.array([0.35, 0.33, 0.32])
    curvature = 1000 * np.ones((3, 3)) + 1e-3 * np.eye(3)
    cheapest, *_ = round_jointly(optimum, curvature, [GroupCost(1, 1, 0)] * 3, range(3), 1e-4)
    assert sorted(cheapest.values) == [0.25, 0.25, 0.5]


def test_simplified_functions_stay_odd_and_have_binary_slopes():
    design = create_design({"a": 1, "term": [FLUX]}, eta=1, steps=3)
    point_counts = set()
    for simplified in iter_simplified_designs(design):
        function = simplified.layers[0].terms[0].function
        assert function.points == tuple((-v, -f) for v, f in reversed(function.points))
        slopes = function.to_tap_function(Fraction(1)).slopes
        assert max(slopes) == 1 and all(slope.denominator.bit_count() == 1 for slope in slopes)
        point_counts.add(len(function.points))
    assert point_counts == {2, 4}
    assert move_breakpoints(design, list_breakpoints(design)) == design


@pytest.mark.parametrize(
    "design",
    [
        pytest.param(create_design(BLUR, eta=0.35, steps=8), id="fixed steps"),
        pytest.param(
            create_design({"a": "[.05 .1 .05; .1 .1 .1; .05 .1 .05]", "b": 0.3}, eta=0.7).replace(
                hardware={"stages": 12}
            ),
            id="equilibrium",
        ),
        pytest.param(
            create_design({"a": 1, "term": [FLUX]}, eta=0.9, steps=4),
            id="function",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_cheapest_design_meets_the_goal_with_fewer_luts(design, image):
    finalists = search_design(design, image)
    cheapest = finalists.cheapest
    assert estimate_cost(finalists.shortest).luts > 1.3 * estimate_cost(cheapest).luts
    reference = dtcnn.simulate_float(design, image)
    stages = estimate_cost(cheapest).chain_stages
    assert compute_psnr(dtcnn.simulate(cheapest, image, stages), reference) >= 40
    assert dtcnn.check(cheapest).guarantee == dtcnn.check(design).guarantee == "symmetric"
    assert cheapest.hardware == design.hardware
    assert 0 < finalists.trials <= 40


@pytest.mark.parametrize("stages", [None, 8])
def test_small_steps_are_merged_unless_stages_are_stated(image, stages):
    design = create_design(BLUR, eta=0.125, steps=8).replace(hardware={"stages": stages})
    cheapest = search_design(design, image, trials=12).cheapest
    assert cheapest.steps == 8 if stages else cheapest.steps <= 4
    assert compute_psnr(dtcnn.simulate(cheapest, image), dtcnn.simulate_float(design, image)) >= 40


def test_no_trials_give_the_shortest_formats(image):
    finalists = search_design(create_design(BLUR, eta=0.35, steps=8), image, trials=0)
    assert finalists.cheapest == finalists.shortest


def test_other_kind_of_core_is_not_a_saving(image):
    design = create_design(BLUR, eta=0.35, steps=8)

    def estimate_with_engine(candidate):
        is_original = candidate.layers == design.layers
        return estimate_cost(candidate) if is_original else CoreCost(1, None)

    assert search_design(design, image, 30, estimate_with_engine).cheapest.layers == design.layers


@pytest.mark.slow
def test_program_keeps_the_goal_on_its_last_output(image):
    blur = create_design(BLUR, eta=0.35, steps=4)
    tasks = [{"name": "first", "design": blur}, {"name": "second", "design": blur}]
    program = dtcnn.Program(tasks=tasks)
    finalists = search_design(program, image, trials=30)
    before, after = (
        sum(estimate_cost(design).luts for design in each.designs.values())
        for each in (finalists.shortest, finalists.cheapest)
    )
    assert before > 1.2 * after
    reference = dtcnn.simulate_float(blur, dtcnn.simulate_float(blur, image).pixels)
    result = dtcnn.simulate_program(finalists.cheapest, image).last_result
    assert compute_psnr(result, reference) >= 40
