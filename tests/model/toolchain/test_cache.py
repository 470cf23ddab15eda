import errno
import os
import shutil
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from threading import Event

import pytest

from dtcnn.errors import StorageError
from dtcnn.toolchain.cache import compute_cache_key, ensure_cache_entry
from dtcnn.toolchain.processes import run_command, run_in_background
from dtcnn.toolchain.tools import YowaspTool, _compile_module

CONTENT = bytes(range(256))


@pytest.fixture(autouse=True)
def cache_root(tmp_path, monkeypatch):
    monkeypatch.setenv("DTCNN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def build_program(directory):
    (directory / "program").write_bytes(CONTENT)
    (directory / "program").chmod(0o755)


def replace_entry_with_file(path):
    shutil.rmtree(path.parent)
    path.parent.touch()


def test_concurrent_users_build_once_and_a_failed_build_leaves_nothing(cache_root):
    builds = []
    with pytest.raises(ZeroDivisionError):
        ensure_cache_entry("category", "key", lambda _: 1 / 0)
    with ThreadPoolExecutor(4) as pool:
        entries = set(
            pool.map(lambda _: ensure_cache_entry("category", "key", builds.append), range(8))
        )
    assert len(builds) == 1
    assert {path for path in cache_root.rglob("*") if path.is_dir()} == {
        cache_root / "category",
        *entries,
    }


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda path: path.write_bytes(CONTENT[:100]),
        lambda path: path.write_bytes(CONTENT[::-1]),
        lambda path: path.unlink(),
        lambda path: path.chmod(0o644),
        lambda path: path.with_name(".checksums.json").write_bytes(b"\xff"),
        lambda path: path.with_name(".checksums.json").unlink(),
        replace_entry_with_file,
    ],
)
def test_a_corrupt_entry_is_rebuilt(corrupt):
    program = ensure_cache_entry("category", "key", build_program) / "program"
    corrupt(program)
    ensure_cache_entry("category", "key", build_program)
    assert program.read_bytes() == CONTENT
    assert os.access(program, os.X_OK)
    ensure_cache_entry("category", "key", lambda _: pytest.fail("an intact entry was rebuilt"))


def test_a_corrupt_webassembly_module_is_recompiled(cache_root):
    tool = YowaspTool.from_name("icepack")
    entry = _compile_module.__wrapped__(tool, cache_root)
    (module,) = (path for path in entry.glob("*/*/*"))
    corrupt = module.read_bytes()[:8192] + bytes(8192) + module.read_bytes()[16384:]
    module.write_bytes(corrupt)
    _compile_module.__wrapped__(tool, cache_root)
    assert module.read_bytes() != corrupt


def test_only_expired_entries_of_dtcnn_are_pruned(cache_root):
    expired, recent = (
        ensure_cache_entry("bitstreams", compute_cache_key(name), build_program)
        for name in ("expired", "recent")
    )
    user_directory = cache_root / "bitstreams/release-1.0"
    user_directory.mkdir()
    for directory in (expired, user_directory):
        os.utime(directory, (0, 0))
    ensure_cache_entry("bitstreams", compute_cache_key("new"), build_program)
    assert [path.exists() for path in (expired, recent, user_directory)] == [False, True, True]


def test_a_cache_that_cannot_be_created_is_named(cache_root):
    cache_root.touch()
    with pytest.raises(StorageError, match=f"cache directory {cache_root} .*Not a directory"):
        ensure_cache_entry("category", "key", build_program)


def test_a_full_cache_is_named(cache_root):
    def build(directory):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.raises(StorageError, match=f"cache directory {cache_root} .*No space"):
        ensure_cache_entry("category", "key", build)


def test_cancelled_call_stops_waiting_for_the_lock_of_another_build():
    def build_while_another_call_waits(directory):
        second_call = partial(ensure_cache_entry, "category", "key", build_program)
        with run_in_background(second_call) as future:
            pass
        assert future.exception() is not None
        build_program(directory)

    entry = ensure_cache_entry("category", "key", build_while_another_call_waits)
    assert (entry / "program").read_bytes() == CONTENT


def test_cancelled_tool_leaves_no_entry_even_if_its_exit_status_is_ignored(cache_root):
    is_started = Event()

    def run_endless_command(directory):
        command = ["sh", "-c", "echo started; sleep 600"]
        run_command("sleep", command, check=False, on_output_line=lambda _: is_started.set())

    call = partial(ensure_cache_entry, "category", "key", run_endless_command)
    with run_in_background(call) as future:
        is_started.wait()
    assert isinstance(future.exception(), CancelledError)
    assert not (cache_root / "category" / "key").exists()
