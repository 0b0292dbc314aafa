"""The `prior` option: a function of parameters, or a frozen distribution for each parameter."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from probad._typing import Array
from probad.backends.arguments import Argument, Column, Variable
from probad.data.signature import Function, Signature
from probad.distributions import dirichlet, lkj_cholesky, multivariate_normal
from probad.distributions._core.family import Family, Frozen
from probad.distributions._core.from_scipy import from_scipy
from probad.distributions._core.lookup import find_family
from probad.distributions._core.method import as_arrays, flatten
from probad.distributions._core.vector_family import FrozenVector, VectorFamily
from probad.modeling.layout import Layout, ResolvedParameter
from probad.modeling.terms import Term, TermRole, function_term
from probad.modeling.transforms import constraints

_USE_A_FUNCTION = "Give prior as a function of the parameters, which is used as written."

# Each of these is a density with respect to the same entries as its constraint's Jacobian.
_JOINT_PRIORS: dict[constraints.Constraint | None, VectorFamily] = {
    constraints.SIMPLEX: dirichlet,
    constraints.CHOLESKY_CORR: lkj_cholesky,
    None: multivariate_normal,
}


class Prior:
    """A user's prior. It mentions `names`, of which the `required` must be parameters."""

    def __init__(self, given: Any) -> None:
        self._function: Signature | None = None
        self.distributions: dict[str, Frozen | FrozenVector] = {}
        if hasattr(given, "keys"):
            self.distributions = {name: _frozen(name, each) for name, each in dict(given).items()}
        elif callable(given) and find_family(given) is None:
            self._function = Signature(given)
        elif given is not None:
            raise TypeError(
                "prior must be a dict of frozen distributions by parameter name, as in "
                f"{{'mu': norm(0, 1)}}, or a function of parameters, not {type(given).__name__}."
            )
        self.names = self._function.arguments if self._function else tuple(self.distributions)
        self.required = self._function.required if self._function else self.names

    def support(self, name: str) -> tuple[float, float]:
        """Return an interval that holds the known support of every entry of a parameter."""
        if not isinstance(frozen := self.distributions.get(name), Frozen):
            return -math.inf, math.inf
        lowest, highest = frozen.support()
        return float(np.min(lowest, initial=math.inf)), float(np.max(highest, initial=-math.inf))

    def terms(self, layout: Layout) -> list[Term]:
        """Return the terms of the log prior, of which a flat prior has none."""
        if self._function:
            return [function_term(TermRole.PRIOR, self._function, layout)]
        return [
            _distribution_term(frozen, layout.parameters[name], layout.positions[name])
            for name, frozen in self.distributions.items()
            if layout.positions.get(name)  # a fixed parameter is not random, so has no prior
        ]


def _frozen(name: str, given: Any) -> Frozen | FrozenVector:
    """Return a frozen distribution of probad's, given one of those or one of SciPy's."""
    if isinstance(given, Frozen | FrozenVector):
        return given
    if (frozen := from_scipy(given)) is None:
        raise TypeError(
            f"The prior of {name} must be a frozen distribution, such as "
            f"probad.distributions.norm(0, 1), not {given!r}."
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


def _distribution_term(frozen: Frozen | FrozenVector, p: ResolvedParameter, span: range) -> Term:
    """Return a term with a row for each item. Hyperparameters are data, so they never recompile."""
    label, family = f"the prior {frozen!r} of {p.name}", frozen._family
    is_vector = isinstance(family, VectorFamily)
    if family._is_discrete if is_vector else family._definition.formulas.is_discrete:
        raise ValueError(f"A parameter is continuous, but {label} is discrete.")
    if isinstance(frozen, FrozenVector):
        (hyperparameters, shape), log_mass = _joint_hyperparameters(frozen, p, label), 0.0
    else:
        (hyperparameters, log_mass), shape = _scalar_hyperparameters(frozen, p, label), (len(span),)
    arguments = dict(enumerate([Variable(shape), Column(np.arange(shape[0])), *hyperparameters]))
    function, entries = _ItemLogpdf(family), np.array(span, dtype=np.intp)
    return Term(TermRole.PRIOR, function, arguments, entries, constant=-log_mass, label=label)


def _scalar_hyperparameters(
    frozen: Frozen, p: ResolvedParameter, label: str
) -> tuple[list[Argument], float]:
    """Return a column for each hyperparameter, and the log mass of the parameter's domain."""
    definition, shape, given = frozen._family._definition, p.value.shape, []
    for hyper in definition.parameters:
        for value in as_arrays(hyper, frozen._params[hyper.name]):
            try:
                given.append(np.broadcast_to(value, shape))
            except ValueError:
                raise ValueError(
                    f"The {hyper.name} of {label} has shape {value.shape}, "
                    f"but {p.name} has shape {shape}."
                ) from None
    log_mass = _log_mass_of_constraint(given, p, label) + _log_mass_within_bounds(frozen, p, label)
    return [Column(np.full(shape, v).ravel()) for v in flatten(definition.entries, given)], log_mass


def _joint_hyperparameters(
    frozen: FrozenVector, p: ResolvedParameter, label: str
) -> tuple[list[Argument], tuple[int, ...]]:
    """Return the hyperparameters as arguments, and the parameter's shape as a stack of items."""
    is_bounded = p.constraint is None and (p.lower, p.upper) != (-math.inf, math.inf)
    if is_bounded or _JOINT_PRIORS.get(p.constraint) is not frozen._family:
        needed = next(key for key, family in _JOINT_PRIORS.items() if family is frozen._family)
        kind = needed.name if needed else "real, without bounds"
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


def _log_mass_within_bounds(frozen: Frozen, p: ResolvedParameter, label: str) -> float:
    """Return the log-probability that independent draws for all entries lie within the bounds."""
    lowest, highest = frozen.support()
    if np.isnan(lowest).any():
        raise ValueError(f"The parameters of {label} are not valid for that family.")
    if np.all(p.lower <= lowest) and np.all(highest <= p.upper):
        return 0.0
    lower, upper = (np.full(p.value.shape, end) for end in (p.lower, p.upper))
    # `logsf` compiles in a third of the time that `log_mass` takes.
    is_tail = p.upper == math.inf and not frozen._family._definition.is_circular
    log_mass = float(np.sum(frozen.logsf(lower) if is_tail else frozen.log_mass(lower, upper)))
    if not math.isfinite(log_mass):
        bounds = f"({p.lower:g}, {p.upper:g})"
        raise ValueError(f"No probability lies within the bounds {bounds} under {label}.")
    return log_mass


def _log_mass_of_constraint(hypers: list[Array], p: ResolvedParameter, label: str) -> float:
    """Return the log-probability that such draws satisfy the constraint, if it is an ordering."""
    if p.constraint is None:
        return 0.0
    is_iid = all((each == each[..., :1]).all() for each in hypers)
    if p.constraint not in (constraints.ORDERED, constraints.POSITIVE_ORDERED) or not is_iid:
        joint = _JOINT_PRIORS.get(p.constraint)
        raise ValueError(
            f"The constraint {p.constraint.name} ties entries together, so {label} cannot be "
            f"renormalised to it. {f'Use a frozen {joint.name}.' if joint else _USE_A_FUNCTION}"
        )
    size = p.value.shape[-1]  # all permutations of i.i.d. draws are equally likely
    return -math.lgamma(size + 1) * (p.value.size // size)
