"""The Voigt family: the convolution of norm(loc, sigma) and cauchy(0, gamma)."""

import math

import numpy as np

from probad.distributions._cauchy import start as cauchy_start
from probad.distributions._core import (
    FamilyParameter,
    Floats,
    Params,
    Sample,
    Shape,
    general_continuous,
)
from probad.distributions._core.parameters import HEAVY_TAILED_LOC
from probad.distributions._voigt_tail import voigt_sf
from probad.special._core import jitable
from probad.special._elementary import log, log1p
from probad.special._faddeeva import voigt_real
from probad.special._voigt import profile_unit


def logpdf(x: float, sigma: float, gamma: float, loc: float) -> float:
    unit = profile_unit(x - loc, sigma, gamma)
    return log(voigt_real(0.0, (x - loc) / unit, sigma / unit, gamma / unit)) - log(unit)


@jitable
def _logsf(y: float, sigma: float, gamma: float) -> float:
    unit = profile_unit(y, sigma, gamma)
    outward = voigt_sf((-y if y < 0.0 else y) / unit, sigma / unit, gamma / unit)
    return log1p(-outward) if y < 0.0 else log(outward)


def draw(
    rng: np.random.Generator, shape: Shape, sigma: Floats, gamma: Floats, loc: Floats
) -> Floats:
    return loc + sigma * rng.standard_normal(shape) + gamma * rng.standard_cauchy(shape)


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Return the median, and widths that give about the data's median distance from it."""
    found = cauchy_start(sample, fixed)
    return {"sigma": 0.9 * found["scale"], "gamma": 0.45 * found["scale"], "loc": found["loc"]}


voigt = general_continuous(
    "voigt",
    FamilyParameter("sigma", lower=0.0),
    FamilyParameter("gamma", lower=0.0),
    HEAVY_TAILED_LOC,
    log_density=logpdf,
    logcdf=lambda x, sigma, gamma, loc: _logsf(loc - x, sigma, gamma),
    logsf=lambda x, sigma, gamma, loc: _logsf(x - loc, sigma, gamma),
    moments=lambda sigma, gamma, loc: (math.nan, math.nan),
    start=start,
    draw=draw,
)
