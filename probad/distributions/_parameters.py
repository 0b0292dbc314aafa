"""The parameters of a family, and the check of their domains that its formulas run."""

import math
from dataclasses import dataclass
from typing import Any

from numba.core import cgutils, types

from probad.special._instructions import intrinsic


@dataclass(frozen=True)
class FamilyParameter:
    """A parameter that must lie strictly between its bounds. A shape has no default."""

    name: str
    lower: float = -math.inf
    upper: float = math.inf
    default: float | None = None


LOC = FamilyParameter("loc", default=0.0)
SCALE = FamilyParameter("scale", lower=0.0, default=1.0)


def domain_of(parameters: tuple[FamilyParameter, ...]) -> tuple[tuple[float, float], ...]:
    """The bounds, as a constant that compiled code can give to `inside`."""
    return tuple((float(parameter.lower), float(parameter.upper)) for parameter in parameters)


@intrinsic
def inside(_typing_context: Any, domain: Any, values: Any) -> Any:
    """Whether every value of a tuple is strictly between its bounds. NaN is not.

    The comparisons are written out one by one: a loop over a tuple would compile to a switch.
    """
    if len(domain) != len(values):
        return None

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        result = cgutils.true_bit
        for position in range(len(domain)):
            value = builder.extract_value(args[1], position)
            lower, upper = (builder.extract_value(args[0], [position, side]) for side in (0, 1))
            result = builder.and_(result, builder.fcmp_ordered("<", lower, value))
            result = builder.and_(result, builder.fcmp_ordered("<", value, upper))
        return result

    return types.boolean(domain, types.UniTuple(types.float64, len(domain))), generate
