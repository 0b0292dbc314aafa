"""Dual numbers of the second or third order. They share no code and no rule with the engine."""

import functools
import math
import numbers
import operator

import numpy as np
from scipy import special

_CLOSE = 1e-9


class Undecided(Exception):
    """The function is not differentiable at the point, or rounding decides a branch there."""


def _with_dual(method):
    @functools.wraps(method)
    def lifted(self, other):
        is_real = isinstance(other, Dual | numbers.Real | np.bool_)
        return method(self, Dual.of(other)) if is_real else NotImplemented

    return lifted


def _comparison(test):
    @_with_dual
    def compare(self, other):
        if abs(self.value - other.value) < _CLOSE and not self.is_copy_of(other):
            self.require_exact()
            other.require_exact()
        return bool(test(self.value, other.value))

    return compare


def _function(derivatives):
    """Make a method from a function that gives a value and its first three derivatives."""
    return lambda self: self.chain(*derivatives(self.value))


def _powers(x, n):
    factors = 1.0, n, n * (n - 1), n * (n - 1) * (n - 2)
    return [factor * x ** (n - k) if factor else 0.0 for k, factor in enumerate(factors)]


def _tanh(x):
    value, slope = np.tanh(x), np.cosh(x) ** -2
    return value, slope, -2 * value * slope, slope * (4 * value**2 - 2 * slope)


def _atan(x):
    slope = 1 / (1 + x * x)
    return np.arctan(x), slope, -2 * x * slope**2, (6 * x * x - 2) * slope**3


def _asin(x):
    slope = (1 - x * x) ** -0.5
    return np.arcsin(x), slope, x * slope**3, (1 + 2 * x * x) * slope**5


def _erf(x):
    slope = 2 * np.exp(-x * x) / math.sqrt(math.pi)
    return special.erf(x), slope, -2 * x * slope, (4 * x * x - 2) * slope


def _symmetrised(gradient, hessian):
    """Sum the three ways to multiply a vector and a symmetric matrix into a cube."""
    cube = np.multiply.outer(gradient, hessian)
    return cube + cube.transpose(1, 0, 2) + cube.transpose(1, 2, 0)


class Dual:
    """A value, and a list of its derivatives from the gradient on. A constant's list is empty.

    `magnitude` is that of the largest intermediate value, which sets the size of rounding errors.
    """

    __hash__ = None

    def __init__(self, value, derivatives=(), magnitude=1.0):
        self.value, self.derivatives = np.float64(value), derivatives
        self.gradient = derivatives[0] if derivatives else None
        self.magnitude = max(magnitude, abs(self.value), *(np.abs(x).max() for x in derivatives))

    @classmethod
    def of(cls, number):
        return number if isinstance(number, cls) else cls(number)

    @classmethod
    def variables(cls, point, order):
        zeros = [np.zeros((len(point),) * k) for k in range(2, order + 1)]
        return [cls(x, [seed, *zeros]) for x, seed in zip(point, np.eye(len(point)), strict=True)]

    def is_copy_of(self, other):
        return self.value == other.value and np.array_equal(self.gradient, other.gradient)

    def require_exact(self):
        """Raise `Undecided` unless this is a multiple of 1/64, and so probably free of rounding."""
        if self.value * 64 % 1 or (self.gradient is not None and (self.gradient * 64 % 1).any()):
            raise Undecided

    def chain(self, value, first, second, third):
        """Apply the chain rule for a function with this value and these derivatives."""
        result = [first * each for each in self.derivatives]
        if result:
            gradient, hessian = self.derivatives[:2]
            square = np.outer(gradient, gradient)
            result[1] += second * square
            if len(result) > 2:
                result[2] += second * _symmetrised(gradient, hessian)
                result[2] += third * np.multiply.outer(gradient, square)
        return Dual(value, result, self.magnitude)

    @_with_dual
    def __add__(self, other):
        ours, theirs = self.derivatives, other.derivatives
        result = list(map(np.add, ours, theirs)) or ours or theirs
        return Dual(self.value + other.value, result, max(self.magnitude, other.magnitude))

    @_with_dual
    def __mul__(self, other):
        ours = [other.value * each for each in self.derivatives]
        theirs = [self.value * each for each in other.derivatives]
        result = list(map(np.add, ours, theirs)) or ours or theirs
        if ours and theirs:
            for a, b in ((self, other), (other, self)):
                result[1] += np.outer(a.gradient, b.gradient)
                if len(result) > 2:
                    result[2] += _symmetrised(a.gradient, b.derivatives[1])
        return Dual(self.value * other.value, result, max(self.magnitude, other.magnitude))

    @_with_dual
    def __truediv__(self, other):
        quotient = self * other.chain(*_powers(other.value, -1))
        quotient.value = self.value / other.value
        return quotient

    @_with_dual
    def __pow__(self, other):
        if other.gradient is not None:
            return (other * self.log()).exp()
        return self.chain(*_powers(self.value, other.value))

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
    sin = _function(lambda x: (np.sin(x), np.cos(x), -np.sin(x), -np.cos(x)))
    cos = _function(lambda x: (np.cos(x), -np.sin(x), -np.cos(x), np.sin(x)))
    exp = _function(lambda x: [np.exp(x)] * 4)
    expm1 = _function(lambda x: (np.expm1(x), *[np.exp(x)] * 3))
    log = _function(lambda x: (np.log(x), *_powers(x, -1)[:3]))
    log1p = _function(lambda x: (np.log1p(x), *_powers(1 + x, -1)[:3]))
    sqrt = _function(lambda x: (np.sqrt(x), *_powers(x, 0.5)[1:]))
    tanh = _function(_tanh)
    atan = _function(_atan)
    asin = _function(_asin)
    erf = _function(_erf)
    lgamma = _function(lambda x: (special.gammaln(x), *special.polygamma([0, 1, 2], x)))

    def conjugate(self):
        return self


def maximum(*values):
    """Return the largest. A tie between different functions has no derivative, and is undecided."""
    best, *others = map(Dual.of, values)
    for other in others:
        is_identical = best.is_copy_of(other) and all(
            map(np.array_equal, best.derivatives, other.derivatives)
        )
        is_constant = best.gradient is None and other.gradient is None
        if not (is_identical or is_constant or abs(best.value - other.value) > _CLOSE):
            raise Undecided
        best = other if other.value > best.value else best
    return best


def minimum(*values):
    return -maximum(*(-Dual.of(value) for value in values))
