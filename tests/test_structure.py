"""Rules for the structure of the whole package, checked on its source."""

import ast
import graphlib
import re
from collections import Counter, defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
MOST_FILES = 20
FAMILIES = ("probad/distributions", "tests/distributions/references")  # a file for each family

PUBLIC_NUMBA = ("numba", "numba.extending", "numba.types")
MAY_USE_NUMBA_INTERNALS = ("probad._numba", "probad.engine.frontend")
NUMBA_INTERNALS = re.compile(r"numba\.(core|cpython|np|misc|parfors|_[a-z]\w*)\b")


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


PATHS = {module_name(path): path for path in sorted((ROOT / "probad").rglob("*.py"))}
TREES = {name: ast.parse(path.read_text(encoding="utf-8")) for name, path in PATHS.items()}


def imported_by(name):
    """Yield the modules that one imports, also inside functions and under TYPE_CHECKING."""
    package = name if PATHS[name].stem == "__init__" else name.rpartition(".")[0]
    for node in ast.walk(TREES[name]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = [package.rsplit(".", node.level - 1)[0]] if node.level else []
            source = ".".join([*parent, *filter(None, [node.module])])
            for alias in node.names:
                yield f"{source}.{alias.name}" if f"{source}.{alias.name}" in PATHS else source


def test_there_are_no_import_cycles():
    graph = {name: set(imported_by(name)) & PATHS.keys() for name in PATHS}
    # This raises CycleError, with the modules of a cycle.
    assert set(graphlib.TopologicalSorter(graph).static_order()) == PATHS.keys()


def test_no_folder_has_too_many_files():
    counts = Counter(
        path.parent.relative_to(ROOT).as_posix()
        for top in ("probad", "tests")
        for path in (ROOT / top).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    )
    crowded = {folder for folder, count in counts.items() if count > MOST_FILES}
    assert crowded.difference(FAMILIES) == set()


def test_no_class_name_is_defined_twice():
    modules = defaultdict(list)
    for name, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                modules[node.name].append(name)
    assert {name: found for name, found in modules.items() if len(found) > 1} == {}


def test_every_module_has_a_docstring():
    assert [name for name, tree in TREES.items() if not ast.get_docstring(tree)] == []


def numba_internals_in(name):
    imports = [each for each in imported_by(name) if each.partition(".")[0] == "numba"]
    yield from (each for each in imports if each not in PUBLIC_NUMBA)
    for node in ast.walk(TREES[name]):
        if isinstance(node, ast.Attribute) and NUMBA_INTERNALS.fullmatch(ast.unparse(node)):
            yield ast.unparse(node)
        elif isinstance(node, ast.ImportFrom) and node.module == "numba":
            names = (f"numba.{alias.name}" for alias in node.names)
            yield from filter(NUMBA_INTERNALS.fullmatch, names)


def test_numba_internals_are_confined():
    outside = [name for name in TREES if not name.startswith(MAY_USE_NUMBA_INTERNALS)]
    assert [(name, each) for name in outside for each in numba_internals_in(name)] == []


def test_nothing_is_used_that_is_unsafe_among_threads():
    """Two change the whole process's warning filters, and in Python 3.11 the third takes a lock."""
    unsafe = re.compile(r"warnings\.(catch_warnings|\w*filter)|functools\b.*\bcached_property")
    exempt = "probad._caching", "probad.engine.toolchain"  # the latter runs in a process of its own
    exempt += (
        "probad.engine.frontend.syntax.calls",
    )  # it looks for them in the code that it compiles
    names = (name for name in PATHS if not name.startswith(exempt))
    assert [name for name in names if unsafe.search(PATHS[name].read_text(encoding="utf-8"))] == []
