"""The check that REML fits have integrated out the same coefficients.

A restricted likelihood is that of the residuals from a design, and changes with its units. So
another design makes it the likelihood of other data.
"""

from probad.data.names import listing
from probad.inference.comparison.same_scale import Incomparable
from probad.inference.mle.fit_result import FitResult
from probad.inference.mle.fitted_data import FittedData

_REMEDY = "To compare them, fit both with reml=False."


def compare_restricted(first: FitResult, second: FitResult) -> str:
    """Raise `Incomparable`, or return a reason for doubt, or "" if there is none."""
    counts = _count(first), _count(second)
    if not any(counts):
        return ""
    if not all(counts):
        raise Incomparable(f"different methods: only one was fitted by REML. {_REMEDY}")
    differ = "different coefficients integrated out by REML"
    if counts[0] != counts[1]:
        raise Incomparable(f"{differ}: {counts[0]} in one and {counts[1]} in the other. {_REMEDY}")
    one, other = first._fitted_data, second._fitted_data
    if one is None or other is None:
        return ""  # which is itself warned of
    if one.designs and other.designs:
        if one.designs.keys() != other.designs.keys():
            raise Incomparable(f"{differ}: their links differ. {_REMEDY}")
        if not all(each.is_paired(other.designs[scale]) for scale, each in one.designs.items()):
            raise Incomparable(
                f"{differ}: the columns of their designs differ, or are in another order of rows "
                f"and without an index to pair them. {_REMEDY}"
            )
        return ""
    if changed := _changed_columns(one, other):
        values = f"the values of {listing(map(repr, changed))} differ"
        raise Incomparable(f"{differ}, as far as a function shows: {values}. {_REMEDY}")
    models = ((each._model.name, each._integration.restricted) for each in (first, second))
    if len(set(models)) == 1 and one.columns.keys() == other.columns.keys():
        return ""
    return (
        "a function does not show the design of the coefficients that REML integrates out. If it "
        "is the same in both, and in the same units, all is well."
    )


def _count(result: FitResult) -> int:
    parameters = result._layout.parameters
    return sum(parameters[name].free_size() for name in result._integration.restricted)


def _changed_columns(one: FittedData, other: FittedData) -> list[str]:
    """Return the columns that have one name in two functions, but other values."""
    common = (name for name in one.columns if name in other.columns and name not in one.groups)
    return [name for name in common if not one.columns[name].is_paired(other.columns[name])]
