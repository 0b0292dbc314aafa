"""Arithmetic on jets: functions of two variables, given by their derivatives to third order.

If a log-density is a jet at each node of a quadrature, `plus_exp` adds up the jet of its integral,
and `log_of` gives that of the log-probability.
"""

from typing import NamedTuple

from probad.special._core import jitable
from probad.special._elementary import exp, log, log1mexp


class Jet(NamedTuple):
    value: float
    x: float
    y: float
    xx: float
    xy: float
    yy: float
    xxx: float
    xxy: float
    xyy: float
    yyy: float


@jitable
def constant(value: float) -> Jet:
    return Jet(value, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@jitable
def swapped(f: Jet) -> Jet:
    """Exchange the two variables."""
    return Jet(f.value, f.y, f.x, f.yy, f.xy, f.xx, f.yyy, f.xyy, f.xxy, f.xxx)


@jitable
def with_leading(f: Jet, value: float, x: float, y: float) -> Jet:
    """Replace the value and the gradient."""
    return Jet(value, x, y, f.xx, f.xy, f.yy, f.xxx, f.xxy, f.xyy, f.yyy)


@jitable
def plus(f: Jet, factor: float, g: Jet) -> Jet:
    """Return f + factor × g."""
    return Jet(
        f.value + factor * g.value,
        f.x + factor * g.x,
        f.y + factor * g.y,
        f.xx + factor * g.xx,
        f.xy + factor * g.xy,
        f.yy + factor * g.yy,
        f.xxx + factor * g.xxx,
        f.xxy + factor * g.xxy,
        f.xyy + factor * g.xyy,
        f.yyy + factor * g.yyy,
    )


@jitable
def plus_exp(total: Jet, weight: float, f: Jet) -> Jet:
    """Return `total` plus the multiple of exp(f) whose value is `weight`."""
    if weight == 0.0:  # the derivatives of f may have overflowed
        return total
    xx, yy = f.xx + f.x * f.x, f.yy + f.y * f.y
    relative = Jet(
        1.0,
        f.x,
        f.y,
        xx,
        f.xy + f.x * f.y,
        yy,
        f.xxx + f.x * (2.0 * f.xx + xx),
        f.xxy + f.x * (2.0 * f.xy) + f.y * xx,
        f.xyy + f.y * (2.0 * f.xy) + f.x * yy,
        f.yyy + f.y * (2.0 * f.yy + yy),
    )
    return plus(total, weight, relative)


@jitable
def log_of(f: Jet) -> Jet:
    """Return log(f). Its derivatives cancel, unless the gradient of f is small for its spread."""
    r = plus(constant(0.0), 1.0 / f.value, f)
    xx, xy, yy = r.xx - r.x * r.x, r.xy - r.x * r.y, r.yy - r.y * r.y
    return Jet(
        log(f.value),
        r.x,
        r.y,
        xx,
        xy,
        yy,
        r.xxx - r.x * (2.0 * xx + r.xx),
        r.xxy - r.x * (2.0 * xy) - r.y * r.xx,
        r.xyy - r.y * (2.0 * xy) - r.x * r.yy,
        r.yyy - r.y * (2.0 * yy + r.yy),
    )


@jitable
def log_complement(f: Jet) -> Jet:
    """Return log(1 − exp(f))."""
    value = log1mexp(f.value)
    relative = plus_exp(constant(0.0), -exp(f.value - value), f)  # to 1 − exp(f)
    result = log_of(with_leading(relative, 1.0, relative.x, relative.y))
    return with_leading(result, value, result.x, result.y)
