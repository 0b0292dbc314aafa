"""Standard errors and intervals for a function of a fit's parameters."""

import math
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from probad._typing import Array, Indices, Mask
from probad.autodiff import transforms
from probad.autodiff.arguments import leaves
from probad.autodiff.functions import CompiledFunction, Derivative
from probad.autodiff.operators import JacobianOptions
from probad.data.names import entry_names, listing, require_known
from probad.data.signature import Signature
from probad.inference.intervals.endpoints import Endpoint, EndpointSearch
from probad.inference.intervals.options import (
    has_profile,
    normal_quantile,
    profiled,
    reported,
    require_not_integrated,
)
from probad.inference.intervals.profile import Profile
from probad.inference.intervals.ridges import is_constant_on_ridge, moved_points
from probad.inference.intervals.sparse_jacobian import MOST_DENSE_ENTRIES, sparse_jacobian
from probad.inference.marginal.joint_estimate import JointEstimate
from probad.inference.optimum import needs_model
from probad.modeling.layout import Layout
from probad.modeling.links import Link
from probad.modeling.objective import Objective

if TYPE_CHECKING:
    import pandas as pd

_FEW_ENTRIES = 500  # of the parameters that a function takes
_NEAR_ZERO = 1e-6


class _DerivedFunction:
    """A user's function of parameters by name. Its result is flattened, in C order."""

    def __init__(self, signature: Signature, layout: Layout, owner: str) -> None:
        self.layout, self._signature = layout, signature
        self.name, names = self._signature.name, self._signature.arguments
        known, what = layout.parameters, f"the parameters of {owner}"
        require_known(f"The function {self.name}", self._signature.required, known, what)
        self._free = tuple(at for at, name in enumerate(names) if name in layout.positions)
        self._spans = [layout.positions[names[at]] for at in self._free]
        self._entries = np.array([at for span in self._spans for at in span], dtype=np.intp)
        self._positional = positional = self._signature.positional
        self._plain = CompiledFunction(positional)
        if self._free:
            options = JacobianOptions("cheaper", with_value=True)
            self._first = Derivative("jacobian", positional, self._free, options)
            self._second = transforms.hessian(positional, self._free)

    def result(self, theta: Array) -> Any:
        """Return what it returns. A small Jacobian comes with that, which saves compiling twice."""
        if self._free and self._entries.size <= _FEW_ENTRIES:
            return self._call(theta)[0]
        return self._plain._run(self._arguments(theta))

    def shape(self, theta: Array) -> tuple[int, ...]:
        """Return the shape of the result. A tuple counts as a vector."""
        result = self.result(theta)
        return (_flat(result).size,) if isinstance(result, tuple) else np.shape(result)

    def jacobian(self, theta: Array) -> tuple[Array, Array]:
        """Return the result, and a row of derivatives for each of its entries."""
        values, own = self._dense(theta)
        jacobian = np.zeros((values.size, theta.size))
        jacobian[:, self._entries] = own
        return values, jacobian

    def sparse_jacobian(self, theta: Array) -> tuple[Array, Any]:
        """Return the same with a CSR array, which for many latents is never formed as a whole."""
        from scipy import sparse

        width = self._entries.size
        if width > _FEW_ENTRIES and math.prod(self.shape(theta)) * width > MOST_DENSE_ENTRIES:
            values, own = self._from_products(theta)
        else:
            values, own = self._dense(theta)
            own = sparse.csr_array(own)
        placed = own.data, self._entries[own.indices], own.indptr
        return values, sparse.csr_array(placed, shape=(values.size, theta.size))

    def _dense(self, theta: Array) -> tuple[Array, Array]:
        """Return the result, and its derivatives in the entries that the function takes."""
        result, blocks = self._call(theta)
        values = _flat(result)
        if not (self._entries.size and values.size):
            return values, np.zeros((values.size, self._entries.size))
        parts, sizes = leaves(blocks), [np.size(leaf) for leaf in leaves(result)]
        rows = [[np.reshape(next(parts), (n, len(s))) for s in self._spans] for n in sizes]
        return values, np.vstack([np.hstack(row) for row in rows])

    def _from_products(self, theta: Array) -> tuple[Array, Any]:
        result, arguments, function = self.result(theta), self._arguments(theta), self._positional
        values, variables = _flat(result), tuple(arguments[at] for at in self._free)

        def product(vector: Array, rows: Indices) -> Array:
            given = dict(zip(self._free, _unflattened(vector, variables), strict=True))
            tangents = tuple(map(given.get, range(len(arguments))))
            return _flat(transforms.jvp(function, arguments, tangents)[1])[rows]

        def gradients(rows: Indices) -> Array:
            pullback = transforms.vjp(function, *arguments)[1]
            found = (pullback(_unflattened(np.eye(1, values.size, k)[0], result)) for k in rows)
            return np.array([_flat(tuple(each[at] for at in self._free)) for each in found])

        return values, sparse_jacobian(product, gradients, values.size, [*map(len, self._spans)])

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
            return self.result(theta), ()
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


def _unflattened(vector: Array, like: Any) -> Any:
    """Invert `_flat`, given a number, an array or a tuple of the same form."""
    if not isinstance(like, tuple):
        return vector.reshape(np.shape(like)) if np.ndim(like) else vector.item()
    ends = np.cumsum([_flat(each).size for each in like])
    return tuple(map(_unflattened, np.split(vector, ends[:-1]), like))


def derived(
    joint: JointEstimate,
    latents: Collection[str],
    func: Callable[..., Any],
    level: float,
    method: str,
    link: str | None,
) -> "pd.Series | pd.DataFrame":
    """Return the table of `FitResult.derived`."""
    import pandas as pd

    estimate = joint.estimate
    z, optimum = normal_quantile(level), profiled(estimate, method)
    scale = None if link is None else Link.named(link)
    if not callable(func):
        raise TypeError(
            "derived needs a function of parameters by name, as in lambda a, b: a / b, "
            f"not {type(func).__name__}."
        )
    signature = Signature(func)
    if lost := [n for n in signature.arguments if n in latents and n not in joint.layout.positions]:
        raise needs_model(f"A function of the latent {listing(lost)}")
    if optimum is not None:
        require_not_integrated(optimum, signature.arguments)
    function = _DerivedFunction(signature, joint.layout, estimate.name)
    shape, (values, errors) = function.shape(joint.theta), _delta_method(joint, function)
    with np.errstate(invalid="ignore"):
        ends = np.column_stack([values - z * errors, values + z * errors])
    if scale is not None:
        _require_in_range(values, entry_names(function.name, shape), scale)
        ends = np.column_stack(scale.wald_interval(values, errors, z))
    if optimum is not None:
        ends[:] = math.nan
        names = entry_names(function.name, shape) if has_profile(optimum) else ()
        if optimum.layout is not joint.layout:
            function = _DerivedFunction(signature, optimum.layout, estimate.name)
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
def _delta_method(joint: JointEstimate, function: _DerivedFunction) -> tuple[Array, Array]:
    """Return the values and their standard errors, NaN where they rest on an untrusted entry."""
    values, jacobian = function.sparse_jacobian(joint.theta)
    moving = jacobian.copy()
    moving.data[~joint.has_errors[moving.indices]] = 0.0
    errors = np.hypot.reduce(moving @ joint.cov_factor, axis=1, initial=0.0)
    if (in_latents := joint.in_latents(moving)).nnz:
        sizes = abs(in_latents).sum(axis=1)  # which keep the squares from underflowing
        in_latents.data /= np.repeat(sizes, np.diff(in_latents.indptr))
        errors = np.hypot(errors, sizes * np.sqrt(joint.conditional_variances(in_latents)))

    def depends(entries: Mask) -> Mask:
        found = _count_in(jacobian, entries, jacobian.data != 0) > 0
        for moved in moved_points(function.layout, joint.theta, entries):
            there = function.sparse_jacobian(moved)[1]
            found |= _count_in(there, entries, np.abs(there.data) > 0) > 0
        return found

    is_sound = np.isfinite(values) & ~depends(~joint.is_trusted & ~joint.on_ridge)
    if (is_doubted := is_sound & depends(joint.on_ridge)).any():
        is_sound &= ~is_doubted | is_constant_on_ridge(
            lambda point: _flat(function.result(point)),
            joint.ridge_points("A function of parameters that are not identified"),
            values,
            errors,
        )
    return values, np.where(is_sound, errors, math.nan)


def _count_in(jacobian: Any, entries: Mask, is_counted: Mask) -> Array:
    """Count in each row of a CSR array the marked values that are in some columns."""
    return np.diff(np.append(0, np.cumsum(is_counted & entries[jacobian.indices]))[jacobian.indptr])
