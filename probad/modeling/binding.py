"""Bind a model to its data and options, which gives a `Density`."""

import sys
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from probad.data.censored import Censored
from probad.data.dask.columns import as_table_or_column, refuse_dask
from probad.data.signature import Signature
from probad.distributions._categorical import categorical
from probad.distributions._core.lookup import find_family, find_vector_family
from probad.modeling.density import Density
from probad.modeling.descriptions.base import ModelDescription
from probad.modeling.descriptions.categorical import CategoricalDescription
from probad.modeling.descriptions.family import FamilyDescription
from probad.modeling.descriptions.function import FunctionDescription
from probad.modeling.gpu_data import for_gpu
from probad.modeling.layout import Layout
from probad.modeling.options import Options
from probad.modeling.resolution import resolve

_NO_CUDA = 'its partitions are summed on CPUs, so it cannot be used with device="cuda"'


def describe(model: Any, options: Options) -> ModelDescription[Any]:
    """Return the description of whatever a user passed as a model."""
    if hasattr(type(model), "__probad_description__"):  # a `Model`
        return model.__probad_description__(options)
    if find_vector_family(model) is categorical:
        return CategoricalDescription()
    if (family := find_family(model)) is not None:
        return FamilyDescription(family)
    if callable(model):
        return FunctionDescription.undeclared(Signature(model), options)
    raise TypeError(
        "The model must be a function of one row, a family from probad.distributions "
        f"(not frozen), or the name of one, not {type(model).__name__}."
    )


def bind(model: Any, data: Any, options: Options, *, without_dask: str = "") -> Density:
    """Check a user's model, data and options, and combine them.

    `without_dask` is the caller's reason, if it has one, to refuse Dask data.
    """
    description, data = describe(model, options), as_table_or_column(data)
    if reason := without_dask or (_NO_CUDA if options.hardware.is_gpu else ""):
        is_declared = hasattr(type(model), "__probad_description__")
        _require_no_dask(
            description.columns if is_declared else None, data, options.weights, reason
        )
    if options.hardware.is_gpu:
        data, weights = for_gpu(description, data, options.weights)
        options = replace(options, weights=weights)
    options.require_known(description.parameter_names, description.name)
    options = description.with_defaults(options)
    checked, declared = description.read(data, options)
    layout = Layout([resolve(name, each, options) for name, each in declared.items()])
    layout, *others = description.starts(checked, layout, options)
    return Density(
        description.name,
        description.terms(checked, layout, options.hardware) + options.prior.terms(layout),
        layout,
        options.weight_kind,
        description.family,
        other_starts=[other.start for other in others],
        has_given_start=bool(options.start),
    )


def _require_no_dask(columns: Collection[str] | None, data: Any, weights: Any, reason: str) -> None:
    """Refuse Dask data before any pass over it."""
    if "dask" not in sys.modules:
        return
    refuse_dask(weights, "weights", reason)
    if isinstance(data, Mapping):
        used = data if columns is None else (*columns, weights)
        for name in (name for name in used if isinstance(name, str) and name in data):
            refuse_dask(data[name], f"Column {name!r}", reason)
    else:
        for part in (data.lower, data.upper) if isinstance(data, Censored) else (data,):
            refuse_dask(part, "The data", reason)
