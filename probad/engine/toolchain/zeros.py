"""Give zero strong-zero semantics in the products of derivative code.

A zero seed or adjoint means "no dependence", so its product with anything is zero, even with the
infinite slope or the NaN of a branch that is not taken. Zeros known now are folded away. Zeros
known only at run time need a test in every product, which only strong-zero code pays for.

Enzyme's own strong-zero mode cannot serve: its tests are then differentiated like any branch,
which makes the Hessian wrong wherever an adjoint passes through zero.

The user's arithmetic carries the flag `afn` and is left as it is.
"""

import re
from typing import NamedTuple

from .flow import FUNCTION

_OPERAND = r'(%"[^"]*"|[^\s,()]+)'
_ARITHMETIC = re.compile(
    rf"^  {_OPERAND} = (fmul|fadd|fsub) (double|float) {_OPERAND}, {_OPERAND}.*$", re.M
)
_DEFINITION = re.compile(rf"^  {_OPERAND} = (?:tail )?(\w+) (.*)$", re.M)
_LITERAL_ZEROS = frozenset({"0.000000e+00", "-0.000000e+00"})
_PRODUCTS = """
declare double @probad.product.double(double, double)
declare float @probad.product.float(float, float)
"""


class _Rule(NamedTuple):
    """A value is zero if any (for a product) or all of these operands are."""

    is_product: bool
    operands: list[str]


def with_strong_zeros(text: str, *, strong_zero: bool) -> str:
    rewritten = FUNCTION.sub(lambda function: _rewrite(function[0], strong_zero), text)
    return f"{rewritten}\n{_PRODUCTS}"


def _rewrite(function: str, strong_zero: bool) -> str:
    zeros = _known_zeros(function)

    def rewrite(match: re.Match[str]) -> str:
        name, operation, kind, left, right = match.groups()
        if operation == "fmul" and name in zeros:
            return f"  {name} = bitcast {kind} 0.0 to {kind}"
        if operation == "fmul" and strong_zero:
            return f"  {name} = call {kind} @probad.product.{kind}({kind} {left}, {kind} {right})"
        return f"  {name} = {operation} nsz contract {kind} {left}, {right}"

    return _ARITHMETIC.sub(rewrite, function)


def _known_zeros(function: str) -> set[str]:
    """Start from all candidates and strike out, so that zeros carried round a loop are found."""
    rules = {
        name: rule
        for name, operation, rest in _DEFINITION.findall(function)
        if (rule := _rule(operation, rest))
    }
    zeros = {*rules, *_LITERAL_ZEROS}
    count = None
    while count != len(zeros):
        count = len(zeros)
        for name, (is_product, operands) in rules.items():
            if not (any if is_product else all)(operand in zeros for operand in operands):
                zeros.discard(name)
    return zeros


def _rule(operation: str, rest: str) -> _Rule | None:
    if operation == "call":
        return _Rule(False, []) if re.search(r"@probad\.(increment|zero)\(", rest) else None
    if not rest.startswith(("double ", "float ", "i1 ")):
        return None
    if operation in ("fmul", "fadd", "fsub", "fneg"):
        operands = re.findall(_OPERAND, rest)[1 : 2 if operation == "fneg" else 3]
        return _Rule(operation == "fmul", operands)
    if operation == "phi":
        return _Rule(False, re.findall(rf"\[ {_OPERAND},", rest))
    if operation == "select" and (choices := re.findall(rf", (?:double|float) {_OPERAND}", rest)):
        return _Rule(False, choices)
    return None
