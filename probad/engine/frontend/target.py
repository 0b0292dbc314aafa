"""The private Numba target: the CPU's typing and lowering, with its own caches and runtime."""

import functools
from collections.abc import Sequence
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import TypingError, types
from numba.core import callconv, dispatcher, registry, target_extension, typing, utils
from numba.core.compiler import Compiler

from probad._caching import cached_property
from probad.engine import frame, symbols
from probad.engine.fingerprint import fingerprint, has_overload
from probad.engine.frontend import binding, closures, integers, unsupported
from probad.engine.frontend.calling_convention import CallingConvention
from probad.engine.frontend.containers import coercion, constants, lists
from probad.engine.frontend.containers.dicts import Attributes, StaticDict
from probad.engine.frontend.fast.contexts import FastContext, FastTypingContext
from probad.engine.frontend.fast.passes import FastCompiler
from probad.engine.frontend.library import Codegen
from probad.engine.frontend.memory import Heap
from probad.engine.frontend.overloads import TARGET, ProbadTarget, substitute_for, with_hooks
from probad.engine.frontend.pipeline import UserCompiler
from probad.engine.lru import LRUCache
from probad.engine.snapshot import snapshot
from probad.engine.source import PACKAGE, Line, UnsupportedError, is_user_file

_LARGEST_GLOBAL_ARRAY = 32 << 20  # bytes
_LARGEST_ARRAY_IN_TEXT = 4096
_MOST_CACHED_SIGNATURES = 64  # of each function
_MOST_NESTED_CALLS = 12  # of one function, each with other types


class Context(FastContext):
    enable_nrt, counts_references = True, False
    allow_dynamic_globals = False  # addresses would be stale in the disk cache

    def init(self) -> None:
        self.is32bit = False
        self._internal_codegen = Codegen()

    @property
    def enable_boundscheck(self) -> bool:
        return True

    @property
    def call_conv(self) -> CallingConvention:
        return CallingConvention(self)

    @property
    def nrt(self) -> Heap:
        return Heap(self, enabled=True)

    def subtarget(self, **options: Any) -> "Context":
        """Ignore a function's options: always use IEEE arithmetic and bounds checks."""
        for ignored in ("fastmath", "enable_boundscheck", "enable_debuginfo"):
            options.pop(ignored, None)
        options["error_model"] = callconv.create_error_model("numpy", self)
        return super().subtarget(**options)

    def get_function(self, function: Any, signature: Any, _firstcall: bool = True) -> Any:
        if on_boxes := lists.lowering(self, function, signature):
            return on_boxes
        lowering = super().get_function(function, signature, _firstcall)
        # If this is not the first call, Numba is retrying within it, and that call adds the hooks.
        return with_hooks(self, function, signature, lowering) if _firstcall else lowering

    def build_list(self, builder: ir.IRBuilder, typ: Any, items: list[ir.Value]) -> ir.Value:
        return lists.build(self, builder, typ, items)

    def get_constant_generic(self, builder: ir.IRBuilder, typ: Any, value: Any) -> ir.Value:
        if isinstance(typ, types.List | StaticDict | Attributes):
            return constants.emit(self, builder, typ, value)
        return super().get_constant_generic(builder, typ, value)

    def cast(self, builder: ir.IRBuilder, value: ir.Value, old: Any, new: Any) -> ir.Value:
        if isinstance(old, types.List | types.BaseTuple) and isinstance(new, types.Array):
            return coercion.cast_to_array(self, builder, value, old, new)
        if isinstance(old, types.List) and isinstance(new, types.List):
            lists.require_same_items(old, new)
        converted = super().cast(builder, value, old, new)
        if not (isinstance(old, types.Float) and isinstance(new, types.Integer)):
            return converted
        # Out of range, LLVM's conversion is undefined, and so is any bounds check of its result.
        above = builder.fcmp_ordered(">", value, value.type(float(new.minval - 1)))
        below = builder.fcmp_ordered("<", value, value.type(float(new.maxval + 1)))
        return builder.select(builder.and_(above, below), converted, converted.type(new.minval))

    def call_primitive(self, builder: ir.IRBuilder, name: str, args: Sequence[ir.Value]) -> Any:
        return symbols.call(builder, f"probad.{name}", symbols.DOUBLE, args)

    def make_constant_array(self, builder: ir.IRBuilder, typ: Any, array: Any) -> ir.Value:
        if array.nbytes > _LARGEST_GLOBAL_ARRAY:
            raise UnsupportedError(
                f"a global array of {array.nbytes >> 20} MB into machine code",
                "Pass it as an argument.",
            )
        contiguous = np.array(array, order="F" if typ.layout == "F" else "C")
        # LLVM may fold the entries of an array into the code only if it is small and finite.
        is_finite = array.dtype.kind not in "fc" or np.isfinite(array).all()
        if is_finite and array.nbytes <= _LARGEST_ARRAY_IN_TEXT:
            return super().make_constant_array(builder, typ, contiguous)
        data = self.active_code_library.declare_constant(builder.module, contiguous.tobytes("A"))
        data = builder.bitcast(data, self.get_data_type(typ.dtype).as_pointer())
        shape, strides = map(symbols.WORD, contiguous.shape), map(symbols.WORD, contiguous.strides)
        return frame.make_array(self, builder, typ, data, list(shape), list(strides))

    def add_dynamic_addr(self, builder: ir.IRBuilder, *_: Any, **__: Any) -> ir.Value:
        # Numba takes the address of every helper and never uses it. Any real use is rejected
        # later, as a call to an unknown function.
        return symbols.call(builder, "python_object_address", symbols.BYTES, [], *symbols.PURE)

    def post_lowering(self, *_: Any, **__: Any) -> None:
        """Do nothing, where the CPU target links its runtime or builds wrappers for Python."""

    create_cpython_wrapper = create_cfunc_wrapper = post_lowering

    def get_executable(self, *_: Any) -> object:
        return object()  # Numba needs it only as a key


class _TypingContext(FastTypingContext):
    def resolve_value_type(self, value: Any) -> types.Type:
        """Recompile `@njit` helpers for this target, and compile plain ones like them."""
        if constants.is_container(value):
            return constants.type_of(self, value)
        value = value.template if isinstance(value, closures.Lifted) else substitute_for(value)
        if _is_decorated_helper(value) or _is_plain_helper(value):
            return dispatcher_type(value)
        try:
            return super().resolve_value_type(value)
        except ValueError:
            if isinstance(value, FunctionType) and not _is_foreign(value):
                return dispatcher_type(value)
            raise

    def resolve_function_type(self, function: Any, args: Any, kws: Any) -> Any:
        is_users = bool(self.callstack) and is_user_file(self.callstack[0].func_id.filename)
        failures = []
        for given in (
            coercion.alternatives(self, function, args, kws) if is_users else [(args, kws)]
        ):
            try:
                if signature := self._resolve_as_given(function, given[0], given[1], is_users):
                    return lists.as_new(function, signature)
            except TypingError as error:
                failures.append(error)
        if failures:
            raise failures[0]
        return None

    def _resolve_as_given(self, function: Any, args: Any, kws: Any, is_users: bool) -> Any:
        try:
            signature = super().resolve_function_type(function, args, kws)
        except (AttributeError, AssertionError, IndexError, KeyError, TypeError) as error:
            # Some of Numba's templates raise instead of returning None, as for += on a constant.
            given = ", ".join(map(str, args))
            raise TypingError(f"{function} does not take ({given})") from error
        if signature and is_users and (kind := integers.numpy_result(function, args)):
            result = signature.return_type
            if not isinstance(result, types.Array):
                return kind(kind, kind) if len(args) == 2 else signature.replace(return_type=kind)
            if function.typing_key not in utils.INPLACE_BINOPS_TO_OPERATORS.values():
                return signature.replace(return_type=result.copy(dtype=kind))
        return signature

    def resolve_module_constants(self, typ: Any, attr: str) -> types.Type | None:
        return super().resolve_module_constants(typ, attr) if hasattr(typ.pymod, attr) else None


def _is_decorated_helper(value: object) -> bool:
    """Detect an `@njit` function, or a `@cuda.jit` one, which Numba would ask the driver about."""
    return isinstance(value, dispatcher.Dispatcher) and not isinstance(value, _Dispatcher)


def _is_plain_helper(value: object) -> bool:
    """Detect a user's helper. Numba would compile it once, and miss changes to its globals."""
    return (
        isinstance(value, FunctionType)
        and is_user_file(value.__code__.co_filename)
        and not has_overload(value)
    )


def _is_foreign(function: FunctionType) -> bool:
    """Detect a function of another library, which is better reported by name than compiled."""
    filename = function.__code__.co_filename
    return not is_user_file(filename) and not Path(filename).is_relative_to(PACKAGE)


class _Descriptor(registry.CPUTarget):
    @cached_property
    def _toplevel_target_context(self) -> Context:
        return Context(self.typing_context, TARGET)

    @cached_property
    def _toplevel_typing_context(self) -> _TypingContext:
        return _TypingContext()


class _Dispatcher(dispatcher.Dispatcher):
    targetdescr = _Descriptor(TARGET)
    declared_signatures: Sequence[Any] = ()
    # Numba would take `integrate(f)` for recursion if f calls `integrate` with another function.
    is_compiling = False
    _unfinished: tuple[Any, ...] = ()  # the signatures that are being compiled

    def __init__(
        self, py_func: Any, locals: Any, targetoptions: Any, pipeline_class: type = Compiler
    ) -> None:
        pipeline_class = FastCompiler if pipeline_class is Compiler else pipeline_class
        super().__init__(py_func, locals, targetoptions, pipeline_class)

    def compile(self, sig: Any) -> Any:
        before = self._unfinished
        if sig in before or len(before) > _MOST_NESTED_CALLS:
            raise UnsupportedError(
                f"the recursion in {self.py_func.__name__}(), through a function that is passed on",
                "Call the function directly, or write a loop.",
            )
        self._unfinished = *before, sig
        try:
            return super().compile(sig)
        finally:
            self._unfinished = before

    def add_overload(self, result: Any) -> None:
        self.overloads[tuple(result.signature.args)] = result  # Python never calls it

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Apply the conversions of scalars that `@njit("f8(f8, i8)")` declares."""
        if not self.declared_signatures:
            return super().get_call_template(args, kws)
        pysig, given = self._compiler.fold_argument_types(args, kws)
        candidates = [_with_arrays_as_given(known, given) for known in self.declared_signatures]
        chosen = self.typingctx.resolve_overload(self.py_func, candidates, given, {})
        if chosen is not None:
            returns_scalar = isinstance(chosen.return_type, types.Number)
            self.compile(chosen if returns_scalar else chosen.args)
        members = {"key": self.py_func.__name__, "cases": self.nopython_signatures}
        return type("Declared", (typing.templates.ConcreteTemplate,), members), pysig, given, {}


def _with_arrays_as_given(declared: Any, given: Sequence[types.Type]) -> Any:
    """Keep only the scalar types of a signature, since no declared array type is read-only."""
    pairs = zip(declared.args, given, strict=True)
    return declared.replace(args=tuple(d if isinstance(d, types.Number) else g for d, g in pairs))


_dispatchers: LRUCache[tuple[str, Line], _Dispatcher] = LRUCache(512)


def dispatcher_type(function: Any) -> types.Dispatcher:
    """Return the type of a plain or `@njit` function, as this target compiles it."""
    line = Line.of(getattr(function, "py_func", function))
    # It is shared by all functions of this digest, so it must not follow a change to one of them.
    recompiled = _dispatchers.get(
        (fingerprint(function).digest, line), lambda: _new_dispatcher(snapshot(function))
    )
    return types.Dispatcher(recompiled)


def _new_dispatcher(function: Any) -> _Dispatcher:
    python_function = binding.without_keyword_only(getattr(function, "py_func", function))
    unsupported.check_inner_functions(python_function.__code__)
    if closures.captured_names(python_function):  # it is a snapshot, and so ours to change
        vars(python_function)["__signature__"] = closures.lifted_signature(python_function)
    options = {"nopython": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    pipeline = UserCompiler if is_user_file(python_function.__code__.co_filename) else Compiler
    recompiled = _Dispatcher(python_function, getattr(function, "locals", {}), options, pipeline)
    if not getattr(function, "_can_compile", True):
        recompiled.declared_signatures = function.nopython_signatures
    return recompiled


target_extension.dispatcher_registry[ProbadTarget] = _Dispatcher
target_extension.jit_registry[ProbadTarget] = functools.partial(numba.jit, _target=TARGET)


def refreshed_context() -> Context:
    """Return the target's context, with all the overloads that have been registered."""
    context = _Dispatcher.targetdescr.target_context
    context.typing_context.refresh()
    context.refresh()
    for selector in context._defns.values():
        # Its keys are types, and the type of a derivative keeps the user's function alive.
        if len(selector._cache) > _MOST_CACHED_SIGNATURES:
            selector._cache.clear()
    return context.subtarget()
