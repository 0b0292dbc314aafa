"""Gradient ascent from a start whose log-density is so low that rounding would stop a sampler."""

from collections.abc import Callable

import numpy as np

from probad._typing import Array

_FAR = -1e9  # a log-density whose rounding error is still a millionth
_MAX_STEPS = 2000  # enough to double a step across the range of doubles, and to halve it again


@np.errstate(all="ignore")
def ascend(function: Callable[[Array], tuple[float, Array]], start: Array) -> tuple[Array, Array]:
    """Return a point near enough to the posterior for the warm-up, and the gradient there.

    The method is Rprop, which works in any units. Each coordinate has its own step, which doubles
    while its gradient keeps its sign, and halves when that changes. It stops early, since a mode
    may lie in the neck of a funnel.
    """
    x, steps = start, np.full(start.size, 0.1)
    value, gradient = function(x)
    for _ in range(_MAX_STEPS):
        if not value < _FAR or ((trial := x + steps * np.sign(gradient)) == x).all():
            break
        new_value, new_gradient = function(trial)
        is_finite = np.isfinite(new_value) and np.isfinite(new_gradient).all()
        has_turned = (new_gradient * gradient < 0) & is_finite
        if is_finite and new_value >= value:
            x, value, gradient = trial, new_value, new_gradient
            steps *= np.where(has_turned, 0.5, 2.0)
        else:
            steps *= np.where(has_turned, 0.5, 1.0) if has_turned.any() else 0.5
    return x, gradient
