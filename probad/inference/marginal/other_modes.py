"""The search for further modes of the latents, and what they would do to the estimates."""

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from probad import distributions
from probad._typing import Array, Mask
from probad.inference.marginal.shifts import Shifts
from probad.inference.search.refusals import unless_refused
from probad.modeling.latent.blocks import IndependentBlocks
from probad.modeling.latent.inner_search import InnerFailure, Mode, find_mode
from probad.modeling.latent.integrand import Integrand
from probad.modeling.latent.marginal import laplace_gradient
from probad.modeling.latent.predictor_term import PredictorTerm
from probad.modeling.latent.row_reads import Probe
from probad.sparse.cholesky import Cholesky
from probad.sparse.pattern import TooDenseError

# The families whose log-density is concave in the predictor of one parameter, by these links.
_BINARY = "p", ("logit", "probit", "cloglog")
_CONCAVE = {
    distributions.norm: ("loc", ("identity",)),
    distributions.poisson: ("mu", ("log", "identity")),
    distributions.nbinom_mean: ("mu", ("log",)),
    distributions.bernoulli: _BINARY,
    distributions.binom: _BINARY,
}
_TOLERANCE = 1e-7
_PLAIN_STEPS = 6
_MOST_RETREATS = 8  # from a start that is impossible
_MIXTURES = 8


class OtherModes(NamedTuple):
    """What the best other mode of each block amounts to, by Laplace's method at each.

    Attributes:
        gain: In the log-likelihood.
        share: The expected fraction of the latents that are far from the fit's mode.
        shifts: Those of the estimates.
    """

    gain: float
    share: float
    shifts: Array


def is_known_concave(integrand: Integrand) -> bool:
    """Tell whether the model is a regression whose form leaves the latents only one mode."""
    regression, terms = integrand.density.regression, integrand.structure.terms
    if regression is None or regression.family not in _CONCAVE or len(terms) != 1:
        return False
    name, links = _CONCAVE[regression.family]
    state, (term,) = regression.state, terms
    return (
        isinstance(term, PredictorTerm)
        and term.input_names() == [name]
        and state.links[name].name in links
        and state.specification.entry is None
    )


def other_modes(
    integrand: Integrand, mode: Mode, shifts: Shifts, reach: float
) -> OtherModes | None:
    """Search again from three starts. A mode counts from `reach` conditional deviations away."""
    if not (found := list(_searches(integrand, mode))):
        return None
    at, latents = mode.at, integrand.latent_entries
    probes = [Probe(at.point, each.at.point[latents]) for each in found]
    blocks = IndependentBlocks(integrand, integrand.structure, probes)
    own, log_odds, best = _log_masses(blocks, mode, mode), np.full(blocks.count, -math.inf), at.v
    for other in found:
        offset = other.at.v - at.v
        squares = blocks.sums(offset * at.structure.pattern.product(at.precision, offset))
        odds = _log_masses(blocks, mode, other, squares > reach**2) - own
        is_better = (squares > reach**2) & (odds > log_odds)
        log_odds = np.where(is_better, odds, log_odds)
        best = np.where(is_better[blocks.of_latent], other.at.v, best)
    gains = np.logaddexp(0.0, log_odds)
    chances, is_far = -np.expm1(-gains), _deviations(mode, best) > 1
    share = float(chances[blocks.of_latent] @ is_far) / at.v.size
    # Systematic samples of the blocks at their other modes estimate the gradient's change.
    before, total = laplace_gradient(integrand, mode)[0], np.zeros(shifts.entries.size)
    for offset_in_sum in (np.arange(_MIXTURES) + 0.5) / _MIXTURES:
        is_other = np.diff(np.floor(chances.cumsum() + offset_in_sum), prepend=0) > 0
        v = np.where(is_other[blocks.of_latent], best, at.v)
        if is_other.any() and isinstance(
            mixed := find_mode(integrand, at.setting, v, _TOLERANCE), Mode
        ):
            total += shifts(laplace_gradient(integrand, mixed)[0] - before, mixed.at.v - at.v)
    return OtherModes(float(gains.sum()), share, total / _MIXTURES)


def _searches(integrand: Integrand, mode: Mode) -> Iterator[Mode]:
    """Yield the other modes found from the declared start, and from far out on both sides.

    The start beyond the declared one finds a mirror image. That beyond the mode finds an outlier's
    own mode, towards which a heavy tail has pulled only a little.
    """
    at, start = mode.at, integrand.start(mode.at.setting)
    offset, random = at.v - start, np.random.default_rng(0)
    spread = math.sqrt(np.mean(offset**2)) + np.sqrt(
        mode.factor.selected_inverse[at.structure.pattern.diagonal]
    )
    outwards = np.copysign(np.where(integrand.standardization.is_standard, 1.0, spread), offset)
    mirrored = start - offset - outwards * random.uniform(0.0, 1.0, start.size)
    for v in (start, mirrored, at.v + outwards * random.uniform(2.0, 4.0, start.size)):
        found: Mode | InnerFailure | None = None
        with unless_refused(), contextlib.suppress(TooDenseError):
            if _returns(integrand, mode, v):
                continue
            for fraction in 0.5 ** np.arange(_MOST_RETREATS):
                found = find_mode(integrand, at.setting, at.v + fraction * (v - at.v), _TOLERANCE)
                if found is not InnerFailure.NOT_FINITE:
                    break
        if isinstance(found, Mode) and _deviations(mode, found.at.v).max() > 1:
            yield found


def _returns(integrand: Integrand, mode: Mode, v: Array) -> bool:
    """Tell whether a few Newton steps lead to within a deviation of the mode."""
    previous = math.inf
    for _ in range(_PLAIN_STEPS):
        here = integrand.expand(mode.at.setting, v)
        if not (factor := Cholesky(here.structure.analysis, here.precision)).is_definite:
            return False
        step, rest = factor.solve(here.gradient), mode.at.v - v
        v = v + np.where(step / rest > 1, rest, step)  # no latent passes its mode
        if (distance := float(_deviations(mode, v).max())) < 1 or not distance < previous:
            return distance < 1
        previous = distance
    return False


def _deviations(mode: Mode, v: Array) -> Array:
    """Return each latent's distance from the mode, in deviations given all the others."""
    at = mode.at
    return np.abs(v - at.v) * np.sqrt(at.precision[at.structure.pattern.diagonal])


def _log_masses(
    blocks: IndependentBlocks, first: Mode, mode: Mode, chosen: Mask | None = None
) -> Array:
    """Return each block's Laplace value at a mode, but for a constant that the first mode sets."""
    integrand, at = blocks.integrand, mode.at
    u = at.point[integrand.latent_entries]
    if chosen is not None:  # a term without rows takes a pass for each block that has moved
        u = np.where(chosen[blocks.of_latent], u, first.at.point[integrand.latent_entries])
    rest = blocks.sums(0.5 * at.standard**2 + mode.factor.log_pivots)
    return blocks.values(first.at.point, u[None])[0, :-1] - rest
