"""Complex numbers whose parts are dual numbers."""

import math

import numpy as np

from tests.hunt.duals import Dual, Undecided


def _with_complex(method):
    def lifted(self, other):
        return NotImplemented if isinstance(other, np.ndarray) else method(self, Complex.of(other))

    return lifted


class Complex:
    """A complex number, with its functions written by their textbook definitions."""

    def __init__(self, real, imag=0.0):
        self.real, self.imag = Dual.of(real), Dual.of(imag)

    @classmethod
    def of(cls, number):
        return number if isinstance(number, cls) else cls(number)

    @_with_complex
    def __add__(self, other):
        return Complex(self.real + other.real, self.imag + other.imag)

    @_with_complex
    def __mul__(self, other):
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return Complex(a * c - b * d, a * d + b * c)

    @_with_complex
    def __truediv__(self, other):
        return self * other.conjugate() * (1 / other.norm())

    def __pow__(self, exponent):
        if isinstance(exponent, int | np.integer):
            return math.prod([self] * exponent, start=Complex(1.0))
        return (self.log() * exponent).exp()

    def __neg__(self):
        return self * -1.0

    def __abs__(self):
        return self.norm().sqrt()

    __radd__, __rmul__ = __add__, __mul__
    __sub__ = _with_complex(lambda self, other: self + -other)
    __rsub__ = _with_complex(lambda self, other: other + -self)
    __rtruediv__ = _with_complex(lambda self, other: other / self)

    def norm(self):
        return self.real * self.real + self.imag * self.imag

    def conjugate(self):
        return Complex(self.real, -self.imag)

    def exp(self):
        return Complex(self.imag.cos(), self.imag.sin()) * self.real.exp()

    def log(self):
        if self.real.value < 1e-9 and abs(self.imag.value) < 1e-9:
            raise Undecided  # on the branch cut
        turn = math.atan2(self.imag.value, self.real.value)
        aligned = self * Complex(math.cos(turn), -math.sin(turn))
        return Complex(0.5 * self.norm().log(), turn + (aligned.imag / aligned.real).atan())

    def sqrt(self):
        return self**0.5

    def sin(self):
        return ((self * _I).exp() - (-self * _I).exp()) / (2.0 * _I)

    def cos(self):
        return ((self * _I).exp() + (-self * _I).exp()) * 0.5


_I = Complex(0.0, 1.0)
