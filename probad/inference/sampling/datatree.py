"""Convert draws to an `xarray.DataTree`, with the groups and names that ArviZ reads."""

import math
import warnings
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.backends.arguments import Column
from probad.backends.ragged import RaggedColumn
from probad.data.labels import AxisLabels
from probad.data.names import listing
from probad.errors import ProbadError, ProbadWarning
from probad.inference.io.records import ModelInfo, require_density
from probad.inference.mle.once_term import OnceTerm
from probad.inference.optional_imports import import_optional
from probad.inference.search.hessian_free import MOST_DENSE
from probad.modeling.density import Density
from probad.modeling.layout import Layout
from probad.modeling.options import read_flag
from probad.modeling.terms import TermRole

_MAX_DEFAULT_BYTES = 2e9
_DRAW_AXES = ("chain", "draw")

# By name: the names of the leading axes, and the values.
Group = dict[str, tuple[tuple[str, ...], NDArray[Any]]]


def as_datatree(
    draws: Mapping[str, Array],
    stats: Mapping[str, NDArray[Any]],
    theta: Array,
    model: ModelInfo,
    layout: Layout,
    log_likelihood: bool | None,
) -> Any:
    log_likelihood = None if log_likelihood is None else read_flag("log_likelihood", log_likelihood)
    xr = import_optional("xarray", "to_datatree()")
    groups: dict[str, Group] = {
        "posterior": {name: (_DRAW_AXES, np.array(each)) for name, each in draws.items()},
        "sample_stats": {name: (_DRAW_AXES, np.array(each)) for name, each in stats.items()},
    }
    if lacking := [name for name in model.layout.positions if name not in layout.positions]:
        if log_likelihood:
            raise ProbadError(
                f"The pointwise log-likelihood needs draws of the latent {listing(lacking)}, which "
                "laplace() integrates out. Use sample(), or leave out log_likelihood=True."
            )
        log_likelihood = False
    if log_likelihood:
        model = require_density(model, "The pointwise log-likelihood")
        if not model.data.rows.is_in_memory:
            raise ProbadError(
                "The pointwise log-likelihood has a value for each row and each draw, and the rows "
                "of data in partitions are never gathered. Leave out log_likelihood=True."
            )
    if isinstance(model, Density) and model.data.rows.is_in_memory:
        model.require_unchanged()
        repeats = None
        if log_likelihood is not False and _has_pointwise(model, theta, bool(log_likelihood)):
            if (counts := _frequencies(model)) is not None:
                repeats = np.repeat(np.arange(len(counts)), counts.astype(np.intp))
            groups["log_likelihood"] = _pointwise(model, theta, repeats)
        groups["observed_data"] = dict(_observed(model, repeats))
        groups["constant_data"] = dict(_covariates(model, repeats))
        for key in groups.keys() & {"observed_data", "constant_data", "log_likelihood"}:
            # A formula's term may hold a slash, which in a DataTree would make it a path.
            groups[key] = {name.replace("/", "÷"): each for name, each in groups[key].items()}
    datasets = {name: _dataset(xr, group) for name, group in groups.items() if group}
    if draws:
        datasets["posterior"] = _with_labels(datasets["posterior"], layout)
    return xr.DataTree.from_dict(datasets)


def _frequencies(density: Density) -> Array | None:
    weights = density.data.weights
    return None if weights is None or density.weight_kind != "frequency" else np.asarray(weights)


def _observed(
    density: Density, rows: NDArray[np.intp] | None
) -> Iterator[tuple[str, tuple[tuple[str, ...], NDArray[Any]]]]:
    for name, argument in density.data.arguments.items():
        if density.regression and name not in (density.responses or density.data.given_names):
            continue  # a column of a design
        if isinstance(argument, RaggedColumn):
            own = argument if rows is None else replace(argument, values=argument.values[rows])
            yield name, ((), own.concatenated())
            yield _unused(f"{name}_length", density.data.arguments), (("row",), own.lengths())
        elif isinstance(argument, Column):
            yield (
                name,
                (("row",), np.array(argument.values if rows is None else argument.values[rows])),
            )
        else:
            yield from ((label, ((), array)) for label, array in _arrays(name, argument.value))
    if density.data.weights is not None and rows is None:
        yield _unused("weights", density.data.arguments), (("row",), density.data.weights.copy())


def _covariates(
    density: Density, rows: NDArray[np.intp] | None
) -> Iterator[tuple[str, tuple[tuple[str, ...], NDArray[Any]]]]:
    for name, values in density.regression.covariates().items() if density.regression else ():
        if name not in density.data.given_names:
            yield name, (("row",), np.array(values if rows is None else values[rows]))


def _arrays(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    if isinstance(value, tuple):
        for index, item in enumerate(value):
            yield from _arrays(f"{name}_{index}", item)
    elif isinstance(value, int | float | np.ndarray | np.generic):
        yield name, np.array(value)


def _has_pointwise(density: Density, theta: Array, is_requested: bool) -> bool:
    """Tell whether to give the pointwise log-likelihood. If not, warn, or raise if requested."""
    if density.nobs is None:
        if is_requested:
            raise ProbadError(
                f"{density.name} has no rows, so it has no pointwise log-likelihood. Write one "
                "row with @likelihood, or compute the values with derived()."
            )
        return False
    counts, remedy = _frequencies(density), "Pass log_likelihood=False to silence this."
    size = 8 * math.prod(theta.shape[:2]) * (density.n_rows if counts is None else density.nobs)
    if counts is not None and (counts % 1).any():
        reason = (
            "The pointwise log-likelihood has a value for each observation, and frequency weights "
            "that are not whole numbers do not count observations."
        )
    elif size > _MAX_DEFAULT_BYTES and not is_requested:
        reason = f"The pointwise log-likelihood would take {size / 1e9:,.1f} GB."
        remedy = "Pass log_likelihood=True to have it, or False to silence this."
    elif not _rows_are_normalised(density, theta):
        reason = (
            "The pointwise log-likelihood needs each row's whole log-density, and the once term "
            "may hold part of it, as a normalising constant or an expected count does. Put that "
            "part in the row function, and pass the rest as prior: the posterior will be the same."
        )
    else:
        return True
    if is_requested:
        raise ProbadError(reason)
    message = f"{reason} The log_likelihood group is left out. {remedy}"
    warnings.warn(message, ProbadWarning, stacklevel=4)
    return False


@np.errstate(all="ignore")
def _rows_are_normalised(density: Density, theta: Array) -> bool:
    """Tell whether a `once` term, if there is one, is known to hold only constraints."""
    (rows,), parameters = density.terms_with(TermRole.ROWS), density.layout.parameters
    for once in density.terms_with(TermRole.ONCE):
        shared = [p for n, p in parameters.items() if n in once.arguments and n in rows.arguments]
        if not once.entries.size or any(p.is_fixed or p.fixed_entries is not None for p in shared):
            return False  # a constant has no derivatives by which to be identified
        if shared:
            draws = theta.reshape(-1, theta.shape[-1])
            if draws.shape[1] > MOST_DENSE or not (errors := draws.std(axis=0))[once.entries].any():
                return False
            basis = np.diag(errors)[:, errors > 0]
            if not OnceTerm(once, rows, draws.mean(axis=0), basis).is_constraint():
                return False
    return True


def _pointwise(density: Density, theta: Array, repeats: NDArray[np.intp] | None) -> Group:
    """Compute the pointwise log-likelihood, named after the response as ArviZ expects.

    That is taken to be the first column that does not give the levels of a latent.
    """
    columns = (name for name, a in density.data.arguments.items() if isinstance(a, Column))
    name = min(columns, key=density.grouping_columns().__contains__)
    values = np.empty((*theta.shape[:2], density.n_rows if repeats is None else len(repeats)))
    (term,) = density.terms_with(TermRole.ROWS)
    for index in np.ndindex(theta.shape[:2]):
        if repeats is None:
            values[index] = density.row_values(theta[index])
        else:
            values[index] = term.row_sum.row_values(theta[index][term.entries])[repeats]
    return {name: ((*_DRAW_AXES, "row"), values)}


def _dataset(xr: Any, group: Group) -> Any:
    variables, sizes = {}, dict[str, int]()
    for name, (leading, values) in group.items():
        own = [f"{name}_dim_{axis}" for axis in range(values.ndim - len(leading))]
        variables[name] = (*leading, *own), values
        sizes.update(zip((*leading, *own), values.shape, strict=True))
    # xarray would take a variable that is named like an axis for that axis.
    renamed = {
        _unused(name, {*sizes, *variables}) if name in sizes else name: variable
        for name, variable in variables.items()
    }
    coordinates = {axis: np.arange(size) for axis, size in sizes.items()}
    return xr.Dataset(renamed, coordinates, {"inference_library": "probad"})


def _with_labels(posterior: Any, layout: Layout) -> Any:
    """Make labels the coordinates. Axes with the levels of one column share its dimension."""
    variables, coordinates = {}, {axis: posterior[axis].values for axis in _DRAW_AXES}
    owners: dict[str, AxisLabels] = {}
    for name, (key, variable) in zip(layout.positions, posterior.data_vars.items(), strict=True):
        dims, labels = list(variable.dims), layout.parameters[name].labels
        for axis, own in enumerate(labels or [None] * (variable.ndim - 2), start=2):
            if own is None or not own.is_index:
                coordinates[dims[axis]] = np.arange(variable.shape[axis])
                if own:
                    coordinates[f"{dims[axis]}_label"] = dims[axis], _coordinate(own)
                continue
            is_free = own.name and own.name not in posterior.variables and own.name not in dims
            if is_free and owners.setdefault(own.name, own) == own:
                dims[axis] = own.name
            coordinates[dims[axis]] = _coordinate(own)
        variables[key] = dims, variable.values
    return type(posterior)(variables, coordinates, posterior.attrs)


def _coordinate(labels: AxisLabels) -> NDArray[Any]:
    """Return labels as an array that NetCDF can hold, which makes mixed ones text."""
    values = np.array(labels.values)
    return values.astype(str) if values.dtype.kind == "O" else values


def _unused(name: str, taken: Collection[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name
