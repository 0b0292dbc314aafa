"""Numba's typing and target contexts, with memos of what they would work out again and again."""

import contextlib
import functools
import gc
import importlib
import operator
from collections.abc import Iterator
from typing import Any, ClassVar

from numba import types
from numba.core import base, compiler, cpu, registry, target_extension, targetconfig, typing
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from probad.engine.frontend.fast.indexing import entry_lowering
from probad.engine.frontend.fast.passes import FastCompiler

_PLAIN_TYPES = types.Number, types.Boolean, types.Array
_PLAIN_MODULES = "builtins", "_operator", "math", "numpy"
_MOST_LASTING_CALLS = 4096
_OPERATORS = {each for each in vars(operator).values() if callable(each)}

# The resolved calls. The first has only Python's and NumPy's functions of plain types. The second
# could keep a user's function alive or miss a change to it, so it ends with each compilation.
_lasting_calls: dict[Any, tuple[Any, ...]] = {}
_passing_calls: dict[Any, tuple[Any, ...]] = {}


@functools.cache
def _import_array_math() -> None:
    """Import Numba's array math without its probe for BLAS, which costs a fifth of a first fit."""
    linalg: Any = importlib.import_module("numba.np.linalg")
    ensure_blas, linalg.ensure_blas = linalg.ensure_blas, lambda: None
    try:
        importlib.import_module("numba.np.arraymath")
    finally:
        linalg.ensure_blas = ensure_blas


def start_runtime() -> None:
    """Build Numba's runtime, which belongs to the first target to need it. That must be the CPU."""
    if not rtsys._init:
        with target_extension.target_override("cpu"):
            rtsys.initialize(registry.cpu_target.target_context)


@contextlib.contextmanager
def compiling(target: str) -> Iterator[None]:
    """Lock Numba's compiler, set its target, and pause the garbage collector to save time."""
    with global_compiler_lock, target_extension.target_override(target):
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            _import_array_math()
            start_runtime()
            yield
        finally:
            _passing_calls.clear()
            if len(_lasting_calls) > _MOST_LASTING_CALLS:
                _lasting_calls.clear()
            if was_enabled:
                gc.enable()
                gc.collect(1)  # or the survivors would be traversed in each young generation


class _Refreshing:
    """A context that looks at its registries only when they have grown."""

    _registries: dict[Any, Any]

    def install_registry(self, registry: Any) -> None:
        sizes = vars(self).setdefault("_sizes", {})
        size = sum(len(each) for each in vars(registry).values() if type(each) is list)
        if sizes.get(registry) != size:
            sizes[registry] = size
            super().install_registry(registry)  # type: ignore[misc]

    def load_additional_registries(self) -> None:
        if not vars(self).get("_has_imported"):
            super().load_additional_registries()  # type: ignore[misc]
            self._has_imported = True
        for each in list(self._registries):
            self.install_registry(each)


class FastTypingContext(_Refreshing, typing.Context):
    def resolve_value_type(self, value: Any) -> types.Type:
        is_operator = type(value) is type(operator.add) and value in _OPERATORS
        return (is_operator and self._lookup_global(value)) or super().resolve_value_type(value)

    def _resolve_user_function_type(self, function: Any, args: Any, kws: Any, *more: Any) -> Any:
        if isinstance(function, types.Function | types.Dispatcher):
            return self.call_type(function, args, kws)
        return super()._resolve_user_function_type(function, args, kws, *more)

    def call_type(self, function: types.Callable, args: Any, kws: Any) -> Any:
        """Return the signature of a call, as `function.get_call_type` does."""
        flags = targetconfig.ConfigStack.top_or_none()
        key = self, id(function), tuple(args), tuple(dict(kws).items()), flags and flags.nrt
        if known := _lasting_calls.get(key) or _passing_calls.get(key):
            signature, implementation, _ = known
            if implementation is not None:  # all targets record their choice in the one type
                function._impl_keys[signature.args] = implementation
            return signature
        signature = function.get_call_type(self, args, kws)
        if signature is None:
            return None
        if isinstance(function, types.Dispatcher):
            _passing_calls[key] = signature, None, function
        elif isinstance(function, types.Function) and not _is_inlined(function, signature):
            is_plain = getattr(function.typing_key, "__module__", "") in _PLAIN_MODULES
            is_plain &= not kws and all(isinstance(each, _PLAIN_TYPES) for each in args)
            calls = _lasting_calls if is_plain else _passing_calls
            calls[key] = signature, function.get_impl_key(signature), function
        return signature


def _is_inlined(function: types.Function, signature: Any) -> bool:
    """Detect an overload that leaves its IR with its template, where another target may too."""
    return any(signature.args in getattr(x, "_inline_overloads", ()) for x in function.templates)


class FastContext(_Refreshing, cpu.CPUContext):
    _abi_sizes: ClassVar[dict[str, int]] = {}

    @property
    def counts_references(self) -> bool:
        return self.enable_nrt

    def get_function(self, function: Any, signature: Any, _firstcall: bool = True) -> Any:
        if function == "__array__" and type(signature.args[0]) is types.Array:
            raise NotImplementedError  # Numba asks at each use of an array, and searches twice
        lowering = super().get_function(function, signature, _firstcall)
        return entry_lowering(self, lowering, signature.as_function()) or lowering

    def get_abi_sizeof(self, typ: Any) -> int:
        if (name := str(typ)) not in self._abi_sizes:
            self._abi_sizes[name] = super().get_abi_sizeof(typ)
        return self._abi_sizes[name]

    def _compile_subroutine_no_cache(
        self, builder: Any, impl: Any, sig: Any, locals: Any = None, flags: Any = None
    ) -> Any:
        if flags is None:
            flags, outer = compiler.Flags(), targetconfig.ConfigStack.top_or_none()
            flags.nrt = bool(outer and outer.nrt)
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        library = self.codegen().create_library(impl.__name__)
        settings = library, sig.args, sig.return_type, flags, locals or {}
        result = FastCompiler(self.typing_context, self, *settings).compile_extra(impl)
        self.active_code_library.add_linking_library(result.library)
        return result


def _takes_loc(function: Any, inspect: Any = base._has_loc) -> bool:
    """Tell whether a lowering takes a location, which Numba asks `inspect` at each use."""
    if type(function) is not type(_takes_loc) or "__wrapped__" in vars(function):
        return inspect(function)
    code = function.__code__
    return "loc" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


base._has_loc = _takes_loc
