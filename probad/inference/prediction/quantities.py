"""What `predict` can give for each row: a parameter, the mean, or a user's function."""

import abc
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from probad._typing import Array, Indices
from probad.backends.arguments import (
    Argument,
    Column,
    Constant,
    Predictor,
    Variable,
    map_row_arrays,
    row_arrays,
)
from probad.backends.cpu.rows import CpuRowSum
from probad.backends.design import InterceptBlock
from probad.backends.hardware import CPU
from probad.data.groups.comparisons import require_no_label_comparison
from probad.data.names import listing, suggestion
from probad.data.signature import Signature
from probad.distributions import bernoulli, bernoulli_logit, beta_mean, binom, binom_logit
from probad.distributions._categorical import categorical
from probad.distributions._core.family import Family
from probad.distributions._means.gradient import mean_and_gradient
from probad.distributions._ordered_logit import ordered_logit
from probad.inference.intervals.sparse_jacobian import MOST_DENSE_ENTRIES, sparse_jacobian
from probad.inference.prediction.rows import (
    ModelRows,
    Needs,
    family_of,
    parameter_names,
    require_family,
)
from probad.modeling.density import Density
from probad.modeling.links import Link
from probad.modeling.terms import BoundFunction

Params = Mapping[str, Any]
Slopes = dict[str, Any]  # derivatives by parameter, each a dense or sparse (rows, its entries)

IDENTITY, _LOGIT = Link.for_range(-math.inf, math.inf), Link.for_range(0.0, 1.0)
# The families whose mean is a probability times any number of trials, with that parameter.
_PROBABILITIES = {bernoulli: "p", binom: "p", beta_mean: "mu"}
_LOGITS = {bernoulli_logit: "logit_p", binom_logit: "logit_p"}


class LinkedPredictor(NamedTuple):
    """A quantity that is `factor` times the inverse link of one parameter's predictor."""

    name: str
    link: Link
    factor: Any = 1.0


class Quantity(abc.ABC):
    """A number in each row that depends on the row's parameters."""

    name: str
    needs: Needs

    def __init__(self, density: Density) -> None:
        self._density, self._layout = density, density.layout

    @abc.abstractmethod
    def evaluate(self, rows: ModelRows, params: Params) -> tuple[Array, Slopes]:
        """Return the values, and the derivatives in the parameters of `variables` that it uses."""

    def range(self, rows: ModelRows, params: Params) -> tuple[Any, Any]:
        """Return the bounds that hold whatever the estimates. They may differ by row."""
        return -math.inf, math.inf

    def as_predictor(self, rows: ModelRows, params: Params) -> LinkedPredictor | None:
        """Return the predictor behind it, if any, which has digits that it loses near a bound."""
        return None

    def variables(self, rows: ModelRows) -> list[str]:
        """Return the parameters that it may use, less those that are known."""
        names, used = [*rows.model.predictors, *self._layout.positions], self.needs.parameters
        return [name for name in names if used is None or name in used]


def quantity_for(density: Density, what: Any) -> Quantity:
    """Interpret the `what` of `predict`."""
    names = parameter_names(density)
    if callable(what):
        coded = {name: each for name, each in density.data.levels.items() if name not in names}
        require_no_label_comparison(what, coded)
        return RowFunction(density, what)
    if not isinstance(what, str):
        raise TypeError(
            'what must be "mean", the name of a parameter, or a function of parameters and '
            f"columns by name, not {type(what).__name__}."
        )
    if what in names:
        return ParameterValue(density, what)
    if what != "mean":
        raise ValueError(
            f'what is {what!r}, which is neither "mean" nor among the parameters of {density.name}'
            f": {listing(names)}.{suggestion(what, ['mean', *names])} For another quantity, pass "
            "a function of parameters and columns by name."
        )
    remedy = f"As what, pass a parameter ({listing(names)}) or a function of them and of columns."
    family = require_family(density, "mean", remedy)
    return Mean(density, family) if isinstance(family, Family) else MeanCode(density)


class ParameterValue(Quantity):
    """A scalar parameter of the family or likelihood."""

    def __init__(self, density: Density, name: str) -> None:
        super().__init__(density)
        self.name, self.needs = name, Needs([name])
        if name in self._layout.parameters and self._layout.parameters[name].value.ndim:
            raise ValueError(
                f"{name} is an array, but a prediction is one number in each row. Pass a "
                f"function, as in lambda {name}: {name}[0], or see coef_table()."
            )

    def evaluate(self, rows: ModelRows, params: Params) -> tuple[Array, Slopes]:
        values = np.broadcast_to(rows.model.values(params)[self.name], len(rows))
        return values, dict.fromkeys(self.variables(rows), np.ones((len(rows), 1)))

    def range(self, rows: ModelRows, params: Params) -> tuple[Any, Any]:
        known: list[Any] = [p for p in self._density.family_parameters if p.name == self.name]
        known += [
            own[self.name]
            for own in (self._layout.parameters, rows.model.links)
            if self.name in own
        ]
        known.append(IDENTITY)
        return max(each.lower for each in known), min(each.upper for each in known)

    def as_predictor(self, rows: ModelRows, params: Params) -> LinkedPredictor | None:
        link = rows.model.links.get(self.name)
        return None if link is None else LinkedPredictor(self.name, link)


class Mean(Quantity):
    """The mean of a family, given a value of at least any point of entry."""

    name, needs = "the mean", Needs()

    def __init__(self, density: Density, family: Family) -> None:
        super().__init__(density)
        self._family = family

    def variables(self, rows: ModelRows) -> list[str]:
        own = self._family._signature.parameters
        return [name for name in super().variables(rows) if name in own]

    def evaluate(self, rows: ModelRows, params: Params) -> tuple[Array, Slopes]:
        values, variables = rows.model.values(params), self.variables(rows)
        return mean_and_gradient(self._family, values, variables, len(rows), rows.model.entry)

    def range(self, rows: ModelRows, params: Params) -> tuple[Any, Any]:
        """Return the ends of the support that are the same at two other, generic points."""
        family, values, variables = self._family, rows.model.values(params), self.variables(rows)
        lowest, highest = family.support(**values)
        is_invalid = np.isnan(lowest)
        for eta in (-0.3, 0.7):
            moved = {
                p.name: Link.for_range(p.lower, p.upper).inverse(eta * math.sqrt(2 + k))
                for k, p in enumerate(family._definition.parameters)
                if p.name in variables and p.length is None
            }
            low, high = family.support(**values | moved)
            lowest = low if np.all((low == lowest) | is_invalid) else -math.inf
            highest = high if np.all((high == highest) | is_invalid) else math.inf
        entry = rows.model.entry
        return lowest if entry is None else np.maximum(lowest, entry), highest

    def as_predictor(self, rows: ModelRows, params: Params) -> LinkedPredictor | None:
        model, family = rows.model, self._family
        name = _PROBABILITIES.get(family) or _LOGITS.get(family, "")
        if (link := model.links.get(name)) is None or model.entry is not None:
            return None
        trials = {**params, **model.columns}.get("n", 1.0)
        if family in _LOGITS:
            return LinkedPredictor(name, _LOGIT, trials) if link == IDENTITY else None
        return LinkedPredictor(name, link, trials) if (link.lower, link.upper) == (0, 1) else None


class RowFunction(Quantity):
    """A function of one row's parameters and columns, by name, which Enzyme differentiates."""

    def __init__(self, density: Density, function: Callable[..., Any]) -> None:
        super().__init__(density)
        self._signature = signature = Signature(function)
        names = parameter_names(density)
        columns = {n: n in signature.required for n in signature.arguments if n not in names}
        self.name = signature.name
        self.needs = Needs([name for name in signature.arguments if name in names], columns)
        self._function = BoundFunction.of(signature, columns).positional

    def evaluate(self, rows: ModelRows, params: Params) -> tuple[Array, Slopes]:
        from scipy import sparse

        variables, partials = self.variables(rows), {}
        latents = [name for name in variables if name in self._density.latents]
        has_columns = bool(row_arrays(self._arguments(rows, params, ())[0])) if latents else False
        if (
            has_columns
            and len(rows) * sum(np.size(params[n]) for n in latents) > MOST_DENSE_ENTRIES
        ):
            partials = self._sparse_partials(rows, params, latents)
        arguments, points = self._arguments(rows, params, {*variables} - {*partials})
        total, theta = self._row_sum(arguments, rows), np.hstack([[], *points.values()])
        gradients = total.row_gradients(theta) if theta.size else np.zeros((1, 0))
        if latents and not has_columns:
            gradients = sparse.csr_array(gradients)[np.zeros(len(rows), np.intp)]
        else:  # it may use no column
            gradients = np.broadcast_to(gradients, (len(rows), theta.size))
        partials |= _by_variable(gradients, points)
        return np.broadcast_to(total.row_values(theta), len(rows)), partials

    def values(self, rows: ModelRows, params: Params) -> Array:
        """Return the values alone."""
        arguments, points = self._arguments(rows, params, self.variables(rows))
        return self._row_sum(arguments, rows).row_values(np.hstack([[], *points.values()]))

    def _arguments(
        self, rows: ModelRows, params: Params, variables: Collection[str]
    ) -> tuple[list[Argument], dict[str, Array]]:
        """Return the function's arguments, and the point in each of the variables among them."""
        model = rows.model
        values = {**self._signature.defaults, **params, **model.values(params)}
        arguments: list[Argument] = []
        points: dict[str, Array] = {}
        for name in self._signature.arguments:
            if name in variables and name in model.predictors:
                # An intercept of 0, whose derivative is the value's.
                arguments.append(Predictor([InterceptBlock()], values[name]))
                points[name] = np.zeros(1)
            elif name in variables:
                arguments.append(Variable(np.shape(values[name])))
                points[name] = np.ravel(values[name])
            elif name in model.columns or name in model.predictors:
                arguments.append(Column(values[name]))
            else:
                arguments.append(rows.arguments.get(name) or Constant(values[name]))
        return arguments, points

    def _row_sum(self, arguments: list[Argument], rows: ModelRows) -> CpuRowSum:
        total = cast(CpuRowSum, CPU.row_sum(self._function, arguments, None))
        total.name_row = lambda row: f"the row with the label {rows.model.index[row]!r}"
        return total

    def _sparse_partials(self, rows: ModelRows, params: Params, latents: list[str]) -> Slopes:
        """Return the derivatives in latents, of which a row seldom uses more than a few."""
        arguments, points = self._arguments(rows, params, latents)
        theta = np.hstack(list(points.values()))

        def in_rows(chosen: Indices) -> CpuRowSum:
            return self._row_sum(map_row_arrays(arguments, lambda each: each[chosen]), rows[chosen])

        gradients = sparse_jacobian(
            lambda vector, chosen: in_rows(chosen).row_tangents(theta, vector),
            lambda chosen: in_rows(chosen).row_gradients(theta),
            len(rows),
            [each.size for each in points.values()],
        )
        return _by_variable(gradients, points)


def _by_variable(gradients: Any, points: Mapping[str, Array]) -> Slopes:
    stops = np.cumsum([each.size for each in points.values()])
    return {
        name: gradients[:, stop - point.size : stop]
        for (name, point), stop in zip(points.items(), stops, strict=True)
    }


class MeanCode(RowFunction):
    """The mean of the code of a category, counting from 0."""

    def __init__(self, density: Density) -> None:
        is_ordinal = family_of(density) is ordered_logit
        super().__init__(density, _ordinal_mean if is_ordinal else _categorical_mean)
        self.name = "the mean"

    def range(self, rows: ModelRows, params: Params) -> tuple[Any, Any]:
        return 0.0, len(params["cuts"]) if "cuts" in params else len(params["p"]) - 1


def _ordinal_mean(eta: float, cuts: Array) -> float:
    return ordered_logit.mean(eta, cuts)


def _categorical_mean(p: Array) -> float:
    return categorical.mean(p)
