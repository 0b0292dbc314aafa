"""A pass that unrolls recursion to a fixed depth, since Enzyme loses adjoints in true recursion.

Each level is a copy of the function, marked with how much further it may go. In the last, a
recursive call raises `RecursionError`.
"""

from typing import Any, NamedTuple

from numba.core import analysis, ir

from probad.engine.fingerprint import fingerprint
from probad.engine.frontend import statements
from probad.engine.frontend.statements import definition, named_object
from probad.engine.snapshot import mark_of, user_function, with_mark
from probad.engine.source import Line, UnsupportedError

_MARK = "probad: level of recursion"
_MOST_LEVELS = 12
_MOST_COPIES = 31  # every call is inlined, so several in one function multiply the code


class Level(NamedTuple):
    """A depth of recursion, and the number of copies that it and those below it may make."""

    depth: int = 1
    copies: int = _MOST_COPIES

    def below(self, calls: int) -> "Level":
        """Return the level of each of a function's recursive calls."""
        return Level(self.depth + 1, (self.copies - 1) // max(calls, 1))

    @property
    def is_allowed(self) -> bool:
        return self.depth <= _MOST_LEVELS and self.copies > 0


class TooDeep:
    """Stands in a cell for an inner function, below the last level of its recursion."""

    def __init__(self, name: str, level: Level) -> None:
        self.name, self.level = name, level

    def __probad_source__(self) -> object:
        return self.name, self.level


@statements.function_pass
def unroll_recursion(state: Any) -> None:
    function = state.func_ir
    named = [(s, named_object(function, s.value)) for _, s in statements.assignments(function)]
    cycles = [(s, callee, cycle) for s, callee in named if (cycle := _cycle(callee))]
    cuts = {id(s.value): (s, callee) for s, callee in named if isinstance(callee, TooDeep)}
    own, level = mark_of(state.func_id.code, _MARK) or (None, Level())
    if own is None:
        own = next((cycle for *_, cycle in cycles if _place(state.func_id.func) in cycle), ())
    recursive = [(s, callee) for s, callee, cycle in cycles if cycle == own]
    below = level.below(len(recursive))
    if not below.is_allowed:
        last = {id(s.value): (s, TooDeep(user_function(f).__name__, below)) for s, f in recursive}
        # One of several functions may have no base case. Then the next one stops in its place.
        if _can_return(function, last) or below.depth > _MOST_LEVELS + len(own):
            cuts |= last
    for statement, callee, cycle in cycles:
        if id(statement.value) not in cuts:
            copy = with_mark(callee, _MARK, cycle, below if cycle == own else Level())
            statement.value = ir.Global(user_function(callee).__name__, copy, statement.loc)
    if cuts:
        _cut(function, cuts)


def _place(function: Any) -> tuple[str, int]:
    return function.__code__.co_filename, function.__code__.co_firstlineno


def _cycle(callee: Any) -> tuple[tuple[str, int], ...]:
    """Return all that a recursive function reaches, which is the same for its whole cycle."""
    if user_function(callee) is None or not (source := fingerprint(callee)).is_recursive:
        return ()
    return tuple(sorted(set(map(_place, source.functions))))


_Cuts = dict[int, tuple[ir.Assign, TooDeep]]  # by the id of the expression that names a function


def _first_use(function: ir.FunctionIR, block: ir.Block, cuts: _Cuts) -> tuple[int, TooDeep] | None:
    for position, statement in enumerate(block.body):
        for variable in statements.read_by(statement):
            if cut := cuts.get(id(definition(function, variable))):
                return position, cut[1]
    return None


def _can_return(function: ir.FunctionIR, cuts: _Cuts) -> bool:
    graph = analysis.compute_cfg_from_blocks(function.blocks)
    pending, seen = [graph.entry_point()], set()
    while pending:
        block = function.blocks[label := pending.pop()]
        if label not in seen and not _first_use(function, block, cuts):
            if isinstance(block.terminator, ir.Return):
                return True
            seen.add(label)
            pending += [successor for successor, _ in graph.successors(label)]
    return False


def _cut(function: ir.FunctionIR, cuts: _Cuts) -> None:
    if not _can_return(function, cuts):
        statement, last = next(iter(cuts.values()))
        raise UnsupportedError(
            f"the recursion in {last.name}(), which has no branch that ends it",
            "Write it as a loop.",
            Line.at(statement.loc),
        )
    for block in function.blocks.values():
        if found := _first_use(function, block, cuts):
            position, last = found
            message = (
                f"the recursion in {last.name}() goes deeper than the {last.level.depth - 1} "
                "levels that probad compiles. Write it as a loop."
            )
            loc = block.body[position].loc
            block.body[position:] = [ir.StaticRaise(RecursionError, (message,), loc)]
    for statement, _ in cuts.values():
        statement.value = ir.Const(None, statement.loc)
    statements.tidy_blocks(function)
