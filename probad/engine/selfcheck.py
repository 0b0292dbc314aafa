"""Compare compiled derivatives with finite differences of the value, along one direction.

The check errs on the side of silence. It raises only when differences over the smallest steps
that rounding allows agree with each other, from both sides, and not with the derivative.
"""

import itertools
import math
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from probad.engine.fingerprint import fingerprint
from probad.engine.source import Line
from probad.errors import CompileError

# With a round ratio, differences that are all rounding error could agree with each other.
_RATIO = 1 + math.e
_STEPS = [4e-3 / _RATIO**k for k in range(24)]
_AGREEMENT = 1e-4  # relative to the derivative
_ROUNDING = 8 * sys.float_info.epsilon
_MARGIN = 100  # a mismatch must be this much larger than all that could explain it
_WITNESSES = 3  # step sizes that must agree on it


class _Estimate(NamedTuple):
    derivative: float
    noise: float  # what rounding may have done to it
    asymmetry: float  # how much the two sides differ, beyond what a smooth function would


def is_enabled() -> bool:
    return os.environ.get("PROBAD_SELF_CHECK", "1") != "0"


_generator = np.random.default_rng(0)
_PATTERN = _generator.uniform(0.5, 1.5, 1021) * _generator.choice([-1.0, 1.0], 1021)


def direction(point: NDArray[np.float64], offset: int = 0) -> NDArray[np.float64]:
    """A fixed random direction, with each entry on the scale of the point's own."""
    pattern = _PATTERN[offset : offset + point.size]
    if pattern.size < point.size:
        pattern = _PATTERN[(offset + np.arange(point.size)) % _PATTERN.size]
    pattern = pattern.reshape(point.shape)
    return pattern * np.where(np.isfinite(point) & (point != 0), np.abs(point), 1.0)


def check(
    function: Any,
    value_at: Callable[[float], float],
    slope: float | None,
    curvature: float | None = None,
) -> bool:
    """Check derivatives of `value_at` at 0. Returns whether they were confirmed."""
    values: dict[float, float] = {}

    def value(step: float) -> float:
        if step not in values:
            try:
                values[step] = value_at(step)
            except Exception:  # the user's code refuses this point, so it is past an edge
                values[step] = math.nan
        return values[step]

    claims = [(1, "first", slope), (2, "second", curvature)]
    verdicts = [
        _compare(function, name, claimed, _estimates(value, order))
        for order, name, claimed in claims
        if claimed is not None
    ]
    return all(verdicts)


def _estimates(value: Callable[[float], float], order: int) -> Iterator[_Estimate]:
    """Richardson-extrapolated central differences, over ever smaller steps."""
    centre = value(0.0)
    for far, step in itertools.pairwise(_STEPS):
        rises = [value(t) - centre for t in (step, -step, far, -far)]
        noise = _ROUNDING * (abs(centre) + abs(rises[2]))
        if not all(_MARGIN * noise < abs(rise) < math.inf for rise in rises):
            continue  # lost in rounding, or past an edge
        odd = (rises[0] - rises[1]) / 2, (rises[2] - rises[3]) / 2
        even = (rises[0] + rises[1]) / 2, (rises[2] + rises[3]) / 2
        # The wanted part has a term in step**order, and next in step**(order + 2). The other
        # part starts at step**(3 - order), unless there is a kink.
        (near_part, far_part), other = (odd, even) if order == 1 else (even, odd)
        leading = (_RATIO**2 * near_part - far_part / _RATIO**order) / (_RATIO**2 - 1)
        asymmetry = abs(other[0] - other[1] / _RATIO ** (3 - order))
        scale = math.factorial(order) / step**order
        yield _Estimate(leading * scale, noise * scale, asymmetry * scale)


def _compare(function: Any, name: str, claimed: float, estimates: Iterator[_Estimate]) -> bool:
    if not math.isfinite(claimed):
        return False  # already plain to see
    witnesses: list[_Estimate] = []
    for estimate in estimates:
        gap = abs(estimate.derivative - claimed)
        if gap <= _AGREEMENT * abs(claimed):
            return True
        if gap < _MARGIN * estimate.noise:
            break
        witnesses.append(estimate)
    witnesses = witnesses[-_WITNESSES:]
    if len(witnesses) < _WITNESSES:
        return False
    found = witnesses[0].derivative
    spread = max(abs(each.derivative - found) for each in witnesses)
    has_settled = _MARGIN * spread < abs(found)
    if not has_settled or _MARGIN * (spread + witnesses[-1].asymmetry) >= abs(found - claimed):
        return False
    functions = fingerprint(function).functions
    place = f"\n  {Line.of(functions[0])}" if functions else ""
    raise CompileError(
        f"The compiled {name} derivative of this function is wrong at these inputs.{place}\n"
        f"Along a test direction it is {claimed:.8g}, but finite differences give {found:.8g}.\n"
        "Look for a value that is rounded, read as bits, or found by an iteration that stops "
        "before its derivative has converged. If there is none, please report this. "
        "PROBAD_SELF_CHECK=0 turns the check off."
    )
