"""Fits of published data sets, against 15-digit recomputations kept beside the checkout."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probad as pb
from probad import distributions as d

REFERENCE = Path(__file__).resolve().parents[4] / "shared" / "reference"
pytestmark = pytest.mark.skipif(
    not REFERENCE.is_dir(), reason="the reference data in ../shared/reference is not here"
)

COVARIATES = ["quality", "ski", "income", "userfee", "costC", "costS", "costH"]


def table(name):
    return pd.read_csv(REFERENCE / "fits" / f"{name}.csv")


def with_intercept(frame):
    return np.column_stack([np.ones(len(frame)), frame])


def assert_matches(result, name):
    fit = json.loads((REFERENCE / "fits" / "expected.json").read_text())["fits"][name]
    expected = fit["recomputed"]
    estimates = np.array([expected["estimates"][key] for key in fit["parameters"]])
    errors = np.array([expected["se"][key] for key in fit["parameters"]])
    found = result.summary().query("not fixed")
    assert result.converged
    assert result.nobs == fit["n"]
    assert_allclose((found["estimate"] - estimates) / errors, 0, atol=1e-8)
    assert_allclose(found["stderr"], errors, rtol=1e-6)
    assert_allclose(
        (result.cov - np.array(expected["cov"])) / np.outer(errors, errors), 0, atol=1e-6
    )
    assert_allclose(result.loglik, expected["loglik"], rtol=1e-12)


@pytest.mark.parametrize(
    ("family", "name"), [(d.weibull_min, "weibull"), (d.gamma, "gamma"), (d.lognorm, "lognormal")]
)
def test_groundbeef(family, name):
    assert_matches(pb.fit(family, table("groundbeef")["serving"]), f"groundbeef_{name}")


@pytest.mark.parametrize(("family", "name"), [(d.lognorm, "lognormal"), (d.fisk, "loglogistic")])
def test_salinity(family, name):
    ends = table("salinity")
    assert_matches(pb.fit(family, pb.Censored(ends["left"], ends["right"])), f"salinity_{name}")


def test_portpirie():
    assert_matches(pb.fit(d.genextreme, table("portpirie")["sea_level"]), "portpirie_gev")


def test_rain():
    def pareto(x, c, loc, scale):
        return -(1 + 1 / c) * math.log1p(c * (x - loc) / scale) - math.log(scale)

    rain = table("rain")["rain_mm"]
    result = pb.fit(pareto, rain[rain > 30], start={"c": 0.1, "scale": 1.0}, fixed={"loc": 30})
    assert_matches(result, "rain_gpd")
    assert_matches(pb.fit(d.genpareto, rain[rain > 30], fixed={"loc": 30}), "rain_gpd")


def test_faithful():
    def normal(x, mu, sigma):
        return math.exp(-0.5 * ((x - mu) / sigma) ** 2) / (sigma * math.sqrt(2 * math.pi))

    @pb.likelihood(
        w=pb.interval(0, 1), mu1=pb.real(start=50), mu2=pb.real(start=80), sigma=pb.positive()
    )
    def mixture(waiting, w, mu1, mu2, sigma):
        return math.log(w * normal(waiting, mu1, sigma) + (1 - w) * normal(waiting, mu2, sigma))

    assert_matches(pb.fit(mixture, table("faithful")), "faithful_mixture")


def test_three_normals_find_the_two_kinds_of_short_eruption():
    x = table("faithful").eruptions.to_numpy()
    result = pb.fit(d.mixture(d.norm, d.norm, d.norm), x)
    shares, means, deviations = [0.159, 0.196, 0.645], [1.856, 2.182, 4.289], [0.087, 0.266, 0.414]
    assert result.loglik > np.log(stats.norm.pdf(x[:, None], means, deviations) @ shares).sum()


def test_lung():
    @pb.likelihood(b0=pb.real(), b1=pb.real(), b2=pb.real(), b3=pb.real(), log_sigma=pb.real())
    def survival(time, event, sex, age, ph_ecog, b0, b1, b2, b3, log_sigma):
        shape, scale = math.exp(-log_sigma), math.exp(b0 + b1 * sex + b2 * age + b3 * ph_ecog)
        if event:
            return d.weibull_min.logpdf(time, shape, 0.0, scale)
        return d.weibull_min.logsf(time, shape, scale=scale)

    assert_matches(pb.fit(survival, table("lung")), "lung_weibull_regression")


def linear(x, beta):
    total = 0.0
    for j in range(len(beta)):
        total += x[j] * beta[j]
    return total


def negative_binomial(trips, X, beta, log_theta):
    eta, theta = linear(X, beta), math.exp(log_theta)
    log_total = math.log(theta + math.exp(eta))
    ways = math.lgamma(trips + theta) - math.lgamma(theta) - math.lgamma(trips + 1)
    return ways + theta * (log_theta - log_total) + trips * (eta - log_total)


@pytest.fixture
def recreation():
    frame = table("recreation")
    return {
        "trips": frame["trips"],
        "X": with_intercept(frame[COVARIATES]),
        "Z": with_intercept(frame[["quality", "income"]]),
    }


def test_recreation_negative_binomial(recreation):
    result = pb.fit(negative_binomial, recreation, start={"beta": np.zeros(8), "log_theta": 0})
    assert_matches(result, "recreation_negbin")


def test_recreation_zero_inflated(recreation):
    @pb.likelihood(beta=pb.real(shape="X.1"), log_theta=pb.real(), gamma=pb.real(shape="Z.1"))
    def zero_inflated(trips, X, Z, beta, log_theta, gamma):
        count, odds = negative_binomial(trips, X, beta, log_theta), math.exp(linear(Z, gamma))
        if trips == 0:
            count = math.log(odds + math.exp(count))
        return count - math.log1p(odds)

    assert_matches(pb.fit(zero_inflated, recreation), "recreation_zinb")


@pytest.mark.parametrize("name", ["genextreme-large-units", "weibull-three-parameter"])
def test_hard_family_fits(name):
    cases = json.loads((REFERENCE / "hard_cases.json").read_text())["cases"]
    (case,) = (case for case in cases if case["id"] == name)
    given, expected = case["input"], case["expect"]
    result = pb.fit(given["family"], given["data"]["x"], free=given["params"])
    for key, error in expected["se"].items():
        assert result.params[key] == pytest.approx(expected["estimate"][key], abs=1e-8 * error)
        assert result.stderr[key] == pytest.approx(error, rel=1e-6)
