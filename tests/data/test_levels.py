"""Shapes such as "site.levels", and the labels that they and a table's columns give to entries."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import probad as pb
from probad import distributions as d
from probad.modeling.binding import describe
from probad.modeling.options import Options
from tests.modeling.labelled import X, Y, linear

SITES = ["south", "north", "east", "north", "south", "east", "north", "south"]
VALUES = np.array([5.0, 1.0, 9.0, 2.0, 7.0, 10.0, 3.0, 6.0])
DATA = {"y": VALUES, "site": SITES}
MEANS = {"east": 9.5, "north": 2.0, "south": 6.0}
OWN_ORDER = ["south", "unused", "north", "east"]
SAVED = Path(__file__).parents[1] / "inference/io/saved/labelled.probad"


@pb.likelihood(a=pb.real(shape="site.levels"))
def by_site(y, site, a):
    return -0.5 * (y - a[site]) ** 2


def estimates(data, **options):
    return list(pb.fit(by_site, data, **options).summary()["estimate"].round(6).items())


def column(kind, labels):
    """Return labels, of which None is missing, in a container."""
    library, _, form = kind.partition(" ")
    module = pytest.importorskip({"list": "numpy", "dask": "dask.dataframe"}.get(library, library))
    ordered = pd.Series(pd.Categorical(labels, OWN_ORDER))
    makers = {
        "list": lambda: [np.nan if each is None else each for each in labels],
        "numpy": lambda: np.ma.masked_equal([each or "?" for each in labels], "?"),
        "pandas": lambda: ordered if form == "ordered" else pd.Series(labels, dtype=form or None),
        "xarray": lambda: module.DataArray(np.array(labels, dtype=object)),
        "pyarrow": lambda: module.array(ordered if form else labels),
        "polars": lambda: module.Series(
            labels,
            dtype={"ordered": module.Enum(OWN_ORDER), "category": module.Categorical}.get(form),
        ),
        "dask": lambda: module.from_pandas(ordered if form else pd.Series(labels), npartitions=3),
    }
    return makers[library]()


SORTED = ["list", "numpy", "pandas", "pandas string", "xarray", "pyarrow", "polars", "dask"]
ORDERED = [f"{library} ordered" for library in ("pandas", "pyarrow", "polars", "dask")]


@pytest.mark.parametrize("kind", [*SORTED, "polars category", *ORDERED])
def test_levels_are_in_a_categoricals_order_or_else_sorted(kind):
    order = ["south", "north", "east"] if kind in ORDERED else sorted(MEANS)
    expected = [(f"a[{site}]", MEANS[site]) for site in order]
    assert estimates({"y": VALUES, "site": column(kind, SITES)}) == expected

    # One label is missing, and east is left with no complete row.
    y = np.where(np.equal(SITES, "east"), np.nan, VALUES)
    site = column(kind, [None, *SITES[1:]])
    with pytest.raises(pb.DataError, match=r"'site' is missing .* row 0.*Fill in"):
        pb.fit(by_site, {"y": VALUES, "site": site})
    left = [(f"a[{s}]", {"north": 2.0, "south": 6.5}[s]) for s in order if s != "east"]
    assert estimates({"y": y, "site": site}, nan_policy="omit") == left


@pytest.mark.parametrize("library", ["polars", "pyarrow", "dask.dataframe"])
def test_a_table_keeps_the_order_of_its_categories(library):
    module = pytest.importorskip(library)
    frame = pd.DataFrame({"y": VALUES, "site": pd.Categorical(SITES, OWN_ORDER)})
    if library == "polars":
        table = module.DataFrame({"y": VALUES, "site": column("polars ordered", SITES)})
    else:
        table = module.table(frame) if library == "pyarrow" else module.from_pandas(frame, 2)
    assert (
        estimates(table) == estimates(frame) == [("a[south]", 6), ("a[north]", 2), ("a[east]", 9.5)]
    )


def test_integer_labels_sort_as_numbers_and_are_quoted():
    codes = np.array([{"east": 100, "north": 2, "south": 12}[site] for site in SITES])
    expected = [("a['2']", 2), ("a['12']", 6), ("a['100']", 9.5)]
    for site in (codes, codes.astype(float), pd.array(codes, "Int8")):
        assert estimates({"y": VALUES, "site": site}) == expected
    data = {"y": VALUES, "site": codes}
    assert pb.fit(by_site, data, fixed={"a[2]": 0, "a['2']": 1}).params["a"].tolist() == [1, 6, 0]
    with pytest.raises(ValueError, match="A bare integer is a position"):
        pb.fit(by_site, data, fixed={"a[12]": 0})


@pytest.mark.parametrize(
    ("site", "message"),
    [
        (VALUES / 4, "has the value 1.25, but levels are"),
        ([1, *SITES[1:]], "mixes text and numbers"),
        ([{}] * 8, "must hold text, categories or integers"),
        ("north", "must be a column of labels"),
        (pb.raw(SITES), "cannot be raw"),
    ],
)
def test_what_cannot_be_levels(site, message):
    with pytest.raises(pb.DataError, match=message):
        pb.fit(by_site, {"y": VALUES, "site": site})


def test_text_that_no_shape_names_is_an_error():
    with pytest.raises(pb.DataError, match=r'shape="column\.levels"'):
        pb.fit(by_site.__wrapped__, DATA, start={"a": np.zeros(3)})
    model = pb.likelihood(a=pb.real(shape="sight.levels"))(by_site.__wrapped__)
    with pytest.raises(pb.DataError, match="Did you mean 'site'"):
        model.bind({"y": VALUES, "site": np.zeros(8, int)})


def test_levels_of_a_column_that_is_no_argument():
    model = pb.likelihood(a=pb.real(shape="place.levels"))(by_site.__wrapped__)
    frame = pd.DataFrame({"y": VALUES, "site": pd.factorize(np.array(SITES), sort=True)[0]})
    for data in (frame.assign(place=SITES), {**frame, "place": list(MEANS)}):
        assert list(pb.fit(model, data).cov) == ["a[east]", "a[north]", "a[south]"]


def test_a_series_by_level_must_be_in_their_order():
    means = pd.Series(MEANS)
    assert pb.fit(by_site, DATA, fixed={"a": means}).params["a"].tolist() == [9.5, 2, 6]
    for start in (means[::-1], means.rename("a[{}]".format)[::-1]):
        with pytest.raises(pb.DataError, match="labels of the start of a"):
            pb.fit(by_site, DATA, start={"a": start})

    @pb.likelihood(a=pb.real(shape="site.levels"))
    def shifted(y, site, shift, a):
        return -((y - a[site] - shift[site]) ** 2)

    shifted.bind(DATA | {"shift": pb.shared(means)})
    with pytest.raises(pb.DataError, match="labels of 'shift' are 'south', 'north', 'east'"):
        shifted.bind(DATA | {"shift": pb.shared(means[::-1])})


def test_so_must_one_in_a_prior():
    means = pd.Series({"east": 0.0, "north": 4.0, "south": 2.0})
    result = pb.fit(by_site, DATA, prior={"a": d.norm(means, 1)})
    assert_allclose(result.params["a"], [19 / 3, 10 / 4, 20 / 4])
    means = means[::-1]
    for prior in (d.norm(scale=means + 1), stats.norm(means), d.multivariate_normal(means)):
        with pytest.raises(pb.DataError, match="labels of the prior of a are 'south', 'north'"):
            pb.fit(by_site, DATA, prior={"a": pickle.loads(pickle.dumps(prior))})


def test_a_whole_model_gets_codes():
    @pb.model(P=pb.simplex(("state.levels", "state.levels")))
    def chain(state, P):
        total = 0.0
        for t in range(1, len(state)):
            total += np.log(P[state[t - 1], state[t]])
        return total

    result = pb.laplace(
        chain, {"state": ["wet", "wet", "dry, hot", "dry, hot"] * 20}, jacobian=False
    )
    assert result.summary()["mode"]["P['dry, hot',wet]"] == pytest.approx(19 / 39)
    drawn = result.sample(2).to_datatree().posterior["P"]
    assert [list(drawn[axis]) for axis in drawn.dims[2:]] == [["dry, hot", "wet"]] * 2
    with pytest.raises(pb.DataError, match="'state' is missing in 1 row, row 1"):
        chain.bind({"state": ["wet", None, "dry"]})


def test_labels_name_entries_in_results_and_figures():
    import matplotlib.pyplot as plt

    odd = {"east": "$\\frac$", "north": "<b>, [n]", "south": "it's"}
    data = {"y": VALUES, "site": [odd[site] for site in SITES]}
    names = ["a[$\\frac$]", "a[<b>, [n]]", "a[it's]"]
    result = pb.fit(by_site, data)
    assert list(result.cov) == list(result.conf_int().index) == names
    assert "<b>" not in result._repr_html_() and all(name in repr(result) for name in names)
    assert_allclose(result.conf_int(names[1], method="profile"), result.conf_int("a[1]"), 1e-5)
    draws = pb.laplace(by_site, data).sample(20, seed=0)
    assert list(draws.to_dataframe()) == list(draws.summary().index) == names
    assert list(draws.to_datatree().posterior["a"].site) == sorted(odd.values())
    figures = result.plot_profile(names[0]), draws.plot(names[0])
    assert figures[0].axes[0].get_xlabel() == figures[1].axes[0].get_ylabel() == names[0]
    for figure in figures:
        figure.canvas.draw()
        plt.close(figure)
    with pytest.warns(pb.ProbadWarning, match=r"with a\[it's\] = 7"):
        (problem,) = pb.fit(by_site, data, bounds={names[2]: (7, None)}).problems
    assert problem.parameters == (names[2],)


def test_labels_are_saved_and_pickled(tmp_path):
    result = pb.fit(by_site, DATA, fixed={"a[east]": 9}, bounds={"a[north]": (0, None)})
    result.save(tmp_path / "fit")
    for other in (pb.load(tmp_path / "fit"), pb.load(SAVED), pickle.loads(pickle.dumps(result))):
        assert_frame_equal(other.summary(), result.summary())
        assert_frame_equal(other.conf_int("a[north]"), result.conf_int("a[1]"))


@pytest.mark.parametrize("kind", ["declared", "plain", "polars"])
def test_a_matrix_keeps_its_index_and_shows_its_column_names(kind, tmp_path):
    columns = {"one": X[:, 0], "age": X[:, 1], "dose": X[:, 2]}
    table = (pytest.importorskip("polars") if kind == "polars" else pd).DataFrame(columns)
    model = linear.__wrapped__ if kind == "plain" else linear
    options = {"start": {"beta": np.ones(3), "sigma": 1}, "bounds": {"beta[age]": (0, None)}}
    with pytest.warns(pb.ProbadWarning, match=r"with beta\[age\] ="):
        result = pb.fit(model, {"y": Y, "X": table}, **options)
    coordinates = pb.laplace(linear, {"y": Y, "X": table}).sample(2).to_datatree().posterior.coords
    assert [*coordinates["beta_dim_0"], *coordinates["beta_dim_0_label"]] == [0, 1, 2, *columns]
    result.save(tmp_path / "fit")
    for each in (result, pb.load(tmp_path / "fit")):
        assert (
            list(each.cov)
            == list(each.summary().index)
            == [*map("beta[{}]".format, range(3)), "sigma"]
        )
        assert each.problems[0].parameters == ("beta[1]",)
        assert "beta[dose]" in repr(each) and list(each.conf_int("beta[dose]").index) == ["beta[2]"]


def test_the_coordinate_of_an_xarray_matrix_is_shown():
    xr = pytest.importorskip("xarray")
    matrix = xr.DataArray(X, {"term": ["one", "age", "dose"]}, ["row", "term"])
    assert "beta[dose]" in repr(pb.fit(linear, {"y": Y, "X": matrix}))


NORTH, SECOND = "north", 1


def is_north(place):
    return place == "north"


def in_a_loop(site, a):
    for each in site:
        if each == "north":
            return a[each]
    return 0.0


def check_comparisons(function, labels):
    model = pb.likelihood(a=pb.real(shape="site.levels"))(function)
    options = Options.parse()
    describe(model, options).read({"site": labels}, options)


@pytest.mark.parametrize(
    ("function", "labels"),
    [
        (lambda site, a: a[site] * (site == "north"), SITES),
        (lambda site, a: a[site] if site != NORTH else 0.0, SITES),
        (lambda site, a: a[site] * (site in ("north", "east")), SITES),
        (lambda site, a: a[0] * (site[1] == "north"), [SITES]),
        (lambda site, a: a[site] * is_north(site), SITES),
        (in_a_loop, [SITES]),
        (lambda site, a: a[site] * (site == 1), [1, 2, 3]),
        (lambda site, a: a[site] * (site == 1), [2, 3, 4]),
        (lambda site, a: a[site] * (site not in [1, 3]), [1, 2, 3]),
        (lambda site, a: a[site] * (2005 < site < 2020), [2000, 2010]),
    ],
)
def test_codes_are_not_compared_with_labels(function, labels):
    with pytest.raises(pb.DataError, match=r"compares site with .* line \d+ of .*test_levels.py"):
        check_comparisons(function, labels)


def test_comparisons_of_codes_are_allowed():
    for function, labels in [
        (lambda site, a: a[site] * (site == 1), SITES),
        (lambda site, a: a[site] * (site == 1), [0, 1, 5]),
        (lambda site, a: a[site] * (site == 1), [2000, 2010, 2020]),
        (lambda site, a: a[site - 1] if site > 0 else 0.0, [1, 2, 3]),
        (lambda site, a: a[site] * (site == SECOND), [1, 2, 3]),
        (lambda site, a: (a[site] > 1) * (site + 1 == 2), [1, 2, 3]),
    ]:
        check_comparisons(function, labels)
    with pytest.raises(pb.DataError, match=r"as in data\['site'\] == 'north'"):
        pb.fit(by_site, DATA).predict(DATA, lambda site, a: a[site] * (site == "north"))
