"""A call or one of its derivatives, as a node in a framework's graph, with the rules for its own.

Every derivative is part of the number  w · Dᵏf(x)[v₁ … vₖ],  which is linear in each of its
vectors: the weights w and the directions v. A node takes x and all vectors but one, and gives the
coefficients of that *open* one. So the value is (k = 0, w open), a tangent is (k = 1, w open) and a
gradient is (k = 1, v₁ open). Derivatives of a node are again steps, in every framework alike.
"""

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from probad.errors import ProbadError
from probad.interop._call import WrappedCall
from probad.interop._operation import Shape

Tensors = Sequence[Any]
Vector = dict[int, Any]  # by position among the results or the tensors of x; all others are zero
Apply = Callable[["Node", Tensors], Tensors]


@dataclasses.dataclass(frozen=True)
class Node:
    """Its inputs are the tensors of x, and then those of each vector that is not open."""

    call: WrappedCall
    result_count: int
    slots: tuple[tuple[int, ...], ...]  # the positions that each vector has, the weights first
    open: int
    dtypes: tuple[Any, ...]  # of the outputs, in the framework's terms
    shapes: tuple[Shape, ...] | None = None  # those of a value are known only once it has run
    batch: Shape = ()  # leading axes from vmap, which any input or output may have as length 1

    def __post_init__(self) -> None:
        if self.order > self.call.operation.highest_order:
            raise too_high(self.call)

    @classmethod
    def of_value(cls, call: WrappedCall, count: int, dtype: Any) -> "Node":
        return cls(call, count, (tuple(range(count)),), 0, (dtype,) * count)

    @property
    def order(self) -> int:
        return len(self.slots) - 1

    @property
    def is_last(self) -> bool:
        """Whether it has derivatives in its vectors alone."""
        return self.order == self.call.operation.highest_order

    def mapped(self, size: int) -> "Node":
        """With one more leading axis."""
        shapes = self.shapes and tuple((size, *shape) for shape in self.shapes)
        return dataclasses.replace(self, batch=(size, *self.batch), shapes=shapes)

    def split(self, inputs: Iterable[Any]) -> tuple[list[Any], list[Vector]]:
        """x, and every vector. The open one is empty."""
        given = iter(inputs)
        x = [next(given) for _ in self.call.places]
        slots = [() if at == self.open else slot for at, slot in enumerate(self.slots)]
        return x, [{position: next(given) for position in slot} for slot in slots]

    def forward(
        self, apply: Apply, inputs: Tensors, tangents: Tensors, outputs: Tensors
    ) -> list[Tensors]:
        """Terms whose sum is the outputs' tangents. None is a tangent of zero."""
        (x, vectors), (dx, changes) = self.split(inputs), self.split(tangents)
        vectors[self.open] = dict(zip(self.slots[self.open], outputs, strict=True))
        terms = [
            [*vectors[:at], change, *vectors[at + 1 :]]
            for at, each in enumerate(changes)
            if (change := _given(each.items()))
        ]
        if direction := _given(enumerate(dx)):
            terms.append([*vectors, direction])
        return [list(self._relative(apply, x, term, self.open).values()) for term in terms]

    def backward(
        self, apply: Apply, inputs: Tensors, cotangents: Tensors, wanted: Sequence[bool]
    ) -> list[Any]:
        """The cotangent of each input that is wanted, and None for the others.

        PyTorch and TensorFlow want all that they might need. So a last node answers for x with
        NaN, and they put a node before it that raises if that answer is ever passed on.
        """
        x, vectors = self.split(inputs)
        vectors[self.open] = _given(zip(self.slots[self.open], cotangents, strict=True))
        if not vectors[self.open]:
            return [None] * len(inputs)
        chosen, parts = self.split(t if w else None for t, w in zip(inputs, wanted, strict=True))
        of_x = _given(enumerate(chosen))
        if self.is_last:
            of_x = {at: tensor * math.nan for at, tensor in of_x.items()}
        elif of_x:
            of_x = self._relative(apply, x, [*vectors, of_x], len(vectors))
        results = [of_x.get(at) for at in range(len(x))]
        for at, part in enumerate(parts):
            if found := _given(part.items()):
                found = self._relative(apply, x, [*vectors[:at], found, *vectors[at + 1 :]], at)
            results += map(found.get, part)
        return results

    def _relative(self, apply: Apply, x: Tensors, vectors: list[Vector], open: int) -> Vector:
        """Apply another node of this call. Of its open vector only shapes and dtypes are read."""
        models = vectors[open].values()
        node = dataclasses.replace(
            self,
            slots=tuple(map(tuple, vectors)),
            open=open,
            dtypes=tuple(model.dtype for model in models),
            shapes=tuple(tuple(model.shape) for model in models),
        )
        given = [t for at, vector in enumerate(vectors) if at != open for t in vector.values()]
        return dict(zip(vectors[open], apply(node, [*x, *given]), strict=True))


def too_high(call: WrappedCall) -> ProbadError:
    return ProbadError(
        f"A third derivative of {call.operation.name} was asked for, and an adapter gives only "
        "the first and second. For more of a plain function, wrap probad.grad(f) in place of f."
    )


def _given(entries: Iterable[tuple[int, Any]]) -> Vector:
    return {position: tensor for position, tensor in entries if tensor is not None}
