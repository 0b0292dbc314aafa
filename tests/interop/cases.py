"""What the three adapters wrap, each with an answer that is independent of probad."""

import functools
import math
from typing import NamedTuple

import numpy as np

import probad as pb

X = np.array([0.4, -0.7, 1.3])
ORDER = np.array([2, 0, 0, 1])
Y = np.array([1.2, 3.4, 2.2, 0.3, 2.9, 1.7])
U = np.array([1.1, -0.4])


class Walk(NamedTuple):
    total: float
    path: np.ndarray


def walk(x, setting, steps=4):
    """A loop and a branch, with a tuple that holds a float beside integers."""
    rate, order = setting
    path, total = np.zeros(steps), 0.0
    for i in range(steps):
        entry = x[order[i]]
        total += math.exp(rate * entry) if entry > 0 else rate * entry**3
        path[i] = total * entry
    return Walk(total, path)


def native_walk(where, exp, stack, x, rate):
    """`walk` along ORDER, in a framework's own operations."""
    path, total = [], 0.0
    for entry in (x[int(at)] for at in ORDER):
        total = total + where(entry > 0, exp(rate * entry), rate * entry**3)
        path.append(total * entry)
    return Walk(total, stack(path))


def power(x):
    """x⁴, but for two inputs that raise."""
    if x > 100:
        raise ValueError("x is too large")
    return x**4 if x > -100 else math.nan


@pb.vectorize
def damped(x, rate, k):
    return math.exp(-rate * x) * x**k


@pb.likelihood(mu=pb.real(), variance=pb.positive())
def normal(y, mu, variance):
    return -0.5 * (y - mu) ** 2 / variance - 0.5 * math.log(variance)


@functools.cache
def density():
    """In (mu, log variance), with flat priors on mu and the variance."""
    return normal.bind({"y": Y})


def native_density(exp, u):
    squares = sum((float(y) - u[0]) ** 2 for y in Y)
    return -0.5 * squares * exp(-u[1]) - (len(Y) / 2 - 1) * u[1]
