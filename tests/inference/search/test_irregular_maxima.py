"""Maxima that Newton's steps cannot reach: on oblique edges, at steps, and in narrow valleys."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import probad as pb
from probad import distributions as d
from probad.inference.optimum import find_optimum
from tests.inference.plain import Plain, gaussian


def codes(result):
    return [problem.code for problem in result.problems]


@pytest.mark.parametrize(("size", "unit"), [(2, 1), (2, 1e4), (4, 1e-3)])
def test_the_highest_plane_under_some_points(size, unit):
    rng = np.random.default_rng(size)
    design = np.column_stack([np.ones(50), rng.uniform(0, 8, (50, size - 1))])
    y = design @ rng.uniform(0.2, 1, size) + rng.exponential(size=50)
    plane = optimize.linprog(-design.sum(axis=0), design, y, bounds=(None, None)).x

    def gap(x):
        gaps = unit * y - design @ x
        return (
            -gaps.sum() / unit if gaps.min() >= 0 else -math.inf,
            design.sum(axis=0) / unit,
            np.zeros((size, size)),
        )

    optimum = find_optimum(Plain(gap, **{f"b{j}": 0.0 for j in range(size)}))
    assert codes(optimum) == ["at_bound"]
    assert_allclose(optimum.theta, unit * plane, rtol=1e-5)


@pytest.mark.parametrize(
    ("is_inside", "nearest"),
    [(lambda x: x @ [1, 2] <= 1, [1, 0]), (lambda x: x @ x <= 1, np.array([3, 4]) / 5)],
)
def test_a_peak_beyond_a_straight_or_curved_edge(is_inside, nearest):
    peak = gaussian(np.eye(2), np.array([3.0, 4.0]))

    def cut(x):
        return peak(x) if is_inside(x) else (-math.inf, *peak(x)[1:])

    optimum = find_optimum(Plain(cut, a=-0.6, b=0.5))
    assert [(p.code, p.parameters) for p in optimum.problems] == [("at_bound", ("a", "b"))]
    assert_allclose(optimum.theta, nearest, atol=1e-3)


def test_a_parameter_that_moves_only_the_support():
    def window(x):
        middle, half = x
        value = -3 * np.log(half) if max(abs(2 - middle), abs(9 - middle)) <= half else -math.inf
        return value, [0, -3 / half], [[0, 0], [0, 3 / half**2]]

    optimum = find_optimum(Plain(window, middle=0.0, half=(25.0, 0, math.inf)))
    assert codes(optimum) == ["at_bound"]
    assert_allclose(optimum.theta, [5.5, 3.5], rtol=1e-6)


def test_an_edge_that_rounding_makes_is_no_maximum():
    def binned(low, count, scale):
        return count * math.log(special.ndtr((low + 1) / scale) - special.ndtr(low / scale))

    data = {"low": [0.0, 1, 2, 14], "count": [7000, 2700, 300, 1]}
    with pytest.warns(pb.ProbadWarning, match="rounds to 0"):
        result = pb.fit(binned, data, start={"scale": 3})
    assert not result.converged and codes(result) == ["not_converged"]


@pb.likelihood(year=pb.real(start=1950), before=pb.real(), after=pb.real(), noise=pb.positive())
def shift(t, y, year, before, after, noise):
    return d.norm.logpdf(y, before if t < year else after, noise)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("options", [{}, {"bounds": {"year": (1900, 1990)}}])
def test_the_best_change_point(seed, options):
    rng, t = np.random.default_rng(seed), np.arange(1900.0, 1990)
    y = rng.normal(10 + (t > rng.uniform(1910, 1980)))
    least = min(j * y[:j].var() + (90 - j) * y[j:].var() for j in range(1, 90))
    with pytest.warns(pb.ProbadWarning, match="or a step"):
        result = pb.fit(shift, {"t": t, "y": y}, **options)
    assert codes(result) == ["not_converged"]
    assert_allclose(result.params["noise"], math.sqrt(least / 90))


def test_a_valley_that_is_too_narrow_for_the_hessian():
    @pb.likelihood(power=pb.real(start=1), mean=pb.real(), sd=pb.positive())
    def transformed(y, power, mean, sd):
        return d.norm.logpdf((y**power - 1) / power, mean, sd) + (power - 1) * math.log(y)

    y = 3000 * stats.norm.ppf(np.linspace(0.01, 0.99, 60), 1, 0.22) ** -0.48
    result, power = pb.fit(transformed, y), stats.boxcox_normmax(y, method="mle")
    curvature = np.diff([stats.boxcox_llf(power + h, y) for h in (-0.01, 0, 0.01)], 2) / 1e-4
    assert result.params["power"] == pytest.approx(power, abs=2e-3)
    assert_allclose(result.stderr["power"], (-curvature) ** -0.5, rtol=0.01)
