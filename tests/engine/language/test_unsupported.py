"""Unsupported code is rejected at the user's line, with what to write instead."""

import functools
import math
import random
from fractions import Fraction

import numba
import numpy as np
import pytest
import scipy.special
import scipy.stats
from numpy.random import normal

import probad as pb
from tests.engine.language.differences import assert_plain

X = np.array([0.31, -0.22, 0.57])
RNG = np.random.default_rng(0)
ARRAYS = [X, X]
SETTINGS = Fraction(1, 2)
DOUBLED = functools.partial(np.multiply, 2.0)


def endless(a):
    return 2 * endless(a)  # at fault


def changes_a_global(x):
    ARRAYS.append(x)  # at fault
    return x[0]


def keeps_a_generator(x):
    for z in (z * z for z in x):  # at fault
        return z


def changes_its_axes(x):
    total = x[0]
    if x[1] > 0:
        total = np.exp(x)  # at fault
    return total[0]


def chooses_a_function(x):
    link = (lambda z: z * x[0]) if x[1] > 0 else (lambda z: z + x[0])  # at fault
    return link(x[2])


def adds_a_key(x):
    rates = {"a": x[0]}
    if x[1] > 0:
        rates["b"] = x[1]  # at fault
    return rates["a"]


def returns_two_types(x):
    if x[0] > 0:
        return x
    return x[0], x[1]  # at fault


def indexes_by_a_float(x):
    position = x[0] * 2
    return x[position]  # at fault


def writes_to_a_global(x):
    X[0] = x[1]  # at fault
    return x[0]


def unpacks_too_many(x):
    a, _, _ = x[0], x[1]  # at fault
    return a


def adds_text(label, z):
    return label + z  # at fault


def forgets_to_append(x):
    terms = []  # at fault
    return x[0] * len(terms)


def fills_a_dict(x):
    rates = {}
    for name in ("a", "b"):
        rates[name] = x[0]  # at fault
    return rates["a"]


def counts_calls(x):
    global CALLS
    CALLS = 1  # at fault
    return x[0]


@numba.njit
def noise():
    return np.random.rand()  # at fault


REFUSED = {
    ("the recursion in", "Write it as a loop"): [
        lambda x: endless(x[0]),
    ],
    ("a change to a global list", "Change a copy"): [changes_a_global],
    ("a generator expression", "Put square brackets"): [keeps_a_generator],
    ("variable total, which is sometimes a float and sometimes a 1-D array", "Give it one type"): [
        changes_its_axes
    ],
    ("sometimes one function and sometimes another", "Call each"): [chooses_a_function],
    ("variable rates, which is sometimes a dict with the keys", "Give it the same"): [adds_a_key],
    ("returns a 1-D array of floats or a tuple of 2 floats", "Return the same"): [
        lambda x: returns_two_types(x)[0]
    ],
    (r"indexing x \(a 1-D array of floats\) by position \(a float\)", "Use integers"): [
        indexes_by_a_float
    ],
    (r"assigning a float into X", "This array is read-only"): [writes_to_a_global],
    ("the unpacking of a tuple of 2 floats into 3", "Give as many"): [unpacks_too_many],
    (r"operator \+ on label \(a string\) and z \(a float\)", "Convert"): [
        lambda x: adds_text("a", x[0])
    ],
    ("the empty list terms", "Append to it"): [forgets_to_append],
    ("this line", "Each key of a dict must be"): [fills_a_dict],
    ("an assignment to a global", "Return the value"): [counts_calls],
    (r"math.exp\(\) of x \(a 1-D array of floats\)", "docs/language.md"): [
        lambda x: math.exp(x),  # at fault
    ],
    (r"np.sum\(\) of x .*keepdims=a boolean", "keepdims must be a constant"): [
        lambda x: np.sum(x, keepdims=x[0] > 0),  # at fault
    ],
    (r"\.values of x \(a 1-D array of floats\)", "docs/language.md"): [
        lambda x: x.values[0],  # at fault
    ],
    ("np.fft.hfft", "Write it with other"): [
        lambda x: np.fft.hfft(x)[0],  # at fault
    ],
    ("the global (SETTINGS, of class Fraction|DOUBLED, of class partial)", "A global may"): [
        lambda x: SETTINGS.numerator * x[0],  # at fault
        lambda x: DOUBLED(x[0]),  # at fault
    ],
    ("the name misspelt, which is not defined", "Define or import it"): [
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
    ("scipy.stats.rice", "Write the formula"): [
        lambda x: scipy.stats.rice.logpdf(x[0], 2.0),  # at fault
    ],
}


@pytest.mark.parametrize(
    ("construct", "remedy", "function"),
    [(*words, function) for words, functions in REFUSED.items() for function in functions],
)
def test_the_error_names_the_line_and_a_remedy(construct, remedy, function):
    pattern = rf'{construct}.*\n.*test_unsupported.py", line \d+\n.*# at fault\n{remedy}'
    with pytest.raises(pb.CompileError, match=pattern) as caught:
        pb.grad(function)(X)
    assert_plain(caught.value)
