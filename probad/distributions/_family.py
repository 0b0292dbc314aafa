"""A family of distributions, and one member of it with its parameters set."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from numba.core import types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    NativeValue,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)
from numpy.typing import ArrayLike, NDArray

from probad.distributions._parameters import FamilyParameter
from probad.distributions._sample import Sample
from probad.special._elementwise import Elementwise

__all__ = ["Family", "FamilyParameter", "Frozen"]


class Family:
    """Distributions that share their formulas. Calling it with parameters freezes it.

    Each of `methods` becomes the attribute of its own name, in Python and in compiled code. It
    takes its own arguments first, and then the parameters.
    """

    def __init__(
        self,
        name: str,
        parameters: tuple[FamilyParameter, ...],
        *,
        support: Callable[..., tuple[Any, Any]],
        methods: Iterable[Elementwise],
        start: Callable[[Sample, Mapping[str, float]], dict[str, float]],
        held: Mapping[str, float] = MappingProxyType({}),
    ) -> None:
        self.name = name
        self.parameters = parameters
        self.held = dict(held)
        self._support = support
        self._start = start
        self._signature = inspect.Signature([_as_argument(p) for p in parameters])
        self._methods = {method.kernel.__name__: method for method in methods}
        for method_name, method in self._methods.items():
            arguments = list(method.signature.parameters.values())[-len(parameters) :]
            declared = self._signature.parameters.values()
            if [(a.name, a.default) for a in arguments] != [(d.name, d.default) for d in declared]:
                raise TypeError(f"{name}.{method_name} must end in the arguments {self._signature}")

    def __call__(self, *args: ArrayLike, **kwargs: ArrayLike) -> "Frozen":
        return Frozen(self, self._bind(args, kwargs))

    def __getattr__(self, name: str) -> Elementwise:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._method(name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._methods]

    def __repr__(self) -> str:
        return f"<family {self.name}{self._signature}>"

    def __reduce__(self) -> tuple[Callable[[str], "Family | None"], tuple[str]]:
        from probad.distributions._lookup import find_family  # which imports every family

        return find_family, (self.name,)

    def __probad_source__(self) -> tuple[Elementwise, ...]:
        """What compiled code depends on, for the engine's cache key."""
        return tuple(self._methods.values())

    def support(self, *args: ArrayLike, **kwargs: ArrayLike) -> tuple[Any, Any]:
        """The lowest and highest possible values, or NaN for invalid parameters."""
        values = [np.asarray(value, dtype=float) for value in self._bind(args, kwargs).values()]
        valid: Any = True
        for parameter, value in zip(self.parameters, values, strict=True):
            valid = valid & (parameter.lower < value) & (value < parameter.upper)
        with np.errstate(all="ignore"):
            lower, upper = self._support(*values)
        return np.where(valid, lower, math.nan)[()], np.where(valid, upper, math.nan)[()]

    def start(
        self, x: NDArray[Any], weights: NDArray[Any] | None, fixed: Mapping[str, float]
    ) -> dict[str, float]:
        """Rough estimates of all parameters, which follow a change of the data's units.

        Every row with a positive weight has a positive density there, unless `fixed` rules it out.
        """
        # Data that no parameters can fit may give NaN. The fit reports what is wrong with them.
        with np.errstate(all="ignore"):
            estimates = {**self._start(Sample.of(x, weights), fixed), **fixed}
        return {parameter.name: float(estimates[parameter.name]) for parameter in self.parameters}

    def _method(self, name: str) -> Elementwise:
        if name not in self._methods:
            known = ", ".join(self._methods)
            raise AttributeError(f"{self.name} has no method {name!r}; it has {known}")
        return self._methods[name]

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}{self._signature}: {error}") from None
        bound.apply_defaults()
        return dict(bound.arguments)


class Frozen:
    """One distribution: the methods of its family, with the parameters filled in."""

    def __init__(self, family: Family, params: dict[str, Any]) -> None:
        self.family = family
        self.params = params

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or name == "family":  # also before unpickling has filled it in
            raise AttributeError(name)
        method = self.family._method(name)
        return lambda *args, **kwargs: method(*args, **kwargs, **self.params)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.family._methods]

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in self.params.items())
        return f"{self.family.name}({settings})"

    def support(self) -> tuple[Any, Any]:
        """The lowest and highest possible values."""
        return self.family.support(**self.params)


def _as_argument(parameter: FamilyParameter) -> inspect.Parameter:
    default = inspect.Parameter.empty if parameter.default is None else parameter.default
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Parameter(parameter.name, kind, default=default)


class FamilyType(types.Dummy):
    """Numba's view of one `Family`. The type says everything, so its values are empty."""

    def __init__(self, family: Family) -> None:
        self.family = family
        super().__init__(f"family({family.name})")

    @property
    def key(self) -> Family:
        return self.family


register_model(FamilyType)(models.OpaqueModel)


@typeof_impl.register(Family)
def _typeof_family(family: Family, _context: Any) -> FamilyType:
    return FamilyType(family)


@unbox(FamilyType)
def _unbox_family(_type: FamilyType, _family: Any, unboxing: Any) -> NativeValue:
    return NativeValue(unboxing.context.get_dummy_value())


@infer_getattr
class _FamilyAttributes(AttributeTemplate):
    key = FamilyType

    def generic_resolve(self, family_type: FamilyType, name: str) -> types.Type | None:
        method = family_type.family._methods.get(name)
        return method and self.context.resolve_value_type(method)


@lower_getattr_generic(FamilyType)
def _lower_method(context: Any, _builder: Any, _type: Any, _value: Any, _name: str) -> Any:
    return context.get_dummy_value()
