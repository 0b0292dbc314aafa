"""`probad.regression`, which gives a family or a likelihood formulas for its parameters."""

import re
from collections.abc import Mapping
from typing import Any, NoReturn

from probad.data.names import listing
from probad.distributions import invgauss
from probad.distributions._core.family import Family
from probad.distributions._core.lookup import find_family, find_vector_family
from probad.distributions._ordered_logit import ordered_logit
from probad.modeling.descriptions.base import Declarations
from probad.modeling.descriptions.family import FamilyDescription
from probad.modeling.model import Model
from probad.modeling.options import Options
from probad.modeling.regression import of_ordinal
from probad.modeling.regression.of_family import FamilyRegression
from probad.modeling.regression.of_likelihood import LikelihoodRegression
from probad.modeling.regression.specification import Specification

_MAIN_NAMES = ("mu", "log_mu", "logit_p", "p", "eta")
_OPTIONS_OF_FIT = ("data", "weights", "cluster", "cov", "nan_policy", "prior", "start", "fixed")
# What to use for another link, by a parameter that is on the scale of a link already.
_LINKED_ALREADY = {
    "log_mu": "For another link, use poisson, whose parameter is mu.",
    "logit_p": "For another link, use bernoulli or binom, whose parameter is p.",
}


class Regression(Model):
    """The `Model` that `regression` returns. It has no function of its own to call."""

    def __init__(self, inner: Any, specification: Specification) -> None:
        self._inner, self._specification = inner, specification
        self.__name__ = _name_of(inner)

    def __call__(self, /, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            "A regression cannot be called or differentiated, since its terms depend on the data. "
            "Pass it to fit, laplace or sample, or use .bind(data) for its log-density."
        )

    @property
    def __probad_function__(self) -> NoReturn:
        self()

    def __probad_description__(self, options: Options) -> Any:
        inner, name, specification = self._inner, self.__name__, self._specification
        if isinstance(inner, Model):
            return LikelihoodRegression(name, inner.__probad_description__(options), specification)
        if inner is ordered_logit:
            return of_ordinal.OrdinalRegression(name, specification)
        return FamilyRegression(name, inner, specification)

    def __reduce__(self) -> tuple[Any, ...]:
        return Regression, (self._inner, self._specification)

    def __repr__(self) -> str:
        response, terms = self._specification.response, self._specification.terms
        formulas = ", ".join(f"{name} ~ {text}" for name, text in terms.items())
        return f"<Model {self.__name__}{f' of {response.text}' if response else ''}: {formulas}>"


def regression(
    model: Any,
    formula: str,
    /,
    *,
    main: str | None = None,
    links: Mapping[str, str] | None = None,
    entry: str | None = None,
    params: Mapping[str, str | float] | None = None,
    **others: str | float,
) -> Model:
    """Return a model in which parameters of a family or a `@likelihood` follow formulas.

        regression(nbinom_mean, "count ~ dose * sex + offset(log(area))", alpha="~ sex")

    Args:
        model: A family from `probad.distributions` or its name, or a `@likelihood`.
        formula: "response ~ terms" for the `main` parameter. The response may be
            `censored(lower, upper)` or `surv(time, event)`. A `@likelihood` takes its columns by
            name, so it has only "~ terms".
        main: By default `mu`, `log_mu`, `logit_p`, `p` or `eta`, or else `loc` or `scale`,
            whichever the family fits. A `@likelihood` has no default.
        links: "identity", "log", "logit", "probit" or "cloglog", by parameter. The default follows
            the range: the identity, log above a bound, or logit between two.
        entry: The column of left-truncation points, below which a row would not have been seen.
        params: Like `others`, for a parameter whose name is that of an option.
        others: For another parameter, "~ terms", the column that gives its value, or a number
            that fixes it. Any other parameter stays a scalar.

    The coefficients of a parameter `mu` are the array `mu_coef`, whose entries are labelled. A
    random effect such as `(1 + x | g)` adds the latent `mu_g`, with a row for each level of `g`,
    its deviations `mu_g_sd`, and, if it has several terms, their correlation matrix `mu_g_corr`.
    """
    if not isinstance(formula, str):
        raise TypeError(f'The formula must be text such as "y ~ x", not {type(formula).__name__}.')
    if twice := others.keys() & (params or {}).keys():
        raise TypeError(f"{listing(twice)} is given both by keyword and in params.")
    inner, others = _read_model(model), {**(params or {}), **others}
    declared = _declarations(inner)
    if misplaced := [name for name in _OPTIONS_OF_FIT if name in others and name not in declared]:
        options = "".join(f", {name}=..." for name in misplaced if name != "data")
        raise TypeError(
            f"regression only builds the model, so {listing(misplaced)} must go to fit, as in "
            f"probad.fit(probad.regression(family, formula), data{options})."
        )
    main = _default_main(inner, others) if main is None else main
    if main is None:
        raise ValueError(
            f"Say which parameter of {_name_of(inner)} the formula is for, as in "
            f"main={next(iter(declared))!r}. Its parameters are: {listing(declared)}."
        )
    found = Specification.parse(_name_of(inner), declared, formula, main, links, entry, others)
    if isinstance(inner, Model):
        _require_suitable_likelihood(inner, found)
    else:
        _require_suitable_family(inner, found)
    return Regression(inner, found)


def _read_model(model: Any) -> Any:
    if isinstance(model, Model) and not isinstance(model, Regression):
        return model
    if find_vector_family(model) is ordered_logit:
        return ordered_logit
    if (family := find_family(model)) is None:
        raise TypeError(
            "regression takes a family from probad.distributions (not frozen), the name of one, "
            f"or a function that is declared with @probad.likelihood, not {model!r}."
        )
    return family


def _name_of(inner: Any) -> str:
    return inner._row.name if isinstance(inner, Model) else inner.name


def _declarations(inner: Any) -> Declarations:
    if isinstance(inner, Model):
        return inner._parameters
    return of_ordinal.DECLARED if inner is ordered_logit else FamilyDescription(inner).declared


def _default_main(inner: Any, others: Mapping[str, Any]) -> str | None:
    if not isinstance(inner, Family):
        return "eta" if inner is ordered_logit else None
    definition, names = inner._definition, inner._signature.parameters
    while inner._rebuild:
        inner = inner._rebuild[1][0]
    if inner is not invgauss and (found := [name for name in _MAIN_NAMES if name in names]):
        return found[0]
    known = [name for name, given in others.items() if "~" not in str(given)]
    held = {*definition.default_fixed, *definition.must_specify, *known}
    return next((name for name in ("loc", "scale") if name in names and name not in held), None)


def _require_suitable_family(family: Any, specification: Specification) -> None:
    if (response := specification.response) is None:
        raise ValueError(f'The formula needs a response for {family.name}, as in "y ~ x".')
    for name, link in specification.link_names.items():
        if link != "identity" and (remedy := _if_linked_already(family, name)):
            raise ValueError(
                f"The {name} of {family.name} is on the scale of a link already, so "
                f"links[{name!r}] would apply a second one. Leave it out. {remedy}"
            )
    if family is ordered_logit:
        if response.kind != "exact" or specification.entry is not None:
            raise ValueError(
                "ordered_logit takes no censored response and no entry. Use its log_mass in a "
                "@likelihood."
            )
        return
    for p in family._definition.parameters:
        if p.name in specification.terms and (p.is_integer or p.sets_period):
            raise ValueError(
                f"{family.name} cannot fit {p.name}, so it takes no formula. Give it a column or "
                "a number."
            )
    if specification.entry is not None and family._definition.is_circular:
        raise ValueError(f"{family.name} is circular, so it has no point of entry.")


def _if_linked_already(family: Any, name: str) -> str | None:
    """Return advice for a parameter that is a log or a logit, and None for any other."""
    if family is ordered_logit:
        return "For an ordered probit, write a @likelihood, as in docs/from-statsmodels.md."
    if name == "mu" and "gengamma_prentice" in family.name:
        return "It is the location of the log of the response."
    return _LINKED_ALREADY.get(re.sub(r"(_\d+)+$", "", name))  # a mixture numbers its components


def _require_suitable_likelihood(model: Model, specification: Specification) -> None:
    name = model._row.name
    if not model._has_rows:
        raise ValueError(
            f"{name} is a @model, which has no rows for a formula. Write one row with @likelihood."
        )
    if specification.response is not None:
        raise ValueError(
            f"{name} takes its columns by name, so the formula has no response. Write "
            f'"~ {specification.terms[specification.main]}".'
        )
    if specification.entry is not None:
        raise ValueError(
            f"entry needs a family. In {name}, subtract the log of the probability of entering."
        )
    specification.require_own_names(model._row.arguments, f"an argument of {name}")
    for each in (*specification.terms, *specification.columns):
        if model._once is not None and each in model._once.arguments:
            raise ValueError(f"{each} would differ between rows, so once cannot take it.")
        if each not in model._row.arguments:
            raise ValueError(f"{each} is not an argument of {name}, so it cannot differ by row.")
