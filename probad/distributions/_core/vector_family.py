"""A family whose values or parameters are vectors, and a frozen member of it."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from probad._caching import cached_property
from probad.distributions._core.base import BaseFamily, with_labels
from probad.distributions._core.bound import Partial
from probad.distributions._core.gufunc import Function, GUFunc
from probad.distributions._core.named import FrozenByName
from probad.distributions._core.namespace import Namespace
from probad.distributions._core.parameters import as_floats
from probad.distributions._core.random import Shape, Size, generator, shape_of_draws
from probad.distributions._core.sample import Floats


class VectorFamily(BaseFamily):
    """A family of vectors. Calling it with parameters freezes it. See docs/adding-a-family.md."""

    def __init__(
        self,
        name: str,
        methods: Mapping[str, Function],
        rows: GUFunc,
        *,
        draw: Function,
        likelihood: str,
        prepare: Function = lambda *params: params,
    ) -> None:
        self._methods, self._rows = methods, rows
        self._draw, self._likelihood, self._prepare = draw, likelihood, prepare
        self._is_discrete = "logpmf" in methods
        log_density = methods["logpmf" if self._is_discrete else "logpdf"]
        parameters = list(inspect.signature(log_density).parameters.values())[1:]
        super().__init__(
            name, inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
        )

    def __call__(self, *args: ArrayLike | None, **kwargs: ArrayLike | None) -> "FrozenVector":
        if by_name := FrozenByName.of(self, self._arguments(args, kwargs)):
            return by_name
        params = {
            name: None if value is None else as_floats(name, value).copy()[()]
            for name, value in self._arguments(args, kwargs).items()
        }
        return FrozenVector(self, params, with_labels(*args, *kwargs.values()))

    def rvs(self, *args: Any, size: Size = None, random_state: Any = None, **kwargs: Any) -> Any:
        """Draw random variates, whose core axes follow those of `size`."""
        names = list(self._signature.parameters)
        has_cov = "cov" in names and len(args) == 3 and args[1] is not None  # so no `cholesky`
        args, size = self._split_size(
            args, size, 2 if has_cov and args[2] is not None else len(names)
        )
        return self(*args, **kwargs).rvs(size, random_state)


class FrozenVector(Namespace):
    """A frozen distribution: the methods of a vector family, with the parameters filled in."""

    def __init__(
        self, family: VectorFamily, params: dict[str, Any], labelled: tuple[Any, ...] = ()
    ) -> None:
        self.name = family.name
        self._family, self._params, self._labelled = family, params, labelled
        self._prepared = family._prepare(*params.values())
        given = [each for each in self._prepared if each is not None]
        named = zip(list(family._rows.axes)[1:], [*given, None], strict=False)
        self._settings = {name: as_floats(name, value) for name, value in named}
        self._shape = family._rows.leading_shape(self._settings)

    @cached_property
    def _methods(self) -> dict[str, Any]:  # type: ignore[override]
        params = tuple(self._params.values())
        # Scalar parameters are passed as given, since they may change how x is interpreted.
        params = self._prepared if any(map(np.ndim, params)) else params
        named = dict(zip(self._params, params, strict=True))
        return {name: Partial(each, named) for name, each in self._family._methods.items()}

    def __repr__(self) -> str:
        given = {name: value for name, value in self._params.items() if value is not None}
        return f"{self.name}({', '.join(f'{k}={v.tolist()}' for k, v in given.items())})"

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenVector, (self._family, self._params, self._labelled)

    def rvs(self, size: Size = None, random_state: Any = None) -> Any:
        """Draw random variates, whose core axes follow those of `size`."""
        rows = self._family._rows
        lengths = [value.shape[-1] for name, value in self._settings.items() if rows.axes[name]]
        length = int(max([*lengths, self._settings.get("dim", 0), 1]))
        self._require_valid((length,) * next(iter(rows.axes.values())))
        shape = shape_of_draws(size, self._shape)
        draws = self._family._draw(generator(random_state), shape, *self._settings.values())
        return np.asarray(draws, np.int64 if self._family._is_discrete else float)[()]

    def _require_valid(self, shape_of_value: Shape) -> None:
        """Raise ValueError for invalid parameters, which alone make the log-density NaN."""
        at_zero: Floats = self._family._rows(np.zeros(shape_of_value), *self._settings.values())
        if np.isnan(at_zero).any():
            raise ValueError(f"The parameters of {self} are not valid.")
