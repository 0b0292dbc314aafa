"""A pass that bounds the time that LLVM spends on a long row function."""

from collections.abc import Sequence

from ..ir import Module
from ..markers import PRIMITIVE

# In lines of IR, with the primitives inlined. A long row is several times the usual size.
_SHORT, _LONG, _VERY_LONG = 400, 2000, 10_000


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
