import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

import dtcnn
from dtcnn.studies.sweeps.grid import SweepGrid
from dtcnn.studies.sweeps.random_inputs import RandomImages, RandomTemplates

TABLES = {
    "random_templates": {"count": "2"},
    "random_images": {"width": "4", "height": "4"},
}
INVALID_FOR_ALL_KEYS = [
    "-1",
    "nan",
    "inf",
    "1e999",
    "true",
    '"many"',
    "[]",
    "{}",
    "1979-05-27",
    "9" * 30,
]
NON_INTEGERS = ["1.5", '"3"']
INVALID_VALUES = {
    "format": [*NON_INTEGERS, "0", "2"],
    "seed": NON_INTEGERS,
    "steps": NON_INTEGERS,
    "max_steps": [*NON_INTEGERS, "0"],
    "reference_eta": ["0", "1.5"],
    "eta": ["0", "1.01", '"1/0"', "[0.5, 0.50]", "{from = 0.1, to = 0.9}", "[[0.5]]"],
    "eta_ratio": ["0", "{from = 1, to = 2, step = 0}", "{from = 0.1, to = 1, step = 1e-90}"],
    "eta_frac_bits": [*NON_INTEGERS, "63"],
    "coef_frac_bits": [*NON_INTEGERS, "63", '"state_bits"'],
    "frac_bits": [*NON_INTEGERS, "63", "{from = 8, to = 2}", "{from = 1, until = 2}", "{to = nan}"],
    "state_bits": [*NON_INTEGERS, "1", "65"],
    "integer_bits": [*NON_INTEGERS, "1", "65"],
    "rounding": ['"nearest"', '["floor", "floor"]'],
    "cell_model": ['"linear"'],
    "datapath": ['"rounded"'],
    "coef_digits": [*NON_INTEGERS, "0", "65"],
    "overflow": ['"clip"'],
    "random_templates.count": [*NON_INTEGERS, "0"],
    "random_templates.rows": [*NON_INTEGERS, "0", "2", "33"],
    "random_templates.columns": [*NON_INTEGERS, "0", "2", "33"],
    "random_templates.magnitude": ["0"],
    "random_images.count": [*NON_INTEGERS, "0"],
    "random_images.width": [*NON_INTEGERS, "0", "32769"],
    "random_images.height": [*NON_INTEGERS, "0", "32769"],
}


def write_study_file(directory, **changes):
    keys = {
        f"{name}.{key}": value for name, table in TABLES.items() for key, value in table.items()
    }
    path = directory / "study.toml"
    path.write_text("".join(f"{key} = {value}\n" for key, value in (keys | changes).items()))
    return path


@pytest.mark.parametrize("key", INVALID_VALUES)
def test_invalid_value_error_names_its_key(cli, tmp_path, key):
    for value in INVALID_FOR_ALL_KEYS + INVALID_VALUES[key]:
        cli(
            "sweep", write_study_file(tmp_path, **{key: value}), "-o", tmp_path / "out"
        ).assert_rejected(key)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"frac_bit": "3"}, ["frac_bit", "did you mean 'frac_bits'"]),
        ({"eta": "0.5", "eta_ratio": "0.5"}, ["eta or eta_ratio"]),
        ({"state_bits": "8", "integer_bits": "3"}, ["state_bits or integer_bits"]),
        ({"format": "2", "novelty": "1"}, ["format 2", "upgrade"]),
        ({"templates": '["edge", "nowhere.toml"]'}, ["templates[2]", "nowhere.toml"]),
        ({"templates": '["edge", "edge"]'}, ["templates[2]", "already used"]),
        ({"templates": "[3]"}, ["templates[1]"]),
        ({"templates": '"logic-and"'}, ["initial", "templates[1]"]),
        ({"images": '"nowhere.png"'}, ["images[1]", "nowhere.png"]),
        ({"images": '"study.toml"'}, ["images[1]"]),
        ({"random_images.width": "32768", "random_images.height": "32768"}, ["random_images"]),
    ],
)
def test_a_malformed_study_names_the_key(cli, tmp_path, changes, words):
    cli("sweep", write_study_file(tmp_path, **changes), "-o", tmp_path / "out").assert_rejected(
        *words
    )


def test_templates_and_images_are_required():
    with pytest.raises(dtcnn.InputError, match=r"^templates"):
        dtcnn.Study(images="a.png")
    with pytest.raises(dtcnn.InputError, match=r"^images"):
        dtcnn.Study(templates="edge")


def test_misplaced_top_level_key_is_reported(tmp_path):
    with pytest.raises(dtcnn.InputError, match="frac_bits belongs above the first table"):
        SweepGrid.from_study(write_study_file(tmp_path, **{"random_images.frac_bits": "4"}))


def test_point_limit_is_checked_before_allocation(tmp_path):
    SweepGrid.from_study(write_study_file(tmp_path))
    oversized_keys = {"random_templates.count": "1000000", "random_images.count": "1000000"}
    tracemalloc.start()
    with pytest.raises(dtcnn.InputError, match=r"63,000,000,000,000 points.*1,000,000"):
        SweepGrid.from_study(
            write_study_file(tmp_path, frac_bits="{from = 0, to = 62}", **oversized_keys)
        )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4_000_000


def test_ranges_are_exact_and_include_both_ends(tmp_path):
    path = write_study_file(tmp_path, eta="{from = 0.1, to = 0.3, step = 0.1}", frac_bits="[4, 2]")
    grid = SweepGrid.from_study(path)
    assert grid.study.eta == (Fraction(1, 10), Fraction(2, 10), Fraction(3, 10))
    rows = [grid.get_point(index).row for index in range(grid.point_count)]
    assert len({(row.template, row.eta, row.frac_bits) for row in rows}) == grid.point_count == 12


def test_paths_are_relative_to_study_and_directories_are_expanded(tmp_path, examples):
    (tmp_path / "frames").mkdir()
    for name in ("b.png", "a.png"):
        dtcnn.write_image(tmp_path / "frames" / name, np.zeros((2, 2), np.uint8))
    (tmp_path / "d.toml").write_text((examples / "denoise.toml").read_text())
    grid = SweepGrid.from_study(write_study_file(tmp_path, templates='"d.toml"', images='"frames"'))
    assert list(grid.images) == ["frames/a.png", "frames/b.png"]
    assert grid.shape == (3, 3, 1)


def test_random_samples_depend_only_on_seed_and_sample_number():
    single = RandomTemplates(count=1)
    multiple = RandomTemplates(count=99)
    assert single.generate(7, 1) == multiple.generate(7, 1)
    assert len({multiple.generate(seed, n).layers for seed in (7, 8) for n in (1, 2)}) == 4
    assert all(dtcnn.check(multiple.generate(0, n), (5, 4)).symmetric for n in range(1, 20))
    assert not dtcnn.check(single.replace(symmetric=False).generate(0, 1), (5, 4)).symmetric
    images = RandomImages(width=30, height=20, binary=True)
    assert images.generate(0, 1).shape == (20, 30)
    assert set(images.generate(0, 1).flat) == {0, 255}
    assert not np.array_equal(images.generate(0, 1), images.generate(1, 1))
