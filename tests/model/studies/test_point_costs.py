import numpy as np
import pytest

import dtcnn
from dtcnn.cost import Resources, estimate_resources
from dtcnn.schema.hardware import Hardware
from dtcnn.theory.quantised_design import quantise
from support.sweeping import evaluate_study

IMAGE = np.zeros((4, 600), np.uint8)
SIZE = 600, 4
LAYER = {"a": [[0.1], [0.3], [0.1]], "b": 0.4, "initial": "input"}
DESIGN = dtcnn.Design(eta=0.5, layers=[LAYER], fixed={"frac_bits": 7, "coef_frac_bits": 6})


def get_resources(row):
    return Resources(row.luts, row.ffs, row.brams, row.dsps)


def estimate(design, device="ecp5-25f", **hardware):
    return estimate_resources(quantise(design), Hardware(**hardware), SIZE, device)


def test_cost_follows_the_step_count_and_the_formats():
    rows = evaluate_study(templates=DESIGN, images=IMAGE, steps=[2, 5], coef_digits=[1, 3])
    assert [(row.core, row.stages) for row in rows] == [("chain", 2)] * 2 + [("chain", 5)] * 2
    assert list(map(get_resources, rows)) == [
        estimate(DESIGN.replace(fixed={"coef_digits": digits}), stages=steps)
        for steps in (2, 5)
        for digits in (1, 3)
    ]
    assert len({row.luts for row in rows}) == 4


def test_run_to_convergence_costs_an_engine():
    (row,) = evaluate_study(templates=DESIGN, images=IMAGE)
    assert (row.core, row.stages, row.message) == ("engine", 8, None)
    assert get_resources(row) == estimate(DESIGN, core="engine")


def test_study_keys_override_the_hardware_of_the_design():
    design = DESIGN.replace(hardware={"stages": 3, "lanes": 4})
    keys = {"hardware": {"lanes": 2, "width": 1920}, "device": "ECP5-85F"}
    (row,) = evaluate_study(templates=design, images=IMAGE, **keys)
    assert get_resources(row) == estimate(DESIGN, "ecp5-85f", stages=3, lanes=2, width=1920)


def test_program_costs_the_sum_of_its_unrolled_tasks():
    program = dtcnn.Program(tasks=[{"name": "smooth", "design": DESIGN, "repeat": 3}])
    (row,) = evaluate_study(templates=program, images=IMAGE, steps=2)
    assert (row.stages, row.luts) == (6, 3 * estimate(DESIGN, stages=2).luts)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"rounding": "stochastic", "steps": 2}, "stochastic"),
        ({"hardware": {"core": "chain"}}, "a chain needs steps"),
        ({"steps": 0}, "stages"),
    ],
)
def test_point_without_hardware_keeps_its_result(keys, cause):
    (row,) = evaluate_study(templates=DESIGN, images=IMAGE, **keys)
    assert row.rms_error is not None and row.status != "failed"
    assert row.luts is row.ffs is row.brams is None
    assert row.message.startswith("no cost") and cause in row.message


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"device": "ecp6"}, "device: unknown device"),
        ({"hardware": {"pixel_bits": 10}}, "belongs in the design"),
        ({"hardware": {"steps": 3}}, "hardware.steps belongs above the first table"),
        ({"hardware": {"bus": "video"}}, r"templates\[1\]: hardware: .*needs lanes = 1"),
    ],
)
def test_invalid_cost_key_names_the_cause(keys, message):
    with pytest.raises(dtcnn.InputError, match=message):
        evaluate_study(templates=DESIGN.replace(hardware={"lanes": 2}), images=IMAGE, **keys)
