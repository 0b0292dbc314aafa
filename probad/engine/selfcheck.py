"""The comparison of compiled derivatives with finite differences, along one direction.

The check prefers a missed error to a false alarm. It raises only if the differences over the
smallest steps that rounding allows agree with each other, from both sides, and not with the
derivative.
"""

import functools
import itertools
import math
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from probad.engine.fingerprint import fingerprint
from probad.errors import CompileError

# With a round ratio, differences that are all rounding error could agree with each other.
_RATIO = 1 + math.e
_STEPS = [4e-3 / _RATIO**k for k in range(24)]
_AGREEMENT = 1e-4  # relative to the derivative
_ROUNDING = 8 * sys.float_info.epsilon
_MARGIN = 100  # a mismatch must be this much larger than all that could explain it
_AGREEING_STEPS = 3  # step sizes that must agree on it


class _Estimate(NamedTuple):
    derivative: float
    noise: float  # a bound on its rounding error
    asymmetry: float  # how much the two sides differ, beyond what a smooth function would


def is_enabled() -> bool:
    return os.environ.get("PROBAD_SELF_CHECK", "1") != "0"


_generator = np.random.default_rng(0)
_PATTERN = _generator.uniform(0.5, 1.5, 1021) * _generator.choice([-1.0, 1.0], 1021)


def direction(point: NDArray[np.float64], offset: int = 0) -> NDArray[np.float64]:
    """Return a fixed random direction, with each entry on the scale of the point's own."""
    pattern = _PATTERN[offset : offset + point.size]
    if pattern.size < point.size:
        pattern = _PATTERN[(offset + np.arange(point.size)) % _PATTERN.size]
    pattern = pattern.reshape(point.shape)
    return pattern * np.where(np.isfinite(point) & (point != 0), np.abs(point), 1.0)


def check(
    function: Any,
    value_at: Callable[[float], float],
    first: float | None,
    second: float | None = None,
) -> bool:
    """Check the derivatives of `value_at` at 0, and return whether they were confirmed."""

    @functools.cache
    def value(step: float) -> float:
        try:
            return value_at(step)
        except Exception:  # the user's code may raise anything outside its domain
            return math.nan

    derivatives = [(1, "first", first), (2, "second", second)]
    confirmed = [
        _compare(function, name, compiled, _estimates(value, order))
        for order, name, compiled in derivatives
        if compiled is not None
    ]
    return all(confirmed)


def _estimates(value: Callable[[float], float], order: int) -> Iterator[_Estimate]:
    """Yield Richardson-extrapolated central differences, over decreasing steps."""
    centre = value(0.0)
    for far, step in itertools.pairwise(_STEPS):
        changes = [value(t) - centre for t in (step, -step, far, -far)]
        noise = _ROUNDING * (abs(centre) + abs(changes[2]))
        if not all(_MARGIN * noise < abs(change) < math.inf for change in changes):
            continue  # lost in rounding, or outside the domain
        odd = (changes[0] - changes[1]) / 2, (changes[2] - changes[3]) / 2
        even = (changes[0] + changes[1]) / 2, (changes[2] + changes[3]) / 2
        # The wanted part has a term in step**order, and next in step**(order + 2). The other
        # part starts at step**(3 - order), unless there is a kink.
        (near_part, far_part), other = (odd, even) if order == 1 else (even, odd)
        leading = (_RATIO**2 * near_part - far_part / _RATIO**order) / (_RATIO**2 - 1)
        asymmetry = abs(other[0] - other[1] / _RATIO ** (3 - order))
        scale = math.factorial(order) / step**order
        yield _Estimate(leading * scale, noise * scale, asymmetry * scale)


def _compare(function: Any, name: str, compiled: float, estimates: Iterator[_Estimate]) -> bool:
    if not math.isfinite(compiled):
        return False  # the caller can see that it is not finite
    mismatches: list[_Estimate] = []
    for estimate in estimates:
        gap = abs(estimate.derivative - compiled)
        if gap <= _AGREEMENT * abs(compiled):
            return True
        if gap < _MARGIN * estimate.noise:
            break
        mismatches.append(estimate)
    mismatches = mismatches[-_AGREEING_STEPS:]
    if len(mismatches) < _AGREEING_STEPS:
        return False
    found = mismatches[0].derivative
    spread = max(abs(each.derivative - found) for each in mismatches)
    has_converged = _MARGIN * spread < abs(found)
    if not has_converged or _MARGIN * (spread + mismatches[-1].asymmetry) >= abs(found - compiled):
        return False
    place = f"\n  {line}" if (line := fingerprint(function).line) else ""
    raise CompileError(
        f"The compiled {name} derivative of this function is wrong at these inputs.{place}\n"
        f"Along a test direction it is {compiled:.8g}, but finite differences give {found:.8g}.\n"
        "Look for a value that is rounded, read as bits, or found by an iteration that stops "
        "before its derivative has converged. If there is none, please report this. "
        "PROBAD_SELF_CHECK=0 turns the check off."
    )
