"""The derivatives of log(1 − p) from those of log(p)."""

from probad.special._core.elementwise import jitable

# A value, its gradient in two variables, and the Hessian's upper triangle.
Derivatives = tuple[float, float, float, float, float, float]


@jitable
def complement_hessian(odds: float, first: float, second: float, hessian: float) -> float:
    """Return a Hessian entry of log(1 − p), from log(p)'s derivatives and the odds p/(1 − p)."""
    return -odds * hessian - (odds * first) * (second + odds * second)


@jitable
def complement(derivs: Derivatives, value: float, odds: float) -> Derivatives:
    """Return the derivatives of log(1 − p). The caller gives its value and the odds accurately."""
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
