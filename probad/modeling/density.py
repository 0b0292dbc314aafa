"""A model bound to its data: the log-likelihood as a function of the flat vector theta."""

from collections.abc import Mapping

import numpy as np

from probad.backends.arguments import Argument, Constant
from probad.backends.cpu import RowSum
from probad.distributions._family import Family
from probad.modeling.arrays import find_rows, in_rows, row_ranges
from probad.modeling.data import Data
from probad.modeling.layout import Layout
from probad.modeling.model import Model, Signature
from probad.modeling.names import listing
from probad.optim.objective import Array


class Likelihood:
    """The sum over the rows plus the `once` term, with theta on the declared scale."""

    def __init__(
        self,
        model: Model,
        data: Data,
        layout: Layout,
        threads: int | None,
        family: Family | None = None,
    ) -> None:
        self.name = model._row.name if family is None else family.name
        self.family = family
        self.layout = layout
        self.nobs = data.nobs
        self._weights = data.weights
        self._rows = _Term(model._row, layout, data.arguments, data.weights, threads)
        self._once = None if model._once is None else _Term(model._once, layout, {}, None, threads)
        self._terms = [self._rows] if self._once is None else [self._rows, self._once]

    def value(self, theta: Array) -> float:
        return sum(term.total.value(theta[term.entries]) for term in self._terms)

    def hessian(self, theta: Array) -> tuple[float, Array, Array]:
        """The value, the gradient and the Hessian, from one pass over the rows."""
        if self._once is None:  # the rows then take every parameter, in theta's order
            return self._rows.total.hessian(theta)
        value, gradient, hessian = 0.0, np.zeros(theta.size), np.zeros((theta.size, theta.size))
        for term in self._terms:
            if term.entries.size == 0:
                value += term.total.value(theta[term.entries])
                continue
            part, slopes, curvatures = term.total.hessian(theta[term.entries])
            value += part
            gradient[term.entries] += slopes
            hessian[term.entries[:, None], term.entries] += curvatures
        return value, gradient, hessian

    def self_check(self, theta: Array) -> None:
        """Raise `CompileError` if the compiled derivatives are wrong at theta."""
        for term in self._terms:
            if term.entries.size:
                term.total.self_check(theta[term.entries])

    def why_not_finite(self, theta: Array) -> str:
        """A clause that says which rows, term or derivatives are not finite at theta."""
        rows, own = self._rows.total, theta[self._rows.entries]

        def is_bad(block: slice) -> np.ndarray:
            bad = ~np.isfinite(rows.row_values(own, block.start, block.stop))
            return bad if self._weights is None else bad & (self._weights[block] > 0)

        first, count = find_rows(row_ranges(rows.n_rows), is_bad)
        if count:
            where = "" if self.nobs is None else f" {in_rows(first, count)}"
            return f"the log-density is {rows.row_values(own, first, first + 1)[0]}{where}"
        if self._once is not None:
            once = self._once.total.value(theta[self._once.entries])
            if not np.isfinite(once):
                return f"the once term is {once}"
        if not np.isfinite(self.value(theta)):
            return "the sum over the rows overflows"
        _, gradient, hessian = self.hessian(theta)
        bad = ~np.isfinite(gradient)
        if not bad.any():
            bad[:] = ~np.isfinite(hessian).all(axis=0)
        names = np.array(self.layout.entry_names())[bad if bad.any() else slice(None)]
        return f"the derivatives in {listing(names)} are not finite"


class _Term:
    """A function summed over its rows, and the entries of theta that it takes."""

    def __init__(
        self,
        signature: Signature,
        layout: Layout,
        data: Mapping[str, Argument],
        weights: Array | None,
        threads: int | None,
    ) -> None:
        arguments: list[Argument] = []
        entries: list[int] = []
        for name in signature.arguments:
            if name in layout.slots:
                arguments.append(layout.argument(name))
                entries += layout.positions.get(name, ())
            else:
                arguments.append(data[name] if name in data else Constant(signature.defaults[name]))
        self.total = RowSum(signature.function, arguments, weights=weights, threads=threads)
        self.entries = np.array(entries, dtype=np.intp)
