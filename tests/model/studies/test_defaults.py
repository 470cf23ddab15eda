"""The defaults of a sweep: fixed when it starts, and never the cause of a failed point."""

import json
import shutil
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import dtcnn
from dtcnn.errors import InputError
from dtcnn.studies.sweeps.grid import SweepGrid
from dtcnn.studies.sweeps.manifest import read_manifest
from dtcnn.studies.sweeps.point_evaluator import PointEvaluator
from dtcnn.studies.sweeps.rows import ResultRow
from dtcnn.studies.word_length.format_evaluator import Formats
from support.sweeping import RANDOM_IMAGES, evaluate_study

# The taps sum to 0.88, and to 1.25 at three fraction bits.
SMOOTHING = [[0.07, 0.1, 0.07], [0.1, 0.2, 0.1], [0.07, 0.1, 0.07]]
STORED_COLUMN_COUNT = ResultRow._fields.index("message") + 1


@pytest.fixture
def directory(tmp_path):
    """A study and the sweep that dtcnn 0.1.0 made of it."""
    return shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "format_1")


def read_journal_rows(directory):
    records = map(json.loads, (directory / "results/points.jsonl").read_text().splitlines())
    return sorted(ResultRow(*record) for record in records if isinstance(record, list))


def assert_rows_equal(rows, expected_rows):
    """Floats may differ in their last bits between processors."""
    for row, expected in zip(rows, expected_rows, strict=True):
        assert list(row[:STORED_COLUMN_COUNT]) == [
            pytest.approx(value, abs=1e-8) if isinstance(value, float) else value
            for value in expected[:STORED_COLUMN_COUNT]
        ]


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("fixture_name", ["format_1", "format_2"])
def test_older_sweep_resumes_with_stored_defaults(tmp_path, fixture_name):
    directory = shutil.copytree(Path(__file__).with_name(fixture_name), tmp_path / fixture_name)
    # These formats have no costs, so the hardware does not identify their studies.
    replace_text(directory / "blur.toml", "[[layer]]", "hardware.lanes = 2\n[[layer]]")
    expected_rows = read_journal_rows(directory)
    sweep = dtcnn.sweep(directory / "study.toml", directory / "results", jobs=1)
    assert sweep.computed == 0
    assert_rows_equal(sweep.rows(), expected_rows)
    table = (directory / "results/results.csv").read_text()
    stored_columns = json.loads((directory / "results/study.json").read_text())["columns"]
    assert table.startswith(",".join(stored_columns))

    journal_path = directory / "results/points.jsonl"
    lines = journal_path.read_bytes().splitlines(keepends=True)
    journal_path.write_bytes(b"".join(lines[:2]) + lines[2][:30])
    sweep = dtcnn.sweep(directory / "study.toml", directory / "results", jobs=1)
    assert sweep.computed == len(expected_rows) - 1
    assert_rows_equal(sweep.rows(), expected_rows)
    # Stored and new records agree in the columns that the stored ones lack.
    added_columns = {(row.cell_model, row.datapath, row.luts) for row in sweep.rows()}
    assert added_columns == {("chua-yang", "exact", None)}


def test_new_sweep_of_format_1_study_uses_current_defaults(directory):
    grid = SweepGrid.from_study(directory / "study.toml")
    new_rows = map(PointEvaluator(grid).evaluate, range(0, grid.point_count, 2))
    old_rows = read_journal_rows(directory)[::2]
    rows = {old.template: (old, new) for old, new in zip(old_rows, new_rows, strict=True)}
    for template, column in (
        ("blur.toml", "coef_frac_bits"),
        ("holes.toml", "eta"),
        ("shadow.tem", "eta"),
        ("sparse.toml", "status"),
    ):
        old, new = rows[template]
        assert getattr(old, column) != getattr(new, column), template


@pytest.mark.parametrize(
    ("file_name", "old", "new"),
    [
        ("sparse.toml", "frac_bits = 4", ""),
        ("sparse.toml", "eta = 0.125", ""),
        ("holes.toml", "positive", "eta = 1\npositive"),
        ("shadow.tem", "1.8", "1.9"),
        ("shadow.tem", "Zero-flux", "Periodic"),
    ],
)
def test_a_changed_design_does_not_resume_a_format_1_sweep(directory, file_name, old, new):
    replace_text(directory / file_name, old, new)
    with pytest.raises(InputError, match="different study, with other templates"):
        dtcnn.sweep(directory / "study.toml", directory / "results")


def test_a_template_file_that_is_now_rejected_does_not_block_a_format_1_sweep(directory):
    replace_text(directory / "shadow.tem", "Feedback:", "Colour: red\nFeedback:")
    with pytest.raises(InputError):
        dtcnn.load(directory / "shadow.tem")
    assert dtcnn.sweep(directory / "study.toml", directory / "results").computed == 0


def test_a_new_sweep_is_not_affected_by_later_defaults(tmp_path, monkeypatch):
    design = dtcnn.Design(layers=[{"a": SMOOTHING, "b": 0.12}])
    study = dtcnn.Study(
        templates=design, random_images=RANDOM_IMAGES, rounding=["toward-zero", "floor"]
    )
    grid = SweepGrid.from_study(study)
    (tmp_path / "study.json").write_text(grid.create_manifest().to_json())
    expected = PointEvaluator(grid).evaluate(1)

    formats = {"frac_bits": 5, "coef_frac_bits": 5}
    monkeypatch.setattr("dtcnn.schema.design.derive_formats", lambda _: formats)
    quantised = SimpleNamespace(eta=Fraction(1, 16))
    monkeypatch.setattr("dtcnn.studies.sweeps.templates.quantise_design", lambda _: quantised)
    study = study.replace(templates=design.replace())
    changed = PointEvaluator(SweepGrid.from_study(study)).evaluate(1)
    assert (changed.frac_bits, changed.eta) == (5, 1 / 16)
    resumed_grid = SweepGrid.from_study(study, read_manifest(tmp_path))
    assert resumed_grid.compute_identity() == grid.compute_identity()
    assert PointEvaluator(resumed_grid).evaluate(1) == expected


@pytest.mark.parametrize(
    ("layer", "settings"),
    [
        ({"a": SMOOTHING}, {"coef_frac_bits": [3, 8]}),
        # Contractive as typed, and with no guarantee, so no default eta, once rounded.
        ({"a": [[0, 0.2, 0.07], [0.2, 0, -0.2], [0, 0.2, 0]]}, {"coef_frac_bits": [3, 8]}),
        ({"a": [[0.33, 0.33, 0.33]]}, {"state_bits": [12, 24]}),
    ],
)
def test_defaults_do_not_cause_failed_points(layer, settings):
    design = dtcnn.Design(layers=[layer | {"b": 0.01}])
    rows = evaluate_study(templates=design, random_images=RANDOM_IMAGES, **settings)
    assert [row.message for row in rows] == [None, None]


def test_a_default_eta_that_rounds_to_0_is_skipped():
    design = dtcnn.Design(layers=[{"a": -2, "b": 1}])
    rows = evaluate_study(templates=design, random_images=RANDOM_IMAGES, eta_frac_bits=[0, 8])
    assert [row.status for row in rows] == ["skipped", "converged"]


def test_minimize_may_round_a_to_several_equilibria():
    design = dtcnn.Design(layers=[{"a": 0.9, "b": 2}])
    image = np.array([[1.0, -1.0]])
    result = dtcnn.minimize(design, image)
    assert result.formats.coef_frac_bits == 0
    assert dtcnn.simulate(result.design, image).output.tolist() == image.tolist()
    assert Formats(8, 8, 8, 4).apply(design).layers == design.layers
