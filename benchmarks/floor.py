"""Compare the time of a Hessian pass with a lower bound from this core's arithmetic throughput.

    taskset -c 0 python -m benchmarks.floor

Operations are counted in the vectorised IR. The throughputs of multiply-adds, of simple operations
in general and of divisions are measured separately. The bound is the longest of the three times.
"""

import collections
import ctypes
import re

import llvmlite.binding as llvm
import numpy as np

from benchmarks import rows
from benchmarks.timing import machine, median_seconds
from probad.backends.arguments import Column, Variable
from probad.backends.codegen import loops
from probad.backends.codegen.predictor_loop import PredictorLoop
from probad.backends.cpu.rows import CpuRowSum
from probad.engine.compiler import compile_kernel
from probad.engine.toolchain.targets.machine import host

ROWS, ITERATIONS, CHAINS = 30_000, 100_000, 12
STEPS = {
    "multiply": ["call {v} @llvm.fmuladd({v} {x}, {v} %one, {v} %one)"],
    "any": ["call {v} @llvm.fmuladd({v} {x}, {v} %one, {v} %one)", "fadd {v} {x}, %one"],
    "divide": ["fdiv {v} {x}, %one"],
}


def seconds_per_entry(steps, lanes):
    """Measure the time per SIMD lane of independent operations that cycle through `steps`."""
    v, chains = f"<{lanes} x double>", range(CHAINS)
    phis = (f"%x{k} = phi {v} [%start{k}, %entry], [%y{k}, %turn]" for k in chains)
    work = (f"%y{k} = " + steps[k % len(steps)].format(v=v, x=f"%x{k}") for k in chains)
    lines = [
        "define void @run(ptr %p) {\nentry:",
        *(
            f"%{name} = load volatile {v}, ptr %p, align 8"
            for name in ["one", *(f"start{k}" for k in chains)]
        ),
        "br label %turn\nturn:\n%i = phi i64 [0, %entry], [%next, %turn]",
        *phis,
        *work,
        f"%next = add i64 %i, 1\n%more = icmp ult i64 %next, {ITERATIONS}",
        "br i1 %more, label %turn, label %done\ndone:",
        *(f"store volatile {v} %y{k}, ptr %p, align 8" for k in chains),
        "ret void\n}",
    ]
    target = host().target_machine()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly("\n".join(lines)), target)
    engine.finalize_object()
    run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("run"))
    numbers = np.empty(lanes)

    def call():
        numbers.fill(0.9999999)
        run(numbers.ctypes.data)

    return median_seconds(call) / (ITERATIONS * CHAINS * lanes)


def operations_per_row(text):
    """Count the longest vector loop's operations by kind. A fusable multiply-add counts once."""
    body = max(re.findall(r"^vector\.body[^\n]*:.*?^$", text, re.S | re.M), key=len)
    lanes = int(re.search(r"<(\d+) x double>", body)[1])
    step = int(re.search(r"%index\.next\S* = add (?:\w+ )*i64 \S+, (\d+)", body)[1])
    counts = collections.Counter()
    for name, operation, rest in re.findall(
        r"^  (\S+) = (?:tail )?(\w+) (.*<\d+ x .*)", body, re.M
    ):
        if operation in ("phi", "load", "bitcast", "fneg", "freeze"):
            continue
        users = re.findall(rf"= (\w+ [a-z ]*)<.*{re.escape(name)}\b(?!\.)", body)
        is_fused = (
            "contract" in rest and len(users) == 1 and re.match("f(add|sub) .*contract", users[0])
        )
        counts["multiply"] += operation == "fmul" or "fmuladd" in rest
        counts["divide"] += operation == "fdiv"
        counts["any"] += not (operation == "fmul" and is_fused)
    return {kind: count * lanes / step for kind, count in counts.items()}, lanes


def main():
    print(f"{machine()}\n")
    print(
        "| Workload | Operations per row | Multiplications | Divisions "
        "| Lower bound, ns | Measured, ns | Ratio |"
    )
    print(f"|---|{'--:|' * 6}")
    for name in rows.MODELS:
        function, (columns, point) = getattr(rows, name), rows.simulate(name, ROWS)
        arguments = [*map(Column, columns), *(Variable(np.shape(value)) for value in point)]
        total, theta = CpuRowSum(function, arguments, threads=1), np.hstack(point)
        row, dim = (total._regression or total)._types, total.dim
        recipe = loops.UnrolledSum(row, 2) if row.unrolled_dim else PredictorLoop(row, "hessian")
        counts, lanes = operations_per_row(compile_kernel(function, recipe, host()).optimised_ir)
        if not row.unrolled_dim:  # the products with the matrix, which are in other loops
            for kind in ("any", "multiply"):
                counts[kind] += dim * (dim + 5) / 2
        floor = max(counts[kind] * seconds_per_entry(STEPS[kind], lanes) for kind in STEPS)
        total.hessian(theta)
        measured = median_seconds(lambda: total.hessian(theta)) / ROWS  # noqa: B023
        cells = f"{counts['any']:.0f} | {counts['multiply']:.0f} | {counts['divide']:.0f}"
        times = f"{floor * 1e9:.1f} | {measured * 1e9:.1f} | {measured / floor:.1f}"
        print(f"| {name} | {cells} | {times} |")


if __name__ == "__main__":
    main()
