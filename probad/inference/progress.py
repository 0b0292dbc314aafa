"""Show the progress of a long computation as one line on standard error."""

import contextlib
import math
import shutil
import sys
import time
from collections.abc import Callable, Iterator

from probad._typing import Array
from probad.modeling.objective import Objective

_QUIET_SECONDS = 2.0
_SECONDS_BETWEEN = 0.2


class StatusLine(contextlib.AbstractContextManager["StatusLine"]):
    """A line that is rewritten in place. By default it shows after a delay, if interactive."""

    def __init__(self, progress: bool | None) -> None:
        if progress not in (None, True, False):
            raise ValueError(f"progress must be True, False or None, not {progress!r}.")
        self._progress, self._width, self.is_shown = progress, 0, False
        self._began = time.monotonic()
        self._due = self._began + (0.0 if progress else _QUIET_SECONDS)

    def __exit__(self, *_exception: object) -> None:
        if self.is_shown:
            print(file=sys.stderr, flush=True)

    def is_due(self) -> bool:
        if self._progress is False or time.monotonic() < self._due:
            return False
        return bool(self._progress or "ipykernel" in sys.modules or _is_terminal())

    def show(self, text: str) -> None:
        now = time.monotonic()
        line = f"{text}, {now - self._began:.0f} s"
        if _is_terminal():  # a line that wraps cannot be overwritten
            line = line[: shutil.get_terminal_size().columns - 1]
        print(f"\r{line:<{self._width}}", end="", file=sys.stderr, flush=True)
        self._due, self._width, self.is_shown = now + _SECONDS_BETWEEN, len(line), True


@contextlib.contextmanager
def search_progress(
    objective: Objective, progress: bool | None
) -> Iterator[Callable[[Array, float], None]]:
    """Yield a callback for each point of a search. On Ctrl-C, note the best and re-raise."""
    count, best, highest = 0, objective.start, -math.inf

    def callback(x: Array, value: float) -> None:
        nonlocal count, best, highest
        count += 1
        if value > highest:
            best, highest = x, value
        if line.is_due():
            line.show(f"{objective.name}: step {count}, log-density {highest:.4f}")

    with StatusLine(progress) as line:
        try:
            yield callback
        except KeyboardInterrupt as interrupt:
            point = objective.layout.describe(objective.theta(best))
            interrupt.add_note(f"The best point so far was {point}.")
            raise


def _is_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()
