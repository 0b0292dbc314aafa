"""Run chains on threads, while the caller's thread shows progress and listens for Ctrl-C."""

import collections
import concurrent.futures
import contextlib
import functools
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from probad.inference.explanations import describe_point
from probad.inference.progress import StatusLine
from probad.mcmc.chain import Chain
from probad.modeling.layout import Layout
from probad.modeling.native_density import NativeDensity

_SECONDS_BETWEEN_LOOKS = 0.1
_BARS_WIDTH = 40  # of them all together


def run_chains(
    chains: Sequence[Chain],
    targets: Sequence[NativeDensity],
    threads: int,
    warmup: int,
    line: StatusLine,
) -> bool:
    """Returns whether they were interrupted. Chains that share a thread take turns."""
    waiting = collections.deque(chains)

    def stop() -> None:
        for target in targets:
            target.stop()

    def work() -> None:
        while True:
            try:
                chain = waiting.popleft()
            except IndexError:
                return
            chain.advance()
            if chain.target.halt[0]:
                return stop()
            if chain.kept < len(chain.draws):
                waiting.append(chain)

    count = min(threads, len(chains))
    with contextlib.ExitStack() as stack:
        stack.enter_context(_one_blas_thread())
        for target in targets:
            stack.enter_context(target.helped())
        pool = stack.enter_context(concurrent.futures.ThreadPoolExecutor(count, "probad-chain"))
        stack.callback(stop)
        stack.enter_context(line)
        try:
            pending, is_shown = {pool.submit(work) for _ in range(count)}, False
            while pending:
                done, pending = concurrent.futures.wait(pending, _SECONDS_BETWEEN_LOOKS)
                for each in done:
                    each.result()
                if line.is_due() or (is_shown and not pending):
                    line.show(_progress(chains, warmup))
                    is_shown = True
        except KeyboardInterrupt:
            return True
    return False


def raise_any_failure(targets: Sequence[NativeDensity], layout: Layout) -> None:
    """Pass on an exception from the model's code."""
    for number, target in enumerate(targets):
        try:
            target.raise_any_failure()
        except Exception as error:
            error.add_note(
                f"Chain {number} was trying {describe_point(layout, target.last_theta)}. "
                "To rule a point out, return -inf, or declare limits for the parameter."
            )
            raise


def _progress(chains: Sequence[Chain], warmup: int) -> str:
    total, width = warmup + len(chains[0].draws), max(1, min(20, _BARS_WIDTH // len(chains) - 1))
    counts = [chain.done for chain in chains]
    bars = "|".join(f"{'#' * (width * count // total):.<{width}}" for count in counts)
    text = "Warming up" if min(counts) < warmup else "Sampling"
    text += f" |{bars}| {100 * sum(counts) // (total * len(chains))}%"
    divergences = sum(int(chain.stats["diverging"][: chain.kept].sum()) for chain in chains)
    return f"{text}, {divergences} divergent" if divergences else text


class _Blas:
    lock, users = threading.Lock(), 0
    limit: Any = None


@contextlib.contextmanager
def _one_blas_thread() -> Iterator[None]:
    """With more, the metric's last digits would depend on their number, and so would the draws."""
    with _Blas.lock:
        if not _Blas.users:
            _Blas.limit = _thread_pools().limit(limits=1, user_api="blas")
        _Blas.users += 1
    try:
        yield
    finally:
        with _Blas.lock:
            _Blas.users -= 1
            if not _Blas.users:
                _Blas.limit.restore_original_limits()


@functools.cache
def _thread_pools() -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController()
