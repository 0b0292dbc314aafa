"""The hard cases that ask for a maximum-likelihood fit: its numbers, or the reason for none."""

import math
import warnings

import numpy as np
import pytest

import probad as pb
from probad import distributions as d
from probad.special import expit
from tests.hard_cases.cases import load, with_task


def extended(x, ns, nb):
    return math.log(ns * d.norm.pdf(x, 5, 0.4) + nb / 10)


def logit(u, g, y, b0, b1, b2):
    return d.bernoulli.logpmf(y, expit(b0 + b1 * u + b2 * g))


def counts(k, f, s, b):
    return d.poisson.logpmf(k, s * f + b)


def decay(time, y, amp, k, t0):
    return d.norm.logpdf(y, amp * math.exp(-k * (time - t0)), 0.2)


TERMS = {
    "extended-fit-just-inside-bound": pb.likelihood(
        once=lambda ns, nb: -(ns + nb), ns=pb.real(), nb=pb.real()
    )(extended),
    "logit-quasi-separation": logit,
    "yield-pinned-at-bound": counts,
    "redundant-parameters": decay,
}


def fit(case, **changes):
    """Fit a case, and check that the result's problems are exactly the warnings."""
    given = case["input"]
    data = given["data"]
    options = {name: given[name] for name in ("start", "fixed", "bounds")}
    if given["family"] is None:
        model = TERMS[case["id"]]
    else:
        model = getattr(d, given["family"])
        model = d.truncated(model, *given["truncate"]) if given["truncate"] else model
        options |= {"free": given["params"], "weights": data.get("weights")}
        data = observations(data)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = pb.fit(model, **{"data": data} | options | changes)
    assert [str(each.message) for each in caught] == [each.message for each in result.problems]
    return result


def observations(data):
    ends = [(x, math.inf) for x in data.get("right", ())] + list(data.get("interval", ()))
    ends += [(-math.inf, x) for x in data.get("left", ())]
    return pb.Censored(*np.transpose([(x, x) for x in data["x"]] + ends)) if ends else data["x"]


def assert_estimates(result, case):
    expect, tol = case["expect"], case["tol"]
    for name, estimate in expect["estimate"].items():
        allowed = tol["estimate_in_se"] * expect["se"][name] if name in expect["se"] else 1e-6
        assert result.params[name] == pytest.approx(estimate, abs=allowed)
    for name, error in expect["se"].items():
        assert result.stderr[name] == pytest.approx(error, rel=tol["se"])


def extra(case, name):
    return pytest.approx(case["expect"]["extra"][name], rel=case["tol"]["other"])


@pytest.mark.parametrize("case_id", with_task("mle", "fit"))
def test_regular_optimum(case_id):
    case = load(case_id)
    result, expect = fit(case), case["expect"]
    assert result.converged
    assert result.problems == ()
    assert_estimates(result, case)
    assert result.loglik == pytest.approx(expect["loglik"], abs=case["tol"]["loglik"])
    for name, ends in expect["profile95"].items():
        found = result.conf_int(name, method="profile").loc[name]
        assert found.tolist() == pytest.approx(ends, rel=1e-6, abs=0)


@pytest.mark.parametrize("case_id", with_task("mle", "diagnosis"))
def test_diagnosis(case_id):
    case = load(case_id)
    result, expect = fit(case), case["expect"]
    (problem,) = result.problems
    assert problem.code == expect["status"]
    assert result.converged == (problem.code == "at_bound")
    assert set(expect["parameters"]) <= set(problem.parameters)
    assert set(problem.parameters) <= {*expect["parameters"], *(expect["limit"] or ())}
    for name in expect["parameters"]:
        assert name in problem.message
        assert math.isnan(result.stderr[name])
        assert result.conf_int(name).isna().all(axis=None)
    assert_estimates(result, case)
    if math.isfinite(expect["sup_loglik"]):
        assert result.loglik == pytest.approx(expect["sup_loglik"], abs=case["tol"]["loglik"])


def test_return_level_in_any_units():
    case = load("genextreme-large-units")
    result = fit(case)
    level = result.derived(lambda c, loc, scale: d.genextreme.isf(0.01, c, loc, scale))
    assert level.estimate == extra(case, "quantile_099")
    assert level.stderr == extra(case, "quantile_099_delta_se")
    smaller = fit(case, data=np.divide(case["input"]["data"]["x"], 1000))
    assert smaller.params["c"] == pytest.approx(result.params["c"], rel=1e-7)


def test_an_offset_changes_only_loc():
    case = load("t-heavy-tails-large-offset")
    shifted = fit(case, data=np.subtract(case["input"]["data"]["x"], 52000)).params
    assert shifted | {"loc": shifted["loc"] + 52000} == pytest.approx(fit(case).params, rel=1e-7)


@pytest.mark.parametrize("factor", [1.0, 1e-9, 1e9])
def test_sampling_weights(factor):
    case = load("weighted-fit-sandwich")
    weights = factor * np.array(case["input"]["data"]["weights"])
    result = fit(case, weights=weights, weight_kind=case["input"]["weight_kind"])
    assert result.problems == ()
    assert result.loglik / factor == pytest.approx(case["expect"]["loglik"], abs=1e-6)
    for name, estimate in case["expect"]["estimate"].items():
        assert result.params[name] == pytest.approx(estimate, rel=1e-7)
        assert result.stderr[name] == extra(case, f"sandwich_se_{name}")


def test_an_unbounded_likelihood_is_regular_once_loc_is_fixed():
    case = load("gamma-three-parameter-unbounded")
    result = fit(case)
    assert result.params["loc"] == pytest.approx(case["expect"]["limit"]["loc"], abs=1e-6)
    assert np.isnan(list(result.stderr.values())).all()
    assert "Fix loc" in result.problems[0].message
    with pytest.warns(pb.ProbadWarning, match="found no maximum"):
        assert result.conf_int(method="profile").isna().all(axis=None)
    regular = fit(case, free=(), fixed={"loc": 3})
    assert regular.params["a"] == extra(case, "a_if_loc_is_3")
    assert regular.params["scale"] == extra(case, "scale_if_loc_is_3")


def test_underdispersed_counts_tend_to_poisson():
    case = load("nbinom-underdispersed")
    result = fit(case)
    assert "poisson" in result.problems[0].message.lower()
    assert result.derived(lambda n, p: n * (1 - p) / p).estimate == extra(case, "poisson_mean")
    assert pb.fit(d.poisson, case["input"]["data"]["x"]).stderr["mu"] == extra(
        case, "poisson_mean_se"
    )
    ends = result.conf_int(method="profile")
    assert ends.upper.tolist() == [math.inf, 1.0]
    for name, lower in ends.lower.items():
        restricted = fit(case, free=(), fixed={name: lower})
        assert result.loglik - restricted.loglik == pytest.approx(1.920729, abs=1e-5)


def test_separation_leaves_a_one_sided_limit():
    case = load("logit-quasi-separation")
    result = fit(case)
    assert "b2 goes to inf" in result.problems[0].message
    lower, upper = result.conf_int("b2", method="profile").loc["b2"]
    assert upper == math.inf
    restricted = fit(case, fixed={"b2": lower})
    assert result.loglik - restricted.loglik == pytest.approx(1.920729, abs=1e-5)


def test_a_yield_at_its_bound_has_a_one_sided_limit():
    case = load("yield-pinned-at-bound")
    result, data = fit(case), case["input"]["data"]
    assert 'conf_int(method="profile")' in result.problems[0].message
    upper = pytest.approx(case["expect"]["extra"]["profile95_upper_s"], rel=1e-6)
    assert result.conf_int("s", method="profile").loc["s"].tolist() == [0, upper]
    score = np.dot(np.divide(data["k"], result.params["b"]) - 1, data["f"])
    assert score == extra(case, "slope_in_s")


def test_redundant_parameters_have_an_identified_combination():
    case = load("redundant-parameters")
    combined = fit(case).derived(lambda amp, k, t0: amp * math.exp(k * t0))
    assert combined.estimate == extra(case, "amp_times_exp_k_t0")
    assert combined.stderr == pytest.approx(fit(case, fixed={"t0": 0}).stderr["amp"], rel=1e-6)
