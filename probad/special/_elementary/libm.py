"""Functions that call the C library on a CPU. The kernels here run on a GPU, which has none."""

import functools
import math

from probad.special._core import Primitive
from probad.special._elementary.trig import sine_and_cosine

_from_libm = functools.partial(Primitive, libm=True)


@_from_libm
def sqrt(x: float) -> float:
    return math.sqrt(x)


@_from_libm
def sin(x: float) -> float:
    return sine_and_cosine(x)[0]


@_from_libm
def cos(x: float) -> float:
    return sine_and_cosine(x)[1]


@_from_libm
def tan(x: float) -> float:
    sine, cosine = sine_and_cosine(x)
    return sine / cosine


sqrt.differentiate(lambda x: 0.5 / sqrt(x))
sin.differentiate(lambda x: cos(x))
cos.differentiate(lambda x: -sin(x))
tan.differentiate(lambda x: 1.0 + tan(x) * tan(x))
