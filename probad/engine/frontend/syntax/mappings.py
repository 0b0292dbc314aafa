"""Passes that turn the displays of dicts into calls, and each write to one into a new dict.

That is right only if nothing else refers to the dict, which is checked once types are known.
"""

import operator
from typing import Any

from numba.core import ir

from probad.engine.frontend import statements
from probad.engine.frontend.binding import packed_parameter
from probad.engine.frontend.containers import dicts
from probad.engine.frontend.containers.aggregates import types_within
from probad.engine.frontend.statements import definition, named_object, operation
from probad.engine.snapshot import user_function
from probad.engine.source import Line, UnsupportedError

_WRITES = dicts.updated, dicts.with_item
_COPIES = dicts.merged, *_WRITES


@statements.function_pass
def rewrite_dicts(state: Any) -> None:
    function = state.func_ir
    for block in function.blocks.values():
        for statement in list(block.body):
            site = _Site(function, block, statement)
            value: Any = statement.value if isinstance(statement, ir.Assign) else None
            if isinstance(statement, ir.SetItem):
                site.rewrite_write()
            elif operation(value) == "build_map":
                statement.value = site.make(
                    [key for key, _ in value.items], [v for _, v in value.items]
                )
            elif operation(value) == "call":
                site.rewrite_call(value)


class _Site:
    """A statement that may make or change a dict."""

    def __init__(self, function: ir.FunctionIR, block: ir.Block, statement: ir.Stmt) -> None:
        self._function, self._block, self._statement = function, block, statement

    def _evaluate(self, value: Any) -> ir.Var:
        return statements.assign_before(self._block, self._statement, value)

    def _call(self, callee: Any, *args: ir.Var) -> ir.Var:
        return statements.call_before(self._block, self._statement, callee, list(args))

    def _tuple(self, items: list[Any]) -> ir.Var:
        loc = self._statement.loc
        given = [v if isinstance(v, ir.Var) else self._evaluate(ir.Const(v, loc)) for v in items]
        return self._evaluate(ir.Expr.build_tuple(given, loc))

    def make(self, keys: list[Any], values: list[ir.Var]) -> ir.Var:
        return self._call(dicts.make_dict, self._tuple(keys), self._tuple(values))

    def _constant(self, variable: ir.Var) -> Any:
        value = definition(self._function, variable)
        if operation(value) == "build_list":
            return list(map(self._constant, value.items))
        return value.value if isinstance(value, ir.Const) else named_object(self._function, value)

    def _rebind(self, variable: ir.Var, callee: Any, *args: ir.Var) -> None:
        """Assign the changed dict to the variable that the statement has read it from."""
        while variable.is_temp and [
            *map(type, found := self._function._definitions[variable.name])
        ] == [ir.Var]:
            (variable,) = found
        new = self._call(callee, variable, *args)
        at = statements.position(self._block, self._statement)
        self._block.body.insert(at, ir.Assign(new, variable, self._statement.loc))

    def _is_made_here(self, variable: ir.Var) -> bool:
        for value in self._function._definitions[variable.name]:
            made = definition(self._function, value) if isinstance(value, ir.Var) else value
            is_call = operation(made) == "call" and self._constant(made.func) is dict
            if is_call or operation(made) == "build_map":
                return True
        return False

    def rewrite_write(self) -> None:
        write = self._statement
        if isinstance(self._constant(write.index), str) or self._is_made_here(write.target):
            self._rebind(write.target, dicts.with_item, write.index, write.value)
            del self._block.body[statements.position(self._block, write)]

    def rewrite_call(self, call: ir.Expr) -> None:
        name = definition(self._function, call.func)
        is_update = operation(name) == "getattr" and name.attr == "update"
        if is_update or named_object(self._function, name) is dict:
            new = self._of_arguments(call)
            if is_update:
                self._rebind(name.value, dicts.updated, new)
            self._statement.value = ir.Const(None, call.loc) if is_update else new
        elif (
            call.kws
            and (callee := user_function(self._constant(call.func)))
            and packed_parameter(callee)
        ):
            keywords = self.make([key for key, _ in call.kws], [value for _, value in call.kws])
            given = call.func, self._tuple(call.args), keywords
            self._statement.value = self._call(dicts.call_with_keywords, *given)
        elif call.varkwarg:
            given = call.func, call.vararg, call.varkwarg
            self._statement.value = self._call(dicts.call_with_keywords, *given)

    def _of_arguments(self, call: ir.Expr) -> ir.Var:
        """Make the dict that `dict` would make of a call's arguments."""
        result = call.varkwarg or self.make([key for key, _ in call.kws], [v for _, v in call.kws])
        spread: Any = definition(self._function, call.vararg) if call.vararg else None
        args = spread.items if operation(spread) == "build_tuple" else call.args
        if len(args) > 1 or (call.vararg and operation(spread) != "build_tuple"):
            raise UnsupportedError(
                "these arguments for a dict", "Give one dict, or keywords.", Line.at(call.loc)
            )
        return self._call(dicts.merged, self._source(args[0]), result) if args else result

    def _source(self, given: ir.Var) -> ir.Var:
        pairs = definition(self._function, given)
        is_call = given.is_temp and operation(pairs) == "call" and len(pairs.args) == 2
        if not (is_call and self._constant(pairs.func) is zip):
            return given
        keys, values = pairs.args
        is_list = isinstance(names := self._constant(keys), list) and all(
            isinstance(k, str) for k in names
        )
        if is_list and (keys.is_temp or self._is_only_read_once(keys)):
            keys = self._tuple(names)
        for _, statement in statements.assignments(self._function):
            if statement.value is pairs:
                statement.value = ir.Const(None, statement.loc)
        return self._call(dicts.zipped, keys, values)

    def _is_only_read_once(self, variable: ir.Var) -> bool:
        blocks = self._function.blocks.values()
        reads = [v.name for block in blocks for s in block.body for v in statements.read_by(s)]
        return reads.count(variable.name) == 1


@statements.function_pass
def check_dict_writes(state: Any) -> None:
    """Refuse a write to a dict that the caller, a global or another variable may also refer to."""
    function = state.func_ir
    writes = {id(s) for _, s in statements.assignments(function) if _calls(function, s, _WRITES)}
    if not writes:
        return

    def dicts_in(name: str) -> list[dicts.StaticDict]:
        within = types_within(state.targetctx, state.typemap[name])
        return [typ for typ in within if isinstance(typ, dicts.StaticDict)]

    # The variables that may share a dict: those in one statement, unless it makes a copy.
    groups: dict[str, set[str]] = {}
    for statement in (each for block in function.blocks.values() for each in block.body):
        names = {each.name for each in statement.list_vars() if dicts_in(each.name)}
        if isinstance(statement, ir.Assign) and statement.target.name in names:
            if isinstance(statement.value, ir.Arg):
                names.add(_CALLER)
            elif _copies(function, statement) and len(dicts_in(statement.target.name)) == 1:
                continue
        joined = names.union(*(groups.get(name, ()) for name in names))
        groups.update(dict.fromkeys(joined, joined))
    for statement, live in statements.live_after(function.blocks):
        if id(statement) in writes and isinstance(
            old := state.typemap[(given := statement.value.args[0]).name], dicts.StaticDict
        ):
            others = groups.get(given.name, set()) & (live | {_CALLER}) - {statement.target.name}
            if others or old.is_global:
                _refuse(given, old.is_global, others, Line.at(statement.loc))


_CALLER = "$caller"


def _calls(function: ir.FunctionIR, statement: ir.Assign, callees: tuple[Any, ...]) -> bool:
    if operation(statement.value) != "call":
        return False
    callee = named_object(function, definition(function, statement.value.func))
    return any(callee is each for each in callees)


def _copies(function: ir.FunctionIR, statement: ir.Assign) -> bool:
    value = statement.value
    if operation(value) == "binop":
        return value.fn is operator.or_
    method: Any = definition(function, value.func) if operation(value) == "call" else None
    is_copy = operation(method) == "getattr" and method.attr == "copy"
    return is_copy or _calls(function, statement, _COPIES)


def _refuse(variable: ir.Var, is_global: bool, others: set[str], line: Line) -> None:
    name = "this dict" if variable.is_temp else statements.source_name(variable)
    named = sorted(other.partition(".")[0] for other in others if not other.startswith("$"))
    if is_global or _CALLER in others:
        reason = "is a global" if is_global else "belongs to the caller"
    else:
        reason = f"{named[0] if named else 'another variable'} may also refer to"
    remedy = "Change a copy, made with dict(), and use or return that."
    raise UnsupportedError(f"a change to {name}, which {reason}", remedy, line)
