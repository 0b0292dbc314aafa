"""Run all that docs/language.md lists."""

import builtins
import cmath
import math
import re

import numba
import numpy as np
import pytest
import scipy.linalg
import scipy.special
import scipy.stats

import probad as pb
from tests.engine.language.differences import assert_close, assert_gradient, assert_plain
from tests.manual.pages import DOCS, blocks, table

PAGE = DOCS / "language.md"

X = np.array([0.31, -0.22, 0.57, 0.13, -0.46, 0.05])
Y = np.array([0.8, -1.1, 0.4, 1.7, -0.3, 0.9])
K = np.array([0, 1, 2, 2, 0, 1])


@numba.guvectorize("(n)->(n)")
def generalised(x, result):
    result[:] = x


def matrix(x):
    """Positive definite, and not quite symmetric."""
    result = np.empty((3, 3))
    for i in range(3):
        for j in range(3):
            result[i, j] = x[i] * x[j] + 0.1 * x[3 + j] + 2.0 * (i == j)
    return result


def mixed(value):
    """One number that depends on each entry and on its place."""
    total = 0.0
    for place, entry in enumerate(np.asarray(value).flat):
        total += math.sin(entry + place)
    return total


def defined(source):
    names = {"math": math, "cmath": cmath, "np": np, "scipy": scipy, "special": pb.special}
    names |= {f.__name__: f for f in (generalised, matrix, mixed)}
    source += "\ndef of_parameters(x, y, k):\n    return example(x, matrix(x), y, k)"
    exec(compile(source, "<page>", "exec"), names)
    return names["of_parameters"]


def returning(expression):
    return defined(f"def example(x, A, y, k):\n    return {expression}")


def examples(cell):
    return re.findall(r"`([^`]+)`", cell)


@pytest.mark.parametrize(("position", "name"), [(0, "tour"), (1, "decay")])
def test_statements(position, name):
    source = blocks(PAGE)[position].source
    assert_gradient(defined(f"{source}\nexample = {name}"), X, Y, K)


@pytest.mark.parametrize(
    "cell", [pytest.param(cell, id=kind) for kind, cell in table(PAGE, "Supported")]
)
def test_supported(cell):
    assert_gradient(returning(" + ".join(f"mixed({each})" for each in examples(cell))), X, Y, K)


@pytest.mark.parametrize(
    "example", [e for _, cell, _ in table(PAGE, "Unsupported") for e in examples(cell)]
)
def test_rejected_at_its_line(example):
    function = defined(f"def example(x, A, y, k):\n    {example}\n    return x[0]")
    with pytest.raises(pb.CompileError, match=r'File "<page>", line 2\n') as caught:
        pb.grad(function)(X, Y, K)
    assert len(str(caught.value)) < 600
    assert_plain(caught.value)


def assert_outcome(outcome, function):
    if outcome.endswith("Error"):
        with pytest.raises(getattr(builtins, outcome, np.linalg.LinAlgError)) as caught:
            function(X, Y, K)
        return caught.value
    np.testing.assert_equal(float(function(X, Y, K)), float(outcome))


@pytest.mark.parametrize(
    ("example", "in_python", "compiled"),
    [
        [cell.strip("`") for cell in row]
        for row in table(PAGE, "Differences from Python") + table(PAGE, "Errors at run time")
    ],
)
def test_outcome(example, in_python, compiled):
    function = returning(f"1.0 * ({example})")
    assert_outcome(in_python, function)
    error = assert_outcome(compiled, lambda *args: pb.value_and_grad(function)(*args)[0])
    if error:
        assert any('File "<page>", line 2' in note for note in error.__notes__)


def test_kinks():
    def kinked(z):
        flat = np.floor(z[3]) + np.round(z[3]) + np.sign(z[3])
        pair = z[1:3]
        return abs(z[0]) + max(z[1], z[2]) + 2 * pair.min() + flat

    assert_close(pb.grad(kinked)(np.zeros(4)), [1, 3, 0, 0], 0)
