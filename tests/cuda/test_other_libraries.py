"""Arrays and streams of CuPy, PyTorch and JAX, on a real GPU."""

import numpy as np
import pytest

import probad as pb
from probad.backends.cuda.driver import status
from tests.cuda.models import lifetimes, weibull
from tests.cuda.test_inference import assert_same_fit
from tests.cuda.test_vectorize import ON_CPU, ON_GPU, X

pytestmark = pytest.mark.skipif(status().startswith("none"), reason="there is no GPU")


def test_cupy_on_a_busy_stream():
    cupy = pytest.importorskip("cupy")
    matrix, x = cupy.ones((4000, 4000)), cupy.asarray(X)
    cupy.cuda.Device().synchronize()
    for asked_for in (None, cupy.cuda.Stream(non_blocking=True), "same"):
        with cupy.cuda.Stream(non_blocking=True) as stream:
            late = x + (matrix @ matrix @ matrix)[0, 0] * 0
            found = ON_GPU(late, 1.0, 2.0, stream=stream if asked_for == "same" else asked_for)
            np.testing.assert_allclose(cupy.asarray(found).get(), ON_CPU(X, 1.0, 2.0), rtol=1e-13)
    found = pb.fit(weibull, cupy.asarray(lifetimes()), device="cuda")
    assert_same_fit(found, pb.fit(weibull, lifetimes()))


def test_torch_on_a_busy_stream():
    torch = pytest.importorskip("torch")
    x = torch.as_tensor(X, device="cuda")
    for is_named in (False, True):
        torch.cuda.synchronize()
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            late = torch.zeros_like(x)
            torch.cuda._sleep(100_000_000)
            found = ON_GPU(late.add_(x), 1.0, 2.0, stream=stream if is_named else None)
        found = torch.as_tensor(found, device="cuda").cpu().numpy()
        np.testing.assert_allclose(found, ON_CPU(X, 1.0, 2.0), rtol=1e-13)


def test_jax():
    jax = pytest.importorskip("jax")
    x = lifetimes().astype(np.float32)
    assert_same_fit(pb.fit("gamma", jax.numpy.asarray(x), device="cuda"), pb.fit("gamma", x))


def test_more_memory_than_the_gpu_has():
    with pytest.raises(pb.ProbadError, match="out of memory"):
        ON_GPU(np.ones((1 << 20, 1)), 1.0, np.ones(1 << 20))
    np.testing.assert_allclose(ON_GPU(X, 1.0, 2.0), ON_CPU(X, 1.0, 2.0), rtol=1e-13)
