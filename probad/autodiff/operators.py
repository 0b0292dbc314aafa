"""Transformed functions as Numba types, so that one can be compiled inside another."""

import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba import TypingError, types
from numba.extending import lower_builtin, register_model

from probad._numba import signature
from probad.autodiff.linearisation import CallTypes, Linearisation, Mode, require_same_ranks
from probad.autodiff.trees import Shape, Trees, float_type, ranks
from probad.engine.frame import map_types
from probad.engine.source import UnsupportedError
from probad.engine.type_names import in_words

Argnums = int | str | tuple[int | str, ...]
Types = Sequence[types.Type]
Values = Sequence[ir.Value]


class Operator(types.Callable, types.Dummy):
    """The Numba type of a transformed function. `settings` are the function and its options."""

    pysig: inspect.Signature | None = None

    def __init__(self, *settings: Any) -> None:
        self.settings, self._function = settings, settings[0]
        super().__init__(f"{type(self).__name__}{settings}")

    def __init_subclass__(cls) -> None:
        # A model of its own would keep the type, and so the function, in Numba's cache for ever.
        register_model(cls)(lambda manager, _: manager.lookup(types.none))

    @property
    def key(self) -> tuple[Any, ...]:
        return self.settings

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        raise TypingError(f"{self} cannot be called")

    def emit(self, trees: Trees, given: Types, args: Values) -> Any:
        """Emit a call, and return its result, or a Python tuple of the result's items."""
        return trees.context.get_dummy_value()

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        pysig, given = None, list(args)
        if kws and self.pysig is None:
            raise TypingError("this function takes no keywords")
        if self.pysig and (kws or len(args) < len(self.pysig.parameters)):
            pysig, given = self.pysig, _positional_types(context, self.pysig, args, kws)
        given = self.as_received(given)
        return signature(self.result_type(context, given), *given, recvr=self).replace(pysig=pysig)

    def as_received(self, given: Types) -> list[types.Type]:
        return [t if isinstance(t, types.StringLiteral) else types.unliteral(t) for t in given]

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, _signature: Any) -> type:
        return Operator


@lower_builtin(Operator, Operator, types.VarArg(types.Any))
def _lower_operator(context: Any, builder: ir.IRBuilder, sig: Any, args: Values) -> ir.Value:
    result = sig.args[0].emit(Trees(context, builder), sig.args[1:], args[1:])
    is_unpacked = isinstance(result, tuple)
    return context.make_tuple(builder, sig.return_type, result) if is_unpacked else result


def _positional_types(
    context: Any, pysig: inspect.Signature, args: Any, kws: Any
) -> list[types.Type]:
    try:
        bound = pysig.bind(*args, **kws).arguments
    except TypeError as error:
        raise TypingError(str(error)) from None
    return [
        bound[name] if name in bound else context.resolve_value_type_prefer_literal(each.default)
        for name, each in pysig.parameters.items()
    ]


def signature_of(function: Any) -> inspect.Signature | None:
    """Return the signature of a function or its type, or None if it is unknown or variadic."""
    if isinstance(function, types.Type):
        known = getattr(function, "dispatcher", None) or getattr(function, "function", None)
        return signature_of(known) if known else getattr(function, "pysig", None)
    try:
        pysig = inspect.signature(function)
    except (TypeError, ValueError):
        return None
    is_variadic = any(
        p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in pysig.parameters.values()
    )
    is_python = not isinstance(function, type(len)) and not hasattr(function, "nin")
    return pysig if is_python and not is_variadic else None


def positions(argnums: Argnums, pysig: inspect.Signature | None, count: int) -> list[int]:
    """Return the positions that `argnums` stands for, in a call with `count` arguments."""
    names = list(pysig.parameters) if pysig else []
    found = []
    for argnum in argnums if isinstance(argnums, tuple) else (argnums,):
        if isinstance(argnum, str) and argnum not in names:
            raise ValueError(f"argnums names {argnum!r}, but the arguments are {names}")
        position = names.index(argnum) if isinstance(argnum, str) else argnum
        if not -count <= position < count:
            raise TypeError(f"argnums has {argnum}, but the call has {count} arguments")
        found.append(position % count)
    if not found or len(set(found)) < len(found):
        raise ValueError(f"argnums must name one or more different arguments, not {argnums}")
    return found


class JacobianOptions(NamedTuple):
    mode: Mode
    is_gradient: bool = False  # whether the function must return one number
    with_value: bool = False  # whether that result is returned too


class JacobianOperator(Operator):
    """The type of a function that returns whole derivatives, as those of `grad` do."""

    def __init__(self, function: Any, argnums: Argnums, options: JacobianOptions) -> None:
        super().__init__(function, argnums, options)
        self._argnums, self.pysig = argnums, signature_of(function)
        self._mode, self._is_gradient, self._with_value = options

    def _call(self, typing_context: Any, given: Types) -> CallTypes:
        active = positions(self._argnums, self.pysig, len(given))
        call = CallTypes(typing_context, self._function, given, active)
        if self._is_gradient and call.output_type != types.float64:
            raise UnsupportedError(
                f"the gradient of a function that returns {in_words(call.callee.result_type)}",
                "A gradient needs one number. Sum the result, or use jacobian.",
            )
        return call

    def _blocks_type(self, call: CallTypes) -> types.Type:
        inputs = call.input_type if isinstance(self._argnums, tuple) else call.input_type[0]

        def row_type(output: types.Type) -> types.Type:
            return map_types(inputs, lambda leaf: float_type(ranks(output)[0] + ranks(leaf)[0]))

        return map_types(call.output_type, row_type)

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        call = self._call(typing_context, given)
        blocks = self._blocks_type(call)
        return types.Tuple([call.output_type, blocks]) if self._with_value else blocks

    def result_shapes(self, trees: Trees, given: Types, args: Values) -> list[Shape] | None:
        """Return the result's shapes if they are known, which saves a Hessian one gradient."""
        call = self._call(trees.context.typing_context, given)
        if any(ranks(call.output_type)):
            return None
        outputs = len(ranks(call.output_type))
        inputs = [shape for at in call.active for shape in trees.layout(given[at], args[at]).shapes]
        return [[]] * (outputs * self._with_value) + inputs * outputs

    def emit(self, trees: Trees, given: Types, args: Values) -> Any:
        call = self._call(trees.context.typing_context, given)
        linear = Linearisation(trees, call, args)
        blocks = trees.build(self._blocks_type(call), iter(linear.jacobian(self._mode)))
        return (linear.value(), blocks) if self._with_value else blocks


class JvpOperator(Operator):
    """The type of `jvp` for one function. A primal whose tangent is None is a constant."""

    def _call(self, typing_context: Any, given: Types) -> CallTypes:
        primals, tangents = given
        active = _active_tangents(primals, tangents)
        call = CallTypes(typing_context, self._function, list(primals), active)
        require_same_ranks(types.Tuple([tangents[at] for at in active]), call.input_type)
        return call

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        return types.UniTuple(self._call(typing_context, given).output_type, 2)

    def emit(self, trees: Trees, given: Types, args: Values) -> Any:
        call = self._call(trees.context.typing_context, given)
        primals, tangents = map(trees.items, given, args)
        linear = Linearisation(trees, call, primals)
        product = linear.push_forward(*trees.select(given[1], tangents, call.active))
        return linear.value(), product


def _active_tangents(primals: types.Type, tangents: types.Type) -> list[int]:
    are_tuples = isinstance(primals, types.BaseTuple) and isinstance(tangents, types.BaseTuple)
    if not are_tuples or len(primals) != len(tangents):
        raise UnsupportedError(
            "these primals and tangents", "They must be tuples of the same length."
        )
    return [position for position, tangent in enumerate(tangents) if tangent != types.none]


class VjpOperator(Operator):
    """The type of a pullback in the first `count` arguments. The last argument is the cotangent."""

    def __init__(self, function: Any, count: int, with_value: bool) -> None:
        super().__init__(function, count, with_value)
        self._active, self._with_value = range(count), with_value

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        call = CallTypes(typing_context, self._function, given[:-1], self._active)
        require_same_ranks(given[-1], call.output_type)
        both = types.Tuple([call.output_type, call.input_type])
        return both if self._with_value else call.input_type

    def emit(self, trees: Trees, given: Types, args: Values) -> Any:
        call = CallTypes(trees.context.typing_context, self._function, given[:-1], self._active)
        linear = Linearisation(trees, call, args[:-1])
        product = linear.pull_back(given[-1], args[-1])
        return (linear.value(), product) if self._with_value else product


class HvpOperator(Operator):
    """The type of `hvp` for one function, computed as the `jvp` of its value and gradient."""

    def _jvp(self, given: Types) -> JvpOperator:
        active = tuple(_active_tangents(*given))
        argnums = active if len(active) != 1 else active[0]
        options = JacobianOptions("reverse", is_gradient=True, with_value=True)
        return JvpOperator(JacobianOperator(self._function, argnums, options))

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        return self._jvp(given).result_type(typing_context, given)[0]

    def emit(self, trees: Trees, given: Types, args: Values) -> Any:
        primal, tangent = self._jvp(given).emit(trees, given, args)
        return trees.builder.extract_value(primal, 0), trees.builder.extract_value(tangent, 1)
