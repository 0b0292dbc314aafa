"""The description of a family of scalar distributions, which chooses its own starting values."""

import functools
import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from probad.backends.arguments import Argument, Constant, Variable
from probad.data.dataset import Data
from probad.distributions._core.family import Family
from probad.distributions._core.method import Method, flatten
from probad.modeling.descriptions.base import Declarations, ModelDescription
from probad.modeling.descriptions.observations import Observations
from probad.modeling.layout import Layout
from probad.modeling.options import Options
from probad.modeling.parameters import Parameter, simplex
from probad.modeling.resolution import move_inside
from probad.modeling.resolved import ResolvedParameter
from probad.modeling.terms import Term, TermRole


class FamilyDescription(ModelDescription[Observations]):
    """A family fitted to one column, which may be censored."""

    family: Family

    def __init__(self, family: Family) -> None:
        self.name, self.family, self._definition = family.name, family, family._definition
        self.parameter_names = self.declared = {
            p.name: simplex(p.length) if p.length else Parameter(p.lower, p.upper)
            for p in self._definition.parameters
        }

    def with_defaults(self, options: Options) -> Options:
        self._require_choices(options)
        return hold_defaults(self.name, self._definition.default_fixed, options)

    def read(self, data: Any, options: Options) -> tuple[Observations, Declarations]:
        return Observations.read(self.family, data, options), self.declared

    def extreme(self, data: Observations, limit: str) -> float:
        return data.extreme(limit)

    def starts(self, data: Observations, layout: Layout, options: Options) -> list[Layout]:
        self.require_possible(data, layout)
        return self.estimated_starts(data.representative_values(layout), layout, options)

    def require_possible(self, data: Observations, layout: Layout) -> None:
        """Raise if a fixed value is invalid, or if no values of the others allow the data."""
        for p, declared in zip(
            layout.parameters.values(), self._definition.parameters, strict=True
        ):
            if p.is_fixed and not declared.allows(p.value):
                raise ValueError(f"{self.name} is not defined at {p.name} = {p.value}.")
        data.require_in_support(layout)

    def estimated_starts(
        self, sample: tuple[Any, Any], layout: Layout, options: Options
    ) -> list[Layout]:
        """Return the starts for some values and their weights."""
        resolved = list(layout.parameters.values())
        given = {p.name: p.value[()] for p in resolved if p.is_fixed or p.name in options.start}
        hints = self._definition.other_starts(*sample, given) if len(given) < len(resolved) else []
        starts = [self._complete_start(resolved, given, hint, sample) for hint in [{}, *hints]]
        is_angle_free = self._definition.is_circular and "loc" in layout.positions
        if is_angle_free and ("loc" in options.bounds or "loc" in options.prior.names):
            mean = self._definition.start_for(
                *sample, {k: given[k] for k in given.keys() - {"loc"}}
            )
            turns = _turns(mean, layout.parameters["loc"], options)
            turned = [self._complete_start(resolved, given | {"loc": t}, {}, sample) for t in turns]
            starts = starts + turned if "loc" in given else turned or starts
        return starts

    def responses(self, data: Observations) -> Collection[str]:
        return data.checked.given_names

    def has_many_peaks(self, layout: Layout, options: Options) -> bool | None:
        return self.peaks_with(layout.positions, options)

    def peaks_with(self, names: Collection[str], options: Options) -> bool | None:
        """Return `has_many_peaks`, given the names of the free parameters."""
        free = [p for p in self._definition.parameters if p.name in names]
        if any(parameter.has_many_peaks for parameter in free):
            # A free scale grows to cover the clusters, and merges most of their peaks.
            return "scale" in options.fixed or "scale" in options.bounds or None
        return None if options.prior.names or self._definition.more_starts else False

    def terms(self, data: Observations, layout: Layout) -> list[Term]:
        return [family_term(self.family, data.kernel, layout, data.checked)]

    def _require_choices(self, options: Options) -> None:
        """Raise for a parameter that has no default value, and must not be fitted by default."""
        for parameter in self._definition.parameters:
            if (name := parameter.name) in options.fixed:
                continue
            remedy = f"Pass fixed={{{name!r}: value}}"
            if parameter.is_integer:
                raise ValueError(f"{self.name} cannot fit the whole number {name}. {remedy}.")
            if parameter.sets_period and name in options.free:
                raise ValueError(
                    f"{self.name} cannot fit {name}, which is the size of a radian in the data's "
                    f"units. {remedy}, with 180/π for degrees."
                )
            if (reason := self._definition.must_specify.get(name)) and name not in options.free:
                raise ValueError(
                    f"{self.name} needs to be told about {name}: {reason} "
                    f"{remedy}, or free=[{name!r}] to fit it."
                )

    def _complete_start(
        self,
        resolved: list[ResolvedParameter],
        given: Mapping[str, Any],
        hint: Mapping[str, Any],
        sample: tuple[Any, Any],
    ) -> Layout:
        """Estimate the starting values that are neither given nor hinted, conditional on those."""
        known = {p.name: _inside(hint, p) for p in resolved if p.name in hint} | dict(given)
        while len(known) < len(resolved):
            guess = self._definition.start_for(*sample, known)
            inside = {p.name: _inside(guess, p) for p in resolved if p.name not in known}
            # An estimate that had to move inside its bounds is kept, and the others are redone.
            known |= {k: v for k, v in inside.items() if np.any(v != guess[k])} or inside
        return Layout([replace(p, value=np.array(known[p.name])) for p in resolved])


def hold_defaults(owner: str, default_fixed: Mapping[str, float], options: Options) -> Options:
    """Return the options with each default added to `fixed`, unless it is there or in `free`."""
    defaults = {
        name: value
        for name, value in default_fixed.items()
        if name not in options.free and name not in options.fixed
    }
    for name, value in defaults.items():
        is_meant_to_vary = name in options.bounds or name in options.prior.keys
        if is_meant_to_vary or np.any(options.start.get(name, value) != value):
            raise ValueError(
                f"{owner} holds {name} at {value:g}, so it takes no start, bounds or "
                f"prior. Pass free=[{name!r}] to fit it, or put another value in fixed."
            )
    return replace(options, fixed={**defaults, **options.fixed}) if defaults else options


def _inside(guess: Mapping[str, Any], parameter: ResolvedParameter) -> Any:
    if parameter.constraint:
        return guess[parameter.name]
    return move_inside(guess[parameter.name], float(parameter.lower), float(parameter.upper))


def _turns(mean: Mapping[str, Any], loc: ResolvedParameter, options: Options) -> list[float]:
    """Return starts for an angle: the data's direction, on the turns near its prior or bounds.

    The likelihood is the same on every turn, so a search would stay on the one where it began.
    """
    turn, centre, reach = math.tau * mean["scale"], 0.0, 2
    if (prior := options.prior.distributions.get("loc")) is not None:
        centre, reach = float(prior.mean()), 1
        centre = centre if math.isfinite(centre) else float(prior.ppf(0.5))
    lower, upper = float(loc.lower), float(loc.upper)
    centre = min(max(centre, lower), upper)
    nearest = mean["loc"] + turn * np.round((centre - mean["loc"]) / turn)
    turns = [nearest + k * turn for k in sorted(range(-reach, reach + 1), key=abs)]
    if inside := [each for each in turns if lower < each < upper]:
        return inside
    return [move_inside(end, lower, upper) for end in (lower, upper)]


def family_term(
    family: Family, kernel: str, layout: Layout, data: Data | Mapping[str, Argument]
) -> Term:
    """Return the sum over the rows of one of a family's kernels, such as "logpdf".

    Every number is a scalar argument, so the loop vectorises and no constant is compiled in.
    """
    given: list[Argument] = []
    for p in layout.parameters.values():
        given += [Constant(float(v)) if p.is_fixed else Variable() for v in p.value.flat]
    numbers = flatten(family._definition.entries, given)
    rest = {k: Constant(n) if isinstance(n, float) else n for k, n in enumerate(numbers)}
    columns, checked = (data.arguments, data) if isinstance(data, Data) else (data, None)
    function, entries = FamilyKernel(family, kernel, tuple(columns)), np.arange(layout.start.size)
    return Term(TermRole.ROWS, function, {**columns, **rest}, entries, checked)


class FamilyKernel(NamedTuple):
    """A picklable reference to one of a family's kernels."""

    family: Family
    kernel: str
    columns: tuple[str, ...]

    @property
    def positional(self) -> Method:
        return _flat_method(self)


@functools.lru_cache(maxsize=64)
def _flat_method(kernel: FamilyKernel) -> Method:
    function = kernel.family._definition.method(kernel.kernel, kernel.columns).flat()
    # This lets another process rebuild the function.
    vars(function)["__probad_origin__"] = getattr, (kernel, "positional")
    return function
