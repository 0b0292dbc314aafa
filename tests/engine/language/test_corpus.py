"""The functions of ../shared/probes/route/corpus.py, on which Enzyme was first tried."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import probad as pb
from probad.engine.snapshot import snapshot
from tests.engine.language.differences import assert_close, gradient, hessian, in_python

CORPUS = Path(__file__).resolve().parents[4] / "shared" / "probes" / "route" / "corpus.py"
if not CORPUS.is_file():
    pytest.skip("the corpus in ../shared/probes is not here", allow_module_level=True)

CASES = runpy.run_path(str(CORPUS))["CASES"]


def inputs(seed, dtype=np.float64):
    rng = np.random.default_rng(seed)
    y, X = rng.normal(size=12).astype(dtype), rng.normal(size=(12, 3)).astype(dtype)
    codes, q = rng.permutation(np.arange(12) % 3), 0.3 * rng.normal(size=6)
    return q, y, X, codes


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_gradient_and_hessian(name):
    function, options = CASES[name]
    # Numba itself cannot run some of the recursions. A snapshot's functions run in Python.
    uncompiled = snapshot(function) if name.startswith("recursion") else function
    # NumPy rounds the single-precision terms in another order.
    dtype, tolerance = (np.float32, 1e-6) if options.get("f32") else (np.float64, 1e-9)
    for seed in (0, 3):  # neither point is within the differences' reach of a kink or a pole
        q, *data = inputs(seed, dtype)
        # One kernel gives the value, the gradient in reverse and a row of the Hessian.
        products = [
            pb.jvp(pb.value_and_grad(function), (q, *data), (direction, None, None, None))
            for direction in np.eye(q.size)
        ]
        (value, slopes), plain = products[0][0], in_python(uncompiled, data)
        assert_close(value, plain(q), tolerance)
        assert_close(slopes, gradient(plain, q), tolerance)
        assert_close([row for _, (_, row) in products], hessian(plain, q), 1e-6)
