"""The compilation pipeline, from a Python function to object code."""

from typing import Any, NamedTuple

from probad.engine import compile_errors
from probad.engine.codegen import primitives
from probad.engine.codegen.program import Program, Recipe, new_program
from probad.engine.fingerprint import fingerprint
from probad.engine.frontend import constants
from probad.engine.source import located_at
from probad.engine.toolchain.targets.machine import Processor
from probad.engine.worker import ToolchainFailure, UnknownSymbols, worker


class CompiledKernel(NamedTuple):
    object_code: bytes  # or PTX
    optimised_ir: str
    result_type: Any


def compile_kernel(
    function: Any, recipe: Recipe, processor: Processor, *, strong_zero: bool = False
) -> CompiledKernel:
    """Lower, differentiate and optimise a function. This bypasses the caches."""
    worker.start()
    with located_at(fingerprint(function).line):
        with compile_errors.for_numba_errors(), new_program(for_gpu=processor.is_gpu) as program:
            recipe.build(program, function)
            modules, depth = program.finish()
        try:
            if depth.order:
                modules = [_differentiate(program, (modules, program.exports, depth.reversals))]
            entry, machine = str(program.entry_module), tuple(processor)
            hoisting = modules, entry, program.staged, strong_zero, machine
            hoisted, needed = worker.request("hoist", *hoisting)
            definitions = primitives.definitions(needed, processor)
            definitions += constants.definitions(program.library.closure())
            step = "emit_ptx" if processor.is_gpu else "emit"
            object_code, optimised_ir = worker.request(step, [hoisted, *definitions], machine)
        except UnknownSymbols as unknown:
            raise compile_errors.for_unknown_symbols(unknown.args, program) from None
        except ToolchainFailure as failure:
            raise compile_errors.for_llvm_failure(failure) from None
    return CompiledKernel(object_code, optimised_ir, program.result_type)


def _differentiate(program: Program, request: tuple[Any, ...]) -> str:
    try:
        return worker.request("differentiate", *request)
    except ToolchainFailure as failure:
        raise compile_errors.for_enzyme_failure(failure, program, request) from None
