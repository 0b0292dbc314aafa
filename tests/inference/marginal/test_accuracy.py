"""The check on the approximation of the integral, against fits whose integral is accurate."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import probad as pb
from probad.inference.marginal import accuracy
from probad.inference.marginal.conditional_chain import ConditionalChain
from probad.inference.marginal.shifts import Shifts
from probad.modeling.binding import bind
from probad.modeling.latent.marginal import Marginal
from probad.modeling.latent.quadrature import QuadratureMarginal
from probad.modeling.options import Options
from tests.inference.marginal import row_kinds
from tests.inference.marginal.models import autoregressive_counts, grouped, reference
from tests.inference.marginal.row_kinds import binary_groups, by_kind, rows_of

INTERCEPTS = pb.regression("bernoulli", "yes ~ x + (1 | g)")


def fit_with_problem(*args, **options):
    with pytest.warns(pb.ProbadWarning) as caught:
        result = pb.fit(*args, **options)
    (problem,) = result.problems
    assert (problem.code, result.converged, len(caught)) == ("poor_approximation", True, 1)
    return result, problem


def stated_shift(problem, name):
    pattern = rf"{re.escape(name)} would (rise|fall) by about ([\d.]+) standard errors"
    direction, size = re.search(pattern, problem.message).groups()
    return float(size) * (1 if direction == "rise" else -1)


def true_shifts(result, accurate):
    first, second = result.coef_table(), accurate.coef_table()
    return ((second["estimate"] - first["estimate"]) / first["stderr"]).to_numpy()


def marginal_of(model, data):
    density = bind(model, data, Options.parse())
    return Marginal(density, density.latents)


def test_pairs_of_binary_outcomes_need_quadrature():
    data = binary_groups(300, 2, 2.0)
    result, problem = fit_with_problem(INTERCEPTS, data)
    shift = true_shifts(result, pb.fit(INTERCEPTS, data, nodes=25))[-1]
    assert "p_g_sd[Intercept]" in problem.parameters
    assert "p_coef[Intercept]" not in problem.parameters
    assert stated_shift(problem, "p_g_sd[Intercept]") == pytest.approx(shift, rel=0.4)
    assert problem.message.endswith("Fit with nodes=25.")
    assert np.isfinite(result.cov.to_numpy()).all()


def test_a_gaussian_posterior_is_checked_too_and_keeps_its_draws():
    with pytest.warns(pb.ProbadWarning) as caught:
        result = pb.laplace(INTERCEPTS, binary_groups(300, 2, 2.0))
    assert result.problems[0].message == str(caught[0].message)
    assert stated_shift(result.problems[0], "p_g_sd[Intercept]") > 1
    assert result.problems[0].message.endswith("Use probad.sample, which needs no approximation.")
    assert result.sample(10, seed=0).problems == result.problems


def test_too_few_nodes_are_a_problem_too():
    _, problem = fit_with_problem(INTERCEPTS, binary_groups(300, 2, 2.0), nodes=2)
    assert "by quadrature with 2 nodes is inaccurate" in problem.message


def test_large_groups_are_no_problem():
    assert pb.fit(INTERCEPTS, binary_groups(50, 40, 1.0)).problems == ()


def test_a_rule_that_agrees_with_laplaces_by_chance_is_not_believed():
    rng, g = np.random.default_rng(1037), np.repeat(np.arange(200), 2)
    x = rng.normal(size=400)
    eta = -2 + 0.5 * x + 1.5 * rng.normal(size=200)[g]
    data = pd.DataFrame({"k": rng.poisson(np.exp(eta)), "x": x, "g": g})
    model = pb.regression("poisson", "k ~ x + (1 | g)")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pb.ProbadWarning)
        result, rough = pb.fit(model, data), pb.fit(model, data, nodes=4)
    expected, optimum = true_shifts(result, pb.fit(model, data, nodes=40)), result._optimum
    marginal = optimum.objective.marginal
    shifts = Shifts(optimum, marginal.integrand)
    found = accuracy._finding(marginal, marginal.mode(optimum.theta), shifts)
    assert np.abs(true_shifts(result, rough) - expected).max() > 0.25
    np.testing.assert_allclose(found.shifts, expected, atol=0.1)


def test_crossed_effects_are_checked_by_sampling():
    data = binary_groups(300, 2, 2.0).assign(h=np.random.default_rng(1).integers(5, size=600))
    model, fixed = pb.regression("bernoulli", "yes ~ x + (1 | g) + (1 | h)"), {"p_h_sd": [1e-3]}
    _, problem = fit_with_problem(model, data, fixed=fixed)
    expected = stated_shift(fit_with_problem(INTERCEPTS, data)[1], "p_g_sd[Intercept]")
    assert stated_shift(problem, "p_g_sd[Intercept]") == pytest.approx(expected, rel=0.2)
    assert "Use probad.sample" in problem.message
    assert fit_with_problem(model, data, fixed=fixed)[1] == problem


@pytest.mark.parametrize("effects", ["(x | g)", "(1 | g/part)"])
def test_the_chain_finds_the_gradient_of_an_accurate_rule(effects):
    data = grouped(groups=100, size=4).assign(part=lambda rows: rows.index % 2)
    marginal = marginal_of(pb.regression("bernoulli", f"yes ~ x + {effects}"), data)
    theta = np.array([0.5, 0.5, 1.5, 1.0, 1, 0.4, 0.4, 1])[: marginal.start.size]
    exact = QuadratureMarginal(marginal.density, marginal.names, 10).gradient(theta)[1]
    chain = ConditionalChain(marginal.integrand, marginal.mode(theta))
    batches = np.array([chain.estimate(40)[0] for _ in range(20)])[:, marginal.layout.reported()]
    exact, laplace = (g[marginal.layout.reported()] for g in (exact, marginal.gradient(theta)[1]))
    assert (np.abs(batches.mean(axis=0) - exact) < 4.5 * stats.sem(batches)).all()
    assert (np.abs(laplace - exact) / stats.sem(batches)).max() > 20


def test_the_chain_has_no_noise_for_a_gaussian():
    marginal = marginal_of(pb.regression("norm", "y ~ x + (x | g) + (1 | h)"), grouped())
    chain = ConditionalChain(marginal.integrand, marginal.mode(marginal.start))
    gradient, move = chain.estimate(1)
    np.testing.assert_allclose(gradient, marginal.gradient(marginal.start)[1], atol=1e-8)
    np.testing.assert_allclose(move, 0, atol=1e-9)
    assert chain.moves == 1


def test_reml_compares_the_coefficients_mean_with_their_mode():
    data, model = (
        binary_groups(150, 3, 1.5, intercept=1.5),
        pb.regression("bernoulli", "yes ~ 1 + (1 | g)"),
    )
    result, problem = fit_with_problem(model, data, reml=True, fixed={"p_g_sd": [1.5]})
    a, v = np.linspace(0, 3, 151), np.linspace(-7, 7, 141)
    p, successes = special.expit(a[:, None] + 1.5 * v), data.groupby("g")["yes"].sum()
    logs = sum(
        np.log(stats.binom.pmf(k, 3, p) @ stats.norm.pdf(v)) * n
        for k, n in successes.value_counts().items()
    )
    shift = (special.softmax(logs) @ a - result.params["p_coef"][0]) / result.stderr["p_coef"][0]
    assert stated_shift(problem, "p_coef[Intercept]") == pytest.approx(shift, rel=0.1)
    assert problem.message.endswith("Fit with nodes=25, and without reml.")


def test_a_linear_model_needs_neither_nodes_nor_draws(monkeypatch):
    monkeypatch.delattr(accuracy, "_finding")
    for reml in (False, True):
        assert pb.fit(pb.regression("norm", "y ~ x + (x | g)"), grouped(), reml=reml).problems == ()
    assert pb.fit(by_kind, rows_of(row_kinds.BOTH)).problems == ()


def test_no_third_derivative_at_the_mode_is_not_quadratic():
    data = binary_groups(20, 2, 0.0).assign(yes=[True, False] * 20)
    marginal = marginal_of(INTERCEPTS, data)
    mode = marginal.mode(np.array([0.0, 0.0, 2.0]))
    np.testing.assert_allclose(mode.at.v, 0, atol=1e-12)
    assert not accuracy._is_quadratic(marginal.integrand, mode)


def test_mirrored_modes_are_found_though_each_is_exactly_normal():
    data = rows_of(row_kinds.MIRRORED, size=4).assign(y=lambda rows: rows["y"] + 10)
    _, problem = fit_with_problem(by_kind, data, fixed={"a": 0.0})
    assert "has several modes" in problem.message
    assert f"would rise by about {12 * np.log(2):.3g}" in problem.message


def test_the_second_modes_of_outliers_matter_only_if_there_are_many():
    data = rows_of(row_kinds.PLAIN, groups=600, size=1).assign(h=0)
    data.loc[:19, ["y", "kind"]] = 4.8, row_kinds.HEAVY
    _, problem = fit_with_problem(by_kind, data, fixed={"tau": 1.0})
    assert "has several modes" in problem.message
    assert problem.parameters == ("a",)
    data.loc[1:19, "kind"] = row_kinds.PLAIN
    assert pb.fit(by_kind, data, fixed={"tau": 1.0}).problems == ()


@pytest.mark.parametrize(
    ("kind", "reason"),
    [(row_kinds.CLIPPED, "the model is impossible"), (row_kinds.REFUSING, "too low")],
)
def test_a_check_that_cannot_conclude_says_so(kind, reason):
    data = rows_of(kind, groups=100, size=1).assign(y=lambda rows: rows["y"] / 10)
    _, problem = fit_with_problem(by_kind, data, fixed={"tau": 1.0})
    assert re.search(f"could not be checked well, since .*{reason}", problem.message)


def test_a_chain_that_runs_out_of_steps_still_reports_a_large_shift(monkeypatch):
    monkeypatch.setattr(accuracy, "_FEW_PASSES", 0)
    monkeypatch.setattr(accuracy, "_PASSES_FOR_EACH", 0)
    monkeypatch.setattr(accuracy, "_MOST_CHAIN_PASSES", 0)
    _, problem = fit_with_problem(INTERCEPTS, binary_groups(300, 2, 2.0))
    assert stated_shift(problem, "p_g_sd[Intercept]") > 1


def test_a_time_series_of_counts_is_no_problem():
    _, data = reference("discoveries")
    assert pb.fit(autoregressive_counts, {"y": data["count"].to_numpy()}).problems == ()


def test_the_nested_counts_of_ticks_are_no_problem():
    effects = "(1 | LOCATION) + (1 | BROOD) + (1 | INDEX)"
    model = pb.regression("poisson", f"TICKS ~ YEAR + I((HEIGHT - 460) / 100) + {effects}")
    assert pb.fit(model, reference("grouseticks")[1]).problems == ()


@pytest.mark.slow
@pytest.mark.parametrize("by_sampling", [False, True])
def test_verdicts_agree_with_accurate_fits(monkeypatch, by_sampling):
    rng, verdicts = np.random.default_rng(3), []
    for seed in range(60):
        groups, size = rng.choice([20, 100, 500]), rng.choice([2, 4, 10, 25])
        data = binary_groups(groups, size, rng.uniform(0.7, 2.5), seed, rng.uniform(-1.5, 1.5))
        with warnings.catch_warnings(), monkeypatch.context() as patch:
            warnings.simplefilter("ignore", pb.ProbadWarning)
            accurate = pb.fit(INTERCEPTS, data, nodes=30)
            if by_sampling:
                patch.setattr(accuracy, "_by_quadrature", lambda *_: None)
            result = pb.fit(INTERCEPTS, data)
        codes = {problem.code for problem in result.problems}
        if codes <= {"poor_approximation"} and not accurate.problems:
            verdicts.append((np.abs(true_shifts(result, accurate)).max(), bool(codes)))
    reported, passed = ([shift for shift, fired in verdicts if fired == f] for f in (True, False))
    assert min(len(reported), len(passed)) > 10
    assert min(reported) > 0.15
    assert max(passed) < 0.6
