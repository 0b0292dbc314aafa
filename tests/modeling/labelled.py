"""A linear model that the tests of entries and labels share, so that it compiles once."""

import numpy as np

import probad as pb
from probad import distributions as d

_random = np.random.default_rng(3)
X = np.column_stack([np.ones(40), _random.normal(size=(40, 2))])
Y = X @ [1.0, -2.0, 0.5] + _random.normal(size=40)
DATA = {"y": Y, "X": X}


@pb.likelihood(beta=pb.real(shape="X.1"), sigma=pb.positive())
def linear(y, X, beta, sigma):
    return d.norm.logpdf(y, X @ beta, sigma)
