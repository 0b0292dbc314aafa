"""Normal latents as affine functions of standard normal ones: u = mean + Λ·v.

Laplace's approximation is the same in v as in u. But in v it keeps its digits as a deviation nears
0 or a correlation nears ±1, and is defined there.
"""

from typing import NamedTuple

import numpy as np

from probad._typing import Array, Indices
from probad.modeling.density import Density
from probad.modeling.latent.declaration import NormalForm
from probad.modeling.terms import Term
from probad.sparse.block_diagonal import BlockDiagonal

# Added to a correlation matrix's diagonal, so that a singular one has a factor with an inverse.
_JITTER = 1e-14


class AffineMap(NamedTuple):
    """The map from v to u at some values of the other parameters."""

    mean: Array
    factor: BlockDiagonal

    def __call__(self, v: Array) -> Array:
        return self.mean + self.factor.times(v)


class _NormalArray(NamedTuple):
    span: slice  # among the latents
    shape: tuple[int, ...]
    form: NormalForm


class Standardization:
    """The map for all the latents. It is the identity for those that are not known to be normal.

    Attributes:
        replaced: The terms for which the standard normal density stands.
        is_standard: 1 for each latent that has that density, and 0 for the others.
        first: The first latent of each one's block of Λ.
    """

    def __init__(self, density: Density, numbers: Indices) -> None:
        self._layout, count = density.layout, int(numbers.max()) + 1
        self.replaced: list[Term | None] = []
        self.is_standard, self.first = np.zeros(count), np.arange(count)
        self._lengths, self.arrays = np.ones(count, np.intp), list[_NormalArray]()
        for name, (declared, term) in density.latents.items():
            p, form = self._layout.parameters[name], declared.normal
            if form is None or p.fixed_entries is not None or not p.value.size:
                continue
            if any(numbers[self._entries(each)].max(initial=-1) >= 0 for each in form.names):
                continue
            start = int(numbers[self._entries(name).start])
            span = slice(start, start + p.value.size)
            self.replaced.append(term)
            self.arrays.append(_NormalArray(span, p.value.shape, form))
            self.is_standard[span] = 1.0
            if form.corr:
                self._lengths[span] = p.value.shape[-1]
                self.first[span] -= np.arange(p.value.size) % p.value.shape[-1]

    def at(self, point: Array) -> AffineMap | None:
        """Return the map at a point of the joint density, or None if a distribution is invalid."""
        mean, entries = np.zeros(self.first.size), np.zeros((self.first.size, self._lengths.max()))
        entries[:, 0] = 1.0
        for span, shape, form in self.arrays:
            scale, factor = self._value(form.scale, point), self._cholesky(form, point)
            if factor is None or not (scale >= 0).all():
                return None
            mean[span].reshape(shape)[...] = self._value(form.loc, point)
            own = np.broadcast_to(scale, shape)[..., None] * factor
            entries[span, : len(factor)] = own.reshape(-1, len(factor))
        return AffineMap(mean, BlockDiagonal(self.first, self._lengths, entries))

    def standardized(self, point: Array, u: Array) -> Array:
        """Return v for a starting value of u. An array of zeros starts at its mean instead."""
        v = u.copy()
        for span, shape, form in self.arrays:
            if u[span].any() and (factor := self._cholesky(form, point)) is not None:
                scale = self._value(form.scale, point)
                own = u[span].reshape(shape) - self._value(form.loc, point)
                own = (own / np.where(scale > 0, scale, np.inf)).reshape(-1, len(factor))
                v[span] = np.linalg.solve(factor, own.T).T.ravel()
        return v

    def pull_back(self, point: Array, in_mean: Array, in_factor: Array, gradient: Array) -> None:
        """Add to a gradient what follows from those in the mean and in the entries of Λ."""
        for span, shape, form in self.arrays:
            scale, factor = self._value(form.scale, point), self._cholesky(form, point)
            assert factor is not None
            own = in_factor[span, : len(factor)].reshape(*shape, len(factor))
            self._add(form.loc, in_mean[span].reshape(shape), gradient)
            self._add(form.scale, (own * factor).sum(axis=-1), gradient)
            if form.corr:
                in_root = (np.broadcast_to(scale, shape)[..., None] * own).reshape(
                    -1, *factor.shape
                )
                # Through the Cholesky factor, since quadrature depends on the choice of root.
                lower = np.tril(factor.T @ in_root.sum(axis=0)) * (1 - 0.5 * np.eye(len(factor)))
                in_corr = np.linalg.solve(factor.T, np.linalg.solve(factor.T, lower).T)
                self._add(form.corr, 0.5 * (in_corr + in_corr.T), gradient)

    def _entries(self, name: str) -> slice:
        span = self._layout.positions.get(name, range(0))
        return slice(span.start, span.stop)

    def _value(self, given: str | Array, point: Array) -> Array:
        if not isinstance(given, str):
            return np.asarray(given)
        p = self._layout.parameters[given]
        return p.value if p.is_fixed else point[self._entries(given)].reshape(p.value.shape)

    def _cholesky(self, form: NormalForm, point: Array) -> Array | None:
        if form.corr is None:
            return np.ones((1, 1))
        corr = self._value(form.corr, point)
        try:
            return np.asarray(
                np.linalg.cholesky(0.5 * (corr + corr.T) + _JITTER * np.eye(len(corr))), float
            )
        except np.linalg.LinAlgError:
            return None

    def _add(self, given: str | Array, broadcast: Array, gradient: Array) -> None:
        """Add the gradient in a parameter, given that in the array to which it is broadcast."""
        if isinstance(given, str) and given in self._layout.positions:
            shape = self._layout.parameters[given].value.shape
            padded = (1,) * (broadcast.ndim - len(shape)) + shape
            axes = tuple(axis for axis, length in enumerate(padded) if length == 1)
            gradient[self._entries(given)] += broadcast.sum(axis=axes).ravel()
