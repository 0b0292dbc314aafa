"""The terms that add up to a log-density."""

import copy
import enum
import functools
import pickle
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.backends.arguments import Argument, Column, Constant, Predictor
from probad.backends.hardware import Hardware
from probad.backends.row_sum import Backend, RowSum
from probad.data.checked_rows import RowBlock
from probad.data.dataset import Data
from probad.data.signature import Function, Signature
from probad.engine.fingerprint import fingerprint
from probad.engine.frontend.data_indices import with_data_arguments
from probad.engine.snapshot import dumps, snapshot
from probad.modeling.layout import Layout

T = TypeVar("T")

_ONE_THREAD = Hardware(threads=1)  # for a term without `data`, which has few rows


class TermRole(enum.Enum):
    """What a term stands for statistically. The value names such a term in messages."""

    ROWS = "the log-density"  # of independent rows; a `@model` is a single row
    ONCE = "the once term"  # undeclared: it may be an expected count, a constraint or a prior
    LATENT = "the distribution of a latent variable"
    PRIOR = "the prior"


class FunctionSource(Protocol):
    """A picklable object that gives a function of positional arguments."""

    @property
    def positional(self) -> Function: ...


@dataclass(frozen=True, eq=False)
class BoundFunction:
    """A user's function as it was when its model was bound, which a pickle holds by value."""

    positional: Function

    @classmethod
    def of(cls, signature: Signature, data_names: Collection[str] = ()) -> Self:
        function = signature.positional
        if not fingerprint(function).functions:
            return cls(function)
        given = (k for k, name in enumerate(signature.arguments) if name in data_names)
        return cls(_marked(snapshot(function), tuple(given)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (dumps(self.positional),)


# One object for each snapshot, since fingerprints are found by identity.
_marked = functools.lru_cache(maxsize=128)(with_data_arguments)


def _unpickled(content: bytes) -> BoundFunction:
    return BoundFunction(pickle.loads(content))


@dataclass(eq=False)
class Term:
    """A function of part of theta: `factor` times a weighted sum over rows, plus `constant`."""

    role: TermRole
    function: FunctionSource
    arguments: Mapping[Any, Argument]  # in the function's order, with the data's under its names
    entries: NDArray[np.intp]  # the positions in theta of the variables among the arguments
    data: Data | None = None  # the user's rows, with their weights, count and labels
    constant: float = 0.0
    label: str = ""  # for messages; by default the role's
    scale: float = 1.0  # the factor for all the rows, of which a subsample has a multiple

    def __post_init__(self) -> None:
        self.label, self.factor, data = self.label or self.role.value, self.scale, self.data
        self.nobs, self.weights = (data.nobs, data.weights) if data else (None, None)
        backend: Backend = data.rows if data else _ONE_THREAD
        arguments = list(self.arguments.values())
        self.row_sum: RowSum = backend.row_sum(self.function.positional, arguments, self.weights)
        if data:
            self.row_sum.name_row = data.rows.name

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the fields alone, since `row_sum` holds compiled code."""
        return Term, tuple(getattr(self, field.name) for field in fields(self))

    def value(self, theta: Array) -> float:
        return self.factor * self.row_sum.value(theta[self.entries]) + self.constant

    def map_reduce(self, job: Callable[[RowSum, RowBlock], T], combine: Callable[[T, T], T]) -> T:
        """Run a job on each block of the data's rows, as `RowSum.map_reduce` does."""
        assert self.data is not None
        return self.row_sum.map_reduce(job, combine, self.data.rows)

    def rebind(self, rows: Data | Mapping[str, Argument]) -> Self:
        """Return this term on other rows: checked data, or unweighted arguments by name."""
        given, data = (rows.arguments, rows) if isinstance(rows, Data) else (rows, None)
        arguments = {key: given.get(key, old) for key, old in self.arguments.items()}
        for key, old in self.arguments.items():
            if isinstance(old, Predictor) and old.arrays and key not in given:
                arguments[key] = old.mapped(functools.partial(self._same_column, given))
        return replace(self, arguments=arguments, data=data)

    def _same_column(self, given: Mapping[str, Argument], array: NDArray[Any]) -> NDArray[Any]:
        """Return the given column that has the name of one of this term's arrays."""
        for name, old in self.data.arguments.items() if self.data else ():
            is_same = isinstance(old, Column) and old.values is array
            if is_same and isinstance(new := given.get(name), Column):
                return new.values
        raise ValueError("the new rows lack a column of a predictor's design")

    def scaled(self, factor: float) -> Self:
        """Return this term with its sum multiplied by a factor."""
        return self._copy(scale=self.scale * factor, factor=self.factor * factor)

    def subsample(self, count: int) -> Self:
        """Return an estimate of this term from `count` rows, or itself if that saves no time."""
        if (part := self.row_sum.subsample(count)) is None:
            return self
        return self._copy(row_sum=part, factor=self.factor * self.row_sum.n_rows / part.n_rows)

    def _copy(self, **changes: Any) -> Self:
        other = object.__new__(type(self))  # `replace` would load the rows on their device again
        vars(other).update(vars(self), **changes)
        return other


def function_term(
    role: TermRole, signature: Signature, layout: Layout, data: Data | None = None, label: str = ""
) -> Term:
    """Return the term for a user's function."""
    arguments, entries = match_arguments(signature, layout, data.arguments if data else {})
    function = BoundFunction.of(signature, data.given_names if data else ())
    return Term(role, function, arguments, entries, data, label=label)


def match_arguments(
    signature: Signature, layout: Layout, data: Mapping[str, Argument]
) -> tuple[dict[str, Argument], NDArray[np.intp]]:
    """Return each argument as a parameter, data or default, and the entries of theta in use."""
    arguments: dict[str, Argument] = {}
    entries: list[int] = []
    for name in signature.arguments:
        if name in layout.parameters:
            arguments[name] = layout.parameters[name].argument()
            entries += layout.positions.get(name, ())
        else:
            arguments[name] = data.get(name) or Constant(copy.deepcopy(signature.defaults[name]))
    return arguments, np.array(entries, dtype=np.intp)
