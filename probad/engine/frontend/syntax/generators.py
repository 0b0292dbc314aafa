"""The loop that takes the place of a generator expression and of the call that consumes it."""

import functools
import math
from typing import Any

import numpy as np
from numba.core import ir

from probad.engine.frontend import statements
from probad.engine.frontend.containers.sequences import add_term, finish_sum
from probad.engine.frontend.statements import definition, named_object, operation
from probad.engine.source import Line, UnsupportedError

# These read all the items at once, and so cannot tell a generator from a list.
_EAGER = (list, tuple, sorted, max, min, math.fsum, math.prod, np.fromiter, functools.reduce)


class Consumer:
    """The use of a generator's items. `sum`, `any` and `all` need no list of them."""

    def __init__(self, function: ir.FunctionIR, made: ir.Assign) -> None:
        self._function = function
        self.block, self.statement = _only_use(function, made.target, Line.at(made.loc))
        value = self.statement.value
        self._callee = self._callee_of(value)
        self._is_fused = self._is_of(sum, any, all) and value.args[0].name == made.target.name
        method: Any = definition(function, value.func) if operation(value) == "call" else None
        is_extension = operation(method) == "getattr" and method.attr == "extend"
        if not (
            self._is_fused
            or self._is_of(*_EAGER)
            or is_extension
            or operation(value) == "exhaust_iter"
        ):
            raise _refusal(Line.at(made.loc))
        self._generator, self._total = made.target, self.block.scope.make_temp(made.loc)

    def _callee_of(self, value: Any) -> Any:
        is_call = operation(value) == "call"
        return is_call and named_object(self._function, definition(self._function, value.func))

    def _is_of(self, *callees: Any) -> bool:
        return any(self._callee is each for each in callees)

    def begin(self) -> ir.Assign:
        """Emit what comes before and after the loop. Return a statement for the loop to replace."""
        block, use, loc = self.block, self.statement, self.statement.loc
        first: Any = ir.Const(
            {any: False, all: True}.get(self._callee), loc, use_literal_type=False
        )
        if not self._is_fused:
            first = ir.Expr.build_list([], loc)
        elif self._is_of(sum):
            given = [*use.value.args[1:], *(value for _, value in use.value.kws), ir.Const(0, loc)]
            self._start = statements.assign_before(block, use, given[0])
        loop = ir.Assign(ir.Const(None, loc), block.scope.make_temp(loc), loc)
        at = statements.position(block, use)
        block.body[at:at] = [ir.Assign(first, self._total, loc), loop]
        if not self._is_fused:
            block.body.insert(at + 2, ir.Assign(self._total, self._generator, loc))
        elif self._is_of(sum):
            use.value = statements.call_before(block, use, finish_sum, [self._total, self._start])
        else:
            use.value = self._total
        return loop

    def take(self, block: ir.Block, statement: ir.Assign, end: int) -> None:
        """Replace a `yield` by the use of its item. `end` is the label that follows the loop."""
        item, loc = statement.value.value, statement.loc
        statement.value = ir.Const(None, loc)
        if not self._is_fused:
            append = statements.assign_before(
                block, statement, ir.Expr.getattr(self._total, "append", loc)
            )
            statements.assign_before(block, statement, ir.Expr.call(append, [item], (), loc))
        elif self._is_of(sum):
            total = statements.call_before(
                block, statement, add_term, [self._total, item, self._start]
            )
            block.body.insert(
                statements.position(block, statement), ir.Assign(total, self._total, loc)
            )
        else:
            truth = statements.call_before(block, statement, bool, [item])
            at = statements.position(block, statement)
            answer = ir.Assign(
                ir.Const(self._is_of(any), loc, use_literal_type=False), self._total, loc
            )
            stop = statements.add_block(self._function, block, [answer, ir.Jump(end, loc)])
            go_on = statements.add_block(self._function, block, block.body[at:])
            targets = (stop, go_on) if self._is_of(any) else (go_on, stop)
            block.body[at:] = [ir.Branch(truth, *targets, loc)]


def _only_use(function: ir.FunctionIR, variable: ir.Var, line: Line) -> tuple[ir.Block, ir.Assign]:
    statements_in = [(block, each) for block in function.blocks.values() for each in block.body]
    uses = [
        (b, s) for b, s in statements_in for v in statements.read_by(s) if v.name == variable.name
    ]
    is_single = len(uses) == len(function._definitions[variable.name]) == 1
    if not (is_single and isinstance(uses[0][1], ir.Assign)):
        raise _refusal(line)
    return uses[0]


def _refusal(line: Line) -> UnsupportedError:
    return UnsupportedError(
        "a generator expression that is used in this way",
        "Put square brackets around it, or give it straight to a function such as sum or list.",
        line,
    )
