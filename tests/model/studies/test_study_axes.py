"""Axes for coefficients, steps, cell models and arithmetics; cases; targets; NumPy arrays."""

import math
from fractions import Fraction

import numpy as np
import pytest

import dtcnn
from dtcnn.studies.sweeps.grid import SweepGrid
from support.sweeping import RANDOM_IMAGES, evaluate_study

IMAGE = np.random.default_rng(3).integers(0, 256, (5, 6), np.uint8)
FORMATS = {"frac_bits": 6, "coef_frac_bits": 6}


def make_design(*layers, **keys):
    layers = [{"initial": "input"} | layer for layer in layers]
    return dtcnn.Design(**{"positive": "white", "layers": layers, "fixed": FORMATS} | keys)


def create_grid(**keys):
    return SweepGrid.from_study(dtcnn.Study(**{"images": IMAGE} | keys))


def list_results(rows):
    """Return the columns of `rows` that do not describe how the study was written."""
    blank_columns = dict.fromkeys(("point", "template", "coefficients", "requested_steps"))
    return [row._replace(**blank_columns) for row in rows]


def assert_same_results(study_keys, designs):
    """Check that a study with `study_keys` gives the rows of one with each of `designs`."""
    expected = [evaluate_study(templates=design, images=IMAGE)[0] for design in designs]
    assert len({row.total_error for row in expected}) == len(designs)
    assert list_results(evaluate_study(images=IMAGE, **study_keys)) == list_results(expected)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, [[2]]),
        ({"offset": [-1, 1]}, [[0, 0, 2], [0, 7, 0], [0, 0, 0]]),
        ({"offset": [[0, 1], [0, -2]]}, [[2, 0, 7, 2, 0]]),
        ({"offset": [1, 1], "symmetry": "point"}, [[2, 0, 0], [0, 7, 0], [0, 0, 2]]),
        ({"offset": [0, 1], "symmetry": "antisymmetric"}, [[-2, 7, 2]]),
        ({"offset": [1, 1], "symmetry": "axes"}, [[2, 0, 2], [0, 7, 0], [2, 0, 2]]),
        ({"offset": [1, 0], "symmetry": "axes"}, [[2], [7], [2]]),
        ({"offset": np.array([0, 1]), "symmetry": "isotropic"}, [[0, 2, 0], [2, 7, 2], [0, 2, 0]]),
    ],
)
def test_coefficient_axis_sets_symmetric_taps(keys, expected):
    design = make_design({"b": 7})
    (axis,) = create_grid(
        templates=design, coefficient=[{"key": "b", "values": 2} | keys]
    ).coefficient_axes
    assert axis.apply_value(design, Fraction(2)) == make_design({"b": expected})


def test_tap_z_and_step_axes_equal_the_designs_written_out():
    axis = {"key": "a", "offset": [0, 1], "symmetry": "point", "values": [0.1, -0.7]}
    # No eta is stated, and the default differs between the two couplings.
    assert_same_results(
        {
            "templates": make_design({"b": 0.4}),
            "coefficient": [axis],
            "z": [0, 0.3],
            "steps": [1, 3],
        },
        [
            make_design({"a": [tap, 0, tap], "b": 0.4, "z": z}, steps=steps)
            for tap in (0.1, -0.7)
            for z in (0, 0.3)
            for steps in (1, 3)
        ],
    )


def test_term_axis_sets_the_taps_of_its_layer():
    def make_layered_design(tap):
        terms = [{"source": "input", "taps": 0.1}, {"source": "y1", "taps": [tap, 0.2, 0]}]
        return make_design({"b": 0.7}, {"term": terms}, eta=0.5)

    axis = {"layer": 2, "term": 2, "offset": [0, -1], "values": [0.3, 0.6]}
    assert_same_results(
        {"templates": make_layered_design(0), "coefficient": [axis]},
        [make_layered_design(0.3), make_layered_design(0.6)],
    )


def make_program(z):
    designs = {"first": make_design({"b": 0.7, "z": z}), "second": make_design({"b": -0.9})}
    return dtcnn.Program(tasks=[{"name": name, "design": designs[name]} for name in designs])


def test_coefficient_axis_changes_only_its_task():
    assert_same_results(
        {
            "templates": make_program(0),
            "coefficient": [{"task": "first", "key": "z", "values": [0.1, 0.4]}],
        },
        [make_program(0.1), make_program(0.4)],
    )


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("cell_model", ["chua-yang", "full-signal-range", "sign"]),
        ("coef_digits", [1, 2, "unlimited"]),
        ("datapath", ["exact", "per-product"]),
    ],
)
def test_arithmetic_axis_equals_the_designs_written_out(key, values):
    design = make_design({"a": [-0.7, 0.9, -0.7], "b": 0.7}, eta=0.75, steps=4)
    designs = [
        design.replace(cell_model=value)
        if key == "cell_model"
        else design.replace(fixed={key: None if value == "unlimited" else value})
        for value in values
    ]
    assert_same_results({"templates": design, key: values}, designs)


def test_step_is_safe_if_only_the_datapath_loses_the_guarantee():
    keys = {"templates": make_design({"a": 0.5, "b": 1}), "images": IMAGE}
    (row,) = evaluate_study(datapath="per-product", **keys)
    assert (row.safe_step, row.certified) == (True, False)


def test_stochastic_point_is_reproduced_by_its_seed():
    design = make_design({"a": 0.3, "b": 0.4}, eta=0.25, steps=5)
    keys = {"templates": design, "images": [IMAGE, IMAGE], "rounding": ["stochastic", "floor"]}
    rows = evaluate_study(**keys)
    assert rows == evaluate_study(**keys)
    assert rows[1].rounding_seed is None
    assert (
        len({rows[0].rms_error, rows[2].rms_error, evaluate_study(seed=1, **keys)[0].rms_error})
        == 3
    )
    seeded = design.replace(fixed={"rounding": "stochastic", "seed": rows[2].rounding_seed})
    errors = dtcnn.simulate(seeded, IMAGE).output - dtcnn.simulate_float(design, IMAGE).output
    assert rows[2].rms_error == pytest.approx(math.sqrt(np.mean(errors**2)))


def test_cases_override_the_top_level_axes():
    cases = [{}, {"datapath": "per-product", "rounding": "floor"}, {"eta": 1, "frac_bits": 9}]
    grid = create_grid(templates="edge", frac_bits=[3, 4], eta_ratio=0.5, case=cases)
    rows = [grid.get_point(index).row for index in range(grid.point_count)]
    assert [
        (row.datapath, row.rounding, row.frac_bits, row.eta_ratio, row.eta) for row in rows
    ] == [
        ("exact", "toward-zero", 3, 0.5, None),
        ("exact", "toward-zero", 4, 0.5, None),
        ("per-product", "floor", 3, 0.5, None),
        ("per-product", "floor", 4, 0.5, None),
        ("exact", "toward-zero", 9, None, 1),
    ]


@pytest.mark.parametrize("positive", ["white", "black"])
def test_each_image_is_scored_against_its_target(positive):
    inverter = make_design({"b": -1}, eta=1, positive=positive)
    images = np.uint8([[[0, 0, 255, 255, 0]], [[255, 0, 0, 0, 0]]])
    targets = 255 - images
    targets[1, 0, 2] = 0
    exact, inexact = evaluate_study(templates=inverter, images=images, targets=targets)
    assert (exact.target_wrong_pixels, exact.target_rms_error, exact.target_psnr_db) == (
        0,
        0,
        math.inf,
    )
    assert (inexact.target_wrong_pixels, inexact.wrong_pixels) == (1, 0)
    assert inexact.target_rms_error == pytest.approx(math.sqrt(4 / 5))
    assert inexact.target_psnr_db == pytest.approx(10 * math.log10(5))
    rows = evaluate_study(templates=inverter, images=images, targets=targets[0])
    assert [row.target_wrong_pixels for row in rows] == [0, 3]


def test_every_axis_takes_a_numpy_array():
    values = {
        "templates": ["edge", "hole-filler"],
        "cell_model": ["sign", "chua-yang"],
        "steps": [1, 2],
        "eta": [0.25, 1],
        "z": [-0.5, 0.5],
        "eta_frac_bits": [4, 5],
        "coef_frac_bits": [4, 5],
        "coef_digits": [1, 2],
        "frac_bits": [2, 4, 6],
        "state_bits": [12, 16],
        "datapath": ["exact", "per-product"],
        "overflow": ["wrap"],
        "rounding": ["floor", "stochastic"],
    }
    arrays = {key: np.array(axis) for key, axis in values.items()} | {
        "frac_bits": np.linspace(2, 6, 3)
    }
    assert dtcnn.Study(images="a.png", **arrays) == dtcnn.Study(images="a.png", **values)
    axis = {"key": "a", "values": np.arange(-0.3, 0.15, 0.1)}
    assert create_grid(templates="edge", coefficient=[axis]).coefficient_axes[0].values[3] == 0


@pytest.mark.parametrize(
    "changes",
    [
        {"z": [0, 2]},
        {"steps": [1, 3]},
        {"targets": 255 - IMAGE},
        {"coefficient": [{"key": "a", "values": 1, "offset": [0, 1]}]},
        {"case": [{"coef_digits": 2}]},
        {"device": "ecp5-85f"},
        {"hardware": {"lanes": 2}},
    ],
)
def test_each_key_is_part_of_the_identity(changes):
    keys = {
        "templates": "edge",
        "z": [0, 1],
        "steps": [1, 2],
        "targets": IMAGE,
        "coefficient": [{"key": "a", "values": 1}],
        "case": [{"coef_digits": 1}],
    }
    assert (
        create_grid(**keys).compute_identity() != create_grid(**keys | changes).compute_identity()
    )


A_CENTRE = {"key": "a", "values": [0, 1]}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"coefficient": A_CENTRE}, r"write \[\[coefficient\]\] with two brackets"),
        ({"coefficient": [A_CENTRE] * 33}, "1 to 32 coefficients"),
        ({"coefficient": [{"values": 1}]}, r"coefficient\[1\]: give either key"),
        ({"coefficient": [{"key": "a"}]}, r"coefficient\[1\].values: this key is required"),
        ({"coefficient": [A_CENTRE | {"offset": [0, 16]}]}, "offset: should be within"),
        ({"coefficient": [A_CENTRE | {"offset": [0.5, 1]}]}, "offset: should be two integers"),
        ({"coefficient": [A_CENTRE | {"symmetry": "antisymmetric"}]}, "both signs"),
        ({"coefficient": [A_CENTRE | {"key": "z", "offset": [0, 1]}]}, "no offset"),
        ({"coefficient": [A_CENTRE | {"name": "eta"}]}, "'eta' is a column"),
        ({"coefficient": [A_CENTRE | {"layer": 2}]}, r"templates\[1\]: .*last layer is 1"),
        ({"coefficient": [A_CENTRE | {"task": "t"}]}, "needs a program"),
        ({"coefficient": [A_CENTRE | {"frac_bits": 3}]}, "belongs above the first table"),
        ({"coefficient": [{"term": 1, "values": 1}]}, "term count is 0"),
        ({"coefficient": [A_CENTRE, A_CENTRE | {"layer": 1}]}, r"both set the tap at \[0, 0\]"),
        ({"coefficient": [A_CENTRE | {"name": "z"}], "z": 1}, "both have the name 'z'"),
        ({"z": 1, "templates": make_design({}, {})}, "z: layer is required"),
        ({"z": 1, "templates": make_program(0)}, "task is required"),
        ({"z": [0, 1], "templates": make_design({"b": 1}, positive=None)}, "set positive"),
        ({"z": range(2000), "steps": range(1000)}, "2,000 z x 1,000 steps make 2,000,000"),
        ({"z": range(10**20)}, "the range exceeds the limit of 10,000 values"),
        ({"eta": np.ones((2, 2))}, r"eta: should be an array of one dimension"),
        ({"case": [{"steps": [1, 2]}, {"steps": [2, 3]}]}, r"case\[2\] repeats points"),
        ({"case": [{"seed": 1}]}, "case.seed belongs above the first table"),
        ({"case": [{"eta": 1, "eta_ratio": 1}]}, r"case\[1\]: give eta or eta_ratio"),
        ({"targets": [IMAGE, IMAGE]}, "one for each of the 1 inputs, not 2"),
        ({"targets": IMAGE.T}, r"targets\[1\]: the image is 5 x 6, and array 1 is 6 x 5"),
        ({"targets": IMAGE, "random_images": RANDOM_IMAGES | {"width": 2}}, "random_images is 2"),
        ({"titles": ["A", "B"]}, "titles: should list one for each"),
    ],
)
def test_invalid_study_names_the_cause(keys, message):
    with pytest.raises(dtcnn.InputError, match=message):
        create_grid(**{"templates": "edge"} | keys)
