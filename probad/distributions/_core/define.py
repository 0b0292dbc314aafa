"""Fill in what a family's own formulas leave out."""

from collections.abc import Mapping
from types import MappingProxyType

from probad.distributions._core.family import Definition, Family, Start
from probad.distributions._core.formulas import (
    Formula,
    Formulas,
    density_anywhere,
    mass_from_tails,
    mass_with_complement,
    tails_anywhere,
    validity,
    with_complement,
)
from probad.distributions._core.parameters import LOC, SCALE, FamilyParameter, real_line
from probad.distributions._core.quantiles import in_standard_units, solved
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
    """docs/adding-a-family.md says what each part may assume and must do."""
    plain_support = Inlined(support)
    ends = Inlined(lambda p: plain_support(*p))
    density = density_anywhere(Inlined(log_density), ends, is_discrete)
    tail = tails_anywhere(Inlined(logcdf), Inlined(logsf), ends, is_discrete)
    if quantiles:
        ppf, isf = map(Inlined, quantiles)
        quantile = Inlined(lambda p, q, is_upper: isf(q, *p) if is_upper else ppf(q, *p))
    else:
        quantile = solved(ends, density, tail, tail, is_discrete)
        if parameters[-2:] == (LOC, SCALE):
            quantile = in_standard_units(quantile)
    mass = mass_from_tails(density, tail, is_discrete)
    is_valid = validity(parameters)
    formulas = Formulas(is_discrete, is_valid, ends, density, tail, mass, quantile, tail, mass)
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
    """Those of a truncation or a mixture, whose own are accurate only for small probabilities."""
    tail = with_complement(small_tail)
    mass = mass_with_complement(small_mass, small_tail, is_discrete)
    quantile = solved(support, density, tail, small_tail, is_discrete)
    return Formulas(
        is_discrete, is_valid, support, density, tail, mass, quantile, small_tail, small_mass
    )
