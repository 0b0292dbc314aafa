"""Functions of the parameters, with their derivatives in theta."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from probad._typing import Array
from probad.autodiff import transforms
from probad.autodiff.arguments import leaves
from probad.autodiff.functions import CompiledFunction, Derivative
from probad.autodiff.operators import JacobianOptions
from probad.data.names import require_known
from probad.data.signature import Signature
from probad.modeling.layout import Layout
from probad.modeling.objective import Objective


class DerivedFunction:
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

    @functools.cached_property
    def _first(self) -> Derivative:
        function = self._signature.positional
        options = JacobianOptions("cheaper", with_value=True)
        return Derivative("jacobian", function, self._free, options)

    @functools.cached_property
    def _second(self) -> Callable[..., Any]:
        return transforms.hessian(self._signature.positional, self._free)


class ThetaEntry(Objective):
    """One entry of theta, as a quantity to be profiled."""

    def __init__(self, layout: Layout, index: int) -> None:
        super().__init__(layout.entry_names()[index], layout)
        self._index = index

    def gradient(self, x: Array) -> tuple[float, Array]:
        return float(x[self._index]), np.eye(1, x.size, self._index)[0]

    def hessian(self, x: Array) -> tuple[float, Array, Array]:
        return *self.gradient(x), np.zeros((x.size, x.size))


class FunctionEntry(Objective):
    """One entry of the result of a user's function, as a quantity to be profiled."""

    def __init__(self, function: DerivedFunction, index: int) -> None:
        super().__init__(function.name, function.layout)
        self._function, self._index = function, index

    def gradient(self, x: Array) -> tuple[float, Array]:
        values, jacobian = self._function.jacobian(x)
        return float(values[self._index]), jacobian[self._index]

    def hessian(self, x: Array) -> tuple[float, Array, Array]:
        return *self.gradient(x), self._function.hessian(x, self._index)


def _flat(result: Any) -> Array:
    return np.concatenate([np.ravel(leaf) for leaf in leaves(result)], dtype=np.float64)
