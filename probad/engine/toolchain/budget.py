"""Ask less of LLVM for a very long row, where its time grows faster than the code."""

import re
from collections.abc import Sequence

# In lines, once the primitives are inlined. The first is several times the size of a usual row.
_LONG = 2000
_VERY_LONG = 10_000

_DEFINED = re.compile(r'^define [^@\n]*@"?(probad\.value\.\w+)', re.M)
_CALLED = re.compile(r'call [^@\n]*@"?(probad\.value\.\w+)')
_INTERLEAVE = '!"llvm.loop.interleave.count", i32 2'


def within_budget(modules: Sequence[str]) -> list[str]:
    """The first module has the loops, and the others define the primitives."""
    loops, *others = modules
    definitions = {found[1]: text for text in others if (found := _DEFINED.search(text))}

    def length(text: str) -> int:
        return text.count("\n  ") + sum(length(definitions[name]) for name in _CALLED.findall(text))

    size = length(loops)
    if size > _VERY_LONG:
        loops = loops.replace(_INTERLEAVE, '!"llvm.loop.isvectorized", i32 1')
        return [loops, *(text.replace("alwaysinline", "noinline") for text in others)]
    # So long a row has enough independent work without a second vector beside it.
    return [loops.replace(_INTERLEAVE, _INTERLEAVE[:-1] + "1") if size > _LONG else loops, *others]
