"""`probad.latent`, and the term that a latent variable's distribution adds to a model."""

import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from probad._typing import Array
from probad.backends.arguments import Argument, Column, Constant, Variable
from probad.data.names import listing
from probad.data.signature import Function, Signature
from probad.distributions import multivariate_normal, norm
from probad.distributions._core.family import Family, Frozen
from probad.distributions._core.from_scipy import from_scipy
from probad.distributions._core.lookup import find_family, find_vector_family
from probad.distributions._core.named import FrozenByName
from probad.distributions._core.vector_family import FrozenVector
from probad.errors import ProbadError
from probad.modeling.layout import Layout
from probad.modeling.parameters import Parameter, Shape, real
from probad.modeling.terms import Term, TermRole, function_term

_SINGULAR = 1e-14  # the least eigenvalue of a correlation matrix
_ON_REAL_LINE = (
    "A latent variable is real. Declare its log or logit, with a function as its distribution, "
    "and transform it in the model."
)


class NormalForm(NamedTuple):
    """The normal distribution of `loc + scale * (v @ cholesky(corr).T)`, for standard normal v.

    `loc` and `scale` are arrays or names of parameters, which broadcast to the latent's shape.
    `corr` names the correlation matrix of its last axis, if there is one.
    """

    loc: str | Array
    scale: str | Array
    corr: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each for each in self if isinstance(each, str))


@dataclass(frozen=True, eq=False)
class Latent:
    """The distribution of a latent variable. A `NormalForm` is that of a formula's effects."""

    distribution: FrozenByName | NormalForm | Signature | None

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters that the distribution mentions."""
        match self.distribution:
            case FrozenByName(params=params):
                return tuple(each for each in params.values() if isinstance(each, str))
            case Signature() as function:
                return function.arguments
        return self.distribution.names if isinstance(self.distribution, NormalForm) else ()

    @property
    def required(self) -> tuple[str, ...]:
        """Those of `names` that must be parameters, since they have no default."""
        given = self.distribution
        return tuple(given.required) if isinstance(given, Signature) else self.names

    @property
    def normal(self) -> NormalForm | None:
        """The distribution, if it is known to be normal."""
        given = self.distribution
        if isinstance(given, FrozenByName) and given.family is norm:
            return NormalForm(*given.params.values())
        return given if isinstance(given, NormalForm) else None

    @property
    def centre(self) -> str | Array:
        """The `loc` or `mean` of a frozen distribution, and 0 for any other."""
        given = self.distribution
        params = given.params if isinstance(given, FrozenByName) else {}
        found = params.get("loc", params.get("mean"))
        return np.array(0.0) if found is None else found


class BoundLatent(NamedTuple):
    """A latent variable of a bound model, with the term for its distribution if it has one."""

    declared: Latent
    term: Term | None


def latent(distribution: Any = None, *, shape: Shape, start: ArrayLike | None = None) -> Parameter:
    """Declare a real array that `fit` and `laplace` integrate out, and that `sample` draws.

        u=latent(norm(0, "tau"), shape="herd.levels")

    Args:
        distribution: A frozen distribution, whose arguments may be names of parameters, or a
            function of parameters by name that returns the log-density of the whole array. With
            None, the model's function or its `once` must include that log-density.
        shape: As for `real`.
        start: Where the search for its mode begins. By default, at 0 or at a normal's mean.
    """
    if shape is None:
        raise TypeError('latent needs a shape, as in shape="site.levels".')
    return replace(real(shape=shape, start=start), latent=Latent(_read_distribution(distribution)))


def bound_latents(declared: Mapping[str, Parameter], layout: Layout) -> dict[str, BoundLatent]:
    """Return the latent variables among some declarations, each with its term."""
    return {
        name: BoundLatent(p.latent, _term(name, p.latent, layout))
        for name, p in declared.items()
        if p.latent
    }


def with_row_for_each_item(term: Term) -> Term:
    """Return a multivariate normal's term as a sum over its vectors, and any other as it is."""
    if term.function != _Source(_multivariate_normal):
        return term
    given: list[Any] = [term.arguments[k] for k in (0, 1)]  # a `Variable` has a shape of its own
    items, mean = (np.shape(each.value if isinstance(each, Constant) else each) for each in given)
    if len(mean) > 1:
        return term
    arguments = {**term.arguments, len(term.arguments): Column(np.arange(items[0]))}
    return replace(term, function=_Source(_multivariate_normal_item), arguments=arguments)


def _read_distribution(given: Any) -> FrozenByName | Signature | None:
    if given is None:
        return None
    is_family = find_family(given) is not None or find_vector_family(given) is not None
    if callable(given) and not is_family:
        return Signature(given)
    frozen = given if isinstance(given, Frozen | FrozenVector | FrozenByName) else from_scipy(given)
    if frozen is None:
        raise TypeError(
            'The distribution of a latent must be frozen, as norm(0, "tau") is, or a function of '
            f"parameters by name, not {given!r}."
        )
    if not isinstance(frozen, FrozenByName):
        frozen = FrozenByName(frozen._family, frozen._params)
    family = frozen.family
    if isinstance(family, Family):
        formulas = family._definition.formulas
        if formulas.is_discrete or formulas.has_atom:
            raise ValueError(
                f"A latent variable is continuous, but {frozen} is not. Sum over a discrete "
                "variable in the function itself, with logsumexp."
            )
    elif family is not multivariate_normal:
        raise ValueError(f"{frozen} does not cover the real line. {_ON_REAL_LINE}")
    return frozen


def _term(name: str, declared: Latent, layout: Layout) -> Term | None:
    given, label = declared.distribution, f"the distribution of {name}"
    if given is None:
        return None
    if isinstance(given, Signature):
        if name not in given.arguments:
            raise ValueError(
                f"The distribution of {name} is a function that does not take {name}. It receives "
                f"whole parameters by name, so call its argument {name}."
            )
        return function_term(TermRole.LATENT, given, layout, label=label)
    if len({name, *declared.names}) <= len(declared.names):
        raise ValueError(f"The distribution of {name} names a parameter twice. Use a function.")
    shape, function = layout.parameters[name].value.shape, _Source(_correlated_normal)
    arguments = _Arguments(layout)
    if isinstance(given, NormalForm) and given.corr:
        for each in (name, given.scale, given.corr):
            arguments.add_whole(each)
    elif isinstance(given, FrozenByName) and given.family is multivariate_normal:
        function = _Source(_multivariate_normal)
        arguments.add_whole(name, (math.prod(shape[:-1]), *(shape[-1:] or (1,))))
        for each in given.params.values():
            arguments.add_whole(each)
    else:
        if isinstance(given, NormalForm):
            given = FrozenByName(norm, {"loc": given.loc, "scale": given.scale})
        return _elementwise_term(name, given, layout, label)
    return Term(TermRole.LATENT, function, arguments.by_position, arguments.entries, label=label)


def _elementwise_term(name: str, frozen: FrozenByName, layout: Layout, label: str) -> Term:
    """Return a term with a row for each entry of a latent variable."""
    family, shape = frozen.family, layout.parameters[name].value.shape
    arguments, starts = _Arguments(layout), {}
    arguments.add_by_entry(name, shape)
    for entry in family._definition.entries:
        if isinstance(entry, float):
            arguments.add_whole(entry)
            continue
        given = frozen.params[entry.name]
        starts[entry.name] = value = arguments.value_of(given)
        if entry.length is not None:  # the fractions of a mixture
            if np.shape(value) != (entry.length,):
                raise ValueError(f"In {label}, {entry.name} must have {entry.length} entries.")
            arguments.add_each(given)
            continue
        try:
            arguments.add_by_entry(given, shape)
        except ValueError:
            raise ValueError(
                f"The {entry.name} of {frozen} has shape {np.shape(value)}, which does not "
                f"broadcast to the shape {shape} of {name}."
            ) from None
    if family is not norm and np.isfinite(family.support(**starts)).any():
        raise ValueError(f"{frozen}, {label}, does not cover the real line. {_ON_REAL_LINE}")
    function = _EntryLogpdf(family, tuple(arguments.indices))
    everything = dict(enumerate([*arguments.by_position.values(), *arguments.indices.values()]))
    return Term(TermRole.LATENT, function, everything, arguments.entries, label=label)


class _Arguments:
    """The arguments of a term, collected from constants and from names of parameters."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self.entries = layout, np.zeros(0, np.intp)
        self.by_position: dict[int, Argument] = {}
        self.indices: dict[int, Argument] = {}  # by the position of the array that each indexes

    def value_of(self, given: Any) -> Any:
        return self._layout.parameters[given].value if isinstance(given, str) else given

    def add_whole(self, given: Any, shape: tuple[int, ...] | None = None) -> None:
        value = self.value_of(given)
        value = value if shape is None else np.reshape(value, shape)
        if self._takes_entries(given):
            self._add(Variable(value.shape))
        else:
            self._add(Constant(value if value is None or np.ndim(value) else float(value)))

    def add_each(self, given: Any) -> None:
        is_free = self._takes_entries(given)
        for number in self.value_of(given):
            self._add(Variable() if is_free else Constant(float(number)))

    def add_by_entry(self, given: Any, shape: tuple[int, ...]) -> None:
        """Add something that broadcasts to a shape, of which each row gets its own number."""
        value = np.asarray(self.value_of(given))
        index = np.broadcast_to(np.arange(value.size).reshape(value.shape), shape).flatten()
        if self.by_position and not value.ndim:
            self.add_whole(given)
        else:
            self.indices[len(self.by_position)] = Column(index)
            self.add_whole(given, (value.size,))

    def _takes_entries(self, given: Any) -> bool:
        span = self._layout.positions.get(given) if isinstance(given, str) else None
        if span is not None:
            self.entries = np.append(self.entries, np.arange(span.start, span.stop))
        return span is not None

    def _add(self, argument: Argument) -> None:
        self.by_position[len(self.by_position)] = argument


class _Source(NamedTuple):
    positional: Function


class _EntryLogpdf(NamedTuple):
    """A family's log-density, whose arguments at some positions are arrays. Indices follow."""

    family: Family
    indexed: tuple[int, ...]

    @property
    def positional(self) -> Function:
        function: Function = self.family._log_density.flat()
        for position in self.indexed:  # the last is outermost, and takes the last index
            function = _indexing(function, position)
        return function


@functools.lru_cache(maxsize=128)
def _indexing(function: Function, position: int) -> Function:
    following = position + 1

    def at_index(*args: Any) -> float:
        own = (args[position][args[-1]],)
        return function(*(args[:position] + own + args[following:-1]))

    return at_index


def _multivariate_normal(items: Array, mean: Any, cov: Any, cholesky: Any) -> float:
    return multivariate_normal.logpdf(items, mean, cov, cholesky).sum()


def _multivariate_normal_item(items: Array, mean: Any, cov: Any, cholesky: Any, k: int) -> float:
    return multivariate_normal.logpdf(items[k : k + 1], mean, cov, cholesky).sum()


def _correlated_normal(items: Array, sd: Array, corr: Array) -> float:
    factor = sd.reshape(len(sd), 1) * np.linalg.cholesky(corr)
    return multivariate_normal.logpdf(items, None, None, factor).sum()


def require_spread(latents: Mapping[str, BoundLatent], layout: Layout) -> None:
    """Raise if a normal latent's fixed covariance is singular, so that it has no density."""
    for name, (declared, _) in latents.items():
        _, scale, corr = declared.normal or (None, None, None)
        for given in (each for each in (scale, corr) if isinstance(each, str)):
            is_fixed, value = layout.parameters[given].is_constant(), layout.parameters[given].value
            if given == scale and (value[is_fixed] == 0).any():
                fault = "has a deviation fixed at 0"
            elif given == corr and is_fixed.all() and np.linalg.eigvalsh(value)[0] < _SINGULAR:
                fault = "is fixed at a singular matrix"
            else:
                continue
            raise ValueError(
                f"{given} {fault}, so {name} has no density to draw from. Remove from the model "
                f"the effects that do not vary, or use fit or laplace, which integrate {name} out."
            )


def not_on_cpu(names: Iterable[str]) -> ProbadError:
    """Return the error for integrating some arrays out on a GPU or on Dask."""
    return ProbadError(
        f"{listing(names)} can be integrated out only on the CPU, with the data in memory. "
        'Leave out device="cuda", and call .compute() on a Dask collection.'
    )
