"""Find the family that a name or a `scipy.stats` object stands for."""

import difflib
import sys
from typing import Any

from probad.distributions._core.base import FAMILIES
from probad.distributions._core.family import Family
from probad.distributions._core.vector_family import VectorFamily

# The families of SciPy's classes of random variables.
RANDOM_VARIABLES = {
    "Normal": "norm",
    "StandardNormal": "norm",
    "Uniform": "uniform",
    "Logistic": "logistic",
    "Binomial": "binom",
}


def find_family(model: Any) -> Family | None:
    """Return the family that `model` names, or None if it is no family, name or SciPy object."""
    if isinstance(model, Family):
        return model
    if vector := find_vector_family(model):
        raise ValueError(
            f"{vector.name} takes vectors, so it needs a likelihood of your own, which can also "
            f"truncate or mix it. For one row of the data:{vector._likelihood}"
        )
    if isinstance(model, str):
        return _by_name(model)
    stats = sys.modules.get("scipy.stats")  # already imported, if `model` is one of its objects
    if isinstance(model, type) and model.__module__.startswith("scipy.stats"):
        if model.__name__ in RANDOM_VARIABLES:
            return _by_name(RANDOM_VARIABLES[model.__name__])
        # A class from `make_distribution` has the formulas of a classic distribution.
        formulas: Any = (getattr(model, f"_log{kind}_formula", None) for kind in ("pdf", "pmf"))
        model = next((each.__self__ for each in formulas if hasattr(each, "__self__")), model)
        if isinstance(model, type):
            raise ValueError(f"There is no family for SciPy's {model.__name__}. Pass one by name.")
    if stats is None or not isinstance(model, stats.rv_continuous | stats.rv_discrete):
        return None
    name = model.name
    if type(model) is not type(getattr(stats, name, None)):
        raise ValueError(
            f"{type(model).__name__} is not one of SciPy's own distributions, so its formulas "
            "are unknown. Write its log-density as a function of one observation."
        )
    return _by_name(name)


def find_vector_family(model: object) -> VectorFamily | None:
    """Return the vector family that `model` names, or None."""
    if isinstance(model, Family):  # the usual case
        return None
    stats = sys.modules.get("scipy.stats")
    for name, family in FAMILIES.items():
        if not isinstance(family, VectorFamily):
            continue
        is_named = isinstance(model, str) and model == name
        if is_named or model is family or model is getattr(stats, name, family):
            return family
    return None


def require_family(model: object, wrapper: str) -> Family:
    family = find_family(model)
    if family is None:
        raise TypeError(
            f"{wrapper} takes a family of one variable or its name, as in {wrapper}(norm, ...), "
            f"not {model!r}. Give the parameters to the family that it returns."
        )
    if family._definition.formulas.has_atom:
        raise ValueError(
            f"{wrapper} cannot take {family.name}, which has both a density and a point mass. "
            "Add the point mass last, as in hurdle(truncated(gamma, upper=10))."
        )
    return family


def _by_name(name: str) -> Family:
    families = {key: value for key, value in FAMILIES.items() if isinstance(value, Family)}
    if name in families:
        return families[name]
    nearest = difflib.get_close_matches(name.lower(), families)
    nearest.sort(key=lambda each: not each.startswith(name.lower()))
    hint = f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    raise ValueError(
        f"there is no family named {name!r}.{hint} The families are {', '.join(sorted(families))}."
    )
