"""Models and data that the tests of uncertainty share, so that each is compiled once."""

import math

import numpy as np
import pytest

import probad as pb

X = np.random.default_rng(1).normal(3, 2, 12)


def doubtful(*args, **options):
    with pytest.warns(pb.ProbadWarning):
        return pb.fit(*args, **options)


@pb.likelihood(p=pb.simplex("K"))
def categorical(k, p):
    return math.log(p[k])


@pb.likelihood(beta=pb.real(shape="X.1"))
def regression(y, X, beta):
    eta = 0.0
    for j in range(len(beta)):
        eta += X[j] * beta[j]
    return -0.5 * (y - eta) ** 2
