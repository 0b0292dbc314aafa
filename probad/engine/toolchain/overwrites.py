"""Make a forward sweep follow the pointers that a reverse sweep keeps on its tape.

If nothing is read through them, Enzyme takes them for inactive, and an adjoint that is cleared
through one keeps its tangent. So each such write first adds zero times the old entry to the result.
"""

import itertools
import re

from .enzyme import INACTIVE
from .flow import NAME, following, rewriting_swept

_FROM_TAPE = re.compile(rf"^  ({NAME}) = load ptr, .*!invariant\.group", re.M)
_ADDRESS = re.compile(rf"^  ({NAME}) = (?:getelementptr|phi ptr|select) (.*)", re.M)
_CLEARING = re.compile(
    rf"^  (?:store double 0\.0+e\+00, ptr|.*call .*@llvm\.memset\S*\(ptr)[^,\n]* ({NAME}),.*", re.M
)
_DECLARATION = f"declare double @probad.zero() nounwind willreturn memory(none) {INACTIVE}"


def with_cleared_adjoints_read(text: str) -> str:
    mended = rewriting_swept(text, "forward", _mended)
    return text if mended == text else f"{mended}\n{_DECLARATION}\n"


def _mended(function: str) -> str:
    derived: dict[str, list[str]] = {}
    for name, operands in _ADDRESS.findall(function):
        for operand in re.findall(NAME, operands):
            derived.setdefault(operand, []).append(name)
    pointers = following(derived, _FROM_TAPE.findall(function))
    y, numbers = re.findall(NAME, function)[1], itertools.count()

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

    return _CLEARING.sub(read_first, function)
