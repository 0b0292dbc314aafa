"""Loop-invariant terms are hoisted out of the row loop, even if they have branches."""

import math
import re

import mpmath as mp
import numpy as np
import pytest

from probad.backends.arguments import ArgumentType, Column, RowTypes, Variable
from probad.backends.codegen import loops
from probad.backends.cpu.rows import CpuRowSum
from probad.engine.compiler import compile_kernel
from probad.engine.toolchain.targets.machine import host
from tests.special.reference import assert_derivatives_close, exact_derivatives

X = np.linspace(-2, 3, 41)


def row_function(m):
    def row(x, a, b):
        if x > 2.5:  # a branch on data, which must not affect the hoisted conditions
            return a * b
        if a < 0:
            level, slope = m.sin(a * b), m.cos(b)
        elif b < 0:
            level, slope = m.cos(a + b), a * a
        elif a < b:
            level, slope = m.cos(a / b), m.sin(a)
        else:
            level, slope = b, 1.0
        scale = m.tan(level) if level > 0.3 else m.sin(level)
        return scale * (x * slope if x < 0 else x * x * level)

    return row


ROW = row_function(math)


@pytest.mark.parametrize("point", [(-0.5, -1), (-0.5, 1), (0.5, -1), (0.1, 1), (0.5, 1), (2, 1)])
def test_each_branch_keeps_its_derivatives(point):
    expected = exact_derivatives(lambda a, b: sum(row_function(mp)(x, a, b) for x in X), point)
    computed = CpuRowSum(ROW, [Column(X), Variable(), Variable()]).hessian(np.array(point, float))
    assert_derivatives_close(computed, expected, (1e-13, 1e-13, 1e-13))


def test_the_calls_leave_the_loop_and_it_vectorises():
    slots = map(ArgumentType.of, [Column(X), Variable(), Variable()])
    code = compile_kernel(ROW, loops.UnrolledSum(RowTypes(tuple(slots), None), 2), host())
    before, loop = re.split(r"^vector\.body:", code.optimised_ir, maxsplit=1, flags=re.M)
    # Each is inlined, but for its call for huge angles.
    assert re.search(r"call .*_tan_of_large", before)
    assert not re.search(r"call .*_(sin|cos|tan)_of_large", loop.partition("\n}")[0])
