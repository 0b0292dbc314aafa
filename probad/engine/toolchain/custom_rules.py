"""The linking of functions that have a rule of the user's, to the order that a kernel needs.

A call of such a function is to an undefined symbol. Beside it are `<symbol>.value`, and
`<symbol>.expansion`, a polynomial with the rule's derivatives. A rule usually calls its own
function, so each order gets a copy of the expansion, whose calls go to the order below.
"""

from collections.abc import Sequence

from .ir import Module
from .llvm_tools import internalize, link, run_passes
from .targets.machine import host

PREFIX = "probad.custom."
VALUE, EXPANSION = ".value", ".expansion"
ORDER = "probad.expansion_order"  # a function that returns the order of the copy that calls it


def expansions(modules: Sequence[str], order: int) -> list[str]:
    """Return modules that define each such symbol that `modules` call."""
    return [_copy(modules, each, order) for each in range(order + 1)]


def _copy(modules: Sequence[str], order: int, highest: int) -> str:
    def at(symbol: str, level: int) -> str:
        return symbol if level == highest else f"{symbol}.order{level}"

    linked = link([*modules, constant_function(ORDER, order)])
    symbols = [x.name for x in linked.functions if x.is_declaration and x.name.startswith(PREFIX)]
    for symbol in symbols:
        linked.get_function(symbol).name = f"{symbol}.callee"
        linked.get_function(symbol + (EXPANSION if order else VALUE)).name = at(symbol, order)
    internalize(linked, *(at(symbol, order) for symbol in symbols))
    run_passes(linked, host(), "global_dead_code_eliminate")
    module = Module(str(linked))
    for symbol in symbols:
        for call in module.calls(f"{symbol}.callee") if order == 0 else ():
            call.set_callee(at(symbol, 0))
        if order:
            module.rename(f"{symbol}.callee", at(symbol, order - 1))
    return str(module)


def constant_function(name: str, value: int) -> str:
    return f"define i64 @{name}() alwaysinline {{\n  ret i64 {value}\n}}"
