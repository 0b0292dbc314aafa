"""Scalar functions that broadcast: `@numba.vectorize` helpers, and the methods of ufuncs."""

import functools
from typing import Any

import numpy as np
from numba import types

from probad._numba import DUFunc
from probad.engine.fingerprint import wrapped_function
from probad.engine.frontend.overloads import finds_substitutes, reimplement, substitute
from probad.engine.frontend.target import dispatcher_type
from probad.engine.language.axes import as_vector, map_along, reduce_along
from probad.engine.snapshot import user_function
from probad.special._core.elementwise import Elementwise


class Broadcast(Elementwise):
    """An `Elementwise` whose kernel receives integers and booleans as they are."""

    def _scalar_type(self, given: types.Type) -> types.Type:
        return given


class _UsersBroadcast(Broadcast):
    @property
    def _kernel_type(self) -> types.Dispatcher:
        return dispatcher_type(self.kernel)


class _Vectorized(_UsersBroadcast):
    def __init__(self, ufunc: DUFunc) -> None:
        super().__init__(ufunc._dispatcher.py_func)
        self._original = ufunc

    def _scalar_signature(self, typing_context: Any, scalars: list[types.Type]) -> Any:
        """Convert the arguments as the declared signatures would, if there are any."""
        if self._original._frozen:
            declared, _ = self._original.find_ewise_function(tuple(scalars))
            scalars = list(declared.args) if declared else scalars
        return super()._scalar_signature(typing_context, scalars)


@finds_substitutes
def _for_wrapper(value: Any) -> Any:
    """Compile the function within `np.vectorize`, if its result is not cast, or within a cache."""
    if not user_function(inner := wrapped_function(value)):
        return None
    if not isinstance(value, np.vectorize):
        return inner
    return _numpy_vectorized(inner) if value.otypes in (None, "d") else None


_numpy_vectorized = functools.lru_cache(maxsize=256)(_UsersBroadcast)
_vectorized = functools.lru_cache(maxsize=256)(_Vectorized)


@finds_substitutes
def _for_numba_ufunc(value: object) -> Elementwise | None:
    return _vectorized(value) if isinstance(value, DUFunc) else None


def _define_methods(ufunc: np.ufunc) -> None:
    identity, has_identity = ufunc.identity or 0, ufunc.identity is not None

    def reduce_vector(vector: Any) -> Any:
        if vector.size == 0:
            if has_identity:
                return identity
            raise ValueError("zero-size array to reduction operation which has no identity")
        total = vector[0] * 1  # booleans are counted
        for index in range(1, vector.size):
            total = ufunc(total, vector[index])
        return total

    def accumulate_vector(vector: Any) -> Any:
        result = ufunc(vector * 1, vector)  # for its type
        for index in range(vector.size):
            result[index] = ufunc(result[index - 1], vector[index]) if index else vector[0]
        return result

    @reimplement(ufunc.reduce)
    def reduce(array: Any, axis: Any = 0) -> Any:
        return lambda array, axis: reduce_along(reduce_vector, array, axis, False, ())

    @reimplement(ufunc.accumulate)
    def accumulate(array: Any, axis: Any = 0) -> Any:
        return lambda array, axis: map_along(accumulate_vector, array, axis)

    @substitute(ufunc.outer)
    def outer(a: Any, b: Any) -> Any:
        first, second = np.asarray(a), np.asarray(b)
        table = ufunc(as_vector(first)[:, None], as_vector(second))
        return table.reshape(first.shape + second.shape)

    @substitute(ufunc.at)
    def at(a: Any, indices: Any, b: Any) -> None:
        # Copies, since either may be a view of `a`.
        values = np.broadcast_to(b, (len(indices),) + a.shape[1:]).copy()  # noqa: RUF005
        for place, index in enumerate(np.asarray(indices).copy()):
            a[index] = ufunc(a[index], values[place])


for _ufunc in (np.add, np.subtract, np.multiply, np.maximum, np.minimum, np.logaddexp):
    _define_methods(_ufunc)
