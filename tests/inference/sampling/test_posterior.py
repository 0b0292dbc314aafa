import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import probad as pb
from probad.inference.problems import Problem
from probad.inference.sampling import datatree
from probad.mcmc import convergence

RANDOM = np.random.default_rng(0)
DATA = {"y": RANDOM.normal(size=7), "x": RANDOM.normal(size=7)}
THETA = RANDOM.normal([0, 1, 5], 0.3, size=(2, 50, 3))
STATS = {"diverging": np.arange(100).reshape(2, 50) % 40 == 0, "lp": -THETA[..., 0]}


@pb.likelihood(beta=pb.real(shape=2), sigma=pb.positive(), shift=pb.real())
def line(y, x, beta, sigma, shift):
    return pb.distributions.norm.logpdf(y, shift + beta[0] + beta[1] * x, sigma)


def posterior_of(problems=(), **options):
    density = line.bind(DATA, fixed={"shift": 2.0}, **options)._density
    return pb.Posterior(THETA, STATS, problems, density)


@pytest.fixture(scope="module")
def posterior():
    return posterior_of()


def test_draws_by_name(posterior):
    assert list(dict(posterior)) == ["beta", "sigma", "shift"]
    assert_array_equal(posterior["beta"], THETA[..., :2], strict=True)
    assert_array_equal(posterior["sigma"], THETA[..., 2], strict=True)
    assert_array_equal(posterior["shift"], np.full((2, 50), 2.0), strict=True)
    with pytest.raises(KeyError, match="Did you mean 'sigma'"):
        posterior["sgima"]
    with pytest.raises(ValueError, match="read-only"):
        posterior["sigma"][0] = 0


def test_summary_and_dataframe(posterior):
    frame, summary = posterior.to_dataframe(), posterior.summary()
    assert list(frame) == list(summary.index) == ["beta[0]", "beta[1]", "sigma"]
    assert frame.loc[(1, 3), "beta[1]"] == THETA[1, 3, 1]
    described = frame.describe([0.025, 0.5, 0.975]).T.rename(columns={"std": "sd"})
    plain = ["mean", "sd", "2.5%", "50%", "97.5%"]
    assert list(summary) == [*plain, "mcse_mean", "ess_bulk", "ess_tail", "r_hat"]
    assert_allclose(summary[plain], described[plain], rtol=1e-12)
    assert summary.loc["sigma", "r_hat"] == pytest.approx(convergence.mixing(THETA[..., 2]).r_hat)


def test_derived_is_plain_python_for_each_draw(posterior):
    def predictions(beta, *, shift, at=(1.0, 3.0)):
        beta += 1  # on a copy
        return [shift + beta[1] * x for x in at]

    assert_allclose(posterior.derived(predictions), 2 + (THETA[..., 1:2] + 1) * [1, 3])
    assert_array_equal(posterior.derived(lambda sigma: sigma > 5), THETA[..., 2] > 5, strict=True)
    with pytest.raises(ValueError, match=r"'Sigma'.*Did you mean 'sigma'"):
        posterior.derived(lambda Sigma: Sigma)
    with pytest.raises(ValueError, match=r"shape .* at first"):
        posterior.derived(lambda sigma: np.zeros(int(sigma)))
    with pytest.raises(TypeError, match="must return numbers, not None"):
        posterior.derived(lambda sigma: None)


def test_datatree_has_the_groups_of_arviz():
    weights = np.array([1, 2, 0, 1, 1, 1, 3])
    tree = posterior_of(weights=weights).to_datatree()
    assert set(tree) == {"posterior", "sample_stats", "log_likelihood", "observed_data"}
    assert tree["posterior"]["beta"].dims == ("chain", "draw", "beta_dim_0")
    assert_array_equal(tree["sample_stats"]["diverging"], STATS["diverging"])
    assert_array_equal(tree["observed_data"]["x"], np.repeat(DATA["x"], weights))
    mean = 2 + THETA[..., :1] + THETA[..., 1:2] * DATA["x"]
    expected = stats.norm.logpdf(DATA["y"], mean, THETA[..., 2:]).repeat(weights, axis=-1)
    assert_allclose(tree["log_likelihood"]["y"], expected, rtol=1e-12)


def test_fractional_frequencies_have_no_pointwise_values():
    posterior = posterior_of(weights=np.full(7, 0.5))
    with pytest.warns(pb.ProbadWarning, match="not whole numbers"):
        assert "log_likelihood" not in posterior.to_datatree()
    with pytest.raises(pb.ProbadError, match="not whole numbers"):
        posterior.to_datatree(log_likelihood=True)


EVENTS = np.random.default_rng(1).exponential(0.5, 80)


def exponential_row(t, rate):
    return np.log(rate) - rate * t


def with_once(row, once, fixed=None):
    """Draws around the estimates of a model of `EVENTS`, whose parameters are `rate` and `size`."""
    model = pb.likelihood(once=once, rate=pb.positive(), size=pb.positive())(row)
    density = model.bind(EVENTS, fixed=fixed)._density
    centre = [{"rate": 1 / EVENTS.mean(), "size": 80}[name] for name in density.layout.positions]
    theta = centre * np.random.default_rng(2).normal(1, 0.1, (2, 20, len(centre)))
    return pb.Posterior(theta, {}, (), density)


def normalisation(rate, size):
    return 80 * np.log(rate) - (size - 80) ** 2


@pytest.mark.parametrize(
    ("row", "once", "fixed"),
    [
        (lambda t, rate: -rate * t, normalisation, None),
        (lambda t, rate: -rate * t, normalisation, {"rate": 2.0}),
        (lambda t, rate, size: np.log(size * rate) - rate * t, lambda size: -size, None),
        (  # a constrained background beside a known signal
            lambda t, rate, size: np.log(size * rate * np.exp(-rate * t) + 5 * np.exp(-t)),
            lambda size: -size - 0.5 * (size - 80) ** 2,
            None,
        ),
    ],
)
def test_rows_that_a_once_term_normalises_have_no_pointwise_values(row, once, fixed):
    posterior = with_once(row, once, fixed)
    with pytest.warns(pb.ProbadWarning, match="once term"):
        assert set(posterior.to_datatree()) == {"posterior", "observed_data"}
    with pytest.raises(pb.ProbadError, match="normalising constant"):
        posterior.to_datatree(log_likelihood=True)


@pytest.mark.parametrize(
    "once",
    [lambda size: 80 * np.log(size) - size, lambda rate, size: -((rate - 2) ** 2) - size],
)
def test_a_constraint_in_a_once_term_leaves_the_pointwise_values(once):
    posterior = with_once(exponential_row, once)
    expected = stats.expon.logpdf(EVENTS, scale=1 / posterior["rate"][..., None])
    assert_allclose(posterior.to_datatree()["log_likelihood"]["t"], expected, rtol=1e-9)


def test_a_huge_log_likelihood_must_be_asked_for(posterior, monkeypatch):
    monkeypatch.setattr(datatree, "_MAX_DEFAULT_BYTES", 1000)
    with pytest.warns(pb.ProbadWarning, match="log_likelihood=True"):
        assert "log_likelihood" not in posterior.to_datatree()
    assert "log_likelihood" not in posterior.to_datatree(log_likelihood=False)
    assert "log_likelihood" in posterior.to_datatree(log_likelihood=True)


def test_a_whole_model_with_constants_and_an_awkward_name():
    @pb.model(draw=pb.real(shape=45), L=pb.cholesky_corr(2))
    def match(goals, pair, draw, L):
        return 0.0

    density = match.bind({"goals": [1, 2], "pair": ([1.0], [2.0, 3.0])})._density
    posterior = pb.Posterior(RANDOM.normal(size=(1, 8, 49)), {}, (), density)
    assert list(posterior.summary().index[-3:]) == ["draw[44]", "L[1,0]", "L[1,1]"]
    assert "... 37 more" in repr(posterior)
    tree = posterior.to_datatree()
    assert {name: list(tree[name].data_vars) for name in tree} == {
        "posterior": ["draw_", "L"],
        "observed_data": ["goals", "pair_0", "pair_1"],
    }
    with pytest.raises(pb.ProbadError, match="no rows"):
        posterior.to_datatree(log_likelihood=True)


def test_a_missing_dependency_is_named(posterior, monkeypatch):
    monkeypatch.setitem(sys.modules, "xarray", None)
    with pytest.raises(ImportError, match="pip install xarray"):
        posterior.to_datatree()


def test_it_prints_as_text_and_as_escaped_html():
    posterior = posterior_of([Problem("low_ess", ("sigma",), "ESS < 400 <b>")])
    lines = repr(posterior).splitlines()
    assert lines[:2] == ["Posterior of line: 50 draws in each of 2 chains", "3 divergences"]
    sigma = THETA[..., 2]
    assert lines[2].startswith("fixed: ")
    assert lines[7].split()[:3] == ["sigma", f"{sigma.mean():.3f}", f"{sigma.std(ddof=1):.3f}"]
    assert lines[-1] == "low_ess: ESS < 400 <b>"
    assert "ESS &lt; 400 &lt;b&gt;" in posterior._repr_html_()
