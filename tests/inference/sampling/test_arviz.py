"""ArviZ needs Python 3.12: give this file to `uv run --python 3.13 --with arviz pytest`."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probad as pb
from probad import distributions as d

az = pytest.importorskip("arviz", minversion="1.0")


def test_summary_loo_and_trace_plot():
    x = np.random.default_rng(0).normal(3, 2, 40)
    result = pb.sample(d.norm, x, seed=1)
    tree, ours = result.to_datatree(), result.summary()
    theirs = az.summary(tree, round_to="none")
    for column in ("mean", "sd", "mcse_mean", "ess_bulk", "r_hat"):
        assert_allclose(ours[column], theirs[column], rtol=1e-5)
    tails = az.ess(tree, method="tail", prob=(0.05, 0.95))  # its default is the 11% tails
    assert_allclose(ours["ess_tail"], [tails[name] for name in ours.index], rtol=1e-5)
    # With flat priors, each left-out value has a Student's t.
    others = [np.delete(x, row) for row in range(40)]
    exact = stats.t.logpdf(x, 37, np.mean(others, 1), np.std(others, 1) * np.sqrt(40 / 37)).sum()
    assert az.loo(tree).elpd == pytest.approx(exact, abs=0.15)
    plt.switch_backend("agg")
    assert len(az.plot_trace(tree).viz["figure"].item().axes) == 2
    plt.close("all")
