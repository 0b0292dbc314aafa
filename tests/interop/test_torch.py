import functools

import pytest

import probad as pb
from probad.interop import to_torch
from tests.interop import cases

torch = pytest.importorskip("torch")
# PyTorch's forward mode and compiler use parts of PyTorch that it has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.:DeprecationWarning")

func = torch.func
walk, power, damped = map(to_torch, (cases.walk, cases.power, cases.damped))
native_walk = functools.partial(cases.native_walk, torch.where, torch.exp, torch.stack)
native_density = functools.partial(cases.native_density, torch.exp)
assert_same = functools.partial(torch.testing.assert_close, rtol=1e-12, atol=0)
MODES = [func.jacfwd, func.jacrev]


def tensor(values, requires_grad=False):
    return torch.tensor(values, dtype=torch.float64, requires_grad=requires_grad)


X, RATE, U = map(tensor, (cases.X, 0.3, cases.U))
ORDER = torch.tensor(cases.ORDER, dtype=torch.int32)


def our_walk(x, rate):
    return walk(x, (rate, ORDER))


def pairs():
    """Each kind of operation, beside the same in PyTorch's own, and a point."""
    yield lambda x: our_walk(x, x[0]).path, lambda x: native_walk(x, x[0]).path, X
    yield (
        lambda x: damped(x, x[:2, None], 4),
        lambda x: torch.exp(-x[:2, None] * x) * x**4,
        X,
    )
    yield to_torch(cases.density()), native_density, U


def test_the_gradient_checkers_pass():
    for f, point in [(our_walk, (X, RATE)), *((ours, (x,)) for ours, _, x in pairs())]:
        inputs = [x.clone().requires_grad_() for x in point]
        assert torch.autograd.gradcheck(f, inputs, check_forward_ad=True)
        assert torch.autograd.gradgradcheck(f, inputs, check_fwd_over_rev=True)


@pytest.mark.parametrize("outer", MODES)
@pytest.mark.parametrize("inner", MODES)
def test_second_derivatives_in_every_mix_of_modes(outer, inner):
    def hessians(f, x):
        return func.vmap(outer(inner(lambda x: torch.sin(f(x)))))(torch.stack([x, x + 0.2]))

    for ours, native, x in pairs():
        assert_same(hessians(ours, x), hessians(native, x), atol=1e-13)


@pytest.mark.parametrize("outer", MODES)
def test_a_second_derivative_can_be_differentiated_in_its_vectors(outer):
    def found(f, x):
        def bend(v):
            return func.jvp(lambda x: func.jvp(f, (x,), (x * v,))[1], (x,), (v,))[1]

        return outer(bend)(x + 1)

    for ours, native, x in pairs():
        assert_same(found(ours, x), found(native, x))


def test_hvp_by_three_backward_passes():
    for ours, native, x in pairs():
        found, expected = (
            torch.autograd.functional.hvp(lambda x, f=f: f(x).sum(), x, x + 1)
            for f in (ours, native)
        )
        assert_same(found, expected)


def test_an_argument_that_vmap_shares_gets_the_sum():
    def gradient(f):
        total = func.vmap(lambda *args: f(*args).total, (1, None))
        return func.grad(lambda *args: total(*args).prod(), (0, 1))(torch.outer(X, U), RATE)

    assert_same(gradient(our_walk), gradient(native_walk))


def test_a_third_derivative_raises():
    for ours, _, x in pairs():
        for outer in MODES:
            for middle in MODES:
                with pytest.raises(pb.ProbadError, match="third derivative"):
                    outer(middle(middle(ours)))(x)
    x = tensor(2.0, requires_grad=True)
    (first,) = torch.autograd.grad(power(x), x, create_graph=True)
    (second,) = torch.autograd.grad(first, x, create_graph=True)
    assert (first, second) == (32, 48)
    with pytest.raises(pb.ProbadError, match="third derivative"):
        (second + x).backward()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_results_have_the_dtype_of_the_tensors(dtype):
    found = func.grad_and_value(power)(torch.tensor(2, dtype=dtype))
    assert_same(found, tuple(torch.tensor([32, 16], dtype=dtype)))
    assert_same(power(2.0), tensor(16))


def test_tracing_that_would_make_it_a_constant_raises():
    with pytest.raises(pb.ProbadError, match="as constants"):
        func.linearize(power, RATE)


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # read by the compiler at a graph break
def test_under_compile():
    x = X.clone().requires_grad_()
    torch.compile(lambda x: torch.sin(our_walk(2 * x, RATE).total), backend="aot_eager")(
        x
    ).backward()
    assert_same(x.grad, func.grad(lambda x: torch.sin(native_walk(2 * x, RATE).total))(X))


def test_errors_reach_the_caller():
    with pytest.raises(ValueError, match="x is too large"):
        func.grad(power)(tensor(101.0))
    with pytest.raises(TypeError, match="Argument x is a sequence of tensors"):
        damped([RATE, RATE], 1.0, 2)
    with pytest.raises(TypeError, match=r"not torch\.complex64"):
        power(torch.tensor(1j))
    x = tensor(2.0, requires_grad=True) * 1
    y = power(x)
    x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()
