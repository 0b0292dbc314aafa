"""Build a univariate family from its formulas, and derive the methods that they leave out."""

from collections.abc import Mapping
from types import MappingProxyType

from probad.distributions._core.family import Definition, Family, Start
from probad.distributions._core.formulas import (
    Formula,
    Formulas,
    extend_density,
    extend_tails,
    mass_from_tails,
    mass_with_complement,
    validity,
    with_complement,
)
from probad.distributions._core.parameters import LOC, SCALE, FamilyParameter, real_line
from probad.distributions._core.quantiles import in_standard_units, numerical_quantile
from probad.special._core.elementwise import Inlined


def define(
    name: str,
    parameters: tuple[FamilyParameter, ...],
    *,
    is_discrete: bool = False,
    support: Formula = real_line,
    log_density: Formula,
    logcdf: Formula,
    logsf: Formula,
    quantiles: tuple[Formula, Formula] | None = None,
    moments: Formula,
    start: Start,
    draw: Formula | None = None,
    default_fixed: Mapping[str, float] = MappingProxyType({}),
    must_specify: Mapping[str, str] = MappingProxyType({}),
) -> Family:
    """Create and register a family. docs/adding-a-family.md gives the contract of each argument."""
    plain_support = Inlined(support)
    bounds = Inlined(lambda p: plain_support(*p))
    density = extend_density(Inlined(log_density), bounds, is_discrete)
    tail = extend_tails(Inlined(logcdf), Inlined(logsf), bounds, is_discrete)
    if quantiles:
        ppf, isf = map(Inlined, quantiles)
        quantile = Inlined(lambda p, q, is_upper: isf(q, *p) if is_upper else ppf(q, *p))
    else:
        quantile = numerical_quantile(bounds, density, tail, tail, is_discrete)
        if parameters[-2:] == (LOC, SCALE):
            quantile = in_standard_units(quantile)
    mass = mass_from_tails(density, tail, is_discrete)
    is_valid = validity(parameters)
    formulas = Formulas(is_discrete, is_valid, bounds, density, tail, mass, quantile, tail, mass)
    definition = Definition(parameters, formulas, moments, start, draw, default_fixed, must_specify)
    return Family(name, definition)


def wrapper_formulas(
    is_discrete: bool,
    is_valid: Inlined,
    support: Inlined,
    density: Inlined,
    small_tail: Inlined,
    small_mass: Inlined,
) -> Formulas:
    """Complete the formulas of a wrapper, whose own are accurate only for small probabilities."""
    tail = with_complement(small_tail)
    mass = mass_with_complement(small_mass, small_tail, is_discrete)
    quantile = numerical_quantile(support, density, tail, small_tail, is_discrete)
    return Formulas(
        is_discrete, is_valid, support, density, tail, mass, quantile, small_tail, small_mass
    )
