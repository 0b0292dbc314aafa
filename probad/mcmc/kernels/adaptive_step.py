"""One step of a trajectory, split into shorter leapfrog steps where the curvature is high.

No one step size suits both the neck and the mouth of a funnel. So a step is halved until the energy
along it varies by at most a tolerance. It is valid only if the same rule, applied backwards from
its end, halves it as often, which keeps the dynamics reversible. This is the deterministic form of
WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu, 2025).
"""

import math
from typing import Any

import numpy as np

from probad._typing import Array
from probad.mcmc.kernels.integrator import leapfrog
from probad.mcmc.kernels.system import ORIGIN, RETURN, System, compiled, copy_rows

_MAX_HALVINGS = 10
# In place of a number of halvings: none was enough, or the error is a jump that none will mend.
_TOO_STIFF, _JUMP = -1, -2
# A halved step may span a whole oscillation, so steps of one length could hide every U-turn.
_JITTER = 0.2


@compiled
def adaptive_step(
    system: System,
    points: Array,
    end: Array,
    step: float,
    energy: float,
    random: np.random.Generator,
    stats: Any,
) -> tuple[float, float, int, bool]:
    """Advance the point `end`, which has the given energy, and count the gradients in `stats`.

    Returns the new log-density and energy, the number of halvings, and whether the step is
    reversible. Where halving does not help, the step is a plain one.
    """
    origin, back = points[ORIGIN], points[RETURN]
    copy_rows(end, origin, 4)
    lp, new_energy = leapfrog(system, end, step, energy)
    stats.n_steps += 1
    if abs(new_energy - energy) <= system.tolerance:
        return lp, new_energy, 0, True
    length = step * (1.0 + _JITTER * (2.0 * random.random() - 1.0))
    fine_lp, fine_energy, halvings = _halve(
        system, origin, back, length, energy, _MAX_HALVINGS, stats
    )
    if halvings < 0:
        is_reversible = new_energy == math.inf or (
            _halve(system, end, back, -length, new_energy, _MAX_HALVINGS, stats)[2] < 0
        )
        return lp, new_energy, 0, is_reversible
    stats.halvings = max(stats.halvings, halvings)
    copy_rows(back, end, 4)
    stats.n_steps += 1
    is_reversible = (
        abs(leapfrog(system, back, -step, fine_energy)[1] - fine_energy) > system.tolerance
        and _halve(system, end, back, -length, fine_energy, halvings - 1, stats)[2] == _TOO_STIFF
    )
    return fine_lp, fine_energy, halvings, is_reversible


@compiled
def _halve(
    system: System, start: Array, end: Array, length: float, energy0: float, limit: int, stats: Any
) -> tuple[float, float, int]:
    """Integrate from `start` into `end` in 2, 4, 8 or more parts, until that is accurate.

    Returns the log-density, the energy and the number of halvings, which is at most `limit`.
    """
    lp, energy, last_error, repeats = 0.0, 0.0, 0.0, 0
    for halvings in range(1, limit + 1):
        copy_rows(start, end, 4)
        lowest = highest = energy = energy0
        parts, done, error = 1 << halvings, 0, 0.0
        while done < parts and highest - lowest <= system.tolerance:
            before, lp_before = energy, lp
            lp, energy = leapfrog(system, end, length / parts, energy0)
            lowest, highest, error = min(lowest, energy), max(highest, energy), abs(energy - before)
            if error == math.inf and math.isfinite(lp):  # a steep wall is not an edge
                error = abs(lp - lp_before)
            done += 1
        stats.n_steps += done
        if highest - lowest <= system.tolerance:
            return lp, energy, halvings
        # At a discontinuity or an edge, one part has the same error however short it is.
        is_sudden = done > 2 and error > system.tolerance
        repeats = repeats + 1 if is_sudden and 0.9 * error <= last_error <= 1.1 * error else 0
        last_error = error
        if repeats == 2:
            return lp, energy, _JUMP
    return lp, energy, _TOO_STIFF
