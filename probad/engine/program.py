"""The IR of one kernel, while a recipe builds it."""

from collections.abc import Sequence
from typing import Any, Protocol

from llvmlite import ir
from numba.core import types

from probad.engine import rules, symbols
from probad.engine.callee import Callee
from probad.engine.sweeps import Depth
from probad.engine.symbols import VOID, WORDS
from probad.engine.toolchain.machine import ENTRY


class Recipe(Protocol):
    """What to build around a function. It is hashable, and its repr says all that it does."""

    def build(self, program: "Program", function: Any) -> None: ...


class Program:
    """Two modules. Enzyme sees `module`. It never sees the entry, so its loops stay as built."""

    def __init__(self, context: Any) -> None:
        self.context = context
        self.library = context.codegen().create_library("program")
        self.module: ir.Module = context.create_module("differentiated")
        self.exports: list[str] = []
        self.entry_module: ir.Module = context.create_module("entry")
        # Its arguments: a frame, and the ndarray objects x, y and plan.
        entry = ir.Function(self.entry_module, ir.FunctionType(VOID, [WORDS] * 4), ENTRY)
        self.entry = ir.IRBuilder(entry.append_basic_block("entry"))

    def callee(self, function: Any, argument_types: Sequence[types.Type]) -> Callee:
        typing_context = self.context.typing_context
        return Callee(typing_context, typing_context.resolve_value_type(function), argument_types)

    def export(self, function: ir.Function) -> ir.Function:
        """Make a function of `module` callable from the entry."""
        function.linkage = ""
        self.exports.append(function.name)
        result, arguments = function.function_type.return_type, function.function_type.args
        return symbols.declare(self.entry_module, function.name, result, arguments)

    def finish(self) -> tuple[list[str], Depth]:
        """All that Enzyme is to see, with rules of the order that its sweeps need."""
        self.library.add_ir_module(self.module)
        libraries = self.library.closure()
        called = {symbol for library in libraries for symbol in library.declared}
        depth = Depth.of(called)
        modules = [text for library in libraries for text in library.modules]
        return [*modules, rules.rules_module(called, depth.order)], depth
