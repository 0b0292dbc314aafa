"""The derivative rules of division and of the primitives, to a chosen order.

Enzyme's custom rules crash in vector mode, and its built-in ones overflow or give 0 at
singular points. So each function is replaced by a polynomial with the same derivatives:

    f(x) = f(x₀) + δ · ∫₀¹ f′(x₀ + tδ) dt

Here x₀ is x treated as a constant, and δ = increment(x) has value 0 and derivative 1.
Gaussian quadrature makes the integral exact to the order wanted, and f′ is expanded likewise to
one order less. At order 0 a function is an opaque call, defined only after differentiation.

A strong-zero kernel also encodes the derivatives: see `toolchain/enzyme_fixes/strong_zero.py`.
"""

import functools
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from llvmlite import ir

from probad.engine import symbols
from probad.engine.symbols import DOUBLE, INACTIVE, PURE
from probad.engine.toolchain.enzyme_fixes.strong_zero import FLAT, STATIONARY
from probad.special._core.primitive import PRIMITIVES, Primitive

DIVIDE = "divide"


def rules_module(called: Iterable[str], order: int, strong_zero: bool) -> str:
    """Define each `probad.<primitive>` among the called symbols."""
    names = {symbol.removeprefix("probad.") for symbol in called if symbol.startswith("probad.")}
    return _rules_module(tuple(sorted(names & {DIVIDE, *PRIMITIVES})), order, strong_zero)


class _Rules(ir.Module):
    """A module of rules, with the settings of its kernel."""

    order: int
    strong_zero: bool


@functools.lru_cache(maxsize=64)
def _rules_module(names: tuple[str, ...], order: int, strong_zero: bool) -> str:
    module = _Rules("rules")
    module.order, module.strong_zero = order, strong_zero
    for name in names:
        expansion = _expansion(module, name, order)
        function = ir.Function(module, expansion.function_type, f"probad.{name}")
        symbols.add_attributes(function, "alwaysinline")
        builder = ir.IRBuilder(function.append_basic_block())
        builder.ret(builder.call(expansion, function.args))
    return str(module)


def increment(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Emit a number with the value 0 and the derivatives of another."""
    # Enzyme knows that fmod(x, c) has derivative 1. The call is later defined as -0.0.
    attributes = (*PURE, '"enzyme_math"="fmod"', '"enzyme_shouldrecompute"')
    return symbols.call(builder, "probad.increment", DOUBLE, [value, DOUBLE(1.0)], *attributes)


class _Expression:
    """A value in a formula. Arithmetic on it emits IR that is exact to `order` derivatives."""

    __array_ufunc__ = None  # NumPy scalars must defer to the reflected operators

    def __init__(self, builder: ir.IRBuilder, value: ir.Value, order: int) -> None:
        self.builder, self.value, self.order = builder, value, order

    def _emit(self, operation: Callable[..., ir.Value], *operands: "_Operand") -> "_Expression":
        return _Expression(self.builder, operation(*map(_value, operands)), self.order)

    def call(self, callee: ir.Function, *args: "_Operand") -> "_Expression":
        return self._emit(lambda *values: self.builder.call(callee, values), *args)

    def apply(self, name: str, *args: "_Operand") -> "_Expression":
        return self.call(_expansion(self.builder.module, name, self.order), *args)

    def apply_primitive(self, primitive: Primitive, args: Sequence["_Operand"]) -> "_Expression":
        return self.apply(primitive.name, *args)

    def at_order(self, order: int) -> "_Expression":
        return _Expression(self.builder, self.value, order)

    def stop_gradient(self) -> "_Expression":
        return self.call(_opaque(self.builder.module, "probad.freeze", 1), self)

    def increment(self) -> "_Expression":
        return _Expression(self.builder, increment(self.builder, self.value), self.order)

    @property
    def is_encoded(self) -> bool:
        return self.builder.module.strong_zero

    def scaled_step(self, weight: float) -> "_Expression":
        """Multiply by a weight. If LLVM could fold it, a slope's code would become an adjoint."""
        constant = _Expression(self.builder, _value(weight), 0)
        return self * (constant.stop_gradient() if self.is_encoded else constant)

    def as_slope(self, at: "_Operand", code: "_Operand" = STATIONARY) -> "_Expression":
        """Encode a constant: 0 as `code` if `at` is 0 or ∞, and ∞ as overflow unless `at` is 0."""
        if not self.is_encoded:
            return self
        return self.call(_opaque(self.builder.module, "probad.slope", 3), self, at, code)

    def where(
        self, relation: str, bound: float, then: "_Operand", other: "_Operand"
    ) -> "_Expression":
        """Choose by comparing the magnitude of a constant with a bound."""
        builder = self.builder
        size = symbols.call(builder, "llvm.fabs.f64", DOUBLE, [self.value])
        holds = builder.fcmp_ordered(relation, size, DOUBLE(bound))
        return self._emit(functools.partial(builder.select, holds), then, other)

    def _sum(self, operation: Callable[..., ir.Value], *operands: "_Operand") -> "_Expression":
        """Add or subtract, with a flag that keeps a result of 0 from being encoded."""
        flags = ["afn"] if self.is_encoded else []
        return self._emit(functools.partial(operation, flags=flags), *operands)

    def __add__(self, other: "_Operand") -> "_Expression":
        return self._sum(self.builder.fadd, self, other)

    def __sub__(self, other: "_Operand") -> "_Expression":
        return self._sum(self.builder.fsub, self, other)

    def __rsub__(self, other: float) -> "_Expression":
        return self._sum(self.builder.fsub, other, self)

    def __mul__(self, other: "_Operand") -> "_Expression":
        return self._emit(self.builder.fmul, self, other)

    def __neg__(self) -> "_Expression":
        return self._emit(self.builder.fneg, self)

    def __truediv__(self, other: "_Operand") -> "_Expression":
        return self.apply(DIVIDE, self, other)

    def __rtruediv__(self, other: float) -> "_Expression":
        return self.apply(DIVIDE, other, self)

    __radd__ = __add__
    __rmul__ = __mul__


_Operand = _Expression | float


def _value(operand: _Operand) -> ir.Value:
    return operand.value if isinstance(operand, _Expression) else DOUBLE(float(operand))


def _opaque(module: ir.Module, symbol: str, arity: int) -> ir.Function:
    return symbols.declare(module, symbol, DOUBLE, [DOUBLE] * arity, *PURE, INACTIVE)


def _expansion(module: ir.Module, name: str, order: int) -> ir.Function:
    arity = 2 if name == DIVIDE else len(PRIMITIVES[name].partials)
    if order == 0 or (name != DIVIDE and PRIMITIVES[name].is_flat):
        return _opaque(module, f"probad.value.{name}", arity)
    symbol = f"{name}.order{order}"
    if symbol not in module.globals:
        builder = symbols.define(module, symbol, DOUBLE, [DOUBLE] * arity)
        args = [_Expression(builder, arg, 0) for arg in builder.function.args]
        centre = [arg.stop_gradient() for arg in args]
        steps = [arg.increment() for arg in args]
        value = centre[0].apply(name, *centre)
        if name == DIVIDE:
            change = _quotient(value, centre[1], steps, order)
        else:
            change = _integrated_partials(PRIMITIVES[name], centre, steps, order)
        builder.ret((value + change.increment()).value)
    return module.globals[symbol]


def _quotient(
    value: _Expression, denominator: _Expression, steps: list[_Expression], order: int
) -> _Expression:
    """Expand in the relative change of the denominator, so that it is never squared."""
    reciprocal = 1.0 / denominator
    relative = steps[1].scaled_step(1.0) * reciprocal.as_slope(denominator)
    change = steps[0].scaled_step(1.0) * reciprocal.as_slope(1.0)
    change -= value.as_slope(denominator) * relative
    total = change
    for _ in range(order - 1):
        total = change - total * relative
    return total


def _integrated_partials(
    primitive: Primitive, centre: list[_Expression], steps: list[_Expression], order: int
) -> _Expression:
    nodes, weights = np.polynomial.legendre.leggauss((order + 1) // 2)
    terms = []
    for node, weight in zip((nodes + 1) / 2, weights / 2, strict=True):
        point = centre
        if order > 1:
            point = [
                (x + node * dx).at_order(order - 1) for x, dx in zip(centre, steps, strict=True)
            ]
        for index, step in enumerate(steps):
            partial = _partial(primitive, index, point)
            if step.is_encoded and isinstance(partial, _Expression):
                partial = _encoded(partial, primitive, index, centre)
            terms.append(step.scaled_step(weight) * partial)
    return functools.reduce(_Expression.__add__, terms)


def _encoded(
    partial: _Expression, primitive: Primitive, index: int, centre: list[_Expression]
) -> _Expression:
    """Encode a partial derivative that is 0 or infinite only where its own argument is now.

    Functions are stationary at 0 and ±∞, and have poles at 0 and ±1. Anywhere else, such a slope
    has overflowed or underflowed, or is due to another argument, as in xlogy(0, y) or 0 ** b.
    """
    value, own = partial.stop_gradient(), centre[index]
    at, is_power = own, primitive.name == "pow"
    code: _Operand = STATIONARY
    # A power within another rule is not flat, since it outweighs the logarithm beside it there.
    if is_power and index == 0 and partial.order == partial.builder.module.order - 1:
        code = centre[1].where(">", 2.0, FLAT, STATIONARY)
    if is_power and index == 1:  # an exponent has no pole
        at = own.where("==", 0.0, 1.0, own)
    elif index == len(centre) - 1:
        at = value.where("==", math.inf, own.where("==", 1.0, 0.0, own), own)
    for other in centre[:index] + centre[index + 1 :]:
        code = other.where("==", 0.0, own.where("==", 0.0, 0.0, code), code)
    slope = value.as_slope(at, code)
    if not partial.order:
        return slope
    # The derivatives of a slope that has overflowed have overflowed too. No weak zero may enter its
    # formula, where infinite factors are not encoded.
    scale = value.where("==", math.inf, slope.where("==", math.inf, 1.0, slope.as_slope(1.0)), 1.0)
    return slope + partial.increment() * scale


def _partial(primitive: Primitive, index: int, point: list[_Expression]) -> _Expression:
    if formula := primitive.partials[index]:
        return formula(*point)
    # It is an error only if this call survives dead-code elimination.
    argument = list(primitive.signature.parameters)[index]
    symbol = f"probad.missing.{primitive.name}.{argument}"
    return point[0].call(_opaque(point[0].builder.module, symbol, len(point)), *point)
