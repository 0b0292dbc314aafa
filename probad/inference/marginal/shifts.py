"""How far the estimates would move if the marginal likelihood were exact."""

import numpy as np

from probad._typing import Array, Mask
from probad.data.names import listing
from probad.inference.optimum import Optimum
from probad.modeling.latent.integrand import Integrand

THRESHOLD = 0.3  # in standard errors, from which a shift is reported


class Shifts:
    """One Newton step from an optimum, in standard errors, for each entry that has an error."""

    def __init__(self, optimum: Optimum, integrand: Integrand) -> None:
        self._layout = layout = optimum.layout
        errors = np.linalg.norm(optimum.theta_cov_factor, axis=1)
        self.entries = np.flatnonzero(layout.reported() & optimum.is_trusted & (errors > 0))
        self._errors = errors[self.entries]
        root = (optimum.restricted or optimum).theta_cov_factor
        self._moves = root.any(axis=1)  # the gradient in any other entry may be NaN
        self._root = root[self._moves]
        self._along = optimum.theta_cov_factor[self.entries, : root.shape[1]]
        joint = integrand.density.layout.positions
        in_joint = np.array([k for name in layout.positions for k in joint[name]], np.intp)
        self._as_declared = integrand.as_declared
        self._latents = integrand.numbers[in_joint[self.entries]]

    def __call__(self, in_gradient: Array, in_latents: Array | None = None) -> Array:
        """Return the shifts for a change in the gradient, and in REML's coefficients among v."""
        found = self._along @ (in_gradient[self._moves] @ self._root)
        if in_latents is not None:
            found += np.append(self._as_declared(in_latents), 0.0)[self._latents]
        return found / self._errors

    def names(self, chosen: Mask) -> tuple[str, ...]:
        return self._layout.names_of(self.entries[chosen])

    def describe(self, shifts: Array, chosen: Mask) -> str:
        """Return a clause on some of the shifts, the largest first."""
        names = self._layout.entry_names(display=True)
        return listing(
            f"{names[self.entries[k]]} would {'rise' if shifts[k] > 0 else 'fall'} by about "
            f"{abs(shifts[k]):.1f} standard errors"
            for k in np.argsort(-np.abs(shifts))
            if chosen[k]
        )
