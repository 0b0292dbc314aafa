"""The problems that the sampler reports, and its errors when it cannot start."""

import math
import re

import numpy as np
import pytest

import probad as pb
from probad import distributions as d
from tests.hard_cases.cases import load
from tests.inference.sampling.models import gaussian, grouped, problems, sample_warned

UNIT = {"precision": np.eye(2), "edge": math.inf}


def test_a_start_outside_the_support_is_explained_and_repaired():
    case = load("start-outside-support")["input"]
    prior = {"c": d.norm(0, 0.5), "scale": d.lognorm(1)}
    options = {name: case[name] for name in ("start", "bounds")}
    result, (message,) = sample_warned(
        d.genpareto, case["data"]["x"], fixed={"loc": 0}, prior=prior, seed=1, **options
    )
    assert all(part in message for part in ("c = -0.5", "scale = 1", "-inf", "row 4", "instead"))
    assert result["c"].std(axis=1).min() > 0.2
    assert np.isfinite(d.genpareto.logpdf(2.7, result["c"], 0, result["scale"])).all()


def funnel(v, u1, u2, u3, u4):
    lp = d.norm.logpdf(v, 0, 2.5)
    for u in (u1, u2, u3, u4):
        lp += d.norm.logpdf(u, 0, math.exp(v))
    return lp


@pytest.mark.parametrize("seed", range(5))
def test_a_funnel_is_reported_and_its_neck_named(seed):
    result, _ = sample_warned(funnel, start=load("funnel-divergences")["input"]["start"], seed=seed)
    found = problems(result)
    assert any(
        "v" in found[code].parameters for code in found.keys() & {"divergences", "high_rhat"}
    )
    if seed == 0:
        assert "v is low" in found["divergences"].message
        assert "target_accept=0.95" in found["divergences"].message
        assert "mean + scale * z" in found["divergences"].message
        assert "edge" not in found["divergences"].message
        assert "low_bfmi" in found


def test_infinite_and_nan_regions_are_divergences_that_are_never_entered():
    result, _ = sample_warned(gaussian, UNIT | {"edge": 1.0}, seed=1)
    assert 0.98 < -result["x"][..., 0].min() <= 1 and 0.98 < result["x"][..., 0].max() <= 1
    assert result["x"][..., 0].std() == pytest.approx(
        d.truncated(d.norm, -1, 1).var() ** 0.5, rel=0.05
    )
    assert "declare that edge" in problems(result)["divergences"].message
    assert "scale * z" not in problems(result)["divergences"].message


def test_divergences_without_a_funnel_or_an_edge_get_neither_remedy():
    def steep(a, b):
        return -0.5 * (a * a + b * b) - 1e12 * max(a - 1, 0.0) ** 2

    result, _ = sample_warned(steep, start={"a": 0.0, "b": 0.0}, seed=1)
    message = problems(result)["divergences"].message
    assert "target_accept=0.95" in message and "edge" not in message and "funnel" not in message


@pytest.mark.parametrize("prior", [d.uniform(1.0, 0.75), d.expon(2.5, 0.3), d.beta(2, 1, -3, 2)])
def test_a_prior_with_a_bounded_support_is_sampled_within_it(prior):
    data, grid = np.array([0.7, 2.9, -1.4]), prior.ppf((np.arange(20_000) + 0.5) / 20_000)
    likelihood = np.exp(-0.5 * (((data[:, None] - grid) / 3) ** 2).sum(axis=0))
    result, _ = sample_warned(d.norm, data, fixed={"scale": 3.0}, prior={"loc": prior}, seed=2)
    found = result.summary().loc["loc"]
    assert result.stats["diverging"].mean() < 0.005  # most would, if they ran into its ends
    assert abs(found["mean"] - np.average(grid, weights=likelihood)) < 4 * found["mcse_mean"]


def test_short_trajectories_and_short_chains():
    data = UNIT | {"precision": np.array([[1, 0.9999], [0.9999, 1]])}
    found = problems(sample_warned(gaussian, data, metric="diag", max_depth=2, seed=1)[0])
    assert {"max_depth", "high_rhat", "low_ess"} <= found.keys()
    assert set(found["high_rhat"].parameters) == {"x[0]", "x[1]"}


def test_an_improper_posterior_is_reported():
    result, _ = sample_warned(gaussian, UNIT | {"precision": np.diag([1.0, 0.0])}, seed=1)
    assert problems(result)["high_rhat"].parameters[0] == "x[1]"


def test_no_usable_start_names_the_row_or_the_parameter():
    def folded(x, a):
        return math.log(x) - math.sqrt(a - a)

    with pytest.raises(pb.DataError, match=r"nan in 1 row, row 2"):
        pb.sample(folded, [1.0, 2.0, -1.0], start={"a": 1.0})

    def steep(a, b):
        return -a * a - math.sqrt(b - math.floor(b + 0.5) if b == 0.0 else -1.0)

    with pytest.raises(pb.DataError, match=r"derivatives in b are not finite"):
        pb.sample(steep, start={"a": 1.0, "b": 0.0})


def test_an_exception_in_the_model_reaches_the_caller():
    data = {"y": [0.1, 0.2, 0.3], "group": [0, 1, 2], "groups": 2}
    with pytest.raises(IndexError, match="row 2"):
        pb.sample(grouped, data)

    def strict(a):
        if a > 2.5:
            raise OverflowError("too far")
        return -0.5 * a * a

    with pytest.raises(OverflowError, match="too far") as caught:
        pb.sample(strict, start={"a": 0.0}, warmup=0, seed=1)
    assert float(re.search(r"was trying a = ([\d.]+\d)", caught.value.__notes__[-1])[1]) > 2.5


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"draws": 0}, ValueError, "draws must be an integer of at least 1"),
        ({"chains": 2.0}, ValueError, "chains must be an integer"),
        ({"warmup": -1}, ValueError, "warmup must be"),
        ({"method": "gibbs"}, ValueError, "'nuts' or 'hmc'"),
        ({"metric": np.eye(2)}, ValueError, "metric must be one of"),
        ({"target_accept": 80}, ValueError, "between 0 and 1"),
        ({"max_depth": 99}, ValueError, "at most 30"),
        ({"seed": -1}, ValueError, "seed must be"),
        ({"weight_kind": "sampling"}, ValueError, "no sampling weights"),
        ({"fixed": {"x": [0, 0]}}, ValueError, "no free parameter"),
        ({"draws": 10**12}, MemoryError, "Ask for fewer draws"),
    ],
)
def test_bad_requests_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        pb.sample(gaussian, UNIT, **options)
