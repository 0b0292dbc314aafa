"""Maximum likelihood with exact derivatives, for log-densities written in plain Python."""

from probad import distributions, special
from probad.autodiff.transforms import (
    grad,
    hessian,
    hvp,
    jacfwd,
    jacobian,
    jacrev,
    jvp,
    value_and_grad,
    vjp,
)
from probad.errors import CompileError, DataError, ProbadError, ProbadWarning
from probad.inference.fit_result import FitResult
from probad.inference.fitting import fit
from probad.modeling.data import shared
from probad.modeling.model import Model, likelihood
from probad.modeling.parameters import interval, positive, real

__all__ = [
    "CompileError",
    "DataError",
    "FitResult",
    "Model",
    "ProbadError",
    "ProbadWarning",
    "distributions",
    "fit",
    "grad",
    "hessian",
    "hvp",
    "interval",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jvp",
    "likelihood",
    "positive",
    "real",
    "shared",
    "special",
    "value_and_grad",
    "vjp",
]
