"""The LLVM intrinsics that may appear in code that Enzyme differentiates.

Enzyme can take one that it does not know for inactive, and so lose a write to memory in silence.
"""

_HINTS = "assume expect lifetime.start lifetime.end experimental.noalias.scope.decl prefetch trap"
_MEMORY = "memcpy memset memmove stacksave stackrestore"  # Enzyme reports an active `memmove`
_WITH_INTEGER_RESULTS = """
    abs smax smin umax umin scmp ucmp ctpop ctlz cttz fshl fshr bswap bitreverse
    sadd.with.overflow ssub.with.overflow smul.with.overflow sadd.sat ssub.sat sshl.sat
    uadd.with.overflow usub.with.overflow umul.with.overflow uadd.sat usub.sat ushl.sat
    is.fpclass fptosi.sat fptoui.sat lround llround lrint llrint
"""
_WITH_ENZYME_RULES = """
    fabs copysign floor ceil trunc round roundeven rint nearbyint
    maxnum minnum maximum minimum fma fmuladd
"""
_KNOWN = frozenset(f"{_HINTS} {_MEMORY} {_WITH_INTEGER_RESULTS} {_WITH_ENZYME_RULES}".split())


def is_unknown(symbol: str) -> bool:
    """Return whether a symbol is an intrinsic that is not on the list."""
    family, *words = symbol.split(".")
    while words and _is_type(words[-1]):
        words.pop()
    return family == "llvm" and ".".join(words) not in _KNOWN


def _is_type(word: str) -> bool:
    """Return whether a word names an overload's type, such as `i64`, `p0` or `v2f64`."""
    return word[:1] in tuple("ifpv") and word[1:2].isdigit()
