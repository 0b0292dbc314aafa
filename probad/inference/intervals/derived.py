"""Standard errors and intervals for a function of a fit's parameters."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from probad._typing import Array, Mask
from probad.autodiff import transforms
from probad.autodiff.arguments import leaves
from probad.autodiff.functions import CompiledFunction, Derivative
from probad.autodiff.operators import JacobianOptions
from probad.data.names import entry_names, require_known
from probad.data.signature import Signature
from probad.inference.diagnosis.active_set import NEGLIGIBLE
from probad.inference.intervals.endpoints import Endpoint, EndpointSearch
from probad.inference.intervals.options import has_profile, normal_quantile, profiled, reported
from probad.inference.intervals.profile import Profile
from probad.inference.optimum import Optimum, PointEstimate
from probad.inference.search.maximizer import PROFILE_EVALUATIONS, Maximizer
from probad.modeling.layout import Layout
from probad.modeling.links import Link
from probad.modeling.objective import Objective
from probad.optim.status import Status

if TYPE_CHECKING:
    import pandas as pd

# In standard errors: a quantity that changes less along a ridge is constant on it.
_CONSTANT = 1e-4
_NEAR_ZERO = 1e-6


class _DerivedFunction:
    """A user's function of parameters by name. Its result is flattened, in C order."""

    def __init__(self, function: Callable[..., Any], layout: Layout, owner: str) -> None:
        if not callable(function):
            raise TypeError(
                "derived needs a function of parameters by name, as in lambda a, b: a / b, "
                f"not {type(function).__name__}."
            )
        self.layout, self._signature = layout, Signature(function)
        self.name, names = self._signature.name, self._signature.arguments
        known, what = layout.parameters, f"the parameters of {owner}"
        require_known(f"The function {self.name}", self._signature.required, known, what)
        self._free = tuple(at for at, name in enumerate(names) if name in layout.positions)
        self._spans = [layout.positions[names[at]] for at in self._free]
        self._entries = np.array([at for span in self._spans for at in span], dtype=np.intp)
        if self._free:
            positional = self._signature.positional
            options = JacobianOptions("cheaper", with_value=True)
            self._first = Derivative("jacobian", positional, self._free, options)
            self._second = transforms.hessian(positional, self._free)

    def shape(self, theta: Array) -> tuple[int, ...]:
        """Return the shape of the result. A tuple counts as a vector."""
        result = self._call(theta)[0]
        return (_flat(result).size,) if isinstance(result, tuple) else np.shape(result)

    def jacobian(self, theta: Array) -> tuple[Array, Array]:
        """Return the result, and a row of derivatives for each of its entries."""
        result, blocks = self._call(theta)
        values = _flat(result)
        jacobian = np.zeros((values.size, theta.size))
        if self._entries.size and values.size:
            parts, sizes = leaves(blocks), [np.size(leaf) for leaf in leaves(result)]
            rows = [[np.reshape(next(parts), (n, len(s))) for s in self._spans] for n in sizes]
            jacobian[:, self._entries] = np.vstack([np.hstack(row) for row in rows])
        return values, jacobian

    def hessian(self, theta: Array, index: int) -> Array:
        """Return the Hessian of one entry of the result."""
        result, _ = self._call(theta)
        parts, spans = leaves(self._second(*self._arguments(theta))), self._spans
        stacks = [
            np.block([[np.reshape(next(parts), (n, len(a), len(b))) for b in spans] for a in spans])
            for n in map(np.size, leaves(result))
        ]
        hessian = np.zeros((theta.size, theta.size))
        hessian[np.ix_(self._entries, self._entries)] = np.concatenate(stacks)[index]
        return hessian

    def _call(self, theta: Array) -> tuple[Any, Any]:
        if not self._free:
            return CompiledFunction(self._signature.positional)._run(self._arguments(theta)), ()
        return self._first(*self._arguments(theta))

    def _arguments(self, theta: Array) -> tuple[Any, ...]:
        values = self._signature.defaults | self.layout.values(theta)
        return tuple(values[name] for name in self._signature.arguments)


class _FunctionEntry(Objective):
    """One entry of the result of a user's function, as a quantity to be profiled."""

    def __init__(self, function: _DerivedFunction, index: int) -> None:
        super().__init__(function.name, function.layout)
        self._function, self._index = function, index

    def gradient(self, x: Array) -> tuple[float, Array]:
        values, jacobian = self._function.jacobian(x)
        return float(values[self._index]), jacobian[self._index]

    def hessian(self, x: Array) -> tuple[float, Array, Array]:
        return *self.gradient(x), self._function.hessian(x, self._index)


def _flat(result: Any) -> Array:
    return np.concatenate([np.ravel(leaf) for leaf in leaves(result)], dtype=np.float64)


def derived(
    estimate: PointEstimate, func: Callable[..., Any], level: float, method: str, link: str | None
) -> "pd.Series | pd.DataFrame":
    """Return the table of `FitResult.derived`."""
    import pandas as pd

    z, optimum = normal_quantile(level), profiled(estimate, method)
    scale = None if link is None else Link.named(link)
    function = _DerivedFunction(func, estimate.layout, estimate.name)
    shape, (values, errors) = function.shape(estimate.theta), _delta_method(estimate, function)
    with np.errstate(invalid="ignore"):
        ends = np.column_stack([values - z * errors, values + z * errors])
    if scale is not None:
        _require_in_range(values, entry_names(function.name, shape), scale)
        ends = np.column_stack(scale.wald_interval(values, errors, z))
    if optimum is not None:
        ends[:] = math.nan
        names = entry_names(function.name, shape) if has_profile(optimum) else ()
        for index, name in enumerate(names):
            if math.isfinite(values[index]):
                profile = Profile(optimum, _FunctionEntry(function, index))
                found = [_profile_endpoint(profile, side, errors[index], z) for side in (-1, 1)]
                ends[index] = reported(found, name)
    table = np.column_stack([values, errors, ends])
    columns = ["estimate", "stderr", "lower", "upper"]
    if not shape:
        return pd.Series(table[0], index=columns)
    rows = pd.MultiIndex.from_product([range(n) for n in shape]) if len(shape) > 1 else None
    return pd.DataFrame(table, index=rows, columns=columns)


def _require_in_range(values: Array, names: list[str], link: Link) -> None:
    for name, value in zip(names, values.tolist(), strict=True):
        if value < link.lower or value > link.upper:
            raise ValueError(
                f"link={link.name!r} is for values from {link.lower:g} to {link.upper:g}, but "
                f"{name} is {value:.6g}."
            )


def _profile_endpoint(profile: Profile, side: int, error: float, z: float) -> Endpoint:
    step = error if 0 < error < math.inf else profile.error
    step = step if 0 < step < math.inf else 0.1 * abs(profile.estimate) or 0.1
    end = EndpointSearch(profile, side, side * math.inf, step).solve(z)
    if abs(end.value) < _NEAR_ZERO * abs(profile.estimate):
        # Its range may end at 0, as a probability's does, and only a log scale finds its digits.
        return EndpointSearch(profile, side, 0.0, step).solve(z)
    return end


@np.errstate(all="ignore")
def _delta_method(estimate: PointEstimate, function: _DerivedFunction) -> tuple[Array, Array]:
    """Return the values and their standard errors, NaN where they rest on an untrusted entry."""
    theta, factor = estimate.theta, estimate.theta_cov_factor
    (values, jacobian), free = function.jacobian(theta), factor.any(axis=1)
    errors = np.hypot.reduce(jacobian[:, free] @ factor[free], axis=1, initial=0.0)
    on_ridge = estimate.entries_with(Status.NOT_IDENTIFIED)
    is_sound = np.isfinite(values) & ~_depends(function, theta, ~estimate.is_trusted & ~on_ridge)
    if (is_doubted := is_sound & _depends(function, theta, on_ridge)).any():
        optimum = estimate.with_objective("A function of parameters that are not identified")
        is_sound &= ~is_doubted | is_constant_on_ridge(
            lambda point: function.jacobian(point)[0],
            ridge_points(optimum, on_ridge),
            values,
            errors,
        )
    return values, np.where(is_sound, errors, math.nan)


def _depends(function: _DerivedFunction, theta: Array, entries: Mask) -> Mask:
    """Mark the values that depend on some entries."""
    depends = (function.jacobian(theta)[1][:, entries] != 0).any(axis=1)
    for moved in moved_points(function.layout, theta, entries):
        derivatives = function.jacobian(moved)[1][:, entries]
        depends |= ((derivatives != 0) & ~np.isnan(derivatives)).any(axis=1)
    return depends


def moved_points(layout: Layout, theta: Array, entries: Mask) -> list[Array]:
    """Return other points at which to look for a dependence on some entries.

    At theta itself, a derivative can vanish at a bound or far out on a plateau.
    """
    fractions = (0.382, 1.0) if entries.any() else ()
    return [np.where(entries, theta + each * (layout.start - theta), theta) for each in fractions]


def ridge_points(optimum: Optimum, on_ridge: Mask) -> list[tuple[float, Array]]:
    """Return two other thetas on the ridge, each after the relative size of its step, or none."""
    objective, transform, x = optimum.objective, optimum.objective.transform, optimum.x
    fixed = np.count_nonzero(optimum.cov_factor, axis=1) == 0
    along = fixed & objective.tangents(x, np.eye(x.size))[on_ridge].any(axis=0)
    alone = np.nan_to_num(np.abs(objective.dense_hessian(x)[2].diagonal()) ** -0.5, posinf=1.0)
    lengths = np.where(transform.is_bounded, 0.3, np.maximum(0.1 * np.abs(x), alone))
    random, points = np.random.default_rng(0), []
    for fraction in (1.0, -1.0, 0.1, -0.1):
        offset = fraction * lengths * random.uniform(0.5, 1.0, x.size)
        start = np.where(along, transform.constrain(transform.unconstrain(x) + offset).value, x)
        other = Maximizer(objective).maximize(start, fixed, PROFILE_EVALUATIONS)
        is_level = abs(other.value - optimum.logp) < NEGLIGIBLE + 1e-14 * abs(optimum.logp)
        if other.cov_factor is not None and is_level and (start != x).any():
            points.append((abs(fraction), objective.theta(other.x)))
            if len(points) == 2:
                return points
    return []


def is_constant_on_ridge(
    evaluate: Callable[[Array], Array],
    points: list[tuple[float, Array]],
    values: Array,
    errors: Array,
) -> Mask:
    """Mark the values that are the same at the `ridge_points`, and so can be estimated.

    A zero derivative along it would not do: a·b has that at a = b, on a ridge where a + b is known.
    """
    is_constant = (errors > 0) & bool(points)
    for size, theta in points:
        is_constant &= np.abs(evaluate(theta) - values) < _CONSTANT * size * errors
    return is_constant
