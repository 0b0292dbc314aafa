"""What compiled code runs in place of the distributions of `scipy.stats`, which is not imported."""

import functools
import inspect
import math
import sys
from collections.abc import Callable, Mapping
from types import MethodType
from typing import Any

import numpy as np

from probad.distributions._core.base import FAMILIES
from probad.distributions._core.bound import Partial
from probad.distributions._core.family import Family
from probad.distributions._core.gufunc import Function, NdimDispatcher
from probad.distributions._core.method import Method, signature_of
from probad.distributions._core.namespace import Namespace
from probad.distributions._core.parameters import LOC
from probad.distributions._dirichlet import logpdf as dirichlet_logpdf
from probad.distributions._multivariate_normal import cholesky_or_nan
from probad.distributions._multivariate_normal import logpdf as normal_logpdf
from probad.engine.frontend.overloads import finds_substitutes
from probad.special._core.elementwise import Inlined, jitable
from probad.special._elementary import log

_ALIASES = {"reciprocal": "loguniform"}
_MOMENTS = ("mean", "var", "std")
# Where a moment does not exist, SciPy gives these families a number that has no meaning.
_WITH_OTHER_MOMENTS = ("crystalball", "invweibull")


class ScipyDistribution(Namespace):
    """The methods of one of SciPy's distributions. With a signature, calling it freezes it."""

    _copies_arrays = False

    def __init__(
        self,
        name: str,
        methods: Mapping[str, Any],
        signature: inspect.Signature | None = None,
        family: Family | None = None,
    ) -> None:
        self.name, self._methods, self._signature, self._family = name, methods, signature, family


@finds_substitutes
def _substitute(value: Any) -> Any:
    """Return the counterpart of a distribution, of a frozen one, or of a method of either."""
    if isinstance(value, MethodType):
        owner = _substitute(value.__self__)
        is_own = owner and getattr(value.__self__, value.__name__, None) == value
        return owner._methods.get(value.__name__) if is_own else None
    if not type(value).__module__.startswith("scipy.stats."):
        return None
    stats, kind = sys.modules["scipy.stats"], type(value).__name__
    for name, attributes in _FROZEN_ATTRIBUTES.items():
        if value is getattr(stats, name):
            return _vector_family(name)
        if kind == f"{name}_frozen":
            return _frozen(_vector_family(name), [getattr(value, each) for each in attributes], {})
    if kind in ("rv_continuous_frozen", "rv_discrete_frozen"):
        family = _substitute(value.dist)
        return family and _frozen(family, value.args, value.kwds)
    name = str(getattr(value, "name", ""))
    if type(value) is not type(getattr(stats, name, None)):
        return None
    return _univariate(name) if _ALIASES.get(name, name) in FAMILIES else None


def _frozen(family: ScipyDistribution, args: Any, kwargs: Any) -> ScipyDistribution:
    assert family._signature
    bound = family._signature.bind(*args, **kwargs)
    bound.apply_defaults()
    arrays = {name: np.asarray(value, dtype=float) for name, value in bound.arguments.items()}
    return _frozen_at(family, *((name, a.shape, a.tobytes()) for name, a in arrays.items()))


@functools.lru_cache(maxsize=256)  # Numba may ask twice, and must get the same type
def _frozen_at(family: ScipyDistribution, *params: Any) -> ScipyDistribution:
    values = {name: np.frombuffer(content).reshape(shape)[()] for name, shape, content in params}
    methods = {name: Partial(method, values) for name, method in family._methods.items()}
    return ScipyDistribution(family.name, methods)


@functools.cache
def _univariate(name: str) -> ScipyDistribution:
    family: Any = FAMILIES[_ALIASES.get(name, name)]
    definition, methods = family._definition, dict(family._methods)
    for lacking in ("log_mass", *_MOMENTS * (name in _WITH_OTHER_MOMENTS)):
        del methods[lacking]
    if definition.is_circular:
        for tail in ("cdf", "sf"):
            methods[f"log{tail}"] = _unwrapped_log(methods[f"log{tail}"], methods[tail])
    if name == "pearson3":
        methods["ppf"], methods["isf"] = (
            _unbounded(methods["ppf"], 1),
            _unbounded(methods["isf"], -1),
        )
    if not definition.formulas.is_discrete:
        return ScipyDistribution(f"scipy.stats.{name}", methods, family._signature, family)
    methods = {key: _shifted(method) for key, method in methods.items()}
    signature = signature_of((*definition.parameters, LOC))
    return ScipyDistribution(f"scipy.stats.{name}", methods, signature, family)


def _shifted(method: Method) -> Method:
    """Give a method of a family of counts SciPy's `loc`."""
    kernel, name = method._inlined, method.__name__
    shifted: Callable[..., float]
    if name in ("var", "std"):
        shifted = lambda p, *at: kernel(p[:-1], *at)  # noqa: E731
    elif name in ("mean", "ppf", "isf"):
        shifted = lambda p, *at: kernel(p[:-1], *at) + p[-1]  # noqa: E731
    else:
        shifted = lambda p, *at: kernel(p[:-1], at[0] - p[-1])  # noqa: E731
    return Method(name, Inlined(shifted), method._at, (*method._entries, LOC))


def _unbounded(quantile: Method, direction: int) -> Method:
    """End a quantile function at infinities, where SciPy does not know the support."""
    inner, last = quantile._inlined, direction * math.inf

    def kernel(p: tuple[float, ...], *at: float) -> float:
        x = inner(p, *at)
        return x if 0.0 < at[0] < 1.0 or x != x else last if at[0] == 1.0 else -last

    return Method(quantile.__name__, Inlined(kernel), quantile._at, quantile._entries)


def _unwrapped_log(log_tail: Method, tail: Method) -> Method:
    """Continue the log-tail of an angle past the central period, where the tail exceeds 1."""
    central, unwrapped = log_tail._inlined, tail._inlined

    def kernel(p: tuple[float, ...], *at: float) -> float:
        return central(p, *at) if abs(at[0] - p[-2]) <= math.pi * p[-1] else log(unwrapped(p, *at))

    return Method(log_tail.__name__, Inlined(kernel), log_tail._at, log_tail._entries)


@NdimDispatcher
def _normal(x: int | None, mean: int | None, cov: int | None) -> Function:
    if cov == 2:  # SciPy reads only the lower triangle
        return lambda x, mean, cov: normal_logpdf(x, mean, None, cholesky_or_nan(cov + 0.0))
    return lambda x, mean, cov: normal_logpdf(x, mean, cov)


@NdimDispatcher
def _dirichlet(x: int | None, alpha: int | None) -> Function:
    """Take SciPy's x, which has a point in each column, and may lack the last component."""
    if x not in (1, 2) or alpha != 1:
        raise ValueError("dirichlet takes a vector or a matrix as x, and a vector as alpha.")

    def of_one(x: Any, alpha: Any) -> float:
        if len(x) + 1 == len(alpha):
            return dirichlet_logpdf(np.append(x, 1.0 - x.sum()), alpha)
        return dirichlet_logpdf(x, alpha)

    one = Inlined(of_one)

    def of_columns(x: Any, alpha: Any) -> Any:
        values = np.empty(x.shape[1])
        for column in range(len(values)):
            values[column] = one(x[:, column], alpha)
        return values

    return of_one if x == 1 else of_columns


def _normal_methods() -> dict[str, Function]:
    @jitable
    def logpdf(x: Any, mean: Any = None, cov: Any = 1.0, allow_singular: Any = False) -> Any:
        if allow_singular:
            raise ValueError("probad cannot compile multivariate_normal with allow_singular=True")
        return _normal(x, mean, cov)

    @jitable
    def pdf(x: Any, mean: Any = None, cov: Any = 1.0, allow_singular: Any = False) -> Any:
        return np.exp(logpdf(x, mean, cov, allow_singular))

    return {"logpdf": logpdf, "pdf": pdf}


def _dirichlet_methods() -> dict[str, Function]:
    @jitable
    def logpdf(x: Any, alpha: Any) -> Any:
        return _dirichlet(x, alpha)

    @jitable
    def pdf(x: Any, alpha: Any) -> Any:
        return np.exp(_dirichlet(x, alpha))

    return {"logpdf": logpdf, "pdf": pdf}


# They are made on import, since a compilation does not see what is registered during it.
_VECTOR_METHODS = {"multivariate_normal": _normal_methods(), "dirichlet": _dirichlet_methods()}
_FROZEN_ATTRIBUTES = {
    "multivariate_normal": ("mean", "cov", "allow_singular"),
    "dirichlet": ("alpha",),
    "multinomial": ("n", "p"),
}


@functools.cache
def _vector_family(name: str) -> ScipyDistribution:
    methods = _VECTOR_METHODS.get(name) or FAMILIES[name]._methods
    _, *parameters = inspect.signature(next(iter(methods.values()))).parameters.values()
    return ScipyDistribution(f"scipy.stats.{name}", methods, inspect.Signature(parameters))
