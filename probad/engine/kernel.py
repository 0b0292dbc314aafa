"""Machine code for a function and a recipe, taken from memory or disk, or newly compiled."""

import functools
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numba
from numba import types

from probad._numba import serialize
from probad.engine import cache, frame
from probad.engine.codegen.program import Program, Recipe
from probad.engine.compiler import CompiledKernel, compile_kernel
from probad.engine.fingerprint import fingerprint
from probad.engine.lru import LRUCache
from probad.engine.runtime import linking, native
from probad.engine.runtime.exceptions import Raised
from probad.engine.selfcheck.paths import CheckedPaths
from probad.engine.source import UnsupportedError
from probad.engine.symbols import DOUBLE
from probad.engine.toolchain.operations import SLOT
from probad.engine.toolchain.targets.machine import GPU, Processor, host
from probad.errors import CompileError


class _Code:
    """A kernel's compiled code, from the disk cache if it is there."""

    def __init__(
        self, function: Any, recipe: Recipe, strong_zero: bool, processor: Processor
    ) -> None:
        if numba.config.DISABLE_JIT:
            raise CompileError(
                "probad cannot run while NUMBA_DISABLE_JIT is set, since it compiles with Numba. "
                "Unset that variable. To debug a function, call it directly in Python."
            )
        self._fingerprint = source = fingerprint(function)
        self.checked_paths = CheckedPaths()  # kept by the caller, which runs the self-check

        def make() -> bytes:
            compiled = compile_kernel(function, recipe, processor, strong_zero=strong_zero)
            text = compiled.optimised_ir if processor.is_gpu else ""
            return serialize.dumps(tuple(compiled._replace(optimised_ir=text)))

        key = f"kernel {source.digest} {recipe!r} {strong_zero} {processor}"
        stored = cache.cached(key, make) if source.outlives_process else make()
        self._compiled = CompiledKernel(*pickle.loads(stored))


class Kernel(_Code):
    """A kernel that is loaded for this CPU."""

    count = 0  # of those made so far

    def __init__(self, function: Any, recipe: Recipe, *, strong_zero: bool = False) -> None:
        super().__init__(function, recipe, strong_zero, host())
        Kernel.count += 1
        self.result_type = self._compiled.result_type
        self.may_call_blas = any(name.startswith(SLOT) for name, _ in self._compiled.symbols)
        linking.bind(self._compiled.symbols)
        self._code = native.MachineCode(self._compiled.object_code)
        self.addresses = self._code.runtime.call_address, self._code.address
        # run(frame, x, y, plan) returns 0, or a status to give to `exception`.
        self.run = self._code.runtime.builtin(self._code.address)

    def exception(self, status: int, replay: Callable[[], object]) -> BaseException:
        return Raised.from_status(status).exception(self._fingerprint.functions, replay)


class GpuKernel(_Code):
    """A kernel as PTX, with its IR, which a CPU can run over a simulated grid."""

    def __init__(self, function: Any, recipe: Recipe, *, strong_zero: bool = False) -> None:
        super().__init__(function, recipe, strong_zero, GPU)
        self.ptx, self.ir, *_ = self._compiled

    def exception(self, pickled: bytes, replay: Callable[[], object]) -> BaseException:
        return pickle.loads(pickled).exception(self._fingerprint.functions, replay)


_loaded: LRUCache[tuple[type, str, Recipe, bool], Any] = LRUCache(256)


def get_kernel(function: Any, recipe: Recipe, *, strong_zero: bool = False) -> Kernel:
    """Return the kernel for a function and a recipe, compiling it if no cache has it.

    `strong_zero` asks for slower code in whose derivatives a structural zero times inf or NaN is 0.
    It gives the same finite numbers as the usual code, so it is run only after a NaN.
    """
    return _get(Kernel, function, recipe, strong_zero)


def get_gpu_kernel(function: Any, recipe: Recipe, *, strong_zero: bool = False) -> GpuKernel:
    return _get(GpuKernel, function, recipe, strong_zero)


def _get(kind: type, function: Any, recipe: Recipe, strong_zero: bool) -> Any:
    key = kind, fingerprint(function).digest, recipe, strong_zero
    try:
        return _loaded.get(key, lambda: kind(function, recipe, strong_zero=strong_zero))
    except UnsupportedError as error:  # the engine's traceback would only obscure the message
        raise CompileError(str(error)) from None


@dataclass(frozen=True)
class _OnPointers:
    """The recipe for a call on the data pointers of x, y and plan."""

    def build(self, program: Program, function: Any) -> None:
        program.uses_libm = True
        builder, signature = program.entry, types.int64(*[types.CPointer(types.float64)] * 3)
        pointers = [frame.array_data(builder, each, DOUBLE) for each in builder.function.args[1:]]
        builder.call(program.export(program.define("on_pointers", function, signature)), pointers)
        builder.ret_void()


@functools.cache
def pointer_kernel(function: Callable[[Any, Any, Any], int]) -> Callable[[Any, Any, Any], None]:
    """Compile a function of three pointers, to be called on three contiguous float64 arrays.

    It calls the C library's `exp` and the like, and so gives exactly what Python does.
    A Numba dispatcher would be far slower to load, since it first sets up Numba's compiler.
    """
    kernel = get_kernel(function, _OnPointers())

    def call(first: Any, second: Any, third: Any) -> None:
        if status := kernel.run(b"", first, second, third):
            raise kernel.exception(status, lambda: None)

    return call
