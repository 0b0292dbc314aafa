"""Predictions against R, statsmodels, and the delta method on SciPy's formulas."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.tools.numdiff import approx_fprime

import probad as pb
from probad import distributions as d
from tests.cuda.conftest import _ir_of_every_kernel, simulated_driver  # noqa: F401
from tests.cuda.models import Foreign
from tests.modeling.regression.tables import reference, table

DATA = table()
NEW = table(6, seed=1).set_axis(list("abcdef"))[["x", "z", "g", "h", "trials"]]
COUNTS = pb.regression(d.poisson, "count ~ x + g + offset(log(z))")
Z = stats.norm.ppf(0.975)


def assert_delta_method(table, result, quantity):
    """Check predictions against differences of a function of the free entries."""
    theta = np.hstack([result.params[name] for name in result.stderr])
    jacobian = approx_fprime(theta, quantity, centered=True)
    assert_allclose(table.estimate, quantity(theta), rtol=1e-9)
    assert_allclose(table.stderr, np.diag(jacobian @ result.cov.values @ jacobian.T) ** 0.5, 1e-6)


def chance_of(k):
    return lambda eta, cuts, k=k: d.ordered_logit.pmf(k, eta, cuts)


def median(c, scale):
    return d.weibull_min.ppf(0.5, c, 0.0, scale)


@pytest.mark.parametrize(
    ("name", "family", "others", "quantities"),
    [
        ("fatalities", d.nbinom_mean, {}, {"mean": "mean", "link": lambda mu: np.log(mu)}),
        ("reading", d.beta_mean, {"phi": "~ dyslexia + iq"}, {"mean": "mean"}),
        (
            "housing",
            d.ordered_logit,
            {},
            {f"chance_{s}": chance_of(k) for k, s in enumerate(["Low", "Medium", "High"])},
        ),
        ("retinopathy", d.weibull_min, {}, {"median": median}),
    ],
)
def test_rs_predictions_and_likelihood_ratios(name, family, others, quantities):
    expected, data = reference(name)
    test, weights = expected["likelihood_ratio"], expected.get("weights")
    model, smaller = (
        pb.regression(family, expected["formula"] + less, **others)
        for less in ("", f" - {test['dropped']}")
    )
    new = pd.DataFrame(expected["predictions"]["rows"])
    new = new.astype({"year": str}) if "year" in new else new
    for cluster in dict.fromkeys([expected.get("cluster"), None]):
        result = pb.fit(model, data, weights=weights, cluster=cluster)
        for key, what in quantities.items():
            found, rows = result.predict(new, what), pd.DataFrame(expected["predictions"][key])
            assert_allclose((found.estimate - rows.estimate) / rows.stderr, 0, atol=1e-3)
            assert_allclose(found.stderr, rows.cluster_stderr if cluster else rows.stderr, 1e-3)
    found = pb.lr_test(pb.fit(smaller, data, weights=weights), result)
    assert_allclose(found, [test["statistic"], test["df"], test["p_value"]], rtol=1e-6)


def test_statsmodels_poisson_with_an_offset_and_clusters():
    result = pb.fit(COUNTS, DATA, cluster="trials")
    options = {"groups": DATA.trials, "use_correction": False}
    model = smf.glm("count ~ x + g", DATA, family=sm.families.Poisson(), exposure=DATA.z)
    other = model.fit(tol=1e-12, cov_type="cluster", cov_kwds=options)
    for data, rows in ((None, DATA), (NEW, NEW)):
        expected = other.get_prediction(rows, exposure=rows.z).summary_frame(alpha=0.1)
        for what in ("mean", "mu"):
            found = result.predict(data, what, level=0.9, latent=False)
            assert list(found) == ["estimate", "stderr", "lower", "upper"]
            assert found.index.equals(rows.index)
            assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("link", ["Logit", "Probit"])
def test_statsmodels_binary_even_where_the_chance_rounds_to_1(link):
    result = pb.fit(pb.regression(d.bernoulli, "yes ~ x + g", links={"p": link.lower()}), DATA)
    family = sm.families.Binomial(getattr(sm.families.links, link)())
    other = smf.glm("I(1 * yes) ~ x + g", DATA, family=family).fit(method="newton", tol=1e-12)
    expected = other.get_prediction(NEW).summary_frame()
    assert_allclose(result.predict(NEW, link=link.lower()), expected, rtol=1e-6)
    far = pd.DataFrame({"x": [(38.0 if link == "Logit" else 8.5) / other.params.x], "g": "a"})
    eta = other.get_prediction(far).linpred.conf_int()[0, 0]
    found = result.predict(far).iloc[0]
    assert found.estimate == 1
    assert_allclose(1 - found.lower, family.link.inverse(-eta), rtol=1e-2)


def test_a_binomial_mean_is_within_each_rows_trials_and_its_p_needs_none():
    result = pb.fit(pb.regression("binom", "successes ~ x + g", n="trials"), DATA)
    chance = result.predict(NEW[["x", "g"]], "p")
    assert_allclose(result.predict(NEW), chance.mul(NEW.trials, axis=0))
    assert_allclose(result.predict(NEW, lambda n, p: n * p).stderr, chance.stderr * NEW.trials)


def test_a_hurdles_mean_allows_for_truncation():
    result = pb.fit(pb.regression(d.hurdle(d.poisson), "count ~ x", zero_p="~ z"), DATA)
    x, z = NEW.x.values, NEW.z.values

    def mean(t):
        mu = np.exp(t[0] + t[1] * x)
        return special.expit(-t[2] - t[3] * z) * mu / -np.expm1(-mu)

    found = result.predict(NEW)
    assert_delta_method(found, result, mean)
    assert_allclose(found.upper, found.estimate * np.exp(Z * found.stderr / found.estimate))
    assert_allclose(result.predict({"z": z}, "zero_p").lower, result.predict(NEW, "zero_p").lower)


@pytest.mark.slow
def test_the_mean_is_conditional_on_a_point_of_entry_if_the_rows_have_one():
    model = pb.regression(d.weibull_min, "surv(time, died) ~ x", entry="entered")
    result = pb.fit(model, DATA.assign(entered=DATA.time * DATA.w / 4))

    def mean(t, entry):
        c, scale = t[0], np.exp(t[1] + t[2] * NEW.x.values)
        hazard = (entry / scale) ** c
        return (
            scale * special.gamma(1 + 1 / c) * special.gammaincc(1 + 1 / c, hazard) * np.exp(hazard)
        )

    entry = np.array([0, 0.1, 1, 2, 5, 20])
    found = result.predict(NEW.assign(entered=entry))
    assert_delta_method(found, result, lambda t: mean(t, entry))
    assert (found.lower > entry).all()
    assert_delta_method(result.predict(NEW), result, lambda t: mean(t, 0.0))


def test_an_ordinal_mean_is_that_of_the_codes():
    result = pb.fit(pb.regression(d.ordered_logit, "grade ~ x"), DATA)
    found, x = result.predict(NEW), NEW.x.values[:, None]
    assert_delta_method(found, result, lambda t: special.expit(t[0] * x - t[1:]).sum(axis=1))
    assert_allclose(
        special.logit(found[["lower", "upper"]] / 3).mean(axis=1), special.logit(found.estimate / 3)
    )


def test_intervals_for_the_mean_cover_at_their_rate():
    rng, data, count = np.random.default_rng(0), DATA[:150], 400
    model, new = pb.regression(d.nbinom_mean, "k ~ x + offset(log(z))"), NEW[:3]
    true, covered = new.z * np.exp(1 + 0.5 * new.x), 0
    for k in d.nbinom_mean.rvs(
        data.z * np.exp(1 + 0.5 * data.x), 0.5, size=(count, 150), random_state=rng
    ):
        found = pb.fit(model, {"k": k, "x": data.x.values, "z": data.z.values}).predict(new)
        covered += (found.lower < true) & (true < found.upper)
    assert_allclose(covered / count, 0.95, atol=3 * np.sqrt(0.95 * 0.05 / count))


@pb.likelihood(level=pb.real(shape="g.levels"), centre=pb.real(), width=pb.positive())
def by_level(y, g, level, centre, width):
    return d.norm.logpdf(y, centre + level[g], width)


def fitted_value(g, level, centre):
    return centre + level[g]


def test_a_likelihood_with_a_formula_takes_new_labels_as_it_did_in_the_fit():
    result = pb.fit(pb.regression(by_level, "~ 0 + x", main="centre"), DATA)
    other, new = smf.ols("y ~ x + g", DATA).fit(), NEW.assign(g=list("cbccbc"))
    for data, rows in ((None, DATA), (new, new)):
        found, expected = result.predict(data, fitted_value), other.get_prediction(rows)
        assert_allclose(found.estimate, expected.predicted_mean, rtol=1e-6)
        assert_allclose(found.stderr, expected.se_mean * np.sqrt(396 / 400), rtol=1e-6)
    assert_allclose(result.predict(new, "width").iloc[0, 2:], result.conf_int("width").iloc[0])
    with pytest.raises(pb.DataError, match="unknown level 'q' in 1 row, row 1"):
        result.predict(new.assign(g=list("cqccbc")), fitted_value)
    for call, message in [
        (result.predict, "has no mean.*centre"),
        (result.residuals, "no quantile residuals"),
        (result.plot, "no quantile residuals"),
        (result.simulate, "no way to simulate"),
    ]:
        with pytest.raises(pb.ProbadError, match=message):
            call()


def test_a_plain_fit_agrees_with_derived():
    result = pb.fit(d.norm, DATA.y)
    assert_allclose(result.predict().iloc[-1], result.derived(lambda loc: loc))
    found = result.predict([0.5, 40.0], lambda t, loc, scale: d.norm.sf(t, loc, scale), link="log")
    expected = result.derived(
        lambda loc, scale: d.norm.sf(np.array([0.5, 40.0]), loc, scale), link="log"
    )
    assert 0 < found.stderr[1] < 1e-170
    assert_allclose(found, expected)


def test_a_single_value_stands_for_every_row():
    result = pb.fit(COUNTS, DATA)
    new = {"g": "a", "z": 2, "x": pd.Series([0.0, 1.0], ["p", "q"])}
    assert result.predict(new).equals(result.predict(pd.DataFrame(new)))
    assert len(result.predict(new | {"x": 0.5})) == 1
    with pytest.raises(pb.DataError, match="none is complete: 'z' in 2"):
        result.predict(new | {"z": np.nan})


def test_missing_values_and_omitted_rows():
    data = DATA.set_axis(DATA.index[::-1] // 2).assign(x=DATA.x.mask(DATA.index == 3).values)
    result = pb.fit(COUNTS, data, nan_policy="omit")
    fitted, again = result.predict(), result.predict(data)
    assert fitted.index.equals(data.dropna().index) and again.index.equals(data.index)
    assert result.residuals().index.equals(fitted.index)
    assert again.iloc[3].isna().all()
    assert_allclose(again.dropna(), fitted)
    new = NEW.assign(g=["a", None, "b", "b", "b", "b"], t=[1, 1, np.nan, 1, 1, 1])
    found = result.predict(new, lambda mu, t: mu * t)
    assert list(found.dropna().index) == list("adef")
    with pytest.raises(pb.DataError, match="'g' is missing"):
        result.simulate(new)


def test_only_what_the_data_determines_has_an_error():
    data = DATA.query("not (g == 'b' and h == 'v')").assign(twice=2 * DATA.x)
    with pytest.warns(pb.ProbadWarning, match="do not determine"):
        result = pb.fit(pb.regression(d.poisson, "count ~ x + twice + g * h"), data)
    same = pb.fit(pb.regression(d.poisson, "count ~ x + c"), data.assign(c=data.g + data.h))
    assert_allclose(result.predict(), same.predict(), rtol=1e-6)
    new = {"x": [1, 1, 1], "twice": [2, 3, 2], "g": ["b", "b", "b"], "h": ["u", "u", "v"]}
    assert result.predict(new).isna().sum(axis=1).tolist() == [0, 4, 4]
    with pytest.warns(pb.ProbadWarning):
        result = pb.fit(pb.regression(d.bernoulli, "yes | (g == 'c') ~ x + g"), DATA)
    assert result.predict().lower.isna().equals((DATA.g == "c").rename("lower"))


def test_a_parameter_at_its_bound_spoils_only_what_depends_on_it():
    with pytest.warns(pb.ProbadWarning, match="bound"):
        result = pb.fit(pb.regression(d.nbinom_mean, "k ~ x"), DATA)
    assert_allclose(
        result.predict(NEW), pb.fit(pb.regression(d.poisson, "k ~ x"), DATA).predict(NEW), 1e-5
    )
    assert result.predict(NEW, "alpha").stderr.isna().all()


def test_many_levels_and_blocks_of_rows():
    g = np.arange(20_000) % 200
    k = np.random.default_rng(0).poisson(3, g.size)
    found = pb.fit(pb.regression(d.poisson, "k ~ C(g)"), {"k": k, "g": g}).predict()
    means = (np.bincount(g, k) / 100)[g]
    assert_allclose(found[["estimate", "stderr"]], np.c_[means, np.sqrt(means / 100)], rtol=1e-6)


def test_raw_covariates_keep_their_digits_and_fixed_entries_add_no_error():
    model = pb.regression(d.poisson, "count ~ trials + I(trials^2) + x")
    raw, tidy = (
        pb.fit(model, data, fixed={"mu_coef[x]": 0.6}).predict()
        for data in (DATA.assign(trials=DATA.trials + 2000), DATA)
    )
    assert_allclose(raw, tidy, rtol=1e-4)


@pytest.mark.slow
def test_partitions_a_gpu_a_pickle_and_a_file(tmp_path):
    result = pb.fit(COUNTS, DATA)
    expected = result.predict()
    assert_allclose(pickle.loads(pickle.dumps(result)).predict(DATA), expected)
    with dask.config.set(scheduler="synchronous"):
        other = pb.fit(COUNTS, lazy := dd.from_pandas(DATA, npartitions=2))
        assert_allclose(other.predict(DATA), expected, rtol=1e-6)
        for call in (other.predict, other.residuals, lambda: result.predict(lazy)):
            with pytest.raises(pb.DataError, match="Dask"):
                call()
    result.save(tmp_path / "fit")
    loaded = pb.load(tmp_path / "fit")
    for call in (lambda: loaded.predict(NEW), loaded.residuals, loaded.simulate):
        with pytest.raises(pb.ProbadError, match="needs the model and its data"):
            call()
    with simulated_driver():
        on_gpu = {name: Foreign(DATA[name].to_numpy()) for name in ("count", "x", "z")}
        other = pb.fit(COUNTS, {**on_gpu, "g": DATA.g}, device="cuda")
        assert_allclose(other.predict(), expected, rtol=1e-6)
        assert_allclose(other.residuals(seed=1), result.residuals(seed=1), atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"data": NEW.assign(g="q")}, pb.DataError, "unknown level 'q'"),
        ({"data": NEW[["x", "g"]]}, pb.DataError, "names 'z'"),
        ({"data": "mu"}, TypeError, "data first"),
        ({"what": "meen"}, ValueError, "Did you mean"),
        ({"what": "mu_coef"}, ValueError, "is an array"),
        ({"what": 3}, TypeError, "what must be"),
        ({"what": lambda mu, k: mu * k}, pb.DataError, "'k' is not among.*pass the data"),
        ({"what": lambda g: g, "data": NEW}, pb.DataError, "holds text"),
        ({"what": lambda mu: np.log(mu), "link": "log"}, ValueError, "outside the range"),
        ({"link": "logit"}, ValueError, "two bounds"),
        ({"level": 95}, ValueError, "level must"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        pb.fit(COUNTS, DATA).predict(**arguments)
