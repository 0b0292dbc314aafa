"""Finding where a function compares a column's codes as if they were its labels.

It reads bytecode, since a function that was typed at a prompt has no source.
"""

import dis
import functools
import linecache
import operator
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from probad.data.labels import AxisLabels, Label
from probad.data.names import listing
from probad.errors import DataError

Coded = Mapping[str, AxisLabels]  # by the name of a variable that holds codes

_OPERATORS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda item, items: item in items,
}
_KINDS = {
    "LOAD_CONST": "literal",
    "LOAD_SMALL_INT": "literal",
    "LOAD_GLOBAL": "global",
    "LOAD_DEREF": "local",
    "STORE_DEREF": "store",
    "BINARY_SUBSCR": "index",
    "CALL": "call",
}
# Skipping these makes `for item in items` read as `item = items`.
_SKIPPED = ("PUSH_NULL", "PRECALL", "EXTENDED_ARG", "NOP", "COPY", "SWAP", "GET_ITER", "FOR_ITER")
_DEEPEST = 4  # levels of helpers


class _Step(NamedTuple):
    """An instruction, in a form that is the same for every version of Python."""

    kind: str
    value: Any = None
    line: int = 0


def require_no_label_comparison(function: Any, levels: Coded) -> None:
    """Raise if an argument with `levels` is compared with what seems to be one of its labels."""
    if levels and isinstance(source := getattr(function, "py_func", function), FunctionType):
        code = source.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        _check(source, code, {name: levels[name] for name in names if name in levels}, _DEEPEST)


def _check(function: FunctionType, code: CodeType, given: Coded, depth: int) -> None:
    steps, stores = _steps(code)
    coded = {name: levels for name, levels in given.items() if not stores[name]}

    def levels_of(step: _Step) -> AxisLabels | None:
        return coded.get(step.value) if step.kind == "local" else None

    for at, step in enumerate(steps):
        if step.kind == "store" and stores[step.value] == 1:
            is_argument = step.value in code.co_varnames[: code.co_argcount]
            if not is_argument and (levels := levels_of(_operands(steps, at, 1)[0])):
                coded[step.value] = levels
        elif step.kind == "compare":
            left, right = _operands(steps, at, 2)
            for own, other in ((left, right), (right, left)):
                if levels := levels_of(own):
                    test = _OPERATORS["==" if step.value == "in" and own is right else step.value]
                    value = other.value if other.kind == "literal" else _named(function, other)
                    is_literal, is_first = other.kind == "literal", own is left
                    if _means_label(test, value, is_first, is_literal, levels.values):
                        raise _error(code, step.line, levels, value)
        elif step.kind == "call" and depth:
            callee, *arguments = _operands(steps, at, step.value + 1)
            if any(passed := list(map(levels_of, arguments))):
                helper = _named(function, callee)
                if isinstance(helper := getattr(helper, "py_func", helper), FunctionType):
                    pairs = zip(helper.__code__.co_varnames, passed, strict=False)
                    _check(helper, helper.__code__, {n: v for n, v in pairs if v}, depth - 1)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            _check(function, inner, {n: coded[n] for n in inner.co_freevars if n in coded}, depth)


def _means_label(
    test: Callable[[Any, Any], Any],
    value: Any,
    is_first: bool,
    is_literal: bool,
    labels: Sequence[Label],
) -> bool:
    """Tell whether a comparison with a value was written for labels, and is wrong for codes."""
    items = value if isinstance(value, tuple | frozenset) else (value,)
    if any(isinstance(each, str) for each in items):
        return True
    # A number that has a name may be a code that was looked up.
    if not (is_literal and all(isinstance(each, int | float) for each in (*items, *labels))):
        return False
    if (items is value) != (test is _OPERATORS["in"]):
        return False
    by_label, by_code = (
        [test(each, value) if is_first else test(value, each) for each in column]
        for column in (labels, range(len(labels)))
    )
    # A test that tells no labels apart is meant for codes, as `year == 0` is. But where the two
    # overlap, it may be for a label that this data lacks, unless it picks the first level.
    is_for_codes = len(set(by_code[1:])) == 1 or min(map(float, labels)) >= len(labels)
    return by_label != by_code and not (len(set(by_label)) == 1 and is_for_codes)


def _error(code: CodeType, line: int, levels: AxisLabels, value: Any) -> DataError:
    name, text = levels.name, linecache.getline(code.co_filename, line).strip()
    example = f" == {value!r}"
    if isinstance(value, tuple | frozenset):
        value = tuple(value)
        example = f".isin({list(value)})"
    return DataError(
        f"{code.co_name} compares {name} with {value!r} in line {line} of {code.co_filename}"
        f"{f' (`{text}`)' if text else ''}. But a shape takes the levels of {name}, so the "
        f"function receives codes from 0 in place of the labels {listing(map(repr, levels.values))}"
        f". Make the comparison in the data, as in data[{name!r}]{example}, and pass that column "
        "as another argument."
    )


def _named(function: FunctionType, step: _Step) -> Any:
    """Return the value of a global or of an enclosing function's variable, or else None."""
    if step.kind == "global":
        return function.__globals__.get(step.value)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    try:
        return cells[step.value].cell_contents if step.kind == "local" else None
    except (KeyError, ValueError):  # a local variable, or an empty cell
        return None


def _operands(steps: Sequence[_Step], end: int, count: int) -> list[_Step]:
    """Return a step's operands, with `a` for `a[i]`. Those up to a compound one are unknown."""
    found: list[_Step] = []
    while len(found) < count:
        while end >= 3 and steps[end - 1].kind == "index" and _is_simple(steps[end - 2]):
            end -= 2
        if not (end and _is_simple(steps[end - 1])):
            break
        end -= 1
        found.insert(0, steps[end])
    return [_Step("unknown")] * (count - len(found)) + found


def _is_simple(step: _Step) -> bool:
    return step.kind in ("local", "global", "literal")


@functools.lru_cache(maxsize=256)
def _steps(code: CodeType) -> tuple[list[_Step], Counter[str]]:
    """Return the instructions, and how often each variable is assigned."""
    steps = [
        _Step(kind, value, (each.positions and each.positions.lineno) or code.co_firstlineno)
        for each in dis.get_instructions(code)
        for kind, value in _meanings(each)
    ]
    return steps, Counter(step.value for step in steps if step.kind == "store")


def _meanings(step: dis.Instruction) -> Iterator[tuple[str, Any]]:
    if kinds := re.findall(r"LOAD_FAST(?!_AND)|STORE_FAST", step.opname):
        names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        for kind, name in zip(kinds, names, strict=True):
            yield "local" if kind == "LOAD_FAST" else "store", name
    elif step.opname in ("COMPARE_OP", "CONTAINS_OP"):
        yield "compare", step.argval if step.opname == "COMPARE_OP" else "in"
    elif step.opname == "BINARY_OP" and step.argrepr == "[]":
        yield "index", None
    elif step.opname not in _SKIPPED:
        yield _KINDS.get(step.opname, "unknown"), step.argval
