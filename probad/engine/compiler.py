"""The compilation pipeline, from a Python function to object code."""

from typing import Any, NamedTuple

from probad.engine import compile_errors
from probad.engine.codegen import primitives
from probad.engine.codegen.program import Recipe, new_program
from probad.engine.frontend import constants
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
    with (
        compile_errors.for_numba_errors(function),
        new_program(for_gpu=processor.is_gpu) as program,
    ):
        recipe.build(program, function)
        modules, depth = program.finish()
    differentiation = modules, program.exports, depth.reversals
    try:
        try:
            derivatives = (
                [worker.request("differentiate", *differentiation)] if depth.order else modules
            )
        except ToolchainFailure as failure:
            raise compile_errors.for_enzyme_failure(
                failure, function, program, differentiation
            ) from None
        entry, machine = str(program.entry_module), tuple(processor)
        hoisting = derivatives, entry, program.staged, strong_zero, machine
        hoisted, needed = worker.request("hoist", *hoisting)
        definitions = primitives.definitions(needed, processor)
        definitions += constants.definitions(program.library.closure())
        step = "emit_ptx" if processor.is_gpu else "emit"
        object_code, optimised_ir = worker.request(step, [hoisted, *definitions], machine)
        return CompiledKernel(object_code, optimised_ir, program.result_type)
    except UnknownSymbols as unknown:
        raise compile_errors.for_unknown_symbols(unknown.args, function, program) from None
    except ToolchainFailure as failure:
        raise compile_errors.for_llvm_failure(failure, function) from None
