"""The interface to Enzyme, which runs inside the O3 pipeline of the enzyme-ad wheel's LLVM."""

import functools
import importlib.util
import os
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from types import ModuleType

from .ir import Function, Module

_OPTIONS = (
    "-enzyme-fast-math=0",  # its default flags would assume away inf and NaN
    "-enzyme-rematerialize=0",  # wrong gradients for an array that is rebound in a loop
    "-enzyme-loop-invariant-cache=0",  # its copies of whole arrays have no type
    "-enzyme-globals-default-inactive=1",
    "-disable-loop-idiom-memcpy",  # it makes `memmove`, which Enzyme reverses like `memcpy`
    "-disable-loop-idiom-memset",  # for macOS it makes `memset.pattern`, which Enzyme ignores
    "-enable-dfa-jump-thread=false",  # it copies parts of a loop, and so gives it a second entry
    # One `malloc` merged from two branches would hold floats in one and pointers in the other.
    "-simplifycfg-hoist-common=false",
    "-simplifycfg-sink-common=false",
    # No speculation: a NaN from outside the branch that guards it would reach the derivative.
    "-phi-node-folding-threshold=0",
    "-two-entry-phi-node-folding-threshold=0",
    "-speculate-one-expensive-inst=false",
)
_UNSWITCH_THRESHOLD = 50  # LLVM's default

# Tests set this variable to make Enzyme's LLVM optimise as it would on another platform.
TRIPLE_VARIABLE = "_PROBAD_ENZYME_TRIPLE"
_TARGET = ("-triple", os.environ[TRIPLE_VARIABLE]) if os.environ.get(TRIPLE_VARIABLE) else ()

# Without the second, Enzyme may need the body, to find allocations that the reverse sweep uses.
INACTIVE = '"enzyme_inactive" "enzyme_no_escaping_allocation"'

# The prefixes of functions that are inactive for every sweep, and until after the reverse one.
CONSTANT_CALL, UNREVERSED = "probad.constant_call.", "probad.unreversed."

# Anything else on standard error counts as failure.
_HARMLESS = ("caching call:", "warning: Linking two modules of different")

# The extension compiles a little C++ around the IR. With these it needs no system headers.
_SIZE_TYPE = "namespace std { using size_t = decltype(sizeof 0); }"
_HEADERS = {
    "cstdint": _SIZE_TYPE,
    "stdint.h": _SIZE_TYPE,
    "tuple": "namespace std { template <class... T> constexpr int make_tuple(T...) { return 0; } }",
}

_SQUARE = """
declare double @__enzyme_autodiff(...)
define double @square(double %x) {
  %y = fmul double %x, %x
  ret double %y
}
define double @derivative(double %x) {
  %d = call double (...) @__enzyme_autodiff(ptr @square, double %x)
  ret double %d
}
"""


class EnzymeError(Exception):
    """Enzyme reported a problem. Any code that it also returned must not be used."""


def extension_path() -> Path:
    """Return the file of the extension module that holds Enzyme and its LLVM."""
    package = importlib.util.find_spec("enzyme_ad")
    if package is None or not package.submodule_search_locations:
        raise ImportError("probad needs the enzyme-ad package")
    return Path(package.submodule_search_locations[0], "jax", "enzyme_call.so")


@functools.cache
def _extension() -> ModuleType:
    """Load the extension from its file, since importing its package would import JAX."""
    spec = importlib.util.spec_from_file_location("enzyme_call", extension_path())
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def check_options() -> None:
    """Check that options reach Enzyme, by their effect on a small derivative."""
    if " fast " in str(run(Module(_SQUARE), ["derivative"])):
        raise EnzymeError("Enzyme ignored its options")


def differentiated(module: Module, mode: str) -> list[Function]:
    """List the functions that are to be differentiated in "forward" or "reverse" mode."""
    names = {call.operands[0].value.strip('@"') for call in module.calls(f"probad.{mode}.")}
    return [function for function in module.functions if function.name in names]


def declare_inactive(module: Module, names: Collection[str]) -> None:
    """Replace functions by inactive declarations, to find out which of them Enzyme fails on."""
    for function in module.functions:
        if function.name in names:
            parameters = ", ".join(parameter.text for parameter in function.parameters)
            signature = f'{function.return_type} @"{function.name}"({parameters})'
            module.replace(function.name, f"declare {signature} nofree {INACTIVE}")


def reveal_to_forward_sweeps(module: Module) -> None:
    """Make the functions active that only a reverse sweep was to take for constant."""
    for function in module.functions:
        if function.name.startswith(UNREVERSED):
            function.drop_attributes()
            function.add_attribute("alwaysinline noimplicitfloat")


def allow_inlining_constants(module: Module) -> None:
    """Let LLVM inline the functions that had to stay apart for Enzyme to see them as inactive."""
    for function in module.functions:
        if function.name.startswith(CONSTANT_CALL):
            function.drop_attributes()
            function.header = function.header.replace(" noinline", "")


def run(module: Module, exports: Sequence[str], *, may_unswitch: bool = True) -> Module:
    """Optimise a module and expand its `__enzyme_*` calls. Only `exports` are kept."""
    # The extension internalises all but its own entry point, so the exports must escape from there.
    escapes = "".join(f"  call void @keep(ptr @{name})\n" for name in exports)
    root = f"define void @root(ptr, ptr, ptr, ptr, ptr, ptr) {{\n{escapes}  ret void\n}}\n"
    # Always given, since an option keeps its value for the life of the process.
    unswitching = f"-unswitch-threshold={_UNSWITCH_THRESHOLD * may_unswitch}"
    result = Module(_compile(f"{module}\ndeclare void @keep(ptr)\n{root}", unswitching))
    result.erase("entry")
    result.erase("keep")
    for function in result.functions:
        if function.name in exports:
            function.header = function.header.replace("define internal ", "define ", 1)
    return result


def _compile(source: str, option: str) -> str:
    """Run the extension on IR whose entry point is `root`, with one more LLVM option."""
    extension = _extension()
    with tempfile.TemporaryDirectory(prefix="probad-") as name:
        folder = Path(name)
        for header, text in _HEADERS.items():
            (folder / header).write_text(text)
        # -mllvm is ignored, but this option's value is parsed as LLVM's own command line.
        (folder / "options").write_text(" ".join(["0", *_OPTIONS, option]))
        options = "-mlimit-float-precision", f"@{folder / 'options'}"
        argv = ("-nostdsysteminc", "-nobuiltininc", f"-I{folder}", *options, *_TARGET)
        shapes, output = [("double", [1])], folder / "output.ll"
        log_start = os.lseek(2, 0, os.SEEK_END)  # the parent made standard error a file
        language = extension.Language.LLVM
        extension.compile_to_llvm(
            str(output), source, "root", shapes, shapes, argv, language, False, ""
        )
        log = os.pread(2, os.lseek(2, 0, os.SEEK_END) - log_start, log_start)
        lines = map(str.strip, log.decode(errors="replace").splitlines())
        if errors := [line for line in lines if line and not line.startswith(_HARMLESS)]:
            raise EnzymeError("\n".join(errors))
        return output.read_text()
