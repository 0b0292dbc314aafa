"""The types and values of global lists, dicts and records, which are compiled in as constants."""

import contextlib
from typing import Any

from llvmlite import ir
from numba import NumbaTypeError, types
from numba.core.ir import FreeVar, Global

from probad.engine.fingerprint import is_record
from probad.engine.frontend import statements
from probad.engine.frontend.containers import lists
from probad.engine.frontend.containers.dicts import Attributes, StaticDict
from probad.engine.source import UnsupportedError
from probad.engine.type_names import in_words


def is_container(value: object) -> bool:
    """Return whether a value is a list, a dict or a record, or a tuple with one inside."""
    return (
        is_record(value)
        or type(value) in (list, dict)
        or (isinstance(value, tuple) and any(map(is_container, value)))
    )


def type_of(typing_context: Any, container: Any) -> types.Type:
    """Return a container's type. Numba's flag `reflected` marks a list that must not change."""
    if is_record(container):
        fields = []
        for name, value in vars(container).items():
            with contextlib.suppress(UnsupportedError):  # the code may never read this one
                fields.append((name, _type_of_item(typing_context, value)))
        return Attributes(fields)
    values = container.values() if isinstance(container, dict) else container
    parts = [_type_of_item(typing_context, each) for each in values]
    if isinstance(container, tuple):
        return types.BaseTuple.from_types(parts, type(container))
    if isinstance(container, dict):
        if others := [key for key in container if type(key) not in (str, int)]:
            remedy = "Use strings or integers as keys."
            raise UnsupportedError(f"a global dict with the key {others[0]!r}", remedy)
        return StaticDict(zip(container, parts, strict=True), is_global=True)
    kinds = list(dict.fromkeys(map(types.unliteral, parts))) or [types.float64]
    if (common := typing_context.unify_types(*kinds)) is None:
        raise UnsupportedError(
            f"a global list that holds {in_words(kinds[0])} and {in_words(kinds[-1])}",
            "Make it a tuple.",
        )
    return types.List(common, reflected=True)


def _type_of_item(typing_context: Any, value: Any) -> types.Type:
    if isinstance(value, tuple):
        return type_of(typing_context, value)
    if type(value) is str:
        return types.literal(value)
    try:
        typ = typing_context.resolve_value_type(value)
    except (ValueError, NumbaTypeError):
        raise UnsupportedError(
            f"a global list or dict that holds an object of class {type(value).__name__}",
            "Take the numbers and arrays that you need out of it first.",
        ) from None
    return typ.copy(readonly=True) if isinstance(typ, types.Array) else typ


def emit(context: Any, builder: ir.IRBuilder, typ: types.Type, container: Any) -> ir.Value:
    if isinstance(typ, types.List):
        return lists.constant(context, builder, typ, container)
    if isinstance(typ, Attributes):
        container = {name: getattr(container, name) for name in typ.by_name}
    pairs = zip(typ, container.values(), strict=True)
    parts = [context.get_constant_generic(builder, *pair) for pair in pairs]
    return context.make_tuple(builder, typ, parts)


@statements.function_pass
def allow_global_lists(state: Any) -> None:
    """Present each global list as a free variable, which Numba lowers alike but does not refuse."""
    for _, statement in statements.assignments(state.func_ir):
        if isinstance(name := statement.value, Global) and isinstance(name.value, list):
            statement.value = FreeVar(0, name.name, name.value, name.loc)
