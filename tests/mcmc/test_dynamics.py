"""The integrator and the metric, on a Gaussian that Python evaluates."""

import ctypes

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from probad.engine.runtime.precompiled import precompiled
from probad.mcmc.adaptation.mass_matrix import estimate
from probad.mcmc.chain import Chain, Settings
from probad.mcmc.kernels import integrator
from probad.mcmc.kernels.metric import Metric
from probad.mcmc.kernels.simd import padded
from probad.mcmc.kernels.system import FORCE, GRADIENT, MOMENTUM, POSITION

DOUBLES = ctypes.POINTER(ctypes.c_double)
SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int64, DOUBLES, DOUBLES, ctypes.c_double)
SCALES = np.array([1e-3, 1.0, 30.0, 1e4, 2.0])
CORRELATION = 0.95 ** np.abs(np.subtract.outer(range(5), range(5)))


class Gaussian:
    def __init__(self, correlation):
        self.cov_factor = SCALES[:, None] * np.linalg.cholesky(correlation)
        self.precision = np.linalg.inv(correlation) / np.outer(SCALES, SCALES)
        self._callback = SIGNATURE(self._evaluate)
        self.function = ctypes.cast(self._callback, ctypes.c_void_p).value
        self.context, self.halt = 0, np.zeros(1, np.int64)

    def _evaluate(self, _context, x, gradient, _floor):
        position = np.array(x[:5])
        derivatives = -self.precision @ position
        ctypes.memmove(gradient, derivatives.ctypes.data, derivatives.nbytes)
        return 0.5 * position @ derivatives

    def variances_under(self, metric):
        whitened = np.linalg.solve(matrix(metric), self.cov_factor)
        return np.linalg.eigvalsh(whitened @ whitened.T)


def matrix(metric):
    scale, eigenvectors, eigenvalues = metric
    return scale[:, None] * (np.eye(len(scale)) + eigenvectors.T * eigenvalues @ eigenvectors)


leapfrog = numba.njit(integrator.leapfrog)


def trajectory(step, count):
    """Return a start, and a function that integrates a point and returns its final energy."""
    target, random = Gaussian(CORRELATION), np.random.default_rng(0)
    eigenvectors = np.linalg.qr(random.normal(size=(5, 2)))[0].T.copy()
    metric = Metric(SCALES, eigenvectors, np.array([0.5, -0.3]))
    point = np.zeros((4, 5))
    point[POSITION], point[MOMENTUM] = (
        target.cov_factor @ random.normal(size=5),
        random.normal(size=5),
    )
    point[GRADIENT] = -target.precision @ point[POSITION]
    point[FORCE] = matrix(metric).T @ point[GRADIENT]

    def run(point):
        system, moving = metric.system(target), padded(point)
        energies = [leapfrog(system, moving, step, 0.0)[1] for _ in range(count)]
        point[:] = moving[:, :5]
        return energies[-1]

    return point, run


def test_the_integrator_is_reversible():
    start, run = trajectory(0.05, 40)
    point = start.copy()
    run(point)
    assert np.abs((point - start)[POSITION] / SCALES).max() > 0.5
    point[MOMENTUM] *= -1
    run(point)
    assert_allclose(point[POSITION], start[POSITION], rtol=1e-11)
    assert_allclose(point[MOMENTUM], -start[MOMENTUM], rtol=1e-11)


def test_the_error_in_the_energy_is_of_second_order():
    errors = []
    for count in (100, 200):
        point, run = trajectory(1 / count, count)
        first = 0.5 * (point[MOMENTUM] @ point[MOMENTUM] - point[POSITION] @ point[GRADIENT])
        errors.append(run(point) - first)
    assert errors[0] / errors[1] == pytest.approx(4, rel=0.02)


def test_any_draws_that_span_a_gaussian_give_its_metric():
    target = Gaussian(CORRELATION)
    positions = SCALES * np.random.default_rng(0).exponential(size=(12, 5))  # not from the target
    metric = estimate("dense", positions, -positions @ target.precision, Metric.diagonal(SCALES), 0)
    assert_allclose(target.variances_under(metric), 1, rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "correlation", "rank", "max_ratio"),
    [
        ("diag", np.eye(5), 0, 1 + 1e-6),
        ("auto", np.eye(5), 0, 1 + 1e-6),
        ("dense", CORRELATION, 5, 1 + 1e-6),
        ("low_rank", CORRELATION, None, 2),  # it leaves a factor of up to 2 alone
        ("auto", CORRELATION, None, 2),
    ],
)
def test_the_warm_up_whitens_a_gaussian(kind, correlation, rank, max_ratio):
    target, settings = Gaussian(correlation), Settings(400, "nuts", kind, 0.8, 10)
    start, random = np.ones(5), np.random.default_rng(1)
    gradient = -target.precision @ start
    chain = Chain(target, start, gradient, np.empty((0, 5)), settings, random, precompiled)
    while chain.done < settings.warmup:
        chain.advance()
    assert np.abs(np.log(target.variances_under(chain.metric))).max() < np.log(max_ratio)
    assert rank in (None, len(chain.metric.eigenvalues))


def test_the_modified_leapfrog_conserves_a_gaussians_energy_at_any_step():
    target, random = Gaussian(np.eye(5)), np.random.default_rng(0)
    x, momentum = random.normal(size=(2, 5))
    point = padded(np.array([SCALES * x, -x / SCALES, momentum, -x]))
    system = Metric.diagonal(SCALES).system(target, curvature=1.0)
    energies = [leapfrog(system, point, step, 0.0)[1] for step in (0.3, 1.5, -4.0)]
    assert_allclose(energies, 0.5 * (x @ x + momentum @ momentum), rtol=1e-13)
