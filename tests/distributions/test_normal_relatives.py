"""Cases of skewnorm, invgauss and crystalball that the shared tests do not reach."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probad as pb
from probad import distributions as d

SIZES = np.array([1e-300, 1e-160, 1e-20, 1, 1e20, 1e160, 1e300])
ANY = np.array([0, *SIZES, *-SIZES])


@pytest.mark.parametrize(
    ("family", "shapes"),
    [
        (d.skewnorm, [(a,) for a in ANY]),
        (d.invgauss, [(mu,) for mu in SIZES]),
        (d.crystalball, [(beta, m) for beta in SIZES[1:5] for m in (1 + 1e-15, 2, 1e300)]),
    ],
    ids=["skewnorm", "invgauss", "crystalball"],
)
def test_the_tails_add_up_across_the_range_of_floats(family, shapes):
    for shape in shapes:
        assert_allclose(family.cdf(ANY, *shape) + family.sf(ANY, *shape), 1, 1e-12, err_msg=shape)


def test_a_heavy_crystalball_tail_has_no_moments():
    assert d.crystalball.mean(1, 2) == -math.inf
    assert d.crystalball.var(1, 3) == math.inf


def test_a_skewnorm_fit_leaves_the_stationary_point():
    x = d.norm.rvs(size=300, random_state=1)
    result = pb.fit(d.skewnorm, x)
    assert result.converged
    assert result.loglik > d.norm.logpdf(x, x.mean(), x.std()).sum() + 1e-3
