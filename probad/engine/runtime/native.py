"""The loading and calling of machine code in this process."""

import ctypes
import functools
import os
from collections.abc import Callable
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from probad._numba import global_compiler_lock
from probad.engine.runtime.interrupts import should_stop
from probad.engine.runtime.resources import memory_size
from probad.engine.toolchain.llvm_tools import run_passes
from probad.engine.toolchain.targets.machine import ENTRY, Processor, host


class MachineCode:
    """An entry point `void entry(frame, x, y, plan)`, loaded for as long as this object lives."""

    def __init__(self, object_code: bytes) -> None:
        with global_compiler_lock:  # it guards LLVM's global state, and the runtime's creation
            self.runtime = _runtime()
            self._engine = _new_engine("")
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
            self._engine.finalize_object()
            self.address: int = self._engine.get_function_address(ENTRY)


class Runtime:
    """The loaded functions of arena.ll."""

    def __init__(self) -> None:
        self._engine = _new_engine(Path(__file__).with_name("arena.ll").read_text())
        self._engine.finalize_object()
        address = self._engine.get_function_address
        memory = "block", "malloc", "calloc", "realloc", "mark", "release", "collect"
        for name in (*memory, "raise", "poll", "operate"):
            llvm.add_symbol(f"probad_{name}", address(f"probad_{name}"))
        # A kernel's own code needs another name, since `malloc` is renamed to the first one.
        llvm.add_symbol("probad_reserve", address("probad_malloc"))
        # An arena may take half of memory. Beyond that the system would overcommit, and kill the
        # process when it used the pages.
        kinds = ctypes.c_int, ctypes.c_int64, ctypes.py_object, ctypes.py_object
        start = ctypes.CFUNCTYPE(*kinds)(address("probad_start"))
        self._borrowed = should_stop, CancelledError
        if error := start(memory_size() // 2, *self._borrowed):
            raise OSError(error, os.strerror(error))
        self.call_address = address("probad_call")
        self._method = self._engine.get_global_value_address("probad_method")
        self.limit_address = self._engine.get_global_value_address("probad_limit")
        self._engine.detach()  # never unloaded: other threads may be inside it at exit

    def builtin(self, entry: int) -> Callable[[bytes, Any, Any, Any], int]:
        """Return `run(frame, x, y, plan)`, which releases the GIL and returns a status.

        If it is interrupted, it raises instead.
        """
        kinds = ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
        new = ctypes.PYFUNCTYPE(*kinds)(("PyCFunction_NewEx", ctypes.pythonapi))
        return new(self._method, entry, None)


_runtime = functools.cache(Runtime)


def _new_engine(source: str) -> llvm.ExecutionEngine:
    module = llvm.parse_assembly(source)
    # The runtime is plain integer code, and a generic processor is quicker to set up.
    generic = Processor(host().triple, "", "")
    if source:  # llvmlite leaks memory each time that it runs passes
        run_passes(module, generic, "always_inliner")
    return llvm.create_mcjit_compiler(module, generic.target_machine())
