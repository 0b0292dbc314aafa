"""Links, from NumPy and in compiled code, against SciPy's distributions."""

import math

import numpy as np
import pytest
from scipy import stats

import probad as pb
from probad.modeling.links import Link

ETA = np.array([-3.0, -0.4, 0.0, 1.7])
BETWEEN = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
CASES = [
    (Link.for_range(-math.inf, math.inf), ETA, np.ones(4)),
    (Link.for_range(2, math.inf), 2 + np.exp(ETA), np.exp(ETA)),
    (Link.for_range(-math.inf, 2), 2 - np.exp(-ETA), np.exp(-ETA)),
    *((Link.named(n, -1, 3), 4 * d.cdf(ETA) - 1, 4 * d.pdf(ETA)) for n, d in BETWEEN.items()),
]


@pytest.mark.parametrize(("link", "values", "derivatives"), CASES)
def test_from_numpy(link, values, derivatives):
    np.testing.assert_allclose(link.inverse(ETA), values, rtol=1e-14)
    np.testing.assert_allclose(link(values), ETA, atol=1e-13)
    np.testing.assert_allclose(link.derivative(ETA), derivatives, rtol=1e-14)


def test_in_compiled_code():
    a, b, c, d, e, f = (link.inverse_function for link, _, _ in CASES)

    def inverses(eta):
        one_sided = b(eta, 2.0, math.inf), c(eta, -math.inf, 2.0)
        between = d(eta, -1.0, 3.0), e(eta, -1.0, 3.0), f(eta, -1.0, 3.0)
        return np.array((a(eta, -math.inf, math.inf), *one_sided, *between))

    expected = [derivatives[1] for _, _, derivatives in CASES]
    np.testing.assert_allclose(pb.jacfwd(inverses)(ETA[1]), expected, rtol=1e-13)


def test_a_name_keeps_the_bounds_that_it_can_use():
    assert Link.named("log") == Link.named("log", 0, 1) == Link.for_range(0, math.inf)
    assert Link.named("logit") == Link.for_range(0, 1)
    assert Link.named("identity", 0, 1) == Link.for_range(-math.inf, math.inf)
    with pytest.raises(ValueError, match="two bounds"):
        Link.named("probit", 0)
    with pytest.raises(ValueError, match="not 'logti'"):
        Link.named("logti")


def test_an_interval_at_a_bound():
    lower, upper = Link.named("logit").wald_interval(np.ones(3), np.array([0, 1e-20, 0.1]), 2.0)
    np.testing.assert_array_equal([lower, upper], [[1, 1, math.nan]] * 2)
