"""Register values for a design, their export, and designs that a core cannot hold."""

import json
import subprocess

import pytest

from dtcnn import load, save
from dtcnn.errors import CheckError, InputError
from dtcnn.toolchain.tools import COMPILER
from dtcnn_rtl import generate, register_values
from dtcnn_rtl.registers.core_formats import create_test_images
from support.programmable_designs import CROSS, create_core_design, create_design

RELEASED_ID = 0xFF3B9BEB
ROW = {"a": [[1, 2, 1]], "boundary": "periodic"}


def test_values_are_the_quantised_parameters_by_register_name():
    layer = {"b": [[0, 0, "-1/4"], [0, 1, 0], [3, 0, 0]], "z": "-1/2", "boundary": -1, "initial": 1}
    register_set = register_values(
        create_core_design(), create_design(layer, positive="black", input="binary")
    )
    assert {name: word for name, word in register_set.values.items() if word} == {
        "eta": 160,
        "positive": 1,
        "input": 1,
        **{f"l1_a_{direction}": 256 for direction in ("n1", "w1", "e1", "s1")},
        "l1_a_centre": 512,
        "l1_b_n1_e1": -64,
        "l1_b_centre": 256,
        "l1_b_s1_w1": 768,
        "l1_z": -128,
        "l1_boundary": -1024,
        "l1_initial": 1024,
    }
    assert register_set.writes[-1] == (4, 1)
    assert (register_set.register_map.addresses["l1_z"], 2**32 - 128) in register_set.writes


def test_coarser_formats_are_scaled_after_rounding():
    fixed = {"frac_bits": 10, "coef_frac_bits": 2, "eta_frac_bits": 2}
    design = create_design({"z": "0.3"}, eta="0.6", fixed=fixed)
    values = register_values(create_core_design(), design).values
    assert (values["l1_z"], values["eta"]) == (64, 128)


def test_derived_frac_bits_is_raised_to_that_of_the_core():
    register_set = register_values(
        create_core_design(fixed={"frac_bits": 14}), create_design({"boundary": -1})
    )
    assert register_set.approved.design.fixed.frac_bits == 14
    assert register_set.values["l1_boundary"] == -(2**14)


@pytest.mark.parametrize(
    ("core", "design", "expected_hint"),
    [
        (
            create_core_design(hardware={"programmable": False}),
            create_design(),
            "programmable = true",
        ),
        (
            create_core_design(),
            create_design({"boundary": "1/4096"}, fixed={"frac_bits": 12}),
            "core with frac_bits = 12",
        ),
        (
            create_core_design(),
            create_design({"a": 0, "b": "ones(3)/9"}),
            "core with coef_frac_bits = 9",
        ),
        (create_core_design(), create_design(steps=5), "stages = 5"),
        (create_core_design(), create_design(layers=[{"a": CROSS, "initial": 0}] * 2), "layers"),
        (create_core_design(), create_design({"b": [[1, 0, 0, 0, 1]]}), "template_columns = 5"),
        (create_core_design(), create_design(ROW), "template_rows = 1"),
        (
            create_core_design(hardware={"ports": "raw"}),
            create_design({"initial": "second-image"}),
            "second image",
        ),
        (create_core_design(), create_design({"b": [[16]]}), "tap_bits = 14"),
        (
            create_core_design(),
            create_design({"z": 40}, fixed={"coef_frac_bits": 1}),
            "tap_bits = 15",
        ),
        (create_core_design(), create_design({"initial": 5000}), "state"),
        (
            create_core_design(),
            create_design({"z": "0.3"}, fixed={"coef_frac_bits": 12}),
            "coef_frac_bits = 8",
        ),
        (
            create_core_design(),
            create_design(eta="0.3", fixed={"eta_frac_bits": 12}),
            "eta_frac_bits = 8",
        ),
        (
            create_core_design(),
            create_design(recoder={"window": 1, "table": "+-", "lead_in": ""}),
            "recoder",
        ),
    ],
)
def test_design_that_does_not_fit_the_core_is_rejected_with_a_hint(core, design, expected_hint):
    with pytest.raises(InputError, match=expected_hint):
        register_values(core, design)


@pytest.mark.parametrize(
    ("core", "expected_hint"),
    [
        (create_core_design(hardware={"core": "engine"}), "programmable"),
        (create_core_design({"boundary": "periodic"}), "one-row"),
        (create_core_design(hardware={"template_rows": 1}), "template_rows = 3"),
        (create_core_design(hardware={"template_rows": 11}), "larger frame"),
        (create_core_design(hardware={"tap_bits": 8}), "tap_bits to 12"),
        (create_core_design(fixed={"frac_bits": 33}), "frac_bits to 30"),
        (create_core_design({"initial": 100}, fixed={"frac_bits": 28}), "frac_bits to 24"),
        (create_core_design(fixed={"coef_frac_bits": 31}), "coef_frac_bits to 28"),
        (create_core_design(fixed={"eta_frac_bits": 31}), "eta_frac_bits to 30"),
        (
            create_core_design(
                hardware={"tap_bits": 32}, fixed={"frac_bits": 30, "coef_frac_bits": 0}
            ),
            "lower tap_bits",
        ),
    ],
)
def test_invalid_core_design_is_rejected_with_a_hint(core, expected_hint):
    with pytest.raises(InputError, match=expected_hint):
        generate(core)


def test_other_formats_are_adopted_only_within_tolerance():
    edge_gray = load("edge-gray")
    assert edge_gray.fixed.frac_bits > 10
    assert register_values(create_core_design(), edge_gray).approved.design.fixed.frac_bits == 10
    linear = create_design({"a": 0, "b": 1}, eta="1/4", fixed={"frac_bits": 10})
    with pytest.raises(CheckError, match=r"a test image differ.*frac_bits = 10"):
        register_values(create_core_design(fixed={"frac_bits": 3}), linear)


@pytest.mark.parametrize("size", [(6, 4), (3, 3), (2, 2), (5, 1)])
def test_tolerance_check_fails_on_a_tiny_frame(size):
    core = create_core_design(fixed={"frac_bits": 2})
    core = core.replace(hardware={"width": size[0], "height": size[1], "lanes": 1})
    linear = create_design({"a": 0, "b": 1}, eta=1, fixed={"frac_bits": 10})
    with pytest.raises(CheckError, match="a test image differ"):
        register_values(core, linear)


@pytest.mark.parametrize("size", [(1, 1), (6, 4), (15, 15), (16, 1), (1, 16), (640, 480)])
def test_test_images_have_grey_levels_at_any_frame_size(size):
    image = create_test_images(("input",), size).input
    assert ((image > 0) & (image < 255)).mean() >= 0.2
    assert image.size == 1 or image.min() < 128 < image.max()


def test_second_image_changes_neither_tdata_nor_the_id():
    core = generate(create_core_design())
    widths = {port.name: port.bits for port in core.ports}
    assert (widths["s_axis_tdata"], widths["s_axis_second"]) == (8, 8)
    assert core.registers.checksum == RELEASED_ID
    # A driver for a core without the port compares the set's first word with the id.
    set_ids = [register_values(core.source, load(name)).set_id for name in ("edge", "logic-and")]
    assert set_ids[0] == RELEASED_ID != set_ids[1]


@pytest.fixture
def core_file(tmp_path):
    save(create_core_design(), tmp_path / "cnn.toml")
    return tmp_path / "cnn.toml"


def test_registers_and_verilog_commands_reject_an_uncertified_step_size(cli, core_file, tmp_path):
    unsafe = create_core_design({"a": [[0, -1, 0], [-1, -2, -1], [0, -1, 0]]}, eta=1)
    save(unsafe, tmp_path / "unsafe.toml")
    outcome = cli("registers", core_file, tmp_path / "unsafe.toml", "-o", tmp_path / "set.h")
    outcome.assert_rejected("certify = false", status=1)
    assert outcome.err == cli("verilog", tmp_path / "unsafe.toml", "-o", tmp_path / "out").err
    assert not (tmp_path / "set.h").exists()

    save(unsafe.replace(certify=False, fixed={"frac_bits": 10}), tmp_path / "unsafe.toml")
    assert cli("registers", core_file, tmp_path / "unsafe.toml", "--json").json["guarantee"] is None


def test_design_is_reduced_before_its_registers_are_computed(cli, examples, tmp_path):
    design_path = examples / "right-edges.toml"
    (tmp_path / "core.toml").write_text(
        f"{design_path.read_text()}\n[hardware]\nprogrammable = true\n"
    )
    summary = cli("registers", tmp_path / "core.toml", design_path, "--size", "16x4", "--json").json
    assert summary["reduction"]["approved"]
    assert "l2_z" in summary["registers"]
    assert "l3_z" not in summary["registers"]


def test_unknown_output_suffix_is_rejected(cli, core_file):
    cli("registers", core_file, "edge", "-o", core_file).assert_rejected(".h or .json")


def test_c_header_performs_the_writes_listed_in_the_json(cli, core_file, tmp_path):
    assert cli("verilog", core_file, "-o", tmp_path).status == 0
    for name in "edge.h", "edge.json":
        assert cli("registers", core_file, "hole-filler", "-o", tmp_path / name).status == 0
    (tmp_path / "main.c").write_text(
        """
        #include <stdio.h>
        #include "cnn_registers.h"
        #include "edge.h"
        int main(void) {
            static uint32_t bus[64];
            if (cnn_load(bus, hole_filler_set) != -1 || cnn_waiting(bus)) return 1;
            bus[CNN_ID / 4] = CNN_ID_VALUE;
            if (cnn_load(bus, hole_filler_set) != 0 || !cnn_waiting(bus)) return 2;
            if (bus[CNN_POSITIVE / 4] != CNN_POSITIVE_BLACK) return 3;
            if ((int32_t)bus[CNN_L1_Z / 4] != -(1 << CNN_L1_Z_FRAC_BITS)) return 4;
            for (int i = 0; i <= CNN_SET_WORDS; i++) printf("%lu ", (unsigned long)bus[i]);
            return 0;
        }
        """
    )
    compiler_flags = ["-x", "c", "-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]
    COMPILER.run([*compiler_flags, "main.c", "-o", "main"], tmp_path)
    printed = subprocess.run([tmp_path / "main"], capture_output=True, text=True, check=True).stdout
    words = {4 * index: int(word) for index, word in enumerate(printed.split())}

    summary = json.loads((tmp_path / "edge.json").read_text())
    assert words == {0: summary["id"]} | {
        write["address"]: write["value"] for write in summary["writes"]
    }
    table = (tmp_path / "cnn_registers.md").read_text()
    for entry in json.loads((tmp_path / "cnn_registers.json").read_text())["registers"]:
        assert words[entry["address"]] == summary["registers"][entry["name"]] % 2**32
        assert f"| {entry['address']:#05x} | `{entry['name']}` |" in table


def test_c_driver_reads_apply_back_after_writing_it(cli, core_file, tmp_path):
    assert cli("verilog", core_file, "-o", tmp_path).status == 0
    (tmp_path / "main.cc").write_text(
        """
        #include <stdint.h>
        static const void *last_read_address;
        struct Word {
            uint32_t value;
            operator uint32_t() const { last_read_address = this; return value; }
            void operator=(uint32_t word) { last_read_address = 0; value = word; }
        };
        #define volatile
        #define uint32_t Word
        #include "cnn_registers.h"
        int main() {
            static Word bus[64], set[64];
            bus[CNN_ID / 4] = set[0].value = CNN_ID_VALUE;
            return cnn_load(bus, set) != 0 || last_read_address != bus + CNN_APPLY / 4;
        }
        """
    )
    COMPILER.run(["main.cc", "-o", "main"], tmp_path)
    assert subprocess.run([tmp_path / "main"], check=False).returncode == 0
