"""Sandwich errors and sampling weights, against the textbook formulas."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import probad as pb
from probad import distributions as d
from probad.backends import row_sum
from tests.inference.small_models import X, categorical, doubtful, regression

RANDOM = np.random.default_rng(3)
DESIGN = np.column_stack([np.ones(40), RANDOM.normal(size=(40, 2))])
DATA = {"X": DESIGN, "y": DESIGN @ [1, 2, 3] + RANDOM.normal(size=40) * (1 + DESIGN[:, 1] ** 2)}
WEIGHTS = RANDOM.integers(0, 5, 40).astype(float)
W = WEIGHTS[: X.size] + 1


def white(design, y, weights, power):
    solve = np.linalg.pinv(design * np.sqrt(weights)[:, None]) * np.sqrt(weights)
    residuals = y - design @ (solve @ y)
    return (solve * residuals**2 * np.maximum(weights, 1e-9) ** (power - 2)) @ solve.T


@pytest.mark.parametrize(("kind", "power"), [("frequency", 1), ("sampling", 2)])
def test_a_vector_parameter_in_blocks_of_rows(kind, power, monkeypatch):
    monkeypatch.setattr(row_sum, "_MAX_SCORE_ENTRIES", 28)
    result = pb.fit(regression, DATA, weights=WEIGHTS, weight_kind=kind, cov="sandwich")
    assert result.cov.to_numpy() == approx(white(DESIGN, DATA["y"], WEIGHTS, power))


def test_intervals_and_derived_quantities_use_the_sandwich():
    result = pb.fit(regression, DATA, cov="sandwich")
    beta, cov = np.linalg.lstsq(DESIGN, DATA["y"])[0], white(DESIGN, DATA["y"], np.ones(40), 1)
    expected = stats.norm.interval(0.95, beta, np.sqrt(cov.diagonal()))
    assert approx(np.array(expected)) == result.conf_int().to_numpy().T
    slopes = np.array([1, -beta[0] / beta[1], 0]) / beta[1]
    ratio = result.derived(lambda beta: beta[0] / beta[1])
    assert ratio.stderr == approx(math.sqrt(slopes @ cov @ slopes))


def test_nearly_collinear_columns_keep_their_digits():
    t = np.arange(40.0)
    raw, centred = (np.vander(each, 3) for each in (t + 2000, t - 20))
    result = pb.fit(regression, {"X": raw, "y": DATA["y"]}, cov="sandwich")
    variance = white(centred, DATA["y"], np.ones(40), 1)[0, 0]
    assert result.stderr["beta"][0] == approx(math.sqrt(variance), rel=1e-6)


@pytest.mark.parametrize("prior", [None, {"loc": d.norm(0, 1)}])
@pytest.mark.parametrize("factor", [1e-200, 1e-9, 1e9])
def test_only_the_ratios_of_sampling_weights_matter(factor, prior):
    plain, scaled = (
        pb.fit(d.norm, X, weights=each * W, weight_kind="sampling", prior=prior)
        for each in (1, factor)
    )
    assert scaled.params == approx(plain.params, rel=1e-9)
    assert scaled.stderr == approx(plain.stderr, rel=1e-9)
    assert (scaled.aic, scaled.nobs, scaled.bic) == (approx(plain.aic), X.size, None)
    assert scaled.loglik / factor == approx(plain.loglik)
    assert "BIC" not in repr(scaled)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_a_bound_stays_active_at_any_scale_of_the_weights(factor):
    options = {"weight_kind": "sampling", "bounds": {"loc": (9, None)}}
    result = doubtful(d.norm, X, weights=factor * W, **options)
    assert [(p.code, p.parameters) for p in result.problems] == [("at_bound", ("loc",))]
    variance = np.average((X - 9) ** 2, weights=W)
    error = np.linalg.norm(W * ((X - 9) ** 2 - variance)) / W.sum() / (2 * math.sqrt(variance))
    assert result.stderr == approx({"loc": math.nan, "scale": error}, nan_ok=True)


def test_aic_counts_the_design_effect():
    result = pb.fit(d.norm, X, weights=W, weight_kind="sampling", fixed={"scale": 1})
    w = W / W.mean()
    effect = np.sum((w * (X - np.average(X, weights=w))) ** 2) / w.sum()
    assert result.aic == approx(2 * effect - 2 * result.loglik / W.mean())


def test_a_simplex():
    k = np.arange(40) % 3
    result = pb.fit(categorical, {"k": k, "K": 3}, weights=WEIGHTS, weight_kind="sampling")
    hits = np.eye(3)[k]
    scores = WEIGHTS[:, None] * (hits - np.average(hits, 0, WEIGHTS)) / WEIGHTS.sum()
    assert result.cov.to_numpy() == approx(scores.T @ scores)


def test_a_prior_adds_its_information_to_the_gradient_variance():
    result = pb.fit(d.norm, X, fixed={"scale": 1}, prior={"loc": d.norm(0, 0.5)}, cov="sandwich")
    assert result.stderr["loc"] == approx(math.sqrt(X.size * X.var() + 4) / (X.size + 4))


def extended(x, log_count, loc):
    return log_count - 0.5 * (x - loc) ** 2


def count_and_calibration(log_count, gain):
    return -math.exp(log_count) - 0.5 * ((gain - 1) / 0.2) ** 2


def test_an_extended_fit_with_a_constraint_term():
    declared = dict.fromkeys(["log_count", "loc", "gain"], pb.real())
    model = pb.likelihood(once=count_and_calibration, **declared)(extended)
    result = pb.fit(model, X, weights=W, weight_kind="sampling")
    mean = np.average(X, weights=W)
    assert result.params == approx({"log_count": math.log(W.sum()), "loc": mean, "gain": 1})
    errors = np.linalg.norm([W, W * (X - mean)], axis=1) / W.sum()
    assert list(result.stderr.values()) == approx([*errors, 0.2])


TIMES = np.random.default_rng(5).gamma(0.7, 2.0, 300)


@pytest.mark.parametrize(
    ("row", "once"),
    [
        (lambda x, a, n: -x / a + math.log(n), lambda a, n: -300 * math.log(a) - n),
        (lambda x, a, n: -x / a - (x - n) ** 2, lambda a: -300 * math.log(a)),
        (lambda x, a, n: x * a - (x - n) ** 2, lambda a: -150 * a**2),
        (lambda x, a, n: -x * math.exp(-a) - (x - n) ** 2, lambda a: -300 * a),
    ],
)
def test_a_normalisation_in_once_is_refused(row, once):
    model = pb.likelihood(once=once, a=pb.positive(), n=pb.positive())(row)
    with pytest.raises(pb.ProbadError, match="what the once term stands for in a,"):
        pb.fit(model, TIMES, cov="sandwich")


def test_a_normal_constraint_in_once_is_a_measurement():
    model = pb.likelihood(once=lambda m: -50 * (m - 1) ** 2, m=pb.real())
    result = pb.fit(model(lambda x, m: -0.5 * (x - m) ** 2), TIMES, cov="sandwich")
    assert result.stderr["m"] == approx(math.sqrt(300 * TIMES.var() + 100) / 400)


def test_a_poisson_process_has_uncentred_scores():
    def count(a, b):
        return -math.exp(a) * math.expm1(20 * b) / b

    model = pb.likelihood(once=count, a=pb.real(), b=pb.real(start=-0.5))(lambda x, a, b: a + b * x)
    plain, robust = (pb.fit(model, TIMES, cov=cov).cov.to_numpy() for cov in (None, "sandwich"))
    scores = np.vander(TIMES, 2, increasing=True)
    assert robust == approx(plain @ scores.T @ scores @ plain)
    pairs, clustered = scores[::2] + scores[1::2], pb.fit(model, TIMES, cluster=np.arange(300) // 2)
    assert clustered.cov.to_numpy() == approx(plain @ pairs.T @ pairs @ plain)
    assert clustered.scores().to_numpy() == approx(scores)
    assert clustered.pointwise_loglik().sum() + count(**clustered.params) == approx(
        clustered.loglik
    )


def test_a_count_may_be_the_sum_of_a_yield_and_a_remainder():
    @pb.likelihood(once=lambda n: -n, s=pb.positive(start=100), n=pb.positive(start=300))
    def row(x, s, n):
        return math.log(s * math.exp(-x) + (n - s) * math.exp(-x / 3) / 3)

    assert pb.fit(row, TIMES, cov="sandwich").stderr["n"] == approx(math.sqrt(300))


def test_a_constraint_on_a_yield_is_told_from_the_count():
    @pb.likelihood(
        once=lambda s, b: -s - b + 50 * math.log(b) - b / 2, s=pb.positive(), b=pb.positive()
    )
    def row(x, s, b):
        return math.log(s * math.exp(-x) + b * math.exp(-x / 3) / 3)

    plain, robust = (pb.fit(row, TIMES, cov=cov) for cov in (None, "sandwich"))
    # For rows that are linear in the yields, the scores' products are minus their Hessian.
    assert robust.cov.to_numpy() == approx(plain.cov.to_numpy())


def test_bind_scales_sampling_weights_to_a_mean_of_one():
    sampled = regression.bind(DATA, weights=1e6 * WEIGHTS, weight_kind="sampling")
    counted = regression.bind(DATA, weights=WEIGHTS / WEIGHTS[WEIGHTS > 0].mean())
    u = np.array([0.5, 1.0, 2.0])
    assert sampled(u) == approx(counted(u))
    assert sampled.value_and_grad(u)[1] == approx(counted.value_and_grad(u)[1])
    assert sampled.hvp(u, u) == approx(counted.hessian(u) @ u)


def test_refusals():
    whole = pb.model(loc=pb.real())(lambda x, loc: -((x - loc) ** 2).sum())
    for model, options, message in [
        (whole, {"cov": "sandwich"}, "has no rows"),
        (whole, {"weight_kind": "sampling"}, "has no rows"),
        (d.norm, {"cov": "robust"}, "cov must be 'hessian' or 'sandwich'"),
        (d.norm, {"weight_kind": "survey"}, "must be 'frequency' or 'sampling'"),
        (d.norm, {"weight_kind": "sampling", "cov": "hessian"}, "Hessian alone gives wrong"),
    ]:
        with pytest.raises(ValueError, match=message):
            pb.fit(model, X, **options)
    result = pb.fit(d.norm, X, weights=W, weight_kind="sampling")
    with pytest.raises(ValueError, match="no profile interval"):
        result.conf_int(method="profile")
    with pytest.raises(ValueError, match="no profile interval"):
        result.derived(lambda loc: loc, method="profile")


def test_a_result_says_that_it_has_sandwich_errors_and_that_its_profile_has_not(tmp_path):
    plain, robust = (pb.fit(d.norm, [1.0, 2.5, 3.0, 9.0], cov=cov) for cov in (None, "sandwich"))
    robust.save(tmp_path / "fit")
    assert "sandwich" not in repr(plain)
    assert "sandwich errors" in repr(robust) == repr(pb.load(tmp_path / "fit"))
    with pytest.warns(pb.ProbadWarning, match="ignores cov='sandwich'") as caught:
        ends = robust.conf_int("loc", method="profile")
    assert caught[0].filename == __file__
    np.testing.assert_allclose(ends, plain.conf_int("loc", method="profile"))
