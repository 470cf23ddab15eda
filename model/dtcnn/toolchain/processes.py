"""Child processes that end, with all their descendants, when their parent does."""

import os
import re
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from threading import Lock
from typing import Any

from dtcnn.errors import ToolError
from dtcnn.toolchain.resource_limits import describe_memory_limit
from dtcnn.toolchain.temp_directories import create_temp_directory

_WATCHDOG_SCRIPT = "trap '' HUP INT TERM; read -r line; kill -s KILL 0"
_MAX_ERROR_LINE_LENGTH = 300


class _CancelScope:
    """The process groups of one background call, which another thread can kill."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._group_ids: set[int] = set()
        self.is_cancelled = False

    @contextmanager
    def register_group(self, group_id: int | None) -> Iterator[None]:
        """Keep `group_id` in the scope for the block. Raises `CancelledError` after `cancel`."""
        group_ids = set() if group_id is None else {group_id}
        with self._lock:
            if self.is_cancelled:
                raise CancelledError
            self._group_ids |= group_ids
        try:
            yield
        finally:
            with self._lock:
                self._group_ids -= group_ids
        # A killed tool must not look finished to a caller that ignores its exit status.
        if self.is_cancelled:
            raise CancelledError

    def cancel(self) -> None:
        with self._lock:
            self.is_cancelled = True
            for group_id in self._group_ids:
                with suppress(ProcessLookupError):
                    os.killpg(group_id, signal.SIGKILL)


_cancel_scope: ContextVar[_CancelScope] = ContextVar("cancel_scope")


def is_cancelled() -> bool:
    """Return whether this thread is a call of `run_in_background` whose block has ended."""
    return _cancel_scope.get(_CancelScope()).is_cancelled


@contextmanager
def run_in_background[T](function: Callable[[], T]) -> Iterator[Future[T]]:
    """Call `function` in a thread, and yield its future.

    When the block ends, the child processes of an unfinished call are killed and the thread is
    joined. So an error or Ctrl-C in the block does not wait for a tool.
    """
    scope = _CancelScope()
    with ThreadPoolExecutor(1, initializer=_cancel_scope.set, initargs=(scope,)) as executor:
        try:
            yield executor.submit(function)
        finally:
            scope.cancel()


@contextmanager
def _create_process_group() -> Iterator[int | None]:
    """Yield the ID of a process group that is killed when the block or this process ends.

    The group's leader blocks on a pipe from this process. The kernel closes that pipe even after
    SIGKILL, and the leader then kills the group. Windows has no process groups.
    """
    if os.name != "posix":
        yield None
        return
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG_SCRIPT],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    ) as watchdog:
        try:
            yield watchdog.pid
        finally:
            # A forked copy of this process may hold the pipe open.
            with suppress(ProcessLookupError):
                os.killpg(watchdog.pid, signal.SIGKILL)


@contextmanager
def start_process(
    command: Sequence[str], *, env: Mapping[str, str] | None = None, **options: Any
) -> Iterator[subprocess.Popen[Any]]:
    """Start `command`, and kill it and its descendants when the block or this process ends.

    `env` is added to this process's environment, and `options` are passed to `Popen`. The child
    is in a process group of its own, so Ctrl-C reaches only the parent.
    """
    with _create_process_group() as group_id:
        environment = {**os.environ, **(env or {})}
        process = subprocess.Popen(command, env=environment, process_group=group_id, **options)
        try:
            with _cancel_scope.get(_CancelScope()).register_group(group_id):
                yield process
        finally:
            process.kill()
            process.wait()
            # This closes the pipes, which fails if the child left input unread.
            with suppress(OSError), process:
                pass


def run_command(
    title: str,
    command: Sequence[str],
    cwd: Path | None = None,
    *,
    env: Mapping[str, str] | None = None,
    check: bool = True,
    on_output_line: Callable[[str], None] | None = None,
) -> str:
    """Run `command` in `cwd`, and return its standard output and standard error, interleaved.

    `title` names the program in errors. `cwd` is a temporary directory by default, and `env` is
    added to the environment. With `check`, a non-zero exit status raises `ToolError`.
    `on_output_line` is called with each line as it is printed.
    """
    lines = []
    # A private TMPDIR lets the files of a killed tool be removed.
    with (
        create_temp_directory() as temp_directory,
        start_process(
            command,
            cwd=cwd or temp_directory,
            env={"TMPDIR": str(temp_directory), **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process,
    ):
        for line in process.stdout or ():
            lines.append(line)
            if on_output_line:
                on_output_line(line)
        log = "".join(lines)
        if process.wait() and check:
            cause = find_error_line(log) if process.returncode > 0 else ""
            cause = cause or describe_exit_status(process.returncode)
            raise ToolError(f"{title} failed: {cause}{describe_memory_limit()}")
    return log


def describe_exit_status(return_code: int) -> str:
    """Describe a `Popen.returncode`, which is negative after a signal."""
    if return_code < 0:
        return f"signal {-return_code}, {signal.strsignal(-return_code)}"
    return f"exit status {return_code}"


def find_error_line(log: str) -> str:
    """Return the line of `log` that most likely states the cause of a failure."""
    # The cause of a Python traceback follows its indented frames.
    if traceback := re.search(r"^Traceback .*\n(?: .*\n)+((?s:.+))", log, re.MULTILINE):
        return " ".join(traceback[1].split())[:_MAX_ERROR_LINE_LENGTH]
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r"(?<!_)error\b", line, re.IGNORECASE)]
    return "".join(errors[:1] or lines[-1:])[:_MAX_ERROR_LINE_LENGTH]
