"""Parsing a formula into its response, terms, offsets and random effects.

formulaic expands the operators. It sees only placeholders, since it would misread some expressions.
"""

import ast
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from probad.data.design.expressions import Expression
from probad.data.design.functions import FACTOR_FUNCTIONS

Product = tuple[Expression, ...]  # one term. The intercept has no expressions.

_BARS = "|", "||"
_COLOURS = re.compile(r"\x1b\[[\d;]*m|[⧛⧚]")


@dataclass(frozen=True, eq=False)
class RightSide:
    """The terms of a formula in order of their degree, its offsets, and what it subtracts.

    The methods leave out its random effects, which are in `groups`.
    """

    terms: tuple[Product, ...]
    offsets: tuple[Expression, ...]
    removed: tuple[Expression, ...]
    groups: "tuple[GroupTerms, ...]" = ()

    def expressions(self) -> list[Expression]:
        """Return each distinct expression in its terms."""
        return list({each.text: each for term in self.terms for each in term}.values())

    def factor_names(self) -> list[str]:
        """Return the columns that are made factors as they are, as in `C(day)`."""
        calls = (each for each in self.expressions() if each.function in FACTOR_FUNCTIONS)
        return [first.text for call in calls for first in call.arguments[:1] if first.is_name]

    def names(self) -> list[str]:
        return [name for each in (*self.expressions(), *self.offsets) for name in each.names()]


class Bar(NamedTuple):
    """The left side of a term such as `(1 + x | g)`. After a double bar, no columns correlate."""

    side: RightSide
    is_correlated: bool


class GroupTerms(NamedTuple):
    """The random effects of a group: the combinations of some columns' levels."""

    columns: tuple[str, ...]
    bars: tuple[Bar, ...]

    @property
    def text(self) -> str:
        return ":".join(self.columns)

    @property
    def is_lone_intercept(self) -> bool:
        return [bar.side.terms for bar in self.bars] == [((),)]


class _Token(NamedTuple):
    text: str
    expression: Expression | None = None  # None for an operator, a bracket, a number or a dot

    @property
    def is_placeholder(self) -> bool:
        """Whether it stands for a whole bracket with a bar."""
        return not self.text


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
    from formulaic.errors import FormulaicError

    try:
        tokens, brackets = _without_bars(list(_tokens(text)), text)
        side = _expand(list(_with_dots_expanded(tokens, others)), text)
        for each in (token.expression for token in tokens if token.is_placeholder):
            if [term for term in side.terms if each in term] != [(each,)]:
                raise ValueError(
                    f"In {text!r}, a random effect must be added as a term of its own, and cannot "
                    "be multiplied or subtracted. For a slope in each group, write (1 + x | g)."
                )
        terms = tuple(term for term in side.terms if brackets.keys().isdisjoint(term))
        return replace(side, terms=terms, groups=_merged_groups(brackets.values(), text))
    except (FormulaicError, StopIteration, TypeError) as error:  # the last two for empty operands
        detail = re.sub(r"`?v\d+`?", "a term", _COLOURS.sub("", str(error)).partition("\n")[0])
        raise ValueError(f"The formula's terms {text!r} cannot be read. {detail}") from None


def _expand(tokens: Sequence[_Token], text: str) -> RightSide:
    """Apply the operators among some tokens of a text, which have no bar and no dot."""
    from formulaic import Formula

    _refuse_powers(tokens, text)
    found = {token.expression.text: token.expression for token in tokens if token.expression}
    aliases = {key: f"v{k}" for k, key in enumerate(found)}
    words = (aliases[t.expression.text] if t.expression else t.text for t in tokens)
    expanded = list(Formula("~ " + " ".join(words)))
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


def _tokens(text: str) -> Iterator[_Token]:
    from formulaic.parser.algos.tokenize import tokenize

    for token in tokenize(text):
        kind, word = token.kind.value if token.kind else "", token.token
        if kind == "name":
            yield _Token(word, Expression.column(word))
        elif kind == "python":
            yield _Token(word, Expression.parse(word, outermost=("offset",)))
        else:
            yield _Token("%in%" if word == "in" else word)


def _with_dots_expanded(tokens: Iterable[_Token], others: Sequence[str]) -> Iterator[_Token]:
    for token in tokens:
        if token != _Token("."):
            yield token
            continue
        if unnamed := [name for name in others if not isinstance(name, str)]:
            raise ValueError(f"A dot needs text for the name of the column {unnamed[0]!r}.")
        columns = [[_Token("+"), _Token(name, Expression.column(name))] for name in others]
        inside = [*itertools.chain(*columns)][1:] or [_Token("1")]
        yield from (_Token("("), *inside, _Token(")"))


def _without_bars(
    tokens: Sequence[_Token], text: str
) -> tuple[list[_Token], dict[Expression, list[_Token]]]:
    """Put a placeholder for each bracket with a bar. Also return what each of those holds."""
    kept: list[_Token] = []
    brackets, opened = dict[Expression, list[_Token]](), []
    for token in tokens:
        kept.append(token)
        if token == _Token("("):
            opened.append(len(kept))
        elif token == _Token(")") and opened:
            inside = kept[(start := opened.pop()) : -1]
            if any(map(_has_bar, inside)):
                # No column's name can hold a backtick.
                placeholder = Expression(f"`{len(brackets)}`", ast.Constant(None))
                kept[start - 1 :], brackets[placeholder] = [_Token("", placeholder)], inside
    if opened and any(map(_has_bar, kept)):
        raise ValueError(f"The formula's terms {text!r} cannot be read. A bracket is not closed.")
    if any(_has_bar(each) or (not each.expression and "~" in each.text) for each in kept):
        raise ValueError(
            f"{text!r} has several parts. Give each parameter a formula of its own, as in "
            'zero_p="~ z". A random effect needs brackets, as in (1 | g).'
        )
    return kept, brackets


def _has_bar(token: _Token) -> bool:
    return not token.expression and "|" in token.text


def _merged_groups(brackets: Iterable[Sequence[_Token]], text: str) -> tuple[GroupTerms, ...]:
    """Collect the terms of each group, given what the brackets with a bar hold."""
    groups: dict[frozenset[str], GroupTerms] = {}
    for inside in brackets:
        bar, right = _split_at_bar(inside, text)
        for columns in _grouping_columns(right, text):
            old = groups.get(frozenset(columns), GroupTerms(columns, ()))
            groups[frozenset(columns)] = old._replace(bars=(*old.bars, bar))
    for group in groups.values():
        seen = set()
        for term in (term for bar in group.bars for term in bar.side.terms):
            if (texts := frozenset(each.text for each in term)) in seen:
                name = ":".join(each.text for each in term) or "the intercept"
                remedy = (
                    "" if term else " A bar has one unless it starts with 0, as in (0 + x | g)."
                )
                raise ValueError(f"In {text!r}, the group {group.text} has {name} twice.{remedy}")
            seen.add(texts)
    return tuple(groups.values())


def _split_at_bar(inside: Sequence[_Token], text: str) -> tuple[Bar, Sequence[_Token]]:
    """Parse what comes before a bracket's bar, and return it with the tokens after the bar."""
    at, *others = (k for k, token in enumerate(inside) if _has_bar(token))
    if others or any(token.is_placeholder for token in inside):
        raise ValueError(
            f"In {text!r}, a random effect has a second bar inside it. For groups within groups, "
            "write (1 | a/b)."
        )
    if inside[at].text not in _BARS or not 0 < at < len(inside) - 1:
        raise ValueError(
            f"In {text!r}, a random effect needs terms, then | or ||, and then a group, as in "
            "(1 + x | g)."
        )
    if _Token(".") in inside:
        raise ValueError(f"In {text!r}, a random effect cannot have a dot. Name its columns.")
    if (side := _expand(inside[:at], text)).offsets:
        raise ValueError(
            f"In {text!r}, a random effect has an offset, which has no coefficient that could "
            "vary. Add it outside the brackets."
        )
    if not side.terms:
        raise ValueError(f"In {text!r}, a random effect has no terms. Write (1 | g), or remove it.")
    return Bar(side, inside[at].text == "|"), inside[at + 1 :]


def _grouping_columns(tokens: Sequence[_Token], text: str) -> list[tuple[str, ...]]:
    """Return the columns of each group that a bar's right side stands for: `a/b` has two."""
    plain = []
    for token in tokens:
        given = token.expression
        if given and given.function in FACTOR_FUNCTIONS and not given.keywords:
            given = given.arguments[0] if len(given.arguments) == 1 else given
        if not (given.is_name if given else token.text in ("(", ")", ":", "/", "+", "*", "%in%")):
            raise ValueError(
                f"In {text!r}, a group has {token.text}, but must be a column or several, as in "
                "(1 | g), (1 | a:b) or (1 | a/b). Compute any other beforehand, as a column."
            )
        plain.append(_Token(given.text, given) if given else token)
    names = [token.text for token in plain if token.expression]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"In {text!r}, a group names the column {twice[0]} twice.")
    return [tuple(each.text for each in term) for term in _expand(plain, text).terms if term]


def _refuse_powers(tokens: Sequence[_Token], text: str) -> None:
    """Raise for `x^2` and `x*x`, which the algebra of terms would reduce to `x`."""
    for k, token in enumerate(tokens):
        if not token.expression or token.is_placeholder:
            continue
        before = [each.text for each in tokens[max(k - 1, 0) : k]]
        after = [each.text for each in tokens[k + 1 : k + 3]]
        after = after[1:] if before == ["("] and after[:1] == [")"] else after
        if after[:1] in (["^"], ["**"]) or after in (["*", token.text], [":", token.text]):
            raise ValueError(
                f"In {text!r}, a power or product of {token.text} with itself would mean "
                f"{token.text} alone. For its square, write I({token.text}**2)."
            )
