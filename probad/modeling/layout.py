"""Which parameters are free, where they start, and where they lie in the flat vector."""

import itertools
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.backends.arguments import Constant, Variable
from probad.data.arrays import as_numbers
from probad.data.names import entry_names, listing, require_known
from probad.modeling.parameters import Parameter, read_bounds
from probad.modeling.transforms.constraints import Constraint

Value = float | Array


@dataclass(frozen=True)
class Choices:
    """What one call says about the parameters, each by name."""

    start: Mapping[str, Any]
    fixed: Mapping[str, Any]
    bounds: Mapping[str, Any]
    free: tuple[str, ...]

    def require_known(self, parameters: Collection[str], owner: str) -> None:
        for option, names in vars(self).items():
            require_known(option, names, parameters, f"the parameters of {owner}")
        for name in self.free:
            if name in self.fixed:
                raise ValueError(f"{name} is in both fixed and free.")


@dataclass(frozen=True, eq=False)
class ResolvedParameter:
    """One parameter with everything settled. `value` is its start unless it is fixed."""

    name: str
    value: Array
    is_fixed: bool
    lower: float
    upper: float
    constraint: Constraint | None = None

    def is_constant(self) -> NDArray[np.bool_]:
        """The entries that cannot vary, such as those above a Cholesky factor's diagonal."""
        if self.is_fixed or self.constraint is None:
            return np.full(self.value.shape, self.is_fixed)
        return np.broadcast_to(self.constraint.is_constant(self.value.shape[-1]), self.value.shape)

    def read_inside(self, given: Any, label: str) -> Array:
        """A user's value for this parameter, which must be strictly within what is allowed."""
        if self.constraint is None:
            return _read_inside(given, self.value.shape, self.lower, self.upper, label)
        return _read_constrained(given, self.value.shape, self.constraint, label, allow_edge=False)


class Layout:
    """The parameters of a bound model. The free ones fill theta in order, each in C order."""

    def __init__(self, parameters: list[ResolvedParameter]) -> None:
        self.parameters = {parameter.name: parameter for parameter in parameters}
        self.positions: dict[str, range] = {}
        start: list[float] = []
        limits: list[tuple[float, float]] = []
        for parameter in parameters:
            if not parameter.is_fixed:
                self.positions[parameter.name] = range(
                    len(start), len(start) + parameter.value.size
                )
                start += parameter.value.ravel().tolist()
                limits += [(parameter.lower, parameter.upper)] * parameter.value.size
        self.start = np.array(start)
        self.lower, self.upper = np.array(limits).reshape(-1, 2).T

    def argument(self, name: str) -> Constant | Variable:
        parameter = self.parameters[name]
        return (
            Constant(_plain(parameter.value))
            if parameter.is_fixed
            else Variable(parameter.value.shape)
        )

    def entry_names(self) -> list[str]:
        """A name for each entry of theta."""
        shapes = {name: self.parameters[name].value.shape for name in self.positions}
        return [entry for name, shape in shapes.items() for entry in entry_names(name, shape)]

    def varying(self) -> NDArray[np.bool_]:
        """The entries of theta that no constraint makes constant."""
        constant = [self.parameters[name].is_constant().ravel() for name in self.positions]
        return ~np.concatenate([np.zeros(0, dtype=bool), *constant])

    def varying_part(self, theta: Array) -> tuple[list[str], Array]:
        """The names of those entries, and their part of the last axis of many a theta."""
        varying = self.varying()
        names = list(itertools.compress(self.entry_names(), varying))
        return names, theta if varying.all() else theta[..., varying]

    def split(self, flat: Array) -> dict[str, Value]:
        """A vector laid out like theta, by the names of the free parameters."""
        return {
            name: _plain(flat[span.start : span.stop].reshape(self.parameters[name].value.shape))
            for name, span in self.positions.items()
        }

    def values(self, theta: Array) -> dict[str, Value]:
        """Every parameter by name, the fixed ones too."""
        free = self.split(theta)
        return {
            name: _plain(parameter.value) if parameter.is_fixed else free[name]
            for name, parameter in self.parameters.items()
        }

    def join(self, values: Mapping[str, Any], owner: str) -> Array:
        """The inverse of `values`, for a user's dict. Fixed parameters may be left out."""
        if not hasattr(values, "keys"):
            raise TypeError(f"params must be a dict by name, not {type(values).__name__}.")
        require_known("params", values.keys(), self.parameters, f"the parameters of {owner}")
        if missing := [name for name in self.positions if name not in values]:
            raise ValueError(f"params has no value for {listing(missing)}.")
        theta = np.empty(self.start.size)
        for name, given in dict(values).items():
            parameter, label = self.parameters[name], f"The value of {name}"
            if not parameter.is_fixed:
                theta[self.positions[name]] = parameter.read_inside(given, label).ravel()
            elif not np.array_equal(_read(given, parameter.value.shape, label), parameter.value):
                raise ValueError(f"{label} is {given}, but it is fixed at {parameter.value}.")
        return theta


def settle(
    name: str, declared: Parameter, choices: Choices, size_of: Callable[[str, str], int]
) -> ResolvedParameter:
    """Combine a declaration with a call's choices. `size_of` reads a shape's strings."""
    if declared.shape is not None:
        shape = tuple(size_of(n, name) if isinstance(n, str) else n for n in declared.shape)
    elif declared.start is not None:
        shape = as_numbers(declared.start, f"The start of {name}").shape
    else:
        shape = ()
    if declared.constraint is not None:
        return _settle_constrained(name, declared, declared.constraint, choices, shape)

    lower, upper = declared.lower, declared.upper
    if name in choices.bounds:
        low, high = read_bounds(choices.bounds[name], f"bounds[{name!r}]")
        if low >= upper or high <= lower:
            raise ValueError(
                f"bounds puts {name} in ({low:g}, {high:g}), "
                f"but it can only lie in ({lower:g}, {upper:g})."
            )
        lower, upper = max(lower, low), min(upper, high)

    if name in choices.fixed:
        value = _read(
            choices.fixed[name], shape, f"The fixed value of {name}", may_be_infinite=True
        )
        # A limit itself is allowed: a yield fixed at 0 is the usual null hypothesis.
        if not all(lower <= entry <= upper for entry in value.flat):
            raise ValueError(f"{name} is fixed at {value}, outside [{lower:g}, {upper:g}].")
        return ResolvedParameter(name, value, True, lower, upper)

    label = f"The start of {name}"
    if name in choices.start:
        value = _read_inside(choices.start[name], shape, lower, upper, label)
    else:
        if declared.start is None:
            value = np.full(shape, _default_start(declared.lower, declared.upper))
        else:
            value = _read_inside(declared.start, shape, declared.lower, declared.upper, label)
        if name in choices.bounds:
            value.flat[:] = [move_inside(entry, lower, upper) for entry in value.flat]
    return ResolvedParameter(name, value, False, lower, upper)


def _settle_constrained(
    name: str, declared: Parameter, constraint: Constraint, choices: Choices, shape: tuple[int, ...]
) -> ResolvedParameter:
    if name in choices.bounds:
        raise ValueError(f"{name} is declared {constraint.name}, so it takes no bounds.")
    shape = constraint.full_shape(shape, name)
    is_fixed = name in choices.fixed
    if is_fixed:
        given, label = choices.fixed[name], f"The fixed value of {name}"
    else:
        default = constraint.default_start(shape[-1]) if declared.start is None else declared.start
        given, label = choices.start.get(name, default), f"The start of {name}"
    value = _read_constrained(given, shape, constraint, label, allow_edge=is_fixed)
    return ResolvedParameter(name, value, is_fixed, declared.lower, declared.upper, constraint)


def move_inside(value: float, lower: float, upper: float) -> float:
    """The value if it is strictly within the limits, or else a nearby one that is."""
    if lower < value < upper:
        return value
    if not math.isfinite(value):
        return _default_start(lower, upper)
    limit, inward = (lower, 1) if value <= lower else (upper, -1)
    margin = max(abs(value - limit), 1e-3 * abs(limit)) or 1.0
    return limit + inward * min(margin, 0.1 * (upper - lower))


def _default_start(lower: float, upper: float) -> float:
    if lower > -math.inf and upper < math.inf:
        return 0.5 * lower + 0.5 * upper
    # Beside a huge limit, a distance of 1 would be lost to rounding.
    if lower > -math.inf:
        return lower + max(1.0, 1e-9 * abs(lower))
    if upper < math.inf:
        return upper - max(1.0, 1e-9 * abs(upper))
    return 0.0


def _read_inside(
    given: Any, shape: tuple[int, ...], lower: float, upper: float, label: str
) -> Array:
    value = _read(given, shape, label)
    if not all(lower < entry < upper for entry in value.flat):
        raise ValueError(
            f"{label} is {value}, but must lie strictly within ({lower:g}, {upper:g})."
        )
    return value


def _read_constrained(
    given: Any, shape: tuple[int, ...], constraint: Constraint, label: str, *, allow_edge: bool
) -> Array:
    value = as_numbers(given, label)
    if value.shape == shape[-constraint.item_axes :]:  # one item serves for all
        value = np.broadcast_to(value, shape)
    value = _read(value, shape, label)
    constraint.check(value, label, allow_edge=allow_edge)
    return constraint.without_rounding(value)


def _read(given: Any, shape: tuple[int, ...], label: str, may_be_infinite: bool = False) -> Array:
    """A fresh float array of the given shape, from such an array or from one number."""
    if isinstance(given, float) and not shape and math.isfinite(given):  # as nearly always
        return np.array(given)
    value = as_numbers(given, label)
    if value.ndim and value.shape != shape:
        expected = f"has shape {shape}" if shape else "is a scalar"
        raise ValueError(f"{label} has shape {value.shape}, but the parameter {expected}.")
    if not all(math.isfinite(v) or (may_be_infinite and math.isinf(v)) for v in value.flat):
        raise ValueError(f"{label} must be finite, not {value}.")
    return np.full(shape, value, dtype=np.float64)


def _plain(value: Array) -> Value:
    return value.copy() if value.ndim else float(value)
