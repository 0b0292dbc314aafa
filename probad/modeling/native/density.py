"""The log-density of the unconstrained vector, as a callback for compiled code."""

import contextlib
import math
from collections.abc import Iterator

import numpy as np

from probad._typing import Array
from probad.engine.runtime.interrupts import STOPPED
from probad.engine.runtime.pointers import address, padded_zeros
from probad.engine.runtime.precompiled import address_of, precompiled
from probad.errors import ProbadError
from probad.modeling.density import Density
from probad.modeling.native import gradient as native
from probad.modeling.objective import Objective
from probad.modeling.transforms.parameterization import ConstraintParameterization


class NativeDensity:
    """The sampler's `Target` for a density. It has working memory, so each chain needs its own.

    `bounded` is `parameterize` of the density, with the Jacobian. Inside `helper_threads`, up to
    `threads` threads share the rows.
    """

    def __init__(self, density: Density, bounded: Objective, threads: int = 1) -> None:
        self._density = density
        dim, size = bounded.start.size, density.layout.start.size
        terms = [term for term in density.terms if term.entries.size]
        constant = sum(
            term.constant if term.entries.size else term.value(density.layout.start)
            for term in density.terms
        )
        blocks = bounded.blocks if isinstance(bounded, ConstraintParameterization) else []
        sums = [term.row_sum.native(threads) for term in terms]
        self._sums = [each for each in sums if each] + [b.pairing.native(1) for b in blocks]
        if None in sums:
            raise ProbadError("The back end that holds this data does not support sampling.")
        addresses = (each.address for each in self._sums)
        term_rows = [(next(addresses), address(term.entries), term.factor) for term in terms]
        block_rows = [(next(addresses), b.free.start, b.free_size, b.entries.start) for b in blocks]
        tables = np.array(term_rows, native.TERM), np.array(block_rows, native.BLOCK)
        bounds = map(np.ascontiguousarray, (bounded.lower, bounded.upper))
        self.last_theta, self._scratch = padded_zeros(size), padded_zeros(dim)
        self.last_theta[:] = density.layout.start  # no coordinate will overwrite a fixed entry
        arrays = [*tables, *bounds, density.layout.entries_of_coordinates()]
        arrays += [padded_zeros(dim), padded_zeros(dim), self.last_theta, padded_zeros(size)]
        record = padded_zeros(1, native.DENSITY)
        record[0] = 0, dim, size, len(terms), len(blocks), *map(address, arrays), constant
        self._kept_alive = arrays, bounded
        self._evaluate = precompiled(native.value_and_gradient, native.value_and_gradient_types)
        self._constrain = precompiled(native.constrain_rows, native.constrain_rows_types)
        self.function, self.context = address_of(self._evaluate), address(record)
        self.halt = record.view(np.int64)[:1]

    def value_and_grad(self, u: Array) -> tuple[float, Array]:
        """Return the value and the gradient, which is undefined unless the value is finite."""
        u, gradient = np.ascontiguousarray(u, np.float64), np.zeros(self._scratch.size)
        value = self._evaluate(self.context, address(u), address(gradient), -math.inf)
        self.raise_any_failure()
        return value, gradient

    def constrain(self, positions: Array, out: Array) -> None:
        """Fill each row of `out` with the theta of a row of `positions`."""
        if not self.has_failed:  # after a failure, theta must keep the failing point
            self._constrain(self.context, address(positions), address(self._scratch), out)

    def stop(self) -> None:
        """Halt the sampler that is using this, from any thread."""
        self.halt[0] = self.halt[0] or STOPPED
        for each in self._sums:
            each.stop_flag.set()

    @property
    def has_failed(self) -> bool:
        return self.halt[0] not in (0, STOPPED)

    def raise_any_failure(self) -> None:
        """Raise the exception that compiled code has recorded, if there is one."""
        if not self.has_failed:
            return
        for each in self._sums:
            if each.errors:
                raise each.errors[0]
        self._density.gradient(self.last_theta)  # raises it with the row and the source line
        raise self._sums[0].exception(int(self.halt[0]))

    @contextlib.contextmanager
    def helper_threads(self) -> Iterator[None]:
        """Keep threads ready to sum chunks of rows while the context is open."""
        with contextlib.ExitStack() as stack:
            for each in self._sums:
                stack.enter_context(each.helper_threads())
            yield
