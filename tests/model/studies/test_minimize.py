import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dtcnn
from dtcnn.dynamics.tolerance import count_foreground_cells
from dtcnn.studies.word_length import observed_ranges
from dtcnn.studies.word_length.drift_bound import is_drift_bounded
from dtcnn.studies.word_length.format_evaluator import Formats
from dtcnn.studies.word_length.search import find_min_word_lengths

RAMP = np.arange(0, 256, 4, dtype=np.uint8).reshape(8, 8)
GRAY_DESIGN = dtcnn.Design(positive="white", eta=0.7, layers=[{"a": 0.3, "b": 0.43, "z": 0.1}])
SEARCH_SPACE = list(product(range(4), repeat=3))


@given(st.sets(st.sampled_from(SEARCH_SPACE), max_size=8), st.sampled_from([0, 3, 64]))
def test_search_handles_non_monotonic_predicate(feasible, trials):
    feasible |= {(3, 3, 3)}
    best, exhaustive = find_min_word_lengths(
        (3, 3, 3), [range(4)] * 3, feasible.__contains__, trials
    )
    assert best in feasible
    for word_index in range(3):
        assert (
            not {(*best[:word_index], n, *best[word_index + 1 :]) for n in range(best[word_index])}
            & feasible
        )
    assert exhaustive or trials < 64
    assert not exhaustive or sum(best) == min(map(sum, feasible))


@pytest.fixture
def noisy_image(examples):
    return dtcnn.read_image(examples / "horse-noisy.png")[60:108, 40:88]


def test_written_design_matches_float_model_and_is_minimal(
    cli, tmp_path, examples, noisy_image, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    images = {"a.png": noisy_image, "b.png": noisy_image.T[:30].copy()}
    for name, image in images.items():
        dtcnn.write_image(name, image)
    command = "minimize", examples / "denoise.toml", *images
    summary = cli(*command, "--json").json
    original = dtcnn.load(examples / "denoise.toml")
    minimized = dtcnn.load("denoise-minimized.toml")

    expected = [dtcnn.simulate_float(original, image).pixels.tolist() for image in images.values()]

    def matches_float_model(design):
        return expected == [
            dtcnn.simulate(design, image).pixels.tolist() for image in images.values()
        ]

    formats = Formats(*(summary[key] for key in Formats._fields))
    assert formats.apply(original) == minimized
    assert (
        matches_float_model(minimized)
        and dtcnn.check(minimized).certified
        and summary["exhaustive"]
    )
    assert not matches_float_model(
        formats._replace(frac_bits=formats.frac_bits - 1).apply(original)
    )
    assert "pixels differ" in summary["one_bit_fewer"]["frac_bits"]
    x, g, _ = summary["ranges"]
    assert x["proven"] == [-10, 10] and -10 <= x["observed"][0] < -2 < 2 < x["observed"][1] <= 10
    assert g["proven"] == [-4, 4] and summary["integer_bits"] == 2 and summary["overflows"] > 0
    assert cli(*command).status == 0, "a command may replace its own output"
    assert "With one bit fewer" in cli(*command, "-o", "other.toml").out


def test_no_smaller_total_meets_a_stated_error():
    minimized = dtcnn.minimize(GRAY_DESIGN, RAMP, max_error=0.1, trials=5000)
    expected = dtcnn.simulate_float(GRAY_DESIGN, RAMP).output

    def meets_constraint(formats):
        result = dtcnn.simulate(formats.apply(minimized.design), RAMP)
        return result.succeeded and np.abs(result.output - expected).max() <= 0.1

    total = sum(minimized.formats)
    assert minimized.exhaustive and meets_constraint(minimized.formats)
    smaller = [Formats(c, h + 1, f, 2) for c, h, f in product(range(total), repeat=3)]
    assert not any(meets_constraint(formats) for formats in smaller if sum(formats) < total)


def test_min_psnr_and_max_wrong_constraints(noisy_image, examples):
    minimized = dtcnn.minimize(GRAY_DESIGN, RAMP, min_psnr=45, trials=20)
    error = (
        dtcnn.simulate(minimized.design, RAMP).output
        - dtcnn.simulate_float(GRAY_DESIGN, RAMP).output
    )
    assert 10 * math.log10(4 / np.mean(error**2)) >= 45
    assert "PSNR" in minimized.one_bit_fewer["frac_bits"]
    strict, loose = (
        dtcnn.minimize(examples / "denoise.toml", noisy_image, max_wrong=fraction)
        for fraction in (0, 0.02)
    )
    assert sum(loose.formats) < sum(strict.formats)
    reference = dtcnn.simulate_float(loose.design, noisy_image).output
    foreground_fraction = count_foreground_cells(loose.design, reference) / reference.size
    assert loose.design.tolerance_cells * foreground_fraction == pytest.approx(0.02, abs=0.001)


def test_guarantee_is_preserved_if_output_allows_fewer_bits():
    # Rounded to an integer, the centre tap is -2, whose eta_max of 2/3 is below this eta.
    design = dtcnn.Design(eta=0.75, layers=[{"a": -1.55, "b": 9}], fixed={"overflow": "wrap"})
    minimized = dtcnn.minimize(design, np.array([[1.0, -1.0]]))
    assert dtcnn.check(minimized.design).certified and minimized.guarantee == "symmetric"
    assert "guarantee is lost" in minimized.one_bit_fewer["integer_bits"]
    assert minimized.overflows == 0


def test_sufficient_stage_count_remains_sufficient():
    row = np.array([[0] + [255] * 12], np.uint8)
    design = dtcnn.load("shadow-left").replace(eta=0.95)
    final = dtcnn.simulate(design, row)
    stages = final.settled_step + 1
    unconstrained = dtcnn.minimize(design, row).design
    assert (dtcnn.simulate(unconstrained, row, stages).pixels != final.pixels).any()
    minimized = dtcnn.minimize(design.replace(hardware={"stages": stages}), row)
    assert (dtcnn.simulate(minimized.design, row, stages).pixels == final.pixels).all()
    assert f"stages = {stages}" in minimized.one_bit_fewer["eta_frac_bits"]
    assert (
        dtcnn.minimize(design.replace(hardware={"stages": 1}), row).design.fixed
        == unconstrained.fixed
    )


def test_cycling_float_model_is_rejected():
    design = dtcnn.Design(eta=1, max_steps=200, layers=[{"a": -3, "initial": "input"}])
    with pytest.raises(dtcnn.CheckError, match="float model"):
        dtcnn.minimize(design, np.array([[0.5]]))


def test_infeasible_constraint_writes_no_output(tmp_path):
    with pytest.raises(dtcnn.CheckError, match="increase max_error"):
        dtcnn.minimize(GRAY_DESIGN, RAMP, tmp_path / "new.toml", max_error=0)
    assert not list(tmp_path.iterdir())


def test_invalid_options_and_overwriting_inputs_are_rejected(cli, tmp_path):
    design = tmp_path / "d.toml"
    image = tmp_path / "i.png"
    dtcnn.save(GRAY_DESIGN, design)
    dtcnn.write_image(image, RAMP)
    for output in (design, image):
        cli("minimize", design, image, "-o", output).assert_rejected("is an input too")
    for option in ("max-error", "max-wrong", "min-psnr"):
        for value in ("-1", "nan", "inf", "1000", "much"):
            outcome = cli("minimize", design, image, "-o", tmp_path / "n", f"--{option}={value}")
            outcome.assert_rejected(option.replace("-", "_"))
    cli("minimize", design, image, "-o", tmp_path / "n", "--trials=-1").assert_rejected("trials")
    cli(
        "minimize", "logic-and", image, "--initial", tmp_path, "-o", tmp_path / "n"
    ).assert_rejected("read")


DIFFUSION = dtcnn.Design(eta=0.5, layers=[{"a": "[0 1 0; 1 0 1; 0 1 0] / 4", "initial": "input"}])


def test_drift_bound_holds_only_where_the_stall_test_passes(noisy_image):
    image = noisy_image[:16, :16]
    reference = dtcnn.simulate_float(DIFFUSION, image)
    outcomes = set()
    for frac_bits in range(4, 16):
        candidate = DIFFUSION.replace(fixed={"frac_bits": frac_bits})
        result = dtcnn.simulate(candidate, image)
        outcomes.add((is_drift_bounded(candidate, result, DIFFUSION, reference), result.status))
    assert {(True, "converged"), (False, "stalled")} <= outcomes
    assert (True, "stalled") not in outcomes
    other = DIFFUSION.replace(layers=[DIFFUSION.layers[0].replace(z=1e-6)], positive="white")
    assert not is_drift_bounded(candidate, result, other, reference)


def test_long_run_reports_the_steps_that_its_ranges_cover(noisy_image, monkeypatch):
    image = noisy_image[:8, :8]
    complete = dtcnn.minimize(DIFFUSION, image, max_error=0.01, trials=0)
    monkeypatch.setattr(observed_ranges, "_MAX_OBSERVED_STEPS", 10)
    limited = dtcnn.minimize(DIFFUSION, image, max_error=0.01, trials=0)
    assert (complete.observed_steps, limited.observed_steps) == (None, 10)
    assert limited.design == complete.design


def test_infeasible_search_names_the_digit_limit():
    layer = {"a": [[0.3, 0.3, 0.3]], "initial": "input"}
    design = dtcnn.Design(layers=[layer], steps=4, eta=0.5, fixed={"coef_digits": 1})
    image = np.random.default_rng(0).integers(0, 256, (8, 8), np.uint8)
    with pytest.raises(dtcnn.CheckError, match="raise or remove coef_digits"):
        dtcnn.minimize(design, image)
