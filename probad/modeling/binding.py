"""Bind a model to its data and options, which gives a `Density`."""

import functools
import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from probad.data.checked_rows import CLUSTER
from probad.data.dataset import option_column
from probad.data.groups.clusters import read_clusters
from probad.data.labels import parameter_of
from probad.data.signature import Signature
from probad.distributions._categorical import categorical
from probad.distributions._core.lookup import find_family, find_vector_family
from probad.distributions._ordered_logit import ordered_logit
from probad.modeling.density import Density
from probad.modeling.descriptions.base import Declarations, ModelDescription
from probad.modeling.descriptions.categorical import CategoricalDescription
from probad.modeling.descriptions.family import FamilyDescription
from probad.modeling.descriptions.function import FunctionDescription
from probad.modeling.descriptions.ordered_logit import OrderedLogitDescription
from probad.modeling.latent.declaration import bound_latents, not_on_cpu
from probad.modeling.layout import Layout
from probad.modeling.options import Options
from probad.modeling.parameters import limits_in, with_extremes
from probad.modeling.resolution import resolve, with_given_entries


def describe(model: Any, options: Options) -> ModelDescription[Any]:
    """Return the description of whatever a user passed as a model."""
    if hasattr(type(model), "__probad_description__"):  # a `Model`
        return model.__probad_description__(options)
    if (vector := find_vector_family(model)) is categorical:
        return CategoricalDescription()
    if vector is ordered_logit:
        return OrderedLogitDescription()
    if (family := find_family(model)) is not None:
        return FamilyDescription(family)
    if callable(model):
        return FunctionDescription.undeclared(Signature(model), options)
    raise TypeError(
        "The model must be a function of one row, a family from probad.distributions "
        f"(not frozen), or the name of one, not {type(model).__name__}."
    )


def bind(
    model: Any, data: Any, options: Options, *, needs_memory: str = "", integrates: bool = False
) -> Density:
    """Check a user's model, data and options, and combine them.

    `needs_memory` is the caller's reason, if it has one, to refuse data that is not in memory.
    `integrates` says that it will integrate any latents out.
    """
    description, location = describe(model, options), options.location
    if integrates and location.hardware.is_gpu and (names := description.latent_names()):
        raise not_on_cpu(names)
    data, weights = location.wrap_data(data), location.wrap(options.weights, "weights")
    if needs_memory or weights is not options.weights:
        location = replace(location, needs_memory=needs_memory)
        options = replace(options, weights=weights, location=location)
    if options.cluster is not None:
        options = _with_clusters(options, data)
    options.require_known(description.parameter_names, description.name)
    given, options = options, description.with_defaults(options)
    checked, declared = description.read(data, options)
    _require_suitable_for_latents(description.name, declared, options)
    layout, *others = _starts(description, checked, declared, options)
    for start in options.starts:
        own = description.with_defaults(replace(given, start=start))
        others.append(_starts(description, checked, declared, own)[0])
    terms, latents = description.terms(checked, layout), bound_latents(declared, layout)
    return Density(
        description.name,
        terms + [each.term for each in latents.values() if each.term] + options.prior.terms(layout),
        layout,
        options.weight_kind,
        description.family,
        other_starts=[other.start for other in others],
        has_given_start=bool(options.start),
        has_many_peaks=description.has_many_peaks(layout, options),
        responses=description.responses(checked),
        regression=description.regression(checked),
        latents={
            n: each for n, each in latents.items() if not layout.parameters[n].is_constant().all()
        },
    )


def _require_suitable_for_latents(owner: str, declared: Declarations, options: Options) -> None:
    for name in (name for name, p in declared.items() if p.latent):
        if name in map(parameter_of, options.bounds):
            raise ValueError(f"{name} is latent, so it is real and takes no bounds.")
        if options.weight_kind == "sampling":
            raise ValueError(
                f"{owner} has the latent variable {name}, so it takes no sampling weights. Its "
                "rows are not independent, and the estimates would depend on the weights' scale."
            )


def _starts(
    description: ModelDescription[Any], checked: Any, declared: Declarations, options: Options
) -> list[Layout]:
    """Return the layout at each of the model's starts, given what the options say of them."""
    if any(map(limits_in, options.bounds.values())):
        extreme = functools.partial(description.extreme, checked)
        bounds = {key: with_extremes(pair, extreme) for key, pair in options.bounds.items()}
        options = replace(options, bounds=bounds)
    layout = Layout(list(map(resolve, declared, declared.values(), itertools.repeat(options))))
    starts = description.starts(checked, layout, options)
    if options.with_entries or (options.bounds and _has_bounds_by_entry(layout)):
        return [with_given_entries(each, layout, options) for each in starts]
    return starts


def _has_bounds_by_entry(layout: Layout) -> bool:
    return any(np.ndim(p.lower) or np.ndim(p.upper) for p in layout.parameters.values())


def _with_clusters(options: Options, data: Any) -> Options:
    """Parse the option `cluster`, and have the rows of the data checked together with it."""
    given, location = options.cluster, options.location
    if isinstance(given, str):
        clusters = read_clusters(*option_column(CLUSTER, given, data))
    else:
        clusters = read_clusters(location.wrap(given, CLUSTER), CLUSTER)
    return replace(options, location=replace(location, clusters=clusters))
