"""The parent's side of the child process that runs the toolchain."""

import atexit
import contextlib
import os
import pickle
import re
import resource
import select
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

from probad.engine.runtime.forks import fork_lock
from probad.errors import CompileError

_DEFAULT_TIME_LIMIT = 120.0
_MAX_REQUESTS = 300  # for one child, in which LLVM leaks about 0.1 MB with each
# The signals that come from outside. A crash ends with another.
_KILLING_SIGNALS = ("SIGKILL", "SIGTERM", "SIGHUP", "SIGINT", "SIGQUIT", "SIGXCPU")
_OUT_OF_MEMORY = re.compile(
    r"MemoryError|bad_alloc|out of memory|cannot allocate|failed to map|cannot map"
    r"|can't start new thread|Could not find/load shared object",
    re.IGNORECASE,
)


class ToolchainFailure(Exception):
    """A toolchain step reported an error, crashed or timed out."""


class _Killed(Exception):
    """Something else ended the child with this signal."""


class UnknownSymbols(Exception):
    """The code calls these functions, which have no body or no derivative rule."""


def time_limit() -> float:
    return float(os.environ.get("PROBAD_COMPILE_TIMEOUT") or _DEFAULT_TIME_LIMIT)


def _check_memory(report: str) -> None:
    """Raise an error that blames no line of code if the child ran into a limit on its memory."""
    if not _OUT_OF_MEMORY.search(report):
        return
    for option, kind in (("-v", resource.RLIMIT_AS), ("-d", resource.RLIMIT_DATA)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            raise CompileError(
                f"probad's compiler ran out of memory under the limit of {limit >> 20} MB that "
                f"`ulimit {option}` sets. Raise the limit. Nothing is wrong with your function."
            )


def _unavailable(reason: str) -> CompileError:
    return CompileError(
        f"probad cannot load Enzyme, and so cannot compile any function: {reason}\n"
        "The wheels of enzyme-ad need Linux with glibc 2.35 or later, or macOS 26.5 or later on "
        "arm64. See docs/installing.md."
    )


class _Child:
    def __init__(self) -> None:
        self.log = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process
        self.requests = 0
        folders = [*filter(None, sys.path), str(Path(__file__).parent)]
        start = f"import sys; sys.path[:] = {folders!r}; import toolchain.__main__"
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", start],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            start_new_session=True,  # the parent handles Ctrl-C
        )

    def exchange(self, request: object, seconds: float) -> tuple[str, Any]:
        requests, replies = self.process.stdin, self.process.stdout
        assert requests and replies
        self.requests += 1
        log_start = os.fstat(self.log.fileno()).st_size
        try:
            pickle.dump(request, requests)
            requests.flush()
            poll = select.poll()
            poll.register(replies, select.POLLIN)
            if not poll.poll(1000 * seconds):
                raise ToolchainFailure(
                    f"it did not finish in {seconds:g} s (PROBAD_COMPILE_TIMEOUT sets this limit)"
                )
            return pickle.load(replies)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            code = self.process.wait()
            ending = signal.Signals(-code).name if code < 0 else f"exit status {code}"
            if ending in _KILLING_SIGNALS:
                raise _Killed(ending) from None
            log = os.pread(self.log.fileno(), 1 << 20, log_start).decode(errors="replace")
            _check_memory(log)
            raise ToolchainFailure(f"it crashed with {ending}\n{log}") from None

    def stop(self) -> None:
        self.process.kill()
        with contextlib.suppress(BrokenPipeError):
            self.process.__exit__(None, None, None)
        self.log.close()


class _Worker:
    """The owner of at most one child, which is started on demand and replaced after a failure."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._child: _Child | None = None
        self._inherited: list[_Child | None] = []

    def start(self) -> _Child:
        """Start the child without waiting, so that it loads while Numba is still compiling."""
        with self._lock:
            child = self._child
            if child and (child.process.poll() is not None or child.requests >= _MAX_REQUESTS):
                self.stop()
            with fork_lock:  # a forked process would hold open the pipe that `Popen` waits on
                self._child = self._child or _Child()
            return self._child

    def request(self, step: str, *args: object, seconds: float | None = None) -> Any:
        """Run a step of the toolchain. A child that is killed from outside is replaced once."""
        with contextlib.suppress(_Killed):
            return self._attempt((step, args), seconds or time_limit())
        try:
            return self._attempt((step, args), seconds or time_limit())
        except _Killed as killed:
            raise CompileError(
                f"probad's compiler process was killed twice, the second time by {killed}. The "
                "usual cause is a lack of memory, or a limit that a job scheduler enforces."
            ) from None

    def _attempt(self, request: object, seconds: float) -> Any:
        with self._lock:
            try:
                status, result = self.start().exchange(request, seconds)
                if status in ("failed", "unavailable"):
                    _check_memory(result)
                    raise ToolchainFailure(result) if status == "failed" else _unavailable(result)
            except BaseException:  # after Ctrl-C too, or the next request would get this reply
                self.stop()
                raise
        if status == "unknown":
            raise UnknownSymbols(*result)
        return result

    def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            child.stop()

    def disown(self) -> None:
        """Forget the parent's child after a fork. It is kept, since collection flushes its pipe."""
        self._inherited.append(self._child)
        self._lock, self._child = threading.RLock(), None


worker = _Worker()
atexit.register(worker.stop)
os.register_at_fork(after_in_child=worker.disown)
