import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import probad as pb
from tests.inference.marginal.linear import SLOPES, LinearMixed, closed_form, errors_of, fitted
from tests.inference.marginal.models import grouped

DROP = stats.chi2.ppf(0.95, 1) / 2


def assert_ends_are_exact(result, exact, ends):
    """Check that at each end within its bounds, the closed form's profile has dropped enough."""
    variances = result.summary().estimate[2:]
    assert exact.loglik(variances.to_numpy()) == pytest.approx(result.loglik, abs=1e-7)
    start = np.where(variances.index.str.contains("corr"), 0.9 * variances, variances + 0.05)
    for name, pair in ends.iterrows():
        for end in pair:
            drop = result.loglik - exact.profile(variances.index.get_loc(name), end, start)
            assert drop < DROP if end in (-1, 0, 1) else drop == pytest.approx(DROP, abs=1e-4)


@pytest.mark.parametrize("reml", [False, True])
def test_profiles_of_the_variances_match_the_closed_form(reml):
    result = fitted(reml=reml)
    names = None if reml else ["loc_g_sd", "loc_g_corr", "scale"]
    ends = result.conf_int(names, method="profile")
    assert ends.index.tolist() == result.cov.index.tolist()[2:]
    assert_ends_are_exact(result, closed_form(reml=reml), ends)
    variance = result.derived(lambda scale: scale**2, method="profile")
    assert_allclose(variance[["lower", "upper"]], ends.loc["scale"] ** 2, rtol=1e-6)


def test_the_profile_of_a_coefficient_matches_the_closed_form():
    result, exact = fitted(), closed_form()
    start = np.delete(result.summary().estimate.to_numpy(), 1)
    bounds = [(None, None), (0, None), (0, None), (-1, 1), (0.05, None)]
    for end in result.conf_int("loc_coef[x]", method="profile").iloc[0]:
        best = optimize.minimize(
            lambda rest, end=end: -exact.loglik(rest[1:], [rest[0], end]), start, bounds=bounds
        )
        assert result.loglik + best.fun == pytest.approx(DROP, abs=1e-4)


def test_what_is_integrated_out_has_no_profile():
    result = fitted(reml=True)
    for call in (
        lambda: result.conf_int(["scale", "loc_coef[x]"], method="profile"),
        lambda: result.plot_profile("loc_coef[x]"),
        lambda: result.derived(lambda loc_coef: loc_coef[0], method="profile"),
    ):
        with pytest.raises(ValueError, match=r"REML integrates loc_coef out.*reml=False"):
            call()
    for method in ("wald", "profile"):
        with pytest.raises(ValueError, match=r"loc_g is latent.*result\.latent\['loc_g'\]"):
            result.conf_int("loc_g[0,0]", method=method)


def test_a_restricted_profile_is_drawn_to_its_interval():
    result = fitted(reml=True)
    plt.switch_backend("agg")
    figure = result.plot_profile("scale")
    values, drops = figure.axes[0].lines[0].get_data()
    plt.close(figure)
    assert (figure.axes[0].get_xlabel(), "REML" in figure.get_suptitle()) == ("scale", True)
    assert values[drops.argmin()] == result.params["scale"]
    ends = result.conf_int("scale", method="profile").iloc[0]
    assert_allclose(np.interp(ends, values, drops), DROP, rtol=0.01)


@pytest.mark.parametrize("reml", [False, True])
def test_a_deviation_at_zero_has_a_one_sided_limit_and_the_other_errors_stand(reml):
    data = grouped(groups=12, size=5, sd=(0, 0))
    data["y"] -= 0.5 * data.groupby("g").y.transform("mean")
    with pytest.warns(pb.ProbadWarning, match="singular"):
        result = pb.fit(pb.regression("norm", "y ~ x + (1 | g)"), data, reml=reml)
    ends = result.conf_int(["loc_g_sd", "scale"], method="profile")
    assert ends.lower.iloc[0] == 0 < ends.upper.iloc[0]
    exact = LinearMixed(data, {"g": 1}, reml)
    assert_ends_are_exact(result, exact, ends)
    assert result.coef_table().stderr.isna().tolist() == [False, False, True, False]
    assert result.conf_int("loc_g_sd").isna().all(axis=None)
    cov = result.params["scale"] ** 2 * np.linalg.inv(exact.X.T @ exact.X)
    for rows in (data, data.assign(g=-1)):
        assert_allclose(result.predict(rows).stderr, errors_of(exact.X, cov), rtol=1e-4)
    assert_allclose(result.latent["loc_g"], 0, atol=1e-12)
    assert np.isnan(result.derived(lambda loc_g_sd: loc_g_sd[0] ** 2).stderr)


@pytest.mark.parametrize("reml", [False, True])
def test_a_correlation_at_one_has_a_one_sided_limit(reml):
    data = grouped(groups=12, size=5, corr=1.0)
    with pytest.warns(pb.ProbadWarning, match="singular"):
        result = pb.fit(pb.regression("norm", SLOPES), data, reml=reml)
    ends = result.conf_int(["loc_g_sd", "loc_g_corr"], method="profile")
    assert ends.lower.iloc[2] < ends.upper.iloc[2] == 1
    assert_ends_are_exact(result, LinearMixed(data, {"g": 2}, reml), ends)
    table, sd = result.latent["loc_g"].unstack(), result.params["loc_g_sd"]
    for column in ("mode", "conditional_sd"):
        assert_allclose(table[column, "x"] / sd[1], table[column, "Intercept"] / sd[0], atol=1e-6)
    assert np.isfinite(table).all(axis=None)
    assert np.isfinite(result.simulate(seed=0)).all()
    assert np.isfinite(result.predict(data.assign(g=-1))).all(axis=None)
