"""Names of parameters and columns, as they appear in results and messages."""

import difflib
from collections.abc import Collection, Iterable

import numpy as np

_MAX_LISTED = 12


def entry_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """Return `sigma` for a scalar, and `beta[0]`, `beta[1]`, ... for an array, in C order."""
    return [entry_name(name, index) for index in np.ndindex(shape)] if shape else [name]


def entry_name(name: str, index: tuple[int | np.integer, ...]) -> str:
    return f"{name}[{','.join(map(str, index))}]" if index else name


def listing(items: Iterable[object]) -> str:
    """Join items with commas, truncating the list if there are many."""
    words = [str(item) for item in items]
    if len(words) > _MAX_LISTED:
        return f"{', '.join(words[:_MAX_LISTED])} and {len(words) - _MAX_LISTED} more"
    return ", ".join(words) or "none"


def suggestion(name: object, known: Iterable[object]) -> str:
    """Return a sentence, led by a space, that offers a close known name, if there is one."""
    by_lower_case = {str(other).lower(): other for other in known}
    close = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""


def require_known(option: str, names: Iterable[object], known: Collection[str], what: str) -> None:
    """Raise if an option uses a name outside `known`, which `what` describes."""
    for name in names:
        if name not in known:
            raise ValueError(
                f"{option} names {name!r}, which is not among {what}: {listing(known)}."
                + suggestion(name, known)
            )
