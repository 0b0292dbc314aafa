"""The fitted design of a formula's terms, and its value for some rows."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from probad.backends.arguments import Predictor
from probad.backends.design import DenseBlock, DesignBlock, IndexedBlock, InterceptBlock
from probad.data.design.expressions import Expression, States, Variables
from probad.data.design.factors import Contrasts, Factor, Levels, code_levels
from probad.data.design.functions import as_floats
from probad.data.design.summaries import NamedRows, Summary, as_basis
from probad.data.design.syntax import RightSide
from probad.errors import DataError

INTERCEPT = "Intercept"
_BOTH_VALUES = ["[False]", "[True]"]  # a boolean's columns, unless other terms span a constant


class _Part(NamedTuple):
    """An expression as a block codes it. A numeric one has no levels, and uses its last columns."""

    expression: Expression
    contrasts: Contrasts
    levels: Levels | None


Block = tuple[_Part, ...]  # the products of its parts' columns, with the first varying fastest


@dataclass(frozen=True, eq=False)
class Design:
    """A formula's terms with their fitted levels, contrasts and states, and without any rows."""

    blocks: tuple[Block, ...]
    offsets: tuple[Expression, ...]
    states: States
    summaries: list[tuple[Expression, Summary]]  # of each expression and offset

    @classmethod
    def fit(cls, side: RightSide, data: NamedRows, drop_intercept: bool = False) -> Self:
        """Fit the design to some rows. `drop_intercept` codes it as if it had one, and drops it."""
        expressions, states = side.expressions(), States()
        data.fit_states([*expressions, *side.offsets], states)
        summaries = data.summarize([*expressions, *side.offsets], states)
        for offset, summary in zip(side.offsets, summaries[len(expressions) :], strict=True):
            if len(summary.suffixes) != 1:
                raise offset.error("an offset must be one column of numbers")
        found = {
            each.text: _with_final_levels(each, summary, data, states)
            for each, summary in zip(expressions, summaries, strict=False)
        }
        terms = [(), *filter(None, side.terms)] if drop_intercept else side.terms
        by_text = {each.text: each for each in expressions}
        spanning = frozenset(text for text, summary in found.items() if summary.spans_constant)
        coded = _full_rank(tuple(tuple(each.text for each in term) for term in terms), spanning)
        blocks = [
            tuple(_part(by_text[text], found[text], is_reduced) for text, is_reduced in block)
            for block in coded
        ]
        final = [*found.values(), *summaries[len(expressions) :]]
        described = list(zip([*expressions, *side.offsets], final, strict=True))
        return cls(tuple(blocks[drop_intercept:]), side.offsets, states, described)

    @property
    def size(self) -> int:
        return sum(map(_size, self.blocks))

    def names(self) -> list[str]:
        """Return the names of the columns and constants that it reads."""
        return [name for expression, _ in self.summaries for name in expression.names()]

    def labels(self) -> list[str]:
        """Return the label of each coefficient, as formulaic would write it."""
        labels = []
        for block in self.blocks:
            names = [[p.expression.text + s for s in p.contrasts.suffixes] for p in block[::-1]]
            labels += [":".join(each[::-1]) or INTERCEPT for each in itertools.product(*names)]
        return labels

    def constant_span(self) -> range:
        """Return any coefficients that add a constant to every row when they rise together."""
        starts = itertools.accumulate(map(_size, self.blocks), initial=0)
        for start, block in zip(starts, self.blocks, strict=False):
            codings = [part.contrasts.column_of_level for part in block]
            if all(coding is not None and coding.min() >= 0 for coding in codings):
                return range(start, start + _size(block))
        return range(0)

    def require_suitable(self, data: NamedRows) -> None:
        """Raise unless new rows have finite values, of the fitted kinds and levels."""
        expressions = [expression for expression, _ in self.summaries]
        summaries = data.summarize(expressions, self.states)
        for (expression, fitted), summary in zip(self.summaries, summaries, strict=True):
            levels, widths = fitted.levels, (len(fitted.suffixes), len(summary.suffixes))
            if (levels is None) != (summary.levels is None):
                kinds = ["numbers", "text or categories"][:: 1 if levels is None else -1]
                raise DataError(
                    f"{expression.text} held {kinds[0]} in the fit, but has {kinds[1]}."
                )
            if widths[0] != widths[1]:
                columns = f"{widths[0]} column{'s' * (widths[0] > 1)}"
                raise DataError(f"{expression.text} had {columns} in the fit, but has {widths[1]}.")
            if levels and not set(levels).issuperset(summary.levels or ()):
                data.require_levels(expression, self.states, levels)

    def predictor(self, variables: Variables) -> Predictor:
        """Return the design of some rows. A plain numeric column is not copied."""
        evaluate = functools.cache(lambda each: each.evaluate(variables, self.states))
        offsets = [as_floats(evaluate(each)).reshape(-1) for each in self.offsets]
        return Predictor(
            [each for block in self.blocks for each in _design_blocks(block, evaluate)],
            functools.reduce(np.add, offsets) if offsets else None,
        )


def _size(block: Block) -> int:
    return math.prod(len(part.contrasts.suffixes) for part in block)


def _with_final_levels(
    expression: Expression, summary: Summary, data: NamedRows, states: States
) -> Summary:
    """Put a factor's levels in the order that its expression asks for, and check that it varies."""
    if (levels := summary.levels) is None:
        return summary
    if summary.order is not None:
        data.require_levels(expression, states, summary.order)
        levels = tuple(filter(set(levels).__contains__, dict.fromkeys(summary.order)))
    if len(levels) < 2:
        raise DataError(
            f"The factor {expression.text} has only one level in the rows that are used, "
            f"{levels[0]!r}, so it has no effect to estimate. Remove it from the formula."
        )
    return summary._replace(levels=levels)


def _part(expression: Expression, summary: Summary, is_reduced: bool) -> _Part:
    if summary.is_boolean:
        return _Part(expression, Contrasts([""] if is_reduced else _BOTH_VALUES), None)
    if summary.levels is None:
        return _Part(expression, Contrasts(list(summary.suffixes[is_reduced:])), None)
    try:
        contrasts = code_levels(summary.levels, summary.contrasts, is_reduced)
    except (TypeError, ValueError) as error:
        raise expression.error(error) from None
    return _Part(expression, contrasts, summary.levels)


@functools.lru_cache(maxsize=256)
def _full_rank(
    terms: tuple[tuple[str, ...], ...], spanning: frozenset[str]
) -> list[list[tuple[str, bool]]]:
    """Split terms into blocks without redundancy, and tell which expressions lose a column in each.

    `spanning` are those whose columns span a constant. formulaic decides, from a table of two rows.
    """
    if not spanning:
        return [[(text, False) for text in term] for term in terms]
    import pandas as pd
    from formulaic import Formula

    aliases = {text: f"v{k}" for k, text in enumerate(dict.fromkeys(itertools.chain(*terms)))}
    texts = {alias: text for text, alias in aliases.items()}
    table = {
        a: pd.Categorical(["a", "b"]) if t in spanning else [0.0, 1.0] for a, t in texts.items()
    }
    formula = Formula([":".join(map(aliases.__getitem__, term)) or "1" for term in terms])
    spec: Any = formula.get_model_matrix(pd.DataFrame(table), context={}, output="numpy").model_spec
    return [
        [(texts[each.factor.expr], each.reduced) for each in block.factors]
        for term in spec.structure
        for block in term.scoped_terms
    ]


def _design_blocks(block: Block, evaluate: Any) -> Sequence[DesignBlock]:
    """Return a column for each product of the numeric columns, with codes for any indicators."""
    codes, stride = None, 1
    products: dict[int, Any] = {0: None}  # by position, with None for a column of ones
    for expression, contrasts, levels in block:
        value, count = evaluate(expression), len(contrasts.suffixes)
        if contrasts.column_of_level is not None:
            own = _by_row(stride * contrasts.column_of_level, value, levels)
            codes = own if codes is None else np.where((codes | own) < 0, -1, codes + own)
        else:
            if levels is None and contrasts.suffixes == _BOTH_VALUES:
                columns: Sequence[Any] = [1 - as_floats(value), value]
            elif contrasts.matrix is None:
                columns = as_basis(value, expression).columns[-count:]
            else:
                columns = [_by_row(each, value, levels) for each in contrasts.matrix.T]
            products = {
                position + k * stride: new if old is None else as_floats(old) * as_floats(new)
                for k, new in enumerate(columns)
                for position, old in products.items()
            }
        stride *= count
    if codes is None:
        return [
            InterceptBlock() if each is None else DenseBlock(each) for each in products.values()
        ]
    if len(products) == 1:
        return [IndexedBlock(codes, stride, products[0])]
    codes = np.where(codes[:, None] < 0, -1, codes[:, None] + list(products))
    return [IndexedBlock(codes, stride, np.column_stack(list(products.values())))]


def _by_row(by_level: NDArray[Any], factor: Factor, levels: Any) -> NDArray[Any]:
    return by_level[factor.positions_in(levels)][factor.codes]
