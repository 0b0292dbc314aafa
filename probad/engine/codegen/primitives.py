"""The code of the primitives, which is linked into a kernel only after differentiation."""

import functools
import json
from collections.abc import Iterable

from llvmlite import ir
from numba import types

from probad.engine import cache, symbols
from probad.engine.codegen.program import new_program
from probad.engine.frontend import constants
from probad.engine.symbols import DOUBLE
from probad.engine.toolchain.targets.machine import Processor
from probad.engine.worker import worker
from probad.special._core.primitive import PRIMITIVES, Primitive


def definitions(names: Iterable[str], processor: Processor) -> list[str]:
    """Return the modules that define some primitives and all that those call."""
    modules: dict[str, str] = {}
    pending = list(names)
    while pending:
        name = pending.pop()
        if name not in modules:
            modules[name], needed = _definition(name, processor)
            pending += needed
    return list(modules.values())


@functools.cache
def _definition(name: str, processor: Processor) -> tuple[str, list[str]]:
    primitive = PRIMITIVES[name]
    if primitive.libm and (name == "sqrt" or not processor.is_gpu):
        return _from_libm(primitive), []

    def make() -> bytes:
        result = worker.request("define_primitive", _lowered(primitive), name, tuple(processor))
        return json.dumps(result).encode()

    text, needed = json.loads(cache.cached(f"primitive {name} {processor}", make))
    return text, needed


def _from_libm(primitive: Primitive) -> str:
    """Define a primitive by LLVM's intrinsic, which unlike a call lets a loop be vectorised."""
    arguments = [DOUBLE] * len(primitive.partials)
    function = symbols.declare(ir.Module(), f"probad.value.{primitive.name}", DOUBLE, arguments)
    builder = ir.IRBuilder(function.append_basic_block())
    symbol = f"llvm.{primitive.name}.f64"
    builder.ret(symbols.call(builder, symbol, DOUBLE, function.args, *symbols.PURE))
    return str(function.module)


def _lowered(primitive: Primitive) -> list[str]:
    signature = types.float64(*[types.float64] * len(primitive.partials))
    with new_program() as program:
        program.define(f"probad.value.{primitive.name}", primitive.kernel, signature)
        return program.finish()[0] + constants.definitions(program.library.closure())
