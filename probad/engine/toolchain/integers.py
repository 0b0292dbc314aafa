"""Tell Enzyme which arithmetic is on plain integers.

An `i64` may be the bits of a float or an address, and Enzyme gives up where it cannot tell. It
cannot for the counters that its own reverse sweeps read back from their tape.
"""

import re

from .flow import FUNCTION, NAME, following

_DEFINITION = re.compile(rf"^  ({NAME}) = (\w+) (.*)$", re.M)
_ARITHMETIC = ("add", "sub", "mul", "sdiv", "udiv", "srem", "urem")
_SHIFTS = ("shl", "lshr", "ashr")
_INTRINSIC = re.compile(r"call [^@]*@llvm\.(?:abs|[su]m(?:ax|in))\.i\d+\(")
_DISGUISES = ("ptrtoint", "ptrtoaddr", "bitcast")
# Their results say nothing of what their operands were.
_BARRIERS = ("icmp", "load", "getelementptr", "call", "tail")


def with_integers_marked(text: str) -> str:
    node = 1 + max(map(int, re.findall(r"^!(\d+) = ", text, flags=re.M)), default=0)
    marked = FUNCTION.sub(lambda function: _marked(function[0], node), text)
    return f'{marked}\n!{node} = !{{!"Unknown", i32 -1, !{{!"Integer"}}}}\n'


def computed_integers(function: str) -> set[str]:
    """The values that are not straight from memory, where an `i64` may be anything."""
    computed = {name for name, operation, _ in _DEFINITION.findall(function) if operation != "load"}
    return computed - _disguised(function)


def _marked(function: str, node: int) -> str:
    disguised = _disguised(function)

    def mark(match: re.Match[str]) -> str:
        name, operation, rest = match.groups()
        is_plain = _is_arithmetic(operation, rest) and name not in disguised
        return f"{match[0]}, !enzyme_type !{node}" if is_plain and "!" not in rest else match[0]

    return _DEFINITION.sub(mark, function)


def _is_arithmetic(operation: str, operands: str) -> bool:
    """LLVM shifts by whole bytes to take floats out of a wider word."""
    if operation not in _SHIFTS:
        return operation in _ARITHMETIC or bool(_INTRINSIC.search(f"{operation} {operands}"))
    amount = operands.rpartition(", ")[2]
    return not (amount.isdigit() and int(amount) % 8 == 0)


def _disguised(function: str) -> set[str]:
    """The values that come from an address or a float."""
    users: dict[str, list[str]] = {}
    pending = []
    for name, operation, rest in _DEFINITION.findall(function):
        if operation in _DISGUISES:
            pending.append(name)
        elif operation not in _BARRIERS or _is_arithmetic(operation, rest):
            for operand in re.findall(NAME, rest):
                users.setdefault(operand, []).append(name)
    return following(users, pending)
