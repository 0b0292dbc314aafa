"""The marginal likelihood's value against dense algebra, and its gradient against differences."""

import math

import numpy as np
import pytest
from scipy import linalg, optimize, stats

import probad as pb
from probad import distributions as d
from probad.modeling.binding import bind
from probad.modeling.latent.coordinates import MarginalObjective
from probad.modeling.latent.inner_search import InnerFailure
from probad.modeling.latent.marginal import Marginal
from probad.modeling.options import Options
from probad.sparse import pattern
from tests.inference.marginal.models import autoregressive_counts, counts, grouped

DATA = grouped(groups=9, size=5).assign(herd=lambda table: table.g, w=np.arange(45) % 3)
DATA["grade"] = np.digitize(DATA.y, [-0.3, 0.8])


@pb.likelihood(
    beta=pb.real(shape=2),
    df=pb.interval(2, None, start=5),
    centre=pb.real(),
    spread=pb.positive(shape=2),
    u=pb.latent(d.t("df", 0, 0.8), shape="g.levels"),
    v=pb.latent(d.norm("centre", "spread"), shape=("h.levels", 2)),
)
def crossed_by_hand(y, x, g, h, beta, u, v):
    return -math.cosh(y - u[g] - beta[0] * v[h, 0] - x * (beta[1] + v[h, 1]))


@pb.model(pull=pb.positive(), level=pb.real(), u=pb.latent(shape="y"))
def linked_if_high(y, pull, level, u):
    total = 0.0
    for t in range(len(u)):
        total -= 0.5 * (u[t] - y[t]) ** 2
        if u[t] > level + 2:  # never near the start
            total -= pull * (u[t] - level - 2) ** 4 * (1 + math.tanh(u[(3 * t + 1) % len(u)]))
    return total


@pb.model(rate=pb.real(), u=pb.latent(shape="y"))
def random_walk_by_innovations(y, rate, u):
    return -0.5 * (u * u).sum() - 0.5 * ((y - rate - np.cumsum(u)) ** 2).sum()


@pb.likelihood(a=pb.real(), tau=pb.positive(), u=pb.latent(d.norm(0, "tau"), shape="g.levels"))
def with_kinks(y, g, a, u):
    return -abs(y - a - u[g])


def marginal_of(model, data, restricted=(), **options):
    density = bind(model, data, Options.parse(**options))
    return Marginal(density, (*density.latents, *restricted))


def by_dense_algebra(marginal, theta):
    """Laplace's formula on the joint density as declared, with its dense Hessian."""
    joint, own = marginal.density, marginal.integrand.latent_entries
    point = joint.layout.start.copy()
    point[marginal.integrand.outer_entries] = theta

    def negated(u):
        point[own] = u
        value, gradient, hessian = joint.hessian(point)
        return -value, -gradient[own], -hessian[np.ix_(own, own)]

    options = {"jac": True, "hess": lambda u: negated(u)[2], "method": "trust-exact"}
    u = optimize.minimize(lambda u: negated(u)[:2], point[own], **options).x
    for _ in range(3):
        u = u - linalg.solve(*negated(u)[:0:-1])
    value, _, precision = negated(u)
    return -value - 0.5 * np.linalg.slogdet(precision / math.tau)[1]


CASES = {
    "declared": (counts, DATA, {}),
    "weights and a fixed entry": (counts, DATA, {"weights": "w", "fixed": {"u[0]": 0.3}}),
    "autoregression": (autoregressive_counts, {"y": DATA.k.to_numpy()}, {}),
    "crossed by hand": (crossed_by_hand, DATA, {}),
    "branch": (linked_if_high, {"y": 3 + np.cos(np.arange(12))}, {}),
    "slopes and crossed": (pb.regression("poisson", "k ~ x + (x | g) + (1 | h)"), DATA, {}),
    "REML": (pb.regression("poisson", "k ~ x + C(w) + (1 | g)"), DATA, {"restricted": ["mu_coef"]}),
    "two predictors": (pb.regression("norm", "y ~ x + (1 | g)", scale="~ x + (1 | g)"), DATA, {}),
    "array parameter": (pb.regression("ordered_logit", "grade ~ x + (1 | g)"), DATA, {}),
}


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient(name):
    model, data, options = CASES[name]
    marginal = marginal_of(model, data, **options)
    objective = MarginalObjective(marginal, jacobian=False)
    x = objective.start + 0.2 * np.cos(np.arange(objective.start.size))
    value, gradient = objective.gradient(x)
    assert value == pytest.approx(by_dense_algebra(marginal, objective.theta(x)), abs=1e-8)
    steps = 1e-4 * np.eye(x.size)
    differences = [(objective.value(x + h) - objective.value(x - h)) / 2e-4 for h in steps]
    np.testing.assert_allclose(gradient, differences, rtol=2e-6, atol=2e-5)


def test_a_start_that_hides_entries_does_not_hide_the_band():
    marginal = marginal_of(autoregressive_counts, {"y": DATA.k.to_numpy()})
    assert marginal.layout.values(marginal.start)["phi"] == 0
    assert marginal.integrand.structure.pattern.count == 3 * 45 - 2


def test_a_branch_widens_the_pattern():
    marginal = marginal_of(*CASES["branch"][:2])
    assert marginal.integrand.structure.pattern.count == 12
    marginal.value(marginal.start)
    assert marginal.integrand.structure.pattern.count > 24


def test_a_full_hessian_is_exact_if_small_and_refused_if_large(monkeypatch):
    y, steps = DATA.y.to_numpy(), np.arange(1, 46)
    exact = stats.multivariate_normal.logpdf(
        y - 0.3, cov=np.eye(45) + np.minimum.outer(steps, steps)
    )
    value = marginal_of(random_walk_by_innovations, {"y": y}).value(np.array([0.3]))
    assert value == pytest.approx(exact + 45 * math.log(math.tau), abs=1e-9)
    monkeypatch.setattr(pattern, "memory_size", lambda: 16e9)
    with pytest.raises(
        pb.ProbadError, match=r"about 1e\+10 nonzero entries.*make the states latent"
    ):
        pb.fit(random_walk_by_innovations, {"y": np.zeros(100_000)})


@pytest.mark.parametrize("scale", [0.7, 0.9, 1.0, 1.3])
def test_a_pivot_that_is_only_rounding_is_no_curvature(scale):
    data = DATA.assign(mix=0.3 * DATA.x + 0.1)
    model = pb.regression("norm", "y ~ x + mix + (1 | g)")
    marginal = marginal_of(model, data, ["loc_coef"], prior={"loc_coef[x]": d.norm(0, 1e30)})
    assert marginal.mode(np.array([0.7, scale])) is InnerFailure.NO_CURVATURE


def test_a_family_with_a_kink_is_refused():
    with pytest.raises(pb.ProbadError, match=r"loc_g cannot be integrated out.*kink in loc"):
        pb.fit(pb.regression("laplace", "y ~ x + (1 | g)"), DATA)


def test_a_mode_at_a_kink_is_explained():
    with pytest.raises(pb.DataError, match=r"No mode of the latent u .*not one at a kink"):
        pb.fit(with_kinks, DATA, fixed={"tau": 3})


@pytest.mark.slow
def test_a_failed_inner_search_in_the_way_is_explained():
    @pb.model(a=pb.real(), u=pb.latent(shape=2))
    def improper_from_one(a, u):
        return -((a - 3) ** 2) - (u[0] ** 2 + u[1] ** 2 if a < 1 else 0.0)

    with pytest.warns(pb.ProbadWarning, match=r"had to avoid a = 1.*no strict maximum in them"):
        result = pb.fit(improper_from_one)
    assert [each.code for each in result.problems] == ["not_converged"]
    assert np.isnan(result.stderr["a"])


@pytest.mark.parametrize(
    ("distribution", "error", "message"),
    [
        (d.norm, TypeError, "must be frozen"),
        (d.poisson("tau"), ValueError, "is continuous"),
        (d.gamma(2, scale="tau"), ValueError, "does not cover the real line"),
        (d.norm(0, "tua"), ValueError, "Did you mean 'tau'"),
        (d.norm([0, 1, 2], "tau"), ValueError, r"does not broadcast to the shape \(9,\)"),
        (lambda tau: -tau, ValueError, "does not take u"),
    ],
)
def test_a_bad_distribution_is_refused(distribution, error, message):
    with pytest.raises(error, match=message):
        u = pb.latent(distribution, shape="herd.levels")
        pb.likelihood(a=pb.real(), tau=pb.positive(), u=u)(counts.__wrapped__).bind(DATA)


def test_the_joint_density_includes_a_vector_distribution():
    u = pb.latent(d.multivariate_normal("mean", cholesky="L"), shape=(3, 2))
    model = pb.model(mean=pb.real(shape=2), L=pb.cholesky_corr(2), u=u)(lambda u: -u.sum())
    joint = model.bind(jacobian=False)
    point = np.cos(np.arange(joint.dim))
    at = joint.constrain(point)
    expected = stats.multivariate_normal.logpdf(at["u"], at["mean"], at["L"] @ at["L"].T).sum()
    assert joint(point) == pytest.approx(expected - at["u"].sum(), rel=1e-13)


def test_a_distribution_by_name_has_no_methods():
    with pytest.raises(AttributeError, match=r"only for probad\.latent"):
        d.norm(0, "tau").logpdf(1.0)
