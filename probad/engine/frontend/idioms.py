"""Everyday NumPy that has to be put differently before Numba gives it types."""

import operator
from typing import Any

import numpy as np
from numba.core import ir
from numba.core.compiler_machinery import FunctionPass, register_pass

from probad.engine.frontend import statements, unsupported
from probad.engine.frontend.overloads import is_ufunc_method
from probad.engine.frontend.statements import definition, named_object, operation
from probad.engine.source import Line, UnsupportedError

_NUMBERS = (bool, int, float, complex)
_STACKS = (np.stack, np.hstack, np.vstack, np.dstack, np.column_stack)
_JOINERS = (np.array, np.asarray, np.concatenate, np.select, *_STACKS)


@register_pass(mutates_CFG=False, analysis_only=False)
class RewriteIdioms(FunctionPass):
    _name = "probad_idioms"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        function = state.func_ir
        unsupported.check_with_statements(function)
        for block, statement in statements.assignments(function):
            value = statement.value
            if is_ufunc_method(method := named_object(function, value)):
                name = f"np.{method.__self__.__name__}.{method.__name__}"
                statement.value = ir.Global(name, method, statement.loc)
            elif operation(value) == "call":
                _rewrite_arguments(function, block, statement)
            elif operation(value) == "make_function" and value.code.co_name == "<genexpr>":
                line = Line(statement.loc.filename, statement.loc.line)
                remedy = "Put square brackets around it, or write a loop."
                raise UnsupportedError("a generator expression", remedy, line)
            elif operation(value) == "binop" and value.fn is operator.pow:
                _square_without_root(function, statement)
        statements.note_changes(function)
        return True


def _rewrite_arguments(function: ir.FunctionIR, block: ir.Block, statement: ir.Assign) -> None:
    call = statement.value
    name = definition(function, call.func)
    callee = named_object(function, name)
    is_astype = operation(name) == "getattr" and name.attr == "astype"
    if is_astype or getattr(callee, "__module__", None) == "numpy":
        for variable in call.list_vars():
            if variable is not call.func:
                _type_to_dtype(function, variable)
    for index, argument in enumerate(call.args):
        if any(callee is joiner for joiner in _JOINERS):
            _list_to_tuple(function, argument)
        if isinstance(callee, np.ufunc) and _list_to_tuple(function, argument):
            call.args[index] = statements.call_before(block, statement, np.array, [argument])
        elif callee is np.array and index == 0 and not argument.is_temp:
            # Numba would make a named list an array for all its other uses too.
            call.args[index] = statements.call_before(block, statement, _itself, [argument])


def _written_in_place(function: ir.FunctionIR, variable: ir.Var) -> Any:
    """The value of an argument that is spelled out in the call, and so has no other use."""
    values = function._definitions[variable.name]
    return values[0] if variable.is_temp and len(values) == 1 else None


def _type_to_dtype(function: ir.FunctionIR, variable: ir.Var) -> None:
    """As in `np.zeros(3, int)`."""
    name = _written_in_place(function, variable)
    if isinstance(name, ir.Global) and any(name.value is kind for kind in _NUMBERS):
        name.value = np.dtype(name.value).type
        name.name = f"np.{name.value.__name__}"


def _list_to_tuple(function: ir.FunctionIR, variable: ir.Var) -> bool:
    """A tuple needs no heap, and may hold arrays."""
    display = _written_in_place(function, variable)
    if operation(display) != "build_list" or not display.items:
        return False
    display.op = "build_tuple"
    for item in display.items:
        _list_to_tuple(function, item)
    return True


def _itself(value: Any) -> Any:
    return value


def _square_without_root(function: ir.FunctionIR, power: ir.Assign) -> None:
    """`np.linalg.norm(x) ** 2` is smooth at 0, but the root inside it would hide its curvature."""
    exponent, base = definition(function, power.value.rhs), definition(function, power.value.lhs)
    if not (isinstance(exponent, ir.Const) and exponent.value == 2 and operation(base) == "call"):
        return
    callee = named_object(function, definition(function, base.func))
    if callee is np.linalg.norm and len(base.args) == 1 and not (base.kws or base.vararg):
        for home, statement in statements.assignments(function):
            if statement.value is base:
                power.value = statements.call_before(home, statement, _squared_norm, base.args)


def _squared_norm(x: Any) -> Any:
    entries = np.asarray(x)
    return np.vdot(entries, entries).real * 1.0
