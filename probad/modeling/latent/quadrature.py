"""The marginal likelihood by adaptive Gauss–Hermite quadrature, and the option `nodes`."""

import numbers
from collections.abc import Collection
from typing import Any

from probad._typing import Array
from probad.modeling.density import Density
from probad.modeling.latent.blocks import IndependentBlocks
from probad.modeling.latent.gauss_hermite import (
    GaussHermite,
    require_few_nodes,
    require_small_blocks,
)
from probad.modeling.latent.inner_search import Mode
from probad.modeling.latent.integrand import Structure
from probad.modeling.latent.marginal import Marginal

MOST_NODES = 100


class QuadratureMarginal(Marginal):
    """A marginal likelihood with several nodes for each latent. Raises if its blocks are large."""

    def __init__(self, density: Density, names: Collection[str], nodes: int) -> None:
        super().__init__(density, names)
        self.nodes = nodes
        self._blocks = self._small_blocks(self.integrand.structure)
        self._last_rule: tuple[Mode, GaussHermite] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.density, self.names, self.nodes)

    def _of(self, density: Density) -> Marginal:
        return QuadratureMarginal(density, self.names, self.nodes)

    def _value_at(self, mode: Mode) -> float:
        return self._rule(mode).value()

    def _gradient_at(self, mode: Mode) -> tuple[float, Array]:
        found = (rule := self._rule(mode)).gradient()
        return rule.value() + float(found.in_mode @ mode.step), found.in_theta

    def _gradient_alone(self, mode: Mode) -> Array:
        return self._rule(mode).gradient().in_theta

    def _rule(self, mode: Mode) -> GaussHermite:
        if self._last_rule is None or self._last_rule[0] is not mode:
            if self._blocks.structure is not mode.at.structure:
                self._blocks = self._small_blocks(mode.at.structure)
            self._last_rule = mode, GaussHermite(self._blocks, mode, self.nodes)
            self._blocks = self._last_rule[1].blocks
        return self._last_rule[1]

    def _small_blocks(self, structure: Structure) -> IndependentBlocks:
        pattern = structure.pattern
        require_small_blocks(pattern.largest_component, pattern.size, self.nodes)
        require_few_nodes(blocks := IndependentBlocks(self.integrand, structure), self.nodes)
        return blocks


def marginal_likelihood(density: Density, names: Collection[str], nodes: Any) -> Marginal | None:
    """Check the option `nodes`, and return the integral over some arrays, or None without any."""
    if isinstance(nodes, bool) or not isinstance(nodes, numbers.Integral):
        raise TypeError(f"nodes must be a whole number, such as 25, not {nodes!r}.")
    if not 1 <= (nodes := int(nodes)) <= MOST_NODES:
        raise ValueError(
            f"nodes must be from 1, for Laplace's method, to {MOST_NODES}, not {nodes}."
        )
    if nodes == 1:
        return Marginal(density, names) if names else None
    if set(names) - set(density.latents):
        raise ValueError(
            "nodes cannot be combined with reml. The coefficients that REML integrates out link "
            "all the latents, and quadrature needs small independent blocks."
        )
    if not names:
        raise ValueError(
            f"nodes is for integrating out latent variables, and {density.name} has none that are "
            "free. Leave it out."
        )
    return QuadratureMarginal(density, names, nodes)
