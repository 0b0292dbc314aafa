"""Make a forward sweep follow the pointers that a reverse sweep keeps on its tape.

If nothing is read through them, Enzyme takes them for inactive, and an adjoint that is cleared
through one keeps its tangent. So each such write first adds zero times the old entry to the result.
"""

import itertools
import re

from .enzyme import INACTIVE
from .flow import NAME

_SYMBOL = r'@(?:"[^"]*"|[\w.$-]+)'
_FUNCTION = re.compile(rf"^define [^@\n]*({_SYMBOL})\(([^\n]*).*?^}}$", re.S | re.M)
_FROM_TAPE = re.compile(rf"^  ({NAME}) = load ptr, .*!invariant\.group", re.M)
_ADDRESS = re.compile(rf"^  ({NAME}) = (?:getelementptr|phi ptr|select) (.*)", re.M)
_CLEARING = re.compile(
    rf"^  (?:store double 0\.0+e\+00, ptr|.*call .*@llvm\.memset\S*\(ptr)[^,\n]* ({NAME}),.*", re.M
)
_DECLARATION = f"declare double @probad.zero() nounwind willreturn memory(none) {INACTIVE}"


def with_cleared_adjoints_read(text: str) -> str:
    swept = set(re.findall(rf"@probad\.forward\.[\d.]+\(ptr [^@,]*({_SYMBOL})", text))
    mended = _FUNCTION.sub(lambda each: _mended(each) if each[1] in swept else each[0], text)
    return text if mended == text else f"{mended}\n{_DECLARATION}\n"


def _mended(function: re.Match[str]) -> str:
    derived: dict[str, list[str]] = {}
    for name, operands in _ADDRESS.findall(function[0]):
        for operand in re.findall(NAME, operands):
            derived.setdefault(operand, []).append(name)
    pointers = _FROM_TAPE.findall(function[0])
    for pointer in pointers:
        pointers += [name for name in derived.get(pointer, ()) if name not in pointers]
    y, numbers = re.findall(NAME, function[2])[1], itertools.count()

    def read_first(write: re.Match[str]) -> str:
        if write[1] not in pointers:
            return write[0]
        own = f"%cleared{next(numbers)}"
        return f"""\
  {own}.old = load double, ptr {write[1]}
  {own}.zero = call double @probad.zero()
  {own}.nothing = fmul double {own}.old, {own}.zero
  {own}.before = load double, ptr {y}
  {own}.after = fadd double {own}.before, {own}.nothing
  store double {own}.after, ptr {y}
{write[0]}"""

    return _CLEARING.sub(read_first, function[0])
