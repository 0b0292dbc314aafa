"""What a result's likelihood was integrated over, and by which method."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from probad.data.names import listing
from probad.inference.io.records import Record, decode_axes, encode_axes, typed
from probad.inference.marginal.latent_tables import COLUMNS, LatentTables
from probad.inference.optimum import Optimum
from probad.modeling.latent.marginal import Marginal

_NO_TABLES = LatentTables({}, np.zeros((0, len(COLUMNS))))
_FIRST_VERSION = 2  # of the file format. An earlier reader would take it for a plain likelihood.


@dataclass(frozen=True, eq=False)
class Integration:
    """By default nothing was integrated out.

    Attributes:
        restricted: The parameters that REML integrated out.
        nodes: The number of nodes of the quadrature, which is 1 for Laplace's method.
    """

    tables: LatentTables = field(default_factory=lambda: _NO_TABLES)
    restricted: tuple[str, ...] = ()
    nodes: int = 1

    @classmethod
    def of(cls, optimum: Optimum, marginal: Marginal) -> Self:
        density = marginal.density
        own = (density.layout.parameters[name] for name in density.latents)
        axes = {p.name: (p.value.shape, p.labels) for p in own}
        tables = LatentTables(axes, (optimum, density)) if axes else _NO_TABLES
        restricted = tuple(name for name in marginal.names if name not in axes)
        return cls(tables, restricted, marginal.nodes)

    def notes(self) -> list[str]:
        """Return the line of a printed result, if there is anything to say."""
        method = f"quadrature with {self.nodes} nodes" if self.nodes > 1 else "Laplace's method"
        parts = [self.tables.sizes()] if self.tables else []
        parts += [f"for REML {listing(self.restricted)}"] if self.restricted else []
        return [f"integrated out by {method}: {', and '.join(parts)}"] if parts else []

    def saved_fields(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the scalars and the arrays to save."""
        if not (self.tables or self.restricted):
            return {}, {}
        latents = [{"name": name, **encode_axes(*own)} for name, own in self.tables.axes.items()]
        scalars = {"latents": latents, "reml": self.restricted, "nodes": self.nodes}
        return {"version": _FIRST_VERSION, **scalars}, {"latents": self.tables.stacked()}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        if "latents" not in (header := record.header):
            return cls()
        latents, restricted = typed(header, "latents", list), typed(header, "reml", list)
        axes = {typed(each, "name", str): decode_axes(each) for each in latents}
        if not record.model.layout.positions.keys() >= set(restricted):
            raise ValueError("what REML integrated out is not among the parameters")
        count = sum(math.prod(shape) for shape, _ in axes.values())
        tables = LatentTables(axes, record.array("latents", count, len(COLUMNS)))
        return cls(tables, tuple(restricted), typed(header, "nodes", int))
