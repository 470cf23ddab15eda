from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings

import dtcnn
from dtcnn import Design, Fixed, Hardware, InputError, Layer, limits
from dtcnn.catalogue.entries import load_catalogue
from dtcnn.io.design_reader import list_design_files
from dtcnn.io.design_writer import to_toml
from dtcnn.schema.recoder import Recoder
from support import strategies

IMAGE = np.random.default_rng(8).integers(0, 256, (12, 14), dtype=np.uint8)


@pytest.fixture(autouse=True)
def use_temp_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def load(tmp_path):
    def load_text(text):
        (tmp_path / "design.toml").write_text(text, encoding="utf-8")
        return dtcnn.load("design.toml")

    return load_text


def test_explicit_keys_override_template_keys(load):
    assert load('name = "edge"\n[[layer]]\ntemplate = "edge"') == dtcnn.load("edge")
    design = load('eta = "1/8"\nfixed.frac_bits = 9\n[[layer]]\ntemplate = "diffusion-3x3"\nz = 1')
    assert (design.eta, design.steps, design.positive) == (Fraction(1, 8), 20, "black")
    assert (design.fixed.frac_bits, design.fixed.coef_frac_bits, design.layers[0].z) == (9, 12, 1)
    assert load('max_steps = 99\n[[layer]]\ntemplate = "patch-maker"').steps is None


@pytest.mark.parametrize("name", ["hole-filler", "threshold", "paper-hole-filler", "corner"])
def test_opposite_polarity_gives_the_same_pixels(name):
    original = dtcnn.load(name)
    inverted = Design(
        positive="white" if original.positive == "black" else "black", layers=[{"template": name}]
    )
    first = dtcnn.simulate(original, IMAGE)
    second = dtcnn.simulate(inverted, IMAGE)
    np.testing.assert_array_equal(first.state, -second.state)
    np.testing.assert_array_equal(first.pixels, second.pixels)


def test_override_uses_the_design_polarity():
    layer = Design(positive="white", layers=[{"template": "hole-filler", "z": 0.5}]).layers[0]
    assert (layer.z, layer.initial, layer.boundary) == (0.5, -1, 1)


def test_several_templates_use_the_first_polarity_and_minimum_eta():
    design = Design(layers=[{"template": "edge-gray"}, {"template": "paper-hole-filler"}])
    assert (design.positive, design.eta, design.fixed.frac_bits) == ("black", Fraction(4, 5), 13)
    assert design.layers[1].z == -1


def test_template_does_not_set_the_polarity_of_other_layers():
    design = Design(layers=[{"template": "edge"}, {"a": 0, "b": 1, "z": 0.5}])
    with pytest.raises(InputError, match="set positive"):
        dtcnn.simulate(design, IMAGE)


def test_overriding_a_discards_the_template_eta():
    design = Design(layers=[{"template": "edge", "a": [3, 2, 3]}])
    assert dtcnn.check(design).certified


def test_template_paths_are_relative_to_the_design_file(tmp_path):
    directory = tmp_path / "work"
    directory.mkdir()
    (directory / "lib.m").write_text("X_A = 2; X_I = 1; Y_A = 3")
    (directory / "d.toml").write_text('positive = "white"\n[[layer]]\ntemplate = "lib.m:X"')
    assert dtcnn.load("work/d.toml").layers == (Layer(a=2, z=-1),)
    assert dtcnn.load("lib.m:Y", directory).layers == (Layer(a=3),)
    assert list_design_files("d.toml", directory) == [directory / "d.toml", directory / "lib.m"]


def test_directory_does_not_shadow_a_catalogue_name(tmp_path):
    (tmp_path / "edge").mkdir()
    assert dtcnn.load("edge").layers[0].z == -1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[[layer]]\ntemplate = "hole_filler"', r"layer\[1\].template: .*mean 'hole-filler'"),
        ('[[layer]]\ntemplat = "edge"', "did you mean 'template'"),
        ('[[layers]]\ntemplate = "edge"', "did you mean 'layer'"),
        ("reduce = true\n[[layer]]\na = 1", "reduce: should be a table"),
        ("[[layer]]\ntemplate = 3", "in quotes"),
        ('[[layer]]\ntemplate = "gone.tem"', "cannot read gone.tem"),
        ('template = "edge"', r"belongs under \[\[layer\]\]"),
        ("[[layer]]\na = 1\neta = 1", "belongs above the first table"),
        ("[[layer]]\na = 1\n[fixed]\nwidth = 1", r"belongs under \[hardware\]"),
        ("[[layer]]\na = [0 1 0; 1 2 1; 0 1 0]", "line 2.*in quotes"),
        ("[[layer]]\na = 1\nz = 1/8", "line 3.*in quotes"),
        ('positive = "red"\n[[layer]]\ntemplate = "edge"', "positive: should be"),
        ('format = 2\n[[layer]]\ntemplate = "novel"', "format 2 is newer"),
        ("[[layer]]\na = 1\n" * (limits.MAX_LAYERS + 1), "1 to 32 layers"),
        (f"[[layer]]\na = {[0] * (2 * limits.MAX_RADIUS + 3)}", "radius may be at most"),
        ("eta = 1e" + "9" * 30, "exponent"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("#" * (limits.MAX_TEXT_BYTES + 1), "larger than the limit"),
    ],
    ids=lambda text: text[:40],
)
def test_invalid_design_is_rejected_by_cause(text, cause, load):
    with pytest.raises(InputError, match=cause):
        load(text)


def test_an_unknown_name_suggests_the_nearest(cli):
    cli("check", "holefiller").assert_rejected("did you mean 'hole-filler'")
    cli("init", "qqq").assert_rejected("dtcnn templates")
    cli("run", "page.png", "edge", "-o", "out.png").assert_rejected("the design comes first")
    cli("check", "missing.toml").assert_rejected("cannot read missing.toml")


TABLES = {"": Design, "layer.": Layer, "fixed.": Fixed, "hardware.": Hardware}
NUMERIC_KEYS = [
    prefix + name
    for prefix, table in (TABLES | {"reduce.": dtcnn.Reduce, "recoder.": Recoder}).items()
    for name, field in table.model_fields.items()
    if any(type_name in str(field.annotation) for type_name in ("int", "Fraction"))
]
SIGNED_KEYS = ["a", "b", "z", "initial", "boundary"]
BIT_COUNT_KEYS = ["frac_bits", "coef_frac_bits", "eta_frac_bits"]
VALID_KEYS_BY_VALUE = {
    "-1": SIGNED_KEYS,
    "0": [
        *SIGNED_KEYS,
        "steps",
        "tolerance",
        "tolerance_cells",
        *BIT_COUNT_KEYS,
        "memory_base",
        "dsp_products",
        "seed",
    ],
}
OUT_OF_RANGE_VALUES = [
    "0x" + "f" * 5000,
    "1" + "0" * 30,
    "-1" + "0" * 30,
    "1e400",
    "1e999999999",
    '"1e999999999"',
]
NON_NUMERIC_VALUES = [
    "nan",
    "inf",
    '"nan"',
    '"ten"',
    '""',
    "true",
    "{x = 1}",
    '[["x"]]',
    "1979-05-27",
]


@pytest.mark.parametrize("key", NUMERIC_KEYS)
def test_numeric_key_accepts_only_valid_values(key, load):
    table, _, name = key.rpartition(".")
    for value in ["0", "-1", *OUT_OF_RANGE_VALUES, *NON_NUMERIC_VALUES]:
        keys = {"template": '"edge"', name: value} if table == "layer" else {"template": '"edge"'}
        text = "" if table == "layer" else f"{key} = {value}\n"
        text += "[[layer]]\n" + "\n".join(f"{k} = {v}" for k, v in keys.items())
        if name in VALID_KEYS_BY_VALUE.get(value, []):
            assert dtcnn.simulate(load(text), IMAGE).pixels.shape == IMAGE.shape
        else:
            with pytest.raises(InputError, match=name) as error_info:
                load(text)
            assert "\n" not in str(error_info.value)


@settings(max_examples=50)
@given(strategies.designs())
def test_saved_design_round_trips(tmp_path_factory, design):
    path = tmp_path_factory.getbasetemp() / "saved.toml"
    dtcnn.save(design, path)
    assert dtcnn.load(path) == design


def test_extreme_numbers_and_special_characters_round_trip():
    design = Design(
        name='a"\n[b] # \u00e9\\',
        tolerance="1/3",
        layers=[{"a": [1e-200, Fraction(-1, 2**62), 0.1], "z": 10**6, "boundary": "periodic"}],
        reduce={"drop": [1, 2]},
        recoder={"window": 1, "table": "+-"},
        hardware={"width": 5, "programmable": True},
    )
    dtcnn.save(design, "saved.toml")
    assert dtcnn.load("saved.toml") == design
    assert to_toml(design.replace(certify=True, hardware={"lanes": 1})) == to_toml(design)


@pytest.mark.parametrize("name", load_catalogue())
def test_skeleton_loads_as_its_template(name, cli, tmp_path):
    assert cli("init", name, "--json").json == {"design": f"{name}.toml"}
    assert dtcnn.load(f"{name}.toml") == dtcnn.load(name)
    assert load_catalogue()[name].source in (tmp_path / f"{name}.toml").read_text()


def test_skeleton_replaces_a_file_only_with_force(cli, tmp_path):
    (tmp_path / "edge.toml").write_text("# mine")
    cli("init", "edge").assert_rejected("exists", "--force")
    assert (tmp_path / "edge.toml").read_text() == "# mine"
    assert cli("init", "edge", "--force").status == 0
    (tmp_path / "x.m").write_text("X_A = 2")
    cli("init", "x.m", "-o", "x.m", "--force").assert_rejected("is an input too")


def test_skeleton_from_a_file_runs_and_escapes_the_file_name(cli, tmp_path):
    (tmp_path / "a\nsteps = 3 #.m").write_text("A = 2")
    assert cli("init", "a\nsteps = 3 #.m", "-o", "mine.toml").status == 0
    design = dtcnn.load("mine.toml")
    assert design.steps is None
    assert dtcnn.simulate(design, IMAGE).succeeded
    assert "is assumed" in (tmp_path / "mine.toml").read_text()


def test_the_manual_names_every_key_and_limit(examples):
    page = (examples.parent / "docs" / "design-file.md").read_text(encoding="utf-8")
    for table in TABLES.values():
        for key in table.get_file_keys():
            assert any(f"`{form}`" in page for form in (key, f"[{key}]", f"[[{key}]]")), key
    limits_section = page.partition("## Limits")[2]
    for name, limit in vars(limits).items():
        if name.startswith("MAX_"):
            assert f"| {limit:,}" in limits_section, name
