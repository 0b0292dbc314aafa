"""The table of information criteria: `probad.compare`."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from probad.inference.comparison.same_data import require_same_data
from probad.inference.mle.fit_result import FitResult

if TYPE_CHECKING:
    import pandas as pd


def compare(results: Mapping[Any, FitResult] | Iterable[FitResult]) -> "pd.DataFrame":
    """Rank fits to the same data by AIC, best first, with the unsound ones last.

    Args:
        results: Results of `fit`, in a mapping whose keys label them, or in a list, where their
            models' names do.

    The columns are `loglik`, `n_params`, `aic`, `delta_aic`, `bic`, and `problems`, which has
    tuples of codes. A fit is unsound if it did not converge or is a `joint_mode`. `delta_aic` is
    measured from the first row. Fits whose rows, responses, weights or points of entry differ raise
    `DataError`. So do REML beside ML, and REML fits whose coefficients have different designs.
    """
    import pandas as pd

    named = _by_label(results)
    require_same_data({repr(label): result for label, result in named.items()})
    labels = sorted(named, key=lambda label: _rank(named[label]))
    fits = [named[label] for label in labels]
    columns = {
        "loglik": [each.loglik for each in fits],
        "n_params": [each.n_params for each in fits],
        "aic": [each.aic for each in fits],
        "delta_aic": [each.aic - fits[0].aic for each in fits],
        "bic": [math.nan if each.bic is None else each.bic for each in fits],
        "problems": [problem_codes(each) for each in fits],
    }
    return pd.DataFrame(columns, pd.Index(labels, name="model", tupleize_cols=False))


def require_fit(given: Any, label: str) -> None:
    if not isinstance(given, FitResult):
        raise TypeError(f"{label} must be a result of probad.fit, not {type(given).__name__}.")


def problem_codes(result: FitResult) -> tuple[str, ...]:
    return tuple(dict.fromkeys(problem.code for problem in result.problems))


def is_sound(result: FitResult) -> bool:
    """Tell whether a fit's `loglik` is a maximum of the likelihood that its model stands for."""
    return result.converged and "joint_mode" not in problem_codes(result)


def _rank(result: FitResult) -> tuple[bool, float]:
    return not is_sound(result), math.inf if math.isnan(result.aic) else result.aic


def _by_label(results: Any) -> dict[Any, FitResult]:
    """Return the results by key, or by model's name, with the position if names repeat."""
    has_keys = hasattr(results, "items")
    if not (has_keys or isinstance(results, Iterable)):
        kind = type(results).__name__
        raise TypeError(f"compare needs a list or a dict of results of probad.fit, not {kind}.")
    given = dict(results.items() if has_keys else enumerate(results))
    if not given:
        raise ValueError("compare needs at least one result.")
    for key, result in given.items():
        require_fit(result, f"results[{key!r}]")
    if has_keys:
        return given
    names = [result._model.name for result in given.values()]
    counts = Counter(names)
    return {
        name if counts[name] == 1 else f"{name} ({k})": given[k] for k, name in enumerate(names)
    }
