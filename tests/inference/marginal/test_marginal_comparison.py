import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import probad as pb
from probad import distributions as d
from tests.inference.io.test_saving import round_trip  # noqa: F401
from tests.inference.marginal.linear import (
    CROSSED,
    DATA,
    SLOPES,
    closed_form,
    fitted,
    with_effects_of_h,
)
from tests.inference.marginal.models import counts

SAVED = Path(__file__).parents[1] / "io" / "saved" / "mixed.probad"
INTERCEPTS = "y ~ x + (1 | g)"
HERDS = DATA.rename(columns={"g": "herd"})


@pb.likelihood(a=pb.real(), tau=pb.positive(), u=pb.latent(d.norm(0, "tau"), shape="herd.levels"))
def group_first(herd, k, a, u):
    return d.poisson_log.logpmf(k, a + u[herd])


@pytest.fixture(params=["new", "loaded"])
def kept(request, round_trip):  # noqa: F811
    return round_trip if request.param == "loaded" else lambda result: result


def restricted(formula, data, family="norm", **options):
    return pb.fit(pb.regression(family, formula, **options), data, reml=True)


def test_reml_is_compared_only_with_reml_of_the_same_design(kept):
    data, first = with_effects_of_h(), kept(fitted(INTERCEPTS, True))
    with pytest.raises(pb.DataError, match="only one was fitted by REML"):
        pb.compare([first, kept(fitted(INTERCEPTS))])
    for formula, other, reason in (
        ("y ~ 1 + (1 | g)", data, "2 in one and 1 in the other"),
        (INTERCEPTS, data.assign(x=2 * data.x), "their designs differ"),
        (INTERCEPTS, data.assign(x=data.x.to_numpy()[::-1]), "their designs differ"),
    ):
        with pytest.raises(pb.DataError, match=f"{reason}.*reml=False"):
            pb.lr_test(first, kept(restricted(formula, other)))
    renamed = data.assign(z=data.x, one=1.0).sample(frac=1, random_state=0)
    same = kept(restricted("y ~ 0 + z + one + (1 | g)", renamed))
    table = pb.compare([first, same, kept(fitted("y ~ x", True)), kept(fitted(CROSSED, True))])
    assert table.n_params.tolist() == [5, 4, 4, 3]
    assert table.loglik.iloc[1] == pytest.approx(table.loglik.iloc[2], abs=1e-7)


def test_fits_with_different_nodes_are_compared_with_a_warning(kept):
    rough, fine = (kept(pb.fit(counts, HERDS, nodes=nodes)) for nodes in (1, 7))
    with pytest.warns(pb.ProbadWarning, match="nodes=1 and the other nodes=7"):
        pb.compare({"rough": rough, "fine": fine})


def test_a_prior_takes_no_names():
    with pytest.raises(TypeError, match=r"only probad\.latent takes names"):
        pb.fit(counts, HERDS, prior={"a": d.norm(0, "tau")})


def test_reml_on_other_scales_is_refused():
    data = DATA.assign(y=DATA.k + 0.0)
    with pytest.raises(pb.DataError, match="their links differ"):
        pb.compare([restricted("y ~ 1 + (1 | g)", data, each) for each in ("norm", "poisson")])


@pytest.mark.parametrize("reml", [False, True])
def test_a_dropped_random_effect_is_a_null_on_a_bound(kept, reml):
    for smaller, larger, name, df in (
        ("y ~ x", INTERCEPTS, "loc_g_sd", 1),
        (INTERCEPTS, CROSSED, "loc_h_sd", 1),
        (INTERCEPTS, SLOPES, "loc_g_sd", 2),
    ):
        fits = kept(fitted(smaller, reml)), kept(fitted(larger, reml))
        with pytest.warns(pb.ProbadWarning, match=f"on a bound of {name}, where"):
            assert pb.lr_test(*fits)[:2] == (2 * (fits[1].loglik - fits[0].loglik), df)
    assert (
        pb.lr_test(kept(fitted("y ~ x + (1 + x || g)", reml)), kept(fitted(SLOPES, reml))).df == 1
    )


def test_a_coefficient_of_a_mixed_model_is_tested_without_a_warning():
    assert pb.lr_test(fitted("y ~ 1 + (1 | g)"), fitted(INTERCEPTS)).df == 1


def test_a_grouping_column_is_not_a_response(kept):
    mixed, plain = pb.fit(group_first, HERDS), pb.fit("poisson", HERDS.k)
    regrouped = pb.fit(group_first, HERDS.assign(herd=HERDS.herd // 2))
    formula = pb.fit(pb.regression("poisson", "k ~ 1 + (1 | herd)"), HERDS)
    assert len(pb.compare(map(kept, [mixed, regrouped, plain, formula]))) == 4
    with pytest.warns(pb.ProbadWarning, match="on a bound of (tau|the variance of u), where"):
        pb.lr_test(kept(plain), kept(mixed))
    with pytest.raises(pb.DataError, match="different responses"):
        pb.compare([kept(mixed), kept(pb.fit(group_first, HERDS.assign(k=HERDS.k + 1)))])


def test_reml_fits_of_functions_are_compared_as_far_as_they_show():
    first, held = (pb.fit(counts, HERDS, reml=["a"], fixed=each) for each in ({}, {"tau": 0.5}))
    assert pb.lr_test(held, first).df == 1
    with pytest.warns(pb.ProbadWarning, match="does not show the design"):
        pb.compare([first, restricted("k ~ 1 + (1 | herd)", HERDS, "poisson")])


@pytest.mark.parametrize("reml", [False, True])
def test_a_file_keeps_the_tables_and_the_method(round_trip, tmp_path, reml):  # noqa: F811
    result = fitted(reml=reml)
    loaded = round_trip(result)
    assert list(loaded.params) == list(result.params)
    assert_frame_equal(loaded.latent["loc_g"], result.latent["loc_g"], check_exact=True)
    assert_frame_equal(loaded.coef_table(), result.coef_table(), check_exact=True)
    assert_allclose(*(each.derived(lambda loc_coef: loc_coef) for each in (loaded, result)))
    with pytest.raises(pb.ProbadError, match="function of the latent loc_g needs the model"):
        loaded.derived(lambda loc_g: loc_g[0, 0])
    # Nothing else here would keep a reader of version 1 from taking it for a plain likelihood.
    pb.fit(counts, HERDS, reml=["a"] * reml).save(tmp_path / "scalars")
    with zipfile.ZipFile(tmp_path / "scalars") as archive:
        assert json.loads(archive.read("probad.json"))["version"] == 2


def test_a_file_of_a_mixed_model_stays_readable():
    loaded = pb.load(SAVED)
    assert repr(loaded).startswith("REML fit of norm")
    mode, _, total = closed_form(reml=True).joint(loaded)
    table = loaded.latent["loc_g"]
    assert table.index[3] == (1, "x")
    assert_allclose(table["mode"], mode[2:], atol=1e-7)
    assert_allclose(table.stderr, np.sqrt(total.diagonal()[2:]), rtol=1e-4)
    with pytest.raises(pb.DataError, match="only one was fitted by REML"):
        pb.compare([loaded, fitted()])


@pytest.mark.parametrize(
    "change",
    [{"reml": ["absent"]}, {"latents": [{"name": "u", "shape": [3]}]}, {"nodes": "many"}],
)
def test_a_damaged_description_of_the_latents_is_refused(tmp_path, change):
    with zipfile.ZipFile(SAVED) as old, zipfile.ZipFile(tmp_path / "changed", "w") as new:
        for name in old.namelist():
            content = old.read(name)
            is_header = name == "probad.json"
            new.writestr(name, json.dumps(json.loads(content) | change) if is_header else content)
    with pytest.raises(pb.DataError, match="is damaged"):
        pb.load(tmp_path / "changed")
