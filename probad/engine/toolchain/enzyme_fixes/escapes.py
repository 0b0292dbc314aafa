"""Passes that make every allocation escape while Enzyme runs in reverse mode."""

from .. import markers
from ..ir import Module

_ESCAPE = "probad.escape"


def escape_allocations(module: Module) -> None:
    """Pass the address of each allocation to an opaque function.

    Enzyme's alias analysis takes memory that has not escaped for distinct from any phi or select,
    even one that chooses that memory. A reverse sweep then reloads what has been overwritten.
    """
    for call in module.calls("malloc", "calloc"):
        if call.result:
            call.insert_after(f"call void @{_ESCAPE}(ptr {call.result})")
    module.declare(f"declare void @{_ESCAPE}(ptr readnone) {markers.IMMOVABLE}")


def remove_escapes(module: Module) -> None:
    """Undo `escape_allocations`, which would block the optimisation of the derivative."""
    for call in module.calls(_ESCAPE):
        call.erase()
    module.erase(_ESCAPE)
