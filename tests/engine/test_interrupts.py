"""Ctrl-C ends any loop of the user's, on every thread that runs it, and probad works afterwards."""

import _thread
import contextlib
import signal
import threading
import time

import numba
import numpy as np
import pytest

import probad as pb
from probad.engine.runtime import interrupts

ENDLESS = 2**62  # steps


def settled(steps):
    """Return 1, after a number of steps that LLVM cannot skip."""
    state = 1
    while steps != 0:
        state, steps = (state * 48271) % 2147483647, steps - 1
    return 1.0 if state else 0.0


def square(x, steps):
    return settled(steps) * x * x


@pb.likelihood(mean=pb.real())
def row(y, steps, mean):
    return -0.5 * settled(steps if mean > 2 else 0) * (y - mean) ** 2


@contextlib.contextmanager
def signalled(monkeypatch, threads=1):
    """Send SIGINT once, when this many threads are in long calls. Check that they all leave."""
    polls, sent = {}, threading.Lock()

    def is_set(flag):
        polls[threading.get_ident()] = time.monotonic()
        if len(polls) >= threads and sent.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return vars(flag).get("value", False)

    with monkeypatch.context() as patch:
        watched = property(is_set, lambda flag, value: vars(flag).update(value=value))
        patch.setattr(interrupts.StopFlag, "is_set", watched)
        yield
        while time.monotonic() < max(polls.values()) + 0.3:
            time.sleep(0.05)


def test_gradient(monkeypatch):
    slope = pb.grad(square)
    with signalled(monkeypatch), pytest.raises(KeyboardInterrupt):
        slope(3.0, ENDLESS)
    assert slope(3.0, 5) == 6


def test_loop_with_no_exit(monkeypatch):
    def stuck(x):
        while x > 0:
            pass
        return x * x

    with signalled(monkeypatch), pytest.raises(KeyboardInterrupt):
        pb.grad(stuck)(3.0)
    assert pb.grad(stuck)(-3.0) == -6


def test_loop_around_vectorised_loops(monkeypatch):
    def shifted(x, counts):
        while counts[0] != 0:
            counts = counts if counts[1] else counts.copy()
            for i in range(len(counts)):
                counts[i] ^= 2
        return x * x

    def outer(x, size):
        return shifted(x, np.ones(size, np.int64))

    with signalled(monkeypatch), pytest.raises(KeyboardInterrupt):
        pb.grad(outer)(3.0, 100_000)


def test_gradient_inside_numba(monkeypatch):
    slope = pb.grad(square)
    jitted = numba.njit(lambda steps: slope(3.0, steps))
    assert jitted(1) == jitted(2) == 6
    with signalled(monkeypatch), pytest.raises(KeyboardInterrupt):
        jitted(ENDLESS)
    assert jitted(3) == 6


def rows(count, steps):
    return {"y": np.full(count, 5.0), "steps": np.full(count, steps)}


@pytest.mark.parametrize(("count", "threads"), [(3, 1), (40_000, 2)])
def test_fit(monkeypatch, count, threads):
    with signalled(monkeypatch, threads), pytest.raises(KeyboardInterrupt):
        pb.fit(row, rows(count, ENDLESS), start={"mean": 3}, threads=threads)
    assert pb.fit(row, rows(count, 1), threads=threads).params["mean"] == pytest.approx(5)


def test_fit_on_dasks_threads(monkeypatch):
    da = pytest.importorskip("dask.array")
    data = rows(40_000, 0)
    data["steps"][12_345] = ENDLESS  # not in the client's sample
    lazy = {name: da.from_array(column, 20_000) for name, column in data.items()}
    with signalled(monkeypatch), pytest.raises(KeyboardInterrupt):
        pb.fit(row, lazy, start={"mean": 3})


@pytest.mark.parametrize(("count", "chains"), [(3, 2), (40_000, 1)])
def test_sample(monkeypatch, count, chains):
    options = {"chains": chains, "threads": 2, "seed": 1, "start": {"mean": 0}}
    with signalled(monkeypatch, 2), pytest.warns(pb.ProbadWarning) as warned:
        result = pb.sample(row, rows(count, ENDLESS), **options)
    assert "interrupted" in str(warned[0].message) and result["mean"].size == 0


def test_sample_at_its_start(monkeypatch):
    with signalled(monkeypatch), pytest.raises(KeyboardInterrupt):
        pb.sample(row, rows(3, ENDLESS), start={"mean": 30}, seed=1)
    assert pb.sample(row, rows(3, 1), seed=1)["mean"].mean() == pytest.approx(5, abs=0.1)


def test_handler_that_returns_lets_the_call_finish_and_may_call_probad():
    def total(x, steps):
        kept = np.arange(50) * x
        return settled(steps) * kept[steps % 1 :].sum()

    slope, inside, is_over = pb.grad(total), [], threading.Event()
    assert slope(1.0, 1) == 1225

    def handler(_number, frame):
        if frame.f_code is interrupts.should_stop.__code__:
            inside.append(slope(-7.0, 1))

    def send():
        while not is_over.wait(0.02):
            _thread.interrupt_main()

    signal.signal(signal.SIGINT, handler)
    (sender := threading.Thread(target=send)).start()
    try:
        assert slope(2.0, 60_000_000) == 1225
    finally:
        is_over.set()
        sender.join()
    assert set(inside) == {1225}
