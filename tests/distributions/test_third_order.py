"""Third derivatives in all arguments at once, as Laplace's method takes them, against mpmath."""

import functools

import mpmath as mp
import numpy as np
import pytest

import probad as pb
from probad import distributions as d
from tests.distributions.make_references import load
from tests.distributions.row import log_complement
from tests.distributions.table import ROWS
from tests.marks import slow_except
from tests.special.third_order import TOLERANCE, assert_third_close, third_derivatives

# Beyond these, third derivatives overflow or underflow.
SMALLEST, LARGEST = 1e-90, 1e90

BY_NAME = {row.name: row for row in ROWS}
SECOND_ORDER_TAILS = ("crystalball", "double_crystalball", "invgauss", "skewnorm", "vonmises")


def usable_points(row, name):
    """Yield the stored points that are inside the support, with their largest lower derivative."""
    for point, _, expected in load(row):
        value, gradient, hessian = expected[name]
        units = np.compress(row.variables(), row.units(*point))
        is_end = not row.is_discrete and point[0] in row.frozen_in_scipy(*point[1:]).support()
        is_in_range = SMALLEST < min(units) <= max(units) < LARGEST
        if SMALLEST < abs(value) < LARGEST and is_in_range and not is_end:
            sizes = np.abs(gradient * units), np.abs(hessian * np.outer(units, units))
            yield point, max(each.max() for each in sizes)


def tolerance_at(row, point):
    """When all trials have one outcome, betabinom loses digits with the ratio of its shapes."""
    if row.family is d.betabinom and point[0] in (0, point[1]):
        return max(TOLERANCE, 1e-15 * max(point[2:]) / min(point[2:]))
    return TOLERANCE


def cancels(row, point):
    return row.family is d.voigt and 5 < abs(complex(point[0] - point[3], point[2])) / point[1] < 10


def check_points(row, name, points):
    assert points
    for point, floor in points:
        at = point, row.variables(), row.units(*point), floor, row.digits + 60
        exact = functools.partial(row.exact, name)
        assert_third_close(row.method(name), exact, *at, tolerance_at(row, point))


@pytest.mark.parametrize("family", slow_except(BY_NAME, "t", "nbinom_mean"))
def test_log_densities(family):
    row = BY_NAME[family]
    check_points(row, "logpdf", [p for p in usable_points(row, "logpdf") if not cancels(row, p[0])])


@pytest.mark.slow
@pytest.mark.xfail(raises=AssertionError, reason="a known limit: see docs/dev/accuracy.md")
def test_voigt_where_its_recurrence_cancels():
    row = BY_NAME["voigt"]
    check_points(row, "logpdf", [p for p in usable_points(row, "logpdf") if cancels(row, p[0])])


@pytest.mark.parametrize(
    "family", slow_except([name for name in BY_NAME if name not in SECOND_ORDER_TAILS], "t")
)
def test_upper_tails(family):
    """The points are in both tails, and are those of the first setting, as mpmath is slow."""
    row = BY_NAME[family]
    points = usable_points(row, "logsf")
    check_points(row, "logsf", [at for at in points if tuple(at[0][1:]) == row.settings[0]][:6])


@pytest.mark.parametrize("tail", slow_except(["logsf", "logcdf"], "logsf"))
def test_tails_of_nbinom_mean_by_both_methods(tail):
    row = BY_NAME["nbinom_mean"]
    check_points(row, tail, list(usable_points(row, tail))[::3])


@pytest.mark.parametrize("family", slow_except(SECOND_ORDER_TAILS, "skewnorm"))
def test_other_tails_refuse_by_name(family):
    row = BY_NAME[family]
    name = f"second_derivative_of_{family.removeprefix('double_')}_tail"
    with pytest.raises(pb.CompileError, match=f"cannot compile a derivative of {name} in"):
        third_derivatives(row.family.logsf, [1.0, *row.settings[0]], [0], [1.0])


@pytest.mark.slow
@pytest.mark.parametrize("wrapper", ["hurdle", "truncated"])
@pytest.mark.parametrize("family", ["poisson_log", "nbinom_mean"])
def test_counts_without_zeros(family, wrapper):
    row = BY_NAME[family]
    is_hurdle = wrapper == "hurdle"
    wrapped = d.hurdle(row.family) if is_hurdle else d.truncated(row.family, 1)

    def exact(k, *p):
        own = p[:-1] if is_hurdle else p
        rest = row.exact("logpdf", k, *own) - log_complement(row.exact("logpdf", 0, *own))
        return rest + mp.log1p(-p[-1]) if is_hurdle else rest

    for setting in row.settings:
        for k in (1, 4):
            point = [k, *setting, *[0.3] * is_hurdle]
            units = [*row.units(k, *setting), 0.3]
            variables = [False, *[True] * (len(point) - 1)]
            assert_third_close(wrapped.logpmf, exact, point, variables, units, 1.0, digits=170)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x: d.fisk.logpdf(x, 1.0, 0.0, 2.0), -0.5),
        (lambda x: d.burr12.logpdf(x, 1.0, 3.0, 0.0, 2.0), -1.0),
    ],
    ids=["fisk", "burr12"],
)
def test_the_endpoint_of_a_density_that_is_finite_there(f, expected):
    assert pb.grad(pb.grad(pb.grad(f)))(0.0) == pytest.approx(expected, rel=1e-14)
