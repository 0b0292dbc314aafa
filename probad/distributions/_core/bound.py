"""Methods of which some arguments are bound, to constants or to values of compiled code."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from numba import TypingError, typeof, types
from numba.extending import lower_builtin, models, register_model

from probad._caching import cached_property
from probad._numba import cgutils, impl_ret_borrowed, lower_constant, signature
from probad.special._core.elementwise import argument_types

# The name and type of each argument that has a value at run time.
Bound = tuple[tuple[str, types.Type], ...]


def signature_without(full: inspect.Signature, names: Collection[str]) -> inspect.Signature:
    rest = [each for name, each in full.parameters.items() if name not in names]
    return inspect.Signature(rest, __validate_parameters__=False)


class Partial:
    """A `functools.partial` with keywords, which compiled code can call too."""

    def __init__(self, function: Callable[..., Any], constants: Mapping[str, Any]) -> None:
        self.function, self.constants, self.__name__ = function, constants, function.__name__
        self.__signature__ = signature_without(inspect.signature(function), constants)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs, **self.constants)

    def __probad_source__(self) -> object:
        return self.function, *self.constants.items()

    @cached_property
    def _numba_type_(self) -> "BoundMethodType":
        return BoundMethodType(self.function, (), self)


class BoundModel(models.StructModel):
    """The data model of a type whose values are those of its `bound` arguments."""

    def __init__(self, manager: Any, owner: Any) -> None:
        super().__init__(manager, owner, [(f"f{i}", t) for i, (_, t) in enumerate(owner.bound)])


def packed(context: Any, builder: Any, owner: types.Type, values: Sequence[Any]) -> Any:
    """Return a value of a type that has the `BoundModel`, with a new reference to each array."""
    struct = cgutils.make_anonymous_struct(builder, values, context.get_value_type(owner))
    return impl_ret_borrowed(context, builder, owner, struct)


def unpacked(builder: Any, owner: Any, value: Any) -> list[Any]:
    return [builder.extract_value(value, index) for index in range(len(owner.bound))]


class BoundMethodType(types.Callable):
    """The Numba type of a function with `bound` arguments, and the constants of a `Partial`."""

    def __init__(
        self, function: Callable[..., Any], bound: Bound, partial: Partial | None = None
    ) -> None:
        self.function, self.bound, self._partial = function, bound, partial
        self.constants = partial.constants if partial else {}
        self._names = list(inspect.signature(function).parameters)
        self.free = signature_without(inspect.signature(function), {*dict(bound), *self.constants})
        super().__init__(f"method({function.__name__}{''.join(f', {t}' for _, t in bound)})")

    @property
    def key(self) -> tuple[Any, ...]:
        return self.function, self.bound, self._partial

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        given = argument_types(self.function.__name__, self.free, args, kws)
        result = self.full_call(context, given)[1].return_type
        return signature(result, *given, recvr=self).replace(pysig=self.free)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, sig: Any) -> type:
        return BoundMethodType

    def in_order(self, given: Sequence[Any], bound: Sequence[Any], constant: Any) -> list[Any]:
        """Merge the items for the free and the bound arguments with `constant` of each constant."""
        named = dict(zip((*self.free.parameters, *dict(self.bound)), (*given, *bound), strict=True))
        return [named[n] if n in named else constant(self.constants[n]) for n in self._names]

    def full_call(self, context: Any, given: Sequence[types.Type]) -> tuple[Any, Any, list[Any]]:
        """Return the function's type, its signature in this call, and all the arguments' types."""
        callee = context.resolve_value_type(self.function)
        arguments = self.in_order(given, [each for _, each in self.bound], _constant_type)
        if (found := context.resolve_function_type(callee, tuple(arguments), {})) is None:
            raise TypingError(f"{self.function.__name__}() does not take {tuple(arguments)}")
        return callee, found, arguments


def _constant_type(value: Any) -> types.Type:
    kind = typeof(value)
    return kind.copy(readonly=True) if isinstance(kind, types.Array) else kind


register_model(BoundMethodType)(BoundModel)


@lower_constant(BoundMethodType)
def _lower_partial(context: Any, builder: Any, method: BoundMethodType, _value: Any) -> Any:
    return packed(context, builder, method, [])


@lower_builtin(BoundMethodType, BoundMethodType, types.VarArg(types.Any))
def _lower_call(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    method, *given = sig.args
    callee, found, kinds = method.full_call(context.typing_context, given)

    def constant(value: Any) -> Any:
        return context.get_constant_generic(builder, _constant_type(value), value)

    values = method.in_order(args[1:], unpacked(builder, method, args[0]), constant)
    values = [context.cast(builder, *each) for each in zip(values, kinds, found.args, strict=True)]
    receiver = [context.get_dummy_value()] if found.recvr else []
    return context.get_function(callee, found)(builder, [*receiver, *values])
