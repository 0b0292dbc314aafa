"""A univariate family of distributions, and a frozen member of it."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from probad._caching import cached_property
from probad.distributions._core.base import BaseFamily, Rebuild, with_labels
from probad.distributions._core.bound import Partial
from probad.distributions._core.formulas import Formulas, Values
from probad.distributions._core.method import Entries, Method, as_arrays, flatten, signature_of
from probad.distributions._core.named import FrozenByName
from probad.distributions._core.namespace import Namespace
from probad.distributions._core.parameters import FamilyParameter
from probad.distributions._core.random import Size, generator, open_uniform, shape_of_draws
from probad.distributions._core.sample import Params, Sample

Start = Callable[[Sample, Params], Params]

_ENDPOINT_GAPS = (0.02, 3.0)  # in standard deviations of the data
_POINT_ARGUMENTS = {
    **dict.fromkeys(("logpdf", "pdf", "cdf", "logcdf", "sf", "logsf"), ("x",)),
    "log_mass": ("lower", "upper"),
    "ppf": ("q",),
    "isf": ("q",),
    **dict.fromkeys(("mean", "var", "std"), ()),
}


@dataclass(frozen=True, eq=False)
class Definition:
    """The parameters, formulas and starting values of a family. See docs/adding-a-family.md."""

    entries: Entries
    formulas: Formulas
    moments: Callable[..., tuple[Any, Any]]
    start: Start
    draw: Callable[..., Any] | None = None
    default_fixed: Params = field(default_factory=dict)
    must_specify: Mapping[str, str] = field(default_factory=dict)
    more_starts: Callable[[Sample, Params], Iterable[Params]] | None = None
    rebuild: Rebuild | None = None  # for a wrapper

    @cached_property
    def parameters(self) -> tuple[FamilyParameter, ...]:
        return tuple(entry for entry in self.entries if isinstance(entry, FamilyParameter))

    @property
    def is_circular(self) -> bool:
        return any(parameter.sets_period for parameter in self.parameters)

    def method(self, name: str, at: tuple[str, ...], entries: Entries | None = None) -> Method:
        kernel = self.formulas.kernels[name]
        if self.formulas.is_discrete:
            name, at = name.replace("pdf", "pmf"), tuple("k" if a == "x" else a for a in at)
        if any(parameter.name == "q" for parameter in self.parameters):
            at = tuple("probability" if a == "q" else a for a in at)
        return Method(name, kernel, at, entries or self.entries)

    def methods(self, entries: Entries | None = None) -> dict[str, Method]:
        known = (each for each in _POINT_ARGUMENTS.items() if each[0] in self.formulas.kernels)
        made = (self.method(name, at, entries) for name, at in known)
        return {method.__name__: method for method in made}

    def as_tuple(self, params: Params) -> Values | None:
        """Return the tuple that the formulas take, or None if the parameters are arrays."""
        values = [each for p in self.parameters for each in as_arrays(p, params[p.name])]
        if any(map(np.ndim, values)):
            return None
        return tuple(map(np.float64, flatten(self.entries, values)))

    def start_for(
        self, x: NDArray[Any], weights: NDArray[Any] | None, fixed: Params
    ) -> dict[str, Any]:
        """Return starting values of all parameters, which are equivariant in the data's units.

        Every row with a positive weight has a positive density there, unless `fixed` rules it out.
        """
        # Data that no parameters can fit may give NaN. The fit reports what is wrong with them.
        with np.errstate(all="ignore"):
            estimates = {**self.start(Sample.of(x, weights), fixed), **fixed}
        return {p.name: np.array(estimates[p.name], dtype=float)[()] for p in self.parameters}

    def other_starts(
        self, x: NDArray[Any], weights: NDArray[Any] | None, fixed: Params
    ) -> list[Params]:
        """Return alternative starting values of some parameters, for a multimodal likelihood."""
        free = [p for p in self.parameters if p.name not in fixed]
        starts: list[Params] = [{p.name: value} for p in free for value in p.extra_starts]
        with np.errstate(all="ignore"):
            if "loc" not in fixed and ("loc" in self.default_fixed or "loc" in self.must_specify):
                sample = Sample.of(x, weights)  # try two distances to the lower endpoint
                starts += [{"loc": sample.lowest - k * sample.spread()} for k in _ENDPOINT_GAPS]
            return starts + list(
                self.more_starts(Sample.of(x, weights), fixed) if self.more_starts else ()
            )


class Family(BaseFamily):
    """A univariate family of distributions. Calling it with parameters freezes it."""

    def __init__(self, name: str, definition: Definition) -> None:
        super().__init__(name, signature_of(definition.parameters), definition.rebuild)
        self._definition = definition

    @cached_property
    def _methods(self) -> dict[str, Method]:  # type: ignore[override]
        return self._definition.methods()

    @property
    def _log_density(self) -> Method:
        return self._methods["logpmf" if self._definition.formulas.is_discrete else "logpdf"]

    @cached_property
    def _end(self) -> Method:
        return self._definition.method("end", ("is_upper",))

    def __call__(self, *args: ArrayLike, **kwargs: ArrayLike) -> "Frozen":
        if by_name := FrozenByName.of(self, self._arguments(args, kwargs)):
            return by_name
        return Frozen(self, self._bind(args, kwargs), with_labels(*args, *kwargs.values()))

    def support(self, *args: ArrayLike, **kwargs: ArrayLike) -> tuple[Any, Any]:
        """Return the endpoints of the support, or NaN for invalid parameters."""
        params = self._bind(args, kwargs)
        # A wrapper's test of its parameters may need a density, which only compiled code has.
        if self._rebuild or (p := self._definition.as_tuple(params)) is None:
            return self._end(False, **params), self._end(True, **params)
        formulas = self._definition.formulas
        with np.errstate(all="ignore"):  # one member is not worth compiling a kernel for
            lowest, highest = formulas.support(p) if formulas.is_valid(p) else (math.nan, math.nan)
        return np.float64(lowest), np.float64(highest)

    def mean(self, *args: ArrayLike, **kwargs: ArrayLike) -> Any:
        """Return the mean, or NaN for invalid parameters."""
        return self._moment(0, self._bind(args, kwargs))

    def var(self, *args: ArrayLike, **kwargs: ArrayLike) -> Any:
        """Return the variance, or NaN for invalid parameters."""
        return self._moment(1, self._bind(args, kwargs))

    def std(self, *args: ArrayLike, **kwargs: ArrayLike) -> Any:
        """Return the standard deviation, or NaN for invalid parameters."""
        return np.sqrt(self.var(*args, **kwargs))

    def rvs(
        self, *args: ArrayLike, size: Size = None, random_state: Any = None, **kwargs: ArrayLike
    ) -> Any:
        """Draw random variates. `random_state` is a seed, a `Generator` or a `RandomState`."""
        count = len(self._definition.parameters)
        if self._definition.formulas.is_discrete and len(args) > count:  # SciPy has `loc` next
            if len(args) > count + 2 or np.any(args[count]):
                raise TypeError(
                    f"In SciPy, the argument after the parameters of {self.name}.rvs is loc, which "
                    "probad's counts do not have. Pass size by name, or add a shift to the draws."
                )
            args = args[:count] + args[count + 1 :]
        args, size = self._split_size(args, size, count)
        params = self._bind(args, kwargs)
        is_valid = self._is_valid(params)
        if not is_valid.all():
            raise ValueError(f"The parameters of {Frozen(self, params)} are not valid.")
        shape, rng = shape_of_draws(size, is_valid.shape), generator(random_state)
        if self._definition.draw:
            draws = self._definition.draw(rng, shape, *params.values())
        else:
            draws = self.ppf(open_uniform(rng, shape), **params)
        return np.asarray(draws, np.int64 if self._definition.formulas.is_discrete else float)[()]

    def _is_valid(self, params: Params) -> NDArray[np.bool_]:
        return np.asarray(~np.isnan(self.support(**params)[0]))

    def _moment(self, index: int, params: Params) -> Any:
        with np.errstate(all="ignore"):
            moment = self._definition.moments(*params.values())[index]
        return np.where(self._is_valid(params), moment, math.nan)[()]

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        given = self._arguments(args, kwargs)
        for parameter in self._definition.parameters:
            as_arrays(parameter, given[parameter.name])
        return {name: np.array(value, dtype=float)[()] for name, value in given.items()}


class Frozen(Namespace):
    """A frozen distribution: the methods of a family, with the parameters filled in."""

    def __init__(
        self, family: Family, params: dict[str, Any], labelled: tuple[Any, ...] = ()
    ) -> None:
        self.name = family.name
        self._family, self._params, self._labelled = family, params, labelled

    @cached_property
    def _methods(self) -> dict[str, Any]:  # type: ignore[override]
        """Bind the parameters to the methods. Compiled code needs them to be scalars."""
        definition = self._family._definition
        if (p := definition.as_tuple(self._params)) is None:
            methods = self._family._methods.items()
            return {name: Partial(each, self._params) for name, each in methods}
        return definition.methods(tuple(map(float, p)))

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in self._params.items())
        return f"{self.name}({settings})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Frozen, (self._family, self._params, self._labelled)

    def support(self) -> tuple[Any, Any]:
        """Return the endpoints of the support."""
        return self._family.support(**self._params)

    def mean(self) -> Any:
        return self._family.mean(**self._params)

    def var(self) -> Any:
        return self._family.var(**self._params)

    def std(self) -> Any:
        return self._family.std(**self._params)

    def rvs(self, size: Size = None, random_state: Any = None) -> Any:
        """Draw random variates. `random_state` is a seed, a `Generator` or a `RandomState`."""
        return self._family.rvs(size=size, random_state=random_state, **self._params)
