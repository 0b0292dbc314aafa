"""Rows that the tests share, with their data."""

import math

import numpy as np

import probad as pb
from probad import distributions as d
from probad.backends.cuda.arrays import DeviceArray
from probad.backends.cuda.driver import current_gpu


@pb.likelihood(shape=pb.positive(), scale=pb.positive())
def weibull(x, shape, scale):
    z = x / scale
    return math.log(shape / scale) + (shape - 1) * math.log(z) - z**shape


@pb.likelihood(beta=pb.real(shape="X.1"), effect=pb.real(shape=5), sigma=pb.positive())
def grouped(y, X, group, beta, effect, sigma):
    return d.norm.logpdf(y, X @ beta + effect[group], sigma)


def with_temporaries(x, knots, heights):
    bumps = np.exp(-((x - knots) ** 2) * heights**2)
    return math.log(1.0 + (bumps * np.cumsum(heights)).sum() ** 2)


def lifetimes(n=3000):
    return 2 * np.random.default_rng(0).weibull(1.5, n)


def grouped_data(n=3000):
    rng = np.random.default_rng(1)
    X, group = rng.normal(size=(n, 3)), rng.integers(5, size=n).astype(np.int8)
    return {"y": X @ [1, -2, 0.5] + group + rng.normal(size=n), "X": X, "group": group}


class Foreign:
    """An array on the GPU that belongs to some other library. Nothing can copy it to the host."""

    def __init__(self, values, view=lambda array: array, **changes):
        values = np.asarray(values)
        self.whole, part = DeviceArray._copy_of(current_gpu(), values), view(values)
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": part.shape,
            "strides": None if part.flags.c_contiguous else part.strides,
            "typestr": part.dtype.str,
            "data": (self.whole._address + part.ctypes.data - values.ctypes.data, True),
            "stream": None,
        } | changes
