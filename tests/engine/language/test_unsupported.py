"""Unsupported code is rejected at the user's line, with what to write instead."""

import functools
import random
from types import SimpleNamespace

import numba
import numpy as np
import pytest
import scipy.special
import scipy.stats
from numpy.random import normal

import probad as pb

X = np.array([0.31, -0.22, 0.57])
RNG = np.random.default_rng(0)
ARRAYS = [X, X]
SETTINGS = SimpleNamespace(rate=2.0)
DOUBLED = functools.partial(np.multiply, 2.0)


def endless(a):
    return 2 * endless(a)  # at fault


def appends_arrays(x):
    rows = []  # at fault
    for i in range(3):
        rows.append(x * i)
    return rows[1][0]


@numba.njit
def noise():
    return np.random.rand()  # at fault


REFUSED = {
    ("the recursion in", "Write it as a loop"): [
        lambda x: endless(x[0]),
    ],
    ("a list of arrays", "Make one array"): [
        appends_arrays,
        lambda x: [x * i for i in range(3)][1][0],  # at fault
        lambda x: np.array([x * i for i in range(3)]).sum(),  # at fault
    ],
    ("a global list", "Make it an array or a tuple"): [
        lambda x: ARRAYS[0] @ x,  # at fault
    ],
    ("a global (SimpleNamespace|partial)", "A global may be"): [
        lambda x: SETTINGS.rate * x[0],  # at fault
        lambda x: DOUBLED(x[0]),  # at fault
    ],
    ("a name that is not defined", "Define or import it"): [
        lambda x: misspelt * x[0],  # noqa: F821  # at fault
    ],
    ("random numbers", "Draw them beforehand"): [
        lambda x: x[0] * noise(),
        lambda x: x[0] * normal(),  # at fault
        lambda x: x[0] * random.random(),  # at fault
        lambda x: x[0] * RNG.normal(),  # at fault
        lambda x: x[0] * np.random.default_rng(1).normal(),  # at fault
    ],
    ("scipy.special.mathieu_a", "Write it with"): [
        lambda x: scipy.special.mathieu_a(1, x[0]),  # at fault
    ],
    ("scipy.stats", "Use probad.distributions"): [
        lambda x: scipy.stats.norm.logpdf(x[0]),  # at fault
    ],
}


@pytest.mark.parametrize(
    ("construct", "remedy", "function"),
    [(*words, function) for words, functions in REFUSED.items() for function in functions],
)
def test_the_error_names_the_line_and_a_remedy(construct, remedy, function):
    pattern = rf'{construct}.*\n.*test_unsupported.py", line \d+\n.*# at fault\n{remedy}'
    with pytest.raises(pb.CompileError, match=pattern):
        pb.grad(function)(X)
