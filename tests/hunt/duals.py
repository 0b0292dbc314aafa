"""Second-order dual numbers. They share no code and no rule with the engine."""

import functools
import math
import operator

import numpy as np
from scipy import special

_CLOSE = 1e-9


class Undecided(Exception):
    """The function is not differentiable at the point, or rounding decides a branch there."""


def _with_dual(method):
    @functools.wraps(method)
    def lifted(self, other):
        return NotImplemented if isinstance(other, np.ndarray) else method(self, Dual.of(other))

    return lifted


def _comparison(test):
    @_with_dual
    def compare(self, other):
        if abs(self.value - other.value) < _CLOSE and not self.is_copy_of(other):
            self.require_exact()
            other.require_exact()
        return bool(test(self.value, other.value))

    return compare


def _function(value, derivative, second_derivative):
    return lambda self: self.chain(*(f(self.value) for f in (value, derivative, second_derivative)))


class Dual:
    """A value, its gradient and its Hessian. Those of a constant are None.

    `magnitude` is that of the largest intermediate value, which sets the size of rounding errors.
    """

    __hash__ = None

    def __init__(self, value, gradient=None, hessian=None, magnitude=1.0):
        self.value, self.gradient, self.hessian = np.float64(value), gradient, hessian
        self.magnitude = max(magnitude, abs(self.value))
        if gradient is not None:
            self.magnitude = max(self.magnitude, np.abs(gradient).max(), np.abs(hessian).max())

    @classmethod
    def of(cls, number):
        return number if isinstance(number, cls) else cls(number)

    @classmethod
    def variables(cls, point):
        dim = len(point)
        return [
            cls(x, seed, np.zeros((dim, dim))) for x, seed in zip(point, np.eye(dim), strict=True)
        ]

    def is_copy_of(self, other):
        return self.value == other.value and np.array_equal(self.gradient, other.gradient)

    def require_exact(self):
        """Raise `Undecided` unless this is a multiple of 1/64, and so probably free of rounding."""
        if self.value * 64 % 1 or (self.gradient is not None and (self.gradient * 64 % 1).any()):
            raise Undecided

    def chain(self, value, derivative, second_derivative):
        """Apply the chain rule for a function with this value and these derivatives."""
        if self.gradient is None:
            return Dual(value, magnitude=self.magnitude)
        hessian = derivative * self.hessian + second_derivative * np.outer(
            self.gradient, self.gradient
        )
        return Dual(value, derivative * self.gradient, hessian, self.magnitude)

    @_with_dual
    def __add__(self, other):
        value, magnitude = self.value + other.value, max(self.magnitude, other.magnitude)
        if self.gradient is None or other.gradient is None:
            varying = other if self.gradient is None else self
            return Dual(value, varying.gradient, varying.hessian, magnitude)
        return Dual(value, self.gradient + other.gradient, self.hessian + other.hessian, magnitude)

    @_with_dual
    def __mul__(self, other):
        value, magnitude = self.value * other.value, max(self.magnitude, other.magnitude)
        if self.gradient is None and other.gradient is None:
            return Dual(value, magnitude=magnitude)
        if self.gradient is None:
            return Dual(value, self.value * other.gradient, self.value * other.hessian, magnitude)
        if other.gradient is None:
            return other * self
        gradient = self.value * other.gradient + other.value * self.gradient
        cross = np.outer(self.gradient, other.gradient)
        hessian = self.value * other.hessian + other.value * self.hessian + cross + cross.T
        return Dual(value, gradient, hessian, magnitude)

    @_with_dual
    def __truediv__(self, other):
        x = other.value
        quotient = self * other.chain(1 / x, -1 / x**2, 2 / x**3)
        quotient.value = self.value / x
        return quotient

    @_with_dual
    def __pow__(self, other):
        x, n = self.value, other.value
        if other.gradient is not None:
            return (other * self.log()).exp()
        derivative = n * x ** (n - 1) if n else 0.0
        return self.chain(x**n, derivative, n * (n - 1) * x ** (n - 2) if n not in (0, 1) else 0.0)

    @_with_dual
    def __mod__(self, other):
        remainder = self - other * math.floor(self / other)
        if remainder.gradient is not None and abs(remainder.value) < _CLOSE:
            raise Undecided  # the function jumps here
        return remainder

    def __neg__(self):
        return self * -1.0

    def __abs__(self):
        return maximum(self, -self)

    def __floor__(self):
        if not abs(self.value) < 1e9:
            raise Undecided
        if abs(self.value - round(self.value)) < _CLOSE:
            self.require_exact()
        return math.floor(self.value)

    def __int__(self):
        return math.floor(self) if self.value >= 0 else -math.floor(-self)

    def __bool__(self):
        return self != 0.0

    __radd__, __rmul__ = __add__, __mul__
    __sub__ = _with_dual(lambda self, other: self + -other)
    __rsub__ = _with_dual(lambda self, other: other + -self)
    __rtruediv__ = _with_dual(lambda self, other: other / self)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)

    # NumPy calls these by name on arrays of objects.
    sin = _function(np.sin, np.cos, lambda x: -np.sin(x))
    cos = _function(np.cos, lambda x: -np.sin(x), lambda x: -np.cos(x))
    exp = _function(np.exp, np.exp, np.exp)
    expm1 = _function(np.expm1, np.exp, np.exp)
    log = _function(np.log, lambda x: 1 / x, lambda x: -1 / x**2)
    log1p = _function(np.log1p, lambda x: 1 / (1 + x), lambda x: -1 / (1 + x) ** 2)
    sqrt = _function(np.sqrt, lambda x: 0.5 / np.sqrt(x), lambda x: -0.25 / np.sqrt(x) ** 3)
    tanh = _function(
        np.tanh, lambda x: np.cosh(x) ** -2, lambda x: -2 * np.tanh(x) * np.cosh(x) ** -2
    )
    atan = _function(np.arctan, lambda x: 1 / (1 + x * x), lambda x: -2 * x / (1 + x * x) ** 2)
    asin = _function(np.arcsin, lambda x: (1 - x * x) ** -0.5, lambda x: x * (1 - x * x) ** -1.5)
    erf = _function(
        special.erf,
        lambda x: 2 * np.exp(-x * x) / math.sqrt(math.pi),
        lambda x: -4 * x * np.exp(-x * x) / math.sqrt(math.pi),
    )
    lgamma = _function(special.gammaln, special.digamma, lambda x: special.polygamma(1, x))


def maximum(*numbers):
    """Return the largest. A tie between different functions has no derivative, and is undecided."""
    best, *others = map(Dual.of, numbers)
    for other in others:
        is_identical = best.is_copy_of(other) and np.array_equal(best.hessian, other.hessian)
        is_constant = best.gradient is None and other.gradient is None
        if not (is_identical or is_constant or abs(best.value - other.value) > _CLOSE):
            raise Undecided
        best = other if other.value > best.value else best
    return best


def minimum(*numbers):
    return -maximum(*(-Dual.of(number) for number in numbers))
