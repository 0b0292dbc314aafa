"""Passes that give the products in derivative code strong-zero semantics: 0 × anything is 0.

A zero seed or adjoint means "no dependence", but Enzyme multiplies it by the infinite or NaN
derivative of a branch that is not taken. Enzyme's own strong-zero mode cannot be used: its tests
are differentiated like any branch, so the Hessian is wrong wherever an adjoint passes through zero.

Only arithmetic without flags is changed. The user's has the flag `afn`.
"""

from ..ir import FLOATS, Function, Instruction, Module

_ARITHMETIC = ("fmul", "fadd", "fsub")


def fold_zero_products(module: Module) -> None:
    """Replace by zero each product that has a factor known at compile time to be zero."""
    for function in module.functions:
        zeros = _known_zeros(function)
        for product in _unflagged(function, "fmul"):
            if product.result in zeros:
                product.replace(f"{product.result} = bitcast {product.type} 0.0 to {product.type}")


def guard_products(module: Module) -> None:
    """Make each product test its factors for zero at run time. That is slow, and so optional."""
    for product in _unflagged(module, "fmul"):
        kind, (left, right) = product.type, product.operands
        call = f"call {kind} @probad.product.{kind}({kind} {left.value}, {kind} {right.value})"
        product.replace(f"{product.result} = {call}")
    module.declare(*(f"declare {kind} @probad.product.{kind}({kind}, {kind})" for kind in FLOATS))


def relax_arithmetic(module: Module) -> None:
    """Let LLVM fuse operations and ignore the sign of zero, without which it cannot drop x + 0."""
    for each in _unflagged(module, *_ARITHMETIC):
        operands = each.expression.removeprefix(each.opcode)
        each.replace(f"{each.result} = {each.opcode} nsz contract{operands}")


def _unflagged(code: Module | Function, *opcodes: str) -> list[Instruction]:
    return [x for x in code.instructions(*opcodes) if x.type in FLOATS and not x.flags]


def _known_zeros(function: Function) -> set[str]:
    """Find the values that are always zero. The analysis is optimistic, to see through loops."""
    rules = {
        each.result: (any if each.opcode == "fmul" else all, [x.value for x in each.operands])
        for each in _unflagged(function, *_ARITHMETIC, "fneg", "phi")
    }
    for select in function.instructions("select"):
        if not select.flags and (choices := select.operands[1:])[0].type in FLOATS:
            rules[select.result] = all, [choice.value for choice in choices]
    markers = (call.result for call in function.calls("probad.increment", "probad.zero"))
    zeros = {*rules, *markers, "0.000000e+00", "-0.000000e+00"}
    count = None
    while count != len(zeros):
        count = len(zeros)
        for name, (quantifier, operands) in rules.items():
            if name in zeros and not quantifier(operand in zeros for operand in operands):
                zeros.remove(name)
    return zeros
