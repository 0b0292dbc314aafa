"""A Numba code library that keeps IR as it was lowered, and never optimises or runs it.

Large global arrays are kept out of the IR text until the last link, since every step of compiling
prints and parses that text, and most have no use for the bytes.
"""

import hashlib
from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, codegen

from probad.engine.frontend import rewrite
from probad.engine.source import Line, UnsupportedError
from probad.engine.toolchain.targets.machine import host

_ALIGNMENT = 16


class Library(codegen.CodeLibrary):
    def __init__(self, owner: "Codegen", name: str) -> None:
        super().__init__(owner, name)
        self.is_active = True  # whether the sweeps of its callers differentiate it
        self.modules: list[str] = []
        self.defined: set[str] = set()
        self.declared: set[str] = set()
        self._constants: dict[str, bytes] = {}  # large arrays, which the modules only declare
        # For a user's function, the line of its first call to each symbol.
        self.call_lines: dict[str, Line] = {}
        self._dependencies: dict[Library, None] = {}

    def add_ir_module(self, module: ir.Module) -> None:
        rewrite.prepare(module)
        for function in module.functions:
            (self.declared if function.is_declaration else self.defined).add(function.name)
        self.modules.append(str(module))

    def add_linking_library(self, library: codegen.CodeLibrary) -> None:
        if not isinstance(library, Library):
            raise UnsupportedError(
                "a call to code that Numba has already turned into machine code",
                "Call a plain or @njit function instead.",
            )
        self._dependencies[library] = None

    def closure(self, *, only_active: bool = False) -> list["Library"]:
        """List this library and all that it links to, callees first."""
        seen: set[Library] = set()

        def visit(library: Library) -> Iterator[Library]:
            if library not in seen and (library.is_active or library is self or not only_active):
                seen.add(library)
                for dependency in library._dependencies:
                    yield from visit(dependency)
                yield library

        return list(visit(self))

    def called(self, *, only_active: bool = False) -> set[str]:
        """Return every symbol that is called from outside the module that defines it."""
        return {x for library in self.closure(only_active=only_active) for x in library.declared}

    def declare_constant(self, module: ir.Module, content: bytes) -> ir.GlobalVariable:
        """Declare read-only bytes, which `constant_modules` will define."""
        symbol = f"probad.constant.{hashlib.sha256(content).hexdigest()[:32]}"
        self._constants[symbol] = content
        if symbol not in module.globals:
            data = ir.GlobalVariable(module, ir.ArrayType(ir.IntType(8), len(content)), symbol)
            data.global_constant, data.align = True, _ALIGNMENT
        return module.globals[symbol]

    def constant_modules(self) -> list[str]:
        """Return a module for each constant that this library or a callee has declared."""
        contents = {k: v for each in self.closure() for k, v in each._constants.items()}
        template = '@{} = constant [{} x i8] c"\\{}", align {}'
        return [template.format(k, len(v), v.hex("\\"), _ALIGNMENT) for k, v in contents.items()]

    def finalize(self) -> None:
        self._finalized = True

    def get_function(self, name: str) -> Any:
        raise KeyError(f"{name} exists only as text")

    def get_llvm_str(self) -> str:
        return "\n".join(self.modules)

    def get_asm_str(self) -> str:
        return ""


class Codegen:
    """The part of Numba's code generator that lowering needs."""

    def __init__(self) -> None:
        self.target_data = host().target_machine().target_data

    def create_library(self, name: str) -> Library:
        return Library(self, name)

    def _create_empty_module(self, name: str) -> ir.Module:
        module = ir.Module(cgutils.normalize_ir_text(name))
        module.triple, module.data_layout = host().triple, str(self.target_data)
        return module
