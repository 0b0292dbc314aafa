"""A function gives a view exactly where NumPy does, so a write reaches the same entries."""

import numpy as np
import pytest

import probad as pb
from probad.autodiff.functions import CompiledFunction
from tests.engine.language.differences import assert_gradient, assert_hessian

X = np.array([0.31, -0.22, 0.57])


def table(x):
    return np.arange(12.0).reshape(3, 4) * x[0]


def shared_or_not(a, other, x):
    """Write to each array in turn, and weigh all the entries of both."""
    other.flat[1] = x[1] ** 2
    a[1, 2] = x[2] ** 3
    total = 0.0
    for place, entry in enumerate(other.flat):
        total += entry * (1 + place)
    for place, entry in enumerate(a.flat):
        total += entry * entry * (1 + place)
    return total


def flattened(x):
    a = table(x)
    views = shared_or_not(a, a[1:, :].ravel(), x) + shared_or_not(a, np.ravel(a[1:2].T), x)
    copies = shared_or_not(a, a[:, 1:].ravel(), x) + shared_or_not(a, a.T.ravel(), x)
    return views + copies + shared_or_not(a, a.flatten(), x) + shared_or_not(a, a[:, 2].ravel(), x)


def reshaped(x):
    a = table(x)
    views = shared_or_not(a, a[:, ::2].reshape(-1), x) + shared_or_not(a, a.T.reshape(2, 2, 3), x)
    return views + shared_or_not(a, np.reshape(a.T, (12,)), x)


def rearranged(x):
    a = table(x)
    flips = shared_or_not(a, np.flip(a, 1), x) + shared_or_not(a, np.flip(a.T, axis=-2), x)
    return flips + shared_or_not(a, np.swapaxes(a, 0, 1), x) + shared_or_not(a, np.rot90(a), x)


def converted(x):
    a = table(x)
    views = shared_or_not(a, np.ascontiguousarray(a[1:, :]), x) + shared_or_not(a, np.real(a), x)
    views += shared_or_not(a, np.asarray(a, float), x) + shared_or_not(a, np.asfortranarray(a.T), x)
    return views + shared_or_not(a, np.array(a), x) + shared_or_not(a, np.asfortranarray(a), x)


def diagonals(x):
    a = table(x)
    above, below = np.diag(a, 1), a.diagonal(-1)
    a[1, 2], a[2, 1] = x[1], x[2]
    return above @ x + below @ x[:2] + np.diag(a, 5).sum() + np.sum(np.diag(x, -1)[1:] ** 2)


@pytest.mark.parametrize("function", [flattened, reshaped, rearranged, converted, diagonals])
def test_writes_reach_what_they_reach_in_numpy(function):
    assert_gradient(function, X)


def test_second_derivatives_through_a_view_or_a_copy():
    def function(x):
        a = table(x)
        a[1:, :].ravel()[0], a[:, 1:].ravel()[0] = x[1] ** 2, x[2]
        return a.sum() ** 2

    assert_hessian(function, X)


def test_a_diagonal_is_read_only():
    def function(x):
        np.diag(table(x))[0] = 1.0
        return x[0]

    with pytest.raises(pb.CompileError):
        pb.grad(function)(X)


def test_reshape_shares_memory_when_numpy_does():
    def written(steps, shape):
        a = np.arange(48.0).reshape(4, 2, 6)
        new = a[:: steps[0], :: steps[1], :: steps[2]].reshape(shape)
        before = new.copy()
        new[-1, -1, -1] = -1.0
        return a, before

    compiled = CompiledFunction(written)
    for steps in (1, 1, 2), (2, 1, 1), (1, 2, 1), (-1, 1, 3), (-1, -1, -1), (1, 2, 6):
        for shape in (1, 1, -1), (2, -1, 1), (-1, 1, 2), (2, 2, -1), (4, -1, 1):
            found = compiled._run((steps, shape))
            np.testing.assert_equal(found, written(steps, shape), f"{steps} {shape}")
