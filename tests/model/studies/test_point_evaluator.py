import math
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest

import dtcnn
from dtcnn.studies.sweeps import point_evaluator
from dtcnn.studies.sweeps.grid import SweepGrid
from support import reference
from support.sweeping import RANDOM_IMAGES, evaluate_study, make_study_keys


def make_single_cell_design(a, z, initial, **keys):
    return dtcnn.Design(positive="white", layers=[{"a": a, "z": z, "initial": initial}], **keys)


def evaluate_single_point(design, **keys):
    (row,) = evaluate_study(templates=design, images=np.zeros((1, 1)), **keys)
    return row


def compute_reference_energy(design, x, u):
    layer = design.layers[0]
    fixed = design.fixed
    y = reference.clip_outputs(x, fixed)
    feedback = reference.correlate(layer.a, y, 0, fixed)
    terms = reference.map_cells(
        lambda y, feedback, g: y * (y - Fraction(feedback, 2**fixed.coef_frac_bits) - 2 * g),
        *(y, feedback, reference.compute_bias(layer, u, fixed)),
    )
    return sum(map(sum, terms)) / (2 * 4**fixed.frac_bits)


def test_rows_match_reference_model():
    keys = make_study_keys(12, frac_bits=3, rounding=["floor", "half-up"], eta_ratio=0.99)
    keys |= {"random_templates": {"count": 12, "rows": 1}}
    grid = SweepGrid.from_study(dtcnn.Study(**keys))
    rows = evaluate_study(**keys)
    for index, row in enumerate(rows):
        design = grid.get_design(grid.get_point(index).variant.template_index).replace(
            eta=row.eta_quantised, fixed={"frac_bits": 3, "rounding": row.rounding}
        )
        u = reference.read_pixels(design, grid.get_image(0).tolist())
        states = [
            x for (x,) in reference.compute_trajectory(design, u, row.steps + (row.period or 1))
        ]
        assert states.index(states[-1]) == row.steps
        assert all(states.index(x) == k for k, x in enumerate(states[:-1]))
        assert (row.status == "cycle") == (states[-1] != states[-2])
        assert row.converged_step == (None if row.status == "cycle" else row.steps)
        energies = [compute_reference_energy(design, x, u) for x in states]
        rises = [
            current - previous for previous, current in pairwise(energies) if current > previous
        ]
        assert row.energy_rises == len(rises)
        assert (row.largest_rise, row.total_rise) == (max(rises, default=0), sum(rises))
    assert any(row.status == "cycle" for row in rows)
    assert any(row.energy_rises for row in rows)


def test_toward_zero_converges_at_safe_steps():
    for row in evaluate_study(
        **make_study_keys(15, rounding="toward-zero", eta_ratio=0.99, max_steps=9999)
    ):
        assert row.safe_step and row.certified
        assert row.energy_rises == 0 and row.status in ("converged", "stalled")
        assert row.eta == pytest.approx(0.99 * row.eta_max)


def test_error_components_isolate_their_sources():
    # x' = x + eta (z - x), from 0.
    row = evaluate_single_point(make_single_cell_design(0, 0.5, 0), eta=0.5, steps=2, frac_bits=20)
    assert row.step_size_error == pytest.approx(0.5 * ((31 / 32) ** 32 - 0.25))
    assert row.total_error == pytest.approx(row.step_size_error)
    assert row.coefficient_error == row.arithmetic_error == 0
    assert row.psnr_db == math.inf

    row = evaluate_single_point(
        make_single_cell_design(0, 0.4, 0), eta=1, frac_bits=20, coef_frac_bits=1
    )
    assert row.coefficient_error == row.largest_error == pytest.approx(0.1)
    assert row.step_size_error < 1e-6 and row.arithmetic_error == 0
    assert (row.wrong_pixels, row.psnr_db) == (1, pytest.approx(20 * math.log10(20)))

    row = evaluate_single_point(
        make_single_cell_design(0, 1, 0), eta="1/16", frac_bits=6, rounding="floor"
    )
    assert row.status == "stalled"
    assert row.arithmetic_error == pytest.approx(15 / 64)
    assert row.step_size_error < 1e-6 and row.coefficient_error == 0


def test_error_components_are_empty_if_float_model_cycles():
    row = evaluate_single_point(make_single_cell_design(-3, 0, 0.5), eta=1)
    assert (row.status, row.period, row.float_status) == ("cycle", 2, "cycle")
    assert row.safe_step is False and row.step_size_error == pytest.approx(1)
    assert row.coefficient_error is row.arithmetic_error is None


def test_saturations_are_counted_for_narrow_state_word():
    design = make_single_cell_design(2, 4, 1, eta=1)
    assert evaluate_single_point(design, integer_bits=2).saturations > 0
    assert evaluate_single_point(design).saturations == 0
    assert evaluate_single_point(design).integer_bits == 4


def test_explicit_state_bits_preserve_integer_bits(examples):
    rows = evaluate_study(
        templates=examples / "denoise.toml", random_images=RANDOM_IMAGES, frac_bits=[3, 20]
    )
    assert [row.state_bits for row in rows] == [8, 25]


def test_energy_is_empty_for_asymmetric_template():
    (row,) = evaluate_study(templates="ccd-horizontal", random_images=RANDOM_IMAGES, eta=0.25)
    assert row.status == "converged"
    assert row.energy_rises is row.eta_max is None


def test_upper_layer_energy_counts_after_lower_layer_converges():
    layers = [{"a": 0, "z": -1, "initial": 1}, {"a": 3, "b": 1, "initial": 1}]
    design = dtcnn.Design(positive="white", eta=0.25, layers=layers)
    upper_energy = dtcnn.simulate(design, np.zeros((1, 1)), energy=True).energy[1]
    assert upper_energy[1] > upper_energy[0]
    assert evaluate_single_point(design).energy_rises == 0


def test_eta_ratio_without_valid_eta_is_skipped():
    assert (
        evaluate_single_point(make_single_cell_design(0, 0, 0), eta_ratio=1.5).status == "skipped"
    )
    (row,) = evaluate_study(templates="ccd-horizontal", random_images=RANDOM_IMAGES, eta_ratio=0.5)
    assert (row.status, row.message) == ("skipped", "this template has no eta_max")


def test_initial_image_is_passed_only_to_templates_that_read_it():
    black = np.zeros((3, 3), np.uint8)
    rows = evaluate_study(templates=["logic-and", "edge"], images=black, initial=black)
    assert [row.status for row in rows] == ["converged", "converged"]


def test_float_runs_are_shared_between_points(monkeypatch, examples):
    etas = []

    def record_run(design, *args, **keys):
        etas.append(design.eta)
        return dtcnn.simulate_float(design, *args, **keys)

    monkeypatch.setattr(point_evaluator, "simulate_float", record_run)
    keys = make_study_keys(1, random_templates=None, coef_frac_bits="frac_bits")
    del keys["eta_ratio"]
    assert len(evaluate_study(templates=examples / "denoise.toml", eta=[0.25, 0.5], **keys)) == 8
    assert sorted(etas) == [1 / 32, 0.25, 0.5]
