import functools

import numpy as np
import pytest

import probad as pb
from probad.interop import to_tensorflow
from tests.interop import cases
from tests.interop.cases import ORDER

tf = pytest.importorskip("tensorflow")

walk, power, damped = map(to_tensorflow, (cases.walk, cases.power, cases.damped))
native_walk = functools.partial(cases.native_walk, tf.where, tf.exp, tf.stack)
native_density = functools.partial(cases.native_density, tf.exp)
assert_same = functools.partial(np.testing.assert_allclose, rtol=1e-12, strict=True)
tensor = functools.partial(tf.constant, dtype=tf.float64)
X, U = tensor(cases.X), tensor(cases.U)


def eager(f):
    return f


def graph(f):
    return tf.function(f, autograph=False)


def pairs():
    """Each kind of operation, beside the same in TensorFlow's own, and a point."""
    yield (
        lambda x: walk(x, (x[0], tf.constant(ORDER, tf.int32))).path,
        lambda x: native_walk(x, x[0]).path,
        X,
    )
    yield lambda x: damped(x, x[:2, None], 4), lambda x: tf.exp(-x[:2, None] * x) * x**4, X
    yield to_tensorflow(cases.density()), native_density, U


def reverse(f):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.reduce_sum(tf.sin(f(x)))
        return tape.gradient(y, x)

    return gradient


def forward(f):
    def tangent(x):
        with tf.autodiff.ForwardAccumulator(x, x + 1) as accumulator:
            y = f(x)
        return accumulator.jvp(y)

    return tangent


@pytest.mark.parametrize("mode", [eager, graph])
def test_the_gradient_checker_passes(mode):
    for ours, _, x in pairs():
        for f in ours, reverse(ours):
            (found,), (differences,) = tf.test.compute_gradient(mode(f), [x], delta=1e-6)
            np.testing.assert_allclose(found, differences, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    "transform",
    [
        forward,
        lambda f: reverse(reverse(f)),
        lambda f: forward(reverse(f)),
        lambda f: reverse(forward(f)),
        lambda f: graph(reverse(reverse(f))),
        lambda f: reverse(reverse(graph(f))),
        lambda f: reverse(graph(reverse(f))),
    ],
)
def test_derivatives_in_each_mix_of_modes(transform):
    for ours, native, x in pairs():
        assert_same(transform(ours)(x), transform(native)(x))


def test_a_hessian_by_jacobian():
    def hessian(f, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            gradient = reverse(f)(x)
        return tape.jacobian(gradient, x)

    for ours, native, x in pairs():
        assert_same(hessian(ours, x), hessian(native, x))


@pytest.mark.parametrize("outer", [reverse, forward, lambda f: graph(reverse(f))])
def test_a_third_derivative_raises(outer):
    for ours, _, x in pairs():
        with pytest.raises(pb.ProbadError, match="third derivative"):
            outer(reverse(reverse(ours)))(x)


def test_where_tensorflow_drops_a_custom_gradient_it_raises():
    def mapped(f):
        return lambda x: tf.vectorized_map(f, x)

    def jacobian(f):
        def found(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = f(x)
            return tape.jacobian(y, x)

        return found

    assert_same(mapped(reverse(power))(X), reverse(lambda x: x**4)(X))
    lost = (reverse(mapped(power)), X), (graph(forward(power)), X[0])
    for f, x in *lost, (jacobian(jacobian(power)), X[0]):
        with pytest.raises(Exception, match="loses the derivative"):  # of several classes
            f(x)


def test_a_loop_in_a_graph_of_unknown_length():
    def looped(f):
        def twice(x):
            return tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, f(x)), (0, x))[1]

        return tf.function(reverse(twice), [tf.TensorSpec([None], tf.float64)], autograph=False)

    ours, native = looped(lambda x: damped(x, 0.3, 4)), looped(lambda x: tf.exp(-0.3 * x) * x**4)
    for x in X, U:
        assert_same(ours(x), native(x))


@pytest.mark.parametrize("mode", [eager, tf.function])
def test_variables_in_float32(mode):
    for x in tf.Variable(2.0), tf.keras.Variable(2.0):
        with tf.GradientTape() as tape:
            y = mode(lambda x=x: power(x) + x)()
        assert_same([y, tape.gradient(y, x)], np.float32([18, 33]))


def test_subnormal_numbers_survive_in_a_graph():
    found = graph(lambda x: damped(x, 1.0, 4))(tensor(720.0))
    assert_same(found, np.exp(4 * np.log(720) - 720), rtol=1e-9)


def test_errors_reach_the_caller():
    with pytest.raises(ValueError, match="x is too large"):
        power(tensor(101.0))
    with pytest.raises(tf.errors.OpError, match="ValueError: x is too large"):
        graph(power)(tensor(101.0))
    with pytest.raises(TypeError, match="Argument x is a sequence of tensors"):
        damped([X[0], X[1]], 1.0, 2)
    with pytest.raises(TypeError, match="not complex128"):
        power(tf.constant(1j))
