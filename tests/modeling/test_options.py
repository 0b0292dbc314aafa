"""Options of the wrong type, and those that come from SciPy."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import probad as pb
from probad import distributions as d

X = [1.0, 2.0, 4.0, 9.0]
flat = pb.model(m=pb.real())(lambda m: 0.0)
needs_random_variables = pytest.mark.skipif(not hasattr(stats, "Logistic"), reason="SciPy 1.17")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pb.laplace("norm", X, jacobian="False"), "jacobian must be True or False"),
        (lambda: flat.bind(jacobian=None), "jacobian must be True or False"),
        (lambda: pb.fit("gamma", X, free=True), "free must be a list"),
        (lambda: pb.fit("gamma", X, free={"loc": False}), "free must be a list"),
        (lambda: pb.likelihood(once=-3.0, m=pb.real()), "once must be a function"),
        (lambda: pb.likelihood(m=pb.real())(3), "made from a function"),
        (lambda: d.poisson.rvs(3, 10), "is loc"),
        (lambda: d.norm.rvs(0, 1, 3, size=3), "both by position and by name"),
    ],
)
def test_a_wrong_type_is_explained(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_none_frees_nothing():
    assert pb.fit("norm", X, free=None).params["loc"] == approx(4)


@pytest.mark.parametrize("bounds", [(-5, 50), (None, None)])
def test_bounds_beyond_the_declared_range_are_pointed_out(bounds):
    with pytest.warns(pb.ProbadWarning, match="can only narrow") as caught:
        pb.fit("norm", X, bounds={"scale": bounds})
    assert caught[0].filename == __file__
    pb.fit("norm", X, bounds={"scale": (None, 50)})


@needs_random_variables
def test_scipys_random_variables_as_priors():
    gamma = stats.make_distribution(stats.gamma)(a=2.0)
    for prior in (
        stats.Normal(mu=1, sigma=2),
        2 * stats.Normal() + 1,
        3 * stats.Logistic(),
        2 * gamma,
    ):
        bound = flat.bind(prior={"m": prior}, start={"m": 1.5}, jacobian=False)
        assert bound(bound.unconstrain()) == approx(prior.logpdf(1.5))
    with pytest.raises(TypeError, match="no counterpart"):
        flat.bind(prior={"m": -gamma})


@needs_random_variables
def test_scipys_classes_as_models():
    for model in stats.Normal, stats.make_distribution(stats.norm):
        assert pb.fit(model, X).params == approx({"loc": 4, "scale": np.std(X)})


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("gamma", (2, 0, 3, 5)),
        ("norm", (0, 1, (2, 3))),
        ("poisson", (3, 0, 4)),
        ("dirichlet", ([1, 2], 3)),
        ("multivariate_normal", ([0, 0], np.eye(2), 3)),
    ],
)
def test_rvs_takes_size_where_scipy_does(name, args):
    assert getattr(d, name).rvs(*args).shape == getattr(stats, name).rvs(*args).shape
