"""The Hessian loops of the families, and of the kernels beneath them, use SIMD."""

import math
import re

import numpy as np
import pytest

import probad as pb
from probad import special
from probad.backends.arguments import ArgumentType, Column, RowTypes, Variable
from probad.backends.codegen import loops
from probad.engine.compiler import compile_kernel
from probad.engine.toolchain.targets.machine import Processor
from tests.distributions.row import label, slow_if_costly
from tests.distributions.table import ROWS
from tests.marks import slow_except

X86 = "x86_64-unknown-linux-gnu"
PROCESSORS = {
    "SSE2": Processor(X86, "x86-64", ""),
    "AVX2": Processor(X86, "x86-64-v3", ""),
    "AVX-512": Processor(X86, "x86-64-v4", ""),
    "NEON": Processor("aarch64-unknown-linux-gnu", "generic", "+neon"),
}


def optimised(function, variables, processor):
    slots = map(ArgumentType.of, [Column(np.zeros(2)), *[Variable()] * variables])
    loop = loops.UnrolledSum(RowTypes(tuple(slots), None), 2)
    return compile_kernel(function, loop, processor).optimised_ir


def is_vectorised(function, variables, processor):
    code = optimised(function, variables, processor)
    # Only the loop vectoriser names a block so. Pairing up within one row does not count.
    return bool(re.search(r"^vector\.body", code, re.M))


def every_inline_kernel(x, a):
    y = a * x
    return math.exp(y) + math.expm1(y) + math.log(y) + math.log1p(y) + x**a + math.lgamma(y)


@pytest.mark.parametrize("processor", PROCESSORS)
def test_inline_kernels(processor):
    assert is_vectorised(every_inline_kernel, 1, PROCESSORS[processor])


def normal_and_bessel_kernels(x, a):
    y = a * x
    terms = math.erf(y), special.erfcx(y), special.log_ndtr(y), special.ndtri(y), special.i1e(y)
    return special.logsumexp(terms)


def test_normal_and_bessel_kernels():
    assert is_vectorised(normal_and_bessel_kernels, 1, PROCESSORS["AVX2"])


@pytest.mark.parametrize("row", slow_if_costly(row for row in ROWS if row.is_vectorised), ids=label)
def test_log_densities(row):
    assert is_vectorised(row.method("logpdf"), len(row.parameters), PROCESSORS["AVX2"])


def trigonometric(x, a):
    return math.sin(a * x) + np.cos(x + a) * math.tan(a - x)


@pytest.mark.parametrize("processor", slow_except(PROCESSORS, "AVX2"))
def test_trigonometric_kernels(processor):
    code = optimised(trigonometric, 1, PROCESSORS[processor])
    # The vectoriser gives this name to a call that only some lanes make.
    assert re.search(r"^vector\.body", code, re.M) and re.search(r"^pred\.call\.if", code, re.M)


def test_a_huge_angle_takes_its_own_path_in_any_lane():
    x = np.linspace(-30, 30, 203)
    x[::7] *= np.geomspace(1e3, 1e300, 29)
    x[[5, 6]] = math.inf, math.nan
    with np.errstate(invalid="ignore"):
        expected = np.sin(x) + 3 * np.cos(x) * np.tan(-x)
    rows = pb.vectorize(lambda x: math.sin(x) + 3 * math.cos(x) * math.tan(-x))
    np.testing.assert_allclose(rows(x), expected, 3e-15)
