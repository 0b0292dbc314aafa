"""A pass that inlines each direct call of a local function, lambda, comprehension or generator."""

import inspect
from collections.abc import Iterator, Sequence
from types import CellType, CodeType, FunctionType
from typing import Any

from numba.core import ir, ir_utils

from probad.engine.frontend import statements
from probad.engine.frontend.statements import operation
from probad.engine.frontend.syntax import translation
from probad.engine.frontend.syntax.generators import Consumer
from probad.engine.source import Line, UnsupportedError

PARAMETERS = "parameters of inlined functions"  # in the metadata: the ids of their assignments


class InnerFunctions:
    """Tells which inner function a variable is certain to hold."""

    def __init__(self, function: ir.FunctionIR) -> None:
        self._function = function
        self._assignments: dict[str, list[tuple[ir.Block, ir.Assign]]] = {}
        for block, statement in statements.assignments(function):
            self._assignments.setdefault(statement.target.name, []).append((block, statement))
        for _, statement in statements.assignments(function):
            if operation(inner := statement.value) == "make_function":
                written = translation.written_nonlocals(inner.code)
                for name, cell in zip(inner.code.co_freevars, inner.closure, strict=True):
                    if name in written:
                        self._assignments.pop(cell.name, None)

    def value(self, variable: ir.Var) -> Any:
        """Return the expression that is assigned to a variable, if there is only one."""
        found = self._assignments.get(variable.name, [])
        return found[0][1].value if len(found) == 1 else None

    def defaults(self, inner: ir.Expr) -> list[Any]:
        """Return a constant or an expression for each default, as it was at the definition."""
        if not isinstance(inner.defaults, ir.Var):
            return list(inner.defaults or ())
        if isinstance(display := self.value(inner.defaults), ir.Const):
            return [ir.Const(value, inner.loc) for value in display.value]
        return [
            ir.Const(value.value, inner.loc)
            if item.is_temp and isinstance(value := self.value(item), ir.Const)
            else ir.Expr.static_getitem(inner.defaults, index, None, inner.loc)
            for index, item in enumerate(display.items)
        ]

    def held_by(self, variable: ir.Var, use: ir.Block) -> ir.Expr | None:
        """Return the expression whose latest evaluation is in a variable, as seen from a block."""
        copies: list[ir.Block] = []
        while len(found := self._assignments.get(variable.name, [])) == 1:
            block, statement = found[0]
            if operation(statement.value) == "make_function":
                is_stale = any(self._has_path(block, use, avoiding=each) for each in copies)
                return None if is_stale else statement.value
            if not isinstance(statement.value, ir.Var) or len(copies) > len(self._assignments):
                break
            variable = statement.value
            copies.append(block)
        return None

    def is_recursive(self, inner: ir.Expr, use: ir.Block) -> bool:
        return any(each is inner for each in self.captured_functions(inner, use))

    def captured_functions(self, inner: ir.Expr, use: ir.Block) -> Iterator[ir.Expr]:
        """Yield the inner functions that one captures, directly or through each other."""
        pending, seen = [inner], set()
        while pending:
            for cell in pending.pop().closure:
                if (other := self.held_by(cell, use)) and id(other) not in seen:
                    seen.add(id(other))
                    pending.append(other)
                    yield other

    def _has_path(self, start: ir.Block, end: ir.Block, avoiding: ir.Block) -> bool:
        pending, seen = [start], {id(avoiding)}
        while pending:
            if id(block := pending.pop()) not in seen:
                if block is end:
                    return True
                seen.add(id(block))
                pending += [self._function.blocks[at] for at in block.terminator.get_targets()]
        return False


@statements.function_pass
def inline_inner_functions(state: Any) -> None:
    function, parameters = state.func_ir, state.metadata.setdefault(PARAMETERS, set())
    has_inlined = False
    while (calls := list(_direct_calls(function))) or (generator := _first_generator(function)):
        for call in reversed(calls):  # so that the others stay in their blocks
            parameters.update(map(id, _inline(function, *call)))
        if not calls and generator:
            parameters.update(map(id, _inline_generator(function, *generator)))
        has_inlined = True
    if has_inlined:
        statements.tidy_blocks(function)


def _direct_calls(function: ir.FunctionIR) -> Iterator[tuple[ir.Block, ir.Assign, ir.Expr, Any]]:
    known = InnerFunctions(function)
    for block, statement in statements.assignments(function):
        call = statement.value
        inner = known.held_by(call.func, block) if operation(call) == "call" else None
        if inner and _can_inline(call, inner.code) and not known.is_recursive(inner, block):
            yield block, statement, inner, _arguments(call, inner.code, known.defaults(inner))


def _first_generator(function: ir.FunctionIR) -> tuple[ir.Block, ir.Assign, ir.Expr] | None:
    known = InnerFunctions(function)
    for block, statement in statements.assignments(function):
        call = statement.value
        inner = known.held_by(call.func, block) if operation(call) == "call" else None
        if inner and inner.code.co_name == "<genexpr>":
            return block, statement, inner
    return None


def _inline_generator(
    function: ir.FunctionIR, block: ir.Block, call: ir.Assign, inner: ir.Expr
) -> list[ir.Assign]:
    """Run a generator expression where it is consumed, which is when Python evaluates it."""
    function._definitions = ir_utils.build_definitions(function.blocks)
    consumer = Consumer(function, call)
    del block.body[statements.position(block, call)]
    loop = consumer.begin()
    return _inline(function, consumer.block, loop, inner, call.value.args, consumer)


def _can_inline(call: ir.Expr, code: CodeType) -> bool:
    needs_types = call.vararg or call.varkwarg or code.co_flags & inspect.CO_VARARGS
    return not needs_types and not code.co_flags & inspect.CO_GENERATOR


def _inline(
    function: ir.FunctionIR,
    block: ir.Block,
    call: ir.Assign,
    inner: ir.Expr,
    arguments: list[Any],
    consumer: Consumer | None = None,
) -> list[ir.Assign]:
    """Replace a call by the function's body. Return the assignments of its parameters."""
    body = copy_of_body(function, block.scope, inner)
    position = statements.position(block, call)
    after = statements.add_block(function, block, block.body[position + 1 :])
    blocks = ir_utils.add_offset_to_labels(body.blocks, after + 1)
    block.body[position:] = [ir.Jump(min(blocks), call.loc)]
    function.blocks.update(blocks)
    parameters = []
    for each in blocks.values():
        for statement in each.find_insts(ir.Assign):
            if isinstance(statement.value, ir.Arg):
                statement.value = arguments[statement.value.index]
                parameters.append(statement)
        if isinstance(end := each.terminator, ir.Return):
            result = each.body[-2].value.value  # through the cast that comes before each return
            each.body[-2:] = [ir.Assign(result, call.target, end.loc), ir.Jump(after, end.loc)]
        for statement in list(each.find_insts(ir.Assign)):
            if consumer and isinstance(statement.value, ir.Yield):
                consumer.take(each, statement, after)
    return parameters


def copy_of_body(function: ir.FunctionIR, scope: ir.Scope, inner: ir.Expr) -> ir.FunctionIR:
    """Translate an inner function, with new variables of `scope` for its own."""
    code = inner.code
    empty = tuple(CellType(None) for _ in code.co_freevars)
    body = translation.translate(
        FunctionType(code, function.func_id.func.__globals__, None, None, empty)
    )
    cells = dict(zip(code.co_freevars, inner.closure, strict=True))
    variables = {
        v.name: v for each in body.blocks.values() for s in each.body for v in s.list_vars()
    }
    for name, variable in variables.items():
        stem = "$inlined" if variable.is_temp else statements.source_name(variable)
        variables[name] = cells[stem] if stem in cells else scope.redefine(stem, variable.loc)
    ir_utils.visit_vars(body.blocks, lambda variable, _: variables[variable.name], None)
    translation.bind_cells(body, cells)
    for each in body.blocks.values():
        each.scope = scope
    return body


def _arguments(call: ir.Expr, code: CodeType, optional: list[Any]) -> list[Any]:
    optional[:0] = [inspect.Parameter.empty] * (code.co_argcount - len(optional))
    names: Sequence[str] = [name.replace(".", "implicit") for name in code.co_varnames]
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [
        inspect.Parameter(name, kind, default=default)
        for name, default in zip(names, optional, strict=False)
    ]
    try:
        bound = inspect.Signature(parameters).bind(*call.args, **dict(call.kws))
    except TypeError as error:
        remedy = f"{error}.".capitalize()
        raise UnsupportedError(
            f"this call of {code.co_name}()", remedy, Line.at(call.loc)
        ) from None
    bound.apply_defaults()
    return list(bound.arguments.values())
