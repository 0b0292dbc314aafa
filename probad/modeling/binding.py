"""From whatever a user passes as a model, with its data and options, to a `Density`."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from probad.backends.cuda.resident import Resident
from probad.backends.hardware import CPU
from probad.data.censored import Censored, as_censored
from probad.data.dask.columns import as_table_or_column, refuse_dask
from probad.data.dataset import Data
from probad.data.names import listing, require_known, suggestion
from probad.data.signature import Function
from probad.distributions._categorical import categorical
from probad.distributions._core.lookup import find_family, find_vector_family
from probad.errors import DataError
from probad.modeling.categorical import bind_categorical
from probad.modeling.density import Density
from probad.modeling.families import bind_family
from probad.modeling.gpu_data import for_gpu
from probad.modeling.layout import Choices, Layout, settle
from probad.modeling.model import Model
from probad.modeling.narrow_arrays import flatten_columns
from probad.modeling.options import Options
from probad.modeling.parameters import Parameter
from probad.modeling.priors import Prior
from probad.modeling.terms import function_term

_NO_CUDA = 'its partitions are summed on CPUs, so it cannot be used with device="cuda"'


def bind(model: Any, data: Any, options: Options, *, without_dask: str = "") -> Density:
    """Check everything that a user gave, and put it together.

    `without_dask` is the caller's reason, if it has one, to refuse Dask data.
    """
    data = as_table_or_column(data)
    prior, hardware, weights = options.prior, options.hardware, options.weights
    nan_policy, weight_kind = options.nan_policy, options.weight_kind
    if reason := without_dask or (_NO_CUDA if hardware.is_gpu else ""):
        _require_no_dask(model, data, weights, reason)
    choices = Choices(options.start, options.fixed, options.bounds, options.free)
    if hardware.is_gpu:
        data, weights = for_gpu(model, data, weights)
    if not isinstance(model, Model):
        if find_vector_family(model) is categorical:
            density = bind_categorical(data, choices, prior, weights, hardware, nan_policy)
            return density.weighted_as(weight_kind)
        family = find_family(model)
        if family is not None:
            density = bind_family(family, data, choices, prior, weights, hardware, nan_policy)
            return density.weighted_as(weight_kind)
        if not callable(model):
            raise TypeError(
                "The model must be a function of one row, a family from probad.distributions "
                f"(not frozen), or the name of one, not {type(model).__name__}."
            )
        model = _plain_model(model, choices, prior)

    if as_censored(data, has_weights=False) is not None:
        raise DataError(
            "Censored data is for a family. In a function of your own, pass the ends as columns "
            "and use the family's logsf, logcdf or log_mass."
        )
    declared = model._parameters
    names = _ordered_parameters(model, prior)
    choices.require_known(names, model._row.name)
    prior.require_known(names, model._row.name)
    wanted = [name for name in model._row.arguments if name not in declared]
    shape_names = [name for parameter in declared.values() for name in parameter.data_names]
    checked = Data(
        data,
        model._row,
        wanted,
        weights,
        nan_policy=nan_policy,
        has_rows=model._has_rows,
        shape_names=shape_names,
    )
    layout = Layout([settle(name, declared[name], choices, checked.size) for name in names])
    # Each trial is a pass, so it goes to the GPU only for arrays that are there.
    is_there = any(isinstance(array, Resident) for array in checked.narrow_arrays().values())
    flatten_columns(checked, model._row, layout, hardware if is_there else CPU)
    arguments, weights = checked.arguments, checked.weights
    hardware = checked.hardware(hardware)
    terms = [function_term("the log-density", model._row, layout, arguments, weights, hardware)]
    if model._once is not None:
        terms.append(function_term("the once term", model._once, layout))
    density = Density(model._row.name, terms, checked, layout, prior, bool(choices.start))
    return density.weighted_as(weight_kind)


def _require_no_dask(model: Any, data: Any, weights: Any, reason: str) -> None:
    """Before any pass over it."""
    if "dask" not in sys.modules:
        return
    refuse_dask(weights, "weights", reason)
    if isinstance(data, Mapping):
        used = (*model._row.arguments, weights) if isinstance(model, Model) else data
        for name in (name for name in used if isinstance(name, str) and name in data):
            refuse_dask(data[name], f"Column {name!r}", reason)
    else:
        for part in (data.lower, data.upper) if isinstance(data, Censored) else (data,):
            refuse_dask(part, "The data", reason)


def _plain_model(function: Function, choices: Choices, prior: Prior) -> Model:
    """A function whose parameters are the keys of `start` and `fixed`."""
    given = {**choices.start, **choices.fixed}
    model = Model(function, {name: Parameter(shape=np.shape(given[name])) for name in given})
    row = model._row
    if not given:
        raise ValueError(
            f"Say which arguments of {row.name}({listing(row.arguments)}) are parameters: "
            "pass start={name: value, ...}, or declare them with @probad.likelihood."
        )
    known = dict.fromkeys(row.arguments + prior.names)
    for option, names in (("start", choices.start), ("fixed", choices.fixed)):
        require_known(option, names, known, f"the arguments of {row.name}")
    return model


def _ordered_parameters(model: Model, prior: Prior) -> list[str]:
    """The parameters in the function's order, then those that only `once` or the prior takes."""
    row, once, declared = model._row, model._once, model._parameters
    arguments = dict.fromkeys(row.arguments + (once.arguments if once else ()) + prior.names)
    for name in declared:
        if name not in arguments:
            raise ValueError(
                f"The parameter {name!r} is declared, but is not among the arguments of "
                f"{row.name}: {listing(row.arguments)}.{suggestion(name, arguments)}"
            )
    if once is not None:
        require_known("once", once.required, declared, f"the parameters of {row.name}")
    return [name for name in arguments if name in declared]
