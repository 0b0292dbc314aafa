"""Fits with many parameters, and long ones."""

import _thread
import io
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probad as pb
from probad import distributions as d
from probad.modeling.density import Density


@pb.likelihood(level=pb.real(shape="J"), slope=pb.real(), sigma=pb.positive())
def panel(y, x, group, level, slope, sigma):
    return d.norm.logpdf(y, level[group] + slope * x, sigma)


@pb.likelihood(log_rate=pb.real(shape="J"))
def counts(k, group, log_rate):
    return k * log_rate[group] - np.exp(log_rate[group])


def panel_data(groups, unit=1.0):
    """The data, and the least-squares slope and its error."""
    random, group = np.random.default_rng(0), np.arange(6 * groups) % groups
    x = 50 + random.normal(size=groups)[group] + random.normal(size=len(group))
    y = (3 * random.normal(size=groups)[group] + 2 * x + random.normal(size=len(group))) * unit
    dx, dy = (v - np.bincount(group, v)[group] / 6 for v in (x, y))
    slope = dx @ dy / (dx @ dx)
    error = np.sqrt(np.mean((dy - slope * dx) ** 2) / (dx @ dx))
    return {"y": y, "x": x, "group": group, "J": groups}, slope, error


@pytest.mark.parametrize("method", ["auto", "lbfgs", "newton"])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_every_method_gives_the_same_estimates_and_errors(method, unit):
    data, slope, error = panel_data(150, unit)
    result = pb.fit(panel, data, method=method)
    assert_allclose([result.params["slope"], result.stderr["slope"]], [slope, error], rtol=1e-7)


@pytest.mark.parametrize("method", ["auto", "lbfgs"])
def test_too_many_for_a_covariance(method, monkeypatch):
    monkeypatch.setattr(Density, "hessian", None)
    data, slope, error = panel_data(3000)
    with pytest.warns(pb.ProbadWarning, match="3,002 free parameters.*no standard errors"):
        result = pb.fit(panel, data, method=method)
    assert (result.converged, result.problems) == (True, ())
    assert abs(result.params["slope"] - slope) < 1e-3 * error
    assert np.isnan(result.stderr["slope"])
    with pytest.raises(pb.ProbadError, match="at most 2,500"):
        result.cov  # noqa: B018
    with pytest.raises(ValueError, match="at most 2,500"):
        pb.fit(panel, data, method="newton")


@pytest.mark.parametrize("groups", [120, 3000])
def test_empty_groups_are_named_among_many(groups):
    group = np.arange(2 * groups) % groups
    k = np.where(np.isin(group, [7, 70]), 0, 1 + group % 5)
    with pytest.warns(pb.ProbadWarning):
        result = pb.fit(counts, {"k": k, "group": group, "J": groups})
    (problem,) = result.problems
    assert (problem.code, problem.parameters) == ("no_finite_mle", ("log_rate[7]", "log_rate[70]"))


def test_an_unknown_method_lists_the_known():
    with pytest.raises(ValueError, match="one of 'auto', 'newton', 'newton-cg', 'lbfgs'"):
        pb.fit(d.norm, [1, 2], method="bfgs")


@pytest.mark.parametrize(
    ("progress", "is_terminal", "shows"),
    [(True, False, True), (None, True, True), (None, False, False), (False, True, False)],
)
def test_progress(progress, is_terminal, shows, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr("probad.inference.progress._QUIET_SECONDS", 0)
    pb.fit(d.norm, [1, 2], progress=progress)
    assert stream.getvalue().startswith("\rnorm: step 1, log-density -1.4516") == shows


def test_ctrl_c_stops_a_fit_and_notes_the_best_point(monkeypatch):
    hessian, calls = Density.hessian, []

    def interrupted(density, theta):
        calls.append(theta)
        if len(calls) == 3:
            _thread.interrupt_main()
        return hessian(density, theta)

    monkeypatch.setattr(Density, "hessian", interrupted)
    with pytest.raises(KeyboardInterrupt) as caught:
        pb.fit(d.norm, [1, 2], start={"loc": 100, "scale": 1})
    assert len(calls) == 3
    assert caught.value.__notes__[0].startswith("The best point so far was loc = ")
