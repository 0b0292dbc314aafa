"""Regressions against statsmodels, R's answers, and likelihoods that SciPy computes."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_fprime

import probad as pb
from probad import distributions as d
from tests.modeling.regression.tables import reference, table

DATA = table()
X = np.c_[np.ones(len(DATA)), DATA.x, DATA.g == "b", DATA.g == "c"]
Z = np.c_[np.ones(len(DATA)), DATA.z]
NEWTON = {"method": "newton", "tol": 1e-12, "disp": False}
slow = pytest.mark.slow


def flat(values):
    return np.concatenate([np.ravel(each) for each in values.values()])


def assert_same(result, other, order=slice(None), rtol=1e-6):
    assert result.converged and not result.problems
    estimates = flat({name: result.params[name] for name in result.stderr})
    assert_allclose(estimates, np.asarray(other.params)[order], rtol=rtol)
    assert_allclose(flat(result.stderr), np.asarray(other.bse)[order], rtol=rtol)
    assert_allclose(result.loglik, other.llf, rtol=1e-10)


def assert_maximises(result, loglik):
    """Check the value of an independent log-likelihood of the free parameters, and its slope."""
    assert result.converged and not result.problems
    ends = np.cumsum([np.size(each) for each in result.stderr.values()])[:-1]
    theta = flat({name: result.params[name] for name in result.stderr})

    def total(point):
        return loglik(*np.split(point, ends)).sum()

    assert_allclose(result.loglik, total(theta), rtol=1e-11)
    assert_allclose(approx_fprime(theta, total, centered=True) * flat(result.stderr), 0, atol=1e-5)


@pytest.mark.parametrize("link", ["Logit", "Probit", pytest.param("CLogLog", marks=slow)])
def test_binary(link):
    result = pb.fit(pb.regression(d.bernoulli, "yes ~ x + g", links={"p": link.lower()}), DATA)
    family = sm.families.Binomial(getattr(sm.families.links, link)())
    assert_same(result, sm.GLM(1.0 * DATA.yes, X, family).fit(**NEWTON))
    assert list(result.summary().index[:3]) == ["p_coef[Intercept]", "p_coef[x]", "p_coef[g[T.b]]"]


def test_binomial_with_a_column_of_trials():
    result = pb.fit(pb.regression("binom", "successes ~ x + g", n="trials"), DATA)
    counts = np.c_[DATA.successes, DATA.trials - DATA.successes]
    assert_same(result, sm.GLM(counts, X, sm.families.Binomial()).fit(**NEWTON))


def test_poisson_with_an_offset_and_weights():
    model = pb.regression(d.poisson, "count ~ x + g + offset(log(z))")
    other = sm.GLM(
        DATA["count"], X, sm.families.Poisson(), exposure=DATA.z, freq_weights=DATA.w + 1
    )
    assert_same(pb.fit(model, DATA, weights=DATA.w + 1), other.fit(**NEWTON))


def test_negative_binomial():
    result = pb.fit(pb.regression(d.nbinom_mean, "clumped ~ x + g"), DATA)
    assert_same(result, sm.NegativeBinomial(DATA.clumped, X).fit([0, 0.5, 0, 0.5, 0.5], **NEWTON))


def test_gamma():
    result = pb.fit(pb.regression(d.gamma_mean, "size ~ x + g"), DATA)
    family, scale = sm.families.Gamma(sm.families.links.Log()), 1 / result.params["a"]
    other = sm.GLM(DATA["size"], X, family).fit(scale=scale, **NEWTON)
    assert_allclose(result.params["mu_coef"], other.params, rtol=1e-6)
    assert_allclose(result.stderr["mu_coef"], other.bse, rtol=1e-6)
    assert_maximises(result, lambda b, a: stats.gamma.logpdf(DATA["size"], a, 0, np.exp(X @ b) / a))


def test_zero_inflated():
    result = pb.fit(
        pb.regression(d.zero_inflated(d.poisson), "inflated ~ x + g", zero_p="~ z"), DATA
    )
    model = sm.ZeroInflatedPoisson(DATA.inflated, X, Z)
    other = model.fit([-2, 1, 1.4, 0.6, -0.4, 0.5], maxiter=200, **NEWTON)
    order = [2, 3, 4, 5, 0, 1]
    # Its own Hessian leaves out the block between the two sets of coefficients.
    information = -approx_fprime(np.asarray(other.params), model.score, centered=True)
    assert_allclose(flat(result.params), np.asarray(other.params)[order], rtol=1e-6)
    assert_allclose(flat(result.stderr), np.linalg.inv(information).diagonal()[order] ** 0.5, 1e-6)
    assert_allclose(result.loglik, other.llf, rtol=1e-10)


@pytest.mark.parametrize("terms", ["x + g", "0 + x + g"])
def test_ordinal(terms):
    grades = pd.Categorical.from_codes(DATA.grade, ["poor", "fair", "good", "best"], ordered=True)
    result = pb.fit(pb.regression(d.ordered_logit, f"grade ~ {terms}"), DATA.assign(grade=grades))
    model = OrderedModel(DATA.grade.to_numpy(), X[:, 1:], distr="logit")
    other = model.fit(method="newton", disp=False)
    assert_allclose(result.params["eta_coef"], other.params[:3], rtol=1e-5)
    assert_allclose(result.stderr["eta_coef"], other.bse[:3], rtol=1e-4)
    assert_allclose(
        result.params["cuts"], model.transform_threshold_params(other.params)[1:-1], 1e-5
    )
    assert_allclose(result.loglik, other.llf, rtol=1e-10)


def test_each_offset_stays_in_its_own_formula():
    model = pb.regression(d.norm, "y ~ x + g + offset(k)", scale="~ offset(log(z))")
    result = pb.fit(model, DATA)
    other = smf.wls("I(y - k) ~ x + C(g)", DATA, weights=DATA.z**-2).fit()
    assert_allclose(result.params["loc_coef"], other.params.iloc[[0, 3, 1, 2]], rtol=1e-7)
    assert_allclose(result.loglik, other.llf)
    values = result._model.regression.fitted_rows().values(result.params)
    assert_allclose(values["loc"], other.fittedvalues + DATA.k, rtol=1e-6)
    assert_allclose(values["scale"], DATA.z * np.sqrt(other.ssr / len(DATA)), rtol=1e-6)


@slow
def test_laplace_errors_give_the_median():
    result = pb.fit(pb.regression(d.laplace, "y ~ x + g"), DATA)
    assert not result.problems
    assert_allclose(result.params["loc_coef"], sm.QuantReg(DATA.y, X).fit().params, atol=1e-5)


def test_survival_with_late_entry():
    data = DATA.assign(entered=DATA.time * (DATA.w / 4))
    result = pb.fit(pb.regression(d.weibull_min, "surv(time, died) ~ x + g", entry="entered"), data)

    def loglik(c, b):
        own = stats.weibull_min(c, 0, np.exp(X @ b))
        seen = np.where(data.died, own.logpdf(data.time), own.logsf(data.time))
        return seen - own.logsf(data.entered)

    assert_maximises(result, loglik)
    same = "censored(time, ifelse(died, time, inf)) ~ x + g"
    other = pb.fit(pb.regression(d.weibull_min, same, entry="entered"), data)
    assert_allclose(other.loglik, result.loglik, rtol=1e-12)


@slow
def test_intervals_with_open_ends_and_an_entry_inside_them():
    low, high = np.floor(DATA.y), np.ceil(DATA.y)
    data = DATA.assign(low=low.where(low > -1), high=high.where(high < 2), entered=DATA.z - 2.5)
    data = data[data.y > data.entered]
    result = pb.fit(pb.regression(d.norm, "censored(low, high) ~ x + g", entry="entered"), data)

    def loglik(b, scale):
        own, first = stats.norm(X[data.index] @ b, scale), np.fmax(data.low, data.entered)
        return np.log(own.sf(first) - own.sf(data.high.fillna(np.inf))) - own.logsf(data.entered)

    assert_maximises(result, loglik)


@slow
def test_a_count_that_is_censored_by_surv_exceeds_its_time():
    data = DATA.assign(seen=DATA["count"].clip(upper=3), ended=DATA["count"] <= 3)
    result = pb.fit(pb.regression(d.poisson, "surv(seen, ended) ~ x + g"), data)

    def loglik(b):
        own = stats.poisson(np.exp(X @ b))
        return np.where(data.ended, own.logpmf(data.seen), own.logsf(3))

    assert_maximises(result, loglik)


@slow
def test_a_time_censored_at_zero_excludes_a_point_mass_there_and_an_entry_includes_it():
    data = DATA.assign(time=DATA.time * (DATA.k > 1), entered=DATA.time * (DATA.k == 4) / 2)
    model = pb.regression(d.hurdle(d.weibull_min), "surv(time, died) ~ x + g", entry="entered")

    def loglik(c, b, zero_p):
        own, rest = stats.weibull_min(c, 0, np.exp(X @ b)), np.log1p(-zero_p)
        event = np.where(data.time > 0, rest + own.logpdf(data.time), np.log(zero_p))
        seen = np.where(data.died, event, rest + own.logsf(data.time))
        return seen - np.where(data.entered > 0, rest + own.logsf(data.entered), 0)

    assert_maximises(pb.fit(model, data), loglik)


@slow
def test_a_hurdle_is_a_logit_and_a_truncated_count():
    whole = pb.fit(pb.regression(d.hurdle(d.poisson), "inflated ~ x + g", zero_p="~ z"), DATA)
    zeros = sm.Logit(1.0 * (DATA.inflated == 0), Z).fit(**NEWTON)
    positive = DATA.inflated > 0
    rest = pb.fit(pb.regression(d.truncated(d.poisson, 1), "inflated ~ x + g"), DATA[positive])

    def loglik(b):
        own = stats.poisson(np.exp(X[positive] @ b))
        return own.logpmf(DATA.inflated[positive]) - own.logsf(0)

    assert_maximises(rest, loglik)
    assert_allclose(whole.loglik, zeros.llf + rest.loglik)
    assert_allclose(flat(whole.params), [*rest.params["mu_coef"], *zeros.params], rtol=1e-6)


@slow
def test_a_mixture_of_two_lines():
    rng = np.random.default_rng(1)
    y = np.where(DATA.h == "u", 1 + 2 * DATA.x, 5 - DATA.x) + 0.3 * rng.normal(size=len(DATA))
    model = pb.regression(d.mixture(d.norm, d.norm), "y ~ x", main="loc_0", loc_1="~ x")
    params = pb.fit(model, DATA.assign(y=y)).params
    lines = sorted([params["loc_0_coef"].tolist(), params["loc_1_coef"].tolist()])
    assert_allclose(lines, [[1, 2], [5, -1]], atol=0.07)


@pb.likelihood(mu=pb.interval(-5, 9), sigma=pb.positive(), by_k=pb.real(shape=2), df=pb.positive())
def student(y, k, mu, sigma, by_k, df):
    return d.t.logpdf(y, df, mu + (by_k[k - 3] if k > 2 else 0.0), sigma)


def test_a_likelihood_with_bounded_links_and_an_array():
    result = pb.fit(pb.regression(student, "~ x + g", main="mu", sigma="~ z", df=5), DATA)

    def loglik(b, c, by_k):
        mean = -5 + 14 / (1 + np.exp(-X @ b)) + np.r_[0, 0, 0, by_k][DATA.k]
        return stats.t.logpdf(DATA.y, 5, mean, np.exp(Z @ c))

    assert_maximises(result, loglik)


@pytest.mark.parametrize(
    ("name", "family", "others"),
    [
        ("fatalities", d.nbinom_mean, {}),
        ("reading", d.beta_mean, {"phi": "~ dyslexia + iq"}),
        ("housing", d.ordered_logit, {}),
        ("retinopathy", d.weibull_min, {}),
    ],
)
def test_rs_regressions(name, family, others):
    expected, data = reference(name)
    model = pb.regression(family, expected["formula"], **others)
    parts = (expected.get(key, {}) for key in ("coefficients", "dispersion_coefficients", "scales"))
    rows = pd.DataFrame([row for part in parts for row in part.values()])
    for cluster in {None, expected.get("cluster")}:
        result = pb.fit(model, data, weights=expected.get("weights"), cluster=cluster)
        found = result.summary().query("not fixed")[["estimate", "stderr"]].to_numpy().tolist()
        if name == "fatalities":  # R has 1/alpha
            alpha, error = found[-1]
            found[-1] = 1 / alpha, error / alpha**2
        if name == "retinopathy":  # R has -log(c), after the coefficients
            c, error = found.pop(0)
            found.append((-np.log(c), error / c))
        estimates, errors = np.transpose(found)
        assert not result.problems
        assert abs(result.loglik - expected["loglik"]) < 1e-6
        assert_allclose((estimates - rows.estimate) / rows.stderr, 0, atol=1e-3)
        assert_allclose(errors, rows.cluster_stderr if cluster else rows.stderr, rtol=1e-3)
