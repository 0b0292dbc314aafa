"""What code for a GPU has in place of the C library."""

import re
from pathlib import Path

import llvmlite.binding as llvm

from ..flow import NAME

FOLD = "probad_fold"

_REMAINDER = re.compile(rf"^(  {NAME} = )frem [a-z ]*?(double|float) ([^,\n]+), ([^,\n]+).*$", re.M)
_REMAINDERS = {"double": "probad_fmod", "float": "probad_fmodf"}
_FROM_RUNTIME = ("malloc", "calloc", "realloc", "fmod", "fmodf")
_INSTRUCTIONS = {name: name for name in ("trunc", "ceil", "floor", "fabs")}
_INSTRUCTIONS |= {"fmax": "maxnum", "fmin": "minnum"}
# LLVM would abort on these, or use an instruction that is only approximate.
_NEEDS_LIBM = re.compile(r"llvm\.(a?(sin|cos|tan)|exp(?!e)|log|pow|ldexp|frexp|modf)")


def runtime() -> str:
    return Path(__file__).with_name("gpu.ll").read_text()


def without_libc(module: llvm.ModuleRef) -> str:
    text = str(module)
    for name in _FROM_RUNTIME:
        text = text.replace(f"@{name}(", f"@probad_{name}(")
    for name, instruction in _INSTRUCTIONS.items():
        for suffix, kind in (("", "f64"), ("f", "f32")):
            # A call to an intrinsic declares it.
            text = re.sub(rf"^declare [^@\n]*@{name}{suffix}\(.*$", "", text, flags=re.M)
            text = text.replace(f"@{name}{suffix}(", f"@llvm.{instruction}.{kind}(")
    text = _REMAINDER.sub(
        lambda m: f"{m[1]}call {m[2]} @{_REMAINDERS[m[2]]}({m[2]} {m[3]}, {m[2]} {m[4]})", text
    )
    for kind, name in _REMAINDERS.items():
        if not re.search(rf"^declare [^@\n]*@{name}\(", text, re.M):
            text += f"\ndeclare {kind} @{name}({kind}, {kind})"
    return text


def missing(module: llvm.ModuleRef) -> list[str]:
    """The functions that the finished code calls and a GPU lacks."""
    declared = (function.name for function in module.functions if function.is_declaration)
    return [name for name in declared if not name.startswith("llvm.") or _NEEDS_LIBM.match(name)]
