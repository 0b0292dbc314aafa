"""The constraints' maps and Jacobians against textbook forms in JAX, and their checks."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probad as pb
from tests.marks import slow_except


@pytest.fixture(autouse=True)
def _doubles():
    with jax.enable_x64():
        yield


def stick_breaking(u):
    fractions = jax.nn.sigmoid(u - jnp.log(jnp.arange(len(u), 0, -1)))
    return jnp.append(fractions, 1.0) * jnp.append(1.0, jnp.cumprod(1 - fractions))


def unit_rows(u):
    partial = jnp.eye(4).at[np.tril_indices(4, -1)].set(jnp.tanh(u))
    left = jnp.cumprod(1 - jnp.tril(partial, -1) ** 2, axis=1)
    return (partial * jnp.sqrt(jnp.column_stack([jnp.ones(4), left[:, :-1]]))).ravel()


# The declaration, the map from coordinates to one item, and the entries that determine the rest.
CASES = {
    "simplex": (pb.simplex((2, 4)), stick_breaking, np.arange(3)),
    "ordered": (
        pb.ordered((2, 3)),
        lambda u: jnp.cumsum(jnp.append(u[0], jnp.exp(u[1:]))),
        np.arange(3),
    ),
    "positive_ordered": (
        pb.positive_ordered((2, 3)),
        lambda u: jnp.cumsum(jnp.exp(u)),
        np.arange(3),
    ),
    "cholesky_corr": (pb.cholesky_corr((2, 4, 4)), unit_rows, np.flatnonzero(np.tri(4, k=-1))),
}


def wave(before, value, after):
    flat, angle = value.ravel(), before * after
    for k in range(len(flat)):
        angle += flat[k] / (k + 1)
    return math.sin(angle)


def bound(declared, **options):
    return pb.model(before=pb.positive(), value=declared, after=pb.interval(-1, 3))(wave).bind(
        **options
    )


@pytest.mark.parametrize("name", slow_except(CASES, *CASES.keys() - {"cholesky_corr"}))
def test_values_and_derivatives_with_and_without_the_jacobian(name):
    declared, item, determining = CASES[name]

    def theta_of(u):
        items = jax.vmap(item)(u[1:-1].reshape(2, -1))
        return jnp.exp(u[:1]), items, 4 * jax.nn.sigmoid(u[-1:]) - 1

    def minimal(u):
        before, items, after = theta_of(u)
        return jnp.concatenate([before, items[:, determining].ravel(), after])

    def exact(u, weight):
        before, items, after = theta_of(u)
        angle = (before * after)[0] + items.ravel() @ (1 / np.arange(1, items.size + 1))
        # Every one of these Jacobians is triangular.
        return jnp.sin(angle) + weight * jnp.log(jnp.diag(jax.jacfwd(minimal)(u))).sum()

    @jax.jit
    def reference(u, weight):
        return *jax.value_and_grad(exact)(u, weight), jax.hessian(exact)(u, weight)

    u, v = np.random.default_rng(0).normal(size=(2, 2 + 2 * len(determining)))
    u[1] = 0.0  # where the formulas change branch, and where fits start
    for jacobian in (True, False):
        density = bound(declared, jacobian=jacobian)
        value, gradient, hessian = reference(u, float(jacobian))
        assert density.dim == len(u)
        assert_allclose([density(u), density.value_and_grad(u)[0]], value, rtol=1e-13)
        assert_allclose(density.value_and_grad(u)[1], gradient, atol=1e-13)
        assert_allclose(density.hessian(u), hessian, atol=1e-12)
        assert_allclose(density.hvp(u, v), hessian @ v, atol=1e-12)

    items, matrix = jax.jit(lambda u: (theta_of(u)[1], jax.jacfwd(minimal)(u)))(u)
    assert_allclose(bound(declared)(u) - density(u), np.linalg.slogdet(matrix)[1], rtol=1e-13)
    assert_allclose(density.constrain(u)["value"].ravel(), np.ravel(items), rtol=1e-13)
    assert_allclose(density.unconstrain(density.constrain(u)), u, atol=1e-13)


@pytest.mark.parametrize(
    ("declare", "value"),
    [
        (pb.simplex, [1e-200, 1.0, 1e-100, 1e-250]),
        (pb.positive_ordered, [1e-200, 1e-100, 1e100]),
        (pb.cholesky_corr, [[1, 0, 0], [-1, 1e-100, 0], [1e-50, 1, 1e-30]]),
    ],
)
def test_entries_near_the_boundary_keep_their_precision(declare, value):
    density = bound(declare(start=value))
    assert_allclose(density.constrain(density.unconstrain())["value"], value, rtol=1e-12)


@pytest.mark.parametrize(
    ("declared", "dim", "start"),
    [
        (pb.simplex(4), 3, [0.25] * 4),
        (pb.simplex(1), 0, [1]),
        (pb.simplex((2, 2), start=[0.25, 0.75]), 2, [[0.25, 0.75]] * 2),
        (pb.simplex((0, 3)), 0, np.empty((0, 3))),
        (pb.ordered("K"), 3, [-1, 0, 1]),
        (pb.positive_ordered(shape="K"), 3, [1, 2, 3]),
        (pb.cholesky_corr("K"), 3, np.eye(3)),
        (pb.cholesky_corr(1), 0, [[1]]),
    ],
)
def test_sizes_and_starts(declared, dim, start):
    density = bound(declared, data={"K": 3} if "K" in declared.shape else None)
    assert density.dim == 2 + dim
    assert_allclose(density.constrain(density.unconstrain())["value"], start, atol=1e-15)


@pytest.mark.parametrize(
    ("declared", "options", "message"),
    [
        (pb.simplex(3), {"start": [0.33] * 3}, "start of value must sum to 1, but its sum is 0.99"),
        (pb.simplex(2), {"start": [1, 0]}, r"must be positive, but entry \[1\] is 0"),
        (pb.simplex(2), {"fixed": [2, -1]}, "fixed value of value must not be negative"),
        (pb.simplex((2, 2)), {"start": [[0.5, 0.5], [0.5, 1]]}, r"rows .* sum \[1\] is 1.5"),
        (pb.simplex(3), {"start": [0.5, 0.5]}, r"the parameter has shape \(3,\)"),
        (pb.simplex(3), {"bounds": (0.1, 1)}, "declared simplex, so it takes no bounds"),
        (pb.simplex(0), {}, "at least one entry"),
        (pb.ordered(start=1.0), {}, "needs a last axis"),
        (pb.ordered(3), {"start": 0}, r"strictly increasing, but entry \[1\]"),
        (pb.ordered(2), {"fixed": [1, 0]}, "never decrease"),
        (pb.positive_ordered(2, start=[0, 1]), {}, r"positive and strictly .* entry \[0\]"),
        (pb.cholesky_corr((2, 3)), {}, r"must be K, \(K, K\)"),
        (pb.cholesky_corr(2), {"start": [[1, 0.5], [0.5, 1]]}, r"lower triangular.*\[0,1\]"),
        (pb.cholesky_corr(2), {"start": [[1, 0], [0, 2]]}, r"length of row \[1\] is 2"),
        (pb.cholesky_corr(2), {"start": [[1, 0], [0, -1]]}, "positive diagonal"),
    ],
)
def test_values_that_violate_a_constraint(declared, options, message):
    with pytest.raises(ValueError, match=message):
        bound(declared, **{option: {"value": given} for option, given in options.items()})


def test_a_fixed_value_may_lie_on_the_boundary():
    density = bound(pb.simplex(3), fixed={"value": [0, 1, 0]})
    assert density.dim == 2
    assert_array_equal(density.constrain([0, 0])["value"], [0, 1, 0])


def test_a_constraint_needs_a_size():
    with pytest.raises(TypeError, match="simplex needs a shape"):
        pb.simplex()
