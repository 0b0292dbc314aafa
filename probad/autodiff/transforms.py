"""The derivative transforms, with JAX's names and meanings."""

import copy
import numbers
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from numba import TypingError, types

from probad.autodiff import from_numba, functions, operators  # noqa: F401 - it registers a type
from probad.autodiff.arguments import as_variable
from probad.autodiff.operators import Argnums, JacobianOptions, Types, Values
from probad.engine.frontend.closures import Closure
from probad.engine.frontend.overloads import substitute
from probad.engine.lru import LRUCache

Function = Callable[..., Any]

# The Jacobians that each transform takes, innermost first.
_JACOBIANS = {
    "grad": [JacobianOptions("cheaper", is_gradient=True)],
    "value_and_grad": [JacobianOptions("cheaper", is_gradient=True, with_value=True)],
    "jacfwd": [JacobianOptions("forward")],
    "jacrev": [JacobianOptions("reverse")],
    "jacobian": [JacobianOptions("cheaper")],
    "hessian": [JacobianOptions("cheaper"), JacobianOptions("forward")],
}


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """Return the gradient of a function that returns one number.

    `argnums` is a position, an argument's name, or a tuple of those, which gives a tuple of
    gradients. Each has the shape of its argument.
    """
    return _derivative("grad", f, argnums)


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """Return a function like `grad(f)` that gives `(value, gradient)`, at no extra cost."""
    return _derivative("value_and_grad", f, argnums)


def jacfwd(f: Function, argnums: Argnums = 0) -> Function:
    """Return the Jacobian in forward mode, of shape `result.shape + argument.shape`."""
    return _derivative("jacfwd", f, argnums)


def jacrev(f: Function, argnums: Argnums = 0) -> Function:
    """Return the Jacobian in reverse mode, of shape `result.shape + argument.shape`."""
    return _derivative("jacrev", f, argnums)


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """Return the Jacobian, by whichever of `jacfwd` and `jacrev` is cheaper in each call."""
    return _derivative("jacobian", f, argnums)


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """Return the Hessian. For a tuple of `argnums` it gives a tuple of tuples of blocks."""
    return _derivative("hessian", f, argnums)


def jvp(f: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """Return `f(*primals)` and its derivative along `tangents`, where None marks a constant."""
    return _product(functions.Jvp, f)._run(_as_tuples(primals, tangents))


def hvp(f: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """Return `f(*primals)` and its Hessian times `tangents`, where None marks a constant.

    The product has the shape of the one tangent, or is a tuple if there are several.
    """
    return _product(functions.Hvp, f)._run(_as_tuples(primals, tangents))


def vjp(f: Function, *primals: Any) -> tuple[Any, Function]:
    """Return `f(*primals)`, and its pullback from a cotangent to a tuple of one for each primal."""
    product = _product(functions.Vjp, f, len(primals), False)
    # Copies, since the pullback runs the function again and the caller's arrays may change.
    point = copy.deepcopy(tuple(as_variable(x, f"Argument {at}") for at, x in enumerate(primals)))
    value = product._evaluate(point)

    def pullback(cotangent: Any) -> Any:
        vector = as_variable(cotangent, "The cotangent")
        functions.require_same_shape(vector, value, "The cotangent")
        return product._run((*point, vector))

    return value, pullback


# Memoised, so that grad(f)(x) in a loop does not look up its machine code each time.
_transformed: LRUCache[tuple[Any, ...], Any] = LRUCache(256)


def _derivative(name: str, f: Function, argnums: Any) -> Function:
    are_several = isinstance(argnums, tuple | list)
    argnums = tuple(map(_argnum, argnums)) if are_several else _argnum(argnums)

    def make() -> Function:
        function = _unwrapped(f)
        for options in _JACOBIANS[name]:
            function = functions.Derivative(name, function, argnums, options)
        function.__name__ = f"{name}({getattr(f, '__name__', f)})"
        return function

    return _transformed.get((name, id(f), argnums), lambda: (make(), f))[0]


def _product(kind: type, f: Function, *settings: Any) -> functions.TransformedFunction:
    return _transformed.get((kind, id(f), settings), lambda: (kind(_unwrapped(f), *settings), f))[0]


def _argnum(argnum: Any) -> int | str:
    if isinstance(argnum, bool) or not isinstance(argnum, str | numbers.Integral):
        raise TypeError(f"argnums must be positions or names of arguments, not {argnum!r}")
    return argnum if isinstance(argnum, str) else int(argnum)


def _unwrapped(f: Any) -> Any:
    if not callable(f):
        raise TypeError(f"Only a function can be differentiated, not {type(f).__name__}.")
    return getattr(f, "__probad_function__", f)  # a Model stands for its function


def _as_tuples(primals: Any, tangents: Any) -> tuple[tuple[Any, ...], ...]:
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise TypeError("primals and tangents must be tuples, as in jvp(f, (x,), (v,)).")
    if len(primals) != len(tangents) or all(tangent is None for tangent in tangents):
        raise ValueError(f"Give a tangent for each of the {len(primals)} primals, not all None.")
    return tuple(primals), tuple(tangents)


class _TransformOperator(operators.Operator):
    """The type of `grad` itself, or a similar transform, inside a compiled function."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.pysig = operators.signature_of(globals()[name])

    def as_received(self, given: Types) -> list[types.Type]:
        return list(given)

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        function, argnums = given[0], _constant(given[1])
        if isinstance(closure := function, Closure):
            function, argnums = closure.function, _shifted(argnums, len(closure))
        for options in _JACOBIANS[self.settings[0]]:
            function = operators.JacobianOperator(function, argnums, options)
        is_closure = isinstance(closure, Closure)
        return Closure(function, closure.captured, closure.source) if is_closure else function

    def emit(self, trees: Any, given: Types, args: Values) -> Any:
        return args[0] if isinstance(given[0], Closure) else super().emit(trees, given, args)


def _shifted(argnums: Any, count: int) -> Any:
    """Return the same arguments, of a function that has `count` more before them."""
    if isinstance(argnums, tuple):
        return tuple(_shifted(each, count) for each in argnums)
    return argnums + count if isinstance(argnums, int) and argnums >= 0 else argnums


def _constant(typ: types.Type) -> Any:
    if isinstance(typ, types.BaseTuple):
        return tuple(map(_constant, typ))
    if not isinstance(typ, types.Literal):
        raise TypingError("in compiled code, argnums must be written out as a constant")
    return typ.literal_value


class _ProductOperator(operators.Operator):
    """The type of `jvp` or `hvp` itself, inside a compiled function."""

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        function, *lifted = _lifted_product(given)
        return self.settings[0](function).result_type(typing_context, lifted)

    def emit(self, trees: Any, given: Types, args: Values) -> Any:
        (function, *lifted), values = _lifted_product(given), args[1:]
        if isinstance(given[0], Closure):
            captured, primals, tangents = map(trees.items, given, args)
            items = (
                [*captured, *primals],
                [*[trees.context.get_dummy_value()] * len(captured), *tangents],
            )
            pairs = zip(lifted, items, strict=True)
            values = [trees.context.make_tuple(trees.builder, *pair) for pair in pairs]
        return self.settings[0](function).emit(trees, lifted, values)


def _lifted_product(given: Types) -> Types:
    """Make a closure's captured values the first primals of a product, without tangents."""
    closure, *vectors = given
    if not (isinstance(closure, Closure) and all(isinstance(v, types.BaseTuple) for v in vectors)):
        return given
    primals, tangents = vectors
    constant = [types.none] * len(closure)
    return closure.function, types.Tuple([*closure, *primals]), types.Tuple([*constant, *tangents])


for _transform in (grad, value_and_grad, jacfwd, jacrev, jacobian, hessian):
    substitute(_transform)(SimpleNamespace(_numba_type_=_TransformOperator(_transform.__name__)))
for _function, _operator in (jvp, operators.JvpOperator), (hvp, operators.HvpOperator):
    substitute(_function)(SimpleNamespace(_numba_type_=_ProductOperator(_operator)))
