"""Run each pass on the `.ll` files below this folder. docs/dev/toolchain.md has their format."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

from probad.engine.toolchain import pipeline
from probad.engine.toolchain.ir import Module
from probad.engine.toolchain.llvm_tools import link
from probad.engine.toolchain.targets.machine import host

TOOLCHAIN = Path(pipeline.__file__).parent
CASES = sorted(Path(__file__).parent.rglob("*.ll"))
PASS_LISTS = {k: v for k, v in vars(pipeline).items() if isinstance(v, pipeline.PassList)}
PASSES = {run.__name__: run for each in PASS_LISTS.values() for run in each.passes}


def read(path):
    """Return the name of a file's pass, the source of its arguments, its checks and its IR."""
    heading, _, source = path.read_text().partition("\n\n")
    first, *checks = heading.splitlines()
    name, arguments = re.fullmatch(r"; RUN: (\w+)(?:\((.*)\))?", first).groups("")
    return name, arguments, [line.removeprefix("; ").split(": ", 1) for line in checks], source


def primitive(name, lines):
    body = "  fence acquire\n" * lines
    return Module(f"define void @probad.value.{name}() alwaysinline {{\n{body}  ret void\n}}")


def lines_with(text, source):
    return [line for line in source.splitlines() if text in line]


def in_order(text, source):
    return re.search(".*".join(map(re.escape, text.split(" < "))), source, re.DOTALL)


CHECKS = {
    "ADDS": lambda text, before, after: text not in before and text in after,
    "REMOVES": lambda text, before, after: text in before and text not in after,
    "KEEPS": lambda text, before, after: [] != lines_with(text, before) == lines_with(text, after),
    "NEVER": lambda text, before, after: text not in after,
    "ORDER": lambda text, before, after: in_order(text, after),
}


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_pass(path):
    name, arguments, checks, before = read(path)
    module = Module(before)
    PASSES[name](module, *eval(f"[{arguments}]", {"host": host, "primitive": primitive}))
    after = str(module)
    assert after != before
    assert checks
    assert [check for check in checks if not CHECKS[check[0]](check[1], before, after)] == [], after
    link([after]).verify()


def test_every_pass_has_a_test():
    assert {read(path)[0] for path in CASES} == PASSES.keys()


def test_every_pass_is_documented():
    page = (Path(__file__).parents[3] / "docs/dev/toolchain.md").read_text()
    assert [name for name in (*PASS_LISTS, *PASSES) if f"`{name}`" not in page] == []


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_only_the_parser_and_the_dialect_translator_use_regular_expressions():
    users = {path.name for path in TOOLCHAIN.rglob("*.py") if "re" in imported_modules(path)}
    assert users == {"ir.py", "dialects.py"}


def test_the_toolchain_imports_without_probad_numba_or_numpy():
    script = (
        f"import sys; sys.path.append({str(TOOLCHAIN.parent)!r}); import toolchain.pipeline; "
        "print(sys.modules.keys() & {'probad', 'numba', 'numpy'})"
    )
    assert subprocess.check_output([sys.executable, "-P", "-c", script], text=True) == "set()\n"
