"""The stopping rule of every minimiser here, in plain code that can also be compiled.

The function is taken to be minus a log-likelihood, or a pure number like one. The Newton
decrement √(g·H⁻¹·g) is then the distance to the minimum in standard errors, whatever the units.
"""

# Convergence needs the Newton decrement to be this small, ...
DISTANCE = 1e-3
# ... and the Hessian to change by no more than this fraction on the way to the minimum.
_CURVATURE_TOLERANCE = 1e-7
# The decrement that suffices when rounding error keeps Newton steps from getting nearer.
ROUNDING_DISTANCE = 1e-2
# While the Hessian changes by less than this fraction over a step, the quadratic model is sound.
STEADY_CURVATURE = 0.05
# A change of less than this fraction of the value cannot be told from rounding error.
RESOLUTION = 1e-12


def is_near_minimum(distance: float, previous: float, change: float) -> bool:
    """Tell whether one more Newton step on a convex model ends at a strict minimum.

    A small gradient is not enough: it also vanishes on the way to an infimum at infinity. There
    the Hessian keeps changing by half of itself or more with each step, while near a minimum its
    change shrinks with the distance. `change` is that since the decrement was `previous`.
    """
    if not change < STEADY_CURVATURE:
        return False
    if distance >= 0.5 * previous:  # only rounding makes a sound step this poor
        return distance < ROUNDING_DISTANCE
    return distance < DISTANCE and change * distance / previous < _CURVATURE_TOLERANCE


def is_noise(predicted: float, gain: float, value: float) -> bool:
    """Tell whether a step's gain is lost in the rounding of the value.

    Such a step is accepted, since the derivatives are accurate for longer than the value is.
    """
    noise = max(RESOLUTION * abs(value), ROUNDING_DISTANCE * ROUNDING_DISTANCE)
    return predicted < noise and gain > -noise
