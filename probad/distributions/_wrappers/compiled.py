"""The wrappers, when compiled code calls them. There the limits of a truncation are variables."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numba import TypingError, types
from numba.extending import overload

from probad.distributions._core import FamilyParameter
from probad.distributions._core.bound import packed, unpacked
from probad.distributions._core.family import Family
from probad.distributions._core.namespace import BoundFamilyType, FamilyType
from probad.distributions._wrappers.mixture import mixture
from probad.distributions._wrappers.truncated import truncated
from probad.distributions._wrappers.zeros import hurdle, zero_inflated
from probad.special._core.elementwise import JIT_OPTIONS
from probad.special._core.intrinsics import intrinsic

_LIMIT = "_limit"  # begins the name of a parameter that is a limit
_overload = functools.partial(overload, jit_options=JIT_OPTIONS, strict=False)


@functools.lru_cache(maxsize=256)
def _wrapped(wrapper: Callable[..., Family], *args: Any) -> Family:
    try:
        return wrapper(*args)
    except (TypeError, ValueError) as error:
        # The engine takes a name before a bracket for one of Numba's types, and hides the text.
        raise TypingError(str(error).replace("(", " (")) from None


def _family_of(given: types.Type, wrapper: str) -> Family:
    namespace: Any = getattr(given, "namespace", None)
    if isinstance(given, FamilyType) and given.is_family:
        family = getattr(namespace, "_family", namespace)  # which SciPy's stands for
        if isinstance(family, Family):
            return family
    raise TypingError(
        f"{wrapper} takes a family of one variable that is not frozen. "
        "Give the parameters to the family that it returns."
    )


def _between_variables(family: Family, has_lower: bool, has_upper: bool) -> Family:
    """Return a truncated family whose last two parameters are its limits."""
    definition = truncated(family, 0 if has_lower else None, 1 if has_upper else None)._definition
    own = definition.entries[:-2]
    limits = (FamilyParameter(f"{_LIMIT}{len(own) + index}") for index in range(2))
    return Family(f"truncated({family.name})", replace(definition, entries=(*own, *limits)))


@intrinsic
def _with_limits(_typing_context: Any, wrapped: Any, parts: Any, limits: Any) -> Any:
    """Bind the limits of a wrapped family: those of its parts, and then its own."""
    names = [name for name in wrapped.namespace._signature.parameters if name.startswith(_LIMIT)]
    result = BoundFamilyType(wrapped.namespace, tuple((n, types.float64) for n in names), True)

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        values = []
        for index, part in enumerate(parts):
            values += unpacked(builder, part, builder.extract_value(args[1], index))
        values += [builder.extract_value(args[2], index) for index in range(len(limits))]
        return packed(context, builder, result, values)

    return result(wrapped, parts, limits), generate


@_overload(truncated)
def _truncated(family: Any, lower: Any = None, upper: Any = None) -> Any:
    absent, given = types.NoneType | types.Omitted | None, []
    for name, limit in (("lower", lower), ("upper", upper)):
        given.append(not isinstance(limit, absent))
        if given[-1] and not isinstance(limit, types.Integer | types.Float):
            raise TypingError(f"truncated(): {name} must be one number or None, not {limit}")
    wrapped = _wrapped(_between_variables, _family_of(family, "truncated"), *given)
    is_discrete = wrapped._definition.formulas.is_discrete

    def bind(family: Any, lower: Any = None, upper: Any = None) -> Any:
        low = -math.inf if lower is None else lower + 0.0
        high = math.inf if upper is None else upper + 0.0
        limits = (np.ceil(low), np.floor(high)) if is_discrete else (low, high)
        return _with_limits(wrapped, (family,), limits)

    return bind


@_overload(mixture)
def _mixture(*families: Any) -> Any:
    wrapped = _wrapped(mixture, *(_family_of(each, "mixture") for each in families))
    return lambda *families: _with_limits(wrapped, families, ())


def _with_zeros(wrapper: Callable[..., Family], family: Any) -> Any:
    wrapped = _wrapped(wrapper, _family_of(family, wrapper.__name__))
    return lambda family: _with_limits(wrapped, (family,), ())


_overload(zero_inflated)(lambda family: _with_zeros(zero_inflated, family))
_overload(hurdle)(lambda family: _with_zeros(hurdle, family))
