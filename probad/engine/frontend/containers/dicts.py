"""Dicts whose keys are constants. Such a dict is a struct of its values, and is never changed.

`syntax/mappings.py` turns each display into a call, and each write into a new dict.
"""

import inspect
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from llvmlite import ir
from numba import TypingError, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_builtin, lower_getattr_generic

from probad.engine.frontend.binding import packed_parameter
from probad.engine.frontend.containers.aggregates import Aggregate, cast_parts
from probad.engine.frontend.overloads import overload, overload_method, reimplement, specialize
from probad.engine.source import define

Key = str | int


class StaticDict(Aggregate, types.IterableType):
    """The type of a dict with constant keys."""

    def __init__(self, items: Iterable[tuple[Key, types.Type]], is_global: bool = False) -> None:
        self.by_key, self.is_global = dict(items), is_global
        self.keys, self.parts = tuple(self.by_key), tuple(self.by_key.values())
        super().__init__(f"dict({self.by_key})")

    @property
    def key(self) -> tuple[Any, ...]:
        return self.keys, self.parts, self.is_global

    @property
    def iterator_type(self) -> types.UniTupleIter:
        are_integers = all(isinstance(key, int) for key in self.keys)
        kind = types.int64 if are_integers else types.unicode_type
        return types.UniTupleIter(types.UniTuple(kind, len(self)))

    def with_parts(self, parts: Sequence[types.Type]) -> "StaticDict":
        return StaticDict(zip(self.keys, parts, strict=True), self.is_global)

    def unify(self, context: Any, other: types.Type) -> "StaticDict | None":
        if not (isinstance(other, StaticDict) and other.keys == self.keys):
            return None
        return (
            (self if self.is_global else other).with_parts(self.parts).unify_parts(context, other)
        )


class Attributes(Aggregate):
    """The type of a global object that only holds values, such as an instance of a dataclass."""

    def __init__(self, items: Iterable[tuple[str, types.Type]]) -> None:
        self.by_name = dict(items)
        self.parts = tuple(self.by_name.values())
        super().__init__(f"object({self.by_name})")

    @property
    def key(self) -> tuple[Any, ...]:
        return tuple(self.by_name.items())

    def with_parts(self, parts: Sequence[types.Type]) -> "Attributes":
        return Attributes(zip(self.by_name, parts, strict=True))


@infer_getattr
class _AttributeTypes(AttributeTemplate):
    key = Attributes

    def generic_resolve(self, typ: Attributes, attribute: str) -> types.Type | None:
        return typ.by_name.get(attribute)


@lower_getattr_generic(Attributes)
def _attribute(_context: Any, builder: ir.IRBuilder, typ: Any, value: Any, name: str) -> ir.Value:
    return builder.extract_value(value, list(typ.by_name).index(name))


def _key(typ: types.Type) -> Key:
    if not isinstance(typ, types.StringLiteral | types.IntegerLiteral):
        raise TypingError("each key of a dict must be a string or an integer that is written out")
    return typ.literal_value


@intrinsic(prefer_literal=True)
def make_dict(_typing_context: Any, keys: Any, values: Any) -> Any:
    """Make a dict of a tuple of constants and a tuple of values."""
    positions = {_key(key): at for at, key in enumerate(keys)}
    result = StaticDict((key, values[at]) for key, at in positions.items())

    def emit(context: Any, builder: ir.IRBuilder, _: Any, args: Any) -> ir.Value:
        parts = [builder.extract_value(args[1], at) for at in positions.values()]
        return context.make_tuple(builder, result, parts)

    return result(keys, values), emit


@intrinsic
def merged(_typing_context: Any, first: Any, second: Any) -> Any:
    """Return `first | second`."""
    if not (isinstance(first, StaticDict) and isinstance(second, StaticDict)):
        raise TypingError("a dict is made from a display, keywords, a zip or another dict")
    result = StaticDict((first.by_key | second.by_key).items())

    def emit(context: Any, builder: ir.IRBuilder, _: Any, args: Any) -> ir.Value:
        parts: dict[Key, ir.Value] = {}
        for typ, value in zip((first, second), args, strict=True):
            parts |= dict(
                zip(typ.keys, cgutils.unpack_tuple(builder, value, len(typ)), strict=True)
            )
        return context.make_tuple(builder, result, list(parts.values()))

    return result(first, second), emit


def updated(old: Any, new: Any) -> Any:
    """Return what a dict becomes by `old.update(new)`."""
    return merged(old, new)


@reimplement()
def with_item(old: Any, key: Any, value: Any) -> Any:
    """Return what a dict, or a structured array, becomes by `old[key] = value`."""

    def in_place(old: Any, key: Any, value: Any) -> Any:
        old[key] = value
        return old

    if not isinstance(old, StaticDict):
        return in_place
    if not isinstance(key, types.Literal) and len(old):
        test = "if key == {0!r}: return merged(old, make_dict(({0!r},), (value,)))"
        tests = map(test.format, old.keys)
        failure = "raise KeyError('a key that is known only at run time cannot be added')"
        source = "\n    ".join(["def search(old, key, value):", *tests, failure])
        return define(source, merged=merged, make_dict=make_dict)
    return lambda old, key, value: merged(old, make_dict((key,), (value,)))


@reimplement()
def zipped(keys: Any, values: Any) -> Any:
    """Return `dict(zip(keys, values))`."""
    if not isinstance(keys, types.BaseTuple):
        raise TypingError("the keys of a dict must be a tuple of constants")
    parts = "".join(f"values[{at}], " for at in range(len(keys)))
    return define(f"lambda keys, values: make_dict(keys, ({parts}))", make_dict=make_dict)


@reimplement()
def call_with_keywords(function: Any, args: Any, keywords: Any) -> Any:
    """Return `function(*args, **keywords)`."""
    if not (isinstance(keywords, StaticDict) and all(str(k).isidentifier() for k in keywords.keys)):
        raise TypingError("** needs a dict whose keys are names")
    if not isinstance(args, types.BaseTuple):
        raise TypingError("together with **, * needs a tuple")
    given = [f"args[{at}]" for at in range(len(args))]
    callee = function.dispatcher.py_func if isinstance(function, types.Dispatcher) else None
    packed = callee and packed_parameter(callee)
    named = (
        inspect.signature(callee).parameters.keys() - {packed}
        if callee and packed
        else keywords.keys
    )
    given += [f"{key}=keywords[{key!r}]" for key in keywords.keys if key in named]
    if others := [key for key in keywords.keys if key not in named]:
        keys, values = (
            "".join(form.format(key) for key in others) for form in ("{!r}, ", "keywords[{!r}], ")
        )
        given.append(f"{packed}=make_dict(({keys}), ({values}))")
    source = f"lambda function, args, keywords: function({', '.join(given)})"
    return define(source, make_dict=make_dict)


@intrinsic
def _values(_typing_context: Any, mapping: Any) -> Any:
    result = types.BaseTuple.from_types(mapping.parts)

    def emit(context: Any, builder: ir.IRBuilder, _: Any, args: Any) -> ir.Value:
        return cast_parts(context, builder, mapping, result, args[0])

    return result(mapping), emit


def _on_dict(function: Any) -> Callable[[Any], None]:
    """Register an overload of a function, or of a method by name, for these dicts alone."""

    def register(choose: Any) -> None:
        if isinstance(function, str):
            overload_method(StaticDict, function)(choose)
        else:
            overload(function, prefer_literal=True)(choose)

    return register


@_on_dict(operator.getitem)
def _getitem(mapping: Any, key: Any) -> Any:
    if not isinstance(mapping, StaticDict):
        return None
    if not isinstance(key, types.Literal):
        return _search(mapping, "raise KeyError('the dict has no such key')", "mapping, key")
    if key.literal_value not in mapping.by_key:
        return define("def missing(mapping, key): raise KeyError('the dict has no such key')")
    position = mapping.keys.index(key.literal_value)
    return lambda mapping, key: _values(mapping)[position]


def _search(mapping: StaticDict, otherwise: str, parameters: str) -> Any:
    """Compare a key that is known only at run time with each in turn."""
    tests = [f"if key == {k!r}: return values(mapping)[{at}]" for at, k in enumerate(mapping.keys)]
    return define("\n    ".join([f"def search({parameters}):", *tests, otherwise]), values=_values)


@_on_dict("get")
def _get(mapping: Any, key: Any, default: Any = None) -> Any:
    if not isinstance(key, types.Literal):
        return _search(mapping, "return default", "mapping, key, default=None")
    if key.literal_value in mapping.by_key:
        return lambda mapping, key, default=None: mapping[key]
    return lambda mapping, key, default=None: default


@_on_dict(operator.contains)
def _contains(mapping: Any, key: Any) -> Any:
    if not isinstance(mapping, StaticDict):
        return None
    if isinstance(key, types.Literal):
        is_there = key.literal_value in mapping.by_key
        return lambda mapping, key: is_there
    return define(
        f"lambda mapping, key: {' or '.join(f'key == {k!r}' for k in mapping.keys) or False}"
    )


@_on_dict(len)
def _length(mapping: Any) -> Any:
    count = len(mapping) if isinstance(mapping, StaticDict) else None
    return None if count is None else lambda mapping: count


@_on_dict("keys")
def _keys(mapping: Any) -> Any:
    keys = mapping.keys
    return lambda mapping: keys


@_on_dict("values")
def _values_method(mapping: Any) -> Any:
    return lambda mapping: _values(mapping)


@_on_dict("items")
def _items(mapping: Any) -> Any:
    pairs = "".join(f"({key!r}, mapping[{key!r}]), " for key in mapping.keys)
    return define(f"lambda mapping: ({pairs})")


@_on_dict("copy")
def _copy(mapping: Any) -> Any:
    return lambda mapping: merged(mapping, mapping)


@specialize(operator.or_, when=lambda *given: all(isinstance(typ, StaticDict) for typ in given))
def _union(first: Any, second: Any) -> Any:
    return merged(first, second)


@lower_builtin("getiter", StaticDict)
def _iterate(context: Any, builder: ir.IRBuilder, signature: Any, _: Any) -> ir.Value:
    keys = signature.return_type.container
    value = context.get_constant_generic(builder, keys, signature.args[0].keys)
    return context.get_function("getiter", signature.return_type(keys))(builder, [value])
