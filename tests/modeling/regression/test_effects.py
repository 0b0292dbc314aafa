"""Random effects in formulas: their parameters, their joint density, and their rows."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import probad as pb
from probad import distributions as d
from probad.modeling.binding import bind
from probad.modeling.options import Options
from tests.modeling.regression.tables import table

DATA = table(60)
G, H, K = (pd.factorize(DATA[name], sort=True)[0] for name in "ghk")
X, Z = DATA.x.to_numpy(), DATA.z.to_numpy()


def bound(terms, data=DATA, **options):
    return bind(pb.regression("norm", f"y ~ {terms}"), data, Options.parse(**options))


def parameters(terms, data=DATA, **options):
    return bound(terms, data, **options).layout.parameters


def normal_effects(p, name):
    sd = p[f"{name}_sd"]
    cov = np.outer(sd, sd) * p.get(f"{name}_corr", 1.0)
    return stats.multivariate_normal(cov=cov).logpdf(p[name]).sum()


def assert_joint_density(model, by_hand, data=DATA, **options):
    """Compare the value, and the gradient along two directions, at a random point."""
    density, rng = model.bind(data, jacobian=False, **options), np.random.default_rng(0)
    u = density.unconstrain() + rng.uniform(-0.3, 0.3, density.dim)
    value, gradient = density.value_and_grad(u)
    assert_allclose(value, by_hand(density.constrain(u)), rtol=1e-11)
    for step in 1e-6 * rng.normal(size=(2, u.size)):
        ahead, behind = (by_hand(density.constrain(u + sign * step)) for sign in (1, -1))
        rounding = 4 * np.spacing(abs(value))  # of the difference
        assert_allclose(gradient @ step, (ahead - behind) / 2, rtol=1e-6, atol=rounding)
    assert pickle.loads(pickle.dumps(density))(u) == density(u)


def slopes(p):
    return p["loc_g"][G, 0] + p["loc_g"][G, 1] * X


PREDICTORS = {
    "(1 | g)": lambda p: p["loc_coef"][0] + p["loc_g"][G, 0],
    "0 + (1 | g)": lambda p: p["loc_g"][G, 0],
    "(0 + x | g) - 1": lambda p: p["loc_g"][G, 0] * X,
    "x + (x | g) + offset(z)": lambda p: p["loc_coef"] @ [X**0, X] + slopes(p) + Z,
    "0 + (x || g)": slopes,
    "0 + (1 | g) + (0 + x | g)": slopes,
    "0 + (1 + x | g) + (0 + log(z) | g)": lambda p: slopes(p) + p["loc_g"][G, 2] * np.log(Z),
    "0 + (0 + h | g)": lambda p: p["loc_g"][G, H],
    "0 + (h + center(x) | k)": lambda p: (p["loc_k"][K].T * [X**0, H, X - X.mean()]).sum(axis=0),
    "0 + k + (1|k) + (1|h)": lambda p: (
        p["loc_coef"] * (K + 1) + p["loc_k"][K, 0] + p["loc_h"][H, 0]
    ),
    "0 + (1 | g/h)": lambda p: p["loc_g"][G, 0] + p["loc_g_h"][2 * G + H, 0],
}


@pytest.mark.parametrize("terms", PREDICTORS)
def test_the_joint_density_of_each_kind_of_term(terms):
    def by_hand(p):
        rows = stats.norm.logpdf(DATA.y, PREDICTORS[terms](p), p["scale"]).sum()
        return rows + sum(normal_effects(p, name) for name in p if f"{name}_sd" in p)

    assert_joint_density(pb.regression("norm", f"y ~ {terms}"), by_hand)


def test_fixed_effects_coefficients_and_weights():
    def by_hand(p):
        rows = stats.norm.logpdf(DATA.y, 0.5 + slopes(p), p["scale"])
        return DATA.w @ rows + normal_effects(p, "loc_g")

    model, effects = pb.regression("norm", "y ~ (x | g)"), np.arange(6).reshape(3, 2) / 9
    for fixed in ({"loc_g": effects}, {"loc_g[b,x]": 1.0, "loc_g_corr[Intercept,x]": 0.5}):
        assert_joint_density(model, by_hand, fixed={"loc_coef": 0.5, **fixed}, weights="w")


@pytest.mark.slow
def test_effects_on_two_parameters_with_censoring_and_late_entry():
    data = DATA.assign(entry=DATA.time / 3)

    def by_hand(p):
        shape = np.exp(p["c_coef"][0] + p["c_h"][H, 0])
        scale = np.exp(p["scale_coef"] @ [X**0, X] + p["scale_g"][G, 0] + p["scale_h"][H, 0])
        own = stats.weibull_min(shape, scale=scale)
        rows = np.where(data.died, own.logpdf(data.time), own.logsf(data.time))
        effects = sum(normal_effects(p, name) for name in ("c_h", "scale_g", "scale_h"))
        return (rows - own.logsf(data.entry)).sum() + effects

    formula = "surv(time, died) ~ x + (1 | g) + (1 | h)"
    model = pb.regression("weibull_min", formula, c="~ (1 | h)", entry="entry")
    assert_joint_density(model, by_hand, data)


@pytest.mark.slow
def test_effects_in_a_wrapped_family():
    def by_hand(p):
        zero = special.expit(p["zero_p_coef"][0] + p["zero_p_h"][H, 0])
        counts = stats.poisson.pmf(DATA.inflated, np.exp(p["mu_coef"][0] + p["mu_g"][G, 0]))
        rows = np.log(zero * (DATA.inflated == 0) + (1 - zero) * counts).sum()
        return rows + normal_effects(p, "mu_g") + normal_effects(p, "zero_p_h")

    model = pb.regression(d.zero_inflated(d.poisson), "inflated ~ (1 | g)", zero_p="~ (1 | h)")
    assert_joint_density(model, by_hand)


def test_an_ordinal_model_keeps_the_intercept_of_its_effects():
    def by_hand(p):
        eta = p["eta_coef"] * X + p["eta_g"][G, 0] + p["eta_g"][G, 1] * X
        cuts, grade = np.r_[-np.inf, p["cuts"], np.inf], DATA.grade.to_numpy()
        masses = special.expit(cuts[grade + 1] - eta) - special.expit(cuts[grade] - eta)
        return np.log(masses).sum() + normal_effects(p, "eta_g")

    assert_joint_density(pb.regression(d.ordered_logit, "grade ~ x + (x | g)"), by_hand)


@pb.likelihood(
    rate=pb.positive(), tau=pb.positive(), u=pb.latent(d.norm(0, "tau"), shape="g.levels")
)
def counts(count, g, u, rate):
    return d.poisson.logpmf(count, rate * np.exp(u[g]))


def test_a_likelihood_with_latents_of_its_own():
    def by_hand(p):
        eta = p["rate_coef"][0] + p["rate_h"][H, 0] + p["rate_g"][G, 0] * X + p["u"][G]
        effects = normal_effects(p, "rate_h") + normal_effects(p, "rate_g")
        rows = stats.poisson.logpmf(DATA["count"], np.exp(eta)).sum()
        return rows + effects + stats.norm.logpdf(p["u"], 0, p["tau"]).sum()

    model = pb.regression(counts, "~ (1 | h) + (0 + x | g)", main="rate")
    assert_joint_density(model, by_hand)
    assert list(bind(model, DATA, Options.parse()).latents) == ["u", "rate_h", "rate_g"]
    with pytest.raises(ValueError, match="so the distribution of u cannot take it"):
        pb.regression(counts, "~ x", main="tau")


def test_names_shapes_and_labels():
    found = parameters("x + (1 | g/h/k) + (h || k) + (0 + x:z + z | k)")
    groups = [[f"loc_{g}", f"loc_{g}_sd"] for g in ("g", "g_h", "g_h_k", "k")]
    assert list(found) == ["loc_coef", *np.ravel(groups), "loc_k_corr", "scale"]
    assert found["loc_g"].entry_names() == [f"loc_g[{level},Intercept]" for level in "abc"]
    occurring = sorted(set(zip(DATA.g, DATA.h, DATA.k, strict=True)))
    assert found["loc_g_h_k"].labels[0].values == tuple(f"{g}:{h}:{k}" for g, h, k in occurring)
    assert found["loc_k_sd"].entry_labels() == ["Intercept", "h[T.v]", "z", "x:z"]
    assert found["loc_k_corr"].constraint.sizes == (1, 1, 2)
    assert parameters("(x || g)")["loc_g_corr"].is_fixed
    assert parameters("(1 | g:h) + (0 + x | h:g)")["loc_g_h"].value.shape == (6, 2)
    assert "loc_my_site" in parameters("(1 | `my site`)", DATA.rename(columns={"g": "my site"}))
    assert parameters("(1 | factor(k))")["loc_k"].value.shape == (4, 1)


def test_only_the_data_tells_whether_there_are_correlations():
    assert parameters("(0 + h | g)", fixed={"loc_g_corr": 0.5})["loc_g_corr"].value[0, 1] == 0.5
    for terms in ("(1 | g)", "(0 + x | g)"):
        with pytest.raises(ValueError, match="fixed names 'loc_g_corr', which is not among"):
            bound(terms, fixed={"loc_g_corr": 0.5})


@pytest.mark.parametrize("other_use", ["", " + I(site == site)"])
@pytest.mark.parametrize(
    ("labels", "levels"),
    [
        (np.array(["b", "a", "b", "c"]), ("a", "b", "c")),
        (pd.Categorical(["b", "a", "b", "c"], ["c", "unused", "a", "b"]), ("c", "a", "b")),
        (np.array([10, -2, 10, 9], np.int8), (-2, 9, 10)),
        ([3.0, 1e17, 3.0, -0.0], (0, 3, 10**17)),
        ([True, False, True, True], (False, True)),
    ],
)
def test_kinds_of_grouping_column(labels, levels, other_use):
    density = bound(f"(1 | site){other_use}", {"y": [1.0, 2, 4, 3], "site": labels})
    found = density.layout.parameters["loc_site"].labels[0].values
    assert (found, list(map(type, found))) == (levels, list(map(type, levels)))
    codes = density.regression.fitted_rows().effects["loc"]["loc_site"].codes
    assert [found[code] for code in codes] == list(labels)


def test_large_integers_stay_apart():
    data = {"y": [1.0, 2, 4], "site": np.array([2**63 + 1, 2**63, 2**63 + 1], np.uint64)}
    assert parameters("(1 | site)", data)["loc_site"].labels[0].values == (2**63, 2**63 + 1)


def test_missing_labels_follow_the_policy_and_omitted_levels_are_dropped():
    data = DATA.assign(g=DATA.g.where(DATA.index != 7), k=DATA.k.where(DATA.g != "a"))
    with pytest.raises(pb.DataError, match=r"'g' is missing.* row 7"):
        bound("(1 | g)", data)
    omitted, kept = bound("(x | g/k)", data, nan_policy="omit"), bound("(x | g/k)", data.dropna())
    assert omitted.layout.parameters["loc_g"].labels[0].values == ("b", "c")
    assert omitted.layout.entry_names() == kept.layout.entry_names()
    theta = kept.layout.start + np.isinf(kept.layout.lower) * np.sin(np.arange(kept.start.size))
    assert omitted.value(theta) == kept.value(theta)


def test_a_dot_leaves_out_the_groups_of_every_formula():
    model = pb.regression("norm", "y ~ . + (x | g)", scale="~ (1 | k)")
    layout = bind(model, DATA[["y", "x", "g", "k", "z"]], Options.parse()).layout
    assert layout.parameters["loc_coef"].entry_labels() == ["Intercept", "x", "z"]


def test_an_interaction_has_only_the_combinations_that_occur():
    count = 100_000
    a = np.random.default_rng(0).permutation(count)
    data, _ = {"y": np.sin(a), "a": a, "b": (7 * a) % count}, bound("(1 | g:h)")
    tracemalloc.start()
    try:
        effects = parameters("(1 | a:b)", data)["loc_a_b"]
        assert tracemalloc.get_traced_memory()[1] < 1000 * count
    finally:
        tracemalloc.stop()
    assert (effects.value.shape, effects.labels[0].values[2]) == ((count, 1), "2:14")


def test_starts_follow_the_units():
    plain = parameters("x + (x + h | g)")
    scaled = parameters("x + (x + h | g)", DATA.assign(y=1e3 * DATA.y + 1e7, x=1e-200 * X))
    assert_allclose(scaled["loc_g_sd"].value, plain["loc_g_sd"].value * [1e3, 1e203, 1e3], 1e-6)
    assert 0.3 < plain["loc_g_sd"].value[0] / plain["scale"].value < 1
    assert_array_equal(plain["loc_coef"].value, parameters("x")["loc_coef"].value)
    assert not plain["loc_g"].value.any()
    assert_array_equal(plain["loc_g_corr"].value, np.eye(3))
    model = pb.regression("poisson", "count ~ (year | g)")
    sd = bind(model, DATA.assign(year=2000 + K), Options.parse()).layout.parameters["mu_g_sd"]
    terms = np.vander(2000.0 + K, 2, increasing=True)
    assert_allclose(sd.value**2, 0.7**2 * len(K) * np.linalg.inv(terms.T @ terms).diagonal(), 1e-3)


def test_options_on_the_deviations():
    options = {"start": {"loc_g_sd[x]": 7.0}, "fixed": {"loc_g_sd[z]": 0}}
    sd = parameters("(x + z | g)", bounds={"loc_g_sd[Intercept]": (2, 3)}, **options)["loc_g_sd"]
    assert (2 < sd.value[0] < 3, *sd.value[1:], *sd.fixed_entries) == (True, 7, 0, 0, 0, 1)
    assert parameters("(1 | g)", fixed={"loc_g_sd": 0})["loc_g_sd"].value.tolist() == [0]


def test_new_rows_have_the_effects_apart_and_tell_unseen_levels():
    fitted = bound("z + (center(x) | g:k)").regression
    labels = fitted.state.effects["loc"]["loc_g_k"].levels.labels
    new = {
        "g": ["c", "q", "a", "q", "a"],
        "k": [2, 1, 9, 1, 1],
        "x": np.arange(5.0),
        "z": np.ones(5),
    }
    rows = fitted.new_rows(new)
    effects, seen = rows.effects["loc"]["loc_g_k"], [labels.index("c:2"), labels.index("a:1")]
    assert effects.codes.tolist() == [seen[0], -1, -1, -1, seen[1]]
    assert (effects.unseen, effects.unseen_codes.tolist()) == (("a:9", "q:1"), [-1, 1, 0, 1, -1])
    assert_allclose(effects.values, np.column_stack([np.ones(5), np.arange(5) - X.mean()]))
    assert rows.design("loc").shape == (5, 2)

    u = np.random.default_rng(0).normal(size=effects.shape)
    part = (effects.codes >= 0) * (u[effects.codes] * effects.values).sum(axis=1)
    assert_allclose(rows.effect_design("loc", "loc_g_k") @ u.ravel(), part)
    params = {"loc_coef": np.array([1.0, 2.0]), "loc_g_k": u, "loc_g_k_sd": 1.0, "scale": 1.0}
    assert list(rows.values(params)) == ["scale", "loc"]
    assert_allclose(rows.take(slice(1, None)).linear("loc", params), 3 + part[1:])
    assert fitted.without_effects().new_rows({"z": [2.0]}).linear("loc", params) == [5]
    assert fitted.covariates().keys() == {"z", "x", "g", "k"}
    with pytest.raises(pb.DataError, match="k had labels such as 1 in the fit, but has '2'"):
        fitted.new_rows(new | {"k": ["2"] * 5})
    with pytest.raises(pb.DataError, match="no column 'g'"):
        fitted.new_rows({"x": [1.0], "z": [1.0]})


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("(1 | g) + (x | g)", "the group g has the intercept twice"),
        ("(1 | g/h) + (1 | h:g)", "the group g:h has the intercept twice"),
        ("(x:z | g) + (0 + z:x || g)", "has z:x twice"),
        ("(offset(x) | g)", "has an offset"),
        ("((1 | h) | g)", "second bar"),
        ("(1 | g | h)", "second bar"),
        ("x * (1 | g)", "cannot be multiplied or subtracted"),
        ("(1 | g):(1 | h)", "cannot be multiplied or subtracted"),
        ("x - (1 | g)", "cannot be multiplied or subtracted"),
        ("(1 | g) - (1 | g)", "cannot be multiplied or subtracted"),
        ("2:(1 | g)", "the number 2"),
        ("1 | g", "needs brackets"),
        ("(1 | g", "not closed"),
        ("(| g)", "needs terms"),
        ("(1 |)", "needs terms"),
        ("(1 ||| g)", "needs terms"),
        ("(0 | g)", "has no terms"),
        ("(. | g)", "a dot"),
        ("(x^2 | g)", "For its square"),
        ("(1 | log(z))", r"has log\(z\), but must be a column"),
        ("(1 | g - h)", "must be a column"),
        ("(1 | g/g)", "names the column g twice"),
        ("(y | g)", "also among the terms"),
        ("(1 | y)", "also among the terms"),
        ("(1 | coef)", "named loc_coef, which is the name of the coefficients of loc"),
        ("(1 | g) + (1 | g_sd)", "named loc_g_sd, which is the name of the deviations"),
        ("(1 | g:h) + (1 | g_h)", "named loc_g_h"),
    ],
)
def test_bad_formulas(terms, message):
    with pytest.raises(ValueError, match=message):
        pb.regression("norm", f"y ~ {terms}")


def test_a_generated_name_must_not_be_one_of_the_likelihoods():
    def row(y, a, a_g):
        return -((y - a - a_g) ** 2)

    for declared, what in (({}, "an argument of row"), ({"a_g": pb.real()}, "a parameter")):
        with pytest.raises(ValueError, match=f"named a_g, which is {what} already"):
            pb.regression(pb.likelihood(a=pb.real(), **declared)(row), "~ (1 | g)", main="a")


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("(1 | one)", "The group one has only one level"),
        ("(1 | z)", "'z' has the value .* but levels are"),
        ("z + (1 | z)", "'z' has the value .* but levels are"),
        ("(1 | gg)", "names 'gg'"),
        ("(x - xx | g)", "names 'xx'"),
        ("(log(x) | g)", r"log\(x\) is nan"),
        ("(C(x):C(z) | g)", "The group goes after the bar"),
    ],
)
def test_bad_data(terms, message):
    with pytest.raises(pb.DataError, match=message):
        bound(terms, DATA.assign(one="a"))


def test_dask_is_refused():
    frame = pytest.importorskip("dask.dataframe").from_pandas(DATA, npartitions=2)
    with pytest.raises(pb.DataError, match="Dask collection, and random effects need"):
        bound("x + (1 | g)", frame)


def test_sampling_matches_the_marginal_posterior(tmp_path):
    """Only the correlation and the effects are free, so one quadrature gives the answer."""
    rng, sd, g = np.random.default_rng(3), np.array([1.0, 0.7]), np.repeat(np.arange(8), 6)
    u = sd * rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 8)
    design = np.column_stack([np.ones(48), rng.normal(size=48)])
    y = (design * u[g]).sum(axis=1) + rng.normal(0, 0.5, 48)
    grid, masses = np.linspace(-0.99, 0.99, 100), []
    for r in grid:
        cov = design @ (np.outer(sd, sd) * [[1, r], [r, 1]]) @ design.T * (g[:, None] == g)
        masses.append((1 - r**2) * stats.multivariate_normal.pdf(y, cov=cov + np.eye(48) / 4))
    mean = np.average(grid, weights=masses)

    posterior = pb.sample(
        pb.regression("norm", "y ~ 0 + (x | g)", scale=0.5),
        {"y": y, "x": design[:, 1], "g": g},
        fixed={"loc_g_sd": sd},
        prior={"loc_g_corr": d.lkj_cholesky(2.0)},
        seed=0,
    )
    summary = posterior.summary()
    assert list(summary.index[-2:]) == ["loc_g['7',x]", "loc_g_corr[Intercept,x]"]
    found = summary.iloc[-1]
    assert abs(found["mean"] - mean) < 4 * found["mcse_mean"]
    assert_allclose(found["sd"] ** 2, np.average((grid - mean) ** 2, weights=masses), rtol=0.15)
    posterior.save(tmp_path / "draws")
    assert str(pb.load(tmp_path / "draws")) == str(posterior)
    assert posterior.to_datatree()["posterior"]["loc_g"].dims[2:] == ("g", "loc_g_term")
