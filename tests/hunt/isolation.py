"""Run cases in a child process, so that a crash or a hang fails only that case."""

import gc
import multiprocessing
import os
import tempfile
import traceback

from tests.hunt.cases import Verdict, run_case

_SECONDS_PER_PROGRAM = 300
_PROGRAMS_PER_CHILD = 250  # Numba never frees what it has compiled


def _serve(connection, cache, prepare):
    gc.set_threshold(100_000, 20, 20)  # Numba makes many objects, and little garbage
    os.environ.update(PROBAD_SELF_CHECK="0", PROBAD_CACHE_DIR=cache)
    if prepare:
        prepare()
    while True:
        case = connection.recv()
        try:
            connection.send(run_case(case))
        except Exception as error:
            report = f"{type(error).__name__}:\n{traceback.format_exc(limit=-3)}"
            connection.send(Verdict("crashed", report))


class IsolatedRunner:
    """A callable that runs a case in a child process. Each new child first calls `prepare`."""

    def __init__(self, prepare=None):
        self._prepare = prepare

    def __enter__(self):
        self._cache, self._child, self._cases_run = tempfile.TemporaryDirectory(), None, 0
        return self

    def __exit__(self, *_):
        self._stop()
        self._cache.cleanup()

    def __call__(self, case):
        if not self._child:
            self._start()
        self._connection.send(case)
        self._cases_run += 1
        try:
            is_done = self._connection.poll(_SECONDS_PER_PROGRAM)
            verdict = self._connection.recv() if is_done else Verdict("crashed", "it hung")
        except (EOFError, ConnectionError):
            self._child.join()
            verdict = Verdict("crashed", f"exit status {self._child.exitcode}")
        # Miscompiled code may have corrupted the heap, which could fail the next case too.
        has_failed = verdict.outcome in ("crashed", "mismatched")
        if has_failed or self._cases_run % _PROGRAMS_PER_CHILD == 0:
            self._stop()
        return verdict

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        args = theirs, self._cache.name, self._prepare
        self._child = context.Process(target=_serve, args=args, daemon=True)
        self._child.start()
        theirs.close()

    def _stop(self):
        if self._child:
            self._child.kill()
            self._child.join()
            self._connection.close()
            self._child = None
