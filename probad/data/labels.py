"""Labels along the axes of an array, and the names of entries that are made of them."""

import ast
import itertools
import numbers
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from probad._caching import cached_property

Label = str | int | float

_INTEGER = re.compile(r"[-+]?\d+")
_QUOTED = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\"""")


@dataclass(frozen=True)
class AxisLabels:
    """A label for each position along an axis. No two have the same text.

    Attributes:
        name: What the labels are of, such as a column, or "".
        is_index: Whether they index tables such as `summary()`. If not, positions do, and the
            labels are only displayed, and accepted as input.
    """

    values: tuple[Label, ...]
    name: str = ""
    is_index: bool = True

    def __post_init__(self) -> None:
        is_one_kind = set(map(type, self.values)) in ({int}, {str})  # then texts differ as they do
        if len(set(self.values) if is_one_kind else self.positions) < len(self.values):
            texts = enumerate(map(str, self.values))
            text = next(text for position, text in texts if self.positions[text] != position)
            owner = f" of {self.name}" if self.name else ""
            raise ValueError(f"Two labels{owner} are both written as {text!r}.")

    @classmethod
    def of(cls, values: Iterable[Any], name: str = "", *, is_index: bool = True) -> Self:
        """Make labels of any objects. Those that JSON cannot hold become their text."""
        return cls(tuple(map(as_label, values)), name, is_index)

    @cached_property
    def positions(self) -> dict[str, int]:
        """The position of each label, by its text."""
        return {str(value): position for position, value in enumerate(self.values)}


Labels = tuple[AxisLabels | None, ...]  # one for each axis, or () if no axis has any


def as_label(value: Any) -> Label:
    """Return a plain string, bool or finite number that stands for a value."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral) and not isinstance(value, np.timedelta64):
        return int(value)
    if isinstance(value, float | np.floating) and np.isfinite(value):
        return int(value) if value.is_integer() else float(str(value))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def as_labels(values: Any) -> list[Label]:
    """Apply `as_label` to a list or a vector, which is quick for integers and text."""
    kind = getattr(getattr(values, "dtype", None), "kind", "")
    items = values.tolist() if kind in tuple("biuO") else list(values)
    return items if set(map(type, items)) <= {bool, int, str} else list(map(as_label, items))


def subscripts(shape: Sequence[int], labels: Labels, *, display: bool) -> list[str]:
    """Return what stands between the brackets in each entry's name, in C order.

    With `display`, labels that index no table are used too.
    """
    axes = [
        [_written(value, len(shape) > 1) for value in own.values]
        if own and (display or own.is_index)
        else map(str, range(size))
        for size, own in itertools.zip_longest(shape, labels)
    ]
    return list(map(",".join, itertools.product(*axes)))


def find_subscript(text: str, shape: Sequence[int], labels: Labels) -> tuple[int, ...] | None:
    """Return the index that a subscript of positions and labels names, unless it is not one."""
    found = set(_readings(text, list(itertools.zip_longest(shape, labels)))) if shape else ()
    return next(iter(found)) if len(found) == 1 else None


def parameter_of(key: Any) -> Any:
    """Return the parameter's name in that of an entry, and anything else unchanged."""
    is_entry = isinstance(key, str) and "[" in key and key.rstrip().endswith("]")
    return key.partition("[")[0].strip() if is_entry else key


def subscript_of(key: str) -> str:
    """Return what stands between the outer brackets of an entry's name."""
    return key.rstrip().partition("[")[2][:-1]


def _written(label: Label, has_other_axes: bool) -> str:
    """Write a label, in quotes if it could be read as a position or as something else."""
    text = str(label)
    is_plain = text and text == text.strip() and text.isprintable() and text[0] not in "'\""
    is_ambiguous = _INTEGER.fullmatch(text) or (has_other_axes and "," in text)
    return text if is_plain and not is_ambiguous else repr(text)


def _readings(text: str, axes: list[tuple[int, AxisLabels | None]]) -> Iterator[tuple[int, ...]]:
    """Yield each index that a subscript may mean, given that a label may hold commas."""
    first, *others = axes
    ends = [at for at, character in enumerate(text) if character == ","] if others else [len(text)]
    for end in ends:
        if (position := _position(text[:end].strip(), *first)) is not None:
            rests = _readings(text[end + 1 :], others) if others else [()]
            yield from ((position, *rest) for rest in rests)


def _position(text: str, size: int, labels: AxisLabels | None) -> int | None:
    if _INTEGER.fullmatch(text):
        return int(text) if 0 <= int(text) < size else None
    if labels is None:
        return None
    if _QUOTED.fullmatch(text):
        try:
            return labels.positions.get(ast.literal_eval(text))
        except (SyntaxError, ValueError):  # a bad escape
            return None
    return labels.positions.get(text)
