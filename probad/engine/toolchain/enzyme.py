"""Run LLVM's O3 pipeline with Enzyme, from the extension module in the enzyme-ad wheel."""

import functools
import importlib.util
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

_OPTIONS = (
    "-enzyme-fast-math=0",  # its default flags would assume away inf and NaN
    "-enzyme-rematerialize=0",  # wrong gradients for an array that is rebound in a loop
    "-enzyme-globals-default-inactive=1",
    "-disable-loop-idiom-memcpy",  # it makes `memmove`, which Enzyme reverses like `memcpy`
    # One `malloc` merged from two branches would hold floats in one and pointers in the other.
    "-simplifycfg-hoist-common=false",
    "-simplifycfg-sink-common=false",
    # Leave operations inside the branch that guards them.
    "-phi-node-folding-threshold=0",
    "-two-entry-phi-node-folding-threshold=0",
    "-speculate-one-expensive-inst=false",
)
_UNSWITCH_THRESHOLD = 50  # LLVM's own

# Without the second, Enzyme may want to look inside for memory that the reverse sweep needs.
INACTIVE = '"enzyme_inactive" "enzyme_no_escaping_allocation"'

# Anything else on standard error counts as failure.
_HARMLESS = ("caching call:", "warning: Linking two modules of different")

# The extension compiles a little C++ around the IR. These spare the user a C++ toolchain.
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
define double @slope(double %x) {
  %d = call double (...) @__enzyme_autodiff(ptr @square, double %x)
  ret double %d
}
"""


class EnzymeError(Exception):
    """Enzyme complained. It may have returned code all the same, which is not to be used."""


def extension_path() -> Path:
    package = importlib.util.find_spec("enzyme_ad")
    if package is None or not package.submodule_search_locations:
        raise ImportError("probad needs the enzyme-ad package")
    return Path(package.submodule_search_locations[0], "jax", "enzyme_call.so")


@functools.cache
def _extension() -> ModuleType:
    """Load the file itself: importing its package would import JAX."""
    spec = importlib.util.spec_from_file_location("enzyme_call", extension_path())
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def start() -> None:
    """Check that options reach Enzyme, by their effect on a small derivative."""
    if " fast " in run(_SQUARE, ["slope"]):
        raise EnzymeError("Enzyme ignored its options")


def run(source: str, exports: Sequence[str], *, may_unswitch: bool = True) -> str:
    """Optimise a module and expand its `__enzyme_*` calls. Only `exports` are kept.

    Unswitching copies a loop for each way of a branch in it, and makes new conditions.
    """
    # The extension makes all but its own entry point internal, so ours must escape from there.
    escapes = "".join(f"  call void @keep(ptr @{name})\n" for name in exports)
    root = f"define void @root(ptr, ptr, ptr, ptr, ptr, ptr) {{\n{escapes}  ret void\n}}\n"
    # Always given, since an option keeps its value for the life of the process.
    unswitching = f"-unswitch-threshold={_UNSWITCH_THRESHOLD * may_unswitch}"
    text = _compile(f"{source}\ndeclare void @keep(ptr)\n{root}", unswitching)
    text = re.sub(r"^define dso_local void @entry\(.*?^}\n", "", text, flags=re.S | re.M)
    text = re.sub(r"^declare [^@\n]*@keep\(.*\n", "", text, flags=re.M)
    for name in exports:
        text = re.sub(rf"^define internal (?=[^@\n]*@{name}\()", "define ", text, flags=re.M)
    return text


def _compile(source: str, option: str) -> str:
    extension = _extension()
    with tempfile.TemporaryDirectory(prefix="probad-") as name:
        folder = Path(name)
        for header, text in _HEADERS.items():
            (folder / header).write_text(text)
        # -mllvm is ignored, but this option's value is parsed as LLVM's own command line.
        (folder / "options").write_text(" ".join(["0", *_OPTIONS, option]))
        options = "-mlimit-float-precision", f"@{folder / 'options'}"
        argv = ("-nostdsysteminc", "-nobuiltininc", f"-I{folder}", *options)
        shapes, output = [("double", [1])], folder / "output.ll"
        log_start = os.lseek(2, 0, os.SEEK_END)  # the parent made standard error a file
        language = extension.Language.LLVM
        extension.compile_to_llvm(
            str(output), source, "root", shapes, shapes, argv, language, False, ""
        )
        log = os.pread(2, os.lseek(2, 0, os.SEEK_END) - log_start, log_start)
        lines = map(str.strip, log.decode(errors="replace").splitlines())
        if complaints := [line for line in lines if line and not line.startswith(_HARMLESS)]:
            raise EnzymeError("\n".join(complaints))
        return output.read_text()
