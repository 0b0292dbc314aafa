"""The log-density of the unconstrained vector, as a callback for compiled code."""

import contextlib
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.engine.runtime.pointers import address, padded_zeros
from probad.engine.runtime.precompiled import address_of, precompiled
from probad.errors import ProbadError
from probad.modeling.density import Density
from probad.modeling.native import gradient as native
from probad.modeling.transforms.parameterization import Parameterization

_STOPPED = -1  # a status that no kernel returns


class NativeDensity:
    """The sampler's `Target` for a density. It has working memory, so each chain needs its own.

    `bounded` is the density's parameterization, with the Jacobian. Inside `helper_threads`, up to
    `threads` threads share the rows.
    """

    def __init__(self, density: Density, bounded: Parameterization, threads: int = 1) -> None:
        self._density = density
        dim, size = bounded.start.size, density.layout.start.size
        terms = [term for term in density.terms if term.entries.size]
        constant = sum(
            term.constant if term.entries.size else term.value(density.layout.start)
            for term in density.terms
        )
        blocks = bounded.blocks
        sums = [term.row_sum.native(threads) for term in terms]
        self._sums = [each for each in sums if each] + [b.pairing.native(1) for b in blocks]
        if None in sums:
            raise ProbadError("Compiled code cannot wait for a pass over data outside memory.")
        addresses = (each.address for each in self._sums)
        term_rows = [(next(addresses), address(term.entries), term.factor) for term in terms]
        block_rows = [(next(addresses), b.free.start, b.free_size, b.entries.start) for b in blocks]
        tables = np.array(term_rows, native.TERM), np.array(block_rows, native.BLOCK)
        bounds = map(np.ascontiguousarray, (bounded.lower, bounded.upper))
        self._theta, self._scratch = padded_zeros(size), padded_zeros(dim)
        arrays = [*tables, *bounds, _entry_positions(bounded)]
        arrays += [padded_zeros(dim), self._theta, padded_zeros(size)]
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
        self.halt[0] = self.halt[0] or _STOPPED

    @property
    def has_failed(self) -> bool:
        return self.halt[0] not in (0, _STOPPED)

    @property
    def last_theta(self) -> Array:
        return self._theta.copy()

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


def _entry_positions(bounded: Parameterization) -> NDArray[np.int64]:
    """Return each coordinate's position in theta, or -1 if it belongs to a block."""
    positions = np.zeros(bounded.start.size, np.int64)
    is_plain = np.ones(bounded.layout.start.size, bool)
    for block in bounded.blocks:
        positions[block.free], is_plain[block.entries] = -1, False
    positions[positions == 0] = is_plain.nonzero()[0]
    return positions
