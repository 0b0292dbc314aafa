"""The IR of one kernel, and the interface of the recipes that build it."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from llvmlite import ir
from numba import types

from probad.engine import symbols
from probad.engine.codegen import rules
from probad.engine.codegen.callee import Callee
from probad.engine.codegen.sweeps import Depth
from probad.engine.frontend import target
from probad.engine.frontend.fast.contexts import compiling
from probad.engine.frontend.overloads import EXTERNALS, TARGET
from probad.engine.symbols import VOID, WORDS
from probad.engine.toolchain import custom_rules
from probad.engine.toolchain.enzyme import UNREVERSED
from probad.engine.toolchain.optimize.loop_fission import STAGES, ArgumentRole
from probad.engine.toolchain.targets.machine import ENTRY

SETTING = "probad.setting."  # the prefix of a function that returns a fact about the whole program
MOST_INLINE = 2000  # multiplications in linear algebra, beyond which BLAS is quicker than loops


class Recipe(Protocol):
    """A description of the code around a function. It is hashable, and its repr is a cache key."""

    def build(self, program: "Program", function: Any) -> None: ...


class Program:
    """The two modules of a kernel: `module`, which Enzyme differentiates, and `entry_module`.

    Enzyme never sees the entry point, so the loops there stay as they were built.
    """

    def __init__(self, context: Any, for_gpu: bool) -> None:
        self.context, self.is_for_gpu = context, for_gpu
        self.library = context.codegen().create_library("program")
        self.module: ir.Module = context.create_module("differentiated")
        self.exports: list[str] = []
        self.staged: tuple[str, list[str]] | None = None  # an export, with its arguments' roles
        self.result_type: types.Type | None = None  # kept with the machine code, if set
        self.uses_libm = False  # if set, every primitive must be a function of the C library
        self.entry_module: ir.Module = context.create_module("entry")
        if not for_gpu:  # its arguments: a frame, and the ndarray objects x, y and plan
            self.entry = self.start_entry([WORDS] * 4)

    def start_entry(self, arguments: Sequence[ir.Type]) -> ir.IRBuilder:
        """Begin the entry point. A recipe for a GPU calls this with its own arguments."""
        entry = ir.Function(self.entry_module, ir.FunctionType(VOID, arguments), ENTRY)
        entry.calling_convention = "ptx_kernel" if self.is_for_gpu else ""
        return ir.IRBuilder(entry.append_basic_block("entry"))

    def callee(self, function: Any, argument_types: Sequence[types.Type], **options: Any) -> Callee:
        return Callee(self.context.typing_context, function, argument_types, **options)

    def define(self, symbol: str, function: Any, signature: Any) -> ir.Function:
        """Add a C function of scalars and pointers to `module`."""
        context, callee = self.context, self.callee(function, signature.args)
        result, *arguments = map(context.get_value_type, (signature.return_type, *signature.args))
        declared = symbols.declare(self.module, symbol, result, arguments)
        builder = ir.IRBuilder(declared.append_basic_block())
        value = callee.call(context, builder, builder.function.args)
        builder.ret(context.cast(builder, value, callee.result_type, signature.return_type))
        return builder.function

    def export(self, function: ir.Function) -> ir.Function:
        """Make a function of `module` callable from the entry point."""
        function.linkage = ""
        self.exports.append(function.name)
        result, arguments = function.function_type.return_type, function.function_type.args
        return symbols.declare(self.entry_module, function.name, result, arguments)

    def export_in_stages(
        self, function: ir.Function, roles: Sequence[ArgumentRole]
    ) -> list[ir.Function]:
        """Export a function as the three stages of loop fission. Each takes a buffer first."""
        arguments = [WORDS, *self.export(function).function_type.args]
        self.staged = function.name, [role.value for role in roles]
        names = (f"{function.name}.{stage}" for stage in STAGES)
        return [symbols.declare(self.entry_module, name, VOID, arguments) for name in names]

    def finish(self, *, strong_zero: bool = False) -> tuple[list[str], Depth]:
        """Return the modules for Enzyme, with derivative rules to the order that they need."""
        for symbol in sorted(self.library.called() & EXTERNALS.keys()):
            self.define(symbol, *EXTERNALS[symbol])
        self.library.add_ir_module(self.module)
        called = self.library.called()
        depth = Depth.of(called)
        modules = [text for library in self.library.closure() for text in library.modules]
        if any(symbol.startswith(custom_rules.PREFIX) for symbol in called):
            modules += custom_rules.expansions(
                modules, depth.order, custom_rules.ON_TANGENTS in called
            )
        settings = {
            "order": self._order_of_rules(),
            "reversals": depth.reversals,
            "gpu": self.is_for_gpu,
        }
        settings["most_inline"] = sys.maxsize if self.is_for_gpu else MOST_INLINE
        modules += [
            custom_rules.constant_function(SETTING + name, int(value))
            for name, value in settings.items()
            if SETTING + name in called
        ]
        return [*modules, rules.rules_module(called, depth.order, strong_zero)], depth

    def _order_of_rules(self) -> int:
        """Return how many sweeps may differentiate code that asks, which inactive code hides."""
        hidden = [
            x for x in self.library.closure() if not (x.is_active or x.name.startswith(UNREVERSED))
        ]
        active = [library.called(only_active=True) for library in (self.library, *hidden)]
        return max(
            (Depth.of(called).order for called in active if SETTING + "order" in called), default=0
        )


@contextlib.contextmanager
def new_program(*, for_gpu: bool = False) -> Iterator[Program]:
    """Yield an empty program, with Numba's compiler locked and set to probad's target."""
    with compiling(TARGET):
        import probad.engine.language  # noqa: F401 - slow, and needed only to compile

        context = target.refreshed_context()
        program = Program(context, for_gpu)
        with context.push_code_library(program.library):
            yield program
