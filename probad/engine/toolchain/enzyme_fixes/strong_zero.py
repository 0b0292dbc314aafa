"""Passes that decide what 0 × ∞ is in derivative code: 0 for a structural zero, and else NaN.

A zero seed or adjoint means "no dependence", but Enzyme multiplies it by the infinite or NaN
derivative of a branch that is not taken. Enzyme's own strong-zero mode cannot be used: its tests
are differentiated like any branch, so the Hessian is wrong wherever an adjoint passes through zero.

A slope that is zero only at this point must not cancel a pole, as in cos(sqrt(x)) at 0. So a
strong-zero kernel encodes such zeros as the three smallest subnormal numbers, and an infinity that
is no pole as a NaN with a payload. docs/dev/engine.md has the table of their products.

The user's arithmetic has the flag `afn`, and keeps its value. Enzyme's has no flag.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ..cfg import DefUse
from ..enzyme import INACTIVE
from ..ir import FLOATS, Function, Instruction, Module
from ..markers import PRIMITIVE

STATIONARY, FLAT = 2 * 5e-324, 3 * 5e-324

_DEFINITIONS = Path(__file__).with_suffix(".ll")
_ARITHMETIC = ("fmul", "fadd", "fsub")
_LINEAR = ("fadd", "fsub", "fneg", "bitcast")  # these give 0 for zeros, whatever their flags
_ADJOINT = "arcp"  # a flag that changes nothing for these three
_PURE = "nounwind willreturn nofree nosync memory(none)"
# Each guard is some 30 instructions, and LLVM's time grows much faster than a block's length.
_MOST_INLINED_GUARDS = 2000
_MARKERS = (
    f"declare double @probad.freeze(double) {_PURE} {INACTIVE}",
    f"declare double @probad.slope(double, double, double) {_PURE} {INACTIVE}",
    f"declare double @probad.increment(double, double) {_PURE} "
    '"enzyme_math"="fmod" "enzyme_shouldrecompute"',
)


def encode_factors(module: Module) -> None:
    """Give each of the user's products a rule whose derivatives are encoded, like a primitive's.

    A factor that is 0 is a strong zero unless the other is 0 too. Even then it is one if it comes
    straight from the arguments, since it may be data and cannot come out of a pole.
    """
    for function in module.functions:
        products = {
            each.result: each
            for each in function.instructions("fmul")
            if each.type == "double" and "afn" in each.flags and _has_no_constant(each)
        }
        chains, names = DefUse(function.instructions()), function.fresh_names("factor")
        given = _addresses_in_arguments(function, chains)
        loads = [x for x in function.instructions("load") if x.type in FLOATS]
        computed = [x.result for x in loads if x.operands[0].value not in given]
        differences = [x.result for x in function.instructions("fsub") if _has_no_constant(x)]
        after_pole = chains.dependents([*computed, *(x.result for x in function.calls(PRIMITIVE))])
        # A difference may be 0 at every point, like the distance from a point to itself.
        flat = products.keys() - chains.dependents([*computed, *differences])
        codes = dict.fromkeys(after_pole, STATIONARY) | dict.fromkeys(flat, FLAT)
        for product in products.values():
            *steps, last = _expansion(product, codes, next(names))
            product.insert_before(*steps)
            product.replace(f"{product.result} = {last}")
    module.declare(*_MARKERS)


def _expansion(product: Instruction, codes: dict[str, float], name: str) -> Iterator[str]:
    """Yield a × b as a₀b₀ + δa b₀ + δb a₀ + δa δb, in the notation of `codegen/rules.py`."""
    factors = dict(zip("ab", (each.value for each in product.operands), strict=True))
    # Without this opaque 1, LLVM would fold a seed of 1 and take the slope's code for an adjoint.
    yield f"{name}.one = call double @probad.freeze(double 1.0)"
    for key, value in factors.items():
        yield f"{name}.{key} = call double @probad.freeze(double {value})"
        yield f"{name}.d{key} = call double @probad.increment(double {value}, double 1.0)"
    for key, other in "ab", "ba":
        code = "0x" + struct.pack(">d", codes.get(factors[other], 0.0)).hex()
        arguments = f"double {name}.{other}, double {name}.{key}, double {code}"
        yield f"{name}.slope.{key} = call double @probad.slope({arguments})"
        yield f"{name}.step.{key} = fmul double {name}.d{key}, {name}.one"
        yield f"{name}.term.{key} = fmul double {name}.step.{key}, {name}.slope.{key}"
    yield f"{name}.linear = fadd afn double {name}.term.a, {name}.term.b"
    yield f"{name}.cross = fmul double {name}.da, {name}.db"
    yield f"{name}.change = fadd afn double {name}.linear, {name}.cross"
    yield f"{name}.step = call double @probad.increment(double {name}.change, double 1.0)"
    yield f"{name}.value = fmul afn double {name}.a, {name}.b"
    yield f"fadd afn double {name}.value, {name}.step"


def _has_no_constant(instruction: Instruction) -> bool:
    return all(each.is_local for each in instruction.operands)


def _addresses_in_arguments(function: Function, chains: DefUse) -> set[str]:
    parameters = [each.value for each in function.parameters if each.type == "ptr"]
    return chains.dependents(parameters, lambda user: user.opcode == "getelementptr")


def mark_adjoints(module: Module) -> None:
    """Flag the arithmetic of a reverse sweep, to tell it from that of later forward sweeps."""
    for each in _unflagged(module, *_ARITHMETIC):
        operands = each.expression.removeprefix(each.opcode)
        each.replace(f"{each.result} = {each.opcode} {_ADJOINT}{operands}")


def fold_zero_products(module: Module) -> None:
    """Replace by zero each product that has a factor known at compile time to be zero."""
    for function in module.functions:
        zeros = _known_zeros(function)
        for product in _unflagged(function, "fmul"):
            if product.result in zeros:
                product.replace(f"{product.result} = bitcast {product.type} 0.0 to {product.type}")


def guard_products(module: Module) -> None:
    """Make products and sums test for zeros and codes at run time. It is slow, and so optional."""
    is_reversed = any(_ADJOINT in each.flags for each in module.instructions(*_ARITHMETIC))
    count = 0
    for function in module.functions:
        names = function.fresh_names("guarded")
        results = _addresses_in_arguments(function, DefUse(function.instructions()))
        for each in _needing_guards(function):
            _guard(each, next(names), is_reversed)
            count += 1
        for store in function.instructions("store"):
            if store.type == "double" and store.operands[1].value in results:
                (value, address), name = store.operands, next(names)
                store.insert_before(f"{name} = call double @probad.decoded({value.text})")
                store.replace(f"store double {name}, {address.text}{store.metadata}")
    module.declare("declare float @probad.product.float(float, float)")
    module.erase("probad.slope")
    inlining = "alwaysinline" if count <= _MOST_INLINED_GUARDS else "noinline"
    module.append(_DEFINITIONS.read_text().replace("GUARD_ATTRIBUTES", f"{inlining} {_PURE}"))


def calls_guards(text: str) -> bool:
    """Return whether optimised IR still calls guards, as it does if they are too many to inline."""
    return "@probad.guarded_" in text


def _needing_guards(function: Function) -> list[Instruction]:
    """List the arithmetic, except where a derivative is only multiplied by 1 or added to 0.

    A slope is guarded even then, since it may be a seed of 1 times that slope.
    """
    arithmetic, zeros = _unflagged(function, *_ARITHMETIC), _known_zeros(function)
    freezes = function.calls("probad.freeze")
    ones = {each.result for each in freezes if each.operands[0].value == "1.000000e+00"}
    derivatives = {each.result for each in arithmetic} | {"1.000000e+00"}

    def is_trivial(each: Instruction) -> bool:
        operands = {operand.value for operand in each.operands}
        if each.opcode == "fmul":
            return bool(operands & ones and operands & derivatives)
        return bool(operands & zeros) and operands <= zeros | derivatives

    return [each for each in arithmetic if not is_trivial(each)]


def _guard(instruction: Instruction, name: str, is_reversed: bool) -> None:
    kind, result = instruction.type, instruction.result
    operands = ", ".join(f"{kind} {each.value}" for each in instruction.operands)
    is_adjoint = f"i1 {int(_ADJOINT in instruction.flags)}"
    if kind == "double" and instruction.opcode == "fmul":
        arguments = f"{operands}, {is_adjoint}, i1 {int(is_reversed)}"
        instruction.replace(f"{result} = call double @probad.guarded_product({arguments})")
    elif kind == "double":
        arguments = f"double {name}, {operands}, {is_adjoint}"
        instruction.insert_after(f"{result} = call double @probad.guarded_sum({arguments})")
        instruction.result = name
    elif instruction.opcode == "fmul":
        instruction.replace(f"{result} = call float @probad.product.float({operands})")


def relax_arithmetic(module: Module) -> None:
    """Let LLVM fuse operations and ignore the sign of zero, without which it cannot drop x + 0."""
    for each in _unflagged(module, *_ARITHMETIC):
        operands = each.expression.removeprefix(each.opcode)
        each.replace(f"{each.result} = {each.opcode} nsz contract{operands}")


def _unflagged(code: Module | Function, *opcodes: str) -> list[Instruction]:
    """List the arithmetic of derivatives, which has no flag but that of an adjoint."""
    floats = (each for each in code.instructions(*opcodes) if each.type in FLOATS)
    return [each for each in floats if each.flags in ([], [_ADJOINT])]


def _known_zeros(function: Function) -> set[str]:
    """Find the values that are always zero. The analysis is optimistic, to see through loops."""
    rules = {
        each.result: (any if each.opcode == "fmul" else all, [x.value for x in each.operands])
        for each in (*_unflagged(function, "fmul", "phi"), *function.instructions(*_LINEAR))
    }
    for select in function.instructions("select"):
        if not select.flags and (choices := select.operands[1:])[0].type in FLOATS:
            rules[select.result] = all, [choice.value for choice in choices]
    markers = (call.result for call in function.calls("probad.increment", "probad.zero"))
    zeros = {*rules, *markers, "0.000000e+00", "-0.000000e+00"}
    users = defaultdict[str, list[str]](list)
    for name, (_, operands) in rules.items():
        for operand in operands:
            users[operand].append(name)
    pending = list(reversed(rules))
    while pending:
        quantifier, operands = rules[name := pending.pop()]
        if name in zeros and not quantifier(operand in zeros for operand in operands):
            zeros.remove(name)
            pending += users[name]
    return zeros
