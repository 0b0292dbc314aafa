import math

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import probad as pb
from probad import distributions as d
from probad.inference.intervals import derived
from probad.inference.intervals.sparse_jacobian import sparse_jacobian
from probad.inference.marginal.conditional_variance import conditional_variances
from probad.inference.prediction import quantities
from tests.inference.marginal.linear import CROSSED, DATA, SLOPES, closed_form, errors_of, fitted
from tests.inference.marginal.models import counts, grouped

HERDS = pd.DataFrame({"k": DATA.k, "herd": DATA.g})
GRID = pd.DataFrame([(g, h, 0.1 * g - h) for g in range(22) for h in range(9)], columns=[*"ghx"])


@pb.likelihood(a=pb.real(), tau=pb.positive(), u=pb.latent(d.norm("a", "tau"), shape="herd.levels"))
def centred_counts(k, herd, u):
    return d.poisson_log.logpmf(k, u[herd])


def rate(herd, a, u):
    return math.exp(a + u[herd])


def centred_rate(herd, u):
    return math.exp(u[herd])


@pytest.mark.parametrize("formula", [SLOPES, CROSSED])
@pytest.mark.parametrize("reml", [False, True])
def test_predictions_match_the_closed_form_for_seen_and_unseen_levels(formula, reml):
    result, exact = fitted(formula, reml), closed_form(formula, reml)
    (mode, _, total), rows = exact.joint(result), exact.design(GRID)
    variances = errors_of(rows, total) ** 2
    for group, cov in exact.covariances(result.summary().estimate.to_numpy()[2:]).items():
        variances += ~GRID[group].isin(DATA[group]) * errors_of(rows[:, : len(cov)], cov) ** 2
    found = result.predict(GRID)
    assert_allclose(found.estimate, rows @ mode, atol=1e-7)
    assert_allclose(found.stderr, np.sqrt(variances), rtol=1e-4)
    assert_allclose(result.predict().stderr, errors_of(exact.design(DATA), total), rtol=1e-4)

    fixed = result.predict(GRID[["x"]], latent=False)
    assert_allclose(fixed.estimate, rows[:, :2] @ mode[:2], atol=1e-7)
    assert_allclose(fixed.stderr, errors_of(rows[:, :2], result.cov.to_numpy()[:2, :2]), rtol=1e-8)
    assert_allclose(result.predict(latent=False), result.predict(DATA[["x"]], latent=False))


@pytest.mark.parametrize(("n_rows", "per_row"), [(500, 2), (3, 6), (4, 30)])
def test_conditional_variances_are_right_within_the_pattern_and_beyond(n_rows, per_row):
    result, rng = fitted(CROSSED, reml=True), np.random.default_rng(0)
    exact = closed_form(CROSSED, reml=True).joint(result)[1]
    rows = rng.permuted(np.tile(np.arange(30) < per_row, (n_rows, 1)), axis=1) * rng.normal(size=30)
    found = conditional_variances(result._optimum.latents, sparse.csr_array(rows))
    assert_allclose(np.sqrt(found), errors_of(rows, exact), rtol=1e-7)


@pytest.mark.parametrize("reml", [False, True])
def test_derived_takes_latents(reml):
    result = fitted(reml=reml)
    mode, _, total = closed_form(reml=reml).joint(result)
    slopes = np.eye(42)[1] + np.eye(42)[3::2] - np.eye(42)[2]
    found = result.derived(lambda loc_coef, loc_g: loc_coef[1] + loc_g[:, 1] - loc_g[0, 0])
    assert_allclose(found.estimate, slopes @ mode, atol=1e-7)
    assert_allclose(found.stderr, errors_of(slopes, total), rtol=1e-4)
    with pytest.raises(ValueError, match=r"loc_g is latent.*no profile"):
        result.derived(lambda loc_g: loc_g[0, 0], method="profile")


def test_a_function_predicts_as_the_same_formula_does():
    formula = pb.fit(pb.regression("poisson", "k ~ 1 + (1 | herd)"), HERDS)
    new = pd.DataFrame({"herd": [3, 77, 19, 78, math.nan]})
    for model, function in ((counts, rate), (centred_counts, centred_rate)):
        result = pb.fit(model, HERDS)
        for data, latent in ((None, True), (new, True), (new[:4], False), ({"z": [0, 1]}, False)):
            found = result.predict(data, function, latent=latent, link="log")
            assert_allclose(found, formula.predict(data, latent=latent), rtol=1e-4)
    with pytest.raises(pb.DataError, match="Text never equals a number"):
        result.predict({"herd": ["3"]}, centred_rate)
    with pytest.raises(TypeError, match="latent must be True or False"):
        result.predict(new, centred_rate, latent="no")


def test_an_unseen_level_is_refused_where_it_has_no_meaning():
    result = pb.fit(counts, HERDS)
    with pytest.raises(pb.DataError, match="depends on all the levels of u"):
        result.predict({"herd": [77]}, lambda herd, u: u[herd] - u.mean())
    with pytest.raises(pb.DataError, match=r"unknown level 77.*takes no latent"):
        result.predict({"herd": [77]}, lambda herd, a: a * herd)
    with pytest.raises(pb.ProbadError, match="no way to simulate"):
        result.simulate()
    with pytest.raises(pb.ProbadError, match="no quantile residuals"):
        result.residuals()
    with pytest.raises(pb.ProbadError, match=r"has the latent u\. plot_latent"):
        result.plot()


def test_a_sparse_jacobian_is_recovered_from_few_products():
    rng, calls = np.random.default_rng(0), []
    matrix = np.zeros((400, 3 + 1000))
    matrix[:, :3] = rng.normal(size=(400, 3))
    for count, sign in ((390, 1.0), (200, -1.0), (50, 1e-6)):
        matrix[np.arange(count), rng.integers(3, 1003, count)] = sign
    matrix[7] = rng.normal(size=1003)

    def product(vector, rows):
        calls.append(len(rows))
        return matrix[rows] @ vector

    def gradients(rows):
        assert 7 in rows
        assert len(rows) < 3
        return matrix[rows]

    with np.errstate(all="ignore"):
        found = sparse_jacobian(product, gradients, 400, [3, 1000])
    assert_allclose(found.toarray(), matrix, atol=1e-12)
    assert sum(calls) < 20 * 400


@pytest.mark.slow
def test_many_latents_give_the_same_errors_without_a_dense_jacobian(monkeypatch):
    data = grouped(groups=600, size=3).rename(columns={"g": "herd"})
    result = pb.fit(counts, data)

    def answers():
        rows = result.predict(data.assign(herd=data.herd + 2), rate)
        entries = result.derived(lambda a, u: (np.exp(a + u[1:] - u[:-1]), u.mean()))
        return np.vstack([rows, entries])

    for module in (derived, quantities):
        monkeypatch.setattr(module, "MOST_DENSE_ENTRIES", math.inf)
    dense = answers()
    for module in (derived, quantities):
        monkeypatch.setattr(module, "MOST_DENSE_ENTRIES", 0)
    assert_allclose(answers(), dense, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("formula", [SLOPES, CROSSED])
def test_simulations_have_new_effects_for_each_level_and_draw(formula):
    result, exact = fitted(formula), closed_form(formula)
    new = pd.DataFrame(
        {"g": [0, 0, 1, 50, 50, 51], "h": [0, 1, 0, 1, 9, 9], "x": [0, 1, 2, 1, -1, 0]}
    )
    X, cov = exact.design(new)[:, :2], result.params["scale"] ** 2 * np.eye(6)
    for group, own in exact.covariances(result.summary().estimate.to_numpy()[2:]).items():
        terms = X[:, : len(own)]
        cov += np.equal.outer(*[new[group].to_numpy()] * 2) * (terms @ own @ terms.T)
    draws = result.simulate(new, draws=40_000, seed=0)
    white = np.linalg.solve(np.linalg.cholesky(cov), (draws - X @ result.params["loc_coef"]).T)
    assert_allclose(white.mean(axis=1), 0, atol=0.02)
    assert_allclose(np.cov(white), np.eye(6), atol=0.03)
    assert result.simulate(draws=2).shape == (2, 100)


def test_effects_that_are_fixed_keep_their_values():
    model = pb.regression("norm", "y ~ x + (1 | g)")
    result = pb.fit(model, DATA, fixed={"loc_g[1,0]": 3.0})
    draws = result.simulate({"g": [1, 2], "x": 0.0}, draws=20_000, seed=0)
    scale, (sd,) = result.params["scale"], result.params["loc_g_sd"]
    assert_allclose(draws.mean(axis=0) - result.params["loc_coef"][0], [3, 0], atol=0.04)
    assert_allclose(draws.std(axis=0), [scale, math.hypot(scale, sd)], rtol=0.02)
    result = pb.fit(model, DATA, fixed={"loc_g": np.linspace(-1, 1, 20)[:, None]})
    errors = result.predict({"g": [1, 99], "x": 0.0}).stderr
    assert_allclose(errors**2 - errors[0] ** 2, [0, result.params["loc_g_sd"][0] ** 2])


@pytest.mark.parametrize("reml", [False, True])
def test_residuals_and_their_plot_are_conditional_on_the_modes(reml):
    result, exact = fitted(reml=reml), closed_form(reml=reml)
    means = exact.design(DATA) @ exact.joint(result)[0]
    assert_allclose(result.residuals(), (exact.y - means) / result.params["scale"], atol=1e-7)
    plt.switch_backend("agg")
    figure = result.plot()
    assert "given the effects' modes" in figure.get_suptitle()
    assert_allclose(figure.axes[0].lines[0].get_xdata(), means, atol=1e-7)
    plt.close(figure)


@pytest.mark.slow
def test_simulations_with_new_effects_respect_late_entry():
    data = DATA.assign(y=DATA.y.abs() + 1.0, first=1.0 - 0.1 * (DATA.h % 2))
    result = pb.fit(pb.regression("norm", "y ~ 1 + (1 | g)", entry="first"), data)
    (mean,), (sd,), scale = result.params.values()
    draws = result.simulate({"g": [0, 99], "first": [1.0, 3.0]}, draws=20_000, seed=0)
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    for column, entry in zip(draws.T, (1.0, 3.0), strict=True):
        locs = mean + sd * nodes
        means = stats.truncnorm.mean((entry - locs) / scale, np.inf, locs, scale)
        assert column.min() >= entry
        assert column.mean() == pytest.approx(weights @ means / weights.sum(), abs=0.025)


def test_a_mean_on_a_link_has_its_interval_there():
    result = pb.fit(pb.regression("poisson", "k ~ x + (1 | g)"), DATA)
    seen, unseen = (row for _, row in result.predict({"g": [4, 99], "x": 0.0}).iterrows())
    (intercept, _), (sd,) = result.params["mu_coef"], result.params["mu_g_sd"]
    assert seen.estimate == pytest.approx(math.exp(intercept + result.latent["mu_g"].iloc[4, 0]))
    reach = stats.norm.ppf(0.975) * math.hypot(result.stderr["mu_coef"][0], sd)
    assert_allclose(np.log(unseen[["lower", "upper"]]), [intercept - reach, intercept + reach])
    assert_array_equal(result.simulate(seed=3), result.simulate(seed=3))
