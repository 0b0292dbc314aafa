"""Combine a parameter's declaration with a call's `start`, `fixed` and `bounds`."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from probad.data.alignment import require_entry_order
from probad.data.columns import as_numbers
from probad.errors import ProbadWarning
from probad.modeling.layout import ResolvedParameter, read_array, read_value
from probad.modeling.options import Options
from probad.modeling.parameters import Parameter, read_bounds


def resolve(name: str, declared: Parameter, options: Options) -> ResolvedParameter:
    """Return a parameter with its bounds, and with its fixed or starting value."""
    is_fixed, constraint = name in options.fixed, declared.constraint
    shape: Any = declared.shape
    label = f"The start of {name}"
    if shape is None:
        shape = () if declared.start is None else as_numbers(declared.start, label).shape
    label = f"The fixed value of {name}" if is_fixed else label
    domain = _within_bounds(name, declared, options.bounds) if name in options.bounds else declared
    lower, upper = domain.lower, domain.upper
    if constraint:
        shape = constraint.full_shape(shape, name)

    if shape:
        values = (options.fixed if is_fixed else options.start).get(name, declared.start)
        require_entry_order(values, name, label[0].lower() + label[1:])
    if is_fixed and not constraint:
        value = read_array(options.fixed[name], shape, label, allow_infinite=True)
        # A bound itself is allowed: a yield fixed at 0 is the usual null hypothesis.
        if not all(lower <= entry <= upper for entry in value.flat):
            raise ValueError(f"{name} is fixed at {value}, outside [{lower:g}, {upper:g}].")
    elif name in (given := options.fixed if is_fixed else options.start):
        value = read_value(given[name], shape, domain, label, allow_boundary=is_fixed)
    else:
        if declared.start is not None:
            value = read_value(declared.start, shape, declared, label)
        elif constraint:
            value = np.full(shape, constraint.default_start(shape[-1]))
        else:
            value = read_array(_default_start(declared.lower, declared.upper), shape, label)
        if name in options.bounds:
            value.flat[:] = [move_inside(entry, lower, upper) for entry in value.flat]
    resolved = ResolvedParameter(name, value, is_fixed, lower, upper, constraint)
    return resolved if is_fixed or constraint else _within_prior(resolved, options)


def _within_prior(p: ResolvedParameter, options: Options) -> ResolvedParameter:
    """Narrow the bounds to the prior's support, whose ends a sampler would otherwise run into."""
    if p.name not in options.prior.distributions:
        return p
    low, high = options.prior.support(p.name)
    lower, upper = max(p.lower, low), min(p.upper, high)
    if (lower, upper) == (p.lower, p.upper) or not lower < upper:  # the prior refuses the latter
        return p
    value = np.reshape([move_inside(entry, lower, upper) for entry in p.value.flat], p.value.shape)
    if p.name in options.start and ((p.value < lower) | (p.value > upper)).any():
        message = (
            f"At the given start the prior {options.prior.distributions[p.name]!r} of {p.name} is "
            f"-inf. It starts inside that prior's support ({low:g}, {high:g}) instead."
        )
        warnings.warn(message, ProbadWarning, stacklevel=6)
    return replace(p, value=value, lower=lower, upper=upper)


def _within_bounds(name: str, declared: Parameter, bounds: Any) -> Parameter:
    """Intersect the declared bounds with those of the `bounds` option."""
    if declared.constraint:
        raise ValueError(f"{name} is declared {declared.constraint.name}, so it takes no bounds.")
    low, high = read_bounds(bounds[name], f"bounds[{name!r}]")
    if low >= declared.upper or high <= declared.lower:
        raise ValueError(
            f"bounds puts {name} in ({low:g}, {high:g}), "
            f"but it can only lie in ({declared.lower:g}, {declared.upper:g})."
        )
    within = Parameter(max(declared.lower, low), min(declared.upper, high))
    is_beyond = -math.inf < low < declared.lower or declared.upper < high < math.inf
    changes_nothing = (within.lower, within.upper) == (declared.lower, declared.upper)
    if is_beyond or (changes_nothing and (low, high) != (within.lower, within.upper)):
        message = (
            f"bounds gives {name} the range ({low:g}, {high:g}), but it can only narrow the "
            f"declared ({declared.lower:g}, {declared.upper:g}). The range used is "
            f"({within.lower:g}, {within.upper:g}). To allow more, change the declaration."
        )
        warnings.warn(message, ProbadWarning, stacklevel=5)
    return within


def move_inside(value: float, lower: float, upper: float) -> float:
    """Return the value if it is strictly within the bounds, or else a nearby one that is."""
    if lower < value < upper:
        return value
    if not math.isfinite(value):
        return _default_start(lower, upper)
    bound, inward = (lower, 1) if value <= lower else (upper, -1)
    margin = max(abs(value - bound), 1e-3 * abs(bound)) or 1.0
    return bound + inward * min(margin, 0.1 * (upper - lower))


def _default_start(lower: float, upper: float) -> float:
    if lower > -math.inf and upper < math.inf:
        return 0.5 * lower + 0.5 * upper
    # Next to a huge bound, a distance of 1 would be lost to rounding.
    if lower > -math.inf:
        return lower + max(1.0, 1e-9 * abs(lower))
    return upper - max(1.0, 1e-9 * abs(upper)) if upper < math.inf else 0.0
