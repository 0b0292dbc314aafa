"""The translation of bytecode into Numba's IR, in which a cell is an ordinary variable."""

import dis
import functools
import sys
from collections.abc import Mapping
from types import CodeType, FunctionType
from typing import Any

from numba import types
from numba.core import bytecode, interpreter, ir, ir_utils

from probad.engine.frontend import closures, statements
from probad.engine.frontend.containers import dicts
from probad.engine.frontend.containers.sequences import split_for_star
from probad.engine.frontend.statements import operation
from probad.engine.source import Line, UnsupportedError

# These refuse what `calls.py` and `mappings.py` can do.
_UNWANTED = (
    interpreter.peep_hole_call_function_ex_to_call_function_kw,
    interpreter.peep_hole_fuse_dict_add_updates,
)


_LIBRARIES = {"numpy", "scipy", "numba", "probad", *sys.stdlib_module_names}


def _disguise(name: str, argument: int) -> tuple[str, int] | None:
    """For an instruction that Numba lacks, return one that uses the stack in the same way."""
    if name == "UNPACK_EX":
        return "UNPACK_SEQUENCE", (argument & 0xFF) + 1 + (argument >> 8)
    if name == "FORMAT_VALUE" and argument:
        name = "FORMAT_WITH_SPEC" if argument & 4 else "CONVERT_VALUE"
    return {
        "DICT_MERGE": ("DICT_UPDATE", argument),
        "IMPORT_NAME": ("IS_OP", 0),
        "IMPORT_FROM": ("LOAD_CONST", 0),
        "FORMAT_WITH_SPEC": ("IS_OP", 0),
        "CONVERT_VALUE": ("UNARY_NOT", 0),
    }.get(name)


class _Interpreter(interpreter.Interpreter):
    _module: Any = None  # that of the latest import
    _has_names = False  # whether it was `from module import names`

    def interpret(self, code: bytecode.ByteCode) -> ir.FunctionIR:
        self._originals: dict[int, tuple[str, int]] = {}
        for each in code:
            if disguise := _disguise(each.opname, each.arg):
                self._originals[each.offset] = each.opname, each.arg
                each.opname, each.arg = disguise
        return super().interpret(code)

    def _dispatch(self, inst: Any, kws: dict[str, Any]) -> None:
        name, argument = self._originals.get(inst.offset, ("", 0))
        if name == "UNPACK_EX":
            counts = [
                self._evaluate(ir.Const(n, self.loc)) for n in (argument & 0xFF, argument >> 8)
            ]
            whole = self._call(split_for_star, self.get(kws["iterable"]), *counts)
            kws = kws | {"iterable": self._evaluate(whole).name}
        elif name.startswith("IMPORT_"):
            value = self._imported(name, self.code_names[argument], kws)
            return self.store(ir.Global(self.code_names[argument], value, self.loc), kws["res"])
        elif name.startswith(("FORMAT_", "CONVERT_")):  # it compiles only in an unused message
            given = [self.get(kws[key]) for key in ("value", "lhs", "rhs") if key in kws]
            return self.store(self._call(format, *given), kws["res"])
        return super()._dispatch(inst, kws)

    def _imported(self, instruction: str, name: str, operands: dict[str, str]) -> Any:
        """Import a library while compiling. The digest would not cover any other module."""
        if instruction == "IMPORT_FROM":
            value = getattr(self._module, name, ir.UNDEFINED)
            self._module = self._module if self._has_names else value  # as in `import a.b as c`
            return value
        level, names = (self.definitions[self.get(operands[key]).name][0] for key in ("lhs", "rhs"))
        self._has_names = operation(names) == "build_tuple"
        listed = (
            [self.definitions[each.name][0].value for each in names.items]
            if self._has_names
            else []
        )
        if level.value or name.partition(".")[0] not in _LIBRARIES:
            remedy = "Move it to the top of the file."
            raise UnsupportedError(f"this import of {name}", remedy, Line.at(self.loc))
        self._module = __import__(name, fromlist=listed)
        return self._module

    def post_process(self, peepholes: list[Any], function: ir.FunctionIR) -> ir.FunctionIR:
        return super().post_process([each for each in peepholes if each not in _UNWANTED], function)

    def _remove_unused_temporaries(self) -> None:
        """Keep the value of `(name := value)` that a call reads. Numba would merge it away."""
        body = self.current_block.body
        calls = [each for each in body if operation(getattr(each, "value", None)) == "call"]
        read = {variable.name for each in calls for variable in statements.read_by(each)}
        for at, each in reversed(list(enumerate(body))):
            is_copy = isinstance(each, ir.Assign) and isinstance(each.value, ir.Var)
            if (
                is_copy
                and each.value.is_temp
                and not each.target.is_temp
                and each.value.name in read
            ):
                gap = self.current_scope.redefine("$step", each.loc)
                body.insert(at, ir.Assign(ir.Const(None, each.loc), gap, each.loc))
        super()._remove_unused_temporaries()

    def _evaluate(self, value: Any) -> ir.Var:
        return self.store(value, "$step", redefine=True)

    def _call(self, callee: Any, *args: ir.Var) -> ir.Expr:
        name = self._evaluate(ir.Global(callee.__name__, callee, self.loc))
        return ir.Expr.call(name, list(args), (), self.loc)

    def op_DICT_UPDATE(self, _: Any, target: str, value: str, **__: Any) -> None:
        self.store(self._call(dicts.merged, self.get(target), self.get(value)), target)

    def op_MAP_ADD(self, _: Any, target: str, key: str, value: str, **__: Any) -> None:
        self.store(self._call(dicts.with_item, *map(self.get, (target, key, value))), target)

    def get(self, name: str) -> ir.Var:
        if name in self.code_cellvars:  # a def may come before what it captures
            self.current_scope.get_or_define(name, self.loc)
        return super().get(name)

    def op_LOAD_DEREF(self, inst: Any, res: str) -> None:
        """Copy a cell that a call may write to, since Numba would read it only at its use."""
        code = self.func_id.code
        name = code._varname_from_oparg(inst.arg)
        if name not in code.co_cellvars or name not in _written_by_inner_functions(code):
            return super().op_LOAD_DEREF(inst, res)
        value, copy = self.get(name), self.current_scope.get_or_define(res, self.loc)
        self.current_block.append(ir.Assign(value, copy, self.loc))
        self.definitions[copy.name].append(value)


@functools.lru_cache(maxsize=64)
def written_nonlocals(code: CodeType) -> set[str]:
    """Return the variables of enclosing functions to which some code assigns."""
    own = {op.argval for op in dis.get_instructions(code) if op.opname == "STORE_DEREF"}
    return (own | _written_by_inner_functions(code)) & set(code.co_freevars)


@functools.lru_cache(maxsize=64)
def _written_by_inner_functions(code: CodeType) -> set[str]:
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    return set().union(*map(written_nonlocals, inner))


def translate(function: FunctionType) -> ir.FunctionIR:
    identity = bytecode.FunctionIdentity.from_function(function)
    return _Interpreter(identity).interpret(bytecode.ByteCode(identity))


def bind_cells(function: ir.FunctionIR, cells: Mapping[str, ir.Var]) -> None:
    """Read free variables from `cells`, and give each inner function a list of what it captures."""
    for _, statement in statements.assignments(function):
        if isinstance(statement.value, ir.FreeVar) and statement.value.name in cells:
            statement.value = cells[statement.value.name]
    values = ir_utils.build_definitions(function.blocks)
    for _, statement in statements.assignments(function):
        if operation(inner := statement.value) == "make_function":
            items = values[inner.closure.name][0].items if inner.closure else []
            inner.closure = [_cell(each, values) for each in items]


def _cell(variable: ir.Var, values: Mapping[str, list[Any]]) -> ir.Var:
    while variable.is_temp and [*map(type, values[variable.name])] == [ir.Var]:
        (variable,) = values[variable.name]
    return variable


@statements.function_pass
def translate_bytecode(state: Any) -> None:
    """Translate the function that is being compiled, which may be a closure's template."""
    function = state.func_ir = _Interpreter(state.func_id).interpret(state.bc)
    if written := sorted(written_nonlocals(state.func_id.code)):
        raise UnsupportedError(
            f"nonlocal {written[0]} in a function that is passed on or called from Python",
            "Return the new value, or keep it in an array and assign to an entry.",
            Line.of(state.func_id.func),
        )
    leading = closures.captured_names(state.func_id.func)
    entry = function.blocks[min(function.blocks)]
    for statement in entry.find_insts(ir.Assign):
        argument = statement.value
        if isinstance(argument, ir.Arg) and _is_captured_default(state.args[argument.index]):
            name = closures.DEFAULT_OF + argument.name
            statement.value = ir.Arg(name, leading.index(name), statement.loc)
    bind_cells(function, {name: entry.scope.get_exact(name) for name in leading})


def _is_captured_default(typ: types.Type) -> bool:
    return isinstance(typ, types.Omitted) and typ.value is closures.Captured
