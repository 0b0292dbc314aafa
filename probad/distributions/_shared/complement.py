"""The derivatives of log(1 − p) from those of log(p)."""

from probad.special._core import jitable
from probad.special._core.joint import Derivatives


@jitable
def complement_hessian(odds: float, first: float, second: float, hessian: float) -> float:
    """Return a Hessian entry of log(1 − p), from log(p)'s derivatives and the odds p/(1 − p)."""
    return -odds * hessian - (odds * first) * (second + odds * second)


@jitable
def complement(derivs: Derivatives, value: float, odds: float) -> Derivatives:
    """Return the derivatives of log(1 − p) in two variables, given its value and the odds."""
    if odds == 0.0:
        return value, 0.0, 0.0, 0.0, 0.0, 0.0
    _, x, y, xx, xy, yy = derivs
    return (
        value,
        -odds * x,
        -odds * y,
        complement_hessian(odds, x, x, xx),
        complement_hessian(odds, x, y, xy),
        complement_hessian(odds, y, y, yy),
    )
