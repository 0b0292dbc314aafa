"""Every family's values, gradients and Hessians, from the centre to the far tails."""

import math

import mpmath as mp
import numpy as np
import pytest

import probad as pb
from probad import distributions as d
from probad.backends.arguments import Column, Constant, Variable
from probad.backends.cpu.rows import CpuRowSum
from probad.special._core.implicit import derivative_only
from tests.distributions.make_references import FUNCTIONS, load
from tests.distributions.row import label, slow_if_costly
from tests.distributions.table import ROWS
from tests.marks import slow_except
from tests.special.reference import assert_derivatives_close, exact_derivatives

TOLERANCES = (1e-12, 1e-9, 1e-7)
# An entry is compared absolutely below this fraction of the largest, in natural units.
ROUNDING = 1e-14

CONTINUOUS = [row for row in ROWS if not row.is_discrete]
each_family = pytest.mark.parametrize("row", slow_if_costly(ROWS), ids=label)


def derivatives(method, point, variables):
    pairs = list(zip(map(float, point), variables, strict=True))
    arguments = [Variable() if varies else Constant(value) for value, varies in pairs]
    return CpuRowSum(method, arguments).hessian(
        np.array([value for value, varies in pairs if varies])
    )


@np.errstate(over="ignore", invalid="ignore")
def assert_close(computed, expected, units, is_special, note):
    """Compare by order. At a special point, only zeros and tiny off-diagonals get any slack."""
    scales = 1.0, units, np.outer(units, units)
    diagonal = np.sqrt(np.abs(np.diag(expected[2])))
    off_diagonal = 0, 0, ROUNDING * np.outer(diagonal, diagonal)
    largest = 0.0
    for order, (got, exact, scale) in enumerate(zip(computed, expected, scales, strict=True)):
        largest = max(largest, np.nanmax(np.abs(exact * scale))) if order else 0.0
        floor = np.where(is_special & (exact != 0), off_diagonal[order], ROUNDING * largest / scale)
        is_right = np.abs(got - exact) <= TOLERANCES[order] * np.abs(exact) + np.fmax(floor, 1e-307)
        assert is_right.all(), f"order {order} at {note}:\n{got}\nshould be\n{exact}"


def units_of(row, point):
    return np.compress(row.variables(), row.units(*point))


@each_family
@pytest.mark.parametrize("name", FUNCTIONS)
def test_against_mpmath(row, name):
    references = list(load(row))
    assert {tuple(point[1:]) for point, _, _ in references} >= set(row.settings)
    assert {tuple(point) for point, _, _ in references} >= set(row.points)
    for point, is_special, expected in references:
        computed = derivatives(row.method(name), point, row.variables())
        if expected[name][0] == -math.inf:  # there are no derivatives to compare
            assert computed[0] == -math.inf, point
        elif expected[name][0] == 0 and row.derivatives_underflow:
            assert computed[0] == 0, point
            assert (np.abs(computed[1]) <= 2 * np.abs(expected[name][1])).all(), point
        else:
            assert_close(computed, expected[name], units_of(row, point), is_special, point)


@pytest.mark.parametrize(
    "row",
    slow_except(
        CONTINUOUS, "norm", "gamma", "t", "invgauss", "genextreme", "weibull_min", key=label
    ),
    ids=label,
)
@pytest.mark.parametrize(("name", "tail"), [("ppf", "logcdf"), ("isf", "logsf")])
def test_quantiles_against_the_implicit_function_theorem(row, name, tail):
    references = [(point, expected[tail]) for point, _, expected in load(row)]
    references = [(point, parts) for point, parts in references if -50 < parts[0] < -0.1]
    assert references
    for point, (value, gradient, hessian) in references:
        # tail(x, parameters) = log(q) is differentiated twice, in (q, parameters).
        q = math.exp(value)
        dx = np.array([1 / q, *-gradient[1:]]) / gradient[0]
        jacobian = np.vstack([dx, np.eye(len(dx))[1:]])
        quadratic, sizes = (
            jacobian.T @ hessian @ jacobian,
            np.abs(jacobian.T) @ np.abs(hessian) @ np.abs(jacobian),
        )
        quadratic[0, 0] += 1 / q**2
        sizes[0, 0] += 1 / q**2
        x, first, second = derivatives(row.method(name), [q, *point[1:]], row.variables())
        units = np.array([q, *units_of(row, point)[1:]])
        floor = ROUNDING * np.abs(dx * units).max()
        assert x == pytest.approx(point[0], rel=1e-12, abs=1e-12 * abs(value / gradient[0])), point
        assert np.all(np.abs(first - dx) <= 1e-9 * np.abs(dx) + floor / units), point
        allowed = 1e-7 * sizes / abs(gradient[0]) + floor / np.outer(units, units)
        assert np.all(np.abs(second + quadratic / gradient[0]) <= allowed), point


@each_family
def test_tails_are_constant_outside_the_support(row):
    lowest, highest = row.family.support(*row.settings[0])
    for name, x in [("logsf", lowest - 1), ("logcdf", highest + 1)]:
        value, gradient, hessian = derivatives(
            row.method(name), [x, *row.settings[0]], row.variables()
        )
        assert value == 0
        assert not gradient.any()
        assert not hessian.any()


@pytest.mark.parametrize("name", ["pdf", "cdf", "sf"])
def test_probabilities_follow_from_their_logarithms(name):
    row = next(row for row in ROWS if row.family is d.weibull_min)
    for x in (1e-9, 0.4, 3.1, 55):
        point = x, 1.7, 0, 1.3
        expected = exact_derivatives(
            lambda *point: mp.exp(row.exact(f"log{name}", *point)), point, row.units(*point)
        )
        computed = derivatives(row.method(name), point, row.variables())
        assert_close(computed, expected, units_of(row, point), False, point)


@pytest.mark.parametrize("family", [d.gamma, d.weibull_min], ids=str)
def test_a_zero_contributes_when_the_shape_is_fixed_at_one(family):
    computed = derivatives(family.logpdf, [0, 1, 0, 2], [False, False, False, True])
    assert_derivatives_close(computed, (-math.log(2), -0.5, 0.25), TOLERANCES)


def test_the_root_of_an_equation_has_no_third_derivative():
    with pytest.raises(pb.CompileError, match="numerical_quantile"):
        pb.jacfwd(pb.jacfwd(pb.jacfwd(lambda x: derivative_only(x**3))))(1.0)


def test_methods_combine_inside_a_row_function():
    def survival(time, died, age, shape, b0, b1):
        scale = math.exp(b0 + b1 * age)
        if died:
            return d.weibull_min.logpdf(time, shape, 0.0, scale)
        return d.weibull_min.logsf(time, shape, scale=scale)

    def exact(shape, b0, b1):
        total = 0
        for time, died, age in rows:
            hazard = (time / mp.exp(b0 + b1 * age)) ** shape
            total += died * mp.log(shape * hazard / time) - hazard
        return total

    rows = [(40 + 37 * i % 500, int(i % 3 > 0), 45 + 7 * i % 30) for i in range(70)]
    columns = [Column(np.array(column)) for column in zip(*rows, strict=True)]
    point = [1.3, 6.5, -0.01]
    computed = CpuRowSum(survival, [*columns, *[Variable()] * 3]).hessian(np.array(point))
    assert_derivatives_close(computed, exact_derivatives(exact, point), TOLERANCES)
