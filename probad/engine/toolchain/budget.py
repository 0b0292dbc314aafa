"""Ask less of LLVM for a very long row, where its time grows faster than the code."""

import re
from collections.abc import Sequence

# In lines, once the primitives are inlined. A long row is several times the usual size.
_SHORT = 400
_LONG = 2000
_VERY_LONG = 10_000

_DEFINED = re.compile(r'^define [^@\n]*@"?(probad\.value\.\w+)', re.M)
_CALLED = re.compile(r'call [^@\n]*@"?(probad\.value\.\w+)')
_INTERLEAVE = re.compile(r'(!"llvm\.loop\.interleave\.count", i32 )(\d+)')


def within_budget(modules: Sequence[str]) -> list[str]:
    """The first module has the loops, and the others define the primitives."""
    loops, *others = modules
    definitions = {found[1]: text for text in others if (found := _DEFINED.search(text))}

    def length(text: str) -> int:
        return text.count("\n  ") + sum(length(definitions[name]) for name in _CALLED.findall(text))

    size = length(loops)
    if size > _VERY_LONG:
        loops = _INTERLEAVE.sub('!"llvm.loop.isvectorized", i32 1', loops)
        return [loops, *(text.replace("alwaysinline", "noinline") for text in others)]
    # A longer row has more independent work of its own, and needs more registers.
    most = 1 if size > _LONG else 2 if size > _SHORT else 4
    return [_INTERLEAVE.sub(lambda hint: f"{hint[1]}{min(int(hint[2]), most)}", loops), *others]
