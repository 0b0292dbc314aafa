"""The arguments of `regression`, checked against the parameters of its model."""

import itertools
import numbers
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from probad.data.design.syntax import GroupTerms, RightSide, parse_terms, split_formula
from probad.data.names import listing, require_known
from probad.modeling.links import Link
from probad.modeling.parameters import Parameter
from probad.modeling.regression.response import Response


def coefficients_of(parameter: str) -> str:
    """Return the name of the coefficients of a parameter that has a formula."""
    return f"{parameter}_coef"


class EffectNames(NamedTuple):
    """The names of a group's effects on a parameter, their deviations and their correlations."""

    effects: str
    sd: str
    corr: str

    @classmethod
    def of(cls, parameter: str, group: GroupTerms) -> Self:
        # They are identifiers, so that functions can take them by name.
        name = "_".join([parameter, *(re.sub(r"\W", "_", column) for column in group.columns)])
        return cls(name, f"{name}_sd", f"{name}_corr")


@dataclass(frozen=True, eq=False)
class Specification:
    """What a regression says of each parameter. Those that it does not mention stay as they are.

    Attributes:
        terms: The text after the tilde, for each that has a formula.
        link_names: The links that are not the default.
        columns, numbers: The column or the number that gives the value of each that is known.
        entry: The column of left-truncation points.
    """

    response: Response | None
    main: str
    terms: Mapping[str, str]
    link_names: Mapping[str, str]
    columns: Mapping[str, str]
    numbers: Mapping[str, float]
    entry: str | None

    @classmethod
    def parse(
        cls,
        owner: str,
        declared: Mapping[str, Parameter],
        formula: str,
        main: str,
        links: Any,
        entry: Any,
        others: Mapping[str, Any],
    ) -> Self:
        what = f"the parameters of {owner}"
        require_known("main", [main], declared, what)
        require_known("regression", others, declared, what)
        if main in others:
            raise ValueError(
                f"The formula is for {main}, so {main}= cannot be given too. To put the formula "
                "on another parameter, name that in main=."
            )
        if not (entry is None or isinstance(entry, str)):
            raise TypeError(f"entry must be the name of a column, not {type(entry).__name__}.")
        left, right = split_formula(formula)
        terms, columns, known = {main: right}, {}, {}
        for name, given in others.items():
            if isinstance(given, numbers.Real):
                known[name] = float(given)
            elif not isinstance(given, str):
                raise TypeError(
                    f'{name} must be a formula such as "~ x", the name of a column or a number, '
                    f"not {type(given).__name__}. Give an array in the data, or in fixed."
                )
            elif "~" not in given:
                columns[name] = given
            elif (sides := split_formula(given))[0] not in ("", name):
                raise ValueError(f'The formula of {name} takes no response. Write "~ {sides[1]}".')
            else:
                terms[name] = sides[1]
        for name in (*terms, *columns):
            _require_scalar(name, declared)
        response = Response.parse(left) if left else None
        found = cls(
            response, main, terms, _read_links(links, declared, terms), columns, known, entry
        )
        # These raise for bad syntax or links, before there is any data.
        found.right_sides(())
        found.require_own_names(declared, "a parameter")
        found.links({name: _finite(p) for name, p in declared.items()})
        return found

    def links(self, declared: Mapping[str, Parameter]) -> dict[str, Link]:
        """Return the link of each parameter that has a formula, given its numeric bounds."""
        found = {}
        for name in self.terms:
            ends, given = (declared[name].lower, declared[name].upper), self.link_names.get(name)
            label = f"links[{name!r}]"
            found[name] = (
                Link.for_range(*ends) if given is None else Link.named(given, *ends, label)
            )
        return found

    def groups(self, parameter: str) -> tuple[GroupTerms, ...]:
        """Return the random effects in a parameter's formula."""
        return parse_terms(self.terms[parameter], ()).groups

    def grouping_columns(self) -> list[str]:
        return [c for name in self.terms for group in self.groups(name) for c in group.columns]

    def right_sides(self, unused: Collection[Any]) -> dict[str, RightSide]:
        """Parse the terms. A dot stands for the `unused` columns that have no other role."""
        roles = {*(self.response.names() if self.response else ()), *self.columns.values()}
        roles.update(grouping := self.grouping_columns())
        others = tuple(name for name in unused if name not in roles and name != self.entry)
        sides = {
            name: parse_terms(text, others if "." in text else ())
            for name, text in self.terms.items()
        }
        response = self.response.text if self.response else None
        used = [each.text for side in with_bars(sides.values()) for each in side.expressions()]
        if response in (*used, *grouping):
            raise ValueError(f"The response {response} is also among the terms of a formula.")
        return sides

    def parameter_names(self, declared: Collection[str]) -> list[str]:
        """Return the regression's parameters, given those of its model.

        Any group but a lone intercept has correlations here, since the data decides its size.
        """
        own = (self.generated(n) if n in self.terms else [n] for n in declared)
        return [name for names in own for name in names if name not in self.columns]

    def generated(self, parameter: str) -> list[str]:
        """Return the names that may take the place of a parameter that has a formula."""
        return [name for name, _ in self._generated(parameter)]

    def require_own_names(self, taken: Collection[str], what: str) -> None:
        """Raise if a generated name is another's, or is among some that are `what`."""
        meanings = dict.fromkeys(taken, what)
        for name, meaning in (each for n in self.terms for each in self._generated(n)):
            if name in meanings:
                raise ValueError(
                    f"{meaning[0].upper()}{meaning[1:]} would be named {name}, which is "
                    f"{meanings[name]} already. Rename that one, or the column of a group."
                )
            meanings[name] = f"the name of {meaning}"

    def _generated(self, parameter: str) -> Iterator[tuple[str, str]]:
        yield coefficients_of(parameter), f"the coefficients of {parameter}"
        for group in self.groups(parameter):
            names, meaning = (
                EffectNames.of(parameter, group),
                f"the effects of {group.text} on {parameter}",
            )
            yield names.effects, meaning
            yield names.sd, f"the deviations of {meaning}"
            if not group.is_lone_intercept:
                yield names.corr, f"the correlations of {meaning}"


def with_bars(sides: Iterable[RightSide]) -> list[RightSide]:
    """Return some right sides, each followed by the left sides of its bars."""
    own = ([side, *(bar.side for group in side.groups for bar in group.bars)] for side in sides)
    return list(itertools.chain(*own))


def _require_scalar(name: str, declared: Mapping[str, Parameter]) -> None:
    p = declared[name]
    if p.shape or p.constraint or (p.shape is None and hasattr(p.start, "__len__")):
        raise ValueError(f"{name} is an array, so it cannot follow a formula or a column.")
    if p.latent:
        raise ValueError(f"{name} is latent, so it cannot follow a formula or a column.")
    for other, each in declared.items():
        if each.latent and name in each.latent.names:
            raise ValueError(
                f"{name} would differ between rows, so the distribution of {other} cannot take it."
            )


def _read_links(
    given: Any, declared: Mapping[str, Parameter], terms: Collection[str]
) -> dict[str, str]:
    if not isinstance(given := {} if given is None else given, Mapping):
        example = {next(iter(terms)): given if isinstance(given, str) else "log"}
        raise TypeError(f"links must be a dict by parameter name, as in links={example}.")
    if lacking := [name for name in given if name in declared and name not in terms]:
        raise ValueError(
            f"links names {listing(lacking)}, which has no formula. For a constant on the scale of "
            f'a link, pass {lacking[0]}="~ 1".'
        )
    require_known("links", given, terms, "the parameters with a formula")
    return dict(given)


def _finite(p: Parameter) -> Parameter:
    """Return a declaration with stand-ins for the bounds that the data will give."""
    return Parameter(0.0, 1.0) if p.limits else p
