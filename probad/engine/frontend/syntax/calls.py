"""Passes for code that has no effect once it is compiled, and for `*` and `**` in calls."""

import operator
import warnings
from collections import Counter
from typing import Any

import numpy as np
from numba.core import ir

from probad.engine.frontend import statements
from probad.engine.frontend.containers.sequences import as_arguments
from probad.engine.frontend.statements import definition, named_object, operation
from probad.engine.source import Line, UnsupportedError

_CONTEXTS = np.errstate, warnings.catch_warnings
_ABOUT_WARNINGS = (
    *_CONTEXTS,
    np.seterr,
    warnings.warn,
    warnings.simplefilter,
    warnings.filterwarnings,
)


@statements.function_pass
def remove_warnings(state: Any) -> None:
    """Remove the calls that give or control warnings, since compiled code never warns."""
    function = state.func_ir

    def calls(value: Any, callees: tuple[Any, ...]) -> bool:
        is_call = operation(value) == "call"
        callee = is_call and named_object(function, definition(function, value.func))
        return any(callee is each for each in callees)

    for block in function.blocks.values():
        for start in block.find_insts(ir.EnterWith):
            if not calls(definition(function, start.contextmanager), _CONTEXTS):
                remedy = "Only np.errstate and warnings.catch_warnings may be used in one."
                raise UnsupportedError("this with statement", remedy, Line.at(start.loc))
        block.body[:] = [s for s in block.body if not isinstance(s, ir.EnterWith | ir.PopBlock)]
    for block, statement in statements.assignments(function):
        if calls(call := statement.value, _ABOUT_WARNINGS):
            statement.value = ir.Const(None, statement.loc)
            _remove_inputs(function, block, call.list_vars())


@statements.function_pass
def remove_messages(state: Any) -> None:
    """Remove the code that computes an exception's message, which Python's replay gives."""
    function = state.func_ir
    for block in function.blocks.values():
        end = block.terminator
        call: Any = (
            definition(function, end.exception)
            if isinstance(end, ir.Raise) and end.exception
            else None
        )
        given = call.args if operation(call) == "call" else []
        made = [each for each in block.find_insts(ir.Assign) if each.value is call]
        if made and not all(isinstance(definition(function, each), ir.Const) for each in given):
            nothing = statements.assign_before(block, made[0], ir.Const(None, end.loc))
            call.args = [statements.call_before(block, made[0], statements.identity, [nothing])]
            _remove_inputs(function, block, given)


def _remove_inputs(function: ir.FunctionIR, block: ir.Block, inputs: list[ir.Var]) -> None:
    """Remove the statements of a block that only served to compute some variables."""
    everything = [each for other in function.blocks.values() for each in other.body]
    uses = Counter(variable.name for each in everything for variable in statements.read_by(each))
    unwanted = {variable.name for variable in inputs}
    for statement in reversed(list(block.find_insts(ir.Assign))):
        name, is_argument = statement.target.name, isinstance(statement.value, ir.Arg)
        # A variable may have been given its value by a call that has an effect.
        is_text = statement.target.is_temp or isinstance(block.terminator, ir.Raise)
        if name in unwanted and not uses[name] and is_text and not is_argument:
            del block.body[statements.position(block, statement)]
            uses.subtract(variable.name for variable in statements.read_by(statement))
            unwanted.update(variable.name for variable in statements.read_by(statement))


@statements.function_pass
def spread_arguments(state: Any) -> None:
    """Write out the arguments that are known, and let `*` take an array or a list."""
    function = state.func_ir
    for block, statement in statements.assignments(function):
        if operation(call := statement.value) != "call" or not call.vararg:
            continue
        if call.varkwarg and (keywords := _keywords(function, call.varkwarg)) is not None:
            call.kws, call.varkwarg = keywords, None
        if call.varkwarg:
            continue
        whole = _temporary(function, call.vararg)
        if operation(whole) == "build_tuple":
            call.args, call.vararg = list(whole.items), None
        elif not (parts := _parts(function, whole)):
            call.vararg = _as_arguments(block, statement, call, call.vararg, 0)
        elif len(starred := [each for each in parts if operation(each) == "call"]) == 1:
            others = sum(len(each.items) for each in parts if each is not starred[0])
            for at, each in statements.assignments(function):
                if each.value is starred[0]:
                    each.value = _as_arguments(at, each, call, starred[0].args[0], others)
                    if parts[-1] is starred[0]:  # a sum of tuples would forget its constants
                        call.args = [item for part in parts[:-1] for item in part.items]
                        call.vararg = each.target


def _temporary(function: ir.FunctionIR, variable: ir.Var) -> Any:
    """Return the value of a temporary, which unlike a variable cannot have changed since."""
    values = function._definitions[variable.name]
    if not variable.is_temp or len(values) != 1:
        return None
    return _temporary(function, values[0]) if isinstance(values[0], ir.Var) else values[0]


def _keywords(function: ir.FunctionIR, variable: ir.Var) -> list[tuple[str, ir.Var]] | None:
    if operation(display := _temporary(function, variable)) != "build_map":
        return None
    return [(definition(function, key).value, value) for key, value in display.items]


def _parts(function: ir.FunctionIR, whole: Any) -> list[ir.Expr]:
    """Split the sum of displays and calls of `tuple` that Numba makes of `f(a, *b, c)`."""
    if operation(whole) == "build_tuple":
        return [whole]
    if operation(whole) == "call":
        return [whole] if named_object(function, definition(function, whole.func)) is tuple else []
    if operation(whole) == "binop" and whole.fn is operator.add:
        left, right = (_parts(function, _temporary(function, v)) for v in (whole.lhs, whole.rhs))
        return left + right if left and right else []
    return []


def _as_arguments(
    block: ir.Block, at: ir.Stmt, call: ir.Expr, items: ir.Var, others: int
) -> ir.Var:
    names = [statements.assign_before(block, at, ir.Const(name, at.loc)) for name, _ in call.kws]
    keywords = statements.assign_before(block, at, ir.Expr.build_tuple(names, at.loc))
    count = statements.assign_before(block, at, ir.Const(others, at.loc))
    return statements.call_before(block, at, as_arguments, [items, call.func, count, keywords])
