"""Parsing a formula into its response, terms and offsets.

formulaic expands the operators. It sees only placeholders, since it would misread some expressions.
"""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from probad.data.design.expressions import Expression
from probad.data.design.functions import FACTOR_FUNCTIONS

Product = tuple[Expression, ...]  # one term. The intercept has no expressions.

_COLOURS = re.compile(r"\x1b\[[\d;]*m|[⧛⧚]")


@dataclass(frozen=True, eq=False)
class RightSide:
    """The terms of a formula in order of their degree, its offsets, and what it subtracts."""

    terms: tuple[Product, ...]
    offsets: tuple[Expression, ...]
    removed: tuple[Expression, ...]

    def expressions(self) -> list[Expression]:
        """Return each distinct expression in its terms."""
        return list({each.text: each for term in self.terms for each in term}.values())

    def factor_names(self) -> list[str]:
        """Return the columns that are made factors as they are, as in `C(day)`."""
        calls = (each for each in self.expressions() if each.function in FACTOR_FUNCTIONS)
        return [first.text for call in calls for first in call.arguments[:1] if first.is_name]

    def names(self) -> list[str]:
        return [name for each in (*self.expressions(), *self.offsets) for name in each.names()]


class _Token(NamedTuple):
    text: str
    expression: Expression | None = None  # None for an operator, a bracket, a number or a dot


def split_formula(formula: str) -> tuple[str, str]:
    """Return the text before and after the tilde."""
    depth = 0
    for match in re.finditer(r"""`[^`]*`|"[^"]*"|'[^']*'|[(){}~]""", formula):
        depth += (match[0] in "({") - (match[0] in ")}")
        if match[0] == "~" and not depth:
            return formula[: match.start()].strip(), formula[match.end() :].strip()
    raise ValueError(f'The formula {formula!r} needs a ~ before its terms, as in "y ~ x".')


@functools.lru_cache(maxsize=256)
def parse_terms(text: str, others: tuple[str, ...] = ()) -> RightSide:
    """Parse the text after the tilde, in which a dot stands for the columns `others`."""
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    try:
        tokens = list(_tokens(text, others))
        _refuse_bars(tokens, text)
        _refuse_powers(tokens, text)
        found = {token.expression.text: token.expression for token in tokens if token.expression}
        aliases = {key: f"v{k}" for k, key in enumerate(found)}
        words = (aliases[t.expression.text] if t.expression else t.text for t in tokens)
        expanded = list(Formula("~ " + " ".join(words)))
    except (FormulaicError, StopIteration, TypeError) as error:  # the last two for empty operands
        detail = re.sub(r"`?v\d+`?", "a term", _COLOURS.sub("", str(error)).partition("\n")[0])
        raise ValueError(f"The formula's terms {text!r} cannot be read. {detail}") from None
    by_alias = {aliases[key]: expression for key, expression in found.items()}
    terms, offsets = [], []
    for names in ([factor.expr for factor in term.factors] for term in expanded):
        if numbers := [name for name in names if name not in by_alias and name != "1"]:
            raise ValueError(f"{text!r} has the number {numbers[0]} in a term. Write I(2 * x).")
        term = tuple(by_alias[name] for name in names if name != "1")
        if [each.function for each in term] == ["offset"]:
            offsets.append(term[0])
        else:
            terms.append(term)
    for each in found.values():
        is_alone = each in offsets and not any(each in term for term in terms)
        if each.function == "offset" and not (is_alone and len(each.arguments) == 1):
            raise ValueError(
                f"In {text!r}, {each.text} must have one argument, and be added as a term of its "
                "own. Put any arithmetic inside it, as in offset(-log(area))."
            )
    kept = {*offsets, *itertools.chain(*terms)}
    removed = tuple(each for each in found.values() if each not in kept)
    return RightSide(tuple(terms), tuple(each.arguments[0] for each in offsets), removed)


def _tokens(text: str, others: Sequence[str]) -> Iterator[_Token]:
    from formulaic.parser.algos.tokenize import tokenize

    for token in tokenize(text):
        kind, word = token.kind.value if token.kind else "", token.token
        if word == "." and kind == "value":
            if unnamed := [name for name in others if not isinstance(name, str)]:
                raise ValueError(f"A dot needs text for the name of the column {unnamed[0]!r}.")
            columns = [[_Token("+"), _Token(name, Expression.column(name))] for name in others]
            inside = [*itertools.chain(*columns)][1:] or [_Token("1")]
            yield from (_Token("("), *inside, _Token(")"))
        elif kind == "name":
            yield _Token(word, Expression.column(word))
        elif kind == "python":
            yield _Token(word, Expression.parse(word, outermost=("offset",)))
        else:
            yield _Token("%in%" if word == "in" else word)


def _refuse_bars(tokens: Sequence[_Token], text: str) -> None:
    """Raise for a bar. Inside brackets it marks a random effect, whose group follows it."""
    depth = 0
    for token in (each for each in tokens if not each.expression):
        depth += (token.text == "(") - (token.text == ")")
        if "|" in token.text and depth:
            raise ValueError(
                f"{text!r} has a random effect, such as (1 | g), which probad cannot fit yet. "
                "Use C(g) for a coefficient in each group, or cluster= for robust errors."
            )
        if "|" in token.text or "~" in token.text:
            raise ValueError(
                f"{text!r} has several parts. Give each parameter a formula of its own, as in "
                'zero_p="~ z".'
            )


def _refuse_powers(tokens: Sequence[_Token], text: str) -> None:
    """Raise for `x^2` and `x*x`, which the algebra of terms would reduce to `x`."""
    for k, token in enumerate(tokens):
        if not token.expression:
            continue
        before = [each.text for each in tokens[max(k - 1, 0) : k]]
        after = [each.text for each in tokens[k + 1 : k + 3]]
        after = after[1:] if before == ["("] and after[:1] == [")"] else after
        if after[:1] in (["^"], ["**"]) or after in (["*", token.text], [":", token.text]):
            raise ValueError(
                f"In {text!r}, a power or product of {token.text} with itself would mean "
                f"{token.text} alone. For its square, write I({token.text}**2)."
            )
