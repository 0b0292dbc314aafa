"""A model that the user writes as a function: its decorators, and its bound log-density."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from probad._typing import Array
from probad.data.columns import as_numbers
from probad.data.signature import Function, Signature
from probad.data.snapshots import LIMIT_FOR_LOG_DENSITIES
from probad.engine.frontend.overloads import finds_substitutes
from probad.modeling.binding import bind
from probad.modeling.density import Density
from probad.modeling.descriptions.function import FunctionDescription
from probad.modeling.objective import Objective
from probad.modeling.options import Options, read_flag
from probad.modeling.parameters import Parameter
from probad.modeling.resolved import Value
from probad.modeling.transforms.unconstrained import Unconstrained


class _CheckedDensity(Objective):
    """A density whose derivatives get the self-check whenever the rows take a new path."""

    def __init__(self, density: Density) -> None:
        super().__init__(density.name, density.layout)
        self._density = density
        self._settled: set[str] = set()  # the methods that have no further path to check

    def value(self, x: Array) -> float:
        return self._density.value(x)

    def gradient(self, x: Array) -> tuple[float, Array]:
        return self._checked("gradient", x)

    def hessian(self, x: Array) -> tuple[float, Array, Array]:
        return self._checked("hessian", x)

    def hvp(self, x: Array, direction: Array) -> tuple[Array, Array]:
        return self._checked("hvp", x, direction)

    def _checked(self, method: str, theta: Array, *others: Array) -> Any:
        result = getattr(self._density, method)(theta, *others)
        if method not in self._settled and not self._density.check_new_path(theta, method):
            self._settled.add(method)
        return result


class LogDensity:
    """The result of `Model.bind`, for any optimiser or sampler that works on a vector of reals.

    Where the model is impossible or undefined, the value is -inf or NaN and nothing is raised.

    Attributes:
        dim: The length of the vector `u`, which covers the parameters that are not fixed.
        n_omitted: The number of rows that `nan_policy="omit"` dropped.
    """

    def __init__(self, density: Density, jacobian: bool) -> None:
        self._density, self._objective = density, Unconstrained(_CheckedDensity(density), jacobian)
        self.dim: int = self._objective.start.size
        self.n_omitted: int = density.n_omitted

    def __repr__(self) -> str:
        return f"<LogDensity of {self._density.name}, dim={self.dim}>"

    def __call__(self, u: ArrayLike) -> float:
        return self._unchanged().value(self._vector(u, "u"))

    def value_and_grad(self, u: ArrayLike) -> tuple[float, Array]:
        """Return the log-density and its gradient in u."""
        return self._unchanged().gradient(self._vector(u, "u"))

    def hessian(self, u: ArrayLike) -> Array:
        """Return the matrix of second derivatives in u."""
        return self._unchanged().hessian(self._vector(u, "u"))[2]

    def hvp(self, u: ArrayLike, v: ArrayLike) -> Array:
        """Return `hessian(u) @ v`, without forming the matrix."""
        return self._unchanged().hvp(self._vector(u, "u"), self._vector(v, "v"))[1]

    def constrain(self, u: ArrayLike) -> dict[str, Value]:
        """Return every parameter by name on the declared scale, including the fixed ones."""
        return self._density.layout.values(self._objective.theta(self._vector(u, "u")))

    def unconstrain(self, params: Mapping[str, ArrayLike] | None = None) -> Array:
        """Invert `constrain`. With no argument, return the vector of the starting values."""
        layout = self._density.layout
        theta = layout.start if params is None else layout.join(params, self._density.name)
        return self._objective.coordinates(theta)

    def _unchanged(self) -> Unconstrained:
        self._density.require_unchanged()
        return self._objective

    def _vector(self, given: Any, name: str) -> Array:
        if isinstance(given, Mapping):
            raise TypeError(f"{name} must be a vector. unconstrain() makes one from a dict.")
        vector = as_numbers(given, name).astype(np.float64, copy=False)
        if vector.shape != (self.dim,):
            raise ValueError(f"{name} must have shape ({self.dim},), not {vector.shape}.")
        return vector


class Model:
    """A function declared with `@likelihood` or `@model`. It can be called like the function."""

    def __init__(
        self,
        function: Function,
        parameters: Mapping[str, Parameter],
        once: Function | None = None,
        *,
        has_rows: bool = True,
    ) -> None:
        if not callable(function):
            raise TypeError(f"A model is made from a function, not {type(function).__name__}.")
        functools.update_wrapper(self, function, updated=())
        self._row = Signature(function)
        self._once = None if once is None else Signature(once)
        self._parameters = dict(parameters)
        self._has_rows = has_rows

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._row.function(*args, **kwargs)

    @property
    def __probad_function__(self) -> Function:
        """The function that `grad` and the other transformations differentiate."""
        return self._row.function

    def __probad_source__(self) -> Function:
        return self._row.function

    def __probad_rewrap__(self, change: Callable[[Function], Function]) -> Function:
        return change(self._row.function)

    def __probad_description__(self, options: Options) -> FunctionDescription:
        return FunctionDescription(self._row, self._parameters, options, self._once, self._has_rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self._row, self._parameters, self._once, self._has_rows)

    def __repr__(self) -> str:
        return f"<Model {self._row.name}({', '.join(self._row.arguments)})>"

    def bind(
        self,
        data: Any = None,
        *,
        jacobian: bool = True,
        start: Mapping[str, ArrayLike] | None = None,
        fixed: Mapping[str, ArrayLike] | None = None,
        free: Iterable[str] = (),
        bounds: Mapping[str, tuple[float | str | None, float | str | None]] | None = None,
        prior: Mapping[str, Any] | Function | None = None,
        weights: ArrayLike | None = None,
        weight_kind: str = "frequency",
        nan_policy: str = "raise",
        device: str = "cpu",
        threads: int | None = None,
    ) -> LogDensity:
        """Return the log-density of an unconstrained vector, for other optimisers and samplers.

        With `jacobian` it is the density of that vector, which a sampler needs. Without, its
        maximum is that of `fit`. The other options are those of `fit`.
        """
        options = Options.parse(
            start, fixed, free, bounds, prior, weights, weight_kind, nan_policy, device, threads
        )
        jacobian, location = read_flag("jacobian", jacobian), options.location
        options = replace(options, location=replace(location, copy_limit=LIMIT_FOR_LOG_DENSITIES))
        return LogDensity(bind(self, data, options), jacobian)


@finds_substitutes
def _function_of(value: object) -> Function | None:
    """Let compiled code call a model as Python does."""
    return value.__probad_function__ if isinstance(value, Model) else None


def likelihood(once: Function | None = None, **params: Parameter) -> Callable[[Function], Model]:
    """Declare the parameters of a function that gives the log-density of one row of data.

    Its other arguments are data, matched by name. `once` is a function of parameters by name, and
    of whole items of the data, which is added to the sum over the rows a single time.

        @likelihood(mu=real(), sigma=positive())
        def normal(x, mu, sigma):
            return -0.5 * ((x - mu) / sigma) ** 2 - math.log(sigma * math.sqrt(2 * math.pi))
    """
    if isinstance(once, Parameter):
        raise TypeError("once is the name of an option of likelihood. Give the parameter another.")
    _require_declarations("likelihood", params)
    if once is not None and not callable(once):
        raise TypeError(
            "once must be a function of parameters by name, as in once=lambda events: -events, "
            f"not {type(once).__name__}."
        )
    return lambda function: Model(function, params, once)


def model(_function: None = None, /, **params: Parameter) -> Callable[[Function], Model]:
    """Declare the parameters of a function that gives a whole log-density at once.

    Its other arguments are data, matched by name. Arrays arrive whole, and may differ in length.

        @model(phi=interval(-1, 1), sigma=positive())
        def autoregression(y, phi, sigma):
            return norm.logpdf(y[1:], phi * y[:-1], sigma).sum()
    """
    # `_function` catches a bare @model, so that it gets this explanation too.
    _require_declarations("model", params if _function is None else {})
    return lambda function: Model(function, params, has_rows=False)


def _rebuilt(
    row: Signature, parameters: Mapping[str, Parameter], once: Signature | None, has_rows: bool
) -> Model:
    return Model(row.function, parameters, once.function if once else None, has_rows=has_rows)


def _require_declarations(decorator: str, params: Mapping[str, Any]) -> None:
    if not params:
        raise TypeError(f"{decorator} needs the parameters by name, as in @{decorator}(mu=real()).")
    for name, declared in params.items():
        if not isinstance(declared, Parameter):
            raise TypeError(
                f"Declare {name} with real(), positive(), interval(lower, upper) or a constraint "
                f"such as simplex(3), or with latent(), not {declared!r}."
            )
