"""The `prior` option: a function of parameters, or a frozen distribution for each."""

import functools
import math
from collections.abc import Collection
from typing import Any

import numpy as np

from probad._typing import Array
from probad.backends.arguments import Argument, Column, Variable
from probad.backends.cpu.rows import CpuRowSum
from probad.data.names import require_known
from probad.data.signature import Function, Signature
from probad.distributions import dirichlet, lkj_cholesky, multivariate_normal
from probad.distributions._core.family import Frozen
from probad.distributions._core.lookup import find_family
from probad.distributions._core.method import as_arrays, flatten
from probad.distributions._core.vector_family import FrozenVector, VectorFamily
from probad.modeling.layout import Layout, ResolvedParameter
from probad.modeling.terms import Term, function_term
from probad.modeling.transforms.constraints import (
    CHOLESKY_CORR,
    ORDERED,
    POSITIVE_ORDERED,
    SIMPLEX,
    Constraint,
)

_USE_A_FUNCTION = "Give prior as a function of the parameters, which is used as written."

# Each of these is a density of the entries that its constraint's Jacobian is of.
_PRIOR_OF: dict[Constraint | None, VectorFamily] = {
    SIMPLEX: dirichlet,
    CHOLESKY_CORR: lkj_cholesky,
    None: multivariate_normal,
}


class Prior:
    """A user's prior. `names` are those that it mentions, none if it is flat."""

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

    def require_known(self, parameters: Collection[str], owner: str) -> None:
        needed = self._function.required if self._function else self.names
        require_known("prior", needed, parameters, f"the parameters of {owner}")

    def terms(self, layout: Layout) -> list[Term]:
        if self._function:
            return [function_term("the prior", self._function, layout)]
        return [
            _distribution_term(frozen, layout.parameters[name], layout.positions[name])
            for name, frozen in self.distributions.items()
            if layout.positions.get(name)  # a fixed parameter is not random, so has no prior
        ]


def _frozen(name: str, given: Any) -> Frozen | FrozenVector:
    if isinstance(given, Frozen | FrozenVector):
        return given
    if type(given).__module__.startswith("scipy.stats"):
        if type(given).__name__ == "dirichlet_frozen":
            return dirichlet(given.alpha)
        if type(given).__name__ == "multivariate_normal_frozen":
            return multivariate_normal(given.mean, given.cov)
    family = find_family(getattr(given, "dist", None))  # as SciPy's frozen distributions have it
    if family is None:
        raise TypeError(
            f"The prior of {name} must be a frozen distribution, such as "
            f"probad.distributions.norm(0, 1), not {given!r}."
        )
    return family(*given.args, **given.kwds)


@functools.lru_cache(maxsize=128)
def _on_entries(logpdf: Function) -> Function:
    def entry_logpdf(entries: Array, index: int, *settings: float) -> float:
        return logpdf(entries[index], *settings)

    return entry_logpdf


def _distribution_term(
    frozen: Frozen | FrozenVector, slot: ResolvedParameter, positions: range
) -> Term:
    """Each entry is a row and the distribution's settings are columns, so new ones cost nothing."""
    if isinstance(frozen, FrozenVector):
        return _joint_term(frozen, slot, positions)
    label, definition = f"the prior {frozen!r} of {slot.name}", frozen._family._definition
    if definition.formulas.is_discrete:
        raise ValueError(f"A parameter is continuous, but {label} is discrete.")
    given = []
    for parameter in definition.parameters:
        for setting in as_arrays(parameter, frozen._params[parameter.name]):
            try:
                given.append(np.broadcast_to(setting, slot.value.shape))
            except ValueError:
                raise ValueError(
                    f"The {parameter.name} of {label} has shape {setting.shape}, "
                    f"but {slot.name} has shape {slot.value.shape}."
                ) from None
    log_mass = _log_chance_of_constraint(given, slot, label) + _log_mass_within(frozen, slot, label)
    settings = [
        np.full(slot.value.shape, each).ravel() for each in flatten(definition.entries, given)
    ]
    columns = map(Column, [np.arange(len(positions)), *settings])
    arguments: list[Argument] = [Variable((len(positions),)), *columns]
    total = CpuRowSum(_on_entries(frozen._family._log_density.flat()), arguments, threads=1)
    return Term(label, total, np.array(positions, dtype=np.intp), -log_mass)


def _joint_term(frozen: FrozenVector, slot: ResolvedParameter, positions: range) -> Term:
    """Each vector or matrix of the parameter is a row."""
    label, rows = f"the prior {frozen!r} of {slot.name}", frozen._family._rows
    _require_same_support(frozen, slot, label)
    shape = _shape_of_items(frozen, slot, label)
    item = slot.value.shape[len(shape) :]
    frozen._require_valid(item)
    settings = [rows.as_rows(name, value, shape) for name, value in frozen._settings.items()]
    count = math.prod(shape)
    arguments = [Variable((count, *item)), Column(np.arange(count)), *settings]
    total = CpuRowSum(_on_entries(rows), arguments, threads=1)
    return Term(label, total, np.array(positions, dtype=np.intp))


def _shape_of_items(frozen: FrozenVector, slot: ResolvedParameter, label: str) -> tuple[int, ...]:
    """The parameter's leading axes, which the distribution's own must broadcast to."""
    rows, whole = frozen._family._rows, slot.value.shape
    fault = ValueError(f"{slot.name} has shape {whole}, which {label} does not fit.")
    try:
        shape = rows.leading_shape({"x": slot.value, **frozen._settings})
    except ValueError:
        raise fault from None
    if shape != whole[: -rows.axes["x"]] or frozen._settings.get("dim", 0) not in (0, whole[-1]):
        raise fault
    return shape


def _require_same_support(frozen: FrozenVector, slot: ResolvedParameter, label: str) -> None:
    if frozen._family._is_discrete:
        raise ValueError(f"A parameter is continuous, but {label} is discrete.")
    is_bounded = slot.constraint is None and (slot.lower, slot.upper) != (-math.inf, math.inf)
    if is_bounded or _PRIOR_OF.get(slot.constraint) is not frozen._family:
        needed = next(key for key, family in _PRIOR_OF.items() if family is frozen._family)
        kind = needed.name if needed else "real, without bounds"
        raise ValueError(f"{slot.name} must be declared {kind}, for {label}. {_USE_A_FUNCTION}")


def _log_mass_within(frozen: Frozen, slot: ResolvedParameter, label: str) -> float:
    """The log-probability that independent draws for the entries are all within the bounds."""
    lowest, highest = frozen.support()
    if np.isnan(lowest).any():
        raise ValueError(f"The parameters of {label} are not valid for that family.")
    if np.all(slot.lower <= lowest) and np.all(highest <= slot.upper):
        return 0.0
    lower, upper = (np.full(slot.value.shape, end) for end in (slot.lower, slot.upper))
    has_plain_tails = not frozen._family._definition.is_circular
    if has_plain_tails and slot.upper == math.inf:  # a tail compiles in a third of the time
        log_mass = float(np.sum(frozen.logsf(lower)))
    else:
        log_mass = float(np.sum(frozen.log_mass(lower, upper)))
    if not math.isfinite(log_mass):
        limits = f"({slot.lower:g}, {slot.upper:g})"
        raise ValueError(f"No probability lies within the bounds {limits} under {label}.")
    return log_mass


def _log_chance_of_constraint(settings: list[Array], slot: ResolvedParameter, label: str) -> float:
    if slot.constraint is None:
        return 0.0
    are_alike = all((setting == setting[..., :1]).all() for setting in settings)
    if slot.constraint not in (ORDERED, POSITIVE_ORDERED) or not are_alike:
        joint = _PRIOR_OF.get(slot.constraint)
        raise ValueError(
            f"The constraint {slot.constraint.name} ties entries together, so {label} cannot be "
            f"renormalised to it. {f'Use a frozen {joint.name}.' if joint else _USE_A_FUNCTION}"
        )
    size = slot.value.shape[-1]  # all the orders of so many like draws are equally likely
    return -math.lgamma(size + 1) * (slot.value.size // size)
