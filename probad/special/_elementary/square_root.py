"""The square root, which is an instruction of every processor."""

import functools
import math

from probad.special._core import Primitive


@functools.partial(Primitive, is_instruction=True)
def sqrt(x: float) -> float:
    return math.sqrt(x)


sqrt.differentiate(lambda x: 0.5 / sqrt(x))
