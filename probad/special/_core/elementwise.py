"""Scalar functions that broadcast over arrays, when called from Python or from compiled code."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numba import TypingError, types
from numba.extending import lower_builtin, models, register_jitable, register_model, typeof_impl

from probad._caching import cached_property
from probad._numba import make_overload_template, signature
from probad.special._core.broadcasting import broadcast

F = TypeVar("F", bound=Callable[..., Any])

# These are explicit, or Numba would inherit the caller's options.
JIT_OPTIONS = {"error_model": "numpy", "fastmath": False}


def jitable(function: F) -> F:
    """Make a function callable from any Numba code. It stays a plain function in Python."""
    return register_jitable(**JIT_OPTIONS)(function)


def overloaded(function: Callable[..., Any], choose: Callable[..., Any]) -> types.Function:
    """Return a Numba type for `function`, whose code `choose` picks from the argument types."""
    template = make_overload_template(function, choose, JIT_OPTIONS, strict=False, inline="never")
    return types.Function(template)


class Inlined:
    """A function that Numba code can call. Unlike `jitable` it is cheap, and is not registered."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)

    def __probad_source__(self) -> object:
        return self.function

    @cached_property
    def _numba_type_(self) -> types.Function:
        return overloaded(self.function, lambda *args: self.function)


class Elementwise:
    """A function of floats that broadcasts, with the keywords and defaults of its kernel."""

    __name__: str

    def __init__(self, kernel: Callable[..., Any]) -> None:
        functools.update_wrapper(self, kernel, updated=())
        self.kernel = kernel
        self.signature = inspect.signature(kernel)
        self._inlined = Inlined(kernel)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return self._broadcast(*bound.arguments.values())

    def __repr__(self) -> str:
        return f"<function {self.__name__}{self.signature}>"

    def __probad_source__(self) -> object:
        """Return what the compiled code depends on, for the engine's cache key."""
        return self.kernel

    def _broadcast(self, *args: Any) -> Any:
        with np.errstate(all="ignore"):
            return self._ufunc(*(np.asarray(arg, dtype=np.float64) for arg in args))

    @cached_property
    def _ufunc(self) -> Any:
        floats = [types.float64] * len(self.signature.parameters)
        return numba.vectorize([types.float64(*floats)])(self.kernel)

    def _operand_types(self, name: str, given: types.Type) -> list[types.Type]:
        """Return the types of the operands that one argument expands to."""
        scalar = given.dtype if isinstance(given, types.Array) else given
        if not isinstance(scalar, types.Integer | types.Float | types.Boolean):
            raise TypingError(
                f"{self.__name__}(): {name} must be a real number or an array, not {given}"
            )
        return [given]

    def _operands(self, context: Any, builder: Any, name: str, given: Any, value: Any) -> list[Any]:
        return [value]

    def _scalar_type(self, given: types.Type) -> types.Type:
        """Return the type that the kernel receives for a scalar of the given type."""
        return types.float64

    def _scalar_signature(self, typing_context: Any, scalars: list[types.Type]) -> Any:
        function = self._function_type(typing_context)
        return function.get_call_type(typing_context, tuple(scalars), {})

    def _call_scalar(self, context: Any, builder: Any, scalar_signature: Any, args: Any) -> Any:
        implementation = context.get_function(
            self._function_type(context.typing_context), scalar_signature
        )
        result = implementation(builder, args)
        return context.cast(builder, result, scalar_signature.return_type, types.float64)

    def _function_type(self, typing_context: Any) -> types.Type:
        return self._inlined._numba_type_

    @cached_property
    def _numba_type(self) -> "ElementwiseType":
        return ElementwiseType(self)


class ElementwiseType(types.Callable, types.Dummy):
    """The Numba type of one `Elementwise` function."""

    def __init__(self, function: Elementwise) -> None:
        self.function = function
        super().__init__(f"elementwise({function.__name__})")

    @property
    def key(self) -> Elementwise:
        return self.function

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        given = argument_types(self.function.__name__, self.function.signature, args, kws)
        operands = self.operand_types(given)
        self.scalar_signature(context, operands)  # reports an error in the kernel at typing time
        result = types.float64
        ndim = max((arg.ndim for arg in operands if isinstance(arg, types.Array)), default=0)
        if ndim:
            result = types.Array(result, ndim, "C")
        return signature(result, *given, recvr=self).replace(pysig=self.function.signature)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, sig: Any) -> type:
        return ElementwiseType

    def scalar_signature(self, typing_context: Any, given: Any) -> Any:
        scalars = [self.function._scalar_type(getattr(arg, "dtype", arg)) for arg in given]
        return self.function._scalar_signature(typing_context, scalars)

    def operand_types(self, given: Any) -> list[types.Type]:
        named = zip(self.function.signature.parameters, given, strict=True)
        return [operand for each in named for operand in self.function._operand_types(*each)]


def argument_types(name: str, declared: inspect.Signature, args: Any, kws: Any) -> list[types.Type]:
    """Return the types of a call's arguments in positional order, with defaults filled in."""
    try:
        given = declared.bind(*args, **dict(kws)).arguments
    except TypeError as error:
        raise TypingError(f"{name}(): {error}") from None
    return [
        types.unliteral(given[key]) if key in given else numba.typeof(parameter.default)
        for key, parameter in declared.parameters.items()
    ]


register_model(ElementwiseType)(models.OpaqueModel)


@typeof_impl.register(Elementwise)
def _typeof_elementwise(function: Elementwise, _context: Any) -> ElementwiseType:
    return function._numba_type


@lower_builtin(ElementwiseType, ElementwiseType, types.VarArg(types.Any))
def _lower_elementwise(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    function_type, *given = sig.args
    function = function_type.function
    named = zip(function.signature.parameters, given, args[1:], strict=True)
    operands = [value for each in named for value in function._operands(context, builder, *each)]
    given = function_type.operand_types(given)
    scalar_signature = function_type.scalar_signature(context.typing_context, given)

    def compute(entries: list[Any]) -> Any:
        triples = zip(entries, given, scalar_signature.args, strict=True)
        scalars = [
            context.cast(builder, entry, getattr(old, "dtype", old), new)
            for entry, old, new in triples
        ]
        return function._call_scalar(context, builder, scalar_signature, scalars)

    outer = sig.return_type(*given)
    return broadcast(context, builder, function.__name__, outer, operands, compute)
