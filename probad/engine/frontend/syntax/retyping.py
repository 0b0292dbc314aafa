"""Changes to a function in SSA form that let its types be inferred, made only if that has failed.

Python code often gives a variable a type in one place that it cannot have in another, as when it
branches on the type of an argument, or adds arrays to a 0.
"""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import types
from numba.core import analysis, ir, ir_utils, postproc, typeinfer, utils

from probad.engine.frontend import statements
from probad.engine.frontend.containers.sequences import as_array_of_one, in_place
from probad.engine.frontend.statements import UNKNOWN, named_object, operation

_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_NUMBERS = types.Number | types.Boolean


class Retyping:
    """The changes to one function. Each looks at the types of the latest attempt."""

    def __init__(self, function: ir.FunctionIR) -> None:
        self._function = function
        self._decided: list[tuple[ir.Var, bool]] = []
        self.seeds: dict[str, types.Type] = {}  # types with which the next attempt starts

    def _start(self, inferer: Any) -> None:
        self._inferer = inferer
        self._values = {s.target.name: s.value for _, s in statements.assignments(self._function)}

    def _type(self, variable: ir.Var) -> Any:
        return self._inferer.typevars[variable.name].type

    def _value(self, variable: ir.Var) -> Any:
        value = self._values.get(variable.name)
        return self._value(value) if isinstance(value, ir.Var) else value

    def after_failure(self, inferer: Any, failed: list[Any]) -> bool:
        """Make one change, given the constraints that have failed. Return whether there was any."""
        self._start(inferer)
        if not (self._prune_branch() or any(map(self._widen_accumulator, failed))):
            return False
        self._function._definitions = ir_utils.build_definitions(self._function.blocks)
        self._function.variable_lifetime = postproc.VariableLifetime(self._function.blocks)
        return True

    def widen_lists(self, inferer: Any) -> bool:
        """Make `[0] * n` a list of floats if one is put in it. Return whether there was any."""
        self._start(inferer)
        before = dict(self.seeds)
        for block in self._function.blocks.values():
            for write in block.find_insts((ir.SetItem, ir.StaticSetItem)):
                item = getattr(self._type(write.value), "dtype", self._type(write.value))
                if _holds_integers(self._type(write.target)) and isinstance(
                    item, types.Float | types.Complex
                ):
                    for name in self._displays(write.target, set()):
                        self.seeds.setdefault(name, types.List(item))
        return self.seeds != before

    def _displays(self, variable: ir.Var, seen: set[str]) -> Iterator[str]:
        """Yield the displays from which a list of integers may have come."""
        if variable.name in seen or not _holds_integers(self._type(variable)):
            return
        seen.add(variable.name)
        value: Any = self._values.get(variable.name)
        if operation(value) == "build_list":
            yield variable.name
        elif operation(value) in ("getitem", "static_getitem"):  # a row of [[0] * n for ...]
            products = [
                v for v in self._values.values() if operation(v) == "binop" and v.fn is operator.mul
            ]
            yield from (name for each in products for name in self._displays(each.lhs, seen))
        elif isinstance(value, ir.Var) or operation(value) in ("phi", "binop"):
            sources = [value] if isinstance(value, ir.Var) else value.list_vars()
            yield from (name for each in sources for name in self._displays(each, seen))

    def is_sound(self, inferer: Any) -> bool:
        """Return whether the final types decide each branch as those of a failed attempt did."""
        if not self._decided:
            return True
        self._start(inferer)
        present = [pair for pair in self._decided if pair[0].name in self._values]
        return all(self._constant(condition) is outcome for condition, outcome in present)

    def _prune_branch(self) -> bool:
        blocks = self._function.blocks
        for label in ir_utils.find_topo_order(blocks):
            end = blocks[label].terminator
            if isinstance(end, ir.Branch) and isinstance(taken := self._constant(end.cond), bool):
                blocks[label].body[-1] = ir.Jump(end.truebr if taken else end.falsebr, end.loc)
                self._decided.append((end.cond, taken))
                _remove_dead_blocks(blocks)
                return True
        return False

    def _constant(self, variable: ir.Var) -> Any:
        """Return the value of a variable if types alone decide it, and else `UNKNOWN`."""
        typ, value = self._type(variable), self._value(variable)
        if isinstance(typ, types.StringLiteral | types.BooleanLiteral) or typ == types.none:
            is_merged = operation(value) == "phi" and len(value.incoming_values) > 1
            return UNKNOWN if is_merged else getattr(typ, "literal_value", None)
        if isinstance(typ, types.IntegerLiteral) and operation(value) != "phi":
            return typ.literal_value
        if operation(value) == "getattr" and value.attr == "ndim":
            return self._rank(value.value)
        if operation(value) == "call" and len(value.args) == 1:
            return self._of_call(
                named_object(self._function, self._value(value.func)), value.args[0]
            )
        if operation(value) == "unary" and value.fn is operator.not_:
            return UNKNOWN if (inner := self._constant(value.value)) is UNKNOWN else not inner
        if operation(value) == "build_tuple":
            items = tuple(map(self._constant, value.items))
            return UNKNOWN if UNKNOWN in items else items
        return self._of_operator(value) if operation(value) == "binop" else UNKNOWN

    def _rank(self, variable: ir.Var) -> Any:
        typ = self._type(variable)
        return (
            0
            if isinstance(typ, _NUMBERS)
            else typ.ndim
            if isinstance(typ, types.Array)
            else UNKNOWN
        )

    def _of_call(self, callee: Any, argument: ir.Var) -> Any:
        typ = self._type(argument)
        if callee is bool:
            return UNKNOWN if (inner := self._constant(argument)) is UNKNOWN else bool(inner)
        if callee is np.ndim:
            return self._rank(argument)
        if callee is len and isinstance(typ, types.BaseTuple):
            return len(typ)
        is_plain = isinstance(typ, _NUMBERS | types.Array | types.List | types.BaseTuple)
        if callee is np.isscalar and is_plain:
            return isinstance(typ, _NUMBERS)
        if callee is callable and (is_plain or isinstance(typ, types.Callable)):
            return not is_plain
        return UNKNOWN

    def _of_operator(self, value: ir.Expr) -> Any:
        left, right = self._constant(value.lhs), self._constant(value.rhs)
        if value.fn in (operator.is_, operator.is_not) and right is None:
            typ = self._type(value.lhs)
            if left is None or not (
                typ is None or isinstance(typ, types.NoneType | types.Optional)
            ):
                return value.fn(left, None)
        is_known = left is not UNKNOWN and right is not UNKNOWN
        if is_known and value.fn is operator.contains and isinstance(left, tuple):
            return right in left
        are_alike = is_known and left is not None and type(left) is type(right)
        return value.fn(left, right) if are_alike and value.fn in _COMPARISONS else UNKNOWN

    def _widen_accumulator(self, failed: Any) -> bool:
        """Let arrays be added to a variable that starts as a number, by making that an array."""
        if isinstance(failed, typeinfer.Propagate):
            return self._promote(failed.dst)
        if getattr(failed, "func", None) not in utils.INPLACE_BINOPS_TO_OPERATORS.values():
            return False
        old, term = map(self._type, failed.args)
        is_mixed = isinstance(old, types.Number) and isinstance(term, types.Array)
        return is_mixed and self._replace_updates(failed.args[0].name)

    def _promote(self, name: str) -> bool:
        phi: Any = self._values.get(name)
        if name.startswith("$") or operation(phi) != "phi":
            return False
        given = [each for each in phi.incoming_values if isinstance(each, ir.Var)]
        arrays = [each for each in given if isinstance(self._type(each), types.Array)]
        if not any(self._is_update(each, name) for each in arrays):
            return False
        wanted, has_promoted = self._type(arrays[0]), False
        for at, (label, each) in enumerate(
            zip(phi.incoming_blocks, phi.incoming_values, strict=True)
        ):
            if (
                isinstance(each, ir.Var)
                and isinstance(self._type(each), types.Number)
                and each.name != name
            ):
                block = self._function.blocks[label]
                phi.incoming_values[at] = _as_array(block, each, wanted)
                has_promoted = True
        if has_promoted:
            self._replace_updates(name)
        return has_promoted

    def _is_update(self, variable: ir.Var, name: str) -> bool:
        """Tell whether a value is arithmetic on an earlier value of the variable `name`."""
        pending, seen = [variable], set[str]()
        while pending:
            value: Any = self._values.get((each := pending.pop()).name)
            if each.name == name:
                return True
            is_call = operation(value) == "call"
            is_step = is_call and named_object(self._function, self._value(value.func)) is in_place
            is_start = seen and statements.source_name(each) == name.partition(".")[0]
            if is_start and isinstance(self._type(each), types.Number):
                return True
            if each.name not in seen and (
                is_step or operation(value) in ("binop", "phi") or isinstance(value, ir.Var)
            ):
                seen.add(each.name)
                pending += [value] if isinstance(value, ir.Var) else value.list_vars()
        return False

    def _replace_updates(self, name: str) -> bool:
        """Make each `+=` on a variable give a new array while it still stands for a number."""
        has_replaced = False
        for block, statement in statements.assignments(self._function):
            update = statement.value
            if (
                operation(update) == "inplace_binop"
                and statements.source_name(update.lhs) == name.partition(".")[0]
            ):
                symbol = ir.Const(utils.OPERATORS_TO_BUILTINS[update.immutable_fn], update.loc)
                given = [update.lhs, statements.assign_before(block, statement, symbol), update.rhs]
                statement.value = statements.call_before(block, statement, in_place, given)
                has_replaced = True
        return has_replaced


def _holds_integers(typ: Any) -> bool:
    return isinstance(typ, types.List) and isinstance(typ.dtype, types.Integer)


def _as_array(block: ir.Block, number: ir.Var, like: types.Array) -> ir.Var:
    end = block.terminator
    settings = ir.Const(like.ndim, end.loc), ir.Global("dtype", like.dtype, end.loc)
    given = [statements.assign_before(block, end, each) for each in settings]
    return statements.call_before(block, end, as_array_of_one, [number, *given])


def _remove_dead_blocks(blocks: dict[int, ir.Block]) -> None:
    for label in analysis.compute_cfg_from_blocks(blocks).dead_nodes():
        del blocks[label]
    for label, block in blocks.items():
        for phi in block.find_exprs("phi"):
            pairs = zip(phi.incoming_blocks, phi.incoming_values, strict=True)
            kept = [
                (at, v)
                for at, v in pairs
                if at in blocks and label in blocks[at].terminator.get_targets()
            ]
            phi.incoming_blocks[:], phi.incoming_values[:] = zip(*kept, strict=True)
