"""Badly scaled covariates, which must be harmless, and the terms that a fit's problems name."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import probad as pb
from probad import distributions as d
from tests.modeling.regression.tables import table

DATA = table()


def problems(family, formula, data):
    """Return the labels that each problem names, by its code."""
    with pytest.warns(pb.ProbadWarning):
        result = pb.fit(pb.regression(family, formula), data)
    return {p.code: [name.partition("[")[2][:-1] for name in p.parameters] for p in result.problems}


@pytest.mark.parametrize(
    ("family", "response"),
    [(d.poisson, "count"), (d.bernoulli, "yes"), (d.ordered_logit, "grade"), (d.norm, "1e9 * y")],
)
def test_years_incomes_and_tiny_units(family, response):
    tidy = pd.DataFrame({"year": DATA.trials, "income": DATA.z, "dose": DATA.x})
    raw = tidy * [1, 1e6, 1e-9] + [2000, 0, 0]
    model = pb.regression(family, f"{response} ~ year + I(year^2) + income + dose")
    expected, result = (pb.fit(model, DATA.join(each)) for each in (tidy, raw))
    assert_allclose(result.loglik, expected.loglik, rtol=1e-10)
    for label in ("I(year ** 2)", "income", "dose"):
        z = [each.coef_table().z.xs(label, level=1).item() for each in (result, expected)]
        assert_allclose(*z, rtol=1e-5)


def test_collinear_terms_and_empty_cells():
    assert problems(d.poisson, "count ~ x + g + I(2 * x)", DATA) == {
        "not_identified": ["x", "I(2 * x)"]
    }
    data = DATA.query("not (g == 'b' and h == 'v')")
    assert problems(d.poisson, "count ~ g * h", data) == {"not_identified": ["g[T.b]:h[T.v]"]}


@pytest.mark.parametrize("levels", [20, pytest.param(2600, marks=pytest.mark.slow)])
def test_the_aic_counts_no_redundant_coefficient(levels):
    g = np.arange(3 * levels) % levels
    data = {"k": 1 + np.arange(len(g)) % 7, "g": g, "none": 0 * g, "twin": g == 5, "u": np.sin(g)}
    with pytest.warns(pb.ProbadWarning):
        result = pb.fit(pb.regression(d.poisson, "k ~ C(g) + none + twin + u"), data)
    assert result.n_params == levels
    assert_allclose(result.aic, 2 * levels - 2 * result.loglik)


def test_separation():
    assert problems(d.bernoulli, "yes | (g == 'c') ~ x + g", DATA) == {"no_finite_mle": ["g[T.c]"]}
    assert "x" in problems(d.bernoulli, "x > 0 ~ x + g", DATA)["no_finite_mle"]


@pytest.mark.parametrize("levels", [20, 3000])
def test_only_the_faulty_levels_are_named_though_most_estimates_are_near_zero(levels):
    g = np.arange(4 * levels) % levels
    counts = np.where(g == 7, 0, 1 + np.arange(len(g)) // levels)
    data = {"k": counts, "g": g, "twin": g == 5, "w": 1e-4 * np.sin(g)}
    found = problems(d.poisson, "k ~ C(g) + twin + offset(w)", data)
    assert found == {"no_finite_mle": ["C(g)[T.7]"], "not_identified": ["C(g)[T.5]", "twin"]}
