import numpy as np
import pytest
from numpy.testing import assert_allclose

from probad.optim.quadratic import Quadratic
from probad.optim.result import Evaluation


@pytest.mark.parametrize("seed", range(20))
def test_no_step_of_the_same_length_gains_more(seed):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(3, 3))
    hessian = root @ root.T if seed % 2 else root + root.T
    gradient, scale = rng.normal(size=3), rng.lognormal(size=3)
    radius = 10 ** rng.uniform(-2, 1)
    step = Quadratic(Evaluation(0.0, gradient, hessian), scale).step(radius)

    def gain(offsets):
        return -offsets @ gradient - 0.5 * np.sum(offsets @ hessian * offsets, axis=-1)

    assert_allclose(step.length, np.linalg.norm(step.offset * scale))
    assert_allclose(step.gain, gain(step.offset))
    assert step.is_newton or radius * (1 - 1e-12) <= step.length <= 1.01 * radius
    rivals = rng.normal(size=(5000, 3))
    rivals *= step.length / np.linalg.norm(rivals, axis=1, keepdims=True) / scale
    assert gain(rivals).max() <= step.gain


def test_distance_and_curvature_change_are_in_the_metric_of_the_hessian():
    hessian, gradient = np.array([[4.0, 1.0], [1.0, 9.0]]), np.array([1.0, -2.0])
    model = Quadratic(Evaluation(0.0, gradient, hessian), np.array([5.0, 0.1]))
    assert_allclose(model.distance**2, gradient @ np.linalg.solve(hessian, gradient))
    assert_allclose(model.curvature_change(1.01 * hessian), 0.01 * np.sqrt(2))
