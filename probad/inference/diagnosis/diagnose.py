"""Find out why a climb ended without a strict maximum, and what can still be trusted.

Suspects are held until the other coordinates have a strict maximum. The profile over the held
ones then tells a ridge from a run to infinity, and shows which others move with them. A probe
that finds higher ground sends the climb on from there.
"""

import enum
import math
from dataclasses import dataclass, field, replace

import numpy as np

from probad._typing import Array
from probad.inference.diagnosis.active_set import NEGLIGIBLE, Why, next_suspects
from probad.inference.diagnosis.identifiability import HigherGround, Probes, Shape
from probad.inference.diagnosis.unboundedness import unbounded
from probad.inference.search.maximizer import Ascent, Climber, Mask
from probad.optim.result import Status

_ROUNDS = 6
_MOST_HOLDS = 12
# Along a ridge, the part of the held coordinate's own effect from which another follows it.
_FOLLOWS = 1e-4
# In standard errors, or as a part of one: an entry that changes less than this stays put.
_STAYS = 0.1


class Fault(enum.Enum):
    UNBOUNDED = enum.auto()
    RUNAWAY = enum.auto()
    BOUND = enum.auto()
    WALL = enum.auto()
    RIDGE = enum.auto()
    KINK = enum.auto()
    UNFINISHED = enum.auto()


@dataclass(frozen=True, eq=False)
class Verdict:
    """`faults` marks entries of theta. Where `ascent` has a root, it serves for all others."""

    ascent: Ascent
    faults: dict[Fault, Mask] = field(default_factory=dict)
    heading: Array | None = None  # how theta changes as the value rises


@np.errstate(all="ignore")
def examine(climber: Climber, ascent: Ascent) -> Verdict:
    chart = climber.chart
    for _ in range(_ROUNDS):
        if ascent.root is not None:
            return Verdict(ascent)
        if (rising := unbounded(climber, ascent)).any():
            heading = chart.tangents(ascent.x, (rising * (ascent.x - ascent.path[0][0]))[:, None])
            return Verdict(ascent, {Fault.UNBOUNDED: heading[:, 0] != 0}, heading[:, 0])
        try:
            return _Inquiry(climber, ascent).verdict()
        except HigherGround as found:
            further = climber.ascend(found.x)
        if further.status is Status.BAD_START:
            break
        ascent = replace(further, path=ascent.path + further.path)
    return Verdict(ascent) if ascent.root is not None else _unfinished(climber, ascent)


def _unfinished(climber: Climber, ascent: Ascent) -> Verdict:
    """Name what still has a slope, or else everything."""
    is_sloped = ascent.gradient**2 > NEGLIGIBLE * np.abs(ascent.hessian.diagonal())
    named = _entries(climber, ascent.x, is_sloped if is_sloped.any() else ~is_sloped)
    return Verdict(replace(ascent, root=None), {Fault.UNFINISHED: named})


def _entries(climber: Climber, x: Array, coordinates: Mask) -> Mask:
    """The entries of theta that depend on some coordinates."""
    return np.count_nonzero(climber.chart.tangents(x, np.eye(x.size)[:, coordinates]), axis=1) > 0


class _Inquiry:
    def __init__(self, climber: Climber, ascent: Ascent) -> None:
        self._climber, self._chart, self._first = climber, climber.chart, ascent
        self._why = np.full(ascent.x.size, Why.FREE)
        self._faults: dict[Fault, Mask] = {}
        self._heading = np.zeros(self._chart.density.layout.start.size)

    def verdict(self) -> Verdict:
        top = self._hold_suspects()
        if top.root is None:
            return _unfinished(self._climber, self._first)
        why, probes = self._why, Probes(self._climber, top, self._why != Why.FREE, self._first)
        probes.leave_limits(why == Why.BOUND, why == Why.WALL)
        for index in np.flatnonzero(why == Why.BOUND):
            one = np.arange(top.x.size) == index
            if (on_ridge := probes.ridge_from_limit(one)) is not None:
                self._blame_ridge(on_ridge, one)
            else:
                self._blame(Fault.BOUND, _entries(self._climber, top.x, one))
        self._blame(Fault.WALL, _entries(self._climber, top.x, why == Why.WALL))

        open_ones = (why == Why.LEVEL) | (why == Why.WEAK)
        if (moving := open_ones & probes.has_moved()).any():
            shape, before = probes.follow_path(moving)
            if shape is Shape.LEVELS_OFF:
                self._blame_runaway(top, moving, before, probes.distance(moving, before.x))
                open_ones &= ~moving
            elif shape is Shape.FLAT and (why[moving] == Why.WEAK).any() | self._drags(top, before):
                self._blame_ridge(before, moving)
                open_ones &= ~moving
            elif shape is Shape.PEAK and self._first.status is not Status.STALLED:
                self._blame_ridge(top, moving)  # a peak, but with no curvature at its top
                open_ones &= ~moving
        rough = np.zeros_like(open_ones)
        for index in np.flatnonzero(open_ones):
            one = np.arange(top.x.size) == index
            shape, beside = probes.scan(one) if why[index] == Why.LEVEL else probes.cross_ridge(one)
            if shape is Shape.LEVELS_OFF:
                self._blame_runaway(top, one, beside, 1.0)
            elif shape is Shape.FLAT:
                self._blame_ridge(beside, one)
            else:
                rough |= one
        if rough.any() or (why == Why.WALL).sum() > 1:
            probes.search_directly(rough | (why == Why.WALL))
        # A limiting form may well have a corner, as a step has in the limit of a logistic.
        fault = Fault.RUNAWAY if Fault.RUNAWAY in self._faults else Fault.KINK
        self._blame(fault, _entries(self._climber, top.x, rough))
        return Verdict(top, self._faults, self._heading)

    def _hold_suspects(self) -> Ascent:
        top, chart = self._first, self._chart
        for _ in range(_MOST_HOLDS):
            why, found = next_suspects(self._climber, top, self._why == Why.FREE)
            self._why[found] = why
            held, last = self._why != Why.FREE, top
            if why is Why.BOUND:
                limits = np.where(last.gradient < 0, chart.lower, chart.upper)
                top = self._climber.ascend(np.where(found, limits, last.x), held)
            if top is last or top.status is Status.BAD_START or top.value < last.value - NEGLIGIBLE:
                top = self._climber.ascend(last.x, held)  # the limit itself cannot be evaluated
            if top.root is not None or top.status is Status.BAD_START:
                break
        return top

    def _blame(self, fault: Fault, entries: Mask) -> None:
        for earlier in self._faults.values():
            entries = entries & ~earlier
        if entries.any():
            self._faults[fault] = entries | self._faults.get(fault, False)

    def _errors(self, ascent: Ascent) -> Array:
        if ascent.root is None:
            return np.full(self._heading.size, math.nan)
        return np.linalg.norm(self._chart.tangents(ascent.x, ascent.root), axis=1)

    def _drags(self, top: Ascent, before: Ascent) -> bool:
        """Whether a free coordinate differs between two points of the profile."""
        assert top.root is not None
        is_apart = np.abs(top.x - before.x) > _STAYS * np.linalg.norm(top.root, axis=1)
        return bool((is_apart & (self._why == Why.FREE)).any())

    def _blame_runaway(self, top: Ascent, held: Mask, before: Ascent, way: float) -> None:
        """At fault is each entry whose estimate or error differs from that a `way` before."""
        chart, errors = self._chart, self._errors(top)
        change = chart.theta(top.x) - chart.theta(before.x)
        most = _STAYS * min(max(way, 0.02), 1.0) * errors
        stays = np.maximum(abs(change), abs(errors - self._errors(before))) <= most
        self._heading = np.where(stays, self._heading, change)
        pinned = chart.at_edge(top.x, np.where(held, top.x - before.x, 0.0))
        layout = chart.density.layout
        has_limit = np.isfinite(np.where(change < 0, layout.lower, layout.upper))
        if (stays | pinned | has_limit).all():
            self._blame(Fault.BOUND, pinned | ~stays)
        else:
            self._blame(Fault.BOUND, pinned)
            self._blame(Fault.RUNAWAY, ~stays)

    def _blame_ridge(self, top: Ascent, held: Mask) -> None:
        if top.root is None:
            return self._blame(Fault.RIDGE, _entries(self._climber, top.x, held | ~held))
        is_free = self._why == Why.FREE
        pulls = np.where(is_free[:, None], top.hessian[:, held], 0.0)
        along = np.eye(top.x.size)[:, held] + top.root @ (top.root.T @ pulls)
        effects = np.sqrt(np.abs(top.hessian.diagonal()[held]))
        moves = np.abs(self._chart.tangents(top.x, along))
        excess = moves - _FOLLOWS * np.outer(self._errors(top), effects)
        self._blame(Fault.RIDGE, excess.max(axis=1) > 0)
