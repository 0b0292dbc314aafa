import math

import numpy as np
import pytest

import probad as pb
from tests.cuda.models import Foreign

pytestmark = pytest.mark.usefixtures("gpu")

rng = np.random.default_rng(0)


def damped(x, a, b):
    return math.exp(-a * x**2) * math.erf(b * x)


def elementary(k, x, y):
    if k == 0:
        return math.sin(x) * math.cos(y) * math.tan(x)
    if k == 1:
        return math.atan2(x, y) * math.hypot(x, y) * math.tanh(y) * math.log10(abs(x)) * np.cbrt(x)
    if k == 2:
        return math.fmod(x, y)
    if k == 3:
        return x % y
    if k == 4:
        return np.fmod(np.float32(y * 1e9), np.float32(0.3)) + max(x // y, y) + round(y)
    return math.lgamma(abs(y)) + math.floor(y) + math.frexp(x)[0] + math.nextafter(y, x)


def root(x, a):
    return math.sqrt(a * x)


ON_GPU, ON_CPU = pb.vectorize(device="cuda")(damped), pb.vectorize(damped)
X = rng.normal(size=1000)


@pytest.mark.parametrize("method", ["value", "gradient", "hessian"])
def test_values_and_derivatives(method):
    ours, theirs = (
        f if method == "value" else getattr(f, method)(a=True, b=True) for f in (ON_GPU, ON_CPU)
    )
    found = ours(X, 1.0, 2.0)
    assert type(found) is np.ndarray
    np.testing.assert_allclose(found, theirs(X, 1.0, 2.0), rtol=1e-12, atol=1e-16)


def test_arrays_on_the_gpu_broadcast_and_the_result_stays_there():
    x, a, b = rng.normal(size=(6, 9)), np.arange(1, 4)[:, None], rng.normal(size=(2, 1, 1))
    view = lambda array: array[::-2, 1:]  # noqa: E731
    found = ON_GPU.gradient(a=True, b=True)(Foreign(x, view), Foreign(a), b)
    assert found.__cuda_array_interface__["shape"] == (2, 3, 8, 2)
    expected = ON_CPU.gradient(a=True, b=True)(view(x), a, b)
    np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-12)


def test_a_result_can_be_an_argument():
    twice = ON_GPU(ON_GPU(Foreign(X), 1.0, 2.0), Foreign(np.array(1.0)), 2.0)
    np.testing.assert_allclose(np.asarray(twice), ON_CPU(ON_CPU(X, 1.0, 2.0), 1.0, 2.0), rtol=1e-12)


def test_no_rows_and_no_arrays():
    assert ON_GPU(np.zeros(0), 1.0, 2.0).shape == (0,)
    assert ON_GPU(0.5, 1.0, 2.0) == pytest.approx(damped(0.5, 1.0, 2.0), rel=1e-14)


def test_math_agrees_with_the_cpu():
    k = np.arange(6000) % 6
    x, y = (
        rng.normal(size=k.size) * 10 ** rng.uniform(-30, 60, k.size),
        10 * rng.normal(size=k.size),
    )
    x[:6], y[6:12] = np.inf, 0.0
    found, expected = (pb.vectorize(elementary, device=each)(k, x, y) for each in ("cuda", "cpu"))
    np.testing.assert_allclose(found[k == 0], expected[k == 0], rtol=3e-15)
    np.testing.assert_array_equal(found[k > 0], expected[k > 0])


def test_zeros_are_strong_but_nan_stays():
    slopes = pb.vectorize(root, device="cuda").gradient(a=True)(np.array([0.0, 4.0, -1.0]), 1.0)
    np.testing.assert_array_equal(slopes[:, 0], [0.0, 1.0, np.nan])
