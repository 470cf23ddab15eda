"""The build cache: directories stored under a hash of their inputs, and verified on each use."""

import hashlib
import json
import os
import re
import shutil
import stat
import tempfile
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs
from filelock import FileLock

from dtcnn.errors import StorageError
from dtcnn.toolchain.processes import is_cancelled
from dtcnn.toolchain.temp_directories import (
    check_writable,
    convert_storage_errors,
    create_work_directory,
    remove_stale_directories,
)

MAX_AGE_SECONDS = 30 * 24 * 3600
_CHECKSUM_FILE = ".checksums.json"
_CHUNK_BYTES = 2**20
_ENTRY_FORMAT = 2
_ENTRY_NAME = re.compile(r"[0-9a-f]{24}(\.lock|\.\w+\.unfinished)?|\w+-[0-9a-f]{24}\.vcd")
"""Only these are pruned, since `DTCNN_CACHE` may also hold the user's own files."""


def compute_cache_key(*inputs: object) -> str:
    """Return a hash of the `repr` of `inputs`, as 24 hexadecimal digits."""
    return hashlib.sha256(repr((_ENTRY_FORMAT, inputs)).encode()).hexdigest()[:24]


def get_cache_root() -> Path:
    """Return `DTCNN_CACHE`, or else the user's cache directory."""
    return Path(os.environ.get("DTCNN_CACHE") or platformdirs.user_cache_dir("dtcnn")).absolute()


def get_module_cache_root() -> Path:
    """Return the cache root for compiled WebAssembly modules.

    They take minutes to compile and depend on no design, so all values of `DTCNN_CACHE` share
    those in the user's cache directory, provided that it is writable.
    """
    root = Path(os.environ.get("YOWASP_CACHE_DIR") or platformdirs.user_cache_dir("dtcnn"))
    with suppress(OSError):
        root.mkdir(parents=True, exist_ok=True)
        if os.access(root, os.W_OK):
            return root.absolute()
    return get_cache_root()


def prune_cache_directory(category: str, root: Path | None = None) -> Path:
    """Delete entries of `category` unused for `MAX_AGE_SECONDS`, and return its directory.

    `root` is `get_cache_root()` by default.
    """
    root = root or get_cache_root()
    directory = root / category
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StorageError(f"cannot write in {_describe_cache(root)}: {error.strerror}") from None
    for entry in directory.iterdir():
        # Another process may be pruning the same directory.
        with suppress(OSError):
            age_seconds = time.time() - entry.stat().st_mtime
            if _ENTRY_NAME.fullmatch(entry.name) and age_seconds > MAX_AGE_SECONDS:
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    return directory


def ensure_cache_entry(
    category: str, key: str, build: Callable[[Path], object], root: Path | None = None
) -> Path:
    """Return the directory of entry `key` in `category`, building it if it is missing or corrupt.

    `build` fills the empty directory that it is given. The entry appears atomically, and only one
    of several concurrent processes builds it. `root` is `get_cache_root()` by default.
    """
    root = root or get_cache_root()
    entry = root / category / key
    for parent in (root, Path(tempfile.gettempdir())):
        remove_stale_directories(parent)
    if not _is_intact(entry):
        description = _describe_cache(root)
        lock_path = prune_cache_directory(category, root) / f"{key}.lock"
        lock = FileLock(lock_path)
        with convert_storage_errors(root, description), lock.acquire(cancel_check=is_cancelled):
            if not _is_intact(entry):
                _build_entry(entry, build, root)
    # A read-only cache still serves the entries that it has.
    with suppress(OSError):
        os.utime(entry)
    return entry


def _build_entry(entry: Path, build: Callable[[Path], object], root: Path) -> None:
    with create_work_directory(root, _describe_cache(root)) as work_directory:
        build_directory = work_directory / entry.name
        build_directory.mkdir()
        build(build_directory)
        check_writable(build_directory)
        checksums = json.dumps(_compute_checksums(build_directory))
        (build_directory / _CHECKSUM_FILE).write_text(checksums, encoding="utf-8")
        with suppress(FileNotFoundError):
            entry.rename(work_directory / "corrupt")
        build_directory.rename(entry)


def _describe_cache(root: Path) -> str:
    return f"the cache directory {root} (DTCNN_CACHE)"


def _is_intact(entry: Path) -> bool:
    try:
        return bool(json.loads((entry / _CHECKSUM_FILE).read_bytes()) == _compute_checksums(entry))
    except OSError, ValueError:
        return False


def _compute_checksums(directory: Path) -> dict[str, list[int]]:
    """Return the size, executable bit and CRC-32 of each file, by its path in `directory`."""
    checksums = {}
    for path in directory.rglob("*"):
        if path.is_file() and path.name != _CHECKSUM_FILE:
            crc = 0
            with path.open("rb") as file:
                while chunk := file.read(_CHUNK_BYTES):
                    crc = zlib.crc32(chunk, crc)
            status = path.stat()
            name = path.relative_to(directory).as_posix()
            checksums[name] = [status.st_size, status.st_mode & stat.S_IXUSR, crc]
    return checksums
