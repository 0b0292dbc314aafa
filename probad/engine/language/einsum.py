"""`np.einsum` and `np.tensordot`. Operands are contracted in pairs, by `@` where that fits."""

import itertools
import re
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import TypingError, types

from probad._numba import as_dtype
from probad.engine.frontend.overloads import reimplement
from probad.engine.language.axes import constant, ndim_of
from probad.engine.source import define

_MISMATCH = "the axes that are summed over together have different lengths"


@reimplement(np.einsum)
def _einsum(subscripts: Any, *operands: Any) -> Any:
    if len(operands) == 1 and isinstance(operands[0], types.StarArgTuple | types.StarArgUniTuple):
        operands = operands[0]
    ranks = [ndim_of(each) for each in operands]
    terms, output, broadcast = _parse(constant(subscripts, "the subscripts of einsum"), ranks)
    lines = [f"a{at} = np.asarray(operands[{at}])" for at in range(len(terms))]
    lines += _lengths(terms, broadcast)
    pending = {f"a{at}": term for at, term in enumerate(terms)}
    for step in itertools.count(len(terms)):
        chosen = _next_pair(pending, output)
        labels = output if len(chosen) == len(pending) else _kept(pending, chosen, output)
        given = {name: pending.pop(name) for name in chosen}
        write = _product if _is_product(given, labels) else _loops
        lines += write(f"a{step}", labels, given)
        if not pending:
            break
        pending[f"a{step}"] = labels
    if len(terms) == 1 and output and set(output) == set(terms[0]):
        # NumPy returns a view, so a write to this copy must be refused.
        lines.append(f"return np.broadcast_to(a{step}, a{step}.shape)")
    else:
        lines.append(f"return a{step}" if output else f"return a{step}.ravel()[0]")
    kind = np.result_type(*(_dtype(each) for each in operands)).type
    source = "\n    ".join(["def einsum(subscripts, *operands):", *lines])
    return define(source, np=np, kind=kind, mismatch=_MISMATCH)


def _dtype(typ: Any) -> Any:
    return _dtype(typ.dtype) if hasattr(typ, "dtype") else as_dtype(types.unliteral(typ))


def _parse(subscripts: Any, ranks: Sequence[int]) -> tuple[list[str], str, str]:
    """Return the labels of each operand, of the result, and of the axes that `...` stands for."""
    text = subscripts.replace(" ", "") if isinstance(subscripts, str) else "?"
    term = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
    if not re.fullmatch(rf"{term}(?:,{term})*(?:->{term})?", text):
        raise TypingError(f"{subscripts!r} is not a string of subscripts for einsum")
    inputs, arrow, output = text.partition("->")
    terms = inputs.split(",")
    extra = [rank - len(each.replace("...", "")) for each, rank in zip(terms, ranks, strict=False)]
    fit = [
        count == 0 or (count > 0 and "..." in each)
        for each, count in zip(terms, extra, strict=False)
    ]
    if len(terms) != len(ranks) or not all(fit):
        raise TypingError(f"the subscripts {text!r} do not match the numbers of axes, {ranks}")
    broadcast = "".join([each for each in string.ascii_letters if each not in text][: max(extra)])
    counts = Counter(inputs.replace(",", "").replace(".", ""))
    if not arrow:
        output = "..." + "".join(sorted(label for label in counts if counts[label] == 1))
    labels = output.replace("...", broadcast)
    is_known = set(broadcast) <= set(labels) <= {*counts, *broadcast}
    if not is_known or len(set(labels)) < len(labels):
        raise TypingError(f"the result in {text!r} must name axes of the operands, once each")
    pairs = zip(terms, extra, strict=True)
    return (
        [each.replace("...", broadcast[len(broadcast) - n :]) for each, n in pairs],
        labels,
        broadcast,
    )


def _lengths(terms: list[str], broadcast: str) -> list[str]:
    """Return the lines that name the length of each label, and check or broadcast to it."""
    lines = [f"n_{label} = 1" for label in broadcast]
    for label in dict.fromkeys("".join(terms)):
        found = [
            f"a{at}.shape[{k}]"
            for at, t in enumerate(terms)
            for k in range(len(t))
            if t[k] == label
        ]
        if label in broadcast:
            lines += [f"n_{label} = n_{label} if {each} == 1 else {each}" for each in found]
        else:
            lines.append(f"n_{label} = {found[0]}")
            lines += [f"if {each} != n_{label}: raise ValueError(mismatch)" for each in found[1:]]
    for at, term in enumerate(terms):
        if len(terms) > 1 and set(term) & set(broadcast):
            lines.append(f"a{at} = np.broadcast_to(a{at}, {_shape(*term)})")
    return lines


def _shape(*groups: str) -> str:
    """Return the source of a shape that has an axis for each group of labels."""
    lengths = [" * ".join(f"n_{label}" for label in group) for group in groups if group]
    return f"({', '.join(lengths)},)"


def _kept(pending: dict[str, str], chosen: Sequence[str], output: str) -> str:
    """Return the labels of some operands that the others or the result still need."""
    needed = output + "".join(term for name, term in pending.items() if name not in chosen)
    own = dict.fromkeys("".join(pending[name] for name in chosen))
    return "".join(label for label in own if label in needed)


def _next_pair(pending: dict[str, str], output: str) -> Sequence[str]:
    """Choose the pair that leaves the fewest axes, since their lengths are not known yet."""
    pairs: list[Any] = list(itertools.combinations(pending, 2)) or [tuple(pending)]
    return min(pairs, key=lambda pair: len(_kept(pending, pair, output)))


def _groups(given: dict[str, str], labels: str) -> list[str]:
    """Return the labels of a product's stack, of its rows, of its sum and of its columns."""
    left, right = given.values()
    return [
        "".join(each for each in labels if each in left and each in right),
        "".join(each for each in labels if each not in right),
        "".join(each for each in left if each in right and each not in labels),
        "".join(each for each in labels if each not in left),
    ]


def _is_product(given: dict[str, str], labels: str) -> bool:
    if len(given) != 2:
        return False
    stack, rows, summed, columns = _groups(given, labels)
    orders = stack + rows + summed, stack + summed + columns
    fits = all(sorted(a) == sorted(b) for a, b in zip(given.values(), orders, strict=True))
    # Plain loops are quicker for a stack of vectors.
    return fits and bool(summed and (rows and columns if stack else rows or columns))


def _product(result: str, labels: str, given: dict[str, str]) -> list[str]:
    stack, rows, summed, columns = _groups(given, labels)
    lines = []

    def arranged(name: str, old: str, new: str) -> str:
        if len(old) == 2 and old != new:
            return f"{name}.T"
        if old != new:
            lines.extend(_loops(f"{name}_moved", new, {name: old}))
        return name if old == new else f"{name}_moved"

    def merged(name: str, *groups: str) -> str:
        if max(map(len, groups)) == 1:
            return name
        return f"np.ascontiguousarray({name}).reshape({_shape(*groups)})"

    orders = (stack, rows, summed), (stack, summed, columns)
    left, right = (
        merged(arranged(name, old, "".join(order)), *order)
        for (name, old), order in zip(given.items(), orders, strict=True)
    )
    lines.append(f"left, right = {left}, {right}")
    if stack:
        lines.append(f"product = np.empty({_shape(stack, rows, columns)}, kind)")
        lines.append("for at in range(len(left)): product[at] = left[at] @ right[at]")
    else:
        lines.append("product = left @ right")
    order = stack + rows + columns
    lines.append(f"{result}_whole = np.ascontiguousarray(product).reshape({_shape(*order)})")
    lines.append(f"{result} = {arranged(f'{result}_whole', order, labels)}")
    return lines


def _loops(result: str, labels: str, given: dict[str, str]) -> list[str]:
    def entry(name: str, term: str) -> str:
        return f"{name}[{', '.join(f'i_{each}' for each in term)}]" if term else f"{name}.flat[0]"

    order = dict.fromkeys("".join(sorted(given.values(), key=len, reverse=True)))
    lines = [f"{result} = np.zeros({_shape(*labels) if labels else 1}, kind)"]
    lines += [f"{'    ' * at}for i_{each} in range(n_{each}):" for at, each in enumerate(order)]
    target = entry(result, labels) if labels else f"{result}[0]"
    factors = " * ".join(itertools.starmap(entry, given.items()))
    return [*lines, f"{'    ' * len(order)}{target} += {factors}"]


@reimplement(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    left = list(string.ascii_lowercase[: ndim_of(a)])
    right = list(string.ascii_uppercase[: ndim_of(b)])
    if isinstance(axes, types.BaseTuple):
        groups = [each if isinstance(each, types.BaseTuple) else [each] for each in axes]
        first, second = ([constant(each, "each of the axes") for each in group] for group in groups)
    else:
        count = constant(axes, "the number of axes")
        first, second = list(range(-count, 0)), list(range(count))
    for chosen, labels in (first, left), (second, right):
        valid = {at % len(labels) for at in chosen if -len(labels) <= at < len(labels)}
        if not len(valid) == len(first) == len(second):
            raise TypingError("tensordot needs as many different axes of one array as of the other")
    for at, other in zip(first, second, strict=True):
        right[other] = left[at]
    output = [label for label in left + right if (label in left) != (label in right)]
    subscripts = f"{''.join(left)},{''.join(right)}->{''.join(output)}"
    return lambda a, b, axes: np.einsum(subscripts, a, b)
