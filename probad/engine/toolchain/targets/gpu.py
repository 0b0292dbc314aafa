"""The replacements for the C library in code for a GPU."""

from pathlib import Path

import llvmlite.binding as llvm

from ..ir import Module

RUNTIME = Path(__file__).with_suffix(".ll")
FOLD = "probad_fold"

_FROM_RUNTIME = ("malloc", "calloc", "realloc", "fmod", "fmodf")
_INTRINSICS = {name: name for name in ("trunc", "ceil", "floor", "fabs")}
_INTRINSICS |= {"fmax": "maxnum", "fmin": "minnum"}
_REMAINDERS = {"double": "probad_fmod", "float": "probad_fmodf"}
# LLVM would abort on intrinsics with these prefixes, or use an instruction that is approximate.
_LIBM_PREFIXES = "sin cos tan asin acos atan exp. exp2 exp10 log pow ldexp frexp modf"
_NEED_LIBM = tuple(f"llvm.{prefix}" for prefix in _LIBM_PREFIXES.split())


def replace_libc(module: Module) -> None:
    """Redirect calls of the C library to intrinsics or to `RUNTIME`, and `frem` too.

    A GPU has no C library, and LLVM's `frem` for it is inexact.
    """
    for name in _FROM_RUNTIME:
        module.rename(name, f"probad_{name}")
    for name, intrinsic in _INTRINSICS.items():
        for symbol, suffix in ((name, "f64"), (f"{name}f", "f32")):
            module.erase(symbol)  # a call to an intrinsic declares it
            module.rename(symbol, f"llvm.{intrinsic}.{suffix}")
    for frem in module.instructions("frem"):
        if (kind := frem.type) in _REMAINDERS:
            arguments = ", ".join(f"{kind} {operand.value}" for operand in frem.operands)
            frem.replace(f"{frem.result} = call {kind} @{_REMAINDERS[kind]}({arguments})")
    for kind, name in _REMAINDERS.items():
        module.declare(f"declare {kind} @{name}({kind}, {kind})")


def missing_functions(module: llvm.ModuleRef) -> list[str]:
    """List the functions that the finished code calls and a GPU lacks."""
    declared = (function.name for function in module.functions if function.is_declaration)
    return [x for x in declared if not x.startswith("llvm.") or x.startswith(_NEED_LIBM)]
