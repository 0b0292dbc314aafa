import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from probad.plotting.nonparametric import WeightedSample, survival

X = np.random.default_rng(0).normal(size=5000)


def test_weights_count_as_repeats():
    values, counts = X[:50], np.arange(50) % 4
    weighted = WeightedSample(values, counts.astype(float), counts.sum()).histogram(False)
    density, edges = np.histogram(np.repeat(values, counts), len(weighted.heights), density=True)
    assert_allclose(weighted.edges, edges)
    assert_allclose(weighted.heights, density)


@pytest.mark.parametrize("unit", [0.5, 0.1, 0.03])
def test_rounded_values_give_no_aliasing(unit):
    even = 7 + unit * (np.arange(9600) % 96)
    heights = WeightedSample(even, None, len(even)).histogram(False).heights
    assert_allclose(heights, 1 / (96 * unit))


def test_a_far_value_is_left_out_and_counted():
    histogram = WeightedSample(np.append(X[:99], 1e9), None, 100).histogram(False)
    assert histogram.edges[-1] == X[:99].max()
    assert histogram.outside == pytest.approx(0.01)
    assert histogram.heights @ np.diff(histogram.edges) == pytest.approx(0.99)


def test_scattered_counts_share_bins():
    histogram = WeightedSample(np.array([12.0, 35, 41, 58, 71]), None, 5).histogram(True)
    assert_array_equal(histogram.edges, 11.5 + 12 * np.arange(6))


def test_thinning_keeps_the_extremes_and_their_positions():
    values, positions = WeightedSample(X, None, len(X)).qq_points()
    assert len(values) <= 1000
    assert_array_equal(values[np.r_[:20, -20:0]], np.sort(X)[np.r_[:20, -20:0]])
    assert_allclose(positions, (np.searchsorted(np.sort(X), values) + 0.5) / len(X))


def test_kaplan_meier_with_ties_and_weights_matches_scipy():
    times, is_censored, counts = np.abs(X[:200]).round(1), X[200:400] > 0.3, np.arange(200) % 3
    found = survival(times, np.where(is_censored, np.inf, times), counts.astype(float), False)
    data = stats.CensoredData.right_censored(*(np.repeat(a, counts) for a in (times, is_censored)))
    seen = np.isfinite(found.ends)
    expected = stats.ecdf(data).sf.evaluate(found.ends[seen])
    assert found.method == "Kaplan–Meier"
    assert_allclose(1 - np.cumsum(found.masses)[seen], expected, atol=1e-14)


def test_turnbull_of_current_status_data_is_the_isotonic_regression():
    from scipy.optimize import isotonic_regression

    visits = np.sort(X[:40])
    has_failed = X[40:80] < visits
    lower, upper = np.where(has_failed, -np.inf, visits), np.where(has_failed, visits, np.inf)
    found = survival(lower, upper, np.ones(40), False)
    below = (found.ends <= visits[:, None]) @ found.masses
    assert found.method == "Turnbull"
    assert_allclose(below, isotonic_regression(has_failed.astype(float)).x, atol=1e-4)


@pytest.mark.parametrize(
    ("is_discrete", "expected"), [(True, [1 / 3, 2 / 3]), (False, [1 / 3] * 3)]
)
def test_only_a_count_can_equal_the_lower_end_of_its_range(is_discrete, expected):
    found = survival(np.array([1.0, 2, 2]), np.array([1, 2, np.inf]), np.ones(3), is_discrete)
    assert_allclose(found.masses, expected)
