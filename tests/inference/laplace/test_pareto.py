import math

import numpy as np
import pytest
from scipy import stats

from probad.inference.laplace.psis import pareto_k


@pytest.mark.parametrize("shape", [-0.3, 0.2, 0.7, 1.5])
def test_it_finds_the_shape_of_a_pareto_tail(shape):
    ratios = stats.genpareto.ppf((np.arange(100_000) + 0.5) / 100_000, shape)
    assert pareto_k(np.log(ratios) + 1e4) == pytest.approx(shape, abs=0.02)


def test_ratios_that_hardly_differ_have_no_tail():
    heavy = np.random.default_rng(0).pareto(1.0, 1000)
    assert pareto_k(np.zeros(1000)) == 0
    assert 0 < pareto_k(1e-12 * heavy) < 1e-9


def test_a_few_draws_with_all_the_weight():
    assert pareto_k(np.r_[np.zeros(3), np.full(997, -math.inf)]) == math.inf
    assert pareto_k(-100.0 * np.arange(1000)) > 10
