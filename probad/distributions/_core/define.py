"""Build a univariate family from its formulas, and derive the methods that they leave out."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType

from probad.distributions._core.family import Definition, Family, Start
from probad.distributions._core.formulas import (
    Formula,
    Formulas,
    Values,
    extend_density,
    extend_tails,
    mass_from_tails,
    mass_with_complement,
    nested_tails,
    reflected_tails,
    validity,
    with_complement,
)
from probad.distributions._core.parameters import (
    LOC,
    SCALE,
    FamilyParameter,
    from_loc,
    non_negative,
    real_line,
)
from probad.distributions._core.quantiles import in_standard_units, numerical_quantile
from probad.distributions._core.sample import Params
from probad.special._core.elementwise import Inlined


def continuous(
    name: str,
    *shapes: FamilyParameter,
    loc: FamilyParameter = LOC,
    support: Formula = real_line,
    above_loc: bool = False,
    constraint: Formula | None = None,
    log_density: Formula,
    logcdf: Formula,
    logsf: Formula,
    is_symmetric: bool = False,
    log_mass: Formula | None = None,
    standard_ppf: Formula | None = None,
    standard_isf: Formula | None = None,
    quantiles: tuple[Formula, Formula] | None = None,
    moments: Formula,
    start: Start,
    standard_draw: Formula | None = None,
    draw: Formula | None = None,
    default_fixed: Params = MappingProxyType({}),
    must_specify: Mapping[str, str] = MappingProxyType({}),
) -> Family:
    """Create and register a location-scale family. docs/adding-a-family.md explains how."""
    parameters = (*shapes, loc, SCALE)
    if above_loc:
        support, default_fixed = from_loc, {"loc": 0.0, **default_fixed}
    formulas = _formulas(False, parameters, support, log_density, logcdf, logsf, moments)
    if standard_ppf and standard_isf:
        quantile = _scaled_quantile(Inlined(standard_ppf), Inlined(standard_isf))
    elif quantiles:
        quantile = _given_quantile(*map(Inlined, quantiles))
    else:
        quantile = in_standard_units(formulas.quantile)
    formulas = replace(formulas, quantile=quantile)
    if is_symmetric:
        mass = mass_from_tails(formulas.log_density, reflected_tails(formulas.log_tail), False)
        formulas = replace(formulas, log_mass=mass, log_small_mass=mass)
    elif log_mass:
        given = Inlined(log_mass)
        mass = Inlined(lambda p, lower, upper: given(lower, upper, *p))
        formulas = replace(formulas, log_mass=mass, log_small_mass=mass)
    if constraint:
        is_in_domain, holds = formulas.is_valid, Inlined(constraint)
        formulas = replace(formulas, is_valid=Inlined(lambda p: is_in_domain(p) & holds(*p)))
    draw = scaled_draw(standard_draw) if standard_draw else draw
    definition = Definition(parameters, formulas, moments, start, draw, default_fixed, must_specify)
    return Family(name, definition)


def general_continuous(
    name: str,
    *parameters: FamilyParameter,
    support: Formula = real_line,
    log_density: Formula,
    logcdf: Formula,
    logsf: Formula,
    quantiles: tuple[Formula, Formula] | None = None,
    moments: Formula,
    start: Start,
    draw: Formula | None = None,
) -> Family:
    """Create and register a continuous family to which no `loc` and `scale` are appended."""
    formulas = _formulas(False, parameters, support, log_density, logcdf, logsf, moments)
    if quantiles:
        formulas = replace(formulas, quantile=_given_quantile(*map(Inlined, quantiles)))
    return Family(name, Definition(parameters, formulas, moments, start, draw))


def discrete(
    name: str,
    *parameters: FamilyParameter,
    support: Formula = non_negative,
    log_density: Formula,
    logcdf: Formula,
    logsf: Formula,
    moments: Formula,
    start: Start,
    draw: Formula | None = None,
) -> Family:
    """Create and register a family of counts. docs/adding-a-family.md explains how."""
    formulas = _formulas(True, parameters, support, log_density, logcdf, logsf, moments)
    return Family(name, Definition(parameters, formulas, moments, start, draw))


def _formulas(
    is_discrete: bool, parameters: tuple[FamilyParameter, ...], *given: Formula
) -> Formulas:
    """Complete the support, log-density, log-tails and moments. Quantiles are by root finding."""
    bounds, moments = of_tuple(given[0]), of_tuple(given[-1])
    log_density, logcdf, logsf = map(Inlined, given[1:-1])
    density = extend_density(log_density, bounds, is_discrete)
    tail = extend_tails(logcdf, logsf, bounds, is_discrete)
    quantile = numerical_quantile(bounds, density, tail, tail, is_discrete)
    is_valid, mass = validity(parameters), mass_from_tails(density, nested_tails(tail), is_discrete)
    return Formulas(
        is_discrete, is_valid, bounds, density, tail, mass, quantile, tail, mass, moments=moments
    )


@functools.cache  # so that families with the same support share the compiled code
def of_tuple(function: Formula) -> Inlined:
    inlined = Inlined(function)
    return Inlined(lambda p: inlined(*p))


def _given_quantile(ppf: Inlined, isf: Inlined) -> Inlined:
    return Inlined(lambda p, q, is_upper: isf(q, *p) if is_upper else ppf(q, *p))


def _scaled_quantile(ppf: Inlined, isf: Inlined) -> Inlined:
    def quantile(p: Values, q: float, is_upper: bool) -> float:
        shapes, loc, scale = p[:-2], p[-2], p[-1]
        return loc + scale * (isf(q, *shapes) if is_upper else ppf(q, *shapes))

    return Inlined(quantile)


def scaled_draw(standard_draw: Formula) -> Formula:
    """Return the `draw` of a location-scale family, given that for loc = 0 and scale = 1."""
    return lambda rng, shape, *p: p[-2] + p[-1] * standard_draw(rng, shape, *p[:-2])


def wrapper_formulas(
    is_discrete: bool,
    is_valid: Inlined,
    support: Inlined,
    density: Inlined,
    small_tail: Inlined,
    small_mass: Inlined,
    tail: Inlined | None = None,
) -> Formulas:
    """Complete the formulas of a wrapper, whose own are accurate only for small probabilities."""
    tail = tail or with_complement(small_tail)
    mass = mass_with_complement(small_mass, small_tail, is_discrete)
    quantile = numerical_quantile(support, density, tail, small_tail, is_discrete)
    return Formulas(
        is_discrete, is_valid, support, density, tail, mass, quantile, small_tail, small_mass
    )
