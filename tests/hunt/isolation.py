"""Judge programs in a child process, so that one that crashes or hangs costs only itself."""

import multiprocessing
import os
import tempfile
import traceback

from tests.hunt.trial import Verdict, judge

_SECONDS_PER_PROGRAM = 300
_PROGRAMS_PER_CHILD = 250  # Numba never forgets what it has compiled


def _serve(connection, cache, prepare):
    os.environ.update(PROBAD_SELF_CHECK="0", PROBAD_CACHE_DIR=cache)
    if prepare:
        prepare()
    while True:
        case = connection.recv()
        try:
            connection.send(judge(case))
        except Exception as error:
            report = f"{type(error).__name__}:\n{traceback.format_exc(limit=-3)}"
            connection.send(Verdict("crashed", report))


class Judge:
    def __init__(self, prepare=None):
        """`prepare` runs in each child as it starts."""
        self._prepare = prepare

    def __enter__(self):
        self._cache, self._child, self._judged = tempfile.TemporaryDirectory(), None, 0
        return self

    def __exit__(self, *_):
        self._stop()
        self._cache.cleanup()

    def __call__(self, case):
        if not self._child:
            self._start()
        self._connection.send(case)
        self._judged += 1
        try:
            is_done = self._connection.poll(_SECONDS_PER_PROGRAM)
            verdict = self._connection.recv() if is_done else Verdict("crashed", "it hung")
        except (EOFError, ConnectionError):
            self._child.join()
            verdict = Verdict("crashed", f"exit status {self._child.exitcode}")
        # Wrong code may have damaged the heap, and the next program must not take the blame.
        if verdict.outcome in ("crashed", "mismatched") or self._judged % _PROGRAMS_PER_CHILD == 0:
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
