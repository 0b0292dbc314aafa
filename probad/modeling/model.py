"""A log-density function together with the declarations of its parameters."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from probad.modeling.parameters import Parameter

Function = Callable[..., Any]


class Model:
    """What `@likelihood` makes of a function. It can still be called like the function."""

    def __init__(
        self, function: Function, parameters: Mapping[str, Parameter], once: Function | None = None
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._row = Signature(function)
        self._once = None if once is None else Signature(once)
        self._parameters = dict(parameters)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._row.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Model {self._row.name}({', '.join(self._row.arguments)})>"


def likelihood(once: Function | None = None, **params: Parameter) -> Callable[[Function], Model]:
    """Declare the parameters of a function that gives the log-density of one row of data.

    Its other arguments are data, matched by name. `once` is a function of parameters by name,
    which is added to the sum over the rows a single time.

        @likelihood(mu=real(), sigma=positive())
        def normal(x, mu, sigma):
            return -0.5 * ((x - mu) / sigma) ** 2 - math.log(sigma * math.sqrt(2 * math.pi))
    """
    if not params:
        raise TypeError("likelihood needs the parameters by name, as in @likelihood(mu=real()).")
    for name, declared in params.items():
        if not isinstance(declared, Parameter):
            raise TypeError(
                f"Declare {name} with real(), positive() or interval(lower, upper), "
                f"not {declared!r}."
            )
    return lambda function: Model(function, params, once)


class Signature:
    """A function with the names and defaults of its arguments."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.name: str = getattr(function, "__name__", type(function).__name__)
        arguments = inspect.signature(function).parameters.values()
        for argument in arguments:
            if argument.kind not in (argument.POSITIONAL_ONLY, argument.POSITIONAL_OR_KEYWORD):
                raise TypeError(
                    f"{self.name} has the {argument.kind.description} argument {argument.name!r}. "
                    "Give each parameter and each piece of data an ordinary named argument."
                )
        self.arguments = tuple(argument.name for argument in arguments)
        self.defaults = {a.name: a.default for a in arguments if a.default is not a.empty}
