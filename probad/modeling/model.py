"""The decorators that declare the parameters of a log-density function, and their result."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike

from probad.data.signature import Function, Signature
from probad.modeling.binding import bind
from probad.modeling.descriptions.function import FunctionDescription
from probad.modeling.log_density import LogDensity
from probad.modeling.options import Options
from probad.modeling.parameters import Parameter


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
        bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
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
        return LogDensity(bind(self, data, options), bool(jacobian))


def likelihood(once: Function | None = None, **params: Parameter) -> Callable[[Function], Model]:
    """Declare the parameters of a function that gives the log-density of one row of data.

    Its other arguments are data, matched by name. `once` is a function of parameters by name,
    which is added to the sum over the rows a single time.

        @likelihood(mu=real(), sigma=positive())
        def normal(x, mu, sigma):
            return -0.5 * ((x - mu) / sigma) ** 2 - math.log(sigma * math.sqrt(2 * math.pi))
    """
    _require_declarations("likelihood", params)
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
                f"such as simplex(3), not {declared!r}."
            )
