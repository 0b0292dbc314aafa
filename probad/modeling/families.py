"""A family of distributions as a model: its parameters, those that it holds, and a start."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from probad._typing import Array
from probad.backends.arguments import Argument, Constant, Variable
from probad.backends.hardware import CPU, Hardware
from probad.distributions._core.family import Definition, Family
from probad.distributions._core.method import Method, flatten
from probad.distributions._core.parameters import FamilyParameter
from probad.modeling.density import Density
from probad.modeling.family_data import Observations
from probad.modeling.layout import Choices, Layout, ResolvedParameter, move_inside, settle
from probad.modeling.parameters import Parameter, simplex
from probad.modeling.priors import Prior
from probad.modeling.terms import Term


def bind_family(
    family: Family,
    data: Any,
    choices: Choices,
    prior: Prior,
    weights: Any,
    hardware: Hardware,
    nan_policy: str,
) -> Density:
    definition = family._definition
    declared = {parameter.name: _declared(parameter) for parameter in definition.parameters}
    choices.require_known(declared, family.name)
    prior.require_known(declared, family.name)
    _require_answers(family, choices)
    choices = _with_held(family, choices, prior)

    observations = Observations(family, data, weights, nan_policy)
    slots = [settle(name, declared[name], choices, observations.data.size) for name in declared]
    for slot, parameter in zip(slots, definition.parameters, strict=True):
        if slot.is_fixed and not parameter.allows(slot.value):
            raise ValueError(f"{family.name} is not defined at {slot.name} = {slot.value}.")
    observations.require_possible(unstarted := Layout(slots))
    known = {s.name: s.value[()] for s in slots if s.is_fixed or s.name in choices.start}
    typical = observations.typical(unstarted)
    hints = [{}, *definition.other_starts(*typical, known)] if len(known) < len(slots) else [{}]
    layout, *others = (Layout(_with_start(definition, slots, known, h, typical)) for h in hints)
    checked, kernel = observations.data, observations.method.__name__.replace("pmf", "pdf")
    hardware = checked.hardware(hardware)
    rows = family_term(family, kernel, layout, checked.arguments, checked.weights, hardware)
    starts, is_given = [other.start for other in others], bool(choices.start)
    return Density(family.name, [rows], checked, layout, prior, is_given, family, starts)


def _declared(parameter: FamilyParameter) -> Parameter:
    if parameter.length:
        return simplex(parameter.length)
    return Parameter(parameter.lower, parameter.upper)


def _require_answers(family: Family, choices: Choices) -> None:
    """Some parameters can be neither held at a default nor fitted unasked."""
    for parameter in family._definition.parameters:
        name, reason = parameter.name, family._definition.must_specify.get(parameter.name, "")
        if name in choices.fixed:
            continue
        remedy = f"Pass fixed={{{name!r}: value}}"
        if parameter.is_integer:
            raise ValueError(f"{family.name} cannot fit the whole number {name}. {remedy}.")
        if parameter.sets_period and name in choices.free:
            raise ValueError(
                f"{family.name} cannot fit {name}, which is the size of a radian in the data's "
                f"units. {remedy}, with 180/π for degrees."
            )
        if reason and name not in choices.free:
            raise ValueError(
                f"{family.name} needs to be told about {name}: {reason} "
                f"{remedy}, or free=[{name!r}] to fit it."
            )


def _with_held(family: Family, choices: Choices, prior: Prior) -> Choices:
    """Fix what the family holds by default, unless the call says otherwise."""
    held = {
        name: value
        for name, value in family._definition.default_fixed.items()
        if name not in choices.free and name not in choices.fixed
    }
    for name, value in held.items():
        is_meant_to_vary = name in choices.bounds or name in prior.distributions
        if is_meant_to_vary or np.any(choices.start.get(name, value) != value):
            raise ValueError(
                f"{family.name} holds {name} at {value:g}, so it takes no start, bounds or prior. "
                f"Pass free=[{name!r}] to fit it, or put another value in fixed."
            )
    return replace(choices, fixed={**held, **choices.fixed})


def _with_start(
    definition: Definition,
    slots: list[ResolvedParameter],
    given: Mapping[str, Any],
    hint: Mapping[str, Any],
    typical: tuple[Any, Any],
) -> list[ResolvedParameter]:
    """Let the family choose the starts that the call leaves open, to suit those that it gives."""
    known = {s.name: _inside(hint, s) for s in slots if s.name in hint} | dict(given)
    while len(known) < len(slots):
        guess = definition.start_for(*typical, known)
        inside = {s.name: _inside(guess, s) for s in slots if s.name not in known}
        # A guess that had to move within its bounds is kept, and the others are guessed again.
        known |= {k: value for k, value in inside.items() if np.any(value != guess[k])} or inside
    return [replace(slot, value=np.array(known[slot.name])) for slot in slots]


def _inside(guess: Mapping[str, Any], slot: ResolvedParameter) -> Any:
    value = guess[slot.name]
    return value if slot.constraint else move_inside(value, slot.lower, slot.upper)


def family_term(
    family: Family,
    kernel: str,
    layout: Layout,
    data: Mapping[str, Argument],
    weights: Array | None = None,
    hardware: Hardware = CPU,
) -> Term:
    """Every number is a scalar argument: the loop vectorises, and no limit is compiled in."""
    definition, given = family._definition, list[Argument]()
    for slot in layout.parameters.values():
        given += [Constant(float(v)) if slot.is_fixed else Variable() for v in slot.value.flat]
    numbers = [
        Constant(n) if isinstance(n, float) else n for n in flatten(definition.entries, given)
    ]
    function = _row_function(family, kernel, tuple(data))
    total = hardware.row_sum(function, [*data.values(), *numbers], weights)
    remake = functools.partial(
        family_term, family, kernel, layout, data=data, weights=weights, hardware=hardware
    )
    return Term("the log-density", total, np.arange(layout.start.size), remake=remake)


def _row_function(family: Family, kernel: str, own: tuple[str, ...]) -> Method:
    function = family._definition.method(kernel, own).flat()
    vars(function)["__probad_origin__"] = _row_function, (family, kernel, own)  # for Dask's workers
    return function
