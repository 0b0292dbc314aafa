"""Calls of a derivative from the user's own `@njit` code.

The call goes straight to the machine code. Only the rare cases go through Python: a new path with
its self-check, a result that is larger than the last or holds NaN, and an exception.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, typeof_impl, unbox

from probad._numba import cgutils, target_extension
from probad.autodiff.executable import HAS_NAN, LENGTHS, PATH, SIZE, Executable
from probad.autodiff.functions import TransformedFunction
from probad.autodiff.operators import Operator, Types, Values, signature_of
from probad.autodiff.trees import Trees
from probad.engine import frame
from probad.engine.frontend.overloads import TARGET
from probad.engine.runtime.interrupts import raise_if_signalled
from probad.engine.runtime.pointers import address, words_at
from probad.engine.selfcheck.paths import PATH_BYTES, PATH_WORDS
from probad.engine.symbols import DOUBLE, WORD


@typeof_impl.register(TransformedFunction)
def _type_of_transformed(function: TransformedFunction, _context: Any) -> Operator:
    """Under probad's target, inline the function so that it is differentiated with its caller."""
    if target_extension.current_target() == TARGET:
        return function._operator_class(function._function, *function._settings)
    return _ExternalOperator(function)


class _ExternalOperator(Operator):
    """The type of a transformed function under Numba's own target, which calls its kernel."""

    def __init__(self, function: TransformedFunction) -> None:
        super().__init__(function)
        self.pysig = signature_of(function)

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        return _bridge(self._function, tuple(given))[1]

    def emit(self, trees: Trees, given: Types, args: Values) -> ir.Value:
        context, builder = trees.context, trees.builder
        bridge = types.Dispatcher(_bridge(self._function, tuple(given))[0])
        packed = types.Tuple(given)
        signature = bridge.get_call_type(context.typing_context, [packed], {})
        call = context.get_function(bridge, signature)
        return call(builder, [context.make_tuple(builder, packed, args)])


@unbox(_ExternalOperator)
def _unbox_derivative(_type: _ExternalOperator, _function: Any, unboxing: Any) -> Any:
    return numba.extending.NativeValue(unboxing.context.get_dummy_value())


# Never evicted: the user's machine code holds the addresses of what is made here.
@functools.cache
def _bridge(function: TransformedFunction, given: tuple[types.Type, ...]) -> tuple[Any, types.Type]:
    """Return a jitted function of the tuple of arguments, and the type of its result."""
    code = function._compile([frame.map_types(typ, _as_in_frame) for typ in given])
    result_type = code.kernel.result_type
    # The capacity, which is 0 until Python has made a call, and then the checked paths' flags.
    state = np.zeros(1 + 2 * PATH_WORDS, dtype=np.int64)
    run, read = _native_call(code), _result_reader(code)

    def through_python(args: tuple[Any, ...]) -> Any:
        result, checked = code.run(args), code.kernel.checked_paths
        flags = [each.to_bytes(PATH_BYTES, "little") for each in (checked.on_some, checked.on_all)]
        state[1:], state[0] = np.frombuffer(b"".join(flags), np.int64), code.capacity
        return result

    state_address = address(state)

    @numba.njit
    def in_object_mode(args: Any) -> Any:
        with numba.objmode(result=result_type):
            result = through_python(args)
        return result

    @numba.njit
    def bridge(args: Any) -> Any:
        known = words_at(state_address)
        vector = np.empty(known[0])
        status = run(args, vector) if vector.size else 1
        raise_if_signalled(status)
        if not status and vector[SIZE] <= vector.size and not vector[HAS_NAN]:
            path, new_flags = words_at(np.int64(vector.ctypes.data) + 8 * PATH), 0
            for k in range(PATH_WORDS):
                new_flags |= path[k] & ~known[1 + k] | known[1 + PATH_WORDS + k] & ~path[k]
            if not new_flags:
                return read(vector)
        return in_object_mode(args)

    return bridge, result_type


def _as_in_frame(typ: types.Type) -> types.Type:
    if isinstance(typ, types.Array):
        return types.Array(typ.dtype, typ.ndim, "C" if typ.layout == "C" else "A", readonly=True)
    for widest in types.float64, types.int64, types.complex128, types.boolean, types.none:
        if isinstance(typ, type(widest)):
            return widest
    raise numba.TypingError(f"a derivative takes numbers, arrays and tuples of them, not {typ}")


def _native_call(code: Executable) -> Any:
    @intrinsic
    def run(_typing_context: Any, args: Any, vector: Any) -> Any:
        def emit(context: Any, builder: ir.IRBuilder, sig: Any, values: Sequence[Any]) -> ir.Value:
            words = _words(context, builder, sig.args[0], values[0])
            packed = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, words, WORD))
            (result,) = _words(context, builder, sig.args[1], values[1])
            trampoline, entry = code.kernel.addresses
            # Numba does not cache a caller on disk if it embeds an address through this hook.
            pointer = context.add_dynamic_addr(builder, trampoline, "probad")
            call = builder.bitcast(pointer, ir.FunctionType(WORD, [WORD] * 5).as_pointer())
            frame_address = builder.ptrtoint(packed, WORD)
            return builder.call(call, [WORD(entry), frame_address, WORD(0), result, WORD(0)])

        return types.int64(args, vector), emit

    return run


def _words(context: Any, builder: ir.IRBuilder, typ: types.Type, value: ir.Value) -> list[ir.Value]:
    """Emit the equivalent of `frame.pack`."""
    if isinstance(typ, types.BaseTuple):
        items = frame.flatten(builder, typ, value)
        return [word for item in items for word in _words(context, builder, *item)]
    if isinstance(typ, types.Array):
        array = context.make_array(typ)(context, builder, value)
        return [frame.imitate_ndarray(builder, array.data, array.shape, array.strides)]
    wide = types.int64 if typ == types.boolean else _as_in_frame(typ)
    leaves = frame.leaves_of(context, builder, wide, context.cast(builder, value, typ, wide))
    return [builder.bitcast(leaf, WORD) if leaf.type == DOUBLE else leaf for leaf in leaves]


def _result_reader(code: Executable) -> Any:
    result_type = code.kernel.result_type

    @intrinsic
    def read(_typing_context: Any, vector: Any) -> Any:
        def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Sequence[Any]) -> ir.Value:
            array = context.make_array(vector)(context, builder, values[0])
            trees = Trees(context, builder, owner=array.meminfo)
            header = range(LENGTHS, code.header_size)
            lengths = [builder.load(trees.at(array.data, WORD(index))) for index in header]
            layout = trees.layout_from(result_type, (builder.fptosi(n, WORD) for n in lengths))
            result = trees.view(layout, trees.at(array.data, WORD(code.header_size)))
            context.nrt.incref(builder, result_type, result)
            return result

        return result_type(vector), emit

    return read
