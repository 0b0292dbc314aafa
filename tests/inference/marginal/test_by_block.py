"""Pointwise values, scores and the sandwich of a marginal likelihood, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import probad as pb
from probad import distributions as d
from tests.inference.marginal import row_kinds
from tests.inference.marginal.models import autoregressive_counts, grouped
from tests.inference.marginal.row_kinds import binary_groups, by_kind, normal_loglik, rows_of

LINEAR = pb.regression("norm", "y ~ x + (x | g)")
COLUMNS = [
    "loc_coef[Intercept]",
    "loc_coef[x]",
    "loc_g_sd[Intercept]",
    "loc_g_sd[x]",
    "loc_g_corr[Intercept,x]",
    "scale",
]


@pytest.fixture(scope="module")
def data():
    rows = grouped(groups=40).sample(frac=1, random_state=0)
    return rows.assign(region=rows["g"] // 2, g=rows["g"].map("site {:02}".format))


@pytest.fixture(scope="module")
def result(data):
    return pb.fit(LINEAR, data)


def closed_form(data, theta):
    a, b, first, second, corr, scale = theta

    def block(rows):
        x = rows["x"].to_numpy()
        columns = first + second * corr * x, second * np.sqrt(1 - corr**2) * x
        return normal_loglik(rows["y"].to_numpy(), a + b * x, *columns, scale=scale)

    return pd.Series({label: block(rows) for label, rows in data.groupby("g")})


def estimates(result):
    return result.coef_table()["estimate"].to_numpy()


def differences(function, theta):
    steps = 1e-5 * np.eye(len(theta))
    return np.column_stack([(function(theta + h) - function(theta - h)) / 2e-5 for h in steps])


def closed_scores(data, result):
    return differences(lambda theta: closed_form(data, theta), estimates(result))


def test_values_are_those_of_the_groups(data, result):
    found, expected = result.pointwise_loglik(), closed_form(data, estimates(result))
    assert found.index.name == "g"
    pd.testing.assert_series_equal(found, expected, check_names=False, rtol=1e-9)
    assert found.sum() == pytest.approx(result.loglik, abs=1e-8)


def test_scores_are_the_gradients_of_the_values(data, result):
    scores = result.scores()
    assert list(scores.columns) == list(result.cov.columns) == COLUMNS
    assert scores.index.equals(result.pointwise_loglik().index)
    np.testing.assert_allclose(scores, closed_scores(data, result), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "size"), [({"cov": "sandwich"}, 1), ({"cluster": "region"}, 2)]
)
def test_the_sandwich_sums_over_blocks_or_clusters_of_them(data, result, options, size):
    robust, bread = pb.fit(LINEAR, data, **options), result.cov.to_numpy()
    sums = closed_scores(data, result).reshape(-1, size, 6).sum(axis=1)
    np.testing.assert_allclose(robust.cov, bread @ sums.T @ sums @ bread, rtol=1e-4, atol=1e-8)
    assert f"from {40 // size} clusters" in str(robust)
    np.testing.assert_allclose(robust.scores(), result.scores(), atol=1e-5)
    optimum = robust._optimum
    outer = optimum.objective.marginal.integrand.outer_entries
    np.testing.assert_allclose(
        optimum.latents.sensitivity[outer], optimum.theta_cov_factor, atol=1e-12
    )


def test_too_few_clusters_are_a_problem_but_leave_the_scores(data, result):
    with pytest.warns(pb.ProbadWarning, match="The 4 clusters are too few"):
        robust = pb.fit(LINEAR, data, cluster=data["region"] % 4)
    np.testing.assert_allclose(robust.scores(), result.scores(), atol=1e-5)


def test_a_prior_adds_its_information_and_centres_the_scores(data):
    prior = {"loc_coef": d.norm(0, 0.2)}
    plain, robust = (pb.fit(LINEAR, data, prior=prior, cov=cov) for cov in ("hessian", "sandwich"))
    scores, bread = closed_scores(data, plain), plain.cov.to_numpy()
    meat = 40 * np.cov(scores.T, ddof=0) + np.diag([25, 25, 0, 0, 0, 0])
    np.testing.assert_allclose(robust.cov, bread @ meat @ bread, rtol=1e-4, atol=1e-8)
    assert plain.pointwise_loglik().sum() == pytest.approx(plain.loglik, abs=1e-8)


def test_weights_are_repeats():
    rows = rows_of([row_kinds.PLAIN, row_kinds.PLAIN, row_kinds.NEITHER], groups=30)
    weights = np.arange(90) % 4
    repeated = rows.loc[rows.index.repeat(weights)]
    found = pb.fit(by_kind, rows, weights=weights, cov="sandwich")
    np.testing.assert_allclose(found.cov, pb.fit(by_kind, repeated, cov="sandwich").cov, rtol=1e-4)
    assert found.pointwise_loglik().sum() == pytest.approx(found.loglik, abs=1e-8)


def test_nested_blocks_have_the_outer_labels(data):
    found = pb.fit(
        pb.regression("norm", "y ~ x + (1 | g) + (1 | region)"),
        data.assign(y=data["y"] + data["region"] % 3),
    )
    values = found.pointwise_loglik()
    assert (values.index.name, list(values.index)) == ("region", list(range(20)))
    assert values.sum() == pytest.approx(found.loglik, abs=1e-8)


def test_a_row_that_reads_two_blocks_joins_them():
    rows = rows_of([row_kinds.PLAIN, row_kinds.BOTH], groups=37, size=2)
    found = pb.fit(by_kind, rows)
    a, tau = estimates(found)
    y = rows["y"].to_numpy().reshape(-1, 2)
    expected = [normal_loglik(pair, a, tau) + stats.norm.logpdf(pair[1], 0, 2**0.5) for pair in y]
    assert found.pointwise_loglik().index.name == "g"
    np.testing.assert_allclose(found.pointwise_loglik(), expected, rtol=1e-9)
    with pytest.raises(pb.ProbadError, match="all the rows are in one block"):
        pb.fit(by_kind, rows.assign(kind=row_kinds.BOTH, h=np.roll(rows["g"], 1)), cov="sandwich")


def test_rows_without_latents_are_blocks_of_their_own():
    rows = rows_of([row_kinds.PLAIN, row_kinds.PLAIN, row_kinds.NEITHER])
    found, y = pb.fit(by_kind, rows), rows["y"].to_numpy().reshape(-1, 3)

    def expected(theta):
        pairs = [normal_loglik(pair, *theta) for pair in y[:, :2]]
        return np.concatenate([pairs, np.zeros(12), stats.norm.logpdf(y[:, 2], theta[0])])

    assert found.pointwise_loglik().index.equals(pd.RangeIndex(36))
    np.testing.assert_allclose(found.pointwise_loglik(), expected(estimates(found)), atol=1e-9)
    np.testing.assert_allclose(found.scores(), differences(expected, estimates(found)), atol=1e-5)


def test_a_variance_of_zero_keeps_the_groups():
    rows = rows_of(row_kinds.PLAIN, size=2).assign(y=np.tile([-1.0, 1.0], 12) + np.arange(24) / 50)
    with pytest.warns(pb.ProbadWarning, match="singular"):
        found = pb.fit(by_kind, rows.assign(h=0), cluster="g")
    residuals = (rows["y"] - rows["y"].mean()).groupby(rows["g"]).sum()
    assert found.stderr["a"] == pytest.approx(np.linalg.norm(residuals) / 24, rel=1e-4)
    np.testing.assert_allclose(found.scores()["a"][:12], residuals, atol=1e-6)
    assert found.scores()["tau"].isna().all()


def test_quadrature_gives_each_groups_own_integral():
    rows = binary_groups(50, 3, 2.0)
    found = pb.fit(pb.regression("bernoulli", "yes ~ x + (1 | g)"), rows, nodes=30, cov="sandwich")
    grid, signs = np.linspace(-8, 8, 401), 2.0 * rows["yes"].to_numpy()[:, None] - 1

    def expected(theta):
        eta = theta[0] + theta[1] * rows["x"].to_numpy()[:, None] + theta[2] * grid
        masses = stats.logistic.cdf(signs * eta).reshape(50, 3, -1).prod(axis=1)
        return np.log(np.trapezoid(masses * stats.norm.pdf(grid), grid))

    np.testing.assert_allclose(found.pointwise_loglik(), expected(estimates(found)), atol=1e-6)
    np.testing.assert_allclose(found.scores(), differences(expected, estimates(found)), atol=1e-4)


def counts_with(once):
    latent = pb.latent(d.norm(0, "tau"), shape="herd.levels")

    @pb.likelihood(once=once, a=pb.real(), tau=pb.positive(), u=latent)
    def counts(k, herd, a, u):
        return d.poisson_log.logpmf(k, a + u[herd])

    return counts


def test_a_constraint_in_once_counts_as_a_prior_does():
    rows = grouped(size=12).rename(columns={"g": "herd"})
    constrained = pb.fit(counts_with(lambda a: d.norm.logpdf(a, 0.5, 0.2)), rows, cov="sandwich")
    expected = pb.fit(counts_with(None), rows, prior={"a": d.norm(0.5, 0.2)}, cov="sandwich")
    np.testing.assert_allclose(constrained.cov, expected.cov, rtol=1e-4)
    assert constrained.pointwise_loglik().sum() == pytest.approx(expected.loglik, abs=1e-5)
    with pytest.raises(pb.ProbadError, match="the once term takes latents and is not a sum"):
        pb.fit(counts_with(lambda u: -0.1 * u[0] ** 2), rows, cov="sandwich")


@pytest.mark.parametrize(
    ("effects", "options", "message"),
    [
        ("(1 | g) + (1 | h)", {}, "all the rows are in one block, as they are with crossed"),
        ("(1 | g)", {"reml": True}, "REML also integrates out loc_coef"),
    ],
)
def test_one_block_is_refused(data, effects, options, message):
    model = pb.regression("norm", f"y ~ x + {effects}")
    data = data.assign(y=data["y"] + data["h"] / 3)
    found = pb.fit(model, data, **options)
    for call in (found.pointwise_loglik, found.scores):
        with pytest.raises(pb.ProbadError, match=message):
            call()
    with pytest.raises(pb.ProbadError, match=f"The sandwich needs.*{message}"):
        pb.fit(model, data, cov="sandwich", **options)


def test_other_refusals(data):
    with pytest.raises(pb.DataError, match=r"cluster separates row \d+.* from row \d+"):
        pb.fit(LINEAR, data, cluster="h")
    with pytest.raises(pb.DataError, match="all the rows in one cluster"):
        pb.fit(LINEAR, data, cluster=np.zeros(len(data)))
    with pytest.raises(pb.ProbadError, match="one block has 180 of the 240 rows"):
        pb.fit(LINEAR, data.assign(g=data["g"].where(data["region"] < 5, "rest")), cov="sandwich")
    with pytest.raises(ValueError, match="has no rows"):
        pb.fit(autoregressive_counts, {"y": np.arange(9)}, cov="sandwich")
