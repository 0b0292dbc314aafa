"""A pass that refuses a negative number from the data as an index.

Such a number is usually the code of a missing label, and would select the last entry. An index
that the code itself makes negative, as in `x[-1]` or `x[t - 1]`, keeps Python's meaning.
"""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any

from numba import types
from numba.core import cgutils, ir
from numba.extending import intrinsic

from probad.engine.frontend import statements
from probad.engine.frontend.closures import make_closure
from probad.engine.frontend.data_flow import DataFlow, Source
from probad.engine.frontend.overloads import CallSite
from probad.engine.frontend.statements import named_object, operation
from probad.engine.snapshot import mark_of, user_function, with_mark
from probad.errors import DataError

_MARK = "probad: data arguments"
_FLAG = types.CPointer(types.uint8)


class NegativeIndexError(DataError, IndexError):
    """A negative number in the data is used as an index."""


def with_data_arguments(callee: Any, keys: Iterable[int | str]) -> Any:
    """Copy a user's function, with some arguments marked as data by position or name."""
    return with_mark(callee, _MARK, *keys)


@statements.function_pass
def check_data_indices(state: Any) -> None:
    """Put a check before each use of the data as an index. The IR must be in SSA form."""
    if (keys := mark_of(state.func_id.code, _MARK)) is None:
        return
    function = state.func_ir
    flow = DataFlow(function, keys)
    witnesses, helpers = _Witnesses(flow), list(_marked_helpers(flow))
    for block in function.blocks.values():
        for statement in list(block.body):
            for index in flow.indices(statement):
                for source in flow.sources(index):
                    if not flow.is_masked(statement, source.name):
                        check = _require_not_negative(source.name)
                        evidence = witnesses.evidence(source)
                        statements.call_before(block, statement, check, [index, *evidence])
    for block, statement, helper in helpers:
        _redirect(function, block, statement, helper)
    state.typingctx.refresh()  # a check for a new name has only now been registered


class _Witnesses:
    """Flags that record at run time whether the data has put a negative number in a variable."""

    def __init__(self, flow: DataFlow) -> None:
        self._flow = flow
        self._flags: dict[tuple[str, str], ir.Var] = {}

    def evidence(self, source: Source) -> list[ir.Var]:
        """Return the two variables that are negative if a source has made a value negative."""
        if not isinstance(source.witness, str):
            return [source.entry, source.witness]
        if (key := (source.witness, source.name)) not in self._flags:
            self._add_flag(*key)
        return [source.entry, self._flags[key]]

    def _add_flag(self, holder: str, name: str) -> None:
        blocks = self._flow.function.blocks
        entry = blocks[min(blocks)]
        flag = statements.call_before(entry, entry.body[0], _new_flag, [])
        self._flags[holder, name] = flag
        for block, statement, value, replaces_all in self._flow.writes[holder]:
            # The value may come from the holder itself, so the flag is read before it is changed.
            found = statements.call_before(block, statement, _new_flag, [])
            for source in self._flow.sources(value):
                if source.name == name:
                    arguments = [found, value, *self.evidence(source)]
                    statements.call_before(block, statement, _set_if_negative, arguments)
            if replaces_all:
                statements.call_before(block, statement, _clear, [flag])
            statements.call_before(block, statement, _set_if_negative, [flag, *[found] * 3])


def _marked_helpers(flow: DataFlow) -> Iterator[tuple[ir.Block, ir.Assign, Any]]:
    """Yield each call that gives data to a user's helper, and a copy with those marked."""
    for block, statement in statements.assignments(flow.function):
        if operation(call := statement.value) != "call":
            continue
        callee = named_object(flow.function, statements.definition(flow.function, call.func))
        args = call.args
        if callee is make_closure:  # what it captures are its template's first arguments
            template, captured = (statements.definition(flow.function, each) for each in args)
            callee, args = template.value, captured.items
        given = [*enumerate(args), *call.kws] if user_function(callee) else []
        if keys := [key for key, variable in given if flow.is_data(variable)]:
            yield block, statement, with_data_arguments(callee, keys)


def _redirect(function: ir.FunctionIR, block: ir.Block, statement: ir.Assign, helper: Any) -> None:
    call, value = (
        statement.value,
        ir.Global(getattr(helper, "__name__", "helper"), helper, statement.loc),
    )
    name = statements.assign_before(block, statement, value)
    if named_object(function, statements.definition(function, call.func)) is make_closure:
        call.args = [name, call.args[1]]
    else:
        call.func = name


@functools.cache
def _require_not_negative(name: str) -> Any:
    """Return a check that raises if an index is negative, and so is the data that it comes from."""
    message = (
        f"A negative number in the data's {name!r} is used as an index, where it would count from "
        "the end. If it marks a missing label, as -1 from pd.factorize does, drop those rows, give "
        f"them a code of their own, or skip them with `if {name} >= 0`. To count from the end, "
        "write the index modulo the length."
    )

    @intrinsic
    def check(_typing_context: Any, index: Any, entry: Any, witness: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            call = CallSite(context, builder, signature, list(args))
            with _if_all_negative(call, signature.args, args):
                call.raise_if(cgutils.true_bit, NegativeIndexError, message)
            return context.get_dummy_value()

        return types.none(index, entry, witness), emit

    return check


@intrinsic
def _new_flag(_typing_context: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, _args: Any) -> Any:
        return cgutils.alloca_once_value(builder, cgutils.false_byte)

    return _FLAG(), emit


@intrinsic
def _clear(_typing_context: Any, flag: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        builder.store(cgutils.false_byte, args[0])
        return context.get_dummy_value()

    return types.none(flag), emit


@intrinsic
def _set_if_negative(_typing_context: Any, flag: Any, value: Any, entry: Any, witness: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        call = CallSite(context, builder, signature, list(args))
        with _if_all_negative(call, signature.args[1:], args[1:]):
            builder.store(cgutils.true_byte, args[0])
        return context.get_dummy_value()

    return types.none(flag, value, entry, witness), emit


@contextlib.contextmanager
def _if_all_negative(call: CallSite, kinds: Any, values: Any) -> Iterator[None]:
    """Test each value only if those before it are negative, since an array has to be searched."""
    with contextlib.ExitStack() as branches:
        for kind, value in zip(kinds, values, strict=True):
            is_negative = _has_negative(call, kind, value)
            branches.enter_context(call.builder.if_then(is_negative, likely=False))
        yield


def _has_negative(call: CallSite, typ: types.Type, value: Any) -> Any:
    context, builder = call.context, call.builder
    if isinstance(typ, types.Integer) and typ.signed:
        return builder.icmp_signed("<", value, value.type(0))
    if isinstance(typ, types.Float):
        return builder.fcmp_ordered("<", value, value.type(0))
    if typ == _FLAG:
        return cgutils.is_not_null(builder, builder.load(value))
    if isinstance(typ, types.List):  # the flag for its entries decides
        return cgutils.true_bit
    found = cgutils.false_bit
    if isinstance(typ, types.BaseTuple):
        for pair in zip(typ, cgutils.unpack_tuple(builder, value, len(typ)), strict=True):
            found = builder.or_(found, _has_negative(call, *pair))
    elif isinstance(typ, types.Array) and typ.dtype != types.boolean:
        array, slot = (
            context.make_array(typ)(context, builder, value),
            cgutils.alloca_once(builder, found.type),
        )
        builder.store(found, slot)
        shape = cgutils.unpack_tuple(builder, array.shape, typ.ndim)
        with cgutils.loop_nest(builder, shape, context.get_value_type(types.intp)) as position:
            entry = builder.load(cgutils.get_item_pointer(context, builder, typ, array, position))
            builder.store(
                builder.or_(builder.load(slot), _has_negative(call, typ.dtype, entry)), slot
            )
        found = builder.load(slot)
    return found
