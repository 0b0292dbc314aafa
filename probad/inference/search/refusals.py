"""Optional searches, which give up where a user's function raises an exception."""

import contextlib
from collections.abc import Iterator

from probad.engine.runtime.exceptions import is_from_compiled_code


@contextlib.contextmanager
def unless_refused() -> Iterator[None]:
    """Suppress an exception from a user's function.

    It may refuse a point that the full search from their start never visits. If that search does
    visit it, the exception is raised there, and names the row by its place among all the rows.
    """
    try:
        yield
    except Exception as error:
        if not is_from_compiled_code(error):
            raise
