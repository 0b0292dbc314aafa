"""The Hessian loops of the families, and of the kernels beneath them, use SIMD."""

import math
import re

import numpy as np
import pytest

from probad import special
from probad.backends.arguments import ArgumentType, Column, RowTypes, Variable
from probad.backends.codegen import loops
from probad.engine.compiler import compile_kernel
from probad.engine.toolchain.targets.machine import Processor
from tests.distributions.row import label, slow_if_costly
from tests.distributions.table import ROWS

X86 = "x86_64-unknown-linux-gnu"
PROCESSORS = {
    "SSE2": Processor(X86, "x86-64", ""),
    "AVX2": Processor(X86, "x86-64-v3", ""),
    "AVX-512": Processor(X86, "x86-64-v4", ""),
    "NEON": Processor("aarch64-unknown-linux-gnu", "generic", "+neon"),
}


def is_vectorised(function, variables, processor):
    slots = map(ArgumentType.of, [Column(np.zeros(2)), *[Variable()] * variables])
    loop = loops.UnrolledSum(RowTypes(tuple(slots), None), 2)
    code = compile_kernel(function, loop, processor).optimised_ir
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
