"""The machinery of special functions: broadcasting, derivative rules and coefficient tables.

The names here are those in which kernels are commonly written.
"""

# ruff: noqa: F401
from probad.special._core.elementwise import jitable
from probad.special._core.implicit import stop_gradient
from probad.special._core.intrinsics import accumulate, multiply_add, polynomial, select
from probad.special._core.primitive import Primitive, zero_partial
