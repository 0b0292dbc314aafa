"""Lowering to LLVM IR with no reference counts and no debugging information."""

import operator
from collections import Counter
from typing import Any

from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils, ir, lowering, typed_passes
from numba.core.compiler_machinery import register_pass

_LARGEST_INLINED_POWER = 64


class FastLower(lowering.Lower):
    def init(self) -> None:
        """Keep in registers also what is assigned only once, in the block that precedes all."""
        super().init()
        targets = {
            label: [statement.target.name for statement in block.find_insts(ir.Assign)]
            for label, block in self.blocks.items()
        }
        counts = Counter(name for names in targets.values() for name in names)
        jumps = (block.terminator.get_targets() for block in self.blocks.values())
        if not (self.generator_info or any(self.firstblk in labels for labels in jumps)):
            self._singly_assigned_vars |= {x for x in targets[self.firstblk] if counts[x] == 1}

    def lower_inst(self, statement: ir.Stmt) -> None:
        if not isinstance(statement, ir.Assign):
            return super().lower_inst(statement)
        name = statement.target.name  # Numba would first format the statement, for its log
        self.storevar(self.lower_assign(self.typeof(name), statement), name)

    def lower_binop(self, result: types.Type, expression: ir.Expr, function: Any) -> llvm.Value:
        if not (expression.static_lhs is expression.static_rhs is ir.UNDEFINED):
            return super().lower_binop(result, expression, function)
        context, signature = self.context, self.fndesc.calltypes[expression]
        operands = zip((expression.lhs, expression.rhs), signature.args, strict=True)
        values = [self._cast_var(*each) for each in operands]
        if exponent := self._constant_exponent(expression, function, signature):
            value = _power(self.builder, values[0], exponent)
        else:
            callee = context.typing_context.resolve_value_type(function)
            exact = context.typing_context.call_type(callee, signature.args, {})
            value = context.get_function(callee, exact)(self.builder, values)
        return context.cast(self.builder, value, signature.return_type, result)

    def _constant_exponent(self, expression: ir.Expr, function: Any, signature: Any) -> int:
        """Return the exponent if this is a small positive power of a double, and else 0."""
        exponent = self.typeof(expression.rhs.name)
        is_power = function is operator.pow and isinstance(exponent, types.IntegerLiteral)
        if is_power and signature.args[0] == signature.return_type == types.float64:
            return exponent.literal_value * (0 < exponent.literal_value <= _LARGEST_INLINED_POWER)
        return 0

    def storevar(self, value: llvm.Value, name: str, argidx: int | None = None) -> None:
        if name in self._singly_assigned_vars:
            self._blk_local_varmap[name] = value
        else:
            self.builder.store(value, self.getvar(name))

    def alloca(self, name: str, typ: types.Type) -> llvm.Value:
        return cgutils.alloca_once(self.builder, self.context.get_value_type(typ), name=name)

    def incref(self, *_: Any) -> None:
        pass

    decref = incref


def _power(builder: llvm.IRBuilder, base: llvm.Value, exponent: int) -> llvm.Value:
    """Multiply in the order of Numba's loop, which takes far longer to compile and to unroll."""
    result = None
    while True:
        if exponent & 1:
            result = base if result is None else builder.fmul(result, base)
        if not (exponent := exponent >> 1):
            return result
        base = builder.fmul(base, base)


@register_pass(mutates_CFG=True, analysis_only=False)
class FastLowering(typed_passes.NativeLowering):
    _name = "probad_fast_lowering"
    lowering_class = FastLower
