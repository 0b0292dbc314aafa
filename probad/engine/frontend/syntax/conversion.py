"""Closure conversion, of the inner functions that are passed on and so cannot be inlined.

Python's closure reads a variable when it is called, and a `Closure` holds a value. So it is made
anew wherever it is used, and one that is kept while the variable changes is refused.
"""

import dis
from collections.abc import Container
from types import CellType, CodeType, FunctionType
from typing import Any

from numba import types
from numba.core import ir, ir_utils
from numba.extending import intrinsic

from probad.engine.frontend import closures, statements
from probad.engine.frontend.closures import Captured, Closure
from probad.engine.frontend.containers.aggregates import types_within
from probad.engine.frontend.statements import operation
from probad.engine.frontend.syntax import inlining
from probad.engine.frontend.syntax.recursion import Level, TooDeep
from probad.engine.source import Line, UnsupportedError

_TOP = Level()
_REBINDINGS = "assignments to captured variables"  # in the metadata, by the result of their mark


@statements.function_pass
def convert_closures(state: Any) -> None:
    statements.remove_unused(state.func_ir)
    converter = _Converter(state.func_ir)
    converter.run()
    statements.remove_unused(state.func_ir)
    marks = state.metadata[_REBINDINGS] = {}
    for block, statement in statements.assignments(state.func_ir):
        codes = converter.captured_by.get(statement.target.name)
        is_first = id(statement) in state.metadata[inlining.PARAMETERS]
        if codes and not is_first and not isinstance(statement.value, ir.Arg):
            following = block.body[statements.position(block, statement) + 1]
            mark = statements.call_before(block, following, _rebound, [])
            marks[mark.name] = (
                statements.source_name(statement.target),
                codes,
                Line.at(statement.loc),
            )


@intrinsic
def _rebound(_typing_context: Any) -> Any:
    return types.none(), lambda context, *_: context.get_dummy_value()


class _Converter:
    def __init__(self, function: ir.FunctionIR) -> None:
        self._function, self._known = function, inlining.InnerFunctions(function)
        self.captured_by: dict[str, set[Any]] = {}  # the code of the closures of each variable
        # The assignments that make or copy an inner function, by variable. Few are needed.
        self._unneeded = _function_assignments(function)
        self._pending: list[tuple[ir.Block, ir.Assign]] = []

    def run(self) -> None:
        if not self._unneeded:
            return
        copies = {id(s) for found in self._unneeded.values() for _, s in found}
        holders = set(self._unneeded)

        def replace(variable: ir.Var, use: tuple[ir.Block, ir.Stmt]) -> ir.Var:
            return self._value(variable, *use) if variable.name in holders else variable

        for block in self._function.blocks.values():
            for statement in [each for each in block.body if id(each) not in copies]:
                if isinstance(statement, ir.Assign):
                    ir_utils.visit_vars_inner(statement.value, replace, (block, statement))
                else:
                    ir_utils.visit_vars_stmt(statement, replace, (block, statement))
        while self._pending:
            block, statement = self._pending.pop()
            make = self._value if isinstance(statement.value, ir.Var) else self._closure
            statement.value = make(statement.value, block, statement)
        for found in self._unneeded.values():
            for block, statement in found:
                del block.body[statements.position(block, statement)]

    def _value(self, variable: ir.Var, block: ir.Block, use: ir.Stmt) -> ir.Var:
        if inner := self._known.held_by(variable, block):
            return self._closure(inner, block, use)
        self._pending += self._unneeded.pop(variable.name, [])
        return variable

    def _closure(
        self, inner: ir.Expr, block: ir.Block, use: ir.Stmt, level: Level = _TOP
    ) -> ir.Var:
        """Make a closure of the present values of its variables, just before a statement.

        A recursive function captures a closure of itself, and so on down to the last level.
        """
        cycle = {
            name: other
            for name, cell in zip(inner.code.co_freevars, inner.closure, strict=True)
            if (other := self._known.held_by(cell, block))
            and any(each is inner for each in self._known.captured_functions(other, block))
        }
        below = level.below(_count_reads(inner.code, cycle))
        cells, defaults, captured = [], [], []
        for name, variable in zip(inner.code.co_freevars, inner.closure, strict=True):
            if isinstance(value := self._known.value(variable), ir.FreeVar | ir.Global):
                cells.append(CellType(value.value))
            elif name in cycle and not below.is_allowed:
                cells.append(CellType(TooDeep(name, below)))
            else:
                cells.append(CellType(Captured))
                captured.append(
                    self._closure(cycle[name], block, use, below)
                    if name in cycle
                    else self._value(variable, block, use)
                )
                self.captured_by.setdefault(variable.name, set()).add(_identity(inner.code))
        for value in self._known.defaults(inner):
            defaults.append(value.value if isinstance(value, ir.Const) else Captured)
            if defaults[-1] is Captured:
                captured.append(statements.assign_before(block, use, value))
        scope = self._function.func_id.func.__globals__
        template = FunctionType(inner.code, scope, None, tuple(defaults) or None, tuple(cells))
        named = ir.Global(template.__name__, template, use.loc)
        function = statements.assign_before(block, use, named)
        if not captured:
            return function
        values = statements.assign_before(block, use, ir.Expr.build_tuple(captured, use.loc))
        return statements.call_before(block, use, closures.make_closure, [function, values])


def _identity(code: CodeType) -> tuple[int, bytes]:
    """Identify code as its dispatcher does, which equal lambdas on one line share."""
    return code.co_firstlineno, code.co_code


def _count_reads(code: CodeType, cells: Container[str]) -> int:
    reads = [op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_DEREF"]
    inner = [_count_reads(each, cells) for each in code.co_consts if isinstance(each, CodeType)]
    return sum(name in cells for name in reads) + sum(inner)


def _function_assignments(function: ir.FunctionIR) -> dict[str, list[tuple[ir.Block, ir.Assign]]]:
    copies: dict[str, list[tuple[ir.Block, ir.Assign]]] = {}
    found: dict[str, list[tuple[ir.Block, ir.Assign]]] = {}
    pending = []
    for block, statement in statements.assignments(function):
        if isinstance(statement.value, ir.Var):
            copies.setdefault(statement.value.name, []).append((block, statement))
        elif operation(statement.value) == "make_function":
            pending.append((block, statement))
    while pending:
        block, statement = pending.pop()
        found.setdefault(statement.target.name, []).append((block, statement))
        pending += copies.pop(statement.target.name, [])
    return found


@statements.function_pass
def check_late_binding(state: Any) -> None:
    """Refuse an assignment to a variable while a closure that holds its old value is still used."""
    if not (marks := state.metadata[_REBINDINGS]):
        return
    for statement, live in statements.live_after(state.func_ir.blocks):
        if isinstance(statement, ir.Assign) and statement.target.name in marks:
            name, codes, line = marks[statement.target.name]
            for each in live:
                for typ in types_within(state.targetctx, state.typemap[each]):
                    if isinstance(typ, Closure) and _identity(typ.source.__code__) in codes:
                        raise UnsupportedError(
                            f"this assignment to {name}, which the stored function "
                            f"{typ.source.__name__} has captured",
                            f"Give the new value another name. To keep the present one, make it "
                            f"a default, as in `lambda z, {name}={name}: ...`.",
                            line,
                        )
