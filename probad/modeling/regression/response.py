"""The response of a regression on a family: exact, censored, or a time with an event."""

import functools
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.data.alignment import common_index
from probad.data.censored import Censored
from probad.data.checked_rows import CENSORED_LABEL, require_equal_lengths
from probad.data.columns import ParsedColumn, read_column
from probad.data.design.expressions import Expression, States, Variables
from probad.data.design.functions import as_floats
from probad.data.design.reading import columns_among, find_column, holds_labels
from probad.data.design.summaries import NamedRows
from probad.data.row_names import Mask, RowNames
from probad.errors import DataError

# The names of the ends among a formula's variables. No name in a formula can hold a backtick.
ENDS = "`lower`", "`upper`"

_FORMS = {
    "censored": "censored(lower, upper)",
    "surv": "surv(time, event), with any times of entry in entry=",
    "cbind": 'the successes alone, with the trials as in n="trials"',
}


@dataclass(frozen=True, eq=False)
class Response:
    """The left side of a formula. `kind` is "exact", "censored" or "surv"."""

    text: str
    kind: str
    parts: tuple[Expression, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        whole = Expression.parse(text, outermost=(*_FORMS, "Surv", "Censored"))
        if (kind := (whole.function or "").lower()) not in _FORMS:
            return cls(whole.text, "exact", (whole,))
        if kind == "cbind" or len(whole.arguments) != 2 or whole.keywords:
            raise ValueError(f"The response cannot be {whole.text}. Write {_FORMS[kind]}.")
        return cls(whole.text, kind, tuple(whole.arguments))

    @property
    def label(self) -> str:
        return f"The response {self.text}"

    def argument_names(self, taken: Collection[str]) -> list[str]:
        """Name its arrays among a row function's arguments, apart from some other names."""
        names = [self.text] if self.kind == "exact" else ["lower", "upper"]
        return [f"response {name}" if name in taken else name for name in names]

    @property
    def expressions(self) -> tuple[Expression, ...]:
        """The parts that are computed from complete rows. Censored ends may be NaN or infinite."""
        return () if self.kind == "censored" else self.parts

    def names(self) -> list[str]:
        return [name for part in self.parts for name in part.names()]

    def read_ends(self, data: Any) -> dict[str, ParsedColumn]:
        """Return the ends of a censored response, as `Censored` reads them. Others have none."""
        if self.kind != "censored":
            return {}
        ends = Censored(*(_read_end(part, data) for part in self.parts))._columns()
        return dict(zip(ENDS, ends.values(), strict=True))

    def fit(self, data: NamedRows) -> States:
        """Return the states of its calls, and check that it has one number in each row."""
        data.fit_states(self.expressions, states := States())
        self.require_suitable(data, states)
        return states

    def require_suitable(self, data: NamedRows, states: States) -> None:
        for part, summary in zip(
            self.parts, data.summarize(self.expressions, states), strict=False
        ):
            if summary.levels is not None:
                raise DataError(
                    f"In the response, {part.text} holds text or categories, such as "
                    f"{summary.levels[-1]!r}. Convert it to numbers, or say which level counts as "
                    f"1, as in {part.text} == {summary.levels[-1]!r}. For ordered categories, use "
                    "ordered_logit."
                )
            if len(summary.suffixes) != 1:
                raise DataError(f"In the response, {part.text} has several columns, not one.")
        if self.kind == "surv" and (bad := data.find(functools.partial(self._is_no_event, states))):
            raise DataError(
                f"In {self.text}, the event is neither 0 nor 1 {bad.where()}. Say which code is an "
                f"event, as in surv({self.parts[0].text}, {self.parts[1].text} == 2)."
            )

    def ends(
        self, variables: Variables, states: States, least_above: Callable[[Array], Array]
    ) -> list[NDArray[Any]]:
        """Return the values, or the two ends between which they lie, with both included."""
        if self.kind == "censored":
            return [variables[name] for name in ENDS]
        values = [_flat(part.evaluate(variables, states)) for part in self.parts]
        if self.kind == "exact":
            return values
        time, is_event = as_floats(values[0]), as_floats(values[1]) != 0
        return [np.where(is_event, time, least_above(time)), np.where(is_event, time, math.inf)]

    def _is_no_event(self, states: States, variables: Variables) -> Mask:
        return ~np.isin(as_floats(self.parts[1].evaluate(variables, states)), (0, 1))


def _flat(values: Any) -> Any:
    return values.reshape(-1) if values.ndim > 1 else values


def _read_end(end: Expression, data: Any) -> Any:
    """Return one argument of `censored`, in a form that `Censored` takes."""
    names = columns_among(end.names(), data)
    given = {name: find_column(data, name) for name in names}
    if not end.is_name and any(map(holds_labels, given.values())):
        raise end.error("an end of a censored value reads only numbers. Make it a column")
    columns = [read_column(each, f"Column {name!r}") for name, each in given.items()]
    if end.is_name and columns:
        return columns[0]
    if end.stateful_calls() or any(column.is_lazy for column in columns):
        raise end.error("an end of a censored value cannot be computed so. Make it a column")
    index = common_index({column.label: column.index for column in columns})
    require_equal_lengths({c.label: len(c.values) for c in columns if c.values.ndim})
    variables = {name: np.asarray(c.with_nan()) for name, c in zip(names, columns, strict=True)}
    values = as_floats(end.evaluate(variables, {}))
    if not columns:
        return values
    is_open = np.logical_or.reduce([np.isnan(each) for each in variables.values()])
    problem, remedy = f"The formula's {end.text} is NaN", "Correct such rows."
    RowNames(index).reject(np.isnan(values) & ~is_open, np.asarray, problem, remedy)
    return ParsedColumn(CENSORED_LABEL, values, index=index)
