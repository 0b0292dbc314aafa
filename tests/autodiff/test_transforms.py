"""The values and shapes of the transforms, against JAX on the same source."""

import collections
import functools
import math
import pickle
import types

import jax
import jax.numpy as jnp
import numba
import numpy as np
import pandas as pd
import pytest

import probad as pb

jax.config.update("jax_enable_x64", True)

V = np.array([0.3, -1.2, 0.8, 1.9, 0.5])
M = np.arange(6.0).reshape(2, 3) / 4


def in_jax(function):
    return types.FunctionType(
        function.__code__, {"np": jnp, "math": jnp}, None, function.__defaults__
    )


def assert_same_tree(computed, expected):
    assert jax.tree.structure(computed) == jax.tree.structure(expected)
    for got, wanted in zip(jax.tree.leaves(computed), jax.tree.leaves(expected), strict=True):
        assert np.shape(got) == wanted.shape
        assert isinstance(got, np.ndarray if wanted.ndim else float)
        np.testing.assert_allclose(got, wanted, rtol=1e-12, atol=1e-13)


def of_scalars(x, y=0.7):
    return math.sin(x * y) * math.exp(y) / (1 + x * x)


def scalar_valued(v, m, s):
    return math.sin(v[0] * m[1, 2]) * s + v[4] ** 3 * m[0, 1] / s + v[1] * v[2] * v[3]


def tree_valued(v, m, s):
    return np.sin(m * v[4]) * s, (v[0] * v[1] * s, s * s)


def of_a_tuple(pair, x):
    return pair[0] ** 2 * pair[1][2] * x


@pytest.mark.parametrize(
    ("name", "function", "argnums", "args"),
    [
        ("grad", of_scalars, 0, (1.3,)),
        ("grad", of_scalars, (1, 0), (1.3, 0.4)),
        ("grad", scalar_valued, (0, 1, 2), (V, M, 1.5)),
        ("grad", of_a_tuple, 0, ((1.5, V), 2.0)),
        ("value_and_grad", scalar_valued, 1, (V, M, 1.5)),
        ("jacfwd", tree_valued, (0, 2), (V, M, 1.5)),
        ("jacrev", tree_valued, (0, 1, 2), (V, M, 1.5)),
        ("jacobian", tree_valued, 0, (V, M, 1.5)),
        ("jacobian", tree_valued, 0, (np.tile(V, 9), M, 1.5)),
        ("jacobian", tree_valued, -1, (V, M, 1.5)),
        ("hessian", of_scalars, (0, 1), (1.3, 0.4)),
        ("hessian", scalar_valued, (0, 1, 2), (V, M, 1.5)),
        pytest.param("hessian", tree_valued, 0, (V, M, 1.5), marks=pytest.mark.slow),
    ],
)
def test_against_jax(name, function, argnums, args):
    expected = getattr(jax, name)(in_jax(function), argnums)(*args)
    assert_same_tree(getattr(pb, name)(function, argnums)(*args), expected)


def test_products():
    primals, tangents = (V, M, 1.5), (V[::-1], M + 1, -0.5)
    expected = jax.jvp(in_jax(tree_valued), primals, tangents)
    assert_same_tree(pb.jvp(tree_valued, primals, tangents), expected)

    value, pullback = pb.vjp(tree_valued, *primals)
    assert_same_tree(value, expected[0])
    wanted = jax.vjp(in_jax(tree_valued), *primals)[1](expected[1])
    assert_same_tree(pullback(jax.tree.map(np.asarray, expected[1])), wanted)

    function = in_jax(scalar_valued)
    wanted = function(*primals), jax.jvp(jax.grad(function, (0, 1, 2)), primals, tangents)[1]
    assert_same_tree(pb.hvp(scalar_valued, primals, tangents), wanted)
    only_first = pb.hvp(scalar_valued, primals, (V, None, None))[1]
    assert_same_tree(only_first, jax.hessian(function)(*primals) @ V)


def test_pullback_keeps_its_own_point():
    point = np.array([1.0, 2.0])
    pullback = pb.vjp(lambda v: v[0] * v[1], point)[1]
    point[:] = 0
    assert pullback(1)[0].tolist() == [2, 1]


@pytest.mark.parametrize("names", ["grad grad grad", "grad grad grad grad", "jacrev jacrev jacrev"])
def test_nested_on_scalars(names):
    ours, theirs = of_scalars, in_jax(of_scalars)
    for name in names.split():
        ours, theirs = getattr(pb, name)(ours), getattr(jax, name)(theirs)
    assert_same_tree(ours(1.3), theirs(1.3))


def test_third_order_on_arrays():
    expected = jax.jacfwd(jax.hessian(in_jax(scalar_valued)))(V, M, 1.5)
    assert_same_tree(pb.jacfwd(pb.hessian(scalar_valued))(V, M, 1.5), expected)


def test_transforms_inside_a_function():
    def make(library, function):
        slope = library.grad(function)

        def penalty(v, m, s):
            inner = library.grad(function, 2)(v, m, s * v[0])
            return slope(v, m, s)[4] * inner + library.jvp(function, (v, m, s), (v, m, s))[1]

        return library.grad(penalty)

    expected = make(jax, in_jax(scalar_valued))(V, M, 1.5)
    assert_same_tree(make(pb, scalar_valued)(V, M, 1.5), expected)


def test_inner_derivative_does_not_confuse_its_variable_with_the_outer():
    inner = pb.grad(lambda y, x: x + y)
    assert pb.grad(lambda x: x * inner(x, x))(3.0) == 1


def test_derivative_past_a_rule_raises():
    assert math.isfinite(pb.grad(pb.special.polygamma, 1)(2, 1.5))
    with pytest.raises(pb.CompileError, match="polygamma in its argument n"):
        pb.grad(pb.special.polygamma)(2, 1.5)


def weighted(v, w, k):
    return v[0] * v[k] * w[1]


@pytest.mark.parametrize(
    "convert",
    [
        list,
        pd.Series,
        np.array,
        lambda v: np.array(v, np.float32),
        lambda v: np.array(v, ">f8"),
        lambda v: np.repeat(v, 2)[::2],
        lambda v: np.broadcast_to(np.array(v, float), (3,)),
    ],
)
def test_integers_and_other_containers_count_as_floats(convert):
    gradient = pb.grad(weighted)(convert([1, 2, 3]), convert([4, 5, 6]), np.int32(2))
    assert gradient.dtype == np.float64
    assert gradient.tolist() == [15, 0, 5]


def test_names_keywords_and_defaults():
    assert pb.grad(of_scalars, "y")(2) == pb.grad(of_scalars, 1)(y=0.7, x=2.0)


def test_named_tuple():
    Point = collections.namedtuple("Point", "x y")
    gradient = pb.grad(lambda p: p.x**2 * p.y)(Point(3, 2))
    assert (gradient.x, gradient.y) == (12, 9)


def test_sizes_may_change_between_calls():
    gradient = pb.value_and_grad(lambda v: (v * v).sum() + 1)
    for size in (3, 2000, 0, 3):
        value, slopes = gradient(np.ones(size))
        assert (value, slopes.tolist()) == (size + 1, [2] * size)


def test_nan_value_has_a_nan_gradient():
    assert math.isnan(pb.grad(pb.distributions.norm.logpdf, "loc")(1.0, 0.0, -1.0))


def test_jitted_and_library_functions_and_models():
    assert pb.grad(numba.njit(of_scalars))(1.3) == pb.grad(of_scalars)(1.3)
    assert pb.grad(math.sin)(0) == 1
    model = pb.likelihood(y=pb.real())(of_scalars)
    assert pb.grad(model, "y")(1.3, 0.7) == pb.grad(of_scalars, 1)(1.3, 0.7)


def test_pickles():
    function = pb.grad(of_scalars)
    assert function(1.3) == pickle.loads(pickle.dumps(function))(1.3)


def test_changed_closure_is_seen():
    scale = 2.0
    gradient = pb.grad(lambda x: scale * x)
    assert gradient(1.0) == 2
    scale = 3.0
    assert gradient(1.0) == 3


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: pb.grad(tree_valued)(V, M, 1.0), pb.CompileError, "needs one number"),
        (lambda: pb.grad(of_scalars, "z"), ValueError, "'z'"),
        (lambda: pb.grad(of_scalars, 2), TypeError, "2 arguments"),
        (lambda: pb.grad(of_scalars, (0, "x")), ValueError, "different"),
        (lambda: pb.grad(of_scalars)(), TypeError, "missing"),
        (lambda: pb.grad(of_scalars)(1, 2, 3), TypeError, "takes 2 arguments"),
        (lambda: pb.grad(of_scalars)(1j), TypeError, "x is complex"),
        (lambda: pb.grad(of_scalars)(1, {1.0}), TypeError, "y must be a number.*set"),
        (lambda: pb.grad(lambda x: x * 1j)(1), pb.CompileError, "complex128"),
        (lambda: pb.grad(3), TypeError, "Only a function"),
        (lambda: pb.grad(functools.partial(of_scalars, y=1))(1), pb.CompileError, "partial"),
        (lambda: pb.jvp(np.sum, V, V), TypeError, "tuples"),
        (lambda: pb.jvp(np.sum, (V,), (V[1:],)), ValueError, r"shape \(5,\), not \(4,\)"),
        (lambda: pb.vjp(of_scalars, 1)[1](V), ValueError, "cotangent must have shape"),
    ],
)
def test_bad_input(call, kind, words):
    with pytest.raises(kind, match=words):
        call()


def test_wrong_tangent_shape_is_caught_on_later_calls_too():
    pb.jvp(np.sum, (V,), (V,))
    with pytest.raises(ValueError, match="shape"):
        pb.jvp(np.sum, (V,), (np.ones(4),))
