"""probad among the user's own threads and forks."""

import multiprocessing
import sys
import threading
import warnings

import numpy as np
import pandas  # noqa: F401 - importing it swaps the warning filters
import pytest

import probad as pb
from probad import distributions as d
from probad._numba import global_compiler_lock, llvm_lock
from probad.backends.threads import run_in_parallel
from probad.engine import kernel
from probad.engine.runtime.forks import fork_lock
from tests.engine.oracle import finish, start_python

# Python and JAX warn of any fork in a process with threads.
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def test_warning_filters_are_never_swapped_while_there_are_threads(monkeypatch):
    def checked(x):
        if x < 0:
            raise ValueError(f"{int(x)} is negative")
        return 1.625 * x

    def work():
        try:
            pb.grad(checked)(-3.0)
        except ValueError as error:
            results.append(str(error))
        results.append(pb.special.log1mexp(-np.inf))
        results.append(pb.fit("expon", [1.0, 3.0]).summary().to_numpy()[-1, 0])

    results, swaps, enter = [], [], warnings.catch_warnings.__enter__

    def recording(manager):
        swaps.append(sys._getframe(1).f_code.co_filename)
        return enter(manager)

    monkeypatch.setattr(warnings.catch_warnings, "__enter__", recording)
    (thread := threading.Thread(target=work)).start()
    thread.join()
    assert results == ["-3 is negative", 0, pytest.approx(2)] and swaps == []


def exit_code_of_child(held, work):
    """Fork while another thread is in `held(pause)`, and do some work in the child."""
    has_paused, has_forked = threading.Event(), threading.Event()

    def pause():
        has_paused.set()
        has_forked.wait(0.3)  # the fork may wait for this thread

    (thread := threading.Thread(target=held, args=[pause])).start()
    has_paused.wait()
    (child := multiprocessing.get_context("fork").Process(target=work)).start()
    has_forked.set()
    thread.join()
    child.join(60)
    child.kill()
    return child.exitcode


@pytest.mark.parametrize("lock", [global_compiler_lock, llvm_lock, fork_lock])
def test_fork_while_another_thread_holds_a_lock(lock):
    def held(pause):
        with lock:
            pause()

    def work():
        with lock:
            (thread := threading.Thread(target=lambda: held(lambda: None))).start()
        thread.join()

    assert exit_code_of_child(held, work) == 0


def test_fork_while_another_thread_compiles_for_a_cached_property(monkeypatch):
    slope, compile_kernel = pb.grad(lambda x: np.sqrt(x) * (x > 3.125)), kernel.compile_kernel

    def held(pause):
        def slow(*args, strong_zero):
            if strong_zero:
                pause()
            return compile_kernel(*args, strong_zero=strong_zero)

        monkeypatch.setattr(kernel, "compile_kernel", slow)
        slope(0.0)

    def work():
        assert slope(0.0) == 0

    assert exit_code_of_child(held, work) == 0


def test_fork_while_another_thread_imports_for_probad(tmp_path, monkeypatch):
    (tmp_path / "slow_to_import.py").write_text("import sys\nsys.pause_import()\nDONE = True")
    monkeypatch.syspath_prepend(tmp_path)

    def held(pause):
        monkeypatch.setattr(sys, "pause_import", pause, raising=False)
        run_in_parallel(lambda: __import__("slow_to_import").DONE, 1)

    def work():
        assert __import__("slow_to_import").DONE

    assert exit_code_of_child(held, work) == 0


LATE = """
import atexit, threading
import numpy as np
import pandas  # noqa: F401 - importing it swaps the warning filters
import probad as pb

def work():
    x = np.random.default_rng(0).normal(7, size=70_000)
    fitted = pb.fit("norm", x, threads=2).summary()
    draws = pb.sample("norm", x[:50], seed=1, threads=2).summary()
    print(round(fitted.iloc[0, 0]), round(draws.iloc[0, 0]))

threading.Thread(target=lambda: (threading.main_thread().join(), work())).start()
atexit.register(work)
"""


def test_calls_after_the_main_thread_has_ended(tmp_path):
    (script := tmp_path / "late.py").write_text(LATE)
    assert finish(start_python(script)).split() == ["7"] * 4


def test_calls_when_no_thread_can_start(monkeypatch):
    def refuse(_thread):
        raise RuntimeError("can't start new thread")

    x = np.random.default_rng(0).normal(size=40_000)
    options = {"seed": 1, "chains": 2, "draws": 400, "threads": 4}
    expected = pb.sample(d.norm, x, **options)["loc"]
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert (pb.sample(d.norm, x, **options)["loc"] == expected).all()
