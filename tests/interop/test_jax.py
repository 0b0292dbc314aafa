import functools
import itertools

import jax
import jax.numpy as jnp
import numba
import numpy as np
import numpyro
import pytest
from jax.test_util import check_grads
from scipy import special

import probad as pb
from probad.interop import to_jax
from tests.interop import cases
from tests.interop.cases import ORDER, U, X
from tests.manual import pages

walk, power, damped = map(to_jax, (cases.walk, cases.power, cases.damped))
native_walk = functools.partial(cases.native_walk, jnp.where, jnp.exp, jnp.stack)
native_density = functools.partial(cases.native_density, jnp.exp)
XS = np.stack([X, X + 0.2])


@pytest.fixture(autouse=True)
def _in_float64():
    with jax.enable_x64():
        yield


def our_walk(x, rate):
    return walk(x, (rate, ORDER))


def assert_same(found, expected, rtol=1e-12):
    def compare(a, b):
        np.testing.assert_allclose(a, b, rtol=rtol, atol=0, strict=True)

    jax.tree.map(compare, found, expected)


def assert_agrees(transform, ours, native, *args):
    assert_same(jax.jit(transform(ours))(*args), jax.jit(transform(native))(*args))


def test_the_gradient_checker_passes_eagerly_under_jit_and_under_vmap():
    check_grads(our_walk, (X, 0.3), order=1)
    check_grads(jax.jit(our_walk), (X, 0.3), order=1)
    check_grads(jax.jit(jax.vmap(our_walk, (0, None))), (XS, 0.3), order=2)


def test_second_derivatives_in_every_mix_of_modes():
    def hessian(f, outer, inner):  # of a square, so that the cotangents vary too
        return jax.jit(outer(inner(lambda *args: f(*args).path ** 2, (0, 1)), (0, 1)))(X, 0.3)

    expected = hessian(native_walk, jax.jacfwd, jax.jacfwd)
    for outer, inner in itertools.product([jax.jacfwd, jax.jacrev], repeat=2):
        assert_same(hessian(our_walk, outer, inner), expected)
    assert_agrees(
        lambda f: jax.jacrev(jax.grad(lambda *a: f(*a).total, 1), 0), our_walk, native_walk, X, 0.3
    )


def test_an_argument_that_vmap_shares_gets_the_sum_or_each_part():
    def summed(f):
        nested = jax.vmap(jax.vmap(f, (1, None)), (None, 0))
        return jax.grad(lambda *args: jnp.sin(nested(*args).total).sum(), (0, 1))

    def apart(f):
        return jax.vmap(jax.grad(lambda *args: f(*args).total, (0, 1)), (0, None))

    assert_agrees(summed, our_walk, native_walk, XS.T, np.array([0.3, 0.1, 0.2]))
    assert_agrees(apart, our_walk, native_walk, XS, 0.3)
    assert jax.vmap(our_walk, (0, None))(XS[:0], 0.3).path.shape == (0, 4)


def test_traced_integers_keywords_and_scan():
    def last(x, rate, order):
        def body(carry, _):
            return walk(setting=(rate, order), x=carry, steps=4).path[:3] / 10, None

        return jax.lax.scan(body, x, length=2)[0].sum()

    def native(x, rate):
        return (native_walk(native_walk(x, rate).path[:3] / 10, rate).path[:3] / 10).sum()

    found = jax.jit(jax.grad(last, (0, 1)))(X, 0.3, ORDER.astype(np.int32))
    assert_same(found, jax.jit(jax.grad(native, (0, 1)))(X, 0.3))


def test_float32_is_computed_in_float64_and_rounded_once():
    @pb.vectorize
    def gap(x, y):
        return (x + 1e10) - y

    with jax.enable_x64(False):  # the NumPy argument must not be rounded on its way
        found = jax.jit(lambda x: to_jax(gap)(x, np.array([1e10 + 1])))(3.0)
        assert_same(found, np.float32([2]), rtol=0)
        assert_same(jax.jit(jax.value_and_grad(power))(1.5), (np.float32(5.0625), np.float32(13.5)))
    assert jax.grad(power)(jnp.float32(1.5)).dtype == jnp.float32
    assert jax.jit(power)(jnp.bfloat16(2)) == power(jnp.bfloat16(2)) == 16


def test_subnormal_numbers_survive_and_so_does_float64_on_another_thread():
    x = np.full(100_000, 720.0)  # enough work for XLA to leave the calling thread
    found = jax.jit(lambda x: damped(jnp.sqrt(x * x), 1.0, 4))(x)
    assert_same(np.asarray(found)[0], np.exp(4 * np.log(720) - 720), rtol=1e-9)


def test_a_vectorize_function_broadcasts():
    def native(x, rate, k):
        return jnp.exp(-rate * x) * x**k

    def hessian(f):
        return jax.hessian(lambda x, rate: jnp.sin(f(x, rate, 4)).sum(), (0, 1))

    def mapped(f):
        return jax.vmap(jax.jacfwd(jax.jacfwd(lambda x, rate: f(x, rate, 4), (0, 1)), 1), (None, 0))

    def shared(f):
        return jax.grad(lambda *args: jax.vmap(f, (None, 0, None))(*args, 4).prod(), (0, 1))

    for transform in hessian, mapped, shared:
        assert_agrees(transform, damped, native, X, np.array([[0.3], [0.9]]))


def test_a_model_an_njit_function_and_a_derivative_can_be_wrapped():
    assert jax.grad(to_jax(cases.normal), 1)(3.0, 1.0, 4.0) == 0.5
    assert jax.jit(to_jax(numba.njit(cases.power)))(2.0) == 16
    assert jax.jit(jax.grad(jax.grad(to_jax(pb.grad(cases.power)))))(2.0) == 48


def test_a_log_density_has_its_gradient_and_hessian():
    ours = to_jax(cases.density())
    assert_same(ours(U), native_density(jnp.asarray(U)))
    for outer in jax.jacfwd, jax.jacrev:
        assert_agrees(lambda f: outer(jax.value_and_grad(f)), ours, native_density, U)  # noqa: B023
    assert_agrees(lambda f: jax.vmap(jax.jacfwd(f)), ours, native_density, np.stack([U, -U]))
    assert str(jax.make_jaxpr(jax.value_and_grad(ours))(U)).count("probad[") == 1
    with pytest.raises(ValueError, match=r"u must have shape \(2,\), not \(3,\)"):
        jax.jit(ours)(X)


@pytest.mark.slow
def test_numpyro_draws_from_the_exact_posterior_of_the_manuals_model():
    with jax.enable_x64(False):
        rates = np.array(pages.run(pages.DOCS / "adapters.md", {"jax", "numpyro"})["rates"])
    uniform = special.gammainc(5, 4.6 * rates)  # four waits that add up to 4.6, and a flat prior
    for order in 1, 2:
        values = uniform**order
        error = values.std() / np.sqrt(numpyro.diagnostics.effective_sample_size(values[None]))
        assert error < 0.02
        assert values.mean() == pytest.approx(1 / (order + 1), abs=4 * error)


@pytest.mark.parametrize("mode", [jax.jacfwd, jax.jacrev])
def test_a_third_derivative_raises(mode):
    for f, x in (power, 2.0), (lambda x: damped(x, 1.0, 4), 2.0), (to_jax(cases.density()), U):
        with pytest.raises(pb.ProbadError, match="third derivative"):
            jax.make_jaxpr(mode(jax.hessian(f)))(x)


def test_exceptions_reach_the_caller():
    for f in power, jax.grad(power), lambda x: jax.vmap(power)(jnp.array([1.0, x])):
        with pytest.raises(ValueError, match="x is too large"):
            f(101.0)
    for f in power, jax.grad(power):
        with pytest.raises(jax.errors.JaxRuntimeError, match="ValueError: x is too large"):
            jax.jit(f)(101.0).block_until_ready()
    with pytest.raises(IndexError):
        walk(X, (0.3, ORDER + 1))
    with pytest.raises(pb.CompileError):
        jax.jit(to_jax(lambda x: open(x)))(1.0)  # noqa: SIM115


def test_a_nan_propagates_to_the_gradient_unless_it_is_masked():
    def masked(x):
        return jnp.where(x > -100, jax.vmap(power)(x), 0.0).sum()

    assert np.isnan(jax.grad(power)(-101.0))
    assert jax.grad(masked)(np.array([-101.0, 2.0])).tolist() == [0, 32]


def test_an_array_that_changes_after_the_call_does_not_change_the_derivative():
    order = ORDER.copy()
    _, pullback = jax.vjp(lambda x, rate: walk(x, (rate, order)).total, X, 0.3)
    order[:] = 1
    assert_same(pullback(1.0), jax.jit(jax.grad(lambda *a: native_walk(*a).total, (0, 1)))(X, 0.3))


def test_a_shape_that_stand_ins_cannot_determine():
    def traced_steps(x, rate, steps):
        return walk(x, (rate, ORDER), steps).path.sum()

    def misled(x, rate):
        return to_jax(cases.walk, result_shape=lambda *_: ((), (3,)))(x, (rate, ORDER)).path.sum()

    with pytest.raises(ValueError, match="empty result"):
        jax.jit(traced_steps)(X, 0.3, 4)
    for f in misled, jax.grad(misled, (0, 1)):
        with pytest.raises(jax.errors.JaxRuntimeError, match="shape"):
            jax.block_until_ready(jax.jit(f)(X, 0.3))
    told = to_jax(cases.walk, result_shape=lambda x, setting, steps: ((), setting[1].shape))
    assert_same(jax.jit(told)(X, (0.3, ORDER), 4), our_walk(X, 0.3))
    with pytest.raises(IndexError, match="run on stand-ins"):
        jax.jit(walk, static_argnums=2)(X, (0.3, ORDER), 5)
    with pytest.raises(ValueError, match="one shape throughout"):
        jax.vmap(lambda steps: walk(X, (0.3, ORDER), steps))(np.arange(3))


def test_bad_input_is_named():
    with pytest.raises(TypeError, match="not str"):
        to_jax("norm")
    with pytest.raises(TypeError, match="result_shape must be a function"):
        to_jax(cases.walk, result_shape=(4,))
    with pytest.raises(TypeError, match="Argument x is a sequence of tensors"):
        jax.grad(lambda x: damped((x, 1.0), 1.0, 2).sum())(1.0)
    with pytest.raises(TypeError, match="not complex128"):
        jax.jit(power)(1j)
    with pytest.raises(TypeError, match="not linear"):
        jax.linear_transpose(power, 1.0)(1.0)


def test_shard_map_is_right_or_raises():
    mesh, split = jax.make_mesh((1,), ("i",)), jax.P("i")

    def sharded(**options):
        return jax.shard_map(jax.vmap(power), mesh=mesh, in_specs=split, out_specs=split, **options)

    x = jax.device_put(np.array([1.0, 2.0]), jax.NamedSharding(mesh, split))
    assert jax.jit(sharded(check_vma=False))(x).tolist() == [1, 16]
    with pytest.raises(pb.ProbadError, match="check_vma=False"):
        jax.jit(sharded())(x)


def test_grad_on_an_explicit_mesh_without_jit():
    mesh = jax.make_mesh((1,), ("i",), axis_types=(jax.sharding.AxisType.Explicit,))
    x = jax.device_put(np.array([1.0, 2.0]), jax.NamedSharding(mesh, jax.P("i")))
    slope = jax.grad(to_jax(lambda x: (x**3).sum()))
    with jax.set_mesh(mesh):
        assert slope(x).tolist() == [3, 12]
        assert jax.grad(lambda x: slope(x).sum())(x).tolist() == [6, 12]
