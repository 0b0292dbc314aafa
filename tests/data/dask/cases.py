"""Models and data that the tests of Dask data share, so that each is compiled once."""

import contextlib
import math

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import probad as pb
from tests.inference.small_models import regression

__all__ = ["regression"]

SIZES = (0, 130, 1, 0, 400, 7, 62, 0, 250, 100, 50)  # more than one task combines
N = sum(SIZES)

_random = np.random.default_rng(7)
X = np.column_stack([np.ones(N), _random.normal(size=(N, 2))])
Y = X @ [1.0, -2.0, 0.5] + _random.normal(size=N)
POSITIVE = _random.gamma(3.0, 2.0, N)
WEIGHTS = _random.integers(0, 4, N).astype(float)
TABLE = pd.DataFrame({"y": Y, "x": X[:, 1], "w": WEIGHTS, "note": "unused"})


@pb.likelihood(a=pb.real(), b=pb.real(), sigma=pb.positive())
def line(y, x, a, b, sigma):
    if x > 1000:
        raise ValueError("x is too large")
    return -0.5 * ((y - a - b * x) / sigma) ** 2 - math.log(sigma)


def array(values, sizes=SIZES):
    return da.from_array(values, (sizes, *values.shape[1:]))


def of_unknown_size(values, sizes=SIZES):
    return array(values, sizes)[array(np.ones(len(values), dtype=bool), sizes)]


def frame(table, sizes=SIZES):
    """A DataFrame or a Series, with partitions of just these sizes."""
    ends = np.cumsum(sizes)
    parts = [table.iloc[end - size : end] for size, end in zip(sizes, ends, strict=True)]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_map(lambda part: part, parts, meta=table.iloc[:0], enforce_metadata=False)


def flat(by_name):
    return np.hstack([np.ravel(value) for value in by_name.values()])


def assert_same_fit(found, expected):
    assert (found.nobs, found.n_omitted) == (expected.nobs, expected.n_omitted)
    assert (found.converged, found.problems) == (expected.converged, expected.problems)
    np.testing.assert_allclose(flat(found.params), flat(expected.params), rtol=1e-10)
    np.testing.assert_allclose(flat(found.stderr), flat(expected.stderr), rtol=1e-11)
    assert [found.loglik, found.logp] == pytest.approx([expected.loglik, expected.logp], rel=1e-12)


def bits(result):
    return np.hstack([flat(result.params), flat(result.stderr), result.loglik]).tobytes()


@contextlib.contextmanager
def passes():
    """A list with an entry for each call of the scheduler: the bytes of arrays that it returned."""
    returned = []

    def get(graph, keys, **options):
        result = dask.get(graph, keys, **options)
        returned.append(_array_bytes(result))
        return result

    with dask.config.set(scheduler=get):
        yield returned


def _array_bytes(value):
    if isinstance(value, np.ndarray | pd.Series | pd.DataFrame):
        return np.asarray(value).nbytes
    parts = value if isinstance(value, list | tuple) else getattr(value, "__dict__", {}).values()
    return sum(map(_array_bytes, parts))
