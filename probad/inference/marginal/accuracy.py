"""The check that the approximation of the integral over the latents leaves the estimates right."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from probad._typing import Array
from probad.data.names import listing
from probad.engine.runtime.exceptions import is_from_compiled_code
from probad.errors import ProbadError
from probad.inference.marginal.conditional_chain import ConditionalChain
from probad.inference.marginal.other_modes import is_known_concave, other_modes
from probad.inference.marginal.shifts import THRESHOLD, Shifts
from probad.inference.optimum import Optimum
from probad.inference.problems import Problem
from probad.inference.search.refusals import unless_refused
from probad.modeling.latent.blocks import BlockError, IndependentBlocks
from probad.modeling.latent.gauss_hermite import GaussHermite, count_passes, require_small_blocks
from probad.modeling.latent.inner_search import Mode
from probad.modeling.latent.integrand import Integrand
from probad.modeling.latent.marginal import Marginal
from probad.modeling.latent.quadrature import MOST_NODES, QuadratureMarginal

_CODE = "poor_approximation"
_USUAL_NODES = 25
_LEAST_SHARE = 0.05  # of the latents at other modes, which matters even if no estimate shifts
_QUADRATIC = 1e-6  # the largest error of the linear gradient, in conditional deviations

# A shift that is surely below the threshold plus this needs no closer estimate, if it seems below.
_INDIFFERENCE = 0.15
_ACCURACY = 0.25  # of a shift that is reported
_MOST_UNRESOLVED = 1.0  # the bound on a shift, up to which its estimate decides if work runs out

# Quadrature is used if its first rule takes this many passes, or so many times those of the fit.
_FEW_PASSES, _PASSES_FOR_EACH = 64, 16
_MOST_RULE_PASSES = 2000
_MANY_BLOCKS = 10_000  # for which the bound on the first rule's error is seldom small enough
# These multiply a sum over blocks, divided by the root of their number, to bound a shift's error.
_FOR_RULE_ERRORS, _FOR_IMPOSSIBLE_WEIGHTS = 0.75, 3.0

_FEWEST_BATCHES, _MOST_BATCHES = 4, 8
_FEWEST_DRAWN = 2400  # latents in all the batches, since the mean of few is far from normal
_FEWEST_TO_REPORT = 32  # draws
_MARGIN = 4.0  # in Monte Carlo errors
_LEAST_ACCEPTANCE = 0.4
_MOST_CHAIN_PASSES = 4000

_SAMPLE = "Use probad.sample, which needs no approximation."
_NEAR_MODE = "at values of the latents that are near their mode"


class _Finding(NamedTuple):
    """The shifts, bounds on their errors, and a clause with any reason why those may not hold."""

    shifts: Array
    margins: Array | float = 0.0
    doubt: str = ""

    def is_small(self) -> bool:
        sizes = np.abs(self.shifts)
        return bool((np.maximum(sizes, sizes + self.margins - _INDIFFERENCE) < THRESHOLD).all())

    def is_large(self) -> bool:
        sizes = np.abs(self.shifts)
        is_accurate = self.margins < np.maximum(_INDIFFERENCE, _ACCURACY * sizes)
        return bool((is_accurate & (sizes > THRESHOLD)).any())

    def unresolved(self, doubt: str) -> "_Finding":
        """Return the finding when no more work is allowed."""
        sizes = np.abs(self.shifts)
        lowest, highest = (sizes - self.margins).max(), (sizes + self.margins).max()
        return (
            self if highest < _MOST_UNRESOLVED or lowest > THRESHOLD else self._replace(doubt=doubt)
        )


@np.errstate(all="ignore")
def with_checked_accuracy(
    optimum: Optimum, marginal: Marginal, *, has_nodes: bool = True
) -> Optimum:
    """Add the problem `poor_approximation` to a maximum, if an exact integral would move it.

    The optimum may be of the marginal likelihood in any coordinates, with or without a Jacobian,
    and may have REML's coefficients. Its covariance must be from the Hessian. `has_nodes` says
    whether the caller has that option, which may then be the remedy.
    """
    theta, integrand = (optimum.restricted or optimum).theta, marginal.integrand
    if not (optimum.converged and isinstance(mode := marginal.mode(theta), Mode)):
        return optimum
    shifts = Shifts(optimum, integrand)
    problem = None if is_known_concave(integrand) else _several_modes(marginal, mode, shifts)
    if problem is None and shifts.entries.size and not _is_quadratic(integrand, mode):
        problem = _inaccuracy(marginal, shifts, _finding(marginal, mode, shifts), has_nodes)
    return replace(optimum, problems=(*optimum.problems, problem)) if problem else optimum


def _several_modes(marginal: Marginal, mode: Mode, shifts: Shifts) -> Problem | None:
    # Quadrature covers a mode that is well within its nodes, and more nodes tell how well.
    reach = max(1.0, 1.5 * (marginal.nodes - 1) ** 0.5)
    if (found := other_modes(marginal.integrand, mode, shifts, reach)) is None:
        return None
    is_large = np.abs(found.shifts) > THRESHOLD
    if not (is_large.any() or found.share > _LEAST_SHARE):
        return None
    message = (
        f"Given the data, the distribution of {listing(marginal.names)} has several modes, and "
        f"{_method(marginal)} covers only one. With the others that were found, the log-likelihood "
        f"would rise by about {found.gain:.3g}"
        + (f", and {shifts.describe(found.shifts, is_large)}. " if is_large.any() else ". ")
        + "Remove any symmetry from the model, or use probad.sample and see that its chains agree."
    )
    return Problem(_CODE, shifts.names(is_large) or marginal.names, message)


def _is_quadratic(integrand: Integrand, mode: Mode) -> bool:
    """Compare F with its expansion far out on both sides, where terms of any order would show."""
    at, factor, random = mode.at, mode.factor, np.random.default_rng(0)
    z = random.uniform(3.0, 6.0, at.v.size) * random.choice([-1.0, 1.0], at.v.size)
    with unless_refused():
        for offset in map(factor.inverse_factor_times, (z, -z)):
            far = integrand.expand(at.setting, at.v + offset)
            linear = at.gradient - at.structure.pattern.product(at.precision, offset)
            errors = factor.inverse_factor_times(far.gradient - linear, transpose=True)
            if not np.abs(errors).max() < _QUADRATIC:
                return False
            error = far.value - at.value - 0.5 * (at.gradient + linear) @ offset
            if not abs(error) < _QUADRATIC * z.size + 1e-12 * abs(at.value):
                return False
        return True
    return False


def _finding(marginal: Marginal, mode: Mode, shifts: Shifts) -> _Finding:
    approximate = marginal.gradient(mode.at.setting.theta)[1]
    try:
        found = _by_quadrature(marginal, mode, shifts, approximate)
        return found or _by_sampling(marginal, mode, shifts, approximate)
    except Exception as error:
        if not is_from_compiled_code(error):
            raise
        return _Finding(0 * shifts(approximate), doubt=f"the model raises {error!r} {_NEAR_MODE}")


def _by_quadrature(
    marginal: Marginal, mode: Mode, shifts: Shifts, approximate: Array
) -> _Finding | None:
    """Add nodes until the answer is clear. None if the blocks do not suit quadrature."""
    structure, nodes = mode.at.structure, _more(marginal.nodes)

    def is_cheap(size: int, each: int = 1) -> bool:
        own = count_passes(marginal.nodes, size, each) if marginal.nodes > 1 else 1
        return count_passes(nodes, size, each) <= max(_FEW_PASSES, _PASSES_FOR_EACH * own)

    largest = structure.pattern.largest_component
    if _is_restricted(marginal) or not is_cheap(largest):
        return None
    blocks = IndependentBlocks(marginal.integrand, structure)
    if not is_cheap(blocks.largest, blocks.passes):
        return None
    if marginal.nodes == 1 == blocks.largest and blocks.count > _MANY_BLOCKS:
        nodes = _more(nodes)
    while True:
        try:
            rule = GaussHermite(blocks, mode, nodes)
        except BlockError:
            return None
        gradient, blocks, nodes = rule.gradient(), rule.blocks, _more(nodes)
        margin = _FOR_RULE_ERRORS * gradient.errors.sum() / blocks.count**0.5
        found = _Finding(shifts(gradient.in_theta - approximate), margin)
        # The gradient does not see the mass that crosses an edge of the support.
        if _FOR_IMPOSSIBLE_WEIGHTS * rule.impossible.sum() / blocks.count**0.5 > THRESHOLD:
            return found._replace(doubt=f"the model is impossible {_NEAR_MODE}")
        if not np.isfinite(found.shifts + margin).all():
            return found._replace(doubt=f"a derivative is not finite {_NEAR_MODE}")
        if found.is_small() or found.is_large():
            return found
        passes = count_passes(nodes, blocks.largest, blocks.passes)
        if nodes > MOST_NODES or passes > _MOST_RULE_PASSES:
            return found.unresolved("quadrature with many more nodes does not settle")


def _by_sampling(marginal: Marginal, mode: Mode, shifts: Shifts, approximate: Array) -> _Finding:
    """Add batches of draws until the answer is clear. Pairs of batches merge as they pile up."""
    chain, batches = ConditionalChain(marginal.integrand, mode), list[Array]()
    length = int(np.clip(_FEWEST_DRAWN / (_FEWEST_BATCHES * mode.step.size), 2, 16))
    doubt = "the latents are too far from normal for a short Markov chain to explore them"
    while True:
        gradient, move = chain.estimate(length)
        batches.append(shifts(gradient - approximate, move))
        if (count := len(batches)) < _FEWEST_BATCHES:
            continue
        errors = np.std(batches, axis=0, ddof=1) / count**0.5
        found = _Finding(np.mean(batches, axis=0), _MARGIN * errors)
        if not np.isfinite(errors).all():
            return found._replace(doubt=f"a derivative is not finite {_NEAR_MODE}")
        is_mixing = chain.moves >= _LEAST_ACCEPTANCE * chain.draws
        may_report = count == _MOST_BATCHES and chain.draws >= _FEWEST_TO_REPORT
        if is_mixing and (found.is_small() or (may_report and found.is_large())):
            return found
        if chain.passes > _MOST_CHAIN_PASSES:
            return found.unresolved(doubt) if is_mixing else found._replace(doubt=doubt)
        if count == _MOST_BATCHES:
            batches = [0.5 * (a + b) for a, b in zip(batches[::2], batches[1::2], strict=True)]
            length *= 2


def _inaccuracy(
    marginal: Marginal, shifts: Shifts, found: _Finding, has_nodes: bool
) -> Problem | None:
    sizes, names = np.abs(found.shifts), listing(marginal.names)
    is_large = sizes > THRESHOLD
    if not (is_large.any() or found.doubt):
        return None
    if (is_sure := is_large & (sizes > found.margins)).any():
        is_large = is_sure
    message = f"The integral over {names} by {_method(marginal)} "
    if found.doubt:
        message += f"may be inaccurate, and could not be checked well, since {found.doubt}."
    else:
        message += "is inaccurate, since the latents are far from normal given the data."
    if is_large.any():
        message += (
            f" With an exact integral, to first order, {shifts.describe(found.shifts, is_large)}."
        )
    remedy = _remedy(marginal) if has_nodes and not found.doubt else _SAMPLE
    return Problem(_CODE, shifts.names(is_large) or marginal.names, f"{message} {remedy}")


def _remedy(marginal: Marginal) -> str:
    density, nodes = marginal.density, max(_USUAL_NODES, min(2 * marginal.nodes, MOST_NODES))
    if nodes > marginal.nodes and density.latents:
        try:
            if not _is_restricted(marginal):  # this spares finding the pattern again
                pattern = marginal.integrand.structure.pattern
                require_small_blocks(pattern.largest_component, pattern.size, nodes)
            QuadratureMarginal(density, density.latents, nodes)
        except ProbadError:
            pass
        else:
            return f"Fit with nodes={nodes}{', and without reml' * _is_restricted(marginal)}."
    return _SAMPLE


def _more(nodes: int) -> int:
    """Return the next number of nodes. It takes 4 to correct the leading error of Laplace's."""
    return max(4, nodes + max(2, nodes // 2))


def _is_restricted(marginal: Marginal) -> bool:
    return not set(marginal.names) <= set(marginal.density.latents)


def _method(marginal: Marginal) -> str:
    return f"quadrature with {marginal.nodes} nodes" if marginal.nodes > 1 else "Laplace's method"
