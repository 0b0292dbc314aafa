"""A regression with each option and each kind of inference, and the arguments that it refuses."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probad as pb
from probad import distributions as d
from probad.data.design import expressions
from probad.engine.kernel import Kernel
from tests.cuda.conftest import _ir_of_every_kernel, simulated_driver  # noqa: F401
from tests.cuda.models import Foreign
from tests.modeling.regression.tables import design, table

DATA = table()
COUNTS = pb.regression(d.poisson, "count ~ x + g + offset(log(z))")


def penalty(other):
    return -other


@pb.likelihood(rate=pb.positive(), other=pb.positive(), once=penalty)
def waiting(time, rate, other):
    return np.log(rate * other) - rate * time


def assert_same(result, expected, rtol=1e-7):
    assert list(result.summary().index) == list(expected.summary().index)
    assert (result.nobs, result.n_omitted) == (expected.nobs, expected.n_omitted)
    assert_allclose(result.summary().astype(float), expected.summary().astype(float), rtol=rtol)
    assert_allclose(result.loglik, expected.loglik, rtol=1e-10)


def test_new_terms_and_types_compile_nothing(monkeypatch):
    pb.fit(COUNTS, DATA)
    monkeypatch.setattr(Kernel, "__init__", None)
    data = DATA.astype({"count": np.float32, "k": np.int8})
    assert pb.fit(pb.regression(d.poisson, "count ~ k + bs(x, df=4) * h"), data).converged


def test_a_fixed_coefficient_is_an_offset():
    result = pb.fit(COUNTS, DATA, fixed={"mu_coef[x]": 0.5})
    expected = pb.fit(pb.regression(d.poisson, "count ~ g + offset(log(z)) + offset(x / 2)"), DATA)
    assert_allclose(np.delete(result.params["mu_coef"], 1), expected.params["mu_coef"], rtol=1e-7)
    assert_allclose(result.aic, expected.aic)
    whole = pb.fit(COUNTS, DATA, fixed={"mu_coef": result.params["mu_coef"]})
    assert_allclose(whole.aic, result.aic - 6)


def test_a_formula_may_have_no_coefficients():
    result = pb.fit(pb.regression(d.norm, "y ~ 0 + offset(x)"), DATA)
    assert_allclose(result.params["scale"], np.sqrt(((DATA.y - DATA.x) ** 2).mean()))


def test_a_dot_leaves_out_the_columns_that_a_likelihood_takes():
    result = pb.fit(pb.regression(waiting, "~ .", main="rate"), DATA[["time", "x"]])
    assert list(result.summary().index) == ["rate_coef[Intercept]", "rate_coef[x]", "other"]


@pb.likelihood(p=pb.interval(0, 1))
def coin(yes, p):
    return np.log(p) if yes else np.log1p(-p)


@pytest.mark.parametrize("link", ["identity", pytest.param("log", marks=pytest.mark.slow)])
def test_a_link_does_not_widen_the_range_of_a_likelihoods_parameter(link):
    model = pb.regression(coin, "~ x", main="p", links={"p": link})
    density = model.bind({"yes": [False, True, True], "x": [0.0, 0.0, 1.0]})
    half = 0.5 if link == "identity" else np.log(0.5)
    assert_allclose(density([half, 0.0]), 3 * np.log(0.5))
    assert density([half, 1.0]) == -np.inf


def test_a_normal_prior_gives_the_conjugate_posterior():
    model, prior = (
        pb.regression(d.norm, "y ~ I(x / 2) + g", scale="z"),
        {"loc_coef": d.norm(0, 0.2)},
    )
    X = design("y ~ I(x / 2) + g", DATA).to_numpy() / DATA[["z"]].to_numpy()
    cov = np.linalg.inv(X.T @ X + 25 * np.eye(4))
    mean, errors = cov @ X.T @ (DATA.y / DATA.z), np.sqrt(cov.diagonal())
    assert_allclose(pb.fit(model, DATA, prior=prior).params["loc_coef"], mean, rtol=1e-7)
    assert_allclose(pb.laplace(model, DATA, prior=prior).cov, cov, rtol=1e-7)
    assert_allclose(np.linalg.inv(-model.bind(DATA, prior=prior).hessian(mean)), cov, rtol=1e-7)
    posterior = pb.sample(model, DATA, prior=prior, seed=0, progress=False)
    draws, tree = posterior["loc_coef"], posterior.to_datatree()
    assert list(tree.posterior.loc_term) == ["Intercept", "I(x / 2)", "g[T.b]", "g[T.c]"]
    assert list(tree.observed_data) == ["y"]
    assert set(tree.constant_data) == {"x", "g", "z"}
    assert list(tree.constant_data.g.values) == list(DATA.g)
    by_row = stats.norm.logpdf(DATA.y, DATA.z * (X @ draws[0, 0]), DATA.z)
    assert_allclose(tree.log_likelihood["y"][0, 0], by_row)
    assert_allclose((draws.mean(axis=(0, 1)) - mean) / errors, 0, atol=0.1)
    assert_allclose(draws.std(axis=(0, 1)), errors, rtol=0.1)


def test_missing_values_drop_the_same_rows_in_formulas_weights_and_clusters():
    data = DATA.astype({"w": float}).assign(site=np.arange(len(DATA)) // 8.0)
    for row, name in enumerate(["y", "g", "z", "w", "site"]):
        data.loc[7 * row, name] = np.nan
    model, options = (
        pb.regression(d.norm, "y ~ g", scale="~ z"),
        {"weights": "w", "cluster": "site"},
    )
    result, expected = (
        pb.fit(model, each, nan_policy="omit", **options) for each in (data, data.dropna())
    )
    assert result.n_omitted == 5
    assert_allclose(result.cov, expected.cov)
    assert result._model.regression.fitted_rows().index.equals(data.dropna().index)


def test_pickles_and_files_keep_the_labels_and_a_file_runs_no_formula(tmp_path, monkeypatch):
    for model in (COUNTS, pb.regression(waiting, "~ center(x) + g", main="rate")):
        result = pb.fit(model, DATA)
        assert_same(pb.fit(pickle.loads(pickle.dumps(model)), DATA), result)
        copy, name = pickle.loads(pickle.dumps(result)), result.summary().index[1]
        assert_allclose(*(each.conf_int(name, method="profile") for each in (copy, result)))
    result.save(tmp_path / "fit.probad")
    monkeypatch.setattr(expressions, "ast", None)
    assert_same(pb.load(tmp_path / "fit.probad"), result)


@pytest.mark.parametrize(
    "model",
    [
        pb.regression(d.poisson, "count ~ scale(x) * g + C(k) + ns(z, knots=[1.5])"),
        pb.regression(waiting, "~ center(log(z)) + h", main="rate"),
        pb.regression(d.weibull_min, "censored(time, until) ~ x", entry="entered"),
        pb.regression(d.ordered_logit, "grade ~ x + g"),
    ],
)
def test_partitions_give_the_fit_in_memory(model):
    data = DATA.sort_values(["g", "k"], ascending=False).reset_index(drop=True)
    data = data.assign(until=data.time.where(data.died), entered=data.time * (data.w / 4))
    data.loc[3, ["x", "z", "g", "h"]] = np.nan, np.nan, "alone", "alone"
    with dask.config.set(scheduler="synchronous"):
        result = pb.fit(model, dd.from_pandas(data, npartitions=4), nan_policy="omit")
    assert_same(result, pb.fit(model, data, nan_policy="omit"))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("count ~ bs(x, df=4)", "never gathers.*knots="),
        ("count ~ log(w)", rf"log\(w\) is -inf in {(DATA.w == 0).sum()} rows"),
        ("I(count - 1) ~ x", "outside the support"),
    ],
)
def test_partitions_are_checked_as_a_whole(formula, message):
    with dask.config.set(scheduler="synchronous"), pytest.raises(pb.DataError, match=message):
        pb.fit(pb.regression(d.poisson, formula), dd.from_pandas(DATA, npartitions=3))


def test_a_simulated_gpu_gives_the_cpus_fit():
    expected = pb.fit(COUNTS, DATA)
    with simulated_driver():
        assert_same(pb.fit(COUNTS, DATA, device="cuda"), expected)
        on_gpu = {name: Foreign(DATA[name].to_numpy()) for name in ("count", "x", "z")}
        assert_same(pb.fit(COUNTS, {**on_gpu, "g": DATA.g}, device="cuda"), expected)


@pytest.mark.parametrize(
    ("family", "others", "main"),
    [
        (d.norm, {}, "loc"),
        (d.norm, {"loc": 0}, "scale"),
        (d.weibull_min, {}, "scale"),
        (d.zero_inflated(d.invgauss), {}, "scale"),
        (d.hurdle(d.truncated(d.nbinom_mean, upper=50)), {}, "mu"),
        (d.binom_logit, {"n": "trials"}, "logit_p"),
    ],
)
def test_the_main_parameter(family, others, main):
    assert repr(pb.regression(family, "y ~ x", **others)).endswith(f"of y: {main} ~ x>")


@pytest.mark.parametrize(
    ("model", "formula", "others", "message"),
    [
        (d.beta, "y ~ x", {}, "Say which parameter of beta"),
        (waiting, "~ x", {}, "main='rate'"),
        (waiting, "time ~ x", {"main": "rate"}, "has no response"),
        (waiting, "~ x", {"main": "other"}, "once cannot take it"),
        (waiting, "~ x", {"main": "rate", "entry": "z"}, "entry needs a family"),
        (d.norm, "y ~ x", {"sacle": "~ z"}, "Did you mean 'scale'"),
        (d.norm, "y ~ x", {"loc": "~ z"}, "cannot be given too"),
        (d.norm, "y ~ x", {"scale": "y ~ z"}, "takes no response"),
        (d.norm, "y ~ x", {"scale": [1, 2]}, "a formula such as"),
        (d.norm, "y ~ x", {"links": {"scale": "log"}}, "has no formula"),
        (d.norm, "y ~ x", {"links": "log"}, "links={'loc': 'log'}"),
        (d.poisson, "y ~ x", {"links": {"mu": "probit"}}, "two bounds"),
        (d.binom, "y ~ x", {"n": "~ z"}, "cannot fit n"),
        (d.ordered_logit, "y ~ x", {"cuts": "~ z"}, "cuts is an array"),
        (d.ordered_logit, "surv(y, w) ~ x", {}, "no censored response"),
        (d.norm(0, 1), "y ~ x", {}, "not frozen"),
    ],
)
def test_bad_arguments_are_named(model, formula, others, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pb.regression(model, formula, **others)


@pytest.mark.parametrize(
    ("family", "formula", "others", "message"),
    [
        (d.poisson, "y ~ x", {}, "The response y is not a whole number"),
        (d.bernoulli, "count ~ x", {}, r"The response count is outside the support \(0, 1\)"),
        (d.binom, "count ~ x", {"n": "trials"}, "outside the support of binom.*where trials is"),
        (d.binom, "successes ~ x", {"n": "z"}, "must be a whole number"),
        (d.binom, "successes ~ x", {"n": "trails"}, "n names 'trails'.*Did you mean 'trials'"),
        (d.binom, "successes ~ x", {}, 'n="'),
        (d.norm, "y ~ x", {"scale": "g"}, "'g' must hold one number"),
        (d.weibull_min, "surv(time, died) ~ x", {"entry": "z"}, "comes before the entry"),
        (d.ordered_logit, "g ~ x", {}, "ordered"),
    ],
)
def test_data_that_does_not_suit_the_family_is_named(family, formula, others, message):
    with pytest.raises(ValueError, match=message):
        pb.fit(pb.regression(family, formula, **others), DATA)


@pytest.mark.parametrize(
    ("family", "name", "remedy"),
    [
        (d.ordered_logit, "eta", "ordered probit"),
        (d.zero_inflated(d.poisson_log), "log_mu", "use poisson"),
        (d.mixture(d.poisson_log, d.poisson), "log_mu_0", "use poisson"),
        (d.bernoulli_logit, "logit_p", "use bernoulli"),
        (d.gengamma_prentice, "mu", "log of the response"),
    ],
)
def test_links_are_not_stacked(family, name, remedy):
    pb.regression(family, "y ~ x", main=name, links={name: "identity"})
    with pytest.raises(ValueError, match=f"a second one.*{remedy}"):
        pb.regression(family, "y ~ x", main=name, links={name: "log"})


def test_the_options_of_fit_are_sent_there():
    with pytest.raises(TypeError, match=r"data, weights must go to fit.*data, weights=\.\.\."):
        pb.regression(d.poisson, "y ~ x", data={"y": [1]}, weights="w")
