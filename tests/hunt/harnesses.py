"""Harnesses, each of which differentiates a program through a different part of probad.

`computations` maps a name to two functions: one calls probad, and the other selects the expected
results from the oracle's.
"""

import warnings

import numpy as np

import probad
from probad.backends.arguments import Column, Constant, Variable
from probad.backends.cpu.rows import CpuRowSum
from tests.hunt.duals import Undecided

# Enough to fill a block of rows, and then the vector loop at any width, with some left over.
_ROWS = 147
_DIRECTION = np.array([0.7, -1.1, 0.4, 0.9])


class Harness:
    """The base class, which evaluates a program on one row of data."""

    returns_array = False
    order = 2  # of the oracle
    tolerance = 1e-10  # relative to the largest intermediate value

    def __init__(self, function, takes_vector):
        self.function, self.takes_vector = function, takes_vector
        self.argnums = 0 if takes_vector else (0, 1, 2)

    def expected(self, oracle, point, data):
        xs, ks, y, codes = data
        return oracle(point, (float(xs[0]), int(ks[0]), y, codes))

    def arguments(self, point, data):
        xs, ks, y, codes = data
        parameters = [point] if self.takes_vector else point.tolist()
        return *parameters, float(xs[0]), int(ks[0]), y, codes


class Transforms(Harness):
    """Tests reverse, forward and forward-over-reverse mode, with several directions at once."""

    def computations(self, point, data):
        f, argnums, args = self.function, self.argnums, self.arguments(point, data)
        return {
            "grad": (lambda: probad.value_and_grad(f, argnums)(*args), _orders(0, 1)),
            "jacfwd": (lambda: [probad.jacfwd(f, argnums)(*args)], _orders(1)),
            "hessian": (lambda: [probad.hessian(f, argnums)(*args)], _orders(2)),
        }


class Products(Harness):
    """Tests the three modes in one direction at a time, which takes half as long to compile."""

    def computations(self, point, data):
        args = self.arguments(point, data)

        def along_each_axis(function):
            for axis in np.eye(len(point)):
                tangents = [axis] if self.takes_vector else axis.tolist()
                yield probad.jvp(function, args, [*tangents, None, None, None, None])

        def forward():
            return [[derivative for _, derivative in along_each_axis(self.function)]]

        def forward_over_reverse():
            products = list(along_each_axis(probad.value_and_grad(self.function, self.argnums)))
            return *products[0][0], [row for _, (_, row) in products]

        return {
            "jvp": (forward, _orders(1)),
            "jvp of value_and_grad": (forward_over_reverse, _orders(0, 1, 2)),
        }


class Jacobians(Harness):
    """Tests `jacrev` and `jacfwd` on a function with several results."""

    returns_array = True

    def computations(self, point, data):
        args = self.arguments(point, data)

        def matrix(transform):
            blocks = transform(self.function, self.argnums)(*args)
            by_argument = not self.takes_vector and isinstance(blocks[0], np.ndarray)
            return [np.transpose(blocks) if by_argument else blocks]

        return {
            "jacrev": (lambda: matrix(probad.jacrev), _orders(1)),
            "jacfwd": (lambda: matrix(probad.jacfwd), _orders(1)),
        }


class Nested(Harness):
    """Tests the gradient of a function that calls a gradient."""

    def directional_derivative(self):
        gradient = probad.grad(self.function, self.argnums)

        def directional_vector(q, x, k, y, codes):
            g = gradient(q, x, k, y, codes)
            return (
                g[0] * _DIRECTION[0]
                + g[1] * _DIRECTION[1]
                + g[2] * _DIRECTION[2]
                + g[3] * _DIRECTION[3]
            )

        def directional_scalars(a, b, c, x, k, y, codes):
            g = gradient(a, b, c, x, k, y, codes)
            return g[0] * _DIRECTION[0] + g[1] * _DIRECTION[1] + g[2] * _DIRECTION[2]

        return directional_vector if self.takes_vector else directional_scalars

    def computations(self, point, data):
        derivative = self.directional_derivative()
        args, direction = self.arguments(point, data), _DIRECTION[: len(point)]
        return {
            "grad of grad": (
                lambda: probad.value_and_grad(derivative, self.argnums)(*args),
                lambda exact: [exact.gradient @ direction, exact.hessian @ direction],
            )
        }


class ThirdOrder(Nested):
    """Tests third derivatives, by two forward sweeps over a reverse one."""

    order = 3

    def computations(self, point, data):
        args, direction = self.arguments(point, data), _DIRECTION[: len(point)]
        gradient = probad.grad(self.directional_derivative(), self.argnums)
        other = direction[::-1].copy()
        tangents = [*([other] if self.takes_vector else other.tolist()), None, None, None, None]
        return {
            "jvp of grad of grad": (
                lambda: probad.jvp(gradient, args, tangents),
                lambda exact: [exact.hessian @ direction, exact.third @ direction @ other],
            )
        }


class Rows(Harness):
    """Tests the sum over rows that a fit uses, on a few distinct rows that repeat."""

    def expected(self, oracle, point, data):
        xs, ks, y, codes = data
        rows = [oracle(point, (float(x), int(k), y, codes)) for x, k in zip(xs, ks, strict=True)]
        repeated = [rows[row % len(rows)] for row in range(_ROWS)]
        return rows[0]._make(sum(part) for part in zip(*repeated, strict=True))

    def computations(self, point, data):
        xs, ks, y, codes = data
        variables = [Variable(point.shape)] if self.takes_vector else [Variable()] * len(point)
        columns = [Column(np.resize(column, _ROWS)) for column in (xs, ks)]
        rows = CpuRowSum(self.function, [*variables, *columns, Constant(y), Constant(codes)])
        return {
            "gradient of rows": (lambda: rows.gradient(point), _orders(0, 1)),
            "Hessian of rows": (lambda: rows.hessian(point), _orders(0, 1, 2)),
        }


class Fits(Rows):
    """Tests that a fit with no problems is at a maximum, and has the log-likelihood's curvature."""

    tolerance = 1e-5  # the Hessian may be from just before the last Newton step

    def expected(self, oracle, point, data):
        """Fit from `point`, and evaluate the oracle at the estimate."""
        xs, ks, y, codes = data
        columns = {"x": np.resize(xs, _ROWS), "k": np.resize(ks, _ROWS)}
        columns |= {"y": np.tile(y, (_ROWS, 1)), "codes": np.tile(codes, (_ROWS, 1))}
        start = {"q": point} if self.takes_vector else dict(zip("abc", point, strict=True))
        try:
            with warnings.catch_warnings(action="ignore", category=probad.ProbadWarning):
                self._result = probad.fit(self.function, columns, start=start)
            estimate = np.hstack([self._result.params[name] for name in start])
        except (ValueError, IndexError) as error:  # the program may raise anywhere on the way
            raise Undecided from error
        if self._result.problems:
            raise Undecided
        return super().expected(oracle, estimate, data)

    def computations(self, point, data):
        def select(exact):
            return [exact.value, exact.hessian, np.array(is_stationary(exact), float)]

        def is_stationary(exact):
            return abs(exact.gradient @ np.linalg.solve(exact.hessian, exact.gradient)) < 1e-6

        result = self._result
        return {"fit": (lambda: [result.loglik, -np.linalg.inv(result.cov), 1.0], select)}


def _orders(*orders):
    return lambda exact: [exact[order] for order in orders]
