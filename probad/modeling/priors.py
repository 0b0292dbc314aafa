"""The `prior` option: a function of parameters, or a prior for each parameter or entry."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from probad._typing import Array, Mask
from probad.backends.arguments import Argument, Column, Constant, Variable
from probad.data.alignment import is_keyed_by, require_same_order
from probad.data.containers import axis_labels
from probad.data.labels import parameter_of
from probad.data.names import listing
from probad.data.signature import Function, Signature
from probad.distributions import dirichlet, lkj_cholesky, multivariate_normal
from probad.distributions._core.family import Family, Frozen
from probad.distributions._core.from_scipy import from_scipy
from probad.distributions._core.lookup import find_family, find_vector_family
from probad.distributions._core.method import as_arrays, flatten
from probad.distributions._core.named import FrozenByName
from probad.distributions._core.vector_family import FrozenVector, VectorFamily
from probad.modeling.layout import Layout
from probad.modeling.resolved import ResolvedParameter
from probad.modeling.terms import BoundFunction, Term, TermRole, function_term
from probad.modeling.transforms import constraints

_USE_A_FUNCTION = "Give prior as a function of the parameters, which is used as written."

# Each of these is a density with respect to the same entries as its constraint's Jacobian.
_JOINT_PRIORS: dict[str | None, VectorFamily] = {
    constraints.SIMPLEX.name: dirichlet,
    constraints.CHOLESKY_CORR.name: lkj_cholesky,
    constraints.Correlation.name: lkj_cholesky,  # which then stands for LKJ on the matrix itself
    None: multivariate_normal,
}


class Prior:
    """A user's prior. It mentions `names`, of which the `required` must be parameters.

    If it is a mapping, its `keys` are parameters and entries, and `distributions` are by key.
    """

    def __init__(self, given: Any) -> None:
        self._functions: dict[str | None, Signature] = {}  # by key, or None for the whole prior
        self.distributions: dict[str, Frozen | FrozenVector] = {}
        self.keys: tuple[str, ...] = ()
        if hasattr(given, "keys"):
            self.keys = tuple(given.keys())
            for key, each in dict(given).items():
                if _is_function(each):
                    self._functions[key] = _function_of(key, each)
                else:
                    self.distributions[key] = _frozen(key, each)
        elif _is_function(given):
            self._functions[None] = Signature(given)
        elif given is not None:
            raise TypeError(
                "prior must be a dict of frozen distributions by parameter name, as in "
                f"{{'mu': norm(0, 1)}}, or a function of parameters, not {type(given).__name__}."
            )
        self.names = self.required = tuple(map(parameter_of, self.keys))
        for function in self._functions.values():
            self.names += function.arguments
            self.required += tuple(function.required)

    def support(self, p: ResolvedParameter) -> tuple[Array, Array] | None:
        """Return the ends of each entry's known support, or None if no entry's has any."""
        support = None
        for key, chosen in self._entries_by_key(p).items():
            if not isinstance(frozen := self.distributions.get(key), Frozen):
                continue
            lowest, highest = frozen.support()
            if np.ndim(lowest):
                _broadcast_hyperparameters(frozen, key, p.value.shape if key == p.name else ())
            elif (lowest, highest) == (-math.inf, math.inf):
                continue
            lower, upper = support or (-math.inf, math.inf)
            support = np.where(chosen, lowest, lower), np.where(chosen, highest, upper)
        return support

    def terms(self, layout: Layout) -> list[Term]:
        """Return the terms of the log prior, of which a flat prior has none."""
        if None in self._functions:
            return [function_term(TermRole.PRIOR, self._functions[None], layout)]
        terms = []
        for name in dict.fromkeys(map(parameter_of, self.keys)):
            p = layout.parameters[name]
            for key, chosen in self._entries_by_key(p).items():
                if function := self._functions.get(key):
                    # Even at a fixed value it tells of the free entries that it depends on.
                    taken = layout.positions.keys() & set(function.arguments)
                    if chosen.any() or not all(
                        layout.parameters[each].is_constant().all() for each in taken
                    ):
                        label = f"the prior of {key}"
                        terms.append(function_term(TermRole.PRIOR, function, layout, label=label))
                elif chosen.any():
                    frozen, span = self.distributions[key], layout.positions[name]
                    terms.append(_distribution_term(frozen, key, p, span, chosen))
        return terms

    def _entries_by_key(self, p: ResolvedParameter) -> dict[str, Mask]:
        """Mark the entries that each key covers. A fixed entry is not random, so has no prior."""
        is_free = np.full(p.value.shape, not p.is_fixed) if p.constraint else ~p.is_constant()
        if not (single := p.named_entries("prior", self.keys)):
            return {p.name: is_free}
        places = np.arange(p.value.size).reshape(p.value.shape)
        chosen = {key: is_free & (places == at) for at, key in single.items()}
        if p.name not in self.keys:
            return chosen
        if not isinstance(self.distributions.get(p.name), Frozen):
            raise ValueError(
                f"The prior of {p.name} is one density of all its entries, so that of "
                f"{next(iter(chosen))} cannot replace a part of it. Make it all one function."
            )
        return {p.name: is_free & ~np.isin(places, list(single)), **chosen}


def _is_function(given: Any) -> bool:
    """Tell a function from the other things that can be called, such as a family."""
    return callable(given) and find_family(given) is None and find_vector_family(given) is None


def _function_of(key: str, given: Function) -> Signature:
    function, name = Signature(given), parameter_of(key)
    if name not in function.arguments:
        raise ValueError(
            f"The prior of {key} is a function of {listing(function.arguments)}, and not of "
            f"{name}. It receives whole parameters by name, so call its argument {name}."
        )
    return function


def _frozen(name: str, given: Any) -> Frozen | FrozenVector:
    """Return a frozen distribution of probad's, given one of those or one of SciPy's."""
    if isinstance(given, Frozen | FrozenVector):
        return given
    if isinstance(given, FrozenByName):
        raise TypeError(
            f"The prior of {name} is {given}, but only probad.latent takes names in place of "
            f"numbers. Declare {name} as latent, or write the prior as a function of parameters."
        )
    if (frozen := from_scipy(given)) is None:
        raise TypeError(
            f"The prior of {name} must be a frozen distribution, such as "
            f"probad.distributions.norm(0, 1), or a function of parameters, not {given!r}."
        )
    return frozen


class _ItemLogpdf(NamedTuple):
    """A picklable reference to a family's log-density at one item of an array."""

    family: Family | VectorFamily

    @property
    def positional(self) -> Function:
        family = self.family
        return _at_index(family._log_density.flat() if isinstance(family, Family) else family._rows)


@functools.lru_cache(maxsize=128)
def _at_index(logpdf: Function) -> Function:
    def item_logpdf(items: Array, index: int, *hyperparameters: float) -> float:
        return logpdf(items[index], *hyperparameters)

    return item_logpdf


def _distribution_term(
    frozen: Frozen | FrozenVector, key: str, p: ResolvedParameter, span: range, chosen: Mask
) -> Term:
    """Return a term with a row for each item. Hyperparameters are data, so they never recompile."""
    label, family = f"the prior {frozen!r} of {key}", frozen._family
    is_vector, entries = isinstance(family, VectorFamily), np.array(span, dtype=np.intp)
    if family._is_discrete if is_vector else family._definition.formulas.is_discrete:
        raise ValueError(f"A parameter is continuous, but {label} is discrete.")
    if isinstance(family, Family) and family._definition.formulas.has_atom:
        raise ValueError(f"A parameter is continuous, but {label} has a point mass at 0.")
    _require_entry_order(frozen, key, p)
    if isinstance(frozen, FrozenVector):
        if key != p.name:
            raise ValueError(f"{key} is one number, but {label} is for an array.")
        hyperparameters, shape = _joint_hyperparameters(frozen, p, label)
        if isinstance(p.constraint, constraints.Correlation):
            return _lkj_term(frozen, p.constraint.sizes, entries, label)
        log_mass = _log_density_of_fixed(frozen, p)
    else:
        given = _broadcast_hyperparameters(frozen, key, p.value.shape if key == p.name else ())
        log_mass = _log_mass_of_constraint(given, p, label)
        log_mass += _log_mass_within_bounds(frozen, p, chosen, label)
        numbers = flatten(frozen._family._definition.entries, given)
        hyperparameters = [Column(np.full(p.value.shape, each)[chosen]) for each in numbers]
        entries = entries[chosen.ravel()]
        shape = entries.shape
    arguments = dict(enumerate([Variable(shape), Column(np.arange(shape[0])), *hyperparameters]))
    function = _ItemLogpdf(family)
    return Term(TermRole.PRIOR, function, arguments, entries, constant=-log_mass, label=label)


def _lkj_term(frozen: FrozenVector, sizes: tuple[int, ...], entries: Any, label: str) -> Term:
    """Return the term for an LKJ prior on each diagonal block of a correlation matrix."""
    eta = float(frozen._settings["eta"])
    # At the identity, the map from a Cholesky factor to its matrix has a Jacobian of 1.
    constant = sum(float(lkj_cholesky.logpdf(np.eye(size), eta)) for size in sizes)
    arguments: dict[int, Argument] = {0: Variable((sum(sizes),) * 2), 1: Constant(eta - 1)}
    function = BoundFunction(_log_power_of_determinant)
    return Term(TermRole.PRIOR, function, arguments, entries, constant=constant, label=label)


def _log_power_of_determinant(matrix: Array, power: float) -> float:
    total = 0.0
    if power != 0.0:  # a uniform prior covers singular matrices too
        factor = np.linalg.cholesky(matrix)
        for k in range(len(factor)):
            total += 2.0 * power * math.log(factor[k, k])
    return total


def _require_entry_order(frozen: Frozen | FrozenVector, key: str, p: ResolvedParameter) -> None:
    """Raise if a hyperparameter has the parameter's labels in another order."""
    for given in frozen._labelled:
        # The last axes are matched, as in broadcasting.
        for index, own in zip(axis_labels(given)[::-1], p.labels[::-1], strict=False):
            if own and is_keyed_by(index, own):
                require_same_order(index, own, f"the prior of {key}")


def _broadcast_hyperparameters(frozen: Frozen, key: str, shape: tuple[int, ...]) -> list[Array]:
    """Return each hyperparameter in the shape of the parameter or entry that it is for."""
    given = []
    for hyper in frozen._family._definition.parameters:
        for value in as_arrays(hyper, frozen._params[hyper.name]):
            try:
                given.append(np.broadcast_to(value, shape))
            except ValueError:
                raise ValueError(
                    f"The {hyper.name} of the prior {frozen!r} of {key} has shape {value.shape}, "
                    f"but {key} has shape {shape}."
                ) from None
    return given


def _joint_hyperparameters(
    frozen: FrozenVector, p: ResolvedParameter, label: str
) -> tuple[list[Argument], tuple[int, ...]]:
    """Return the hyperparameters as arguments, and the parameter's shape as a stack of items."""
    is_bounded = p.constraint is None and bool(
        np.isfinite(p.lower).any() or np.isfinite(p.upper).any()
    )
    if (
        is_bounded
        or _JOINT_PRIORS.get(p.constraint.name if p.constraint else None) is not frozen._family
    ):
        needed = next(key for key, family in _JOINT_PRIORS.items() if family is frozen._family)
        kind = needed or "real, without bounds"
        raise ValueError(f"{p.name} must be declared {kind}, for {label}. {_USE_A_FUNCTION}")
    rows, given, shape = frozen._family._rows, frozen._settings, p.value.shape
    try:  # the distribution's leading axes must broadcast to the parameter's
        leading = rows.leading_shape({"x": p.value, **given})
    except ValueError:
        leading = None
    if leading != shape[: -rows.axes["x"]] or given.get("dim", 0) not in (0, shape[-1]):
        raise ValueError(f"{p.name} has shape {shape}, which {label} does not fit.")
    frozen._require_valid(item := shape[len(leading) :])
    return [rows.as_rows(*each, leading) for each in given.items()], (math.prod(leading), *item)


def _log_density_of_fixed(frozen: FrozenVector, p: ResolvedParameter) -> float:
    """Return a normal's marginal log-density at the fixed entries, which makes it conditional."""
    if p.fixed_entries is None:
        return 0.0
    mean, factor = frozen._settings.values()
    residuals, total = p.value - mean, 0.0
    for item in np.ndindex(p.value.shape[:-1]):
        rows, own = np.tril(factor)[p.fixed_entries[item]], residuals[item][p.fixed_entries[item]]
        cov = rows @ rows.T
        total += own @ np.linalg.solve(cov, own) + np.linalg.slogdet(math.tau * cov).logabsdet
    return -0.5 * total


def _log_mass_within_bounds(
    frozen: Frozen, p: ResolvedParameter, chosen: Mask, label: str
) -> float:
    """Return the log-probability that independent draws for some entries lie within the bounds."""
    lowest, highest = frozen.support()
    if np.isnan(lowest).any():
        raise ValueError(f"The parameters of {label} are not valid for that family.")
    lower, upper = (np.full(p.value.shape, end) for end in (p.lower, p.upper))
    is_cut = chosen & ((lowest < lower) | (upper < highest))
    if not is_cut.any():
        return 0.0
    # `logsf` compiles in a third of the time that `log_mass` takes.
    is_tail = (upper[is_cut] == math.inf).all() and not frozen._family._definition.is_circular
    log_masses = np.asarray(frozen.logsf(lower) if is_tail else frozen.log_mass(lower, upper))
    for at in np.flatnonzero(is_cut & ~np.isfinite(log_masses))[:1]:
        bounds = f"({lower.flat[at]:g}, {upper.flat[at]:g})"
        raise ValueError(f"No probability lies within the bounds {bounds} under {label}.")
    return float(log_masses[is_cut].sum())


def _log_mass_of_constraint(hypers: list[Array], p: ResolvedParameter, label: str) -> float:
    """Return the log-probability that such draws satisfy the constraint, if it is an ordering."""
    if p.constraint is None:
        return 0.0
    is_iid = all((each == each[..., :1]).all() for each in hypers)
    if p.constraint not in (constraints.ORDERED, constraints.POSITIVE_ORDERED) or not is_iid:
        joint = _JOINT_PRIORS.get(p.constraint.name)
        raise ValueError(
            f"The constraint {p.constraint.name} ties entries together, so {label} cannot be "
            f"renormalised to it. {f'Use a frozen {joint.name}.' if joint else _USE_A_FUNCTION}"
        )
    size = p.value.shape[-1]  # all permutations of i.i.d. draws are equally likely
    return -math.lgamma(size + 1) * (p.value.size // size)
