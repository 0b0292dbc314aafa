"""h = log(1 + cy/scale)/c and its inverse, which give a tail of extremes its shape c."""

import math

from probad.special._core.elementwise import jitable
from probad.special._elementary.exponential import expm1
from probad.special._elementary.exprel import exprel
from probad.special._elementary.logarithms import shaped_log


@jitable
def exponent_of(y: float, c: float, scale: float) -> float:
    if -c * y >= scale:  # the edge of the support is rounded, and this is past the true one
        return math.inf if y > 0.0 else -math.inf
    return shaped_log(y, c, scale)


@jitable
def value_of(h: float, c: float, scale: float) -> float:
    # The product is smooth through c = 0, but its slope in h cancels near the edge.
    return scale * (h * exprel(c * h) if c * h > -1.0 else expm1(c * h) / c)
