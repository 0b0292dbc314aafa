"""The derivatives of log(1 − p) from those of log(p), for kernels that return a jet."""

from probad.special._core.elementwise import jitable

# A value, its gradient in two variables, and the Hessian's upper triangle.
Jet = tuple[float, float, float, float, float, float]


@jitable
def complement_curvature(odds: float, first: float, second: float, curvature: float) -> float:
    """An entry of the Hessian, from log(p)'s and its two slopes. The odds are p/(1 − p)."""
    return -odds * curvature - (odds * first) * (second + odds * second)


@jitable
def complement(jet: Jet, value: float, odds: float) -> Jet:
    """The caller gives log(1 − p) and the odds, since it may know them better than log(p) does."""
    if odds == 0.0:
        return value, 0.0, 0.0, 0.0, 0.0, 0.0
    _, x, y, xx, xy, yy = jet
    return (
        value,
        -odds * x,
        -odds * y,
        complement_curvature(odds, x, x, xx),
        complement_curvature(odds, x, y, xy),
        complement_curvature(odds, y, y, yy),
    )
