import inspect
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import probad as pb
from probad import distributions as d
from probad.modeling.density import Density
from tests.hard_cases.cases import load

RANDOM = np.random.default_rng(0)
X = np.column_stack([np.ones(40), RANDOM.normal(size=(40, 2)) * [1, 1e3]])
Y = X @ [1, -2, 3e-3] + 0.7 * RANDOM.normal(size=40)
PRIOR_MEAN, PRIOR_SD = np.array([0.5, 0, 0]), np.array([2, 3, 0.01])


@pb.likelihood(beta=pb.real(shape="X.1"))
def linear(y, X, beta):
    return d.norm.logpdf(y, (X * beta).sum(), 0.7)


@pb.likelihood(rate=pb.positive())
def counts(k, exposure, rate):
    return d.poisson.logpmf(k, rate * exposure)


@pb.model(x=pb.real(start=0.03), other=pb.real())
def shaped(kind, x, other):
    if kind == 0:  # Cauchy's tails
        return -math.log1p(x * x) - other**2
    if kind == 3:  # a spike on a broad base
        return math.log(math.exp(-50 * x * x) + 0.3 * math.exp(-x * x)) - other**2
    if kind == 1:  # far narrower than its curvature says
        return -0.01 * x * x - x**4 - other**2
    return -(other**2) + (-x * x if x > -0.001 else -math.inf)  # cut in half


def test_a_conjugate_linear_model_is_exact():
    result = pb.laplace(linear, {"y": Y, "X": X}, prior={"beta": d.norm(PRIOR_MEAN, PRIOR_SD)})
    marginal = stats.multivariate_normal(X @ PRIOR_MEAN, 0.49 * np.eye(40) + X * PRIOR_SD**2 @ X.T)
    cov = np.linalg.inv(X.T @ X / 0.49 + np.diag(PRIOR_SD**-2))
    assert result.log_evidence == pytest.approx(marginal.logpdf(Y), abs=1e-10, rel=0)
    assert_allclose(result.mode["beta"], cov @ (X.T @ Y / 0.49 + PRIOR_MEAN / PRIOR_SD**2), 1e-10)
    assert_allclose(result.cov, cov, rtol=1e-9)
    assert 0 <= result.pareto_k < 1e-9
    assert result.problems == ()


def test_the_hard_case_with_and_without_the_jacobian():
    case = load("laplace-jacobian-or-not")
    expected, extra = case["expect"], case["expect"]["extra"]
    options = {"data": case["input"]["data"], "prior": {"rate": d.gamma(1.5, 0, 2)}}
    plain = pb.laplace(counts, **options, jacobian=False)
    assert plain.mode == pytest.approx(expected["estimate"])
    assert plain.stderr == pytest.approx(expected["se"])
    assert plain.log_evidence == pytest.approx(extra["laplace_log_evidence_natural"])
    assert plain.unconstrained.mean == pytest.approx([math.log(3.5 / 5.5)])
    assert plain.unconstrained.cov[0] == pytest.approx([1 / 3.5])

    result = pb.laplace(counts, **options)
    assert result.unconstrained.mean == pytest.approx([extra["log_rate_mode"]])
    assert result.unconstrained.cov[0] == pytest.approx([extra["log_rate_sd"] ** 2])
    assert result.log_evidence == pytest.approx(extra["laplace_log_evidence_log_scale"])
    assert result.summary().loc["rate"].to_dict() == pytest.approx(
        {"mode": 4.5 / 5.5, "stderr": math.sqrt(4.5) / 5.5, "fixed": False}
    )
    draws = result.sample(20_000, seed=1)["rate"]
    exact = stats.lognorm(extra["log_rate_sd"], scale=4.5 / 5.5)
    assert stats.kstest(draws[0], exact.cdf).pvalue > 0.01
    assert_array_equal(result.sample(5, seed=1)["rate"], draws[:, :5])


def test_constraints_have_their_jacobian_and_their_draws():
    @pb.model(q=pb.interval(2, 4), p=pb.simplex(3), s=pb.interval(None, 1))
    def kernels(alpha, q, p, s):
        beta = 299 * math.log(q / 2 - 1) + 499 * math.log(2 - q / 2)
        return beta + ((alpha - 1) * np.log(p)).sum() + 399 * math.log(1 - s) - (1 - s)

    alpha = np.array([200.0, 300.0, 500.0])
    result = pb.laplace(kernels, {"alpha": alpha})
    assert_allclose(np.hstack(list(result.mode.values())), [2.75, 0.2, 0.3, 0.5, -399], rtol=1e-9)
    exact = math.log(2) + special.betaln(300, 500) + special.gammaln([*alpha, 400]).sum()
    assert result.log_evidence == pytest.approx(exact - special.gammaln(1000), abs=2e-3)
    assert_allclose(result.stderr["p"], stats.dirichlet(alpha).var() ** 0.5, rtol=1e-3)
    draws = result.sample(60_000, seed=0)  # more than are mapped at once
    assert_allclose(draws["p"].sum(axis=-1), 1, rtol=1e-14)
    assert_allclose(draws.to_dataframe().mean(), result.summary()["mode"], rtol=2e-3)
    assert_allclose(draws.to_dataframe().std(), result.summary()["stderr"], rtol=0.015)


def test_evidence_needs_a_prior_for_every_free_parameter():
    prior = {"loc": d.norm(0, 10)}
    assert pb.laplace(d.norm, Y).log_evidence is None
    assert pb.laplace(d.norm, Y, prior=prior).log_evidence is None
    fixed_scale = pb.laplace(d.norm, Y, prior=prior, fixed={"scale": 4})
    assert fixed_scale.log_evidence == pytest.approx(
        stats.multivariate_normal(cov=100 + 16 * np.eye(40)).logpdf(Y), abs=1e-10
    )
    assert repr(fixed_scale).splitlines()[:2] == [
        "Laplace approximation of norm for 40 observations",
        f"log evidence {fixed_scale.log_evidence:.3f}, Pareto k 0.00",
    ]
    nothing_free = pb.laplace(d.norm, Y, fixed={"loc": 0, "scale": 4})
    assert nothing_free.log_evidence == pytest.approx(stats.norm.logpdf(Y, 0, 4).sum())
    assert nothing_free.sample(3).summary().empty


@pytest.mark.parametrize(
    ("kind", "reason"), [(0, "poor"), (1, "multiply a standard"), (2, "poor"), (3, "Pareto k")]
)
def test_a_poor_approximation_is_reported_with_its_parameter(kind, reason):
    with pytest.warns(pb.ProbadWarning, match=reason):
        result = pb.laplace(shaped, {"kind": kind})
    assert [(p.code, p.parameters) for p in result.problems] == [("poor_approximation", ("x",))]
    assert result.sample(10).problems == result.problems


def test_few_observations_give_a_warning_and_more_do_not():
    for size in (2, 3, 4):
        with pytest.warns(pb.ProbadWarning, match="poor approximation"):
            pb.laplace(d.norm, Y[:size])
    ks = [pb.laplace(d.norm, RANDOM.normal(size=size)).pareto_k for size in (15, 50, 500)]
    assert 0.7 > ks[0] > ks[1] > ks[2]


def test_sampling_weights_give_the_sandwich_and_no_evidence():
    weights = np.linspace(1, 900, 40)
    options = {"fixed": {"scale": 1}, "prior": {"loc": d.norm(0, 1e6)}, "weights": weights}
    result = pb.laplace(d.norm, Y, **options, weight_kind="sampling")
    residuals = Y - np.average(Y, weights=weights)
    error = np.linalg.norm(weights * residuals) / weights.sum()
    assert result.stderr["loc"] == pytest.approx(error)
    assert result.unconstrained.cov[0] == pytest.approx([error**2])
    assert result.log_evidence is None


def test_the_check_takes_few_passes_over_large_data(monkeypatch):
    passes, value = [], Density.value
    monkeypatch.setattr(Density, "value", lambda *args: passes.append(1) or value(*args))
    assert pb.laplace(d.norm, RANDOM.normal(size=20_000)).pareto_k < 0.05
    assert len(passes) < 60


def test_without_a_mode_there_are_no_draws_or_evidence():
    with pytest.warns(pb.ProbadWarning, match="no Gaussian"):
        result = pb.laplace(d.norm, [1.0] * 5, prior={"loc": d.norm(), "scale": d.expon()})
    assert [(p.code, p.parameters) for p in result.problems] == [("unbounded", ("scale",))]
    assert np.isnan([result.log_evidence, result.pareto_k, *result.stderr.values()]).all()
    assert np.isnan(result.unconstrained.cov).all()
    with pytest.raises(pb.ProbadError, match=r"nothing to draw from.*no maximum"):
        result.sample(10)


def test_only_unidentified_parameters_lose_their_errors():
    with pytest.warns(pb.ProbadWarning, match=r"do not determine beta\[1\], beta\[2\]"):
        result = pb.laplace(linear, {"y": Y, "X": X[:, [0, 1, 1]]})
    assert np.isnan(result.stderr["beta"]).tolist() == [False, True, True]


@pytest.mark.parametrize("draws", [0, 2.5, True])
def test_the_number_of_draws_is_checked(draws):
    with pytest.raises(ValueError, match="positive whole number"):
        pb.laplace(d.norm, Y).sample(draws)


def test_it_takes_the_model_options_of_fit():
    own, fits = (inspect.signature(each).parameters for each in (pb.laplace, pb.fit))
    assert own.keys() ^ fits.keys() == {
        "jacobian",
        "method",
        "cov",
        "cluster",
        "starts",
        "reml",
        "nodes",
    }
    assert all(own[name] == fits[name] for name in own.keys() & fits.keys())


def test_the_options_act_and_omitted_rows_are_shown(capsys):
    weights = np.arange(41) % 3
    result = pb.laplace(
        d.norm,
        [*Y, math.nan],
        fixed={"scale": 4},
        prior={"loc": d.norm(0, 10)},
        weights=weights,
        nan_policy="omit",
        threads=1,
        progress=True,
    )
    repeated = np.repeat(Y, weights[:40])
    marginal = stats.multivariate_normal(cov=100 + 16 * np.eye(len(repeated)))
    assert result.log_evidence == pytest.approx(marginal.logpdf(repeated), abs=1e-10, rel=0)
    assert "\rnorm: checking the Gaussian, draw 1," in capsys.readouterr().err
    draws = result.sample(10)
    for text in (repr(result), result._repr_html_(), repr(draws), draws._repr_html_()):
        assert "(1 incomplete row omitted)" in text
    assert repr(draws).splitlines()[1] == "fixed: scale = 4"
