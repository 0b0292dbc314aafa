"""A Numba target for probad's own code, such as the sampler, that is quicker than the CPU's.

The CPU target optimises each helper and turns it into machine code, and then does both again in
each caller. Here a helper stays as text, until the entry point is optimised with all of them.
"""

from collections.abc import Callable, Sequence
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import types
from numba.core import cgutils, codegen, compiler, dispatcher, registry, target_extension

from probad._caching import cached_property
from probad.engine.frontend.fast.contexts import FastContext, FastTypingContext, compiling
from probad.engine.frontend.fast.passes import FastCompiler
from probad.engine.toolchain.cfg import reachable

_TARGET = "probad_support"


class _SupportTarget(target_extension.CPU):
    pass


class _DeferredLibrary(codegen.JITCodeLibrary):
    def __init__(self, owner: Any, name: str) -> None:
        super().__init__(owner, name)
        self.texts: list[str] = []
        self.helpers: dict[Any, None] = {}
        self.is_entry = False

    def add_ir_module(self, module: Any) -> None:
        self.texts.append(cgutils.normalize_ir_text(str(module)))

    def add_linking_library(self, library: Any) -> None:
        if isinstance(library, _DeferredLibrary):
            self.helpers[library] = None
        else:
            super().add_linking_library(library)

    def finalize(self) -> None:
        helpers = sorted(reachable(self.helpers, lambda x: x.helpers), key=lambda x: x.name)
        module = self._final_module
        for text in self.texts:
            module.link_in(llvm.parse_assembly(text))
        exports = {each.name for each in module.functions if not each.is_declaration}
        for helper in helpers:
            self._linking_libraries += helper._linking_libraries
            for text in helper.texts:
                module.link_in(llvm.parse_assembly(text))
        for function in module.functions:
            if not function.is_declaration and function.name not in exports:
                function.linkage = "internal"
        module.data_layout = self._codegen._data_layout
        super().finalize()


class _SupportCodegen:
    """The CPU target's code generator, with other libraries."""

    def __getattr__(self, name: str) -> Any:
        return getattr(registry.cpu_target.target_context.codegen(), name)

    def create_library(self, name: str) -> _DeferredLibrary:
        return _DeferredLibrary(registry.cpu_target.target_context.codegen(), name)


class _SupportContext(FastContext):
    def init(self) -> None:
        self.is32bit, self._internal_codegen = False, _SupportCodegen()

    def create_cpython_wrapper(self, library: Any, *args: Any, **kwargs: Any) -> None:
        library.is_entry = True
        super().create_cpython_wrapper(library, *args, **kwargs)

    def get_executable(self, library: Any, *args: Any) -> Any:
        return super().get_executable(library, *args) if library.is_entry else object()


class _SupportDescriptor(registry.CPUTarget):
    @cached_property
    def _toplevel_target_context(self) -> _SupportContext:
        return _SupportContext(self.typing_context, _TARGET)

    @cached_property
    def _toplevel_typing_context(self) -> FastTypingContext:
        return FastTypingContext()


class _SupportDispatcher(dispatcher.Dispatcher):
    targetdescr = _SupportDescriptor(_TARGET)

    def add_overload(self, result: compiler.CompileResult) -> None:
        self.overloads[tuple(result.signature.args)] = result  # Python never calls it


target_extension.target_registry[_TARGET] = _SupportTarget
target_extension.dispatcher_registry[_SupportTarget] = _SupportDispatcher
target_extension.jit_registry[_SupportTarget] = lambda **options: numba.jit(
    **options | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True},
    _target=_TARGET,
    pipeline_class=FastCompiler,
)


def compile_entry(
    function: Callable[..., Any], argument_types: Sequence[types.Type], **options: Any
) -> compiler.CompileResult:
    """Compile a function that Python or C can call, as `numba.njit` would with these options."""
    with compiling(_TARGET):
        entry = _SupportDispatcher(function, {}, {"nopython": True, **options}, FastCompiler)
        entry.compile(tuple(argument_types))
    (result,) = entry.overloads.values()
    return result
