import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest
import tomli_w

import dtcnn
from support.sweeping import (
    evaluate_study,
    has_exited,
    make_crash_hook,
    make_study_keys,
    read_recorded_points,
    wait_until,
)

STUDY = """
templates = ["design.toml"]
images = ["image.png"]
frac_bits = [4, 5, 9]
state_bits = 8
rounding = ["toward-zero", "floor"]
"""


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture(scope="module")
def completed_sweep(tmp_path_factory, examples):
    directory = tmp_path_factory.mktemp("finished")
    shutil.copy(examples / "denoise.toml", directory / "design.toml")
    dtcnn.write_image(directory / "image.png", np.arange(0, 240, 10, dtype=np.uint8).reshape(4, 6))
    (directory / "study.toml").write_text(STUDY)
    dtcnn.sweep(directory / "study.toml", directory / "out", jobs=1)
    return directory


@pytest.fixture
def directory(completed_sweep, tmp_path):
    """A copy of the completed sweep and its inputs."""
    return shutil.copytree(completed_sweep, tmp_path / "home")


def resume_sweep(directory, **keys):
    return dtcnn.sweep(directory / "study.toml", directory / "out", jobs=1, **keys)


def test_failed_points_are_recorded_without_stopping_sweep(directory):
    sweep = resume_sweep(directory)
    assert sweep.computed == 0
    assert [row.status == "failed" for row in sweep.rows()] == [False] * 4 + [True] * 2
    assert "state_bits = 8 cannot hold +1" in list(sweep.rows())[-1].message
    retried = resume_sweep(directory, retry_failed=True)
    assert (retried.computed, retried.statuses) == (2, sweep.statuses)


def test_truncated_and_corrupt_records_are_reevaluated(directory):
    journal = directory / "out/points.jsonl"
    table = (directory / "out/results.csv").read_bytes()
    lines = journal.read_bytes().splitlines(keepends=True)
    lines[2] = b"\0" * 40 + b"\n"
    journal.write_bytes(b"".join(lines)[:-1])
    assert resume_sweep(directory).computed == 2
    assert (directory / "out/results.csv").read_bytes() == table
    assert resume_sweep(directory).computed == 0


@pytest.mark.parametrize(
    ("file", "old", "new", "expected_text"),
    [
        ("study.toml", "[4, 5, 9]", "[4, 6, 9]", "frac_bits"),
        ("study.toml", "state_bits = 8", "", "state_bits"),
        ("design.toml", "[[4]]", "[[3]]", "templates"),
        ("design.toml", "[fixed]", "[hardware]\nlanes = 2\n[fixed]", "templates"),
        ("out/study.json", '"format": 3', '"format": 4', "upgrade"),
        ("out/study.json", '"study"', "study", "damaged"),
    ],
)
def test_directory_of_different_study_is_rejected_unmodified(
    cli, directory, file, old, new, expected_text
):
    (directory / file).write_text((directory / file).read_text().replace(old, new))
    before = read_files(directory / "out")
    cli("sweep", directory / "study.toml", "-o", directory / "out").assert_rejected(expected_text)
    assert read_files(directory / "out") == before


def test_changed_pixel_changes_study_identity(cli, directory):
    image = dtcnn.read_image(directory / "image.png")
    image[3, 3] += 1
    dtcnn.write_image(directory / "image.png", image)
    cli("sweep", directory / "study.toml", "-o", directory / "out").assert_rejected(
        "different study", "images"
    )


def test_comments_and_names_keep_study_identity(directory):
    design_path = directory / "design.toml"
    design_path.write_text("# A comment\n" + design_path.read_text().replace('"denoise"', '"new"'))
    study_path = directory / "study.toml"
    study_path.write_text('name = "New"\ntitles = "New"\n' + study_path.read_text())
    assert resume_sweep(directory).computed == 0


def test_unrelated_files_are_not_modified(cli, directory, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/results.csv").write_text("user data")
    cli("sweep", directory / "study.toml", "-o", tmp_path / "mine").assert_rejected("results.csv")
    assert read_files(tmp_path / "mine") == {"results.csv": b"user data"}
    cli("sweep", directory / "study.toml", "-o", directory / "image.png").assert_rejected(
        "image.png"
    )


def test_invalid_options_are_rejected(cli, directory):
    command = "sweep", directory / "study.toml", "-o", directory / "out"
    cli(*command, "--jobs", "0").assert_rejected("--jobs")
    cli(*command, "--jobs", "1", "--scheduler", "unused").assert_rejected("--scheduler")


@pytest.fixture(scope="module")
def long_study():
    keys = make_study_keys(60)
    return keys, evaluate_study(**keys)


@pytest.mark.parametrize(
    ("signal_number", "status"),
    [
        (signal.SIGINT, 130),
        (signal.SIGKILL, -signal.SIGKILL),
        pytest.param(signal.SIGTERM, 130, marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_interrupted_sweep_resumes(cli, tmp_path, long_study, signal_number, status):
    keys, expected = long_study
    study = tmp_path / "study.toml"
    output_directory = tmp_path / "out"
    study.write_text(tomli_w.dumps(keys))
    # A test runner in the background may have been started with Ctrl-C ignored.
    script = "import signal; signal.signal(2, signal.default_int_handler)\n"
    script += "from dtcnn_cli.main import main; main()"
    with subprocess.Popen(
        [sys.executable, "-c", script, "sweep", study, "-o", output_directory],
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            wait_until(
                lambda: (
                    len(read_recorded_points(output_directory)) >= 10 or process.poll() is not None
                )
            )
            process.send_signal(signal.SIGSTOP)
            workers = psutil.Process(process.pid).children()
            cli("sweep", study, "-o", output_directory).assert_rejected("another sweep is running")
        finally:
            process.send_signal(signal_number)
            process.send_signal(signal.SIGCONT)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == status
    assert workers
    wait_until(lambda: all(map(has_exited, workers)), 30)

    before = read_recorded_points(output_directory)
    assert 10 <= len(before) < len(expected)
    progress_counts = []
    sweep = dtcnn.sweep(
        study, output_directory, progress=lambda task, count, total: progress_counts.append(count)
    )
    assert sweep.computed == len(expected) - len(before)
    assert progress_counts == list(range(len(before), len(expected) + 1))
    assert sorted(read_recorded_points(output_directory)) == list(range(1, len(expected) + 1))
    assert list(sweep.rows()) == expected


@pytest.fixture
def install_worker_hook(tmp_path, monkeypatch):
    """Return a function that installs source code for each worker to run at start-up."""

    def install(source):
        (tmp_path / "hooks").mkdir()
        (tmp_path / "hooks/sitecustomize.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path / "hooks")

    return install


def test_crashing_point_does_not_fail_other_points(tmp_path, install_worker_hook, long_study):
    install_worker_hook(make_crash_hook(6))
    rows = list(dtcnn.sweep(dtcnn.Study(**make_study_keys(15)), tmp_path / "out", jobs=1).rows())
    crashed = rows.pop(5)
    expected = long_study[1]
    assert crashed.status == "failed" and "exit status 9" in crashed.message
    assert rows == expected[:5] + expected[6:60]


def test_point_is_retried_after_one_worker_crash(tmp_path, install_worker_hook, long_study):
    install_worker_hook(make_crash_hook(2, marker=tmp_path / "crashed"))
    sweep = dtcnn.sweep(dtcnn.Study(**make_study_keys(1)), tmp_path / "out", jobs=1)
    assert (tmp_path / "crashed").exists()
    assert list(sweep.rows()) == long_study[1][:4]


def test_worker_startup_failure_records_no_points(tmp_path, install_worker_hook):
    install_worker_hook("import os; os._exit(3)")
    with pytest.raises(dtcnn.ToolError, match="exit status 3"):
        dtcnn.sweep(dtcnn.Study(**make_study_keys(1)), tmp_path / "out")
    assert read_recorded_points(tmp_path / "out") == []


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(
        "import dtcnn, numpy\n"
        "design = dtcnn.Design(eta=0.5, layers=[{'a': 2, 'initial': 'input'}])\n"
        "study = dtcnn.Study(templates=design, images=numpy.eye(3), frac_bits=range(2, 5))\n"
        "print(dtcnn.sweep(study, 'out').statuses['converged'])\n"
    )
    assert json.loads(subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path)) == 3
