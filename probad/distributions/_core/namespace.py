"""An object whose methods can be called from Python and from compiled code alike."""

from collections.abc import Mapping
from typing import Any

from numba import types
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

from probad._numba import AttributeTemplate


class Namespace:
    """An object with each of `_methods` as an attribute. Numba must be able to call them."""

    name: str
    _methods: Mapping[str, Any]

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


class NamespaceType(types.Dummy):
    """The Numba type of one `Namespace`. It identifies the object, so its values are empty."""

    def __init__(self, namespace: Namespace) -> None:
        self.namespace = namespace
        super().__init__(f"family({namespace.name})")

    @property
    def key(self) -> Namespace:
        return self.namespace


register_model(NamespaceType)(models.OpaqueModel)


@typeof_impl.register(Namespace)
def _typeof_namespace(namespace: Namespace, _context: Any) -> NamespaceType:
    return NamespaceType(namespace)


@unbox(NamespaceType)
def _unbox_namespace(_type: NamespaceType, _namespace: Any, unboxing: Any) -> NativeValue:
    return NativeValue(unboxing.context.get_dummy_value())


@infer_getattr
class _Attributes(AttributeTemplate):
    key = NamespaceType

    def generic_resolve(self, owner: NamespaceType, name: str) -> types.Type | None:
        method = owner.namespace._methods.get(name)
        return method and self.context.resolve_value_type(method)


@lower_getattr_generic(NamespaceType)
def _lower_method(context: Any, _builder: Any, _type: Any, _value: Any, _name: str) -> Any:
    return context.get_dummy_value()
