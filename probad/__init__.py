"""Fits and posteriors with exact derivatives, for log-densities written in plain Python."""

from probad import _platform, distributions, interop, special  # noqa: F401 - it may raise
from probad.autodiff.custom_rules import custom_jvp, stop_gradient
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
from probad.autodiff.vectorized import vectorize
from probad.data.censored import Censored
from probad.data.containers import ragged, raw, shared
from probad.errors import CompileError, DataError, ProbadError, ProbadWarning
from probad.inference.comparison.likelihood_ratio import lr_test
from probad.inference.comparison.table import compare
from probad.inference.io.loading import load
from probad.inference.laplace.laplace import laplace
from probad.inference.laplace.result import LaplaceResult
from probad.inference.mle.fit_result import FitResult
from probad.inference.mle.fitting import fit
from probad.inference.sampling.posterior import Posterior
from probad.inference.sampling.sample import sample
from probad.modeling.latent.declaration import latent
from probad.modeling.model import LogDensity, Model, likelihood, model
from probad.modeling.parameters import (
    cholesky_corr,
    interval,
    ordered,
    positive,
    positive_ordered,
    real,
    simplex,
)
from probad.modeling.regression.model import regression
from probad.solvers import fsolve, odeint, quad, root

__all__ = [
    "Censored",
    "CompileError",
    "DataError",
    "FitResult",
    "LaplaceResult",
    "LogDensity",
    "Model",
    "Posterior",
    "ProbadError",
    "ProbadWarning",
    "cholesky_corr",
    "compare",
    "custom_jvp",
    "distributions",
    "fit",
    "fsolve",
    "grad",
    "hessian",
    "hvp",
    "interop",
    "interval",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jvp",
    "laplace",
    "latent",
    "likelihood",
    "load",
    "lr_test",
    "model",
    "odeint",
    "ordered",
    "positive",
    "positive_ordered",
    "quad",
    "ragged",
    "raw",
    "real",
    "regression",
    "root",
    "sample",
    "shared",
    "simplex",
    "special",
    "stop_gradient",
    "value_and_grad",
    "vectorize",
    "vjp",
]
