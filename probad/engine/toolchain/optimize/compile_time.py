"""Passes that bound the time that LLVM spends on a long row function."""

from collections import Counter
from collections.abc import Sequence

from ..ir import Instruction, Module
from ..markers import PRIMITIVE

# In lines of IR, with the primitives inlined. A long row is several times the usual size.
_SHORT, _LONG, _VERY_LONG = 400, 2000, 10_000
_FUSIBLE = " nsz contract double "  # as `relax_arithmetic` leaves it


def limit_code_growth(module: Module, libraries: Sequence[Module]) -> None:
    """Interleave a long row loop less, and neither vectorise nor inline into a very long one.

    LLVM's time grows faster than the code, to minutes. `libraries` define the primitives.
    """
    definers = {function.name: each for each in libraries for function in each.functions}

    def inlined_size(code: Module) -> int:
        callees = (definers[call.callee] for call in code.calls(PRIMITIVE))
        return str(code).count("\n  ") + sum(map(inlined_size, callees))

    size = inlined_size(module)
    if size > _VERY_LONG:
        module.replace_loop_hint("interleave.count", lambda _: ("isvectorized", 1))
        for library in libraries:
            library.replace_attribute("alwaysinline", "noinline")
    else:
        # A longer row has more instruction-level parallelism of its own, and needs more registers.
        most = 1 if size > _LONG else 2 if size > _SHORT else 4
        module.replace_loop_hint("interleave.count", lambda n: ("interleave.count", min(n, most)))


def fuse_long_chains(module: Module, _: Sequence[Module], fewest: int = _LONG) -> None:
    """In a long function, fuse each product of a derivative with the one sum that uses it.

    The code generator would do so too. Here it shortens the chains of plain arithmetic, along which
    LLVM's vectoriser looks for the type of each instruction, in quadratic time.
    """
    for function in module.functions:
        if str(function).count(_FUSIBLE) < fewest:
            continue
        instructions = function.instructions()
        uses = Counter(value for each in instructions for value in each.uses)
        products = {x.result: x for x in instructions if _is_fusible(x, "fmul")}
        for total in (each for each in instructions if _is_fusible(each, "fadd")):
            terms = [each.value for each in total.operands]
            for term, other in (terms, terms[::-1]):
                if uses[term] == 1 and term in products and products[term].block is total.block:
                    values = [*(each.value for each in products[term].operands), other]
                    arguments = ", ".join(f"double {value}" for value in values)
                    total.replace(f"{total.result} = call{_FUSIBLE}@llvm.fmuladd.f64({arguments})")
                    break
        module.declare("declare double @llvm.fmuladd.f64(double, double, double)")


def _is_fusible(instruction: Instruction, opcode: str) -> bool:
    return instruction.expression.startswith(opcode + _FUSIBLE)
