"""The result of `sample`: draws from a posterior distribution."""

import math
from collections.abc import Callable, Iterable, Iterator, KeysView, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.data.names import listing, require_known, suggestion
from probad.data.signature import Signature
from probad.inference.io.records import ModelInfo, Record
from probad.inference.problems import Problem
from probad.inference.report import text
from probad.inference.report.figures import draws_figure
from probad.inference.results import Result
from probad.inference.sampling.datatree import as_datatree
from probad.mcmc import convergence
from probad.modeling.layout import Layout

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure

_QUANTILES = (0.025, 0.5, 0.975)
_STATS = "stats/"  # the prefix of their keys in a saved file


class Posterior(Result):
    """Draws on the declared scale. `posterior["name"]` has the axes (chain, draw, ...).

    Attributes:
        stats: The sampler's statistics, as (chain, draw) arrays under ArviZ's names.
        n_omitted: The number of rows that `nan_policy="omit"` dropped.
        problems: Failed diagnostics, each with a `code`, its `parameters` and a `message`.
    """

    _KIND = "posterior"
    _warmup_steps = 0  # gradient evaluations in the warm-up, for benchmarks

    def __init__(
        self,
        theta: Array,
        stats: Mapping[str, NDArray[Any]],
        problems: Sequence[Problem],
        model: ModelInfo,
        layout: Layout | None = None,
    ) -> None:
        """`theta` has the axes (chain, draw, entry), and is kept without a copy.

        `layout` is that of the draws, if they lack the model's latents.
        """
        super().__init__(model, problems, layout)
        self._theta, self.stats = theta, dict(stats)

    def __getitem__(self, name: str) -> Array:
        """Return a read-only view of a parameter's draws. A fixed parameter is constant."""
        if name not in self:
            raise KeyError(
                f"{name!r} is not among the parameters: {listing(self)}.{suggestion(name, self)}"
            )
        parameter, span = self._layout.parameters[name], self._layout.positions.get(name)
        shape = self._theta.shape[:2] + parameter.value.shape
        draws = parameter.value if span is None else self._theta[..., span.start : span.stop]
        return np.broadcast_to(draws if span is None else draws.reshape(shape), shape)

    def __contains__(self, name: object) -> bool:
        return name in self._layout.parameters

    def __iter__(self) -> Iterator[str]:
        return iter(self._layout.parameters)

    def keys(self) -> KeysView[str]:
        """Return the names of the parameters, the fixed ones too."""
        return self._layout.parameters.keys()

    def summary(self, *, quantiles: Sequence[float] = _QUANTILES) -> "pd.DataFrame":
        """Tabulate each free entry's mean, sd, quantiles and convergence diagnostics."""
        import pandas as pd

        if not all(0 <= each <= 1 for each in quantiles):
            raise ValueError(f"quantiles must lie from 0 to 1, not {quantiles!r}.")
        names, draws = self._layout.reported_part(self._theta)
        return pd.DataFrame(_statistics(draws, quantiles), pd.Index(names, name="parameter"))

    def derived(self, func: Callable[..., Any]) -> NDArray[Any]:
        """Evaluate a function at every draw, giving an array with the axes (chain, draw, ...).

        It takes parameters by name, runs as plain Python, and may return a number or an array.
        """
        signature = Signature(func)
        owner = f"the parameters of {self._model.name}"
        require_known(signature.name, signature.required, self.keys(), owner)
        taken = {name: self[name] for name in signature.arguments if name in self}
        results: list[NDArray[Any]] = []
        for index in np.ndindex(self._theta.shape[:2]):
            values = signature.defaults | {name: each[index].copy() for name, each in taken.items()}
            returned = signature.positional(*(values[name] for name in signature.arguments))
            results.append(result := np.array(returned))
            if result.dtype.kind not in "biufc":
                raise TypeError(f"{signature.name} must return numbers, not {returned!r}.")
            if result.shape != results[0].shape:
                raise ValueError(
                    f"{signature.name} returned the shape {results[0].shape} at first, but "
                    f"{result.shape} at draw {index[1]} of chain {index[0]}."
                )
        stacked = np.array(results)
        return stacked.reshape(self._theta.shape[:2] + stacked.shape[1:])

    def to_dataframe(self) -> "pd.DataFrame":
        """Return the draws with a row for each chain and draw, and a column for each free entry."""
        import pandas as pd

        names, draws = self._layout.reported_part(self._theta)
        index = pd.MultiIndex.from_product(map(range, draws.shape[:2]), names=["chain", "draw"])
        return pd.DataFrame(draws.reshape(len(index), len(names)), index, names, copy=True)

    def to_datatree(self, *, log_likelihood: bool | None = None) -> "xr.DataTree":
        """Return the draws, statistics and data in ArviZ's groups. This needs xarray.

        The group `log_likelihood` has each row's value at each draw, repeated by its frequency
        weight. By default it is there if the model has rows and they fit in 2 GB. A loaded result
        has neither it nor the data.
        """
        draws = {name: self[name] for name in self._layout.positions}
        return as_datatree(
            draws, self.stats, self._theta, self._model, self._layout, log_likelihood
        )

    def plot(self, names: str | Iterable[str] | None = None) -> "Figure":
        """Plot each entry's density and trace, chain by chain, with the divergences marked.

        `names` is a parameter, an entry such as "beta[0]", or a list. By default up to 12 entries
        are drawn. This needs matplotlib.
        """
        title, codes = f"Posterior of {self._model.name}", [each.code for each in self.problems]
        diverging = np.asarray(self.stats.get("diverging", np.zeros(self._theta.shape[:2])), bool)
        return draws_figure(title, codes, self._layout, self._theta, diverging, names)

    def _saved_fields(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {}, {"theta": self._theta} | {_STATS + name: a for name, a in self.stats.items()}

    @classmethod
    def _from_record(cls, record: Record) -> "Posterior":
        theta = record.array("theta", None, None, record.model.layout.start.size)
        arrays = record.arrays.items()
        stats = {name.removeprefix(_STATS): a for name, a in arrays if name.startswith(_STATS)}
        return cls(theta, stats, record.problems, record.model)

    def _report(self) -> text.Report:
        chains, length, _ = self._theta.shape
        title = f"Posterior of {self._model.name}: {text.counted(length, 'draw')}"
        title += f" in each of {chains} chains" if chains > 1 else ""
        notes = []
        if "diverging" in self.stats:
            notes.append(text.counted(int(self.stats["diverging"].sum()), "divergence"))
        reported, names = self._layout.reported(), self._layout.entry_names(display=True)
        whole = [p for p in self._layout.parameters.values() if p.is_fixed]
        fixed = [p.name if p.value.ndim else f"{p.name} = {p.value:.12g}" for p in whole]
        fixed += [f"{names[i]} = {self._layout.start[i]:.12g}" for i in self._layout.fixed_entries]
        if fixed:
            notes.append(f"fixed: {listing(fixed)}")
        spans = self._layout.positions.values()
        shown = text.abridged([[i for i in span if reported[i]] for span in spans])
        chosen = [each for each in shown if isinstance(each, int)]
        columns = _statistics(self._theta[..., chosen], _QUANTILES)
        rows = zip(*columns.values(), strict=True)
        table = ([i] if isinstance(i, str) else [names[i], *_cells(*next(rows))] for i in shown)
        return text.Report(title + text.omitted(self.n_omitted), notes, [["", *columns], *table])


def _statistics(draws: Array, quantiles: Sequence[float]) -> dict[str, Array]:
    pooled = draws.reshape(draws.shape[0] * draws.shape[1], draws.shape[2])
    missing = np.full(pooled.shape[1], math.nan)
    with np.errstate(all="ignore"):
        columns = {"mean": pooled.mean(axis=0) if pooled.size else missing}
        columns["sd"] = pooled.std(axis=0, ddof=1) if len(pooled) > 1 else missing
        points = np.quantile(pooled if pooled.size else missing[None], quantiles, axis=0)
    columns |= dict(zip(map(text.percent, quantiles), points, strict=True))
    columns["mcse_mean"] = convergence.mcse_mean(draws)
    return columns | convergence.mixing(draws)._asdict()


def _cells(mean: float, sd: float, *rest: float) -> list[str]:
    *quantiles, mcse, bulk, tail, r_hat = rest
    points = [text.estimate_and_error(each, sd)[0] for each in quantiles]
    mixing = f"{mcse:.2g}", f"{bulk:.0f}", f"{tail:.0f}", f"{r_hat:.3f}"
    return [*text.estimate_and_error(mean, sd), *points, *mixing]
