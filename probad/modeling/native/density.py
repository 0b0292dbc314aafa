"""A chart's density on the unconstrained vector, as a function that machine code can call."""

import contextlib
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.engine.runtime.pointers import address, padded_zeros
from probad.engine.runtime.precompiled import address_of, precompiled
from probad.errors import ProbadError
from probad.modeling.native import gradient as native
from probad.modeling.transforms.parameterization import Chart

_STOPPED = -1  # a status that no kernel gives


class NativeDensity:
    """A sampler's `Target`. It has working memory, so each chain needs its own.

    The chart is one from `chart_of` with `jacobian=True`, and has no sampling weights.
    """

    def __init__(self, chart: Chart, threads: int = 1) -> None:
        """Up to `threads` share the rows, while `helped` lasts."""
        self._density = density = chart.density
        dim, size = chart.start.size, density.layout.start.size
        rows, once, prior = density.parts
        every_term = [rows, *once, *prior]
        terms = [term for term in every_term if term.entries.size]
        constant = sum(
            term.constant if term.entries.size else term.value(density.layout.start)
            for term in every_term
        )
        blocks = chart.blocks
        self._sums = [total for term in terms if (total := term.row_sum.native(threads))]
        if len(self._sums) < len(terms):
            raise ProbadError(
                "Compiled code cannot wait for a pass over data that is not in memory."
            )
        self._sums += [block.pairing.native(1) for block in blocks]
        addresses = (each.address for each in self._sums)
        entries = [np.ascontiguousarray(term.entries, np.int64) for term in terms]
        term_table = np.array([(next(addresses), address(each)) for each in entries], native.TERM)
        block_rows = [(next(addresses), b.free.start, b.free_size, b.entries.start) for b in blocks]
        block_table = np.array(block_rows, native.BLOCK)
        limits = map(np.ascontiguousarray, (chart.lower, chart.upper))
        self._theta, self._scratch = padded_zeros(size), padded_zeros(dim)
        arrays = [term_table, block_table, *limits, _places(chart)]
        arrays += [padded_zeros(dim), self._theta, padded_zeros(size)]
        record = padded_zeros(1, native.DENSITY)
        record[0] = 0, dim, size, len(terms), len(blocks), *map(address, arrays), constant
        self._kept_alive = arrays, entries, chart
        self._evaluate = precompiled(native.value_and_gradient, native.value_and_gradient_types)
        self._constrain = precompiled(native.constrain_rows, native.constrain_rows_types)
        self.function, self.context = address_of(self._evaluate), address(record)
        self.halt = record.view(np.int64)[:1]

    def value_and_grad(self, u: Array) -> tuple[float, Array]:
        """The gradient means nothing unless the value is finite."""
        u, gradient = np.ascontiguousarray(u, np.float64), np.zeros(self._scratch.size)
        value = self._evaluate(self.context, address(u), address(gradient), -math.inf)
        self.raise_any_failure()
        return value, gradient

    def constrain(self, positions: Array, out: Array) -> None:
        """Fill each row of `out` with the theta of a row of `positions`."""
        if not self.has_failed:  # or the point at fault would be overwritten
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
        if not self.has_failed:
            return
        for each in self._sums:
            if each.errors:
                raise each.errors[0]
        self._density.gradient(self.last_theta)  # which finds the row and the line
        raise self._sums[0].exception(int(self.halt[0]))

    @contextlib.contextmanager
    def helped(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for each in self._sums:
                stack.enter_context(each.helper_threads())
            yield


def _places(chart: Chart) -> NDArray[np.int64]:
    """The entry of theta that each coordinate is, or -1 for one of a block."""
    places = np.zeros(chart.start.size, np.int64)
    is_plain = np.ones(chart.density.layout.start.size, bool)
    for block in chart.blocks:
        places[block.free], is_plain[block.entries] = -1, False
    places[places == 0] = is_plain.nonzero()[0]
    return places
