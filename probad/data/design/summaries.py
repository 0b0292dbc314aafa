"""What a formula learns from all the rows, in memory or in partitions."""

import ast
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from probad.data.checked_rows import CheckedRows, RowBlock
from probad.data.design.expressions import Expression, States, Variables
from probad.data.design.factors import Factor, Levels, merge_levels
from probad.data.design.functions import CONSTANTS, FROM_MOMENTS, ColumnMoments, as_floats
from probad.data.design.splines import Basis
from probad.data.names import listing
from probad.data.row_names import COUNTING, BadRows, Columns, Mask, first_found
from probad.errors import DataError


class ColumnNames(NamedTuple):
    """The names of the columns from the `first` on, each with its levels if it holds codes."""

    levels: dict[str, Levels | None]
    first: int = 0

    def variables(self, columns: Columns) -> Variables:
        pairs = zip(self.levels.items(), columns[self.first :][: len(self.levels)], strict=True)
        return {
            n: c if levels is None else Factor(np.asarray(c), levels) for (n, levels), c in pairs
        }


class Summary(NamedTuple):
    """An expression's values: a factor with `levels`, or numbers with a suffix for each column."""

    levels: Levels | None = None
    contrasts: Any = None
    order: Levels | None = None
    suffixes: Sequence[str] = ()
    spans_constant: bool = True
    moments: ColumnMoments | None = None
    nonfinite: BadRows | None = None
    is_boolean: bool = False  # one column, which is coded like a factor with two levels


@dataclass(frozen=True, eq=False)
class NamedRows:
    """Checked rows whose columns an expression can refer to."""

    rows: CheckedRows
    names: ColumnNames

    def summarize(
        self, expressions: Sequence[Expression], states: States, with_moments: bool = False
    ) -> list[Summary]:
        """Summarise expressions in one pass, and raise for one that is not finite in some row."""
        job = functools.partial(_summarize, self.names, expressions, states, with_moments)
        if all(each.is_name for each in expressions) and not with_moments:
            return job(self.rows)  # any sample will do, since the columns are checked
        summaries = _merge(self.rows.summarise(job))
        for expression, summary in zip(expressions, summaries, strict=True):
            if bad := summary.nonfinite:
                raise DataError(
                    f"The formula's {expression.text} is {bad.values[0]} {bad.where()}. Drop or "
                    "correct such rows, or change the formula."
                )
        return summaries

    def fit_states(self, expressions: Sequence[Expression], states: States) -> None:
        """Add the states of the expressions' calls. In memory, evaluation would also do so."""
        for call in (call for each in expressions for call in each.stateful_calls()):
            if call.text in states:
                continue
            needs_rows = call.function not in FROM_MOMENTS
            if needs_rows and not (self.rows.is_in_memory or _depends_on_range(call)):
                raise DataError(
                    f"The formula's {call.text} depends on the quantiles or other details of a "
                    "whole column, and probad never gathers a Dask collection. Give a spline its "
                    "knots=[...] and poly raw=True, or pass the data's .compute()."
                )
            (summary,) = self.summarize(call.arguments[:1], states, with_moments=True)
            if (moments := summary.moments) is None:
                raise call.error("it takes one column of numbers")
            if not needs_rows:
                states[call.text] = moments
            elif not self.rows.is_in_memory:
                states[call.text] = _state_from_range(call, moments)

    def find(self, is_bad: Callable[[Variables], Mask], *shown: str) -> BadRows | None:
        """Find the rows of positive weight that fail a test, with the values of some columns."""
        return first_found(self.rows.summarise(functools.partial(_find, self.names, is_bad, shown)))

    def require_levels(self, expression: Expression, states: States, levels: Levels) -> None:
        """Raise if some row of a factor has none of the levels."""
        job = functools.partial(_find_unknown, self.names, expression, states, levels)
        if bad := first_found(self.rows.summarise(job)):
            raise DataError(
                f"{expression.text} has the unknown level {bad.values[0]!r} {bad.where()}. Its "
                f"levels are {listing(map(repr, levels))}."
            )


def as_basis(value: Any, expression: Expression) -> Basis:
    """Return the numeric value of an expression as columns."""
    if isinstance(value, Basis):
        return value
    if not getattr(value, "ndim", 0):
        raise expression.error("it does not depend on any column of the data")
    if value.ndim > 2:
        raise expression.error(f"each row has the shape {value.shape[1:]}")
    return Basis([value], [""]) if value.ndim == 1 else Basis.numbered(np.asarray(value), 0)


def _summarize(
    names: ColumnNames,
    expressions: Sequence[Expression],
    states: States,
    with_moments: bool,
    rows: Any,
) -> list[Summary]:
    variables, summaries = names.variables(rows.columns), []
    for expression in expressions:
        value = expression.evaluate(variables, states)
        if isinstance(value, Factor):
            summaries.append(Summary(value.levels, value.contrasts, value.order))
            continue
        columns, suffixes, spans_constant = as_basis(value, expression)
        bad = None if expression.is_name else _nonfinite(columns, rows)
        has_moments = with_moments and len(columns) == 1 and not bad
        moments = ColumnMoments.of(as_floats(columns[0])) if has_moments else None
        is_boolean = list(suffixes) == [""] and columns[0].dtype == bool
        summary = Summary(suffixes=suffixes, moments=moments, nonfinite=bad, is_boolean=is_boolean)
        summaries.append(summary._replace(spans_constant=spans_constant or is_boolean))
    return summaries


def _nonfinite(columns: Columns, rows: RowBlock) -> BadRows | None:
    is_finite = functools.reduce(np.logical_and, map(np.isfinite, columns))
    return _bad_rows(~is_finite, rows, lambda k: [c[k] for c in columns if not np.isfinite(c[k])])


def _merge(results: list[list[Summary]]) -> list[Summary]:
    merged = []
    for parts in zip(*results, strict=True):
        levels = [part.levels for part in parts if part.levels is not None]
        moments = [part.moments for part in parts if part.moments]
        summary = parts[0]._replace(
            levels=merge_levels(levels) if levels else None,
            moments=ColumnMoments.merged(moments) if moments else None,
            nonfinite=first_found([part.nonfinite for part in parts]),
        )
        merged.append(summary)
    return merged


def _find(
    names: ColumnNames, is_bad: Callable[[Variables], Mask], shown: Sequence[str], rows: RowBlock
) -> BadRows | None:
    variables = names.variables(rows.columns)
    mask = is_bad(variables)
    mask = mask if rows.weights is None else mask & (np.asarray(rows.weights) > 0)
    return _bad_rows(mask, rows, lambda row: [variables[name][row] for name in shown])


def _bad_rows(mask: Mask, rows: RowBlock, values: Callable[[int], list[Any]]) -> BadRows | None:
    if not mask.any():
        return None
    first = int(mask.argmax())
    return BadRows(rows.name(first, COUNTING), values(first), int(mask.sum()))


def _find_unknown(
    names: ColumnNames, expression: Expression, states: States, levels: Levels, rows: RowBlock
) -> BadRows | None:
    factor = expression.evaluate(names.variables(rows.columns), states)
    return _bad_rows(~factor.isin(levels), rows, lambda row: [factor.levels[factor.codes[row]]])


def _depends_on_range(call: Expression) -> bool:
    """Tell whether a call's state depends on nothing but the extremes of its first argument."""
    given = {each.arg: ast.unparse(each.value) for each in getattr(call.node, "keywords", ())}
    if call.function == "poly":
        return given.get("raw") in ("True", "TRUE")
    others = call.names()[len(call.arguments[0].names()) :]
    has_knots = given.get("knots", "None") != "None" and "constraints" not in given
    return has_knots and all(name in CONSTANTS for name in others)


def _state_from_range(call: Expression, moments: ColumnMoments) -> Any:
    node: Any = call.node
    probe = Expression.of(ast.Call(node.func, [ast.Name("x"), *node.args[1:]], node.keywords))
    states: States = {}
    extremes = np.array([moments.lowest, moments.highest])
    Expression(call.text, probe.node).evaluate({"x": extremes}, states)
    return states[probe.text]
