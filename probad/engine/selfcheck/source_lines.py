"""The lines of the user's code at which a derivative can be lost."""

import contextlib
import dis
import functools
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np

from probad.engine.fingerprint import Fingerprint, fingerprint
from probad.engine.source import Line, is_user_file

# The kinds of candidate line, the likeliest first.
_TIE, _BRANCH, _ROUNDING, _KINK, _NARROWING = range(5)
_NAMES = {
    _TIE: "isclose allclose equal not_equal",
    _BRANCH: "where select piecewise",
    _ROUNDING: "floor ceil trunc fix round around rint int int32 int64 astype divmod fmod "
    "mod modf remainder floor_divide",
    _KINK: "abs fabs absolute min max minimum maximum fmin fmax clip sign copysign heaviside",
    _NARROWING: "float32 complex64",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_MOST_NAMED = 4
_MOST_TRACED = 100_000  # lines, since Python is slow


class Traits(NamedTuple):
    """Whether the user's code has branches, rounds values, and narrows them to float32."""

    branches: bool
    rounds: bool
    narrows: bool
    is_smooth: bool  # whether it has none of those, and no kink


def traits(function: Any) -> Traits:
    return _traits_of_source(fingerprint(function))


def has_branches(function: Any) -> bool:
    return traits(function).branches


@functools.lru_cache(maxsize=8)  # a code object is slow to hash
def _traits_of_source(source: Fingerprint) -> Traits:
    return _traits(tuple([each.__code__ for each in source.functions]))


@functools.lru_cache(maxsize=256)
def _traits(codes: tuple[CodeType, ...]) -> Traits:
    kinds = {kind for code in codes for kind, _ in _suspects(code)}
    rounds = _ROUNDING in kinds or _NARROWING in kinds
    narrows = _NARROWING in kinds and _TIE not in kinds  # a tie is the likelier cause
    return Traits(_TIE in kinds or _BRANCH in kinds, rounds, narrows, not kinds)


def _suspects(code: CodeType) -> Iterator[tuple[int, Line]]:
    """Yield each comparison, rounding and kink, with its line."""
    for each in dis.get_instructions(code):
        name, kind = each.opname, None
        if name == "COMPARE_OP":
            kind = _TIE if "==" in each.argrepr or "!=" in each.argrepr else _BRANCH
        elif name == "BINARY_OP" and each.argrepr.startswith(("%", "//")):
            kind = _ROUNDING
        elif name in ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD", "LOAD_DEREF"):
            kind = _KINDS.get(each.argval)
        elif "JUMP" in name and ("IF_TRUE" in name or "IF_FALSE" in name):
            kind = _BRANCH
        elif isinstance(each.argval, CodeType):
            yield from _suspects(each.argval)
        if kind is not None and each.positions and each.positions.lineno:
            yield kind, Line(code.co_filename, each.positions.lineno)


def candidate_lines(
    function: Any, replay: Callable[[float], object] | None, step: float
) -> list[Line]:
    """Return the function's first line, and the branch at which a step changes its path.

    If no whole line changes, as in a conditional expression, list the likeliest lines instead.
    """
    source = fingerprint(function)
    if source.line is None:
        return []
    found = [each for helper in source.functions for each in _suspects(helper.__code__)]
    lines = [line for _, line in sorted(found, key=lambda each: each[0])]
    if replay and lines:
        centre = _trace(replay, 0.0)
        if fork := _fork(centre, _trace(replay, step)):
            return list(dict.fromkeys([source.line, fork]))
        ran = set(centre)
        lines.sort(key=lambda line: line not in ran)  # a jitted helper runs without a trace
    return list(dict.fromkeys([source.line, *lines]))[: 1 + _MOST_NAMED]


def _fork(first: list[Line], second: list[Line]) -> Line | None:
    """Return the last line before two traces differ."""
    for before, one, other in zip(first, first[1:], second[1:], strict=False):
        if one != other:
            return before
    return None


class _TooLongError(Exception):
    """A trace has reached its limit."""


def _trace(replay: Callable[[float], object], step: float) -> list[Line]:
    """List the lines of the user's code that run in Python. Each call's return repeats its line."""
    lines: list[Line] = []

    def on_call(frame: FrameType, *_: Any) -> Any:
        return on_line if is_user_file(frame.f_code.co_filename) else None

    def on_line(frame: FrameType, event: str, _: Any) -> Any:
        caller = frame.f_back if event == "return" else frame
        if caller and is_user_file(caller.f_code.co_filename):
            lines.append(Line(caller.f_code.co_filename, caller.f_lineno))
        if len(lines) > _MOST_TRACED:
            raise _TooLongError
        return on_line

    previous = sys.gettrace()
    sys.settrace(on_call)
    try:
        # Python raises where compiled code gives inf or NaN. The lines up to there still serve.
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            replay(step)
    finally:
        sys.settrace(previous)
    return lines
