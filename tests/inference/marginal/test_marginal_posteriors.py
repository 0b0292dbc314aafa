import math
import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import optimize, stats

import probad as pb
from probad import distributions as d
from probad.inference.sampling.funnels import effects_remedy
from probad.modeling.binding import bind
from probad.modeling.options import Options
from tests.inference.io.test_saving import round_trip  # noqa: F401
from tests.inference.marginal.linear import SLOPES, LinearMixed
from tests.inference.marginal.models import counts, grouped
from tests.inference.marginal.test_marginal_comparison import group_first

DATA = grouped(groups=40, size=5)
HERDS = DATA.rename(columns={"g": "herd"})
INTERCEPTS = pb.regression("norm", "y ~ x + (1 | g)")
PRIOR = {"loc_coef": d.norm(0, 2), "loc_g_sd": d.halfnorm(scale=2), "scale": d.halfnorm(scale=2)}


@pytest.fixture(scope="module")
def approximation():
    return pb.laplace(INTERCEPTS, DATA, prior=PRIOR)


def test_laplace_approximates_the_posterior_with_the_latents_integrated_out(approximation):
    exact = LinearMixed(DATA, {"g": 1})

    def logp(u):
        prior = stats.norm(0, 2).logpdf([*u[:2], *np.exp(u[2:])]).sum() + 2 * math.log(2)
        return exact.loglik(np.exp(u[2:]), u[:2]) + prior + u[2:].sum()

    mean, cov = approximation.unconstrained
    moves = 1e-3 * np.eye(4)
    assert_allclose([logp(mean + h) - logp(mean - h) for h in moves], 0, atol=1e-6)
    hessian = optimize.approx_fprime(mean, lambda u: optimize.approx_fprime(u, logp, 1e-4), 1e-4)
    assert_allclose(np.linalg.inv(-hessian), cov, atol=2e-5)
    evidence = logp(mean) + 0.5 * np.linalg.slogdet(math.tau * cov).logabsdet
    assert approximation.log_evidence == pytest.approx(evidence, abs=1e-7)
    assert approximation.pareto_k < 0.7

    outer, moves = approximation.summary()["mode"].to_numpy(), 1e-5 * np.eye(4)
    slopes = np.array([exact.mode(outer + h) - exact.mode(outer - h) for h in moves]).T / 2e-5
    total = exact.conditional(outer[2:]) + slopes @ approximation.cov.to_numpy() @ slopes.T
    table = approximation.latent["loc_g"]
    assert_allclose(table["mode"], exact.mode(outer)[2:], atol=1e-8)
    assert_allclose(table.stderr, np.sqrt(total.diagonal()[2:]), rtol=1e-4)


def test_its_draws_and_files_have_the_other_parameters(approximation, round_trip):  # noqa: F811
    for result in (
        approximation,
        round_trip(approximation),
        pickle.loads(pickle.dumps(approximation)),
    ):
        assert "Laplace's method: loc_g (40 x 1)" in repr(result)
        assert_frame_equal(result.latent["loc_g"], approximation.latent["loc_g"])
        draws = round_trip(result.sample(2000, seed=0))
        assert list(draws) == list(result.mode) == ["loc_coef", "loc_g_sd", "scale"]
        assert np.median(draws["scale"]) == pytest.approx(result.mode["scale"], rel=0.01)
    pytest.importorskip("xarray")
    draws = approximation.sample(10, seed=0)
    assert "log_likelihood" not in draws.to_datatree()
    with pytest.raises(pb.ProbadError, match="needs draws of the latent loc_g"):
        draws.to_datatree(log_likelihood=True)


@pytest.mark.slow
def test_without_the_jacobian_it_is_the_fit_and_a_flat_prior_gives_no_evidence():
    model = pb.regression("norm", SLOPES)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*poor approximation", pb.ProbadWarning)
        result, expected = pb.laplace(model, DATA, jacobian=False), pb.fit(model, DATA)
    assert result.log_evidence is None
    assert_allclose(result.cov, expected.cov, atol=1e-6)
    assert_allclose(result.latent["loc_g"], expected.latent["loc_g"], atol=1e-5)


@pytest.mark.slow
def test_sample_draws_the_effects_of_a_formula():
    pytest.importorskip("xarray")
    model, data = pb.regression("norm", SLOPES), grouped(groups=20, size=20)
    prior = PRIOR | {"loc_g_corr": d.lkj_cholesky(2.0)}
    posterior = pb.sample(model, data, prior=prior, chains=2, draws=2000, seed=0, threads=1)
    summary, expected = posterior.summary(), pb.fit(model, data, reml=True)
    assert len(summary) == 6 + 40
    effects, table = summary.filter(like="loc_g[", axis=0), expected.latent["loc_g"]
    assert_allclose(effects["mean"], table["mode"], atol=0.06)
    assert_allclose(effects.sd, table.stderr, rtol=0.2)
    tree = posterior.to_datatree()
    assert tree.posterior["loc_g"].dims == ("chain", "draw", "g", "loc_g_term")
    assert list(tree.log_likelihood.data_vars) == list(tree.observed_data.data_vars) == ["y"]


@pytest.mark.slow
def test_the_pointwise_log_likelihood_of_draws_is_not_named_after_a_group():
    pytest.importorskip("xarray")
    posterior = pb.sample(group_first, HERDS, chains=2, draws=2000, seed=0, threads=1)
    tree = posterior.to_datatree()
    assert list(tree.log_likelihood.data_vars) == ["k"]
    assert tree.posterior["u"].dims == ("chain", "draw", "herd")


def test_the_advice_on_funnels_suits_how_the_effects_were_written():
    formula, function = (
        bind(INTERCEPTS, DATA, Options.parse()),
        bind(counts, HERDS, Options.parse()),
    )
    assert "mean + scale * z" not in effects_remedy(formula, ["loc_g"])
    assert "Or use laplace()" in effects_remedy(function, ["u"])
    assert "declare them with probad.latent" in effects_remedy(function, ["a"])
