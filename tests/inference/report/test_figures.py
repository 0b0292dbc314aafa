import io
import math
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import probad as pb
from probad import distributions as d
from probad.inference.problems import Problem

X = np.random.default_rng(0).normal(2.0, 1.5, 60)
Z = stats.norm.ppf(0.975)


@pb.likelihood(beta=pb.real(shape="X.1"))
def linear(y, X, beta):
    return d.norm.logpdf(y, (X * beta).sum(), 0.7)


def with_constant(x, mu, constant):
    return constant - 0.5 * (x - mu) ** 2


@pytest.fixture(autouse=True)
def _no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def drawn(axes, label):
    (artist,) = (each for each in axes.get_children() if each.get_label() == label)
    return artist


def band(axes, label, x):
    """Return a band's lower and upper edges at each x."""
    corners = np.concatenate([path.vertices for path in drawn(axes, label).get_paths()])
    heights = [corners[corners[:, 0] == each, 1] for each in x]
    return np.array([[each.min(), each.max()] for each in heights]).T


def bars(axes):
    return np.array([[bar.get_center()[0], bar.get_height()] for bar in axes.patches]).T


def test_a_family_has_its_density_with_the_delta_methods_band_and_its_quantiles():
    figure = pb.fit(d.norm, X).plot(level=0.9)
    figure.savefig(io.BytesIO(), dpi=20)
    (left, right), fitted = figure.axes, stats.norm(X.mean(), X.std())
    x, y = drawn(left, "fit").get_data()
    assert_allclose(y, fitted.pdf(x), rtol=1e-7)
    z = (x - X.mean()) / X.std()
    half_width = stats.norm.ppf(0.95) * y * np.sqrt((z**2 + (z**2 - 1) ** 2 / 2) / 60)
    assert_allclose(
        band(left, "90% confidence", x), [(y - half_width).clip(0), y + half_width], atol=1e-8
    )
    assert_allclose(bars(left)[1], np.histogram(X, len(left.patches), density=True)[0])

    quantiles, observed = right.lines[0].get_data()
    ranks = np.arange(1, 61)
    assert_array_equal(observed, np.sort(X))
    assert_allclose(quantiles, fitted.ppf((ranks - 0.5) / 60), atol=1e-7)
    expected = fitted.ppf(stats.beta(ranks, 61 - ranks).interval(0.9))
    assert_allclose(band(right, "90% range under the fit", quantiles), expected, atol=1e-7)


def test_weighted_counts_have_a_bar_and_a_point_each():
    k, weights = np.arange(1, 7), np.array([9.0, 5, 0, 4, 1, 1])
    left, _ = pb.fit(d.geom, k, weights=weights).plot().axes
    p = 20 / (k @ weights)
    assert_allclose(bars(left), [k, weights / 20], atol=1e-14)
    assert_allclose(drawn(left, "fit").get_data(), [k, pmf := stats.geom.pmf(k, p)], rtol=1e-7)
    half_width = Z * pmf * np.abs(1 / p - (k - 1) / (1 - p)) * p * math.sqrt((1 - p) / 20)
    assert_allclose(band(left, "95% confidence", k)[1], pmf + half_width, rtol=1e-6)


def test_a_mixture_is_drawn_as_it_was_fitted():
    result = pb.fit(d.mixture(d.norm, d.norm), np.concatenate([X, 10 + X[:30] / 3]))
    (left, right), p = result.plot().axes, result.params
    parts = [stats.norm(p[f"loc_{i}"], p[f"scale_{i}"]) for i in range(2)]
    grid, y = drawn(left, "fit").get_data()
    assert_allclose(y, p["fractions"] @ [part.pdf(grid) for part in parts], rtol=1e-9)
    below = p["fractions"] @ [part.cdf(right.lines[0].get_xdata()) for part in parts]
    assert_allclose(below, (np.arange(90) + 0.5) / 90, rtol=1e-7)


def test_censored_data_have_a_survival_curve():
    times, is_censored = np.abs(X), np.arange(60) % 3 == 0
    left, right = (
        pb.fit(d.expon, pb.Censored(times, np.where(is_censored, np.inf, times))).plot().axes
    )
    x, y = drawn(left, "fit").get_data()
    hazard = x * 40 / times.sum()
    assert_allclose(y, np.exp(-hazard), rtol=1e-6)
    expected = np.exp(-hazard * np.exp(np.array([[Z], [-Z]]) / math.sqrt(40)))
    assert_allclose(band(left, "95% confidence", x), expected, rtol=1e-6)
    estimate = stats.ecdf(stats.CensoredData.right_censored(times, is_censored)).sf
    corners, heights = drawn(left, "Kaplan–Meier").get_data()
    assert_allclose(heights[1::2], estimate.evaluate(corners[1::2]), atol=1e-14)
    assert_array_equal(right.lines[0].get_ydata(), np.sort(times[~is_censored]))


def test_a_function_is_scaled_only_if_it_is_no_density():
    def curve(constant, label):
        result = pb.fit(with_constant, X, start={"mu": 0.0}, fixed={"constant": constant})
        (axes,) = result.plot().axes
        assert axes.get_xlabel() == "x"
        return drawn(axes, label).get_data()

    x, y = curve(-0.5 * math.log(2 * math.pi), "fit")
    assert_allclose(y, stats.norm.pdf(x, X.mean()), rtol=1e-7)
    x, y = curve(900.0, "fit, scaled to the data's area")
    inside = stats.truncnorm(X.min() - X.mean(), X.max() - X.mean(), X.mean())
    assert_allclose(y[1:-1], inside.pdf(x[1:-1]), rtol=1e-3)


def test_a_fit_with_a_problem_shows_it_and_has_no_band_or_profile():
    with pytest.warns(pb.ProbadWarning):
        result = pb.fit(d.norm, [2.0] * 3)
    figure = result.plot()
    assert figure.get_suptitle() == "Fit of norm (unbounded)"
    assert figure.axes[0].get_legend_handles_labels()[1] == ["fit", "data"]
    with pytest.raises(pb.ProbadError, match="no maximum"):
        result.plot_profile("loc")


def test_a_profile_passes_the_cutoff_on_both_sides():
    (axes,) = pb.fit(d.norm, X[:6]).plot_profile("loc").axes
    x, drops = drawn(axes, "profile").get_data()
    assert_allclose(drops, 3 * np.log1p((x - X[:6].mean()) ** 2 / X[:6].var()), atol=1e-7)
    assert_allclose(drawn(axes, "95% interval").get_ydata(), Z**2 / 2)
    assert min(drops[0], drops[-1]) > Z**2 / 2
    x, parabola = drawn(axes, "from the standard error").get_data()
    assert_allclose(parabola, 3 * (x - X[:6].mean()) ** 2 / X[:6].var(), atol=1e-6)


def test_what_cannot_be_drawn_is_refused_and_opens_no_figure(tmp_path):
    result = pb.fit(linear, {"y": X, "X": np.column_stack([np.ones(60), np.arange(60.0)])})
    with pytest.raises(pb.ProbadError, match="linear has the columns y, X"):
        result.plot()
    with pytest.raises(ValueError, match="beta has 2: name one"):
        result.plot_profile("beta")
    with pytest.raises(ValueError, match="Did you mean 'beta'"):
        result.plot_profile("betta")
    with pytest.raises(ValueError, match="level must be"):
        result.plot(level=95)
    result.save(tmp_path / "fit")
    with pytest.raises(pb.ProbadError, match="needs the model and its data"):
        pb.load(tmp_path / "fit").plot()
    assert not plt.get_fignums()


def test_without_matplotlib_the_error_names_the_package(monkeypatch):
    result, draws = pb.fit(d.norm, X), pb.laplace(d.norm, X).sample(5)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    for plot in (result.plot, lambda: result.plot_profile("loc"), draws.plot):
        with pytest.raises(ModuleNotFoundError, match=r"needs matplotlib.*pip install matplotlib"):
            plot()


def test_draws_have_a_trace_and_a_density_for_each_chain_and_ticks_for_divergences():
    theta = np.random.default_rng(1).normal([0, 5], [1, 0.5], (2, 4000, 2))
    diverging = np.zeros((2, 4000), bool)
    diverging[[0, 1], [700, 30]] = True
    problems, model = [Problem("divergences", (), "")], pb.fit(d.norm, X)._model
    figure = pb.Posterior(theta, {"diverging": diverging}, problems, model).plot("scale")
    density, trace = figure.axes
    assert figure.get_suptitle() == "Posterior of norm (divergences)"
    assert density.get_ylabel() == "scale"
    for chain in range(2):
        assert_array_equal(trace.lines[chain].get_ydata(), theta[chain, :, 1])
        x, y = density.lines[chain].get_data()
        assert_allclose(y, stats.norm.pdf(x, 5, 0.5), atol=0.06)
    assert_array_equal(drawn(trace, "divergence").get_xdata(), [700, 30])
    assert_array_equal(drawn(density, "divergence").get_xdata(), theta[[0, 1], [700, 30], 1])


def test_of_many_entries_the_first_are_drawn():
    columns = np.random.default_rng(2).normal(size=(60, 13))
    figure = pb.laplace(linear, {"y": X, "X": columns}).sample(1).plot()
    assert figure.get_suptitle() == "Posterior of linear: 12 of 13 entries"
    assert [axes.get_ylabel() for axes in figure.axes[::2]] == [f"beta[{i}]" for i in range(12)]


def test_dollar_signs_in_names_are_not_formulas():
    name = "cost_$^$_$"
    model = pb.model(**{name: pb.real()})(lambda: 0.0)
    model._row.name = name
    draws = pb.laplace(model, prior={name: d.norm()}).sample(20, seed=0)
    figure = draws.plot()
    figure.canvas.draw()
    assert name in figure.get_suptitle() and figure.axes[0].get_ylabel() == name


def test_a_plot_on_given_axes():
    figure, (left, right) = plt.subplots(1, 2)
    result = pb.fit(d.norm, X)
    assert result.plot(ax=left) is result.plot_profile("loc", ax=right) is figure
    assert (plt.get_fignums(), figure.axes) == ([figure.number], [left, right])
    x, y = drawn(left, "fit").get_data()
    assert_allclose(y, stats.norm.pdf(x, X.mean(), X.std()))
    assert (left.get_title(), right.get_xlabel()) == ("Fit of norm", "loc")
    with pytest.raises(TypeError, match="one Axes"):
        result.plot(ax=[left, right])
