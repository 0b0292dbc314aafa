"""A pass that inlines the fast path of the arena's allocator."""

from pathlib import Path

from ..ir import Module

FAST_PATH = Path(__file__).with_suffix(".ll")
BLOCK_CACHE = "ptr %probad.block"  # in each function that allocates


def inline_allocations(module: Module) -> None:
    """Redirect allocations to the functions in `FAST_PATH`, which LLVM can inline.

    A function keeps the arena's block in a register, and asks the runtime once that is full.
    """
    for function in module.functions:
        calls = [call for call in function.calls("probad_malloc", "probad_calloc") if call.result]
        for call in calls:
            arguments = [BLOCK_CACHE, *(operand.text for operand in call.operands)]
            call.set_callee(call.callee.replace("_", "."), arguments)
            call.metadata = ""  # it describes the allocation, and not the accesses to the block
        if calls:
            first = "%probad.first_block = call ptr @probad_block()"
            cache = "%probad.block = alloca ptr", f"store ptr %probad.first_block, {BLOCK_CACHE}"
            function.entry.insert(0, first, *cache)
            module.declare(
                "declare ptr @probad_block()",
                "declare ptr @probad.malloc(ptr, i64)",
                "declare ptr @probad.calloc(ptr, i64, i64)",
            )
