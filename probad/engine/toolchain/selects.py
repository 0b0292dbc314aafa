"""Hide from Enzyme that a loop's variable is chosen between its last value and a new one.

It takes that for a running maximum, and sends the whole adjoint to the last choice of a new value.
That is wrong if the variable is also used inside the loop.
"""

import re

from .flow import FUNCTION, NAME

_PHI = re.compile(rf"^  ({NAME}) = phi (?:\w+ )*?(?:double|float) (.*)", re.M)
_SELECT = re.compile(rf"^  ({NAME}) = (select (?:\w+ )*?i1 [^,]+, (double|float) .*)", re.M)
# Enzyme knows that fmod(x, c) has slope 1. These are later defined as x.
_DECLARATIONS = "".join(
    f"declare {kind} @probad.same.{kind}({kind}, {kind}) nounwind willreturn nofree nosync "
    'memory(none) "enzyme_math"="fmod" "enzyme_shouldrecompute"\n'
    for kind in ("double", "float")
)


def with_selects_hidden(text: str) -> str:
    hidden = FUNCTION.sub(lambda function: _hidden(function[0]), text)
    return text if hidden == text else f"{hidden}\n{_DECLARATIONS}"


def _hidden(function: str) -> str:
    incoming = {name: re.findall(NAME, values) for name, values in _PHI.findall(function)}

    def hide(select: re.Match[str]) -> str:
        name, expression, kind = select.groups()
        if not any(name in incoming.get(each, ()) for each in re.findall(NAME, expression)):
            return select[0]
        own = f"%chosen.{select.start()}"
        same = f"call {kind} @probad.same.{kind}({kind} {own}, {kind} 1.0)"
        return f"  {own} = {expression}\n  {name} = {same}"

    return _SELECT.sub(hide, function)
