"""TransformedFunction functions as Numba types, so that one can be compiled inside another."""

import inspect
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import TypingError, types
from numba.extending import lower_builtin, models, register_model

from probad._numba import signature
from probad.autodiff.linearisation import CallTypes, Linearisation, Mode
from probad.autodiff.trees import Shape, TreeLayout, Trees, as_floats, float_type, map_types, ranks
from probad.engine.codegen.callee import type_of_function
from probad.engine.source import UnsupportedError

Argnums = int | str | tuple[int | str, ...]
Types = Sequence[types.Type]
Values = Sequence[ir.Value]


class Operator(types.Callable, types.Dummy):
    """A callable whose type says everything about it. `settings` tell one from another."""

    pysig: inspect.Signature | None = None

    def __init__(self, *settings: Any) -> None:
        self.settings = settings
        super().__init__(f"{type(self).__name__}{settings}")

    def __init_subclass__(cls) -> None:
        register_model(cls)(models.OpaqueModel)

    @property
    def key(self) -> tuple[Any, ...]:
        return self.settings

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        raise TypingError(f"{self} cannot be called")

    def emit(self, trees: Trees, given: Types, args: Values) -> ir.Value:
        return trees.context.get_dummy_value()

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        pysig, given = None, list(args)
        if kws and self.pysig is None:
            raise TypingError("this function takes no keywords")
        if self.pysig and (kws or len(args) < len(self.pysig.parameters)):
            pysig, given = self.pysig, _in_order(context, self.pysig, args, kws)
        given = self.as_received(given)
        return signature(self.result_type(context, given), *given, recvr=self).replace(pysig=pysig)

    def as_received(self, given: Types) -> list[types.Type]:
        return [types.unliteral(typ) for typ in given]

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, _signature: Any) -> type:
        return Operator


@lower_builtin(Operator, Operator, types.VarArg(types.Any))
def _lower_operator(context: Any, builder: ir.IRBuilder, sig: Any, args: Values) -> ir.Value:
    return sig.args[0].emit(Trees(context, builder), sig.args[1:], args[1:])


def _in_order(context: Any, pysig: inspect.Signature, args: Any, kws: Any) -> list[types.Type]:
    try:
        bound = pysig.bind(*args, **kws).arguments
    except TypeError as error:
        raise TypingError(str(error)) from None
    return [
        bound[name] if name in bound else context.resolve_value_type_prefer_literal(each.default)
        for name, each in pysig.parameters.items()
    ]


def signature_of(function: Any) -> inspect.Signature | None:
    """Of a function or of its type. None if it is unknown, or has * or ** arguments."""
    if isinstance(function, types.Type):
        known = getattr(function, "dispatcher", None) or getattr(function, "function", None)
        return signature_of(known) if known else getattr(function, "pysig", None)
    try:
        pysig = inspect.signature(function)
    except (TypeError, ValueError):
        return None
    is_open = any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in pysig.parameters.values())
    is_python = not isinstance(function, type(len)) and not hasattr(function, "nin")
    return pysig if is_python and not is_open else None


def positions(argnums: Argnums, pysig: inspect.Signature | None, count: int) -> list[int]:
    """The positions that `argnums` stands for, in a call with so many arguments."""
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


def _resolved(typing_context: Any, function: Any) -> types.Type:
    """A Python function is looked up anew each time, since its globals may have changed."""
    is_type = isinstance(function, types.Type)
    return function if is_type else type_of_function(typing_context, function)


class JacobianOperator(Operator):
    """`grad` and all its relatives that return whole derivatives."""

    def __init__(
        self, function: Any, argnums: Argnums, mode: Mode, is_gradient: bool, with_value: bool
    ) -> None:
        super().__init__(function, argnums, mode, is_gradient, with_value)
        self._function, self._argnums, self._mode = function, argnums, mode
        self._is_gradient, self._with_value = is_gradient, with_value
        self.pysig = signature_of(function)

    def _call(self, typing_context: Any, given: Types) -> CallTypes:
        active = positions(self._argnums, self.pysig, len(given))
        call = CallTypes(typing_context, _resolved(typing_context, self._function), given, active)
        if self._is_gradient and call.output_type != types.float64:
            raise UnsupportedError(
                f"the gradient of a function that returns {call.callee.result_type}",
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
        """If they are known without running it, which spares a Hessian a second gradient."""
        call = self._call(trees.context.typing_context, given)
        if any(ranks(call.output_type)):
            return None
        outputs = len(ranks(call.output_type))
        inputs = [shape for at in call.active for shape in trees.layout(given[at], args[at]).shapes]
        return [[]] * (outputs * self._with_value) + inputs * outputs

    def emit(self, trees: Trees, given: Types, args: Values) -> ir.Value:
        typing_context = trees.context.typing_context
        call = self._call(typing_context, given)
        linearisation = Linearisation(trees, call, args)
        blocks = trees.build(self._blocks_type(call), iter(linearisation.jacobian(self._mode)))
        if not self._with_value:
            return blocks
        pair = self.result_type(typing_context, given)
        return trees.context.make_tuple(trees.builder, pair, [linearisation.value(), blocks])


class _Product(Operator):
    """Called on a tuple of primals and on a vector, in the form of a tree."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._function = function

    def _vector(self, trees: Trees, typ: types.Type, value: ir.Value, like: TreeLayout) -> ir.Value:
        layout, vector = trees.flattened(typ, value)
        builder = trees.builder
        for length, expected in zip(layout.lengths, like.lengths, strict=True):
            with builder.if_then(builder.icmp_signed("!=", length, expected), likely=False):
                message = "a tangent or cotangent does not have the shape of its primal"
                trees.context.call_conv.return_user_exc(builder, ValueError, (message,))
        return vector

    def _require_like(self, vector: types.Type, primal: types.Type) -> None:
        if ranks(as_floats(vector, "tangent")) != ranks(primal):
            raise UnsupportedError(
                f"a product with {vector}, where the primal is {primal}",
                "A tangent or cotangent must have the shape of its primal.",
            )


class JvpOperator(_Product):
    """`jvp`. A primal whose tangent is None is a constant."""

    def _call(self, typing_context: Any, given: Types) -> CallTypes:
        primals, tangents = given
        call = CallTypes(
            typing_context,
            _resolved(typing_context, self._function),
            list(primals),
            active_tangents(primals, tangents),
        )
        self._require_like(types.Tuple([tangents[at] for at in call.active]), call.input_type)
        return call

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        return types.UniTuple(self._call(typing_context, given).output_type, 2)

    def emit(self, trees: Trees, given: Types, args: Values) -> ir.Value:
        context, builder = trees.context, trees.builder
        call = self._call(context.typing_context, given)
        primals, tangents = (trees.items(*pair) for pair in zip(given, args, strict=True))
        linearisation = Linearisation(trees, call, primals)
        typ = types.Tuple([given[1][at] for at in call.active])
        active = context.make_tuple(builder, typ, [tangents[at] for at in call.active])
        product = linearisation.push_forward(self._vector(trees, typ, active, linearisation.inputs))
        pair = types.UniTuple(call.output_type, 2)
        return context.make_tuple(builder, pair, [linearisation.value(), product])


def active_tangents(primals: types.Type, tangents: types.Type) -> list[int]:
    are_tuples = isinstance(primals, types.BaseTuple) and isinstance(tangents, types.BaseTuple)
    if not are_tuples or len(primals) != len(tangents):
        raise UnsupportedError(
            "these primals and tangents", "They must be tuples of the same length."
        )
    return [position for position, tangent in enumerate(tangents) if tangent != types.none]


class VjpOperator(_Product):
    """The pullback of `vjp`."""

    def _call(self, typing_context: Any, given: Types) -> CallTypes:
        primals, cotangent = given
        function = _resolved(typing_context, self._function)
        call = CallTypes(typing_context, function, list(primals), range(len(primals)))
        self._require_like(cotangent, call.output_type)
        return call

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        return self._call(typing_context, given).input_type

    def emit(self, trees: Trees, given: Types, args: Values) -> ir.Value:
        call = self._call(trees.context.typing_context, given)
        linearisation = Linearisation(trees, call, trees.items(given[0], args[0]))
        return linearisation.pull_back(
            self._vector(trees, given[1], args[1], linearisation.outputs)
        )


class HvpOperator(Operator):
    """`hvp`: the function's value, and the tangent of its gradient."""

    def _tangent(self, given: Types) -> JvpOperator:
        active = tuple(active_tangents(*given))
        argnums = active if len(active) != 1 else active[0]
        gradient = JacobianOperator(
            self.settings[0], argnums, "reverse", is_gradient=True, with_value=True
        )
        return JvpOperator(gradient)

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        return self._tangent(given).result_type(typing_context, given)[0]

    def emit(self, trees: Trees, given: Types, args: Values) -> ir.Value:
        both = self._tangent(given).emit(trees, given, args)
        parts = [trees.builder.extract_value(both, [index, index]) for index in range(2)]
        pair = self.result_type(trees.context.typing_context, given)
        return trees.context.make_tuple(trees.builder, pair, parts)
