"""The options that `fit`, `laplace`, `sample` and `Model.bind` have in common."""

import numbers
import reprlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from probad._caching import cached_property
from probad.backends.hardware import Hardware
from probad.data.labels import parameter_of
from probad.data.location import Location
from probad.data.names import require_known
from probad.modeling.parameters import Parameter, limits_in
from probad.modeling.priors import Prior


@dataclass(frozen=True, eq=False)
class Options:
    """One call's options, each in a single form. The docstring of `fit` gives their meanings."""

    start: Mapping[str, Any]
    fixed: Mapping[str, Any]
    free: tuple[str, ...]
    bounds: Mapping[str, Any]
    prior: Prior
    weights: Any
    weight_kind: str
    nan_policy: str
    location: Location
    cluster: Any = None
    starts: tuple[Mapping[str, Any], ...] = ()  # those that are listed, besides `start`

    @classmethod
    def parse(
        cls,
        start: Mapping[str, Any] | None = None,
        fixed: Mapping[str, Any] | None = None,
        free: str | Iterable[str] | None = (),
        bounds: Mapping[str, Any] | None = None,
        prior: Any = None,
        weights: Any = None,
        weight_kind: str = "frequency",
        nan_policy: str = "raise",
        device: str = "cpu",
        threads: int | None = None,
    ) -> Self:
        """Read the user's arguments, in the order that the public functions list them."""
        if not (isinstance(weight_kind, str) and weight_kind in ("frequency", "sampling")):
            raise ValueError(f"weight_kind must be 'frequency' or 'sampling', not {weight_kind!r}.")
        return cls(
            _by_name("start", start),
            _by_name("fixed", fixed),
            _names("free", free),
            _by_name("bounds", bounds),
            Prior(prior),
            weights,
            weight_kind,
            nan_policy,
            Location(Hardware(device, threads)),
        )

    @cached_property
    def with_entries(self) -> set[str]:
        """The parameters of which an option names a single entry."""
        keys = (*self.start, *self.fixed, *self.bounds, *self.prior.keys)
        return {name for key in keys if (name := parameter_of(key)) != key} if keys else set()

    def with_starts(self, starts: Any) -> tuple[Self, int]:
        """Read the option `starts`. Returns the options, and how many starts to draw at random."""
        if isinstance(starts, numbers.Integral) and not isinstance(starts, bool):
            if starts < 1:
                raise ValueError(f"starts must be at least 1, not {starts}.")
            return self, int(starts) - 1
        is_list = isinstance(starts, Iterable) and not isinstance(starts, str | Mapping)
        given: list[Any] = list(starts) if is_list else [None]
        if not all(hasattr(each, "keys") for each in given):
            raise TypeError(
                "starts must be a count, or a list of dicts by parameter name, as in "
                f"starts=[{{'loc': 0}}, {{'loc': 5}}], not {reprlib.repr(starts)}."
            )
        if not given:
            raise ValueError("starts is empty. List at least one start, or leave it out.")
        first = dict(given[0])
        others = given[1:] if set(first).isdisjoint(self.start) else given
        listed = tuple({**self.start, **dict(each)} for each in others)
        return replace(self, start={**first, **self.start}, starts=listed), 0

    def references(self, declared: Mapping[str, Parameter]) -> list[str]:
        """Return the strings that refer to the data, in some declarations and in `bounds`."""
        own = [text for p in declared.values() if p.shape or p.limits for text in p.references]
        return own + [text for pair in self.bounds.values() for text in limits_in(pair)]

    def require_known(self, parameters: Collection[str], owner: str) -> None:
        """Raise if an option names something other than a parameter of the model `owner`."""
        what = f"the parameters of {owner}"
        for option in ("start", "fixed", "bounds", "free"):
            if names := getattr(self, option):
                names = names if option == "free" else map(parameter_of, names)
                require_known(option, names, parameters, what)
        for start in self.starts:
            require_known("starts", map(parameter_of, start), parameters, what)
        for name in self.free:
            if name in self.fixed:
                raise ValueError(f"{name} is in both fixed and free.")
        require_known("prior", self.prior.required, parameters, what)


def read_flag(option: str, given: Any) -> bool:
    """Return an option that is true or false. Text such as "False" would count as true."""
    if not (isinstance(given, numbers.Integral | np.bool_) and given in (0, 1)):
        raise TypeError(f"{option} must be True or False, not {given!r}.")
    return bool(given)


def _names(option: str, given: Any) -> tuple[str, ...]:
    if given is None or (type(given) is tuple and not given):
        return ()
    if isinstance(given, str):
        return (given,)
    is_list = isinstance(given, Iterable) and not isinstance(given, Mapping)
    names = tuple(given) if is_list else (None,)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{option} must be a list of parameter names, not {given!r}.")
    return names


def _by_name(option: str, given: Any) -> dict[str, Any]:
    if given is None:
        return {}
    if not hasattr(given, "keys"):
        raise TypeError(f"{option} must be a dict by parameter name, not {type(given).__name__}.")
    return dict(given)
