"""Run chains on threads, while the caller's thread shows progress and waits for Ctrl-C."""

import collections
import concurrent.futures
import contextlib
from collections.abc import Callable, Sequence

from probad._typing import Array
from probad.backends.threads import ThreadPool
from probad.engine.runtime.blas_threads import one_blas_thread
from probad.engine.runtime.interrupts import StopFlag
from probad.inference.progress import StatusLine
from probad.mcmc import minor_modes
from probad.mcmc.chain import Chain
from probad.modeling.layout import Layout
from probad.modeling.native.density import NativeDensity

_POLL_SECONDS = 0.1
_BARS_WIDTH = 40  # in total


class _Halted(Exception):
    """The model's code has raised."""


def run_chains(
    chains: Sequence[Chain],
    new_chains: Callable[[], list[Chain]],
    targets: Sequence[NativeDensity],
    threads: int,
    line: StatusLine,
) -> tuple[bool, list[Array]]:
    """Run the chains. Returns whether Ctrl-C stopped them, and the minor modes that any left.

    `new_chains` starts another chain for each target.
    """
    left: list[Array] = []
    count, flag = min(threads, len(chains)), StopFlag()

    def stop() -> None:
        for target in targets:
            target.stop()
        flag.set()

    def work(waiting: collections.deque[Chain], is_done: Callable[[Chain], bool]) -> None:
        """Advance the waiting chains round-robin, until all are done."""
        while True:
            try:
                chain = waiting.popleft()
            except IndexError:
                return
            chain.advance()
            if chain.target.halt[0]:
                stop()
                raise _Halted
            if not is_done(chain):
                waiting.append(chain)

    def run(group: Sequence[Chain], is_done: Callable[[Chain], bool]) -> None:
        waiting = collections.deque(group)
        pending = {pool.submit(flag.watch, work, waiting, is_done) for _ in range(count)}
        while pending:
            done, pending = concurrent.futures.wait(pending, _POLL_SECONDS)
            for each in done:
                each.result()
            if line.is_due() or (line.is_shown and not pending):
                line.show(_progress(chains))

    with contextlib.ExitStack() as stack:
        stack.enter_context(one_blas_thread())
        for target in targets:
            stack.enter_context(target.helper_threads())
        pool = stack.enter_context(contextlib.closing(ThreadPool(count)))
        stack.callback(stop)
        stack.enter_context(line)
        try:
            if len(chains) > 1 and chains[0].settings.warmup >= 4 * minor_modes.BURN_IN:
                run(chains, minor_modes.is_burnt_in)
                left = minor_modes.restart_trapped(chains, new_chains, run)
            run(chains, lambda chain: chain.kept == len(chain.draws))
        except _Halted:
            pass
        except KeyboardInterrupt:
            return True, left
    return False, left


def raise_any_failure(targets: Sequence[NativeDensity], layout: Layout) -> None:
    """Re-raise an exception from the model's code."""
    for number, target in enumerate(targets):
        try:
            target.raise_any_failure()
        except Exception as error:
            error.add_note(
                f"Chain {number} was trying {layout.describe(target.last_theta)}. "
                "To rule a point out, return -inf, or declare bounds for the parameter."
            )
            raise


def _progress(chains: Sequence[Chain]) -> str:
    warmup = chains[0].settings.warmup
    total, width = warmup + len(chains[0].draws), max(1, min(20, _BARS_WIDTH // len(chains) - 1))
    counts = [chain.done for chain in chains]
    bars = "|".join(f"{'#' * (width * count // total):.<{width}}" for count in counts)
    text = "Warming up" if min(counts) < warmup else "Sampling"
    text += f" |{bars}| {100 * sum(counts) // (total * len(chains))}%"
    divergences = sum(int(chain.stats["diverging"][: chain.kept].sum()) for chain in chains)
    return f"{text}, {divergences} divergent" if divergences else text
