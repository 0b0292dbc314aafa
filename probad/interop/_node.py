"""A call or one of its derivatives as a node in a framework's graph, with its own derivative rules.

Every derivative is read off the multilinear form  w · Dᵏf(x)[v₁ … vₖ],  whose vectors are the
weights w and the directions v. A node takes x and all vectors but one, and gives the coefficients
of that *free* one. So the value is (k = 0, w free), a tangent is (k = 1, w free) and a gradient is
(k = 1, v₁ free). The derivatives of a node are again nodes, in every framework.
"""

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from probad.errors import ProbadError
from probad.interop._call import WrappedCall
from probad.interop._operations import Shape

Tensors = Sequence[Any]
Vector = dict[int, Any]  # by position among the results or the tensors of x; all others are zero
Apply = Callable[["Node", Tensors], Tensors]


@dataclasses.dataclass(frozen=True)
class Node:
    """A node whose inputs are the tensors of x, and then those of each vector that is not free."""

    call: WrappedCall
    result_count: int
    slots: tuple[tuple[int, ...], ...]  # the nonzero positions of each vector, the weights first
    free: int
    dtypes: tuple[Any, ...]  # of the outputs, in the framework's terms
    shapes: tuple[Shape, ...] | None = None  # those of a value are known only once it has run
    batch: Shape = ()  # leading axes from vmap, which any input or output may have as length 1

    def __post_init__(self) -> None:
        if self.order > self.call.operation.highest_order:
            raise order_error(self.call)

    @classmethod
    def of_value(cls, call: WrappedCall, count: int, dtype: Any) -> "Node":
        return cls(call, count, (tuple(range(count)),), 0, (dtype,) * count)

    @property
    def order(self) -> int:
        return len(self.slots) - 1

    @property
    def is_highest_order(self) -> bool:
        """Whether it is of the highest order, so that it has no derivative in x."""
        return self.order == self.call.operation.highest_order

    def mapped(self, size: int) -> "Node":
        """Return the same node with one more batch axis."""
        shapes = self.shapes and tuple((size, *shape) for shape in self.shapes)
        return dataclasses.replace(self, batch=(size, *self.batch), shapes=shapes)

    def split(self, inputs: Iterable[Any]) -> tuple[list[Any], list[Vector]]:
        """Split the inputs into x and every vector. The free vector is empty."""
        given = iter(inputs)
        x = [next(given) for _ in self.call.places]
        slots = [() if at == self.free else slot for at, slot in enumerate(self.slots)]
        return x, [{position: next(given) for position in slot} for slot in slots]

    def forward(
        self, apply: Apply, inputs: Tensors, tangents: Tensors, outputs: Tensors
    ) -> list[Tensors]:
        """Return terms whose sum is the outputs' tangents. None is a tangent of zero."""
        (x, vectors), (dx, changes) = self.split(inputs), self.split(tangents)
        vectors[self.free] = dict(zip(self.slots[self.free], outputs, strict=True))
        terms = [
            [*vectors[:at], change, *vectors[at + 1 :]]
            for at, each in enumerate(changes)
            if (change := _nonzero(each.items()))
        ]
        if direction := _nonzero(enumerate(dx)):
            terms.append([*vectors, direction])
        return [list(self._apply_related(apply, x, term, self.free).values()) for term in terms]

    def backward(
        self, apply: Apply, inputs: Tensors, cotangents: Tensors, wanted: Sequence[bool]
    ) -> list[Any]:
        """Return the cotangent of each input that is wanted, and None for the others.

        PyTorch and TensorFlow ask for all that they might need. So a node of the highest order
        gives NaN for x, and the adapters put a guard before it that raises if that is ever used.
        """
        x, vectors = self.split(inputs)
        vectors[self.free] = _nonzero(zip(self.slots[self.free], cotangents, strict=True))
        if not vectors[self.free]:
            return [None] * len(inputs)
        chosen, parts = self.split(t if w else None for t, w in zip(inputs, wanted, strict=True))
        of_x = _nonzero(enumerate(chosen))
        if self.is_highest_order:
            of_x = {at: tensor * math.nan for at, tensor in of_x.items()}
        elif of_x:
            of_x = self._apply_related(apply, x, [*vectors, of_x], len(vectors))
        results = [of_x.get(at) for at in range(len(x))]
        for at, part in enumerate(parts):
            if found := _nonzero(part.items()):
                replaced = [*vectors[:at], found, *vectors[at + 1 :]]
                found = self._apply_related(apply, x, replaced, at)
            results += map(found.get, part)
        return results

    def _apply_related(self, apply: Apply, x: Tensors, vectors: list[Vector], free: int) -> Vector:
        """Apply another node of this call. Only shapes and dtypes are read from the free vector."""
        templates = vectors[free].values()
        node = dataclasses.replace(
            self,
            slots=tuple(map(tuple, vectors)),
            free=free,
            dtypes=tuple(template.dtype for template in templates),
            shapes=tuple(tuple(template.shape) for template in templates),
        )
        given = [t for at, vector in enumerate(vectors) if at != free for t in vector.values()]
        return dict(zip(vectors[free], apply(node, [*x, *given]), strict=True))


def order_error(call: WrappedCall) -> ProbadError:
    return ProbadError(
        f"A third derivative of {call.operation.name} was asked for, and an adapter gives only "
        "the first and second. For more of a plain function, wrap probad.grad(f) in place of f."
    )


def _nonzero(entries: Iterable[tuple[int, Any]]) -> Vector:
    return {position: tensor for position, tensor in entries if tensor is not None}
