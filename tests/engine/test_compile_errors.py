"""Each compilation failure names a line of the user's code, and the next compilation works."""

import ctypes
import ctypes.util
import inspect
import math
import os
import signal

import numba
import numpy as np
import pytest
import scipy.stats
from llvmlite import ir

from probad.backends.arguments import Variable
from probad.backends.cpu.rows import CpuRowSum
from probad.engine import symbols
from probad.engine import worker as worker_module
from probad.errors import CompileError

bessel = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(
    ("j0", ctypes.CDLL(ctypes.util.find_library("m")))
)
TABLE = {2.0}


@numba.extending.intrinsic
def without_rule(_context, x):
    """An operation of LLVM's that Enzyme cannot differentiate."""

    def emit(_context, builder, _signature, args):
        bits = builder.bitcast(args[0], ir.IntType(64))
        swapped = symbols.call(builder, "llvm.bitreverse.i64", bits.type, [bits])
        return builder.bitcast(builder.udiv(swapped, bits), args[0].type)

    return x(x), emit


def troublesome(a):
    return without_rule(a)


def in_enzyme(a):
    first = np.ones(3).sum() * a
    second = troublesome(a)  # at fault
    return first * second + np.zeros(2).sum()


def random_numbers(a):
    shifted = a + 1
    return shifted * np.random.normal()  # at fault


def nested_printing(a):
    print(a)  # at fault
    return a


def printing(a):
    return nested_printing(a) * 2


def c_function(a):
    b = a * a
    return bessel(b)  # at fault


def scipy_distribution(a):
    b = a * a
    return scipy.stats.rice.logpdf(b, 2.0)  # at fault


def global_set(a):
    b = a * a
    return b * len(TABLE)  # at fault


def mistyped(a):
    b = a * a
    return math.exponential(b)  # at fault


def catching(a):
    try:
        return math.log(a)
    except Exception:  # at fault
        return 0.0


def returns_array(a):  # at fault
    return np.full(3, a)


def assert_next_compile_works(constant):
    assert CpuRowSum(lambda a: constant * a * a, [Variable()]).gradient([1.0])[1][0] == 2 * constant


@pytest.mark.parametrize(
    ("function", "holder", "words"),
    [
        (in_enzyme, in_enzyme, "Enzyme"),
        (random_numbers, random_numbers, "random numbers"),
        (printing, nested_printing, r"print\(\)"),
        (c_function, c_function, "function pointer"),
        (scipy_distribution, scipy_distribution, "scipy.stats.rice"),
        (global_set, global_set, "TABLE"),
        (mistyped, mistyped, "exponential"),
        (catching, catching, "try and except"),
        (returns_array, returns_array, "one real number"),
    ],
)
def test_error_names_file_line_and_construct(function, holder, words):
    lines, first = inspect.getsourcelines(holder)
    number = first + next(i for i, line in enumerate(lines) if "# at fault" in line)
    with pytest.raises(CompileError, match=words) as caught:
        CpuRowSum(function, [Variable()]).gradient([0.5])
    message = str(caught.value)
    assert f'File "{__file__}", line {number}\n' in message
    assert len(message) < 1000
    assert_next_compile_works(3.0)


def culprit(a):
    return math.sin(a)


@pytest.mark.parametrize(
    ("sent", "words"), [(signal.SIGSEGV, "SIGSEGV"), (signal.SIGSTOP, "did not finish")]
)
def test_crash_or_hang_is_traced_to_its_call(monkeypatch, sent, words):
    def row(a):
        first = np.ones(3).sum() * a
        return first * culprit(a)

    assert_next_compile_works(4.0)
    exchange = worker_module._Child.exchange

    def fail_unless_hidden(child, request, seconds):
        step, args = request
        hidden = args[4] if len(args) > 4 else ()
        if step == "differentiate" and not any("culprit" in name for name in hidden):
            os.kill(child.process.pid, sent)
            return exchange(child, ("emit", ()), 0.3)
        return exchange(child, request, seconds)

    with monkeypatch.context() as patch:
        patch.setattr(worker_module._Child, "exchange", fail_unless_hidden)
        with pytest.raises(CompileError, match=words) as caught:
            CpuRowSum(row, [Variable()]).gradient([0.5])
    assert "return first * culprit(a)" in str(caught.value)
    assert_next_compile_works(float(sent))


def test_child_that_died_while_idle_is_replaced():
    child = worker_module.worker.start()
    child.process.kill()
    child.process.wait()
    assert_next_compile_works(5.0)
