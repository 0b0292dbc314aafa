"""The linking of functions that have a rule of the user's, to the order that a kernel needs.

A call of such a function is to an undefined symbol. Beside it are `<symbol>.value`, and
`<symbol>.expansion`, a polynomial with the rule's derivatives. A rule usually calls its own
function, so each order gets a copy of the expansion, whose calls go to the order below.

A call on a rule's tangents needs all the orders. So if there is one, every copy is of the full
order, there is one copy more, and in the last the functions' own code is differentiated.
"""

from collections.abc import Sequence

from .ir import Module
from .llvm_tools import internalize, link, run_passes
from .targets.machine import host

PREFIX = "probad.custom."
VALUE, EXPANSION = ".value", ".expansion"
ON_TANGENTS = "probad.rule_on_tangents"  # declared beside a rule that makes such a call
ORDER = "probad.expansion_order"  # a function that returns the order of the copy that calls it


def expansions(modules: Sequence[str], order: int, is_on_tangents: bool) -> list[str]:
    """Return modules that define each such symbol that `modules` call."""
    if not (is_on_tangents and order):
        return [_copy(modules, level, order, level) for level in range(order + 1)]
    return [_copy(modules, level, order + 1, order) for level in range(order + 2)]


def _copy(modules: Sequence[str], level: int, highest: int, order: int) -> str:
    def at(symbol: str, level: int) -> str:
        return symbol if level == highest else f"{symbol}.level{level}"

    linked = link([*modules, constant_function(ORDER, order)])
    symbols = [x.name for x in linked.functions if x.is_declaration and x.name.startswith(PREFIX)]
    for symbol in symbols:
        linked.get_function(symbol).name = f"{symbol}.callee"
        linked.get_function(symbol + (EXPANSION if level else VALUE)).name = at(symbol, level)
    internalize(linked, *(at(symbol, level) for symbol in symbols))
    run_passes(linked, host(), "global_dead_code_eliminate")
    module = Module(str(linked))
    for symbol in symbols:
        for call in module.calls(f"{symbol}.callee") if level == 0 else ():
            call.set_callee(at(symbol, 0))
        if level:
            module.rename(f"{symbol}.callee", at(symbol, level - 1))
    return str(module)


def constant_function(name: str, value: int) -> str:
    return f"define i64 @{name}() alwaysinline {{\n  ret i64 {value}\n}}"
