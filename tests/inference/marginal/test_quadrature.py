"""Adaptive Gauss–Hermite quadrature, against R, SciPy's integrals and differences."""

import math
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import integrate, special, stats

import probad as pb
from probad import distributions as d
from probad.modeling.binding import bind
from probad.modeling.latent import gauss_hermite
from probad.modeling.latent.marginal import Marginal
from probad.modeling.latent.quadrature import QuadratureMarginal
from probad.modeling.options import Options
from probad.modeling.transforms.parameterization import parameterize
from tests.inference.marginal import row_kinds
from tests.inference.marginal.models import autoregressive_counts, counts, grouped, reference
from tests.inference.marginal.row_kinds import binary_groups, by_kind, rows_of

INTERCEPTS = pb.regression("bernoulli", "yes ~ x + (1 | g)")
SLOPES = pb.regression("bernoulli", "yes ~ x + (x | g)")


def marginal_of(model, data, nodes, **options):
    density = bind(model, data, Options.parse(**options))
    return QuadratureMarginal(density, density.latents, nodes)


def assert_exact_gradient(marginal):
    objective = parameterize(marginal, jacobian=False)
    x = objective.start + 0.2 * np.random.default_rng(0).random(objective.start.size)
    value, gradient = objective.gradient(x)
    steps = 1e-4 * np.eye(x.size)
    differences = [(objective.value(x + h) - objective.value(x - h)) / 2e-4 for h in steps]
    assert value == pytest.approx(objective.value(x), abs=1e-9)
    np.testing.assert_allclose(gradient, differences, rtol=1e-6, atol=1e-5)


def test_cbpp_matches_r():
    answer, data = reference("cbpp_quadrature")
    model = pb.regression("binom", "incidence ~ period + (1 | herd)", n="size")
    result = pb.fit(model, data, nodes=25)
    rows = [*answer["coefficients"].values(), *answer["scales"].values()]
    estimates, errors = np.array([[row["estimate"], row["stderr"]] for row in rows]).T
    table = result.coef_table()
    assert result.loglik == pytest.approx(answer["loglik"], abs=1e-6)
    assert (np.abs(table["estimate"] - estimates) < 1e-3 * errors).all()
    np.testing.assert_allclose(table["stderr"], errors, rtol=1e-3)


def test_correlated_pairs_of_effects_match_scipy():
    data, (a, b, first, second, corr) = grouped(groups=5, size=4), (0.2, 0.6, 1.4, 0.9, -0.5)

    def block(rows):
        x, signs = rows["x"].to_numpy(), 2.0 * rows["yes"].to_numpy() - 1

        def integrand(s, t):
            eta = a + first * s + (b + second * (corr * s + math.sqrt(1 - corr**2) * t)) * x
            return special.expit(signs * eta).prod() * math.exp(-(s * s + t * t) / 2) / math.tau

        return math.log(integrate.dblquad(integrand, -8, 8, -8, 8, epsabs=1e-10)[0])

    theta = np.array([a, b, first, second, 1, corr, corr, 1])
    expected = sum(block(rows) for _, rows in data.groupby("g"))
    assert marginal_of(SLOPES, data, 25).value(theta) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("nodes", [2, 3, 6])
@pytest.mark.parametrize("effects", ["(1 | g)", "(x | g)", "(x + y | g)", "(1 | g/part)"])
def test_the_gradient_is_that_of_the_value(effects, nodes):
    data = grouped(size=3)
    data["part"] = np.where(data["g"] % 2, 0, data.index % 2)  # blocks of 2 and of 3
    assert_exact_gradient(
        marginal_of(pb.regression("bernoulli", f"yes ~ x + {effects}"), data, nodes)
    )


def test_a_rule_of_one_node_is_laplaces_method():
    rule = marginal_of(SLOPES, grouped(), 1)
    laplace = Marginal(rule.density, rule.names)
    for found, expected in zip(
        rule.gradient(rule.start), laplace.gradient(rule.start), strict=True
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


def test_weights_repeat_rows_within_their_blocks():
    data = grouped(groups=10)
    weights = np.arange(len(data)) % 3
    weighted = marginal_of(INTERCEPTS, data, 5, weights=weights)
    repeated = marginal_of(INTERCEPTS, data.loc[data.index.repeat(weights)], 5)
    theta = np.array([0.1, 0.4, 1.5])
    for found, expected in zip(weighted.gradient(theta), repeated.gradient(theta), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_a_variance_of_zero_leaves_the_regression_without_effects():
    data = binary_groups(40, 2, 0.0).assign(yes=[True, False] * 40)
    with pytest.warns(pb.ProbadWarning, match="singular"):
        result = pb.fit(INTERCEPTS, data, nodes=9)
    plain = pb.fit(pb.regression("bernoulli", "yes ~ x"), data)
    assert [problem.code for problem in result.problems] == ["at_bound"]
    assert result.params["p_g_sd"] == 0
    assert result.loglik == pytest.approx(plain.loglik, abs=1e-8)
    np.testing.assert_allclose(result.stderr["p_coef"], plain.stderr["p_coef"], rtol=1e-3)


def test_a_correlation_of_one_leaves_one_effect():
    data = grouped(groups=12, size=4).assign(both=lambda rows: 1.2 + 0.5 * rows["x"])
    single = marginal_of(pb.regression("bernoulli", "yes ~ x + (0 + both | g)"), data, 7)
    value, gradient = marginal_of(SLOPES, data, 7).gradient(
        np.array([0.1, 0.4, 1.2, 0.5, 1, 1, 1, 1])
    )
    expected, slopes = single.gradient(np.array([0.1, 0.4, 1.0]))
    assert value == pytest.approx(expected, abs=1e-8)
    np.testing.assert_allclose([*gradient[:2], gradient[2:4] @ [1.2, 0.5]], slopes, atol=1e-7)


def test_impossible_nodes_have_no_weight():
    data = rows_of(row_kinds.WALLED, size=1)

    def block(y):
        def integrand(u):
            return stats.norm.pdf(u, 0, 1.5) * stats.norm.pdf(y, 0.3 + u) * (3 + u) ** 4

        return math.log(integrate.quad(integrand, -3, 15)[0])

    found = marginal_of(by_kind, data, 40).value(np.array([0.3, 1.5]))
    assert found == pytest.approx(sum(map(block, data["y"])), abs=1e-4)
    assert_exact_gradient(marginal_of(by_kind, data, 12))


def test_rows_that_read_two_blocks_or_none():
    data = rows_of([row_kinds.PLAIN, row_kinds.BOTH, row_kinds.NEITHER])
    y = data["y"].to_numpy().reshape(-1, 3)
    expected = sum(row_kinds.normal_loglik(pair, 0.3, 1.5) for pair in y[:, :2])
    expected += stats.norm.logpdf(y[:, 1], 0, 2**0.5).sum() + stats.norm.logpdf(y[:, 2], 0.3).sum()
    marginal = marginal_of(by_kind, data, 3)
    assert marginal.value(np.array([0.3, 1.5])) == pytest.approx(expected, abs=1e-9)
    assert_exact_gradient(marginal)


def test_a_read_that_only_the_nodes_reach_joins_its_blocks():
    data = rows_of(row_kinds.BRANCHING, groups=30, size=1).assign(y=0.5)
    points, weights = special.roots_hermitenorm(9)
    u = 0.25 + points * 0.5**0.5  # given y, with a = 0 and tau = 1
    factor = weights @ np.where(u > 1.5, math.exp(0.3**2 / 2), 1.0) / weights.sum()
    expected = 30 * (stats.norm.logpdf(0.5, 0, 2**0.5) + math.log(factor))
    found = marginal_of(by_kind, data, 9).value(np.array([0.0, 1.0]))
    assert found == pytest.approx(expected, abs=1e-8)


def test_a_model_without_rows_moves_one_block_at_a_time():
    k = np.random.default_rng(0).poisson(2.0, 15)
    whole = marginal_of(autoregressive_counts, {"y": k}, 4, fixed={"phi": 0.0})
    by_row = marginal_of(counts, {"k": k, "herd": np.arange(15)}, 4)
    theta = np.array([0.4, 0.9])
    for found, expected in zip(whole.gradient(theta), by_row.gradient(theta), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-8)
    with pytest.raises(pb.ProbadError, match=r"900 blocks times 25 nodes.*20,000.*@likelihood"):
        pb.fit(autoregressive_counts, {"y": k.repeat(60)}, fixed={"phi": 0.0}, nodes=25)


@pytest.mark.slow
def test_multivariate_normal_latents_split_by_their_vectors():
    @pb.likelihood(
        a=pb.real(),
        b=pb.real(),
        L=pb.cholesky_corr(2),
        u=pb.latent(d.multivariate_normal(cholesky="L"), shape=("g.levels", 2)),
    )
    def slopes(yes, x, g, a, b, u):
        return d.bernoulli_logit.logpmf(yes, a + u[g, 0] + (b + u[g, 1]) * x)

    data = grouped(groups=60, size=12, sd=(1.2, 1.0))
    found = pb.fit(slopes, data, nodes=9)
    expected = pb.fit(SLOPES, data, nodes=9, fixed={"p_g_sd": [1.0, 1.0]})
    np.testing.assert_allclose(found.pointwise_loglik(), expected.pointwise_loglik(), atol=1e-3)
    assert found.params["L"][1, 0] == pytest.approx(expected.params["p_g_corr"][1, 0], abs=1e-3)


def test_memory_does_not_grow_with_the_nodes(monkeypatch):
    monkeypatch.setattr(gauss_hermite, "_MOST_KEPT", 10_000)
    data, theta, peaks = binary_groups(20_000, 2, 1.0), np.array([0.1, 0.4, 1.5]), []
    kept = marginal_of(INTERCEPTS, data[:200], 40).gradient(theta)[1]
    for nodes in (4, 40):
        # The peak would vary with when another thread lets go of its arrays.
        marginal = marginal_of(INTERCEPTS, data, nodes, threads=1)
        tracemalloc.start()
        marginal.gradient(theta)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
    monkeypatch.setattr(gauss_hermite, "_MOST_KEPT", 0)
    np.testing.assert_allclose(marginal_of(INTERCEPTS, data[:200], 40).gradient(theta)[1], kept)


def test_profiles_priors_and_pickles_keep_the_nodes():
    data = binary_groups(60, 3, 2.0)
    result = pickle.loads(pickle.dumps(pb.fit(INTERCEPTS, data, nodes=15)))
    upper = result.conf_int("p_g_sd", method="profile")["upper"].item()
    held = pb.fit(INTERCEPTS, data, nodes=15, fixed={"p_g_sd": [upper]})
    assert result.loglik - held.loglik == pytest.approx(stats.chi2.ppf(0.95, 1) / 2, abs=1e-3)
    penalised = pb.fit(INTERCEPTS, data, nodes=15, prior={"p_coef": d.norm(0, 1)})
    theta = np.append(penalised.params["p_coef"], penalised.params["p_g_sd"])
    assert penalised.loglik == pytest.approx(marginal_of(INTERCEPTS, data, 15).value(theta))


@pytest.mark.parametrize(
    ("formula", "options", "error", "message"),
    [
        ("(1 | g)", {"nodes": 0}, ValueError, "from 1, for Laplace's method, to 100, not 0"),
        ("(1 | g)", {"nodes": 101}, ValueError, "to 100, not 101"),
        ("(1 | g)", {"nodes": 2.5}, TypeError, "whole number"),
        ("(1 | g)", {"nodes": True}, TypeError, "whole number"),
        ("(1 | g)", {"nodes": 5, "reml": True}, ValueError, "cannot be combined with reml"),
        ("y", {"nodes": 5}, ValueError, "has none"),
        ("(1 | g) + (1 | h)", {"nodes": 2}, pb.ProbadError, r"38 of the 38.*crossed.*2\^38"),
        ("(x + y + k | g)", {"nodes": 25}, pb.ProbadError, r"25\^4.*20,000.*at most nodes=11"),
    ],
)
def test_what_cannot_work_is_refused(formula, options, error, message):
    with pytest.raises(error, match=message):
        pb.fit(pb.regression("bernoulli", f"yes ~ x + {formula}"), grouped(), **options)
