"""The compilation pipeline, from a Python function to object code."""

import functools
import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types

from probad.engine import cache, compile_errors, symbols
from probad.engine.codegen.program import Program, Recipe, new_program
from probad.engine.fingerprint import fingerprint
from probad.engine.runtime import linking
from probad.engine.source import located_at
from probad.engine.symbols import DOUBLE
from probad.engine.toolchain.targets.machine import Processor
from probad.engine.worker import ToolchainFailure, UnknownSymbols, worker
from probad.special._core.primitive import PRIMITIVES, Primitive


class CompiledKernel(NamedTuple):
    object_code: bytes  # or PTX
    optimised_ir: str
    result_type: Any
    symbols: linking.Symbols


def compile_kernel(
    function: Any, recipe: Recipe, processor: Processor, *, strong_zero: bool = False
) -> CompiledKernel:
    """Lower, differentiate and optimise a function. This bypasses the caches."""
    worker.start()
    with located_at(fingerprint(function).line):
        with compile_errors.for_numba_errors(), new_program(for_gpu=processor.is_gpu) as program:
            recipe.build(program, function)
            modules, depth = program.finish(strong_zero=strong_zero)
        try:
            if depth.order:
                request = modules, program.exports, depth.reversals, strong_zero
                modules = [_differentiate(program, request)]
            entry, machine = str(program.entry_module), tuple(processor)
            hoisting = modules, entry, program.staged, strong_zero, machine
            hoisted, needed = worker.request("hoist", *hoisting)
            if program.uses_libm:
                definitions = [_from_libm(PRIMITIVES[name], name) for name in needed]
            else:
                definitions = _primitive_modules(needed, processor)
            definitions += program.library.constant_modules()
            emitting = [hoisted, *definitions], machine
            if processor.is_gpu:
                object_code, optimised_ir = worker.request("emit_ptx", *emitting)
            else:
                object_code, optimised_ir = worker.request("emit", *emitting, depth.reversals > 0)
        except UnknownSymbols as unknown:
            raise compile_errors.for_unknown_symbols(unknown.args, program) from None
        except ToolchainFailure as failure:
            raise compile_errors.for_llvm_failure(failure) from None
    return CompiledKernel(
        object_code, optimised_ir, program.result_type, linking.symbols_in(optimised_ir)
    )


def _differentiate(program: Program, request: tuple[Any, ...]) -> str:
    try:
        return worker.request("differentiate", *request)
    except ToolchainFailure as failure:
        raise compile_errors.for_enzyme_failure(failure, program, request) from None


def _primitive_modules(names: Iterable[str], processor: Processor) -> list[str]:
    """Define some primitives and all that those call, to be linked after differentiation."""
    modules: dict[str, str] = {}
    pending = list(names)
    while pending:
        name = pending.pop()
        if name not in modules:
            modules[name], needed = _primitive_module(name, processor)
            pending += needed
    return list(modules.values())


@functools.cache
def _primitive_module(name: str, processor: Processor) -> tuple[str, list[str]]:
    primitive = PRIMITIVES[name]
    if primitive.is_instruction:
        # Unlike a call, LLVM's intrinsic lets a loop be vectorised.
        return _from_libm(primitive, f"llvm.{name}.f64"), []

    def make() -> bytes:
        request = _lower_primitive(primitive), name, tuple(processor)
        return json.dumps(worker.request("define_primitive", *request)).encode()

    text, needed = json.loads(cache.cached(f"primitive {name} {processor}", make))
    return text, needed


def _from_libm(primitive: Primitive, symbol: str) -> str:
    """Define a primitive by a function of the C library, or by LLVM's intrinsic for one."""
    arguments = [DOUBLE] * len(primitive.partials)
    function = symbols.declare(ir.Module(), f"probad.value.{primitive.name}", DOUBLE, arguments)
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(symbols.call(builder, symbol, DOUBLE, function.args, *symbols.PURE))
    return str(function.module)


def _lower_primitive(primitive: Primitive) -> list[str]:
    signature = types.float64(*[types.float64] * len(primitive.partials))
    with new_program() as program:
        program.define(f"probad.value.{primitive.name}", primitive.kernel, signature)
        return program.finish()[0] + program.library.constant_modules()
