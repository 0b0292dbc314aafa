"""Standard errors at a maximum that lies on a kink."""

from dataclasses import replace

import numpy as np

from probad.inference.diagnosis.diagnose import Fault, Verdict
from probad.inference.search.covariance import covariance_root
from probad.modeling.transforms.parameterization import Chart


def with_expected_curvature(chart: Chart, verdict: Verdict) -> Verdict:
    """A family's kink holds curvature that the Hessian misses, and the scores' variance has it."""
    top, density = verdict.ascent, chart.density
    parameters = density.family_parameters
    is_kinked = np.isin(density.layout.entry_names(), [p.name for p in parameters if p.has_kink])
    if density.has_prior or (verdict.faults[Fault.KINK] & ~is_kinked).any():
        return verdict
    tangents = chart.tangents(top.x, np.eye(top.x.size))
    expected = -tangents.T @ density.score_products(chart.theta(top.x)) @ tangents
    replaced = np.abs(tangents[is_kinked]).sum(axis=0) > 0
    root, _ = covariance_root(np.where(replaced[:, None] | replaced, expected, top.hessian))
    return verdict if root is None else Verdict(replace(top, root=root))
