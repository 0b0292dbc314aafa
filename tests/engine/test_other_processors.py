"""Kernels compile, with their loops on whole vectors, for processors other than this one."""

import re

import numpy as np
import pytest

from benchmarks import rows as workloads
from probad.backends.arguments import Column, Variable
from probad.backends.codegen import loops
from probad.backends.codegen.predictor_loop import PredictorLoop
from probad.backends.cpu.rows import CpuRowSum
from probad.engine.compiler import compile_kernel
from probad.engine.toolchain.targets.machine import Processor

# With the number of ELF's machine, and the fewest lanes to expect.
PROCESSORS = {
    "baseline x86-64": (Processor("x86_64-unknown-linux-gnu", "x86-64", ""), 62, 2),
    "AVX-512": (Processor("x86_64-unknown-linux-gnu", "znver4", ""), 62, 8),
    "arm64": (Processor("aarch64-unknown-linux-gnu", "generic", "+neon"), 183, 2),
}


@pytest.mark.parametrize("name", ["mixture", "negbin_reg"])
@pytest.mark.parametrize("processor", PROCESSORS)
def test_the_hessian_of_a_workload(processor, name):
    (target, machine, lanes), function = PROCESSORS[processor], getattr(workloads, name)
    columns, point = workloads.simulate(name, 4)
    total = CpuRowSum(function, [*map(Column, columns), *(Variable(np.shape(p)) for p in point)])
    row = (total._regression or total)._types
    recipe = loops.UnrolledSum(row, 2) if row.unrolled_dim else PredictorLoop(row, "hessian")
    code, text, *_ = compile_kernel(function, recipe, target)
    assert code[:4] == b"\x7fELF" and code[18] == machine
    assert max(map(int, re.findall(r"fdiv [a-z ]*<(\d+) x double>", text))) >= lanes
