import numpy as np
import pytest

import probad as pb


def ranked(x):
    return np.nansum(np.sort(x) * np.arange(x.size))


@pytest.mark.parametrize("size", [0, 1, 2, 7, 64, 100_001])
def test_sort_is_stable_with_nan_last(size):
    x = np.random.default_rng(size).integers(5, size=size) * 1.0
    x[x == 2] = np.nan
    ranks = np.argsort(np.argsort(x, kind="stable"))
    np.testing.assert_array_equal(pb.grad(ranked)(x), np.where(np.isnan(x), 0, ranks))


def test_list_sort_by_key_keeps_ties_in_order():
    def second(x, reverse):
        items = list(x)
        items.sort(key=lambda z: abs(z), reverse=reverse)
        return items[1]

    x = np.array([1.0, -1.0, 2.0, -2.0])
    for reverse in (False, True):
        assert pb.value_and_grad(second)(x, reverse)[0] == second(x, reverse)


def test_quantiles_at_the_ends_and_with_nan():
    quantile = pb.value_and_grad(lambda x, q: np.percentile(x, q))
    x = np.array([3.0, -1.0, 2.0, 7.0])
    for q in (0.0, 10.0, 50.0, 100.0):
        assert quantile(x, q)[0] == pytest.approx(np.percentile(x, q), rel=1e-15)
    assert np.isnan(quantile(np.array([1.0, np.nan, 0.0]), 0.0)[0])
    with pytest.raises(ValueError, match="range"):
        quantile(x, 101.0)
