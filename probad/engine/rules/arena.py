"""The arena's memory by address, for code that is never differentiated."""

from typing import Any

from llvmlite import ir
from numba import types

from probad.engine import symbols
from probad.engine.codegen.builtins import Builtin, Types, Values
from probad.engine.symbols import BYTES, VOID, WORD


class _RuntimeFunction(Builtin):
    """A function of the runtime, with integers in place of its pointers."""

    def __init__(self, symbol: str, result: ir.Type, *arguments: ir.Type) -> None:
        self._symbol, self._result, self._arguments = symbol, result, arguments

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        return types.none if self._result == VOID else types.int64

    def emit(self, context: Any, builder: ir.IRBuilder, given: Types, args: Values) -> Any:
        words = [
            context.cast(builder, *each, types.int64) for each in zip(args, given, strict=True)
        ]
        pairs = zip(words, self._arguments, strict=True)
        values = [builder.inttoptr(x, kind) if kind == BYTES else x for x, kind in pairs]
        result = symbols.call(builder, self._symbol, self._result, values)
        return None if self._result == VOID else builder.ptrtoint(result, WORD)


calloc = _RuntimeFunction("calloc", BYTES, WORD, WORD)
newest_block = _RuntimeFunction("probad_block", BYTES)
mark = _RuntimeFunction("probad_mark", BYTES)
release = _RuntimeFunction("probad_release", VOID, BYTES)
