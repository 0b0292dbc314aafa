"""Maximisation along an edge of the support that is oblique to the coordinates.

All that is known of the edge is that the value is not finite beyond it. Its tangent planes are
found by bisection from a point inside, and constrain Newton's steps. This is the supporting
hyperplane method.
"""

import math

import numpy as np

from probad._typing import Array, Mask
from probad.inference.search.maximizer import SearchResult
from probad.modeling.objective import Objective
from probad.optim.result import all_finite

_MOST_COORDINATES = 40
_STEPS_PER_COORDINATE = 40
_LEAST_GAIN = 1e-9
_RESOLUTION = 1e-14  # of a crossing, as a fraction of its distance from the centre
_PLANE_STEPS = (1e-5, 1e-7)  # of the differences that give a plane, in each coordinate's unit
_ON_PLANE = 1e-7  # a trial that is outside by a smaller fraction shows no new plane
_LEAST_DAMPING = 1e-4


class Edge:
    """The edge of the support near the end of a search, in its `free` coordinates.

    Points z are offsets from a centre inside the support, in a unit for each coordinate.
    """

    def __init__(self, objective: Objective, result: SearchResult, start: Array, free: Mask):
        self._objective, self._result, self._free = objective, result, free
        x = result.x
        size = np.maximum(np.abs(x), np.abs(x - start))
        size = np.fmin(np.where(size > 0, size, 1.0), objective.upper - objective.lower)
        curved = np.sqrt(max(abs(result.value), 1.0) / np.abs(result.hessian.diagonal()))
        self._unit, self._centre = np.fmin(size, curved)[free], x
        self._move_inside(start)

    def highest_point(self) -> tuple[Array, float]:
        """Return the best point that the search along the edge finds, and its value."""
        objective, free, unit = self._objective, self._free, self._unit
        x, value = self._result.x, self._result.value
        gradient, hessian = self._result.gradient, self._result.hessian
        planes, damping = np.zeros((0, unit.size)), 1.0
        for _ in range(_STEPS_PER_COORDINATE * unit.size if unit.size <= _MOST_COORDINATES else 0):
            z = (x - self._centre)[free] / unit
            # No step goes over most of the way to a bound.
            rooms = 0.9 * np.concatenate([objective.upper - x, x - objective.lower])
            rooms = rooms[np.tile(free, 2)] / np.tile(unit, 2)
            walls = np.vstack([np.eye(unit.size), -np.eye(unit.size)])[np.isfinite(rooms)]
            limits = np.concatenate([(1 - planes @ z).clip(0), rooms[np.isfinite(rooms)]])
            slope, curvature = gradient[free] * unit, hessian[free][:, free] * np.outer(unit, unit)
            step = _constrained_step(slope, curvature, damping, np.vstack([planes, walls]), limits)
            if not slope @ step > _LEAST_GAIN:
                break
            trial, has_new_plane = z + step, False
            if not self._are_inside(trial[None])[0]:
                (fraction,) = self._crossings(trial[None], 0.0, 1.0)
                trial = fraction * trial
                if fraction < 1 - _ON_PLANE and (plane := self._plane(trial)) is not None:
                    planes, has_new_plane = np.vstack([planes, plane]), True
            found = objective.dense_hessian(point := self._point(trial))
            if not all_finite(*found):  # a derivative may be infinite on the edge itself
                found = objective.dense_hessian(point := self._point((1 - 1e-11) * trial))
            if all_finite(*found) and found[0] > value:
                x, (value, gradient, hessian) = point, found
                damping = max(0.25 * damping, _LEAST_DAMPING)
            elif not has_new_plane:
                damping *= 8
        return x, value

    def is_rounding_error(self) -> bool:
        """Tell whether the edge is only where a probability rounds to 0.

        Just inside such an edge, the probability is a few units in the last place. It changes in
        steps, so that between them the value does not follow its derivative.
        """
        objective, inwards = self._objective, self._centre - self._result.x

        def is_stepped(depth: float) -> bool:
            x, step = self._result.x + depth * inwards, 0.01 * depth * inwards
            value, gradient, _ = objective.hessian(x)
            values = np.array([*objective.evaluate_batch(x + k * step for k in (-2, -1, 1, 2))])
            near, far = (values[2] - values[1]) / 2, (values[3] - values[0]) / 4
            error = 100 * (abs(near - far) + 1e-15 * abs(value) + objective.noise(x))
            error += 10 * np.abs(gradient) @ np.spacing(np.abs(x))
            return bool(abs(near - gradient @ step) > error)

        return sum(map(is_stepped, (1e-2, 1e-3, 1e-4))) >= 2

    def _move_inside(self, start: Array) -> None:
        """Move the centre towards the start, and then away from the edge along each axis."""
        size = self._unit.size
        towards = (start - self._centre)[self._free] / self._unit
        towards /= max(np.abs(towards).max(), 1.0)
        lengths = 0.25 ** np.arange(1, 12)
        for direction in [towards, *np.eye(size), *np.eye(size)]:
            reach = [
                next((t for t in lengths if self._are_inside(side * t * direction[None])[0]), 0.0)
                for side in (1, -1)
            ]
            offset = 0.5 * (reach[0] - reach[1]) * direction
            if self._are_inside(offset[None])[0]:
                self._centre = self._point(offset)

    def _point(self, z: Array) -> Array:
        x = self._centre.copy()
        x[self._free] += z * self._unit
        return x

    def _are_inside(self, points: Array) -> Mask:
        objective, xs = self._objective, np.tile(self._centre, (len(points), 1))
        xs[:, self._free] += points * self._unit
        is_within = (objective.lower < xs) & (xs < objective.upper)
        inside = np.asarray(is_within[:, self._free].all(axis=1))
        inside[inside] = np.isfinite([*objective.evaluate_batch(xs[inside])])
        return inside

    def _crossings(self, rays: Array, inner: float, outer: float) -> Array:
        """Return the last multiple of each ray that is inside, between two multiples."""
        low, width = np.full(len(rays), inner), outer - inner
        while width > _RESOLUTION:
            width /= 2
            low += width * self._are_inside(rays * (low + width)[:, None])
        return low

    def _plane(self, z: Array) -> Array | None:
        """Return the n for which n·z = 1 is the tangent at a point of the edge, if it has one."""
        for step in _PLANE_STEPS:
            rays = z + step * np.vstack([np.eye(z.size), np.full(z.size, -1.0)])
            derivatives = (1 / self._crossings(rays, 0.5, 1.5) - 1) / step
            plane = derivatives[:-1]
            # Neither of these holds at a corner.
            if abs(plane.sum() + derivatives[-1]) < 1e-3 * np.abs(plane).sum() and (
                abs(plane @ z - 1) < 1e-3
            ):
                return plane / (plane @ z)
        return None


def _constrained_step(
    gradient: Array, hessian: Array, damping: float, normals: Array, limits: Array
) -> Array:
    """Maximise a damped, concave quadratic model subject to normals·step ≤ limits."""
    from scipy.optimize import nnls

    if not all_finite(damping, gradient, hessian, normals):
        return np.zeros(gradient.size)
    curvatures, axes = np.linalg.eigh(hessian)
    whiten = axes / np.sqrt(np.abs(curvatures) + damping * (np.linalg.norm(gradient) or 1.0))
    free_step = gradient @ whiten
    if not limits.size or not (length := float(np.linalg.norm(free_step))):
        return whiten @ free_step
    # The nearest point to the free step in a cone's translate, by Lawson and Hanson's reduction.
    rows = normals @ whiten
    system = np.column_stack([-rows, (rows @ free_step - limits) / length])
    system /= np.linalg.norm(rows, axis=1, keepdims=True)
    target = np.eye(gradient.size + 1)[-1]
    residual = system.T @ nnls(system.T, target, maxiter=100 * limits.size)[0] - target
    change = -residual[:-1] / residual[-1] if residual[-1] else math.nan
    return whiten @ (free_step + length * change)
