"""A digest of everything that a function's machine code depends on, computed without compiling."""

import dataclasses
import dis
import enum
import functools
import hashlib
import operator
import sys
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from probad._numba import DUFunc, builtin_registry
from probad.engine.frontend.overloads import substitute_for
from probad.engine.lru import LRUCache
from probad.engine.source import Line, is_user_file
from probad.errors import ProbadError

_UNSET = object()
_CACHED = type(functools.cache(len))
_LITERALS = (type(None), bool, int, float, complex, str, bytes, slice, range, np.generic, np.dtype)


class Fingerprint:
    """A hash of bytecode, defaults, closures, globals and module attributes, callees included."""

    def __init__(self, function: object) -> None:
        self.functions: list[FunctionType] = []  # those that the user wrote
        # False if something is identified only by its address, which another process may reuse.
        self.outlives_process = True
        self.is_recursive = False  # whether the function reaches itself
        self.snapshot: Any = None  # the copy that `engine.snapshot` has made of the function
        self._hash, self._is_in_rule = hashlib.sha256(), False
        self._seen: dict[int, tuple[int, object]] = {}
        self._entries: list[tuple[dict[str, Any], str, object]] = []
        self._attributes: list[tuple[object, str, object]] = []
        self._arrays: list[tuple[np.ndarray, tuple[int, ...], bytes]] = []
        self._containers: list[tuple[Any, list[object]]] = []
        self._modules: list[ModuleType] = []
        self.attribute_names: set[str] = set()
        self.library_names: set[str] = set()
        self._add(function)
        self._add_module_attributes()
        self.digest = self._hash.hexdigest()

    @property
    def line(self) -> Line | None:
        """The first line of the outermost function that the user wrote."""
        return Line.of(self.functions[0]) if self.functions else None

    def mentions(self, name: str) -> bool:
        """Return whether the code may use the library's function of this name."""
        return name in self.attribute_names or name in self.library_names

    def is_current(self) -> bool:
        """Return whether nothing has changed. It must be fast, since every call runs it."""
        for namespace, name, value in self._entries:
            if namespace.get(name, _UNSET) is not value:
                return False
        for owner, name, value in self._attributes:
            if getattr(owner, name) is not value:
                return False
        for array, shape, content in self._arrays:
            if array.shape != shape or array.tobytes() != content:
                return False
        for container, held in self._containers:
            now = _held_by(container)
            if len(now) != len(held) or not all(map(operator.is_, now, held)):
                return False
        return True

    def require_current(self) -> None:
        """Raise if something has changed that a snapshot of the function shares with it."""
        if not self.is_current():
            raise ProbadError(
                "A helper made with Numba's @vectorize or @overload, or something that it uses, "
                "has changed since the model was bound to its data. Run the model again."
            )

    def _write(self, *parts: object) -> None:
        self._hash.update(repr(parts).encode())

    def _add(self, value: Any) -> None:
        if isinstance(value, _LITERALS) or value is Ellipsis or value is _UNSET:
            self._write(type(value), None if value is _UNSET else _exact_repr(value))
        elif isinstance(value, tuple):
            self._write(type(value).__name__, getattr(value, "_fields", None), len(value))
            for item in value:
                self._add(item)
        elif id(value) in self._seen:
            self._write("again", self._seen[id(value)][0])
            self.is_recursive |= self._seen[id(value)][0] == 0 and not self._is_in_rule
        else:
            self._seen[id(value)] = len(self._seen), value
            self._add_object(value)

    def _add_object(self, value: Any) -> None:
        if isinstance(value, FunctionType):
            self._add_function(value)
        elif isinstance(value, CodeType):
            self._add_code(value)
        elif isinstance(value, ModuleType):
            self._write("module", value.__name__)
            if is_user_module(value):
                self._modules.append(value)
        elif isinstance(value, np.ndarray):
            content = value.tobytes()
            self._write(value.dtype, value.shape, value.flags.c_contiguous, value.flags.fnc)
            self._hash.update(content)
            self._arrays.append((value, value.shape, content))
        elif type(value) in (list, dict):
            self._containers.append((value, held := _held_by(value)))
            self._add((type(value).__name__, *held))
        elif is_record(value):
            self._add(vars(value))
        elif inner := wrapped_function(value):
            self._write(type(value).__name__, getattr(value, "otypes", None))
            self._add(inner)
        elif is_jitted(value):
            declared = None if value._can_compile else value.nopython_signatures
            self._write(declared, value.locals)
            self._add_function(value.py_func, is_compiled=True)
        elif isinstance(value, DUFunc):
            self._add_by_address(value)
            self._add_function(value._dispatcher.py_func, is_compiled=True)
        elif hasattr(type(value), "__probad_source__"):
            self._write(type(value))
            self._add(value.__probad_source__())
            if "__probad_rule__" in getattr(value, "__dict__", ()):
                self._add_rule(value)
        elif isinstance(value, frozenset):
            self._write(sorted(map(repr, value)))
        elif isinstance(value, enum.Enum):
            self._add((type(value), value.name))
        elif isinstance(value, enum.EnumMeta):
            members: Any = value.__members__
            self._add(tuple((name, member.value) for name, member in members.items()))
        elif isinstance(value, type) and hasattr(value, "_fields"):
            self._add((value.__name__, value._fields, value.__new__.__defaults__))
        elif isinstance(value, numba.types.Type | np.ufunc):
            self._write(value)
        elif _belongs_to_library(value):
            self._write(value.__module__, value.__qualname__)
        elif (substitute := substitute_for(value)) is not value:
            self._add((substitute, *_arrays_in(getattr(value, "__self__", value))))
        else:
            self._add_by_address(value)

    def _add_rule(self, owner: object) -> None:
        """Add a derivative rule, which may call its own function without any recursion."""
        before, self._is_in_rule = self._is_in_rule, True
        self._add_attribute(owner, "__probad_rule__")
        self._is_in_rule = before

    def _add_by_address(self, value: object) -> None:
        self._write("address", id(value))
        self.outlives_process = False

    def _add_function(self, function: FunctionType, is_compiled: bool = False) -> None:
        self._write(function.__module__, function.__qualname__)
        if is_user_file(function.__code__.co_filename):
            self.functions.append(function)
            if not is_compiled and has_overload(function):
                self._add_by_address(function)  # its @overload is compiled, not its body
            self._add_attribute(function, "__code__")
            self._add_attribute(function, "__defaults__")
            self._add(tuple((function.__kwdefaults__ or {}).items()))
            for name in global_names(function.__code__):
                self._add_entry(function.__globals__, name)
        else:  # library code is covered by its version, but closures are made at run time
            self._write(function.__code__.co_qualname, function.__code__.co_firstlineno)
            self.library_names.add(function.__name__)
            self._add(function.__defaults__)
        for cell in function.__closure__ or ():
            try:
                self._add_attribute(cell, "cell_contents")
            except ValueError:
                self._write("empty cell")

    def _add_code(self, code: CodeType) -> None:
        offsets = [
            (start, line and line - code.co_firstlineno) for start, _, line in code.co_lines()
        ]
        self._write(code.co_code, code.co_names, code.co_varnames, code.co_freevars, offsets)
        self._write(code.co_argcount, code.co_kwonlyargcount, code.co_flags, code.co_exceptiontable)
        self.attribute_names.update(code.co_names)
        self._add(code.co_consts)

    def _add_entry(self, namespace: dict[str, Any], name: str) -> None:
        value = namespace.get(name, _UNSET)
        self._entries.append((namespace, name, value))
        self._add((name, value))

    def _add_attribute(self, owner: object, name: str) -> None:
        value = getattr(owner, name)
        self._attributes.append((owner, name, value))
        self._add(value)

    def _add_module_attributes(self) -> None:
        """Add each module attribute that any of the code names, since a module can be an alias."""
        done: set[tuple[int, str]] = set()
        while pending := [
            (index, name)
            for index, module in enumerate(self._modules)
            for name in sorted(self.attribute_names & vars(module).keys())
            if (index, name) not in done
        ]:
            done.update(pending)
            for index, name in pending:
                self._add_entry(vars(self._modules[index]), name)


def is_record(value: object) -> bool:
    """Detect an object of the user's that only holds values: a namespace or a dataclass."""
    if type(value) is SimpleNamespace:
        return not hasattr(value, "_numba_type_")
    is_dataclass = dataclasses.is_dataclass(type(value)) and hasattr(value, "__dict__")
    module = sys.modules.get(type(value).__module__)
    return is_dataclass and not callable(value) and (module is None or is_user_module(module))


def wrapped_function(value: Any) -> Any:
    """Return the function within `np.vectorize` or `functools.lru_cache`, or else None."""
    if type(value) is np.vectorize:
        return None if value.signature or value.excluded else value.pyfunc
    return value.__wrapped__ if type(value) is _CACHED else None


def _held_by(container: list[object] | dict[object, object]) -> list[object]:
    return [*container, *container.values()] if isinstance(container, dict) else container.copy()


def has_overload(function: FunctionType) -> bool:
    """Return whether Numba has other code for a function. `register_jitable` does not count."""
    overloads = [
        getattr(template, "_overload_func", None)
        for known, typ in builtin_registry.globals
        if known is function
        for template in getattr(typ, "templates", [None])
    ]
    names = [getattr(overload, "__qualname__", "") for overload in overloads]
    return not all(name.startswith("register_jitable.") for name in names)


def _arrays_in(value: object) -> list[np.ndarray]:
    """Return the arrays that a frozen distribution of SciPy's shares with its caller."""
    held = getattr(value, "__dict__", {})
    items = (*held.values(), *held.get("args", ()), *held.get("kwds", {}).values())
    return [item for item in items if isinstance(item, np.ndarray)]


def _exact_repr(value: object) -> object:
    return (value.dtype, value.tobytes()) if isinstance(value, np.generic) else repr(value)


def is_user_module(module: ModuleType) -> bool:
    is_builtin = module.__name__ in sys.builtin_module_names
    return not is_builtin and is_user_file(getattr(module, "__file__", None) or "")


def _belongs_to_library(value: object) -> bool:
    """Return whether a class or built-in function is identified by its name and a version."""
    module = sys.modules.get(getattr(value, "__module__", None) or "")
    is_named = isinstance(value, type | BuiltinFunctionType | type(np.sum))
    return is_named and module is not None and not is_user_module(module)


@functools.lru_cache(maxsize=1024)
def global_names(code: CodeType) -> list[str]:
    """Return the global names that some code reads, in its inner functions too."""
    own = {op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL"}
    inner = [global_names(each) for each in code.co_consts if isinstance(each, CodeType)]
    return sorted(own.union(*inner))


# A fingerprint keeps its function alive, so the id is not reused while it is here.
_fingerprints: LRUCache[int, Fingerprint] = LRUCache(256)


def fingerprint(function: object) -> Fingerprint:
    return _fingerprints.get(id(function), lambda: Fingerprint(function), Fingerprint.is_current)
