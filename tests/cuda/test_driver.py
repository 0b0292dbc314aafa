"""Transfers to and from the GPU, and the handling of the driver's failures."""

import subprocess
import sys
import types
from types import SimpleNamespace

import numpy as np
import pytest

import probad as pb
from probad.backends.cuda import driver
from probad.backends.cuda.driver import OWN_STREAM, status
from tests.cuda.models import Foreign, lifetimes, weibull
from tests.cuda.test_vectorize import ON_CPU, ON_GPU, X, damped

CODES = pytest.importorskip("cuda.bindings.driver").CUresult

CALLS = [
    lambda: pb.fit(weibull, lifetimes(), device="cuda"),
    lambda: pb.laplace("gamma", lifetimes(), device="cuda"),
    lambda: pb.sample(weibull, lifetimes(), device="cuda"),
    lambda: weibull.bind(lifetimes(), device="cuda"),
    lambda: ON_GPU(X, 1.0, 2.0),
]


def assert_all_refused(reason):
    assert status().startswith("none")
    for call in CALLS:
        with pytest.raises(pb.ProbadError, match=reason):
            call()


def test_without_cuda_bindings(fake, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    assert_all_refused("pip install cuda-bindings")


def raising(error):
    def call(*_, **__):
        raise error

    return call


def test_with_broken_cuda_bindings(fake, monkeypatch):
    error = ModuleNotFoundError("No module named 'cuda.pathfinder'", name="cuda.pathfinder")
    monkeypatch.setattr(driver, "importlib", types.SimpleNamespace(import_module=raising(error)))
    assert "installed, but importing it failed: No module named 'cuda.pathfinder'" in status()


@pytest.mark.parametrize(
    ("loader", "reason"),
    [
        ("cannot open shared object file: No such file or directory", "which was not found"),
        ("wrong ELF class: ELFCLASS32", "could not be loaded: .*ELFCLASS32"),
    ],
)
def test_without_a_usable_driver(fake, monkeypatch, loader, reason):
    monkeypatch.setattr(fake, "cuInit", raising(RuntimeError("Failed to dlopen libcuda.so.1")))
    library = raising(OSError(f"libcuda.so.1: {loader}"))
    monkeypatch.setattr(driver, "ctypes", types.SimpleNamespace(CDLL=library))
    assert_all_refused(reason)


@pytest.mark.parametrize("name", ["cuInit", "cuDevicePrimaryCtxRetain"])
def test_with_a_driver_older_than_the_bindings(fake, monkeypatch, name):
    monkeypatch.setattr(fake, name, raising(RuntimeError(f'Function "{name}" not found')))
    assert_all_refused("too old. cuda-bindings 13 needs driver 580")


def test_with_a_driver_that_was_updated_since_boot(fake):
    fake.failing["cuInit"] = CODES.CUDA_ERROR_SYSTEM_DRIVER_MISMATCH
    assert_all_refused("Reboot")


def test_without_a_gpu(fake):
    fake.failing["cuInit"] = CODES.CUDA_ERROR_NO_DEVICE
    assert_all_refused("finds no GPU")


def test_with_an_old_gpu(fake):
    fake.capability = 6
    assert_all_refused("too old")


def test_without_memory(fake):
    fake.room = 10_000
    with pytest.raises(pb.ProbadError, match=r"out of memory.*asked for 2\.4e-05 GB"):
        CALLS[0]()
    fake.room = 1 << 30
    assert CALLS[0]().converged


def test_every_return_code_is_checked(fake):
    from tests.cuda.conftest import _forget_the_driver

    def run():
        _forget_the_driver()
        return pb.fit(weibull, Foreign(lifetimes(), stream=1), device="cuda")

    run()
    # Failures on the way out come where nothing can be raised, and Python prints them.
    names = fake.calls.keys() - {
        "cuMemFree",
        "cuModuleUnload",
        "cuCtxPushCurrent",
        "cuCtxPopCurrent",
    }
    assert len(names) > 15
    for name in names:
        fake.failing = {name: CODES.CUDA_ERROR_UNKNOWN}
        with pytest.raises(pb.ProbadError, match=f"{name} returned CUDA_ERROR_UNKNOWN"):
            run()
    fake.failing = {}


@pytest.mark.parametrize("cov", ["hessian", "sandwich"])
def test_the_data_is_uploaded_once_and_only_sums_are_downloaded(fake, cov):
    x = lifetimes(100_000)
    pb.fit(weibull, x, cov=cov, device="cuda").conf_int(["shape"], method="wald")
    assert x.nbytes < fake.bytes_sent < 1.05 * x.nbytes
    assert fake.bytes_received < 0.01 * x.nbytes


def test_data_on_the_gpu_is_not_copied(fake):
    there = Foreign(x := lifetimes(600_000))
    fake.bytes_sent = 0
    pb.fit("expon", there, device="cuda")
    assert fake.bytes_sent + fake.bytes_received < 0.25 * x.nbytes


def test_a_later_change_on_the_gpu_is_kept_out_or_noticed(fake, monkeypatch):
    there = Foreign(lifetimes())
    copied = weibull.bind(there, device="cuda")
    monkeypatch.setattr("probad.modeling.model.LIMIT_FOR_LOG_DENSITIES", 0)
    in_place = weibull.bind(there, device="cuda")
    before = in_place([0.0, 0.0])
    fake.allocations[there.whole._address][256:-256].view(float)[3] *= 2
    assert copied([0.0, 0.0]) == before
    with pytest.raises(pb.DataError, match="has been modified"):
        in_place([0.0, 0.0])


@pytest.mark.parametrize(
    ("made_on", "asked_for"), [(77, None), (77, 77), (77, 88), ("unknown", None)]
)
def test_work_that_is_queued_for_an_array_comes_first(fake, made_on, asked_for):
    x = Foreign(np.zeros_like(X), stream=made_on)
    if made_on == "unknown":  # version 2 of the interface
        del x.__cuda_array_interface__["stream"]
    memory = fake.allocations[x.whole._address]
    fake.queued[made_on].append(lambda: np.copyto(memory[256:-256], X.view(np.uint8)))
    found = ON_GPU(x, 1.0, 2.0, stream=asked_for)
    assert fake.launch_streams == {asked_for or OWN_STREAM}
    np.testing.assert_allclose(np.asarray(found), ON_CPU(X, 1.0, 2.0), rtol=1e-13)


@pytest.mark.parametrize(
    "stream",
    [
        55,
        SimpleNamespace(ptr=55),
        SimpleNamespace(cuda_stream=55),
        SimpleNamespace(__cuda_stream__=lambda: (0, 55)),
    ],
)
def test_streams_of_other_libraries(fake, stream):
    pb.vectorize(device="cuda", stream=stream)(damped)(X, 1.0, 2.0)
    assert fake.launch_streams == {55}


def test_bad_options():
    with pytest.raises(ValueError, match="device must be 'cpu' or 'cuda', not 'gpu'"):
        pb.fit(weibull, lifetimes(), device="gpu")
    with pytest.raises(TypeError, match="stream is only for"):
        ON_CPU(X, 1.0, 2.0, stream=1)
    with pytest.raises(TypeError, match="stream must be a CUDA stream"):
        ON_GPU(X, 1.0, 2.0, stream="default")


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"typestr": "<f2"}, "holds float16"),
        ({"mask": object()}, "has a mask"),
        ({"strides": (12,)}, "not aligned"),
        ({"data": (4096, False)}, "claims to be on a GPU"),
    ],
)
def test_arrays_that_cannot_be_read(fake, changes, complaint):
    with pytest.raises(pb.DataError, match=complaint):
        pb.fit(weibull, Foreign(lifetimes(), **changes), device="cuda")


def test_what_cannot_run_on_a_gpu(fake):
    whole = pb.model(mu=pb.real())(lambda y, mu: -((y - mu) ** 2).sum())
    with pytest.raises(pb.CompileError, match="no rows"):
        pb.fit(whole, {"y": X}, device="cuda")
    with pytest.raises(pb.CompileError, match="random numbers"):
        pb.vectorize(device="cuda")(lambda x: x + np.random.random())(X)
    with pytest.raises(pb.CompileError, match="too many arguments for a GPU"):
        pb.fit(lambda x, mu, far=(1.0,) * 510: -((x - mu) ** 2), X, start={"mu": 0}, device="cuda")


def test_the_driver_is_not_imported_unasked():
    code = "import sys, probad; sys.exit('cuda.bindings' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_array_on_a_gpu_without_the_device_option():
    class Tensor:
        __cuda_array_interface__ = None
        __array__ = raising(TypeError("can't convert a tensor on cuda:0 to numpy"))

    for data, weights in (Tensor(), None), ([1.0, 2.0], Tensor()):
        with pytest.raises(pb.DataError, match=r'on a GPU.*device="cuda"'):
            pb.fit("norm", data, weights=weights)
    with pytest.raises(TypeError, match=r'on a GPU.*device="cuda"'):
        pb.vectorize(lambda x: x)(Tensor())
