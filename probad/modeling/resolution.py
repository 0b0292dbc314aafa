"""Combine a parameter's declaration with a call's `start`, `fixed` and `bounds`."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from probad._typing import Array
from probad.data.alignment import require_entry_order
from probad.data.columns import as_numbers
from probad.errors import ProbadWarning
from probad.modeling.layout import Layout
from probad.modeling.options import Options
from probad.modeling.parameters import Parameter, format_bounds, read_pair
from probad.modeling.resolved import ResolvedParameter, Value, read_array, read_value
from probad.modeling.transforms.constraints import Correlation


def resolve(name: str, declared: Parameter, options: Options) -> ResolvedParameter:
    """Return a parameter with its bounds, and with its fixed or starting value."""
    is_fixed, constraint, labels = name in options.fixed, declared.constraint, declared.labels
    shape: Any = declared.shape
    label = f"The start of {name}"
    if shape is None:
        shape = () if declared.start is None else as_numbers(declared.start, label).shape
        shape = shape or np.shape(declared.lower) or np.shape(declared.upper)
    _require_shape((declared.lower, declared.upper), shape, f"The declared bounds of {name}")
    label = f"The fixed value of {name}" if is_fixed else label
    domain = declared
    if name in options.bounds:
        domain = _within_bounds(name, declared, options.bounds, shape)
        for end in filter(np.ndim, options.bounds[name]):
            require_entry_order(end, name, f"the bounds of {name}", labels)
    lower, upper = domain.lower, domain.upper
    if constraint:
        shape = constraint.full_shape(shape, name)
        labels *= len(shape) if len(labels) == 1 else 1  # K may stand for (K, K)

    if shape:
        values = (options.fixed if is_fixed else options.start).get(name, declared.start)
        require_entry_order(values, name, label[0].lower() + label[1:], labels)
    if name in options.with_entries or np.ndim(lower) or np.ndim(upper):
        whole = ResolvedParameter(name, np.empty(shape), is_fixed, lower, upper, constraint, labels)
        if isinstance(constraint, Correlation):
            return _with_correlations(whole, declared, options)
        by_entry = _with_entries(whole, declared, options)
        return by_entry if by_entry.is_fixed else _within_prior(by_entry, options)
    if is_fixed and not constraint:
        value = read_array(options.fixed[name], shape, label, allow_infinite=True)
        # A bound itself is allowed: a yield fixed at 0 is the usual null hypothesis.
        if not all(lower <= entry <= upper for entry in value.flat):
            raise ValueError(f"{name} is fixed at {value}, outside [{lower:g}, {upper:g}].")
    elif name in (given := options.fixed if is_fixed else options.start):
        value = read_value(given[name], shape, domain, label, allow_boundary=is_fixed)
    else:
        value = _declared_start(name, declared, shape)
        if name in options.bounds:
            value = _moved_inside(value, lower, upper)
    resolved = ResolvedParameter(name, value, is_fixed, lower, upper, constraint, labels)
    may_narrow = options.prior.distributions and not (is_fixed or constraint)
    return _within_prior(resolved, options) if may_narrow else resolved


def with_given_entries(estimated: Layout, resolved: Layout, options: Options) -> Layout:
    """Return a model's estimated start, with what the options say of single entries restored."""
    parameters = []
    for p, own in zip(resolved.parameters.values(), estimated.parameters.values(), strict=True):
        if own is not p and not p.is_fixed and not p.constraint:
            is_given = p.is_constant().copy()
            is_given.flat[list(p.named_entries("start", options.start))] = True
            value = np.where(is_given, p.value, _moved_inside(own.value, p.lower, p.upper))
            parameters.append(replace(own, value=value))
        else:
            parameters.append(own)
    return Layout(parameters)


def _declared_start(name: str, declared: Parameter, shape: tuple[int, ...]) -> Array:
    label = f"The start of {name}"
    if np.ndim(declared.lower) or np.ndim(declared.upper):
        lower, upper = np.full(shape, declared.lower), np.full(shape, declared.upper)
        if declared.start is None:
            return _moved_inside(np.full(shape, math.nan), lower, upper)
        whole = ResolvedParameter(name, np.empty(shape), False, lower, upper)
        return whole.read_free(declared.start, label)
    if declared.start is not None:
        return read_value(declared.start, shape, declared, label)
    if declared.constraint:
        return np.full(shape, declared.constraint.default_start(shape[-1]))
    return read_array(_default_start(declared.lower, declared.upper), shape, label)


def _with_entries(p: ResolvedParameter, declared: Parameter, options: Options) -> ResolvedParameter:
    """Resolve an array whose entries have their own bounds, or are named by the options."""
    name, shape = p.name, p.value.shape
    p.named_entries("prior", options.prior.keys)  # it is checked even if the array is fixed
    lower, upper = np.full(shape, p.lower), np.full(shape, p.upper)
    for at, key in p.named_entries("bounds", options.bounds).items():
        own = (np.full(shape, end).flat[at] for end in (declared.lower, declared.upper))
        within = _within_bounds(key, Parameter(*own), options.bounds, ())
        lower.flat[at], upper.flat[at] = within.lower, within.upper
    value = _moved_inside(_declared_start(name, declared, shape), lower, upper)
    for option, what in (("start", "start"), ("fixed", "fixed value")):
        given = getattr(options, option)
        entries, is_infinite_allowed = (
            p.named_entries(option, given),
            option == "fixed" and p.is_fixed,
        )
        if name in given:
            value = read_array(given[name], shape, f"The {what} of {name}", is_infinite_allowed)
        for at, key in entries.items():
            value.flat[at] = read_array(given[key], (), f"The {what} of {key}", is_infinite_allowed)
    is_fixed = np.full(shape, p.is_fixed)
    is_fixed.flat[list(p.named_entries("fixed", options.fixed))] = True
    is_on_bound = (value == lower) | (value == upper)
    for at in np.flatnonzero((value < lower) | (value > upper) | (is_on_bound & ~is_fixed))[:1]:
        entry, ends = p.entry_names(display=True)[at], f"{lower.flat[at]:g}, {upper.flat[at]:g}"
        raise ValueError(
            f"{entry} is fixed at {value.flat[at]}, outside [{ends}]."
            if is_fixed.flat[at]
            else f"The start of {entry} is {value.flat[at]}, but must lie strictly within ({ends})."
        )
    p = replace(p, value=value, lower=_compact(lower), upper=_compact(upper))
    if is_fixed.all():
        return replace(p, is_fixed=True)
    return replace(p, fixed_entries=is_fixed) if is_fixed.any() else p


def _with_correlations(
    p: ResolvedParameter, declared: Parameter, options: Options
) -> ResolvedParameter:
    """Resolve a correlation matrix of which `start` or `fixed` names single entries."""
    for option, keys in (("prior", options.prior.keys), ("bounds", options.bounds)):
        p.named_entries(option, keys)  # which refuses any
    name, shape, plain = p.name, p.value.shape, replace(p, constraint=None)
    assert p.constraint is not None
    is_fixed = p.is_fixed or bool(plain.named_entries("fixed", options.fixed))
    option, what = ("fixed", "fixed value") if is_fixed else ("start", "start")
    given, label = getattr(options, option), f"The {what} of {name}"
    value = read_value(given.get(name, 0.0), shape, declared, label, allow_boundary=is_fixed)
    entries, is_named = plain.named_entries(option, given), np.zeros(shape, dtype=bool)
    for at, key in entries.items():
        value.flat[at], is_named.flat[at] = read_array(given[key], (), f"The {what} of {key}"), True
    value = np.where(is_named.T & ~is_named, value.T, value)
    is_left = ~(is_named | is_named.T | p.constraint.is_constant(len(value)))
    if is_fixed and not p.is_fixed and is_left.any():
        raise ValueError(
            f"fixed names {next(iter(entries.values()))!r}, but the correlations of {name} can be "
            "fixed only all together. To make a term independent of the others, give it a bar of "
            "its own, as in (1 + x | g) + (0 + z | g)."
        )
    return replace(p, value=p.constraint.checked(value, label, is_fixed), is_fixed=is_fixed)


def _within_prior(p: ResolvedParameter, options: Options) -> ResolvedParameter:
    """Narrow the bounds to the prior's support, whose ends a sampler would otherwise run into."""
    if (support := options.prior.support(p)) is None:
        return p
    lower, upper = np.maximum(p.lower, support[0]), np.minimum(p.upper, support[1])
    if ((lower == p.lower) & (upper == p.upper)).all() or not (lower < upper).all():
        return p  # the prior refuses an empty range
    is_given = np.full(p.value.shape, p.name in options.start)
    is_given.flat[list(p.named_entries("start", options.start))] = True
    for at in np.flatnonzero(is_given & ((p.value < lower) | (p.value > upper)))[:1]:
        key = p.named_entries("prior", options.prior.keys).get(int(at), p.name)
        low, high = (end.flat[at] for end in support)
        message = (
            f"At the given start the prior {options.prior.distributions[key]!r} of {key} is "
            f"-inf. It starts inside that prior's support ({low:g}, {high:g}) instead."
        )
        warnings.warn(message, ProbadWarning, stacklevel=7)
    value = np.where(p.is_constant(), p.value, _moved_inside(p.value, lower, upper))
    return replace(p, value=value, lower=_compact(lower), upper=_compact(upper))


def _compact(bounds: Array) -> Value:
    """Return the entries' bounds as one number, if they are all the same."""
    return float(bounds.flat[0]) if bounds.size and (bounds == bounds.flat[0]).all() else bounds


def _moved_inside(value: Array, lower: Value, upper: Value) -> Array:
    entries = np.broadcast(value, lower, upper)
    return np.reshape([move_inside(*each) for each in entries], value.shape)


def _require_shape(bounds: tuple[Value, Value], shape: tuple[int, ...], label: str) -> None:
    for end in bounds:
        if np.shape(end) not in ((), shape):
            expected = f"has shape {shape}" if shape else "is a scalar"
            raise ValueError(f"{label} have shape {np.shape(end)}, but the parameter {expected}.")


def _within_bounds(
    name: str, declared: Parameter, bounds: Any, shape: tuple[int, ...]
) -> Parameter:
    """Intersect the declared bounds with those of the `bounds` option."""
    if declared.constraint:
        raise ValueError(f"{name} is declared {declared.constraint.name}, so it takes no bounds.")
    low, high = read_pair(bounds[name], f"bounds[{name!r}]")
    _require_shape((low, high), shape, f"The bounds of {name}")
    least, most = declared.lower, declared.upper
    if np.any((low >= most) | (high <= least)):
        raise ValueError(
            f"bounds puts {name} in ({format_bounds(low, high)}), "
            f"but it can only lie in ({format_bounds(least, most)})."
        )
    lower, upper = _compact(np.maximum(least, low)), _compact(np.minimum(most, high))
    is_beyond = np.any((low > -math.inf) & (low < least) | (most < high) & (high < math.inf))
    changes_nothing = np.all((lower == least) & (upper == most))
    if is_beyond or (changes_nothing and np.any((low != lower) | (high != upper))):
        message = (
            f"bounds gives {name} the range ({format_bounds(low, high)}), but it can only narrow "
            f"the declared ({format_bounds(least, most)}). The range used is "
            f"({format_bounds(lower, upper)}). To allow more, change the declaration."
        )
        warnings.warn(message, ProbadWarning, stacklevel=6)
    return Parameter(lower, upper)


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
