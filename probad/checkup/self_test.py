"""A self-test that compares a gradient, a Hessian and a fit with their closed forms."""

import math
import os
import tempfile
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import numpy as np

from probad.autodiff.transforms import grad, hessian
from probad.inference.mle.fitting import fit

_POINT = np.array([0.5, -1.5, 2.0])


def run() -> Iterator[tuple[str, str | None]]:
    """Run each test, and yield its label with its error message or None."""
    # The cache starts empty, since cached code would prove nothing about the compilers.
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, PROBAD_CACHE_DIR=folder):
        for label, test in ("Gradient", _gradient), ("Hessian", _hessian), ("Fit", _fit):
            try:
                test()
            except Exception as error:  # it is reported, and the other tests still run
                yield label, f"{type(error).__name__}: {error}"
            else:
                yield label, None


def _piecewise(x: Any) -> float:
    total = x[0] * x[1]
    for entry in x:
        total += math.exp(entry) if entry > 0 else entry**3
    return total


def _gradient() -> None:
    a, b, c = _POINT
    _compare(grad(_piecewise)(_POINT), [b + math.exp(a), a + 3 * b**2, math.exp(c)], 1e-13)


def _hessian() -> None:
    a, b, c = _POINT
    expected = [[math.exp(a), 1, 0], [1, 6 * b, 0], [0, 0, math.exp(c)]]
    _compare(hessian(_piecewise)(_POINT), expected, 1e-13)


def _normal(x: float, mean: float, deviation: float) -> float:
    return -0.5 * ((x - mean) / deviation) ** 2 - math.log(deviation)


def _fit() -> None:
    x = np.sqrt(np.arange(100.0))
    start, bounds = {"mean": 0.0, "deviation": 1.0}, {"deviation": (0.0, None)}
    result = fit(_normal, x, start=start, bounds=bounds)
    found = [table[name] for table in (result.params, result.stderr) for name in start]
    error = x.std() / math.sqrt(x.size)
    _compare(found, [x.mean(), x.std(), error, error / math.sqrt(2)], 1e-6)


def _compare(found: Any, expected: Any, tolerance: float) -> None:
    found, expected = np.asarray(found), np.asarray(expected)
    if found.shape != expected.shape or not np.allclose(found, expected, rtol=tolerance, atol=0):
        raise ArithmeticError(f"it gave {found.tolist()}, and not {expected.tolist()}")
