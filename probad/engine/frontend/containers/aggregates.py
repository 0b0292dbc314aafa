"""The types whose values are a fixed number of other values, as a tuple's are."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_cast
from numba.extending import models, register_model


class Aggregate(types.Type):
    """A type that is not a tuple, but whose value is a struct of its `parts`."""

    parts: tuple[types.Type, ...]

    def __init_subclass__(cls) -> None:
        register_model(cls)(_AggregateModel)

    def __iter__(self) -> Iterator[types.Type]:
        return iter(self.parts)

    def __len__(self) -> int:
        return len(self.parts)

    def __bool__(self) -> bool:
        return True

    def with_parts(self, parts: Sequence[types.Type]) -> Self:
        raise NotImplementedError

    def is_precise(self) -> bool:
        return all(each.is_precise() for each in self)

    def unify_parts(self, context: Any, other: "Aggregate") -> Self | None:
        common = [context.unify_pairs(*pair) for pair in zip(self, other, strict=True)]
        return None if any(each is None for each in common) else self.with_parts(common)


class _AggregateModel(models.StructModel):
    def __init__(self, manager: Any, typ: Aggregate) -> None:
        super().__init__(manager, typ, [(f"f{at}", each) for at, each in enumerate(typ)])


AGGREGATES = types.BaseTuple | Aggregate


@lower_cast(Aggregate, Aggregate)
def cast_parts(context: Any, builder: ir.IRBuilder, old: Any, new: Any, value: Any) -> ir.Value:
    """Convert between tuples or aggregates of the same length."""
    parts = zip(cgutils.unpack_tuple(builder, value, len(old)), old, new, strict=True)
    return context.make_tuple(builder, new, [context.cast(builder, *each) for each in parts])


def types_within(context: Any, typ: types.Type) -> list[types.Type]:
    """List a type and all that its values hold, as a list's items or an iterator's."""
    return context.data_model_manager[typ].traverse_types()
