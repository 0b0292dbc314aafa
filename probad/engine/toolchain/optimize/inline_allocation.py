"""A pass that inlines the fast path of the arena's allocator."""

from pathlib import Path

from ..ir import Module

FAST_PATH = Path(__file__).with_suffix(".ll")


def inline_allocations(module: Module) -> None:
    """Redirect allocations to the functions in `FAST_PATH`, which LLVM can inline.

    A function uses the arena block that was newest on entry, and the runtime once that is full.
    """
    for function in module.functions:
        calls = [call for call in function.calls("probad_malloc", "probad_calloc") if call.result]
        for call in calls:
            arguments = ["ptr %probad.block", *(operand.text for operand in call.operands)]
            call.set_callee(call.callee.replace("_", "."), arguments)
            call.metadata = ""  # it describes the allocation, and not the accesses to the block
        if calls:
            function.entry.insert(0, "%probad.block = call ptr @probad_block()")
            module.declare(
                "declare ptr @probad_block()",
                "declare ptr @probad.malloc(ptr, i64)",
                "declare ptr @probad.calloc(ptr, i64, i64)",
            )
