"""Bind a model to its data and options, which gives a `Density`."""

import itertools
from dataclasses import replace
from typing import Any

from probad.data.signature import Signature
from probad.distributions._categorical import categorical
from probad.distributions._core.lookup import find_family, find_vector_family
from probad.modeling.density import Density
from probad.modeling.descriptions.base import ModelDescription
from probad.modeling.descriptions.categorical import CategoricalDescription
from probad.modeling.descriptions.family import FamilyDescription
from probad.modeling.descriptions.function import FunctionDescription
from probad.modeling.layout import Layout
from probad.modeling.options import Options
from probad.modeling.resolution import resolve, with_given_entries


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


def bind(model: Any, data: Any, options: Options, *, needs_memory: str = "") -> Density:
    """Check a user's model, data and options, and combine them.

    `needs_memory` is the caller's reason, if it has one, to refuse data that is not in memory.
    """
    description, location = describe(model, options), options.location
    data, weights = location.wrap_data(data), location.wrap(options.weights, "weights")
    if needs_memory or weights is not options.weights:
        location = replace(location, needs_memory=needs_memory)
        options = replace(options, weights=weights, location=location)
    options.require_known(description.parameter_names, description.name)
    options = description.with_defaults(options)
    checked, declared = description.read(data, options)
    layout = Layout(list(map(resolve, declared, declared.values(), itertools.repeat(options))))
    starts = description.starts(checked, layout, options)
    if options.with_entries:
        starts = [with_given_entries(each, layout, options) for each in starts]
    layout, *others = starts
    return Density(
        description.name,
        description.terms(checked, layout) + options.prior.terms(layout),
        layout,
        options.weight_kind,
        description.family,
        other_starts=[other.start for other in others],
        has_given_start=bool(options.start),
        has_many_peaks=description.has_many_peaks(layout, options),
    )
