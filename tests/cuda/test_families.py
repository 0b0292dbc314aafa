"""Every family's rows, with their gradient and Hessian, against the CPU's."""

import numpy as np
import pytest

import probad as pb
from probad import distributions as d
from probad.modeling.binding import bind
from probad.modeling.options import Options
from tests.cuda.models import lifetimes
from tests.distributions.row import label
from tests.distributions.table import ROWS
from tests.distributions.test_fitting import draw, not_fitted
from tests.marks import slow_except

pytestmark = pytest.mark.usefixtures("gpu")


def assert_same_hessian(model, data, fixed=None, start=None):
    on_gpu, on_cpu = (
        bind(model, data, Options.parse(start, fixed, device=device)) for device in ("cuda", "cpu")
    )
    theta = on_cpu.layout.start
    for found, expected in zip(on_gpu.hessian(theta), on_cpu.hessian(theta), strict=True):
        assert np.isfinite(expected).all()
        # Terms of order 1 in each of the rows may cancel.
        np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-10)


@pytest.mark.parametrize(
    "row",
    slow_except(
        ROWS,
        "norm",
        "gamma",
        "t",
        "beta",
        "genextreme",
        "vonmises",
        "poisson",
        "nbinom_mean",
        key=label,
    ),
    ids=label,
)
def test_a_family_of_one_variable(row):
    x, truth = draw(row, row.settings[0], 300)
    assert_same_hessian(row.family, x, not_fitted(row, truth))


def test_censored_rows_whose_tails_take_loops():
    x = lifetimes(300)
    assert_same_hessian(d.gamma, pb.Censored(x, np.where(x > 2, np.inf, x)))


@pytest.mark.slow
def test_a_truncated_mixture():
    family = d.truncated(d.mixture(d.norm, d.expon), 0, 20)
    assert_same_hessian(family, lifetimes(300))


def vectors(k, counts, shares, point, p, mean, factor):
    total = d.categorical.logpmf(k, p) + d.multinomial.logpmf(counts, 6, p)
    total += d.dirichlet.logpdf(shares, 4 * p) + d.lkj_cholesky.logpdf(factor, 2.0)
    return total + d.multivariate_normal.logpdf(point, mean, factor @ factor.T)


@pytest.mark.slow
def test_the_families_of_vectors():
    rng = np.random.default_rng(0)
    data = {
        "k": rng.integers(3, size=50),
        "counts": rng.multinomial(6, [0.2, 0.3, 0.5], 50),
        "shares": rng.dirichlet([1, 2, 3], 50),
        "point": rng.normal(size=(50, 2)),
    }
    declare = pb.likelihood(p=pb.simplex(3), mean=pb.real(shape=2), factor=pb.cholesky_corr(2))
    on_gpu, on_cpu = (declare(vectors).bind(data, device=each) for each in ("cuda", "cpu"))
    u = rng.normal(size=on_cpu.dim)
    for found, expected in zip(on_gpu.value_and_grad(u), on_cpu.value_and_grad(u), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-11)
