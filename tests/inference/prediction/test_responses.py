"""Quantile residuals, their figure, and simulated responses."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import probad as pb
from probad import distributions as d
from tests.modeling.regression.tables import table

slow = pytest.mark.slow


def larger_table():
    """Add responses that are censored, truncated or partly 0."""
    data, rng = table(4000), np.random.default_rng(1)
    mu = np.exp(0.3 + 0.6 * data.x)
    life = mu * rng.weibull(1.5, len(data))
    return data.assign(
        entered=rng.uniform(0, 1, len(data)),
        low=np.floor(life),
        high=np.ceil(life),
        amount=data["size"] * (rng.random(len(data)) < 0.6),
        signed=data.y * (rng.random(len(data)) < 0.6),
        angle=rng.vonmises(data.x, 2) + 2 * np.pi * data.w,
    )


DATA = larger_table()
COUNTS = pb.regression(d.poisson, "count ~ x + g + offset(log(z))")
LATE = pb.regression(d.weibull_min, "surv(time, died) ~ x + g", entry="entered")


@pytest.mark.parametrize(
    ("model", "kept"),
    [
        (COUNTS, "z > 0"),
        (LATE, "time > entered"),
        (pb.regression(d.ordered_logit, "grade ~ x + g"), "z > 0"),
        (pb.regression(d.hurdle(d.gamma_mean), "amount ~ x + g"), "z > 0"),
        *(
            pytest.param(pb.regression(family, formula, **others), kept, marks=slow)
            for family, formula, others, kept in [
                (d.weibull_min, "censored(low, high) ~ x", {}, "z > 0"),
                (d.truncated(d.poisson, 1), "count ~ x + g + offset(log(z))", {}, "count > 0"),
                (d.poisson, "count ~ x + g + offset(log(z))", {"entry": "w"}, "count >= w"),
                (d.zero_inflated(d.norm), "signed ~ x + g", {"scale": "~ log(z)"}, "z > 0"),
                (d.vonmises, "angle ~ x", {}, "z > 0"),
            ]
        ),
    ],
)
def test_residuals_are_standard_normal_under_the_true_model(model, kept):
    data = DATA.query(kept)
    residuals = pb.fit(model, data).residuals(seed=0)
    assert residuals.index.equals(data.index)
    assert stats.kstest(residuals, "norm").pvalue > 0.01
    assert abs(residuals.std() - 1) < 0.04
    assert abs(residuals.corr(data.x)) < 0.05


def test_a_wrong_model_shows_and_a_seed_repeats():
    result = pb.fit(pb.regression(d.poisson, "clumped ~ x + g"), DATA)
    assert result.residuals(seed=0).std() > 1.2
    assert_array_equal(result.residuals(seed=1), result.residuals(seed=1))
    assert (result.residuals(seed=1) != result.residuals(seed=2)).all()


def test_a_counts_residual_lies_within_its_probability():
    result = pb.fit(COUNTS, DATA)
    below, up_to = stats.poisson.cdf([DATA["count"] - 1, DATA["count"]], result.predict().estimate)
    shares = (special.ndtr(result.residuals(seed=0)) - below) / (up_to - below)
    assert shares.between(0, 1).all()
    assert abs(shares.corr(DATA.x)) < 0.05  # which the same seed made


def test_normal_residuals_are_standardised_ones_in_both_far_tails():
    y = pd.Series([-300.0, -9.0, 0.0, 0.5, 9.0, 295.5], list("abcdef"))
    result = pb.fit(d.norm, y, fixed={"scale": 1.0})
    assert_allclose(result.residuals(), y - y.mean(), rtol=1e-9)


def test_simulated_counts_have_each_rows_mean():
    result, new = pb.fit(COUNTS, DATA), DATA[["x", "g", "z"]][:5]
    draws, mean = result.simulate(new, draws=4000, seed=0), result.predict(new).estimate
    assert draws.shape == (4000, 5) and draws.dtype == np.int64
    assert_allclose((draws.mean(axis=0) - mean) / np.sqrt(mean / 4000), 0, atol=3.5)
    assert_array_equal(result.simulate(seed=1), result.simulate(DATA, seed=1))
    with pytest.raises(ValueError, match="draws must be"):
        result.simulate(draws=0)


def test_simulated_times_follow_their_entry():
    result = pb.fit(LATE, DATA.query("time > entered"))
    new = pd.DataFrame({"x": 0.0, "g": "a", "entered": [0.0, 1.0, 30.0]})
    c, scale = result.params["c"], result.predict(new, "scale").estimate.values
    draws = result.simulate(new, draws=2000, seed=0)
    for hazards in ((draws / scale) ** c - (new.entered.values / scale) ** c).T:
        assert stats.kstest(hazards, "expon").pvalue > 0.01


def test_simulated_categories_and_a_plain_fit():
    grades = pb.fit(pb.regression(d.ordered_logit, "grade ~ x + g"), DATA).simulate(draws=5, seed=0)
    assert_allclose(np.bincount(grades.ravel()) / 20000, np.bincount(DATA.grade) / 4000, atol=0.01)
    result = pb.fit(d.norm, DATA.y)
    assert stats.kstest(result.simulate(seed=0)[0], result.distribution.cdf).pvalue > 0.01


@pytest.mark.parametrize("rows", [30, 4000])
def test_the_figure(rows):
    plt.switch_backend("agg")
    result = pb.fit(COUNTS, DATA[:rows])
    left, right = result.plot().axes
    residuals = result.residuals(seed=0)
    assert left.get_xlabel() == "linear predictor of mu (log link)"
    assert_allclose(right.lines[0].get_ydata()[[0, -1]], [residuals.min(), residuals.max()])
    assert residuals.max() in left.lines[0].get_ydata()
    assert len(left.lines[0].get_xdata()) <= 3000 and len(right.lines[0].get_xdata()) <= 400
    if rows == 30:
        assert_allclose(left.lines[0].get_xdata(), np.log(result.predict().estimate))
        figure, axes = plt.subplots()
        assert pb.fit(COUNTS, DATA[:rows], weights="w").plot(ax=axes) is figure
        assert len(axes.lines[0].get_xdata()) == DATA.w[:rows].sum()
    plt.close("all")
