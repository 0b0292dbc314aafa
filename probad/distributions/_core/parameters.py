"""The parameters of a family, the check of their domains, and the common supports."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numba import types
from numba.extending import lower_builtin, type_callable

from probad._numba import cgutils

Domain = tuple[tuple[float, float, float], ...]


@dataclass(frozen=True)
class FamilyParameter:
    """A parameter of a family. Its bounds are excluded, except those listed in `closed`.

    A shape has no default. With a `length` it is a vector of fractions that sum to 1.
    """

    name: str
    lower: float = -math.inf
    upper: float = math.inf
    default: float | None = None
    closed: tuple[float, ...] = ()
    is_integer: bool = False
    length: int | None = None
    sets_period: bool = False  # the scale of an angle, which is never fitted
    # Hints for fitting, which docs/adding-a-family.md explains.
    extra_starts: tuple[float, ...] = field(default=(), compare=False)
    limit: str = field(default="", compare=False)
    has_many_peaks: bool = field(default=False, compare=False)
    has_kink: bool = field(default=False, compare=False)

    @property
    def extremes(self) -> tuple[float, float]:
        """Return the lowest and highest floats that are allowed."""
        lowest, highest = (
            float(end) if end in self.closed else math.nextafter(end, other)
            for end, other in ((self.lower, self.upper), (self.upper, self.lower))
        )
        return lowest, highest

    def allows(self, value: Any) -> bool:
        (lowest, highest), is_int = self.extremes, value == np.floor(value)
        return bool(np.all((lowest <= value) & (value <= highest) & (is_int >= self.is_integer)))


LOC = FamilyParameter("loc", default=0.0)
# With tails as heavy as a power's, each cluster of the data can make a peak.
HEAVY_TAILED_LOC = FamilyParameter("loc", default=0.0, has_many_peaks=True)
SCALE = FamilyParameter("scale", lower=0.0, default=1.0)


def real_line(*params: float) -> tuple[float, float]:
    return -math.inf, math.inf


def non_negative(*params: float) -> tuple[float, float]:
    return 0.0, math.inf


def from_loc(*params: float) -> tuple[float, float]:
    return params[-2], math.inf


def scaled_interval(*params: float) -> tuple[float, float]:
    return params[-2], params[-2] + params[-1]


def as_floats(name: str, value: Any) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind not in "biufO" or value is None:
        raise TypeError(f"{name} must be a real number or an array, not {value!r}.")
    return array.astype(np.float64, copy=False)


def domain_of(parameters: Sequence[FamilyParameter]) -> Domain:
    """Return the parameters' domains as a constant that compiled code can pass to `in_domain`."""
    return tuple((*parameter.extremes, float(parameter.is_integer)) for parameter in parameters)


def in_domain(domain: Domain, values: tuple[float, ...]) -> bool:
    """Return whether every value of a tuple is in its domain. NaN is not."""
    return all(
        lowest <= value <= highest and not (is_integer and np.floor(value) != value)
        for (lowest, highest, is_integer), value in zip(domain, values, strict=True)
    )


@type_callable(in_domain)
def _type_in_domain(_typing_context: Any) -> Any:
    return lambda domain, values: types.boolean if len(domain) == len(values) else None


@lower_builtin(in_domain, types.BaseTuple, types.BaseTuple)
def _lower_in_domain(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Write the comparisons out one by one: a loop over a tuple would compile to a switch."""
    result = cgutils.true_bit
    for position in range(len(signature.args[0])):
        value = context.cast(
            builder,
            builder.extract_value(args[1], position),
            signature.args[1][position],
            types.float64,
        )
        lowest, highest, is_integer = (
            builder.extract_value(args[0], [position, part]) for part in range(3)
        )
        floor = builder.module.declare_intrinsic("llvm.floor", [value.type])
        is_int = builder.fcmp_ordered("==", builder.call(floor, [value]), value)
        may_be_real = builder.fcmp_ordered("==", is_integer, value.type(0))
        result = builder.and_(result, builder.or_(may_be_real, is_int))
        result = builder.and_(result, builder.fcmp_ordered("<=", lowest, value))
        result = builder.and_(result, builder.fcmp_ordered("<=", value, highest))
    return result
