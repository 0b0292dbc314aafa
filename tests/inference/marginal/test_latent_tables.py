import io
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import stats

import probad as pb
from probad.data.labels import AxisLabels
from probad.inference.marginal.latent_tables import LatentTables
from probad.inference.report.latent_figure import latent_figure
from tests.inference.marginal.linear import CROSSED, DATA, SLOPES, closed_form, fitted
from tests.inference.marginal.models import autoregressive_counts, counts, reference

Z = stats.norm.ppf(0.975)
HERDS = {"k": DATA.k.to_numpy(), "herd": np.array([f"herd {g}" for g in DATA.g])}


@pytest.fixture(autouse=True)
def _no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("formula", [SLOPES, CROSSED])
@pytest.mark.parametrize("reml", [False, True])
def test_the_tables_solve_hendersons_equations(formula, reml):
    result = fitted(formula, reml)
    mode, conditional, total = closed_form(formula, reml).joint(result)
    table = pd.concat(list(result.latent.values()))
    assert list(table) == ["mode", "conditional_sd", "stderr"]
    assert_allclose(table["mode"], mode[2:], atol=1e-8)
    assert_allclose(table.conditional_sd, np.sqrt(conditional.diagonal()[2:]), rtol=1e-7)
    assert_allclose(table.stderr, np.sqrt(total.diagonal()[2:]), rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "family", "formula"),
    [
        ("sleepstudy", "norm", "Reaction ~ Days + (Days | Subject)"),
        ("sleepstudy_reml", "norm", "Reaction ~ Days + (Days | Subject)"),
        ("penicillin", "norm", "diameter ~ 1 + (1 | plate) + (1 | sample)"),
        ("grouseticks", "poisson", None),
    ],
)
def test_the_tables_match_r(name, family, formula):
    expected, data = reference(name)
    model = pb.regression(family, formula or expected["formula"])
    result = pb.fit(model, data, reml=expected["method"] == "REML")
    for row in expected["modes"]:
        table = result.latent[f"{'loc' if family == 'norm' else 'mu'}_{row['group']}"]
        found = table.rename(index=str).loc[(row["level"], row["term"].strip("()"))]
        assert found["mode"] == pytest.approx(row["mode"], abs=1e-3 * row["conditional_sd"])
        assert_allclose(found.iloc[1:], [row["conditional_sd"], row["total_sd"]], rtol=1e-3)


def test_states_have_positions_match_r_and_are_drawn_as_a_line():
    expected, data = reference("discoveries")
    result = pb.fit(autoregressive_counts, {"y": data["count"].to_numpy()})
    table = result.latent["u"]
    assert table.index.equals(pd.RangeIndex(100))
    for row in expected["modes"]:
        wanted = [row["mode"], row["conditional_sd"], row["total_sd"]]
        assert_allclose(table.loc[int(row["level"]) - 1860], wanted, atol=3e-4)
    (axes,) = result.plot_latent().axes
    assert_array_equal(axes.lines[0].get_ydata(), table["mode"])
    edge = axes.collections[0].get_paths()[0].vertices[:, 1]
    assert edge.max() == pytest.approx((table["mode"] + Z * table.stderr).max())


def test_the_tables_are_labelled_and_safe_from_later_changes():
    index = fitted().latent["loc_g"].index
    assert index.names == ["g", "loc_g_term"]
    assert index.tolist()[:3] == [(0, "Intercept"), (0, "x"), (1, "Intercept")]
    data = {name: each.copy() for name, each in HERDS.items()}
    expected, result = pb.fit(counts, HERDS).latent["u"], pb.fit(counts, data)
    data["k"][:] = 0
    first = result.latent["u"]
    first.iloc[:] = 0.0
    first.index.name = "other"
    assert_frame_equal(result.latent["u"], expected)
    assert (expected.index.name, expected.index[0]) == ("herd", "herd 0")
    assert list(result.params) == ["a", "tau"]
    with pytest.raises(KeyError, match="'v' is not among the latents: u"):
        result.latent["v"]


def test_a_plain_fit_has_no_latents():
    result = pb.fit(pb.regression("norm", "y ~ x"), DATA)
    assert result.latent == {}
    assert "integrated" not in repr(result)
    with pytest.raises(pb.ProbadError, match="no latent variables"):
        result.plot_latent()


def test_a_fixed_entry_has_no_error():
    table = pb.fit(counts, HERDS, fixed={"u[herd 1]": 0.25}).latent["u"]
    assert table.loc["herd 1"].tolist() == [0.25, 0, 0]
    assert (table.drop("herd 1").stderr > 0).all()


def test_latents_that_the_data_do_not_determine_have_no_errors():
    with pytest.warns(pb.ProbadWarning):
        one_each = pb.fit(pb.regression("norm", "y ~ x + (1 | row)"), DATA.assign(row=DATA.index))
    assert one_each.latent["loc_row"].stderr.isna().all()
    assert one_each.predict().estimate.isna().all()
    assert one_each.predict(latent=False).stderr.notna().all()
    assert one_each.predict(DATA.assign(row=-1)).stderr.isna().all()


def test_collinear_coefficients_leave_the_latents_their_errors():
    with pytest.warns(pb.ProbadWarning):
        collinear = pb.fit(pb.regression("norm", "y ~ x + I(2 * x) + (1 | g)"), DATA)
    sound = pb.fit(pb.regression("norm", "y ~ x + (1 | g)"), DATA)
    assert_allclose(collinear.latent["loc_g"], sound.latent["loc_g"], atol=1e-4)
    assert_allclose(collinear.predict(), sound.predict(), atol=1e-4)


def test_the_summary_and_a_file_name_a_quadrature(tmp_path):
    pb.fit(pb.regression("poisson", "k ~ x + (1 | g)"), DATA, nodes=5).save(tmp_path / "fit")
    assert "by quadrature with 5 nodes: mu_g (20 x 1)" in repr(pb.load(tmp_path / "fit"))


def test_the_summary_names_the_method_and_the_sizes():
    ml, reml = repr(fitted()), repr(fitted(reml=True))
    assert "integrated out by Laplace's method: loc_g (20 x 2)" in ml
    assert "REML" not in ml
    assert reml.startswith("REML fit of norm")
    assert "restricted log-likelihood" in reml
    for result in (fitted(), fitted(reml=True)):
        names = result.summary().index.tolist()
        assert len(names) == 6 == len(result.coef_table()) == result.n_params
        assert names == result.cov.index.tolist() == result.corr.columns.tolist()
        assert names == result.conf_int().index.tolist()
        assert "loc_g[" not in repr(result) + result._repr_html_()


@pytest.mark.parametrize("reml", [False, True])
def test_a_pickle_keeps_everything(reml):
    result = fitted(reml=reml)
    copy = pickle.loads(pickle.dumps(result))
    assert repr(copy) == repr(result)
    assert_frame_equal(copy.latent["loc_g"], result.latent["loc_g"])
    assert_frame_equal(
        copy.predict(DATA.assign(g=DATA.g + 5)), result.predict(DATA.assign(g=DATA.g + 5))
    )
    assert_array_equal(copy.simulate(seed=1), result.simulate(seed=1))
    assert_allclose(*(each.conf_int("scale", method="profile") for each in (copy, result)), 1e-6)


def test_effects_are_sorted_and_labelled_in_a_panel_for_each_term():
    result = fitted()
    figure = result.plot_latent(level=0.9)
    for axes, term in zip(figure.axes, ["Intercept", "x"], strict=True):
        table = result.latent["loc_g"].xs(term, level=1).sort_values("mode")
        assert axes.get_xlabel() == f"loc_g: {term}"
        assert [each.get_text() for each in axes.get_yticklabels()] == list(map(str, table.index))
        ends = np.array(axes.collections[0].get_segments())[:, 1, 0]
        assert_allclose(ends, table["mode"] + stats.norm.ppf(0.95) * table.stderr)
    own, grid = plt.subplots(1, 2)
    assert result.plot_latent("loc_g", ax=grid) is own
    with pytest.raises(ValueError, match="2 panels, so ax must be as many"):
        result.plot_latent(ax=grid[0])
    with pytest.raises(ValueError, match="not among the latents"):
        result.plot_latent("loc_h")
    assert len(fitted(CROSSED).plot_latent().axes) == 2
    assert fitted(CROSSED).plot_latent("loc_h", ax=grid[0]) is own


def test_a_figure_of_many_latents_has_few_marks_and_keeps_text_as_text():
    count, labels = 20_000, AxisLabels((r"$\bad$", "b"), "$x^$")
    axes = {"a": ((count,), (AxisLabels(tuple(range(count)), "g"),)), "b": ((count,), ())}
    values = np.abs(np.random.default_rng(0).normal(size=(2 * count + 2, 3)))
    tables = LatentTables(axes | {"c": ((2,), (labels,))}, values)
    figure = latent_figure("$^$", [], tables, None, 0.95, None)
    figure.savefig(io.BytesIO())
    caterpillar, line, _ = figure.axes
    assert len(caterpillar.collections[0].get_segments()) == 300
    assert len(line.lines[0].get_ydata()) <= 4000
    assert line.lines[0].get_ydata().max() == values[count:-2, 0].max()
