"""Fits of marginal likelihoods: singular covariances, extreme units, faults and coverage."""

import warnings

import numpy as np
import pytest
from scipy import optimize

import probad as pb
from probad import distributions as d
from probad.inference.search.maximizer import Maximizer
from probad.inference.search.quasi_newton import quasi_newton_search
from probad.modeling.binding import bind
from probad.modeling.latent.coordinates import MarginalObjective
from probad.modeling.latent.marginal import Marginal
from probad.modeling.options import Options
from tests.inference.marginal.models import autoregressive_counts, counts, grouped

SLOPES = pb.regression("norm", "y ~ x + (x | g)")


def quiet_fit(*args, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pb.ProbadWarning)
        return pb.fit(*args, **options)


def codes(result):
    return {problem.code: problem.parameters for problem in result.problems}


def errors_by_differences(value, point):
    steps = 1e-4 * np.eye(point.size)
    hessian = [
        [sum(s * t * value(point + s * a + t * b) for s in (1, -1) for t in (1, -1)) for a in steps]
        for b in steps
    ]
    return np.sqrt(np.diag(np.linalg.inv(np.array(hessian) / -4e-8)))


def closed_form(data, beta, factor, sigma, slopes="x"):
    """The log-likelihood of `SLOPES`, whose groups are of one size and in order."""
    y, *x = (data[name].to_numpy().reshape(data["g"].nunique(), -1) for name in "y" + slopes)
    terms = np.stack([np.ones_like(y), *x], axis=-1)
    cov = terms @ factor @ factor.T @ terms.mT + sigma**2 * np.eye(y.shape[1])
    residuals = (y - terms @ beta)[..., None]
    squares = (residuals * np.linalg.solve(cov, residuals)).sum()
    return -0.5 * (squares + np.linalg.slogdet(2 * np.pi * cov)[1].sum())


@pytest.mark.parametrize("sd", [(0.8, 0.5), (0.8, 0.0), (0.0, 0.0)])
@pytest.mark.parametrize("seed", range(3))
def test_the_maximum_is_that_of_the_closed_form(sd, seed):
    data = grouped(seed=seed, sd=sd)
    result = quiet_fit(SLOPES, data)

    def cost(w):
        return -closed_form(data, w[:2], np.array([[w[2], 0], w[3:5]]), w[5])

    best = optimize.minimize(cost, [0, 0, 1, 0.1, 1, 1], jac="3-point", tol=1e-7)
    assert result.converged
    assert result.loglik == pytest.approx(-best.fun, abs=1e-6)
    is_singular = abs(best.x[2] * best.x[4]) < 1e-6
    assert set(codes(result)) == ({"at_bound"} if is_singular else set())
    assert np.isfinite(result.stderr["loc_coef"]).all()


def test_a_correlation_of_one_is_named_and_the_other_errors_stand():
    data = grouped(seed=2, sd=(0.8, 0.0))
    with pytest.warns(pb.ProbadWarning, match=r"singular, with loc_g_corr\[Intercept,x\] = 1"):
        result = pb.fit(SLOPES, data)
    assert codes(result) == {"at_bound": ("loc_g_corr[Intercept,x]",)}
    assert result.params["loc_g_corr"][0, 1] == 1
    names = "loc_coef", "loc_g_sd", "scale"
    point = np.hstack([result.params[n] for n in names])

    def value(w):
        return closed_form(data, w[:2], w[2:4, None], w[4])

    errors = errors_by_differences(value, point)
    np.testing.assert_allclose(np.hstack([result.stderr[n] for n in names]), errors, rtol=1e-3)


@pytest.mark.parametrize(("sd", "seed"), [((0.0, 0.0), 3), ((0.0, 0.5), 1)])
def test_three_terms_of_rank_one_have_the_errors_of_the_closed_form(sd, seed):
    data = grouped(seed=seed, sd=sd).assign(z=np.random.default_rng(101).normal(size=180))
    result = quiet_fit(pb.regression("norm", "y ~ x + (x + z | g)"), data)
    assert set(codes(result)) == {"at_bound"}
    signs, names = result.params["loc_g_corr"][0], ("loc_coef", "loc_g_sd", "scale")
    assert (np.abs(signs) == 1).all()
    point = np.hstack([result.params[n] for n in names])

    def value(w):
        return closed_form(data, np.append(w[:2], 0), (signs * w[2:5])[:, None], w[5], "xz")

    assert result.loglik == pytest.approx(value(point), abs=1e-8)
    errors = np.hstack([result.stderr[n] for n in names])
    np.testing.assert_allclose(errors, errors_by_differences(value, point), rtol=1e-3)


def test_a_correlated_deviation_of_zero_leaves_the_model_without_it():
    data = grouped().assign(x=np.tile(np.arange(6) - 2.5, 30))
    data["y"] += np.sin(data.g) * data.x - data.groupby("g").y.transform("mean")
    result, smaller = (
        quiet_fit(SLOPES, data),
        pb.fit(pb.regression("norm", "y ~ x + (0 + x | g)"), data),
    )
    assert codes(result) == {"at_bound": ("loc_g_sd[Intercept]", "loc_g_corr[Intercept,x]")}
    assert result.params["loc_g_sd"][0] == 0
    assert result.loglik == pytest.approx(smaller.loglik, abs=1e-8)
    assert result.stderr["loc_g_sd"][1] == pytest.approx(smaller.stderr["loc_g_sd"][0], rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"method": "lbfgs"}, {"start": {"loc_g_sd": 1e-8}}])
@pytest.mark.parametrize("sd", [(0.8, 0.5), (0.8, 0.0)])
def test_a_search_that_stalls_at_a_singular_matrix_is_resumed(options, sd):
    data = grouped(seed=2 * (not sd[1]), sd=sd)
    result, plain = quiet_fit(SLOPES, data, **options), quiet_fit(SLOPES, data)
    assert codes(result) == codes(plain)
    np.testing.assert_allclose(result.summary().iloc[:, :2], plain.summary().iloc[:, :2], 1e-3)


@pb.model(sd=pb.positive(), sigma=pb.positive(), u=pb.latent(shape="y"))
def local_level(y, sd, sigma, u):
    total = pb.distributions.norm.logpdf(y[0], u[0], sigma)
    for t in range(1, len(u)):
        total += pb.distributions.norm.logpdf(u[t], u[t - 1], sd)
        total += pb.distributions.norm.logpdf(y[t], u[t], sigma)
    return total


@pytest.mark.slow
@pytest.mark.parametrize("row", [1, 2])
def test_a_random_walk_that_stands_still_leaves_the_other_error(row):
    y = np.random.default_rng(0).normal(size=(3, 200))[row]
    result = quiet_fit(local_level, {"y": y})
    assert codes(result) == {"at_bound": ("sd",)}
    assert result.params["sigma"] == pytest.approx(y.std(ddof=1), rel=1e-4)
    assert result.stderr["sigma"] == pytest.approx(y.std(ddof=1) / np.sqrt(2 * 199), rel=1e-3)


def test_a_declared_deviation_reaches_zero():
    result = quiet_fit(counts, {"k": np.tile([2, 3], 90), "herd": np.arange(180) // 6})
    assert codes(result) == {"at_bound": ("tau",)}
    assert result.params["tau"] == 0
    assert result.stderr["a"] == pytest.approx(450**-0.5, rel=1e-4)


@pytest.mark.parametrize(
    ("y_unit", "y_origin", "x_unit", "x_origin"),
    [(1e8, 0, 1e-7, 0), (1e-8, 0, 1e9, 0), (1, 1e7, 1, 0), (1, 0, 1, 2000)],
)
def test_units_and_origins_change_nothing(y_unit, y_origin, x_unit, x_origin):
    data = grouped()
    plain = pb.fit(SLOPES, data)
    moved = pb.fit(SLOPES, data.assign(y=data.y * y_unit + y_origin, x=data.x * x_unit + x_origin))
    assert moved.loglik + len(data) * np.log(y_unit) == pytest.approx(plain.loglik, abs=1e-5)
    for name in ("loc_coef", "loc_g_sd"):
        for ours, theirs in ((moved.params, plain.params), (moved.stderr, plain.stderr)):
            assert ours[name][1] * x_unit / y_unit == pytest.approx(theirs[name][1], rel=2e-4)


@pytest.mark.slow
def test_the_fast_search_lasts_from_a_start_in_the_wrong_units():
    u = pb.latent(pb.distributions.t(3, 0, "tau"), shape="g.levels")

    @pb.likelihood(a=pb.real(), tau=pb.positive(), sigma=pb.positive(), u=u)
    def heavy(y, g, a, u, sigma):
        return pb.distributions.norm.logpdf(y, a + u[g], sigma)

    def found(data):
        objective = MarginalObjective(Marginal(bind(heavy, data, Options.parse()), ["u"]), False)
        return quasi_newton_search(Maximizer(objective), objective.start, 2.0).x

    data = grouped()
    np.testing.assert_allclose(found(data.assign(y=1e6 * data.y)), 1e6 * found(data), rtol=1e-5)


def test_a_raw_polynomial_has_the_errors_of_a_centred_one():
    data, model = grouped(), pb.regression("poisson", "k ~ t + I(t**2) + (1 | g)")
    raw, centred = (pb.fit(model, data.assign(t=origin + 3 * data.x)) for origin in (2000, 0))
    assert raw.stderr["mu_coef"][2] == pytest.approx(centred.stderr["mu_coef"][2], rel=1e-3)


@pytest.mark.parametrize(
    ("family", "formula", "code", "names"),
    [
        ("norm", "y ~ x + (1 | row)", "not_identified", ("loc_row_sd[Intercept]", "scale")),
        ("poisson", "k ~ x + twice + (1 | g)", "not_identified", ("mu_coef[x]", "mu_coef[twice]")),
        ("bernoulli", "yes ~ x + sure + (1 | g)", "no_finite_mle", ("p_coef[sure]",)),
    ],
)
def test_faults_are_named(family, formula, code, names):
    data = grouped()
    data = data.assign(row=data.index, twice=2 * data.x, sure=1.0 * (data.yes & (data.h == 1)))
    result = quiet_fit(pb.regression(family, formula), data)
    assert codes(result) == {code: names}
    assert not result.converged


@pytest.mark.parametrize("start", [30, 36, 60])
def test_a_start_on_a_plateau_is_no_maximum(start):
    data = grouped().assign(sure=lambda table: 1.0 * (table.yes & (table.h == 1)))
    density = bind(pb.regression("bernoulli", "yes ~ x + sure + (1 | g)"), data, Options.parse())
    objective = MarginalObjective(Marginal(density, ["p_g"]), jacobian=False)
    assert quasi_newton_search(Maximizer(objective), np.array([0, 0, start, 0.7]), 2.0) is None


@pytest.mark.parametrize(
    ("origin", "options"), [(2000, {}), (1e4, {"weights": 1 + np.arange(180) % 3})]
)
def test_reml_keeps_its_digits_with_a_raw_polynomial(origin, options):
    data, model = grouped(), pb.regression("norm", "y ~ t + I(t**2) + (1 | g)")
    raw, centred = (
        pb.fit(model, data.assign(t=each + 3 * data.x), reml=True, **options)
        for each in (origin, 0)
    )
    assert raw.loglik == pytest.approx(centred.loglik, abs=1e-6)
    np.testing.assert_allclose(raw.summary().iloc[2:, :2], centred.summary().iloc[2:, :2], 1e-5)
    np.testing.assert_allclose(raw.latent["loc_g"], centred.latent["loc_g"], atol=1e-6)
    np.testing.assert_allclose(raw.predict(), centred.predict(), atol=1e-6)


def test_reml_names_collinear_columns_unless_one_is_fixed():
    data = grouped().assign(mix=lambda table: 0.3 * table.x + 0.1, t=lambda table: 1e5 + table.h)
    model = pb.regression("norm", "y ~ x + t + mix + (1 | g)")
    with pytest.raises(
        pb.DataError, match=r"loc_coef\[Intercept\], loc_coef\[x\], loc_coef\[mix\],"
    ):
        pb.fit(model, data, reml=True)
    result = pb.fit(model, data, reml=True, fixed={"loc_coef[x]": 0.2})
    smaller = pb.fit(pb.regression("norm", "y ~ h + mix + (1 | g)"), data, reml=True)
    assert result.loglik == pytest.approx(smaller.loglik, abs=1e-7)
    expected = smaller.params["loc_coef"][1:] - [0, 0.2 / 0.3]
    np.testing.assert_allclose(result.params["loc_coef"][2:], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("fixed", "message"),
    [({"loc_g_sd[x]": 0}, "a deviation fixed at 0"), ({"loc_g_corr": 1}, "a singular matrix")],
)
def test_effects_with_no_spread_cannot_be_drawn(fixed, message):
    with pytest.raises(ValueError, match=f"{message}, so loc_g has no density"):
        pb.sample(SLOPES, grouped(), fixed=fixed)


def test_reml_withholds_errors_that_rest_on_an_undetermined_variance():
    data = grouped(groups=6, size=4).assign(f=lambda table: table.g % 2)
    result = quiet_fit(pb.regression("norm", "y ~ f + (1 | f)"), data, reml=True)
    assert "not_identified" in codes(result)
    assert np.isnan(result.stderr["loc_coef"]).all()


def test_reml_without_latents_gives_the_unbiased_variance():
    data = grouped(groups=2)
    result = pb.fit(pb.regression("norm", "y ~ x"), data, reml=True)
    beta, (squares,), *_ = np.linalg.lstsq(np.c_[np.ones(12), data.x], data.y)
    assert result.params["scale"] ** 2 == pytest.approx(squares / 10, rel=1e-7)
    np.testing.assert_allclose(result.params["loc_coef"], beta, rtol=1e-9)


def test_a_prior_moves_the_mode_and_stays_out_of_loglik():
    data = grouped()[["k", "g"]].rename(columns={"g": "herd"})
    result = pb.fit(counts, data, prior={"a": pb.distributions.norm(2, 0.1)})
    assert result.loglik == pytest.approx(
        pb.fit(counts, data, fixed=result.params).loglik, abs=1e-8
    )
    prior = pb.distributions.norm.logpdf(result.params["a"], 2, 0.1)
    assert result.logp == pytest.approx(result.loglik + prior, abs=1e-8)
    assert 1.5 < result.params["a"] < 2


def test_a_state_with_no_variance_is_at_its_bound():
    result = quiet_fit(autoregressive_counts, {"y": np.random.default_rng(0).poisson(3, 80)})
    assert codes(result)["at_bound"] == ("sd",)
    assert result.params["sd"] < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("seed", [100, 103])
def test_the_persistence_of_a_state_with_no_variance_is_not_identified(seed):
    @pb.model(mu=pb.real(), phi=pb.interval(-1, 1), sigma=pb.positive(), h=pb.latent(shape="y"))
    def volatility(y, mu, phi, sigma, h):
        total = d.norm.logpdf(h[0], mu, sigma / np.sqrt(1 - phi * phi))
        for t in range(1, len(y)):
            total += d.norm.logpdf(h[t], mu + phi * (h[t - 1] - mu), sigma)
        return total + d.norm.logpdf(y, 0, np.exp(h / 2)).sum()

    result = quiet_fit(volatility, {"y": np.random.default_rng(seed).normal(0, 0.01, 300)})
    assert codes(result) == {"at_bound": ("sigma",), "not_identified": ("phi",)}
    assert result.stderr["mu"] == pytest.approx(np.sqrt(2 / 300), rel=1e-3)


@pytest.mark.slow
def test_a_negative_log_likelihood_is_named():
    @pb.likelihood(m=pb.real(), s=pb.positive())
    def negative(y, m, s):
        return -d.norm.logpdf(y, m, s)

    with pytest.raises(pb.DataError, match="not its negative"):
        pb.fit(pb.regression(negative, "~ (1 | g)", main="m"), grouped().eval("y = 500 + 30 * y"))


@pytest.mark.parametrize(
    ("family", "formula", "message"),
    [
        ("ordered_logit", "I(1 * (y > 0)) ~ x + (1 | g)", "ordinal response with reml=False"),
        ("norm", "y ~ (factor(g) | k)", "435 correlations, which 180 rows cannot"),
        ("norm", "y ~ diag(x | g)", r"write \(x \|\| g\)"),
        ("norm", "y ~ ar1(0 + x | g)", "structured covariance"),
    ],
)
def test_formulas_that_cannot_work_are_refused(family, formula, message):
    with pytest.raises(ValueError, match=message):
        pb.fit(pb.regression(family, formula), grouped(), reml=True)


def test_a_prediction_without_the_group_says_what_to_do():
    with pytest.raises(pb.DataError, match=r"no column 'g'.*latent=False"):
        pb.fit(pb.regression("norm", "y ~ x + (1 | g)"), grouped()).predict({"x": [1.0]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reml": True}, "has no formula"),
        ({"reml": ["tau"]}, "can have no bounds"),
        ({"reml": ["u"]}, "not among the parameters"),
        ({"bounds": {"u": (0, 1)}}, "takes no bounds"),
        ({"weights": np.ones(180), "weight_kind": "sampling"}, "no sampling weights"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        pb.fit(counts, grouped().rename(columns={"g": "herd"}), **options)


def test_a_gpu_and_dask_are_refused():
    import dask.dataframe

    data = grouped().rename(columns={"g": "herd"})
    with pytest.raises(pb.ProbadError, match="only on the CPU"):
        pb.fit(counts, data, device="cuda")
    with pytest.raises(pb.ProbadError, match=r"compute\(\)"):
        pb.fit(counts, dask.dataframe.from_pandas(data, npartitions=2))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "response", "main"), [("norm", "y", "loc"), ("poisson", "k", "mu")]
)
def test_intervals_cover_at_their_rate(family, response, main):
    model, covered = pb.regression(family, f"{response} ~ x + (1 | g)"), []
    for seed in range(1000, 1600):
        result = quiet_fit(model, grouped(groups=80, seed=seed, sd=(0.8, 0.0)))
        ends = result.conf_int([f"{main}_coef[x]", f"{main}_g_sd"])
        covered.append((ends["lower"] < [0.5, 0.8]) & (ends["upper"] > [0.5, 0.8]))
    rates = np.mean(covered, axis=0)
    assert np.abs(rates - 0.95).max() < 3 * np.sqrt(0.95 * 0.05 / 600)
