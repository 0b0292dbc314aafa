"""The check that fits have the same rows, responses and weights.

A family or a regression says which of its columns are the response. A user's function does not,
so for it the check rests on which columns the two fits have in common.
"""

import itertools
import warnings
from collections.abc import Mapping

from probad.data.names import listing
from probad.errors import DataError, ProbadWarning
from probad.inference.comparison.restricted import compare_restricted
from probad.inference.comparison.same_scale import Incomparable, compare_truncation, compare_units
from probad.inference.mle.fit_result import FitResult
from probad.inference.mle.fitted_data import FittedData
from probad.inference.report.text import observations

_SAME_ROWS = "Drop the rows that any model lacks a value for, and fit each to what is left."


def require_same_data(results: Mapping[str, FitResult], is_nested: bool = False) -> None:
    """Raise `DataError` if any two fits differ in their data, and warn if that cannot be told.

    The keys name the fits in messages. If one model `is_nested` in the other, it must also have the
    same truncation, and a density in the same rows.
    """
    doubts = []
    for (name, first), (other, second) in itertools.combinations(results.items(), 2):
        try:
            doubt = _compare(first, second, is_nested)
        except Incomparable as mismatch:
            raise DataError(
                f"The likelihoods of {name} and {other} cannot be compared, since they have "
                f"{mismatch}"
            ) from None
        if doubt:
            doubts.append(f"{name} and {other} may not have comparable likelihoods: {doubt}")
    if doubts:
        warnings.warn(doubts[0], ProbadWarning, stacklevel=3)


def _compare(first: FitResult, second: FitResult, is_nested: bool) -> str:
    """Raise `Incomparable`, or return a reason for doubt, or "" if there is none."""
    if first._has_sampling_weights != second._has_sampling_weights:
        raise Incomparable("different weights: only one has sampling weights.")
    # The sum of the weights depends on their order in its last digits.
    if first.nobs and second.nobs and abs(first.nobs - second.nobs) > 1e-12 * first.nobs:
        counts = (observations(each.nobs or 0, each.n_omitted) for each in (first, second))
        raise Incomparable(f"different rows or weights: {' and '.join(counts)}. {_SAME_ROWS}")
    of_reml = compare_restricted(first, second)
    one, other = first._fitted_data, second._fitted_data
    if one is None or other is None:
        return (
            "one was loaded from a file that has no digest of its data, or its arrays have been "
            "modified since it was fitted. Only the numbers of observations were checked."
        )
    if None not in (one.weights, other.weights) and one.weights != other.weights:
        raise Incomparable("different rows or weights, though as many observations.")
    if one.label_kind and one.label_kind == other.label_kind and one.labels != other.labels:
        raise Incomparable(f"as many rows, but not the same ones. {_SAME_ROWS}")
    if not (one.columns and other.columns):
        return "only one was given any data." if one.columns or other.columns else ""
    one, other = sorted((one, other), key=lambda data: not data.responses)
    doubts = (
        compare_truncation(first, second, is_nested),
        _compare_responses(one, other) or _compare_order(one, other),
        compare_units(one, other, is_nested),
        of_reml,
        _compare_nodes(first, second),
    )
    return next(filter(None, doubts), "")


def _compare_nodes(first: FitResult, second: FitResult) -> str:
    one, other = first._integration, second._integration
    if not (one.tables and other.tables) or one.nodes == other.nodes:
        return ""
    return (
        f"one has nodes={one.nodes} and the other nodes={other.nodes}, so their difference "
        "includes that of the approximations to their integrals. Fit both with the same nodes."
    )


def _compare_responses(one: FittedData, other: FittedData) -> str:
    """Compare the responses' values. If only one fit knows its response, it comes first."""
    differ = "different responses or rows"
    remedy = "A transformed response, such as log(y), has a likelihood on another scale."
    found = _shared(one, other).difference(one.groups)
    if other.responses:
        if _values(one, one.responses) != _values(other, other.responses):
            raise Incomparable(f"{differ}. {remedy}")
    elif len(_values(one, one.responses)) > 1:  # a function may code censoring in other ways
        if found.isdisjoint(one.responses):
            return "neither end of the censored response is a column of the other."
    elif one.responses:
        if found.isdisjoint(one.responses):
            raise Incomparable(f"{differ}: the response of one is no column of the other. {remedy}")
    elif not found and (one.columns.keys() - set(one.groups)):
        raise Incomparable(
            f"{differ}: no column of one has the values of any of the other. {remedy}"
        )
    else:
        return _compare_functions(one, other)
    return ""


def _compare_functions(one: FittedData, other: FittedData) -> str:
    """Compare two functions that have some column in common, which may be only a covariate."""
    own = one.columns.keys() - _shared(one, other)
    others = other.columns.keys() - _shared(other, one)
    own, others = own.difference(one.groups), others.difference(other.groups)
    changed = [name for name in own & others if one.columns[name].ndim == 1]
    guesses = _likely_response(one), _likely_response(other)
    if guesses[0] == guesses[1] and guesses[0] in changed:
        raise Incomparable(
            f"different responses: the values of {guesses[0]!r} differ. A function's response is "
            "taken to be its column y, or else its first. If that is a covariate, rename it in one "
            "of the functions, or put the response first."
        )
    if guesses[0] in own and guesses[1] in others:
        suspects = list(dict.fromkeys(guesses))
    else:
        suspects = [] if guesses == ("y", "y") else sorted(changed)
    if not suspects:
        return ""
    return (
        f"they differ in {listing(map(repr, suspects))}, and a function does not say which column "
        "is its response. If these are covariates, all is well. Name the response y to show that."
    )


def _compare_order(one: FittedData, other: FittedData) -> str:
    """Tell reordered rows from another response with the same values, such as as many ones."""
    if any(data.responses and len(data.columns) == len(data.responses) for data in (one, other)):
        return ""  # without covariates, a likelihood does not depend on the order
    responses = set(one.responses or [_likely_response(one)]) & _shared(one, other)
    paired = {
        name
        for name, digest in one.columns.items()
        if any(digest.is_paired(each) for each in other.columns.values())
    }
    if not responses or responses & paired:
        return ""
    if len(one.columns) == len(other.columns) == 1 and None not in (one.weights, other.weights):
        return ""
    if paired and len(one.columns) == len(other.columns) == len(paired) + len(responses):
        raise Incomparable("different responses: the same values, but beside other covariates.")
    return (
        "their responses have the same values in another order, and no index pairs their rows. "
        "If the rows were only sorted, all is well."
    )


def _values(data: FittedData, names: tuple[str, ...]) -> set[int]:
    return {data.columns[name].unordered for name in names}


def _shared(one: FittedData, other: FittedData) -> set[str]:
    """Return the columns of one fit whose values some column of the other has."""
    known = _values(other, tuple(other.columns))
    return {name for name, digest in one.columns.items() if digest.unordered in known}


def _likely_response(data: FittedData) -> str:
    """Return the column y, or else the first that has one number in each row and is no group."""
    return min(data.columns, key=lambda n: (n in data.groups, n != "y", data.columns[n].ndim))
