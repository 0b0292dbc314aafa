"""An object whose methods can be called from Python and from compiled code alike."""

import inspect
from collections.abc import Mapping
from typing import Any

from numba import TypingError, types
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

from probad._numba import AttributeTemplate, signature
from probad.distributions._core.bound import (
    Bound,
    BoundMethodType,
    BoundModel,
    packed,
    signature_without,
    unpacked,
)
from probad.special._core.elementwise import argument_types


class Namespace:
    """An object with each of `_methods` as an attribute. Numba must be able to call them."""

    name: str
    _methods: Mapping[str, Any]
    _signature: inspect.Signature | None = None  # of the call that freezes a family
    _copies_arrays = True  # in that call

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "name":  # also while it is being unpickled
            raise AttributeError(name)
        if name not in self._methods:
            known = ", ".join(self._methods)
            raise AttributeError(f"{self.name} has no method {name!r}; it has {known}")
        method = self._methods[name]
        vars(method)["__probad_origin__"] = getattr, (self, name)  # for Dask's workers
        return method

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._methods]

    def __probad_source__(self) -> object:
        """Return what the compiled code depends on, for the engine's cache key."""
        return tuple(self._methods.items())


class FamilyType(types.Callable):
    """The Numba type of a `Namespace`, with the arguments of its methods that are `bound`.

    If it `is_family`, calling it binds the other parameters, which freezes it.
    """

    def __init__(self, namespace: Namespace, bound: Bound, is_family: bool) -> None:
        self.namespace, self.bound, self.is_family = namespace, bound, is_family
        described = ", ".join([namespace.name, *(str(each) for _, each in bound)])
        super().__init__(f"{'family' if is_family else 'frozen'}({described})")

    @property
    def key(self) -> tuple[Any, ...]:
        return self.namespace, self.bound, self.is_family

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        name, declared = self.namespace.name, self.namespace._signature
        if declared is None or not self.is_family:
            raise TypingError(f"{name} is frozen, so it cannot be called. Call one of its methods.")
        free = signature_without(declared, dict(self.bound))
        given = [
            types.float64 if isinstance(each, types.Integer | types.Float) else each
            for each in argument_types(name, free, args, kws)
        ]
        held = [
            types.Array(each.dtype, each.ndim, "C") if self.is_copied(each) else each
            for each in given
        ]
        bound = (*self.bound, *zip(free.parameters, held, strict=True))
        frozen = BoundFamilyType(self.namespace, bound, False)
        return signature(frozen, *given, recvr=self).replace(pysig=free)

    def is_copied(self, parameter: types.Type) -> bool:
        return isinstance(parameter, types.Array) and self.namespace._copies_arrays

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, sig: Any) -> type:
        return FamilyType


class NamespaceType(FamilyType, types.Dummy):
    """The type of one `Namespace`. It identifies the object, so its values are empty."""


class BoundFamilyType(FamilyType):
    """The type of a family that compiled code has frozen or wrapped."""


register_model(NamespaceType)(models.OpaqueModel)
register_model(BoundFamilyType)(BoundModel)


@typeof_impl.register(Namespace)
def _typeof_namespace(namespace: Namespace, _context: Any) -> NamespaceType:
    return NamespaceType(namespace, (), namespace._signature is not None)


@unbox(NamespaceType)
def _unbox_namespace(_type: NamespaceType, _namespace: Any, unboxing: Any) -> NativeValue:
    return NativeValue(unboxing.context.get_dummy_value())


@lower_builtin(FamilyType, FamilyType, types.VarArg(types.Any))
def _lower_freezing(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    (family, *given), frozen = sig.args, sig.return_type
    values, copies = unpacked(builder, family, args[0]), []
    for old, value, (_, new) in zip(given, args[1:], frozen.bound[len(values) :], strict=True):
        if family.is_copied(old):
            value = context.get_function("array.copy", new(old))(builder, [value])
            copies.append((new, value))
        values.append(value)
    result = packed(context, builder, frozen, values)
    for copy in copies:
        context.nrt.decref(builder, *copy)
    return result


@infer_getattr
class _Attributes(AttributeTemplate):
    key = FamilyType

    def generic_resolve(self, owner: FamilyType, name: str) -> types.Type | None:
        methods = owner.namespace._methods
        if name == "__call__":  # Numba tries this before `get_call_type`
            return None
        if name not in methods:
            raise TypingError(
                f"{owner.namespace.name}.{name} cannot be compiled. "
                f"In compiled code, that distribution has {', '.join(methods)}."
            )
        if owner.bound:
            return BoundMethodType(methods[name], owner.bound)
        return self.context.resolve_value_type(methods[name])


@lower_getattr_generic(FamilyType)
def _lower_method(context: Any, builder: Any, owner: Any, value: Any, name: str) -> Any:
    method = context.typing_context.resolve_getattr(owner, name)
    if isinstance(method, BoundMethodType):
        return packed(context, builder, method, unpacked(builder, owner, value))
    return context.get_dummy_value()
