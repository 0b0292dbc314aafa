"""The functions that the passes on syntax call, as for generator expressions and stars."""

import inspect
from typing import Any

from llvmlite import ir
from numba import TypingError, types
from numba.extending import intrinsic

from probad.engine import frame
from probad.engine.frontend.integers import checked_add
from probad.engine.frontend.overloads import reimplement
from probad.engine.source import define
from probad.engine.symbols import WORD


@intrinsic
def _present(_typing_context: Any, value: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, _: Any, args: Any) -> ir.Value:
        return context.make_helper(builder, value, value=args[0]).data

    return value.type(value), emit


@reimplement()
def _add(a: Any, b: Any) -> Any:
    are_integers = all(types.unliteral(typ) == types.int64 for typ in (a, b))
    return (lambda a, b: checked_add(a, b)) if are_integers else lambda a, b: a + b


@reimplement()
def add_term(total: Any, term: Any, start: Any) -> Any:
    """Add to a sum, which is None before its first term, since `start` may have another type."""
    if total == types.none:
        return lambda total, term, start: _add(start, term)
    return lambda total, term, start: (
        _add(start, term) if total is None else _add(_present(total), term)
    )


@reimplement()
def finish_sum(total: Any, start: Any) -> Any:
    def of_arrays(total: Any, start: Any) -> Any:
        if total is None:
            raise ValueError("a sum of no arrays has no shape: start it with np.zeros")
        return _present(total)

    if not isinstance(total, types.Optional):
        raise TypingError("the type of the terms is unknown")  # until the loop has been typed
    if isinstance(total.type, types.Array) and getattr(start, "ndim", 0) != total.type.ndim:
        return of_arrays
    return lambda total, start: start if total is None else _present(total)


@reimplement()
def split_for_star(items: Any, before: Any, after: Any) -> Any:
    """Return the targets of `a, *rest, b = items`. The rest of a tuple is a tuple."""
    first, last = before.literal_value, after.literal_value
    heads = "".join(f"items[{at}], " for at in range(first))
    tails = "".join(f"items[{at}], " for at in range(-last, 0))
    if isinstance(items, types.BaseTuple):
        rest = f"items[{first}:{len(items) - last}]"
        return define(f"lambda items, before, after: ({heads}{rest}, {tails})")
    return define(
        "def split(items, before, after):\n"
        "    if len(items) < before + after:\n"
        "        raise ValueError('not enough values to unpack')\n"
        f"    return {heads}list(items[before : len(items) - after]), {tails}"
    )


@reimplement()
def as_arguments(items: Any, function: Any, others: Any, keywords: Any) -> Any:
    """Return the tuple for `*items` in a call, which gives the parameters that still need one."""
    if isinstance(items, types.BaseTuple):
        return lambda items, function, others, keywords: items
    named = {each.literal_value for each in keywords}
    count = len([name for name in _required(function) if name not in named]) - others.literal_value
    message = f"* must give {count} arguments here: one for each parameter that has no default"
    return define(
        "def spread(items, function, others, keywords):\n"
        f"    if len(items) != {count}:\n"
        f"        raise TypeError({message!r})\n"
        f"    return ({''.join(f'items[{at}], ' for at in range(count))})"
    )


def _required(function: types.Type) -> list[str]:
    known = getattr(function, "dispatcher", None) or getattr(function, "instance_class", None)
    signature = inspect.signature(known) if known else getattr(function, "pysig", None)
    parameters = list(signature.parameters.values()) if signature else []
    if not parameters or parameters[-1].kind is inspect.Parameter.VAR_POSITIONAL:
        raise TypingError("* needs a tuple in a call of this function, so write out each argument")
    return [each.name for each in parameters if each.default is each.empty]


@reimplement()
def empty_list_of_floats() -> Any:
    return lambda: [0.0][:0]


@intrinsic(prefer_literal=True)
def as_array_of_one(typing_context: Any, number: Any, ndim: Any, dtype: Any) -> Any:
    """Make an array of one entry that stands for a number. Strides of 0 mark it as such."""
    kind = typing_context.unify_types(types.unliteral(number), dtype.instance_type)
    result = types.Array(kind, ndim.literal_value, "C")

    def emit(context: Any, builder: ir.IRBuilder, _: Any, args: Any) -> ir.Value:
        entry = context.cast(builder, args[0], number, kind)
        memory = context.nrt.allocate(builder, WORD(context.get_abi_sizeof(entry.type)))
        builder.store(entry, data := builder.bitcast(memory, entry.type.as_pointer()))
        return frame.make_array(
            context, builder, result, data, [WORD(1)] * result.ndim, [WORD(0)] * result.ndim
        )

    return result(number, ndim, dtype), emit


@reimplement()
def in_place(old: Any, symbol: Any, term: Any) -> Any:
    """Apply an operator such as `+=` to an array, which may stand for a number, or to a number."""
    sign = symbol.literal_value
    if not isinstance(old, types.Array):
        return define(f"lambda old, symbol, term: old {sign} term")
    return define(
        "def update(old, symbol, term):\n"
        "    if old.size == 1 and old.strides[0] == 0:\n"
        f"        return old {sign} term\n"
        f"    old {sign}= term\n"
        "    return old"
    )


@reimplement()
def require_same_lengths(sequences: Any) -> Any:
    """Check the arguments of `zip(..., strict=True)`."""
    lengths = " == ".join(f"len(sequences[{at}])" for at in range(len(sequences)))
    return define(
        "def check(sequences):\n"
        f"    if not {lengths} >= 0:\n"
        "        raise ValueError('the arguments of zip() have different lengths')"
    )
