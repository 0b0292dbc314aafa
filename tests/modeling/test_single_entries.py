"""Single entries of an array in `start`, `fixed`, `bounds` and `prior`."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import probad as pb
from probad import distributions as d
from probad.engine import kernel
from tests.modeling.labelled import DATA, X, Y, linear

POINT = {"beta": np.array([0.7, -1.5, 0.3]), "sigma": 1.2}
LOGLIK = stats.norm.logpdf(Y, X @ POINT["beta"], POINT["sigma"]).sum()


def log_prior(prior, **options):
    density = linear.bind(DATA, prior=prior, jacobian=False, **options)
    return density(density.unconstrain(POINT)) - LOGLIK


@pytest.mark.parametrize("cov", ["hessian", "sandwich"])
def test_a_fixed_entry_is_an_offset(cov):
    result = pb.fit(linear, DATA, fixed={"beta[1]": -1.5}, cov=cov)
    offset = pb.fit(linear, {"y": Y + 1.5 * X[:, 1], "X": X[:, [0, 2]].copy()}, cov=cov)
    assert_allclose(result.params["beta"], np.insert(offset.params["beta"], 1, -1.5), 1e-7)
    assert_allclose(result.stderr["beta"], np.insert(offset.stderr["beta"], 1, 0), 1e-6)
    assert_allclose([result.aic, result.bic], [offset.aic, offset.bic])
    assert list(result.cov) == ["beta[0]", "beta[2]", "sigma"]
    assert result.summary()["fixed"].tolist() == [False, True, False, False]
    method = "profile" if cov == "hessian" else "wald"
    assert_allclose(result.conf_int(method=method), offset.conf_int(method=method), 1e-5)
    with pytest.raises(ValueError, match=r"beta\[1\] is fixed"):
        result.conf_int("beta[1]")


def test_an_entry_overrides_the_whole():
    fixed = pb.fit(linear, DATA, fixed={"beta[2]": 3, "beta": 0})
    assert fixed.params["beta"].tolist() == [0, 0, 3]
    density = linear.bind(
        DATA,
        start={"beta[0]": 4, "beta": 2},
        bounds={"beta": (1, None), "beta[1]": (None, 3), "beta[2]": (0, 8)},
        fixed={"beta[2]": 0},
    )
    assert density.dim == 3
    assert_allclose(density.constrain(density.unconstrain())["beta"], [4, 2, 0])
    assert_allclose(density.constrain(np.zeros(3))["beta"], [2, 2, 0])
    with pytest.raises(ValueError, match=r"beta\[2\] = 1.0, but it is fixed at 0.0"):
        density.unconstrain({"beta": [2, 2, 1], "sigma": 1})


def test_one_entry_stops_at_its_own_bound():
    with pytest.warns(pb.ProbadWarning, match=r"at a bound, with beta\[1\]"):
        result = pb.fit(linear, DATA, bounds={"beta[1]": (0, None)})
    assert_allclose(result.params["beta"][[0, 2]], np.linalg.lstsq(X[:, [0, 2]], Y)[0], 1e-6)


def test_other_fixed_entries_and_prior_constants_compile_nothing(monkeypatch):
    pb.fit(linear, DATA, fixed={"beta[0]": 1}, prior={"beta[2]": d.norm(0, 1)})
    monkeypatch.setattr(kernel, "compile_kernel", None)
    pb.fit(linear, DATA, fixed={"beta[2]": 0.5}, prior={"beta": d.norm(1, 3)})


def test_laplace_and_sample_match_the_conjugate_posterior(tmp_path):
    prior = {"beta": d.norm(0, 10), "beta[2]": d.norm(0, 0.1)}
    options = {"fixed": {"beta[0]": 1, "sigma": 1}, "prior": prior}
    cov = np.linalg.inv(X[:, 1:].T @ X[:, 1:] + np.diag([0.01, 100]))
    mean, sd = cov @ X[:, 1:].T @ (Y - 1), np.sqrt(cov.diagonal())
    marginal = np.eye(40) + X[:, 1:] @ np.diag([100, 0.01]) @ X[:, 1:].T
    result = pb.laplace(linear, DATA, **options)
    assert_allclose(result.cov, cov, 1e-8)
    assert result.log_evidence == pytest.approx(
        stats.multivariate_normal.logpdf(Y - 1, cov=marginal)
    )
    for draws in (result.sample(4000, seed=0), pb.sample(linear, DATA, seed=0, **options)):
        assert (draws["beta"][..., 0] == 1).all() and "beta[0] = 1" in repr(draws)
        assert list(draws.to_dataframe()) == ["beta[1]", "beta[2]"]
        assert_allclose((draws.summary()["mean"] - mean) / sd, 0, atol=0.1)
        assert_allclose(draws.summary()["sd"], sd, 0.07)


def test_entries_survive_saving_and_pickling(tmp_path):
    result = pb.laplace(linear, DATA, fixed={"beta[0]": 1}, bounds={"beta[1]": (None, 0)})
    result.save(tmp_path / "saved")
    for other in (pb.load(tmp_path / "saved"), pickle.loads(pickle.dumps(result))):
        assert_frame_equal(other.summary(), result.summary())
        assert_allclose(other.sample(5, seed=1)["beta"], result.sample(5, seed=1)["beta"])


def test_each_entry_has_its_own_normalised_prior():
    prior = {
        "beta": d.norm([1, 2, 3], 2),
        "beta[1]": d.norm(-1, 0.5),
        "sigma": lambda sigma, beta: -sigma * beta[0],
    }
    expected = stats.truncnorm.logpdf(0.7, -0.5, np.inf, 1, 2) + stats.norm.logpdf(-1.5, -1, 0.5)
    options = {"bounds": {"beta[0]": (0, None)}, "fixed": {"beta[2]": 0.3}}
    assert log_prior(prior, **options) == pytest.approx(expected - 1.2 * 0.7)
    del prior["beta"], prior["beta[1]"]
    assert log_prior(prior, fixed={"sigma": 1.2}) == pytest.approx(-1.2 * 0.7)


def test_a_function_for_a_fixed_entry_counts_if_it_takes_a_free_one():
    prior = {"beta[2]": lambda beta: -beta[2] * beta[0]}
    assert log_prior(prior, fixed={"beta[2]": 0.3}) == pytest.approx(-0.3 * 0.7)


def test_a_prior_limits_each_entry_to_its_own_support():
    prior = {"beta": d.uniform([0, -2, 0.25], [1, 4, 0.5])}
    density = linear.bind(DATA, prior=prior)
    assert_allclose(density.constrain(np.full(4, -50.0))["beta"], [0, -2, 0.25], atol=1e-12)
    assert_allclose(density.constrain(np.full(4, 50.0))["beta"], [1, 2, 0.75])
    assert log_prior(prior) == pytest.approx(-math.log(2))


def test_a_multivariate_normal_is_conditioned_on_a_fixed_entry():
    mean, cov = np.array([1.0, 0, -1]), np.eye(3) + 0.5
    joint = stats.multivariate_normal.logpdf(POINT["beta"], mean, cov)
    found = log_prior({"beta": d.multivariate_normal(mean, cov)}, fixed={"beta[2]": 0.3})
    assert found == pytest.approx(joint - stats.norm.logpdf(0.3, -1, math.sqrt(1.5)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": {"beta[3]": 0}}, r"not among the entries of beta: beta\[0\]"),
        ({"start": {"bta[0]": 0}}, "Did you mean 'beta'"),
        ({"bounds": {"sigma[0]": (1, 2)}}, "not among the entries of sigma"),
        ({"prior": {"beta[7]": d.norm()}, "fixed": {"beta": 0}}, "not among the entries"),
        ({"fixed": {"beta[0]": 0, "beta[ 0]": 1}}, "one entry twice"),
        ({"fixed": {"beta[0]": [0, 1]}}, "is a scalar"),
        ({"fixed": {"beta[0]": math.inf}}, "must be finite"),
        ({"fixed": {"beta[0]": -1}, "bounds": {"beta": (0, 1)}}, r"beta\[0\] is fixed at -1"),
        ({"start": {"beta": 0}, "bounds": {"beta[1]": (0, 1)}}, r"start of beta\[1\] is 0"),
        ({"prior": {"beta[0]": d.norm([0, 1])}}, r"but beta\[0\] has shape \(\)"),
        ({"prior": {"beta": lambda beta: 0.0, "beta[0]": d.norm()}}, "cannot replace a part"),
        ({"prior": {"sigma": lambda x: -x}}, "call its argument sigma"),
        ({"prior": {"sigma": lambda sigma, tau: -tau}}, "prior names 'tau'"),
    ],
)
def test_bad_entries_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        linear.bind(DATA, **options)


def test_an_entry_needs_a_shape_and_no_constraint():
    with pytest.raises(ValueError, match="ties its entries together"):
        pb.fit(d.categorical, [0, 1, 2], fixed={"p[0]": 0.5})
    with pytest.raises(ValueError, match="Give the whole of beta"):
        pb.fit(linear.__wrapped__, DATA, start={"sigma": 1, "beta[0]": 1})
