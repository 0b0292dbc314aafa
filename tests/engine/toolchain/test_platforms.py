"""The toolchain with another platform's target, and the refusal of unknown intrinsics."""

import numba
import numpy as np
import pytest
from llvmlite import ir

import probad as pb
from probad.engine import symbols
from probad.engine.toolchain import enzyme, intrinsics
from probad.engine.worker import worker

MACOS = "arm64-apple-macosx14.0.0"


@pytest.fixture
def as_on_macos(monkeypatch):
    worker.stop()
    monkeypatch.setenv(enzyme.TRIPLE_VARIABLE, MACOS)
    monkeypatch.setenv("PROBAD_SELF_CHECK", "0")
    yield
    worker.stop()


def test_constant_stored_over_a_slice_on_macos(as_on_macos):
    def capped(x):
        weights = np.exp(x)
        if x[0] > 1:
            weights[1:] = 2.5
        return (weights * x).sum()

    found = pb.grad(capped)(np.array([2.0, 0.5, -1.0]))
    np.testing.assert_allclose(found, [3 * np.exp(2.0), 2.5, 2.5], rtol=1e-14)
    assert MACOS in worker.request("differentiate", ["define void @f() {\n  ret void\n}"], ["f"], 0)


@pytest.mark.parametrize(
    ("symbol", "is_unknown"),
    [
        ("llvm.memset.p0.i64", False),
        ("llvm.smul.with.overflow.i64", False),
        ("llvm.is.fpclass.f64", False),
        ("llvm.assume", False),
        ("malloc", False),
        ("llvm.experimental.memset.pattern.p0.f64.i64", True),
        ("llvm.memset.inline.p0.i64", True),
        ("llvm.masked.store.v2f64.p0", True),
    ],
)
def test_names_of_intrinsics(symbol, is_unknown):
    assert intrinsics.is_unknown(symbol) == is_unknown


@numba.extending.intrinsic
def fenced(_context, x):
    def emit(_context, builder, _signature, args):
        return symbols.call(builder, "llvm.arithmetic.fence.f64", ir.DoubleType(), args)

    return x(x), emit


def test_unknown_intrinsic_is_refused():
    with pytest.raises(pb.CompileError, match="an LLVM intrinsic"):
        pb.grad(lambda x: x * fenced(x))(1.0)
