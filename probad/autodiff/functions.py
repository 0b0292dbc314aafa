"""Transformed functions as Python objects, compiled on demand and checked on each new path."""

import copy
import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from probad._caching import cached_property
from probad._typing import Args
from probad.autodiff import checks, operators
from probad.autodiff.arguments import as_constant, as_positional, as_variable, leaves, type_key
from probad.autodiff.executable import Executable
from probad.autodiff.operators import Argnums, JacobianOptions
from probad.engine import frame


class CompiledFunction:
    """A function that is run as machine code. Its subclasses are derivatives."""

    _is_derivative = False
    _primals: int | slice = slice(None)  # which of the arguments are those of `_function`

    def __init__(self, function: Any) -> None:
        self._function = function
        self._compiled: dict[Hashable, Executable] = {}

    def _run(self, args: Args) -> Any:
        # Only arguments that need no conversion are ever keys, so most calls skip that step.
        compiled = self._compiled.get(tuple(map(type_key, args)))
        if compiled is not None and compiled.is_current():
            return compiled.run(args)
        args = self._converted(args)
        key = tuple(map(type_key, args))
        compiled = self._compiled.get(key)
        if compiled is None or not compiled.is_current():
            compiled = self._compiled[key] = self._compile([*map(frame.type_of, args)])
            compiled.capacity = max(compiled.capacity, compiled.header_size + self._size_hint(args))
        return compiled.run(args)

    def _compile(self, argument_types: Sequence[Any]) -> Executable:
        if not self._is_derivative:
            return Executable(self._function, argument_types, self._replay, None)
        return Executable(self, argument_types, self._replay, self._check_as_given)

    @np.errstate(all="ignore")
    def _check_as_given(self, args: Args, result: Any) -> bool:
        return self._check(self._converted(args), result)

    def _converted(self, args: Args) -> Args:
        return tuple(as_constant(arg, f"Argument {at}") for at, arg in enumerate(args))

    def _size_hint(self, args: Args) -> int:
        """Estimate the size of the result. If it is too low, the first call runs twice."""
        return 0

    def _replay(self, args: Args) -> None:
        """Call the user's function in Python, to obtain the message of an exception."""
        self._replay_primals(args[self._primals])

    def _replay_primals(self, primals: Any) -> None:
        if isinstance(self._function, CompiledFunction):
            self._function._replay(primals)
        else:
            self._function(*primals)

    def _check(self, args: Args, result: Any) -> bool:
        """Return whether finite differences confirm a derivative. Raise if they contradict it."""
        return True

    @property
    def _subject(self) -> checks.Subject:
        return checks.Subject(self._function, self._evaluate, self._replay_primals)

    @cached_property
    def _evaluate(self) -> Callable[[Args], Any]:
        return as_compiled(self._function)._run

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "_compiled": {}}
        state.pop("_evaluate", None)
        return state


def as_compiled(function: Any) -> CompiledFunction:
    return function if isinstance(function, CompiledFunction) else CompiledFunction(function)


class TransformedFunction(CompiledFunction):
    """A transform of a function, whose code is emitted by an operator with the same settings."""

    _is_derivative = True
    _operator_class: type[operators.Operator]

    def __init__(self, function: Any, *settings: Any) -> None:
        super().__init__(function)
        self._settings = settings

    def __probad_source__(self) -> object:
        """Return what the compiled code depends on, for the engine's cache key."""
        return self._function, self._settings

    def __probad_rewrap__(self, change: Callable[[Any], Any]) -> "TransformedFunction":
        """Return the same transform of `change` of its function."""
        other = copy.copy(self)
        other._function = change(self._function)
        return other


class Derivative(TransformedFunction):
    """The function that `grad`, `jacobian` and the like return."""

    _operator_class = operators.JacobianOperator

    def __init__(
        self, name: str, function: Any, argnums: Argnums, options: JacobianOptions
    ) -> None:
        super().__init__(function, argnums, options)
        self._argnums, self._with_value = argnums, options.with_value
        self._pysig = operators.signature_of(function)
        self._arity = len(self._pysig.parameters) if self._pysig else 0
        if self._pysig:
            operators.positions(argnums, self._pysig, self._arity)
            self.__signature__: inspect.Signature = self._pysig
        self.__name__ = f"{name}({getattr(function, '__name__', function)})"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) < self._arity:
            args = as_positional(self.__name__, self._pysig, args, kwargs)
        return self._run(args)

    def __repr__(self) -> str:
        return f"<function {self.__name__}>"

    def _active(self, args: Args) -> list[int]:
        return operators.positions(self._argnums, self._pysig, len(args))

    def _converted(self, args: Args) -> Args:
        if self._pysig and len(args) > self._arity:
            raise TypeError(f"{self.__name__} takes {self._arity} arguments, not {len(args)}")
        names = list(self._pysig.parameters) if self._pysig else []
        return _convert_arguments(args, self._active(args), names)

    def _size_hint(self, args: Args) -> int:
        inner = self._function._size_hint(args) if isinstance(self._function, Derivative) else 1
        count = sum(np.size(leaf) for at in self._active(args) for leaf in leaves(args[at]))
        return inner * (count + self._with_value)

    def _check(self, args: Args, result: Any) -> bool:
        blocks = result[1] if self._with_value else result
        return checks.jacobian(self._subject, args, self._active(args), blocks)


class Jvp(TransformedFunction):
    """A Jacobian-vector product, called on a tuple of primals and a tuple of tangents."""

    _operator_class: type[operators.Operator] = operators.JvpOperator
    _primals = 0

    def _converted(self, args: Args) -> Args:
        primals, tangents = args[0], list(args[1])
        labels = {at: f"The tangent of argument {at}" for at in _active_positions(args)}
        for at, label in labels.items():
            tangents[at] = as_variable(tangents[at], label)
        primals = _convert_arguments(primals, list(labels), [])
        for at, label in labels.items():
            require_same_shape(tangents[at], primals[at], label)
        return primals, tuple(tangents)

    def _check(self, args: Args, result: Any) -> bool:
        return checks.tangent(self._subject, args[0], args[1], result[1])


class Hvp(Jvp):
    """A Hessian-vector product, with the same arguments as a `Jvp`."""

    _operator_class = operators.HvpOperator

    def _check(self, args: Args, result: Any) -> bool:
        options = JacobianOptions("reverse", is_gradient=True)
        gradient = Derivative("grad", self._function, _active_positions(args), options)
        return checks.tangent(
            self._subject._replace(evaluate=gradient._run), args[0], args[1], result[1]
        )


class Vjp(TransformedFunction):
    """A vector-Jacobian product, called on the primals and then a cotangent, all converted."""

    _operator_class, _primals = operators.VjpOperator, slice(-1)

    def _check(self, args: Args, result: Any) -> bool:
        count, with_value = self._settings
        product = result[1] if with_value else result
        return checks.cotangent(self._subject, args[:-1], count, args[-1], product)


def _active_positions(args: Args) -> tuple[int, ...]:
    return tuple(at for at, tangent in enumerate(args[1]) if tangent is not None)


def _convert_arguments(args: Args, active: Sequence[int], names: Sequence[str]) -> Args:
    labels = [f"Argument {names[at] if at < len(names) else at}" for at in range(len(args))]
    return tuple(
        (as_variable if at in active else as_constant)(arg, labels[at])
        for at, arg in enumerate(args)
    )


def require_same_shape(vector: Any, primal: Any, label: str) -> None:
    shapes = [[np.shape(leaf) for leaf in leaves(tree)] for tree in (vector, primal)]
    if shapes[0] != shapes[1]:
        found, expected = (", ".join(map(str, each)) for each in shapes)
        raise ValueError(f"{label} must have shape {expected}, not {found}.")
