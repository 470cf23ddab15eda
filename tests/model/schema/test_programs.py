import numpy as np
import pytest
from scipy import ndimage

import dtcnn
from dtcnn import InputError
from dtcnn.dynamics.program import simulate_program
from dtcnn.io.design_reader import list_design_files, load_any
from dtcnn.schema.program import Program, Task
from support.catalogue_tasks import to_pixels

IMAGE = np.random.default_rng(8).integers(0, 256, (12, 14), dtype=np.uint8)
EDGE = '[[task]]\ntemplate = "edge"\n'


@pytest.fixture
def load(tmp_path):
    def load_text(text):
        (tmp_path / "program.toml").write_text(text, encoding="utf-8")
        return load_any(tmp_path / "program.toml")

    return load_text


@pytest.mark.parametrize("floats", [False, True])
def test_segment_example_matches_scipy(floats, examples):
    camera = dtcnn.read_image(examples / "camera.png")[::3, ::3]
    result = simulate_program(load_any(examples / "segment.toml"), camera, floats=floats)
    solid = ndimage.binary_fill_holes(ndimage.binary_opening(camera < 0.35 * 255))
    assert 0.2 < solid.mean() < 0.4
    np.testing.assert_array_equal(result.pictures["solid"], to_pixels(solid))
    np.testing.assert_array_equal(result.pixels, to_pixels(solid & ~ndimage.binary_erosion(solid)))
    assert (result.status, result.succeeded) == ("converged", True)


def test_tasks_exchange_8_bit_pixels_for_any_format_and_polarity():
    blur = dtcnn.load("diffusion-3x3")
    gain = dtcnn.Design(positive="white", layers=[{"a": 0, "b": 8}], fixed={"frac_bits": 16})
    program = Program(tasks=[Task(name="blur", design=blur), Task(name="gain", design=gain)])
    expected = dtcnn.simulate(gain, dtcnn.simulate(blur, IMAGE).pixels)
    image_16_bit = np.minimum(IMAGE.astype(int) * 257 + 100, 65535).astype(np.uint16)
    np.testing.assert_array_equal(
        simulate_program(program, image_16_bit).last_result.state, expected.state
    )


def test_task_at_step_limit_fails_the_program(load):
    program = load('[[task]]\nname = "cut"\ntemplate = "ccd-horizontal"\nmax_steps = 2\n' + EDGE)
    result = simulate_program(program, IMAGE)
    assert (result.failed_task, result.status, result.succeeded) == ("cut", "step-limit", False)


def test_task_accepts_design_file_template_file_or_inline_layers(load, tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "x.m").write_text("X_A = 0.5")
    (tmp_path / "inner" / "d.toml").write_text('fixed.frac_bits = 6\n[[layer]]\ntemplate = "x.m"')
    program = load(
        '[[task]]\ndesign = "inner/d.toml"\nfixed.coef_frac_bits = 4\n'
        '[[task]]\ntemplate = "inner/x.m"\nz = 1\n'
        "[[task]]\n[[task.layer]]\na = 0\n[[task.layer]]\na = 0.25\n"
    )
    first, second, third = (task.design for task in program.tasks)
    assert (first.fixed.frac_bits, first.fixed.coef_frac_bits) == (6, 4)
    assert (second.layers[0].a, second.layers[0].z, len(third.layers)) == (((0.5,),), 1, 2)
    assert [task.image for task in program.tasks] == ["input", "task1", "task2"]
    files = list_design_files(tmp_path / "program.toml")
    assert [file.name for file in files] == ["program.toml", "d.toml", "x.m"]


def test_tasks_share_stream_keys_and_override_other_hardware_keys(load):
    program = load(f"[hardware]\nwidth = 16\nstages = 3\n{EDGE}{EDGE}hardware.stages = 5")
    for width, sized_program in [(16, program), (32, program.replace(hardware={"width": 32}))]:
        tables = [task.design.hardware for task in sized_program.tasks]
        assert [(table.width, table.stages) for table in tables] == [(width, 3), (width, 5)]


def test_saved_program_round_trips(examples, tmp_path):
    program = load_any(examples / "segment.toml").replace(hardware={"width": 64, "lanes": 2})
    dtcnn.save(program, tmp_path / "saved.toml")
    assert load_any(tmp_path / "saved.toml") == program


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f'{EDGE}image = "task2"\n{EDGE}', "'task1' reads 'task2', which is not an earlier task"),
        (f'{EDGE}{EDGE}image = "input"', "no later task reads 'task1'"),
        (f'{EDGE}name = "input"', "already in use"),
        (f'{EDGE}second_image = "input"', "second_image is not used"),
        ('[[task]]\ntemplate = "logic-and"', r"task\[1\]: .*set second_image"),
        (f'{EDGE}second-image = "input"', "did you mean 'second_image'"),
        (f'{EDGE}{EDGE}input = "task1"', r"task\[2\]: .*write image ="),
        ('[[task]]\ntemplat = "edge"', "did you mean 'template'"),
        (f"{EDGE}{EDGE}z = nan", r"task\[2\]: .*z: should be a finite"),
        (f"{EDGE}hardware.lanes = 2", "is shared"),
        (f'hardware.ports = "raw"\n{EDGE}', "tasks pass pixels"),
        (f"{EDGE}[[layer]]\na = 1", "unknown key 'layer'"),
        (f"z = 1\n{EDGE}", "unknown key 'z'; in a program it belongs under a"),
        (f"lanes = 2\n{EDGE}", "unknown key 'lanes'; it belongs under .hardware."),
        ('[[task]]\ndesign = "edge"\nz = 1', "already has layers"),
        ('[[task]]\ndesign = "program.toml"', "program.toml includes itself"),
        ("[[task]]\ndesign = 3", "in quotes"),
        ('[task]\ntemplate = "edge"', "two brackets"),
        ("task = [1]", "should be a table"),
        (EDGE * 33, "1 to 32 tasks"),
        ("format = 2\n[[task]]\nnovel = 1", "format 2 is newer"),
    ],
    ids=lambda text: text[-30:],
)
def test_invalid_program_is_rejected_by_cause(text, cause, load):
    with pytest.raises(InputError, match=cause):
        load(text)


def test_load_rejects_a_program(examples):
    with pytest.raises(InputError, match="is a program"):
        dtcnn.load(examples / "segment.toml")
