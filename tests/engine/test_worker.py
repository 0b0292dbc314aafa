"""Failures of the compiler's process that no function is to blame for."""

import os
import resource
import signal

import pytest

import probad as pb
from probad.engine import worker as worker_module
from probad.engine.worker import worker


@pytest.fixture(autouse=True)
def _new_child():
    worker.stop()
    yield
    worker.stop()


def kill_next_children(monkeypatch, count):
    exchange, signals = worker_module._Child.exchange, [signal.SIGKILL] * count

    def killed(child, request, seconds):
        if signals:
            os.kill(child.process.pid, signals.pop())
        return exchange(child, request, seconds)

    monkeypatch.setattr(worker_module._Child, "exchange", killed)


def test_killed_child_is_replaced_once(monkeypatch):
    kill_next_children(monkeypatch, 1)
    assert pb.grad(lambda x: 17.5 * x)(1.0) == 17.5


def test_second_kill_is_named(monkeypatch):
    def line(x):
        return 18.5 * x

    kill_next_children(monkeypatch, 2)
    with pytest.raises(pb.CompileError, match=r"^probad's compiler process was killed.*SIGKILL"):
        pb.grad(line)(1.0)
    assert pb.grad(line)(1.0) == 18.5


def test_failure_to_load_enzyme_is_named(monkeypatch, tmp_path):
    pb.grad(lambda x: 19.5 * x)(1.0)  # so that this process has found the real Enzyme
    worker.stop()
    (folder := tmp_path / "enzyme_ad" / "jax").mkdir(parents=True)
    (folder.parent / "__init__.py").touch()
    (folder / "enzyme_call.so").write_text("not a library")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(pb.CompileError, match=r"(?s)^probad cannot load Enzyme.*glibc 2\.35"):
        pb.grad(lambda x: 20.5 * x)(1.0)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it needs Linux")
def test_low_limit_on_address_space_is_named(monkeypatch):
    limits, getrlimit = (300 << 20, 300 << 20), resource.getrlimit
    start = worker_module._Child.__init__

    def start_with_limit(child):
        start(child)
        resource.prlimit(child.process.pid, resource.RLIMIT_AS, limits)

    monkeypatch.setattr(worker_module._Child, "__init__", start_with_limit)
    monkeypatch.setattr(
        resource,
        "getrlimit",
        lambda kind: limits if kind == resource.RLIMIT_AS else getrlimit(kind),
    )
    with pytest.raises(pb.CompileError, match="300 MB that `ulimit -v` sets"):
        pb.grad(lambda x: 21.5 * x)(1.0)
