"""Contractions and rolls give NumPy's values, and their derivatives."""

import numpy as np
import pytest

import probad as pb
from probad.autodiff.functions import CompiledFunction
from tests.engine.language.differences import assert_close, assert_gradient, assert_hessian

X = np.array([0.31, -0.22, 0.57])
RNG = np.random.default_rng(0)
LENGTHS = {"i": 2, "j": 3, "k": 4, "l": 5, "b": 6}


def compiled(function, *args):
    return CompiledFunction(function)._run(args)


@pytest.mark.slow
@pytest.mark.parametrize(
    "subscripts",
    [
        *("ii", "ii->i", "ji", "ijk->k", "i,j", "ij,ij->i", "ij,j", "j,jk", "kj,ij", "ij,kl->ki"),
        *("ijk,lkj->li", "bij,bjk->kbi", "ijj,jk", "i,ij,j", "ij,kl,jk->il", ",ij->ji"),
    ],
)
def test_subscripts(subscripts):
    terms = subscripts.partition("->")[0].split(",")
    operands = [RNG.normal(size=[LENGTHS[label] for label in term]) for term in terms]
    result = compiled(lambda *given: np.einsum(subscripts, *given), *operands)
    np.testing.assert_allclose(result, np.einsum(subscripts, *operands), 1e-12, strict=True)


@pytest.mark.slow
def test_ellipses_tensordot_and_roll():
    def several(a, b):
        return (
            np.einsum("...ij,...jk->...ik", a[:1], b, optimize=True),
            np.einsum("...i,i", a, b[0, :, 0]),
            np.tensordot(a, b[0], 1),
            np.tensordot(a, b, axes=([2, 0], [1, 0])),
            np.tensordot(a, b, ((0,), (0,))),
            np.roll(a, -4, axis=2),
            np.roll(a, (1, 2), axis=(0, 1)),
            np.roll(a, 5),
        )

    given = RNG.normal(size=(2, 4, 3)), RNG.normal(size=(2, 3, 5))
    for result, expected in zip(compiled(several, *given), several(*given), strict=True):
        assert result.shape == expected.shape
        assert_close(result, expected, 1e-14)


def quadratic(x):
    return np.einsum("i,ij,j->", x, np.roll(np.outer(x, x * x), 1, axis=0), x)


@pytest.mark.slow
def test_derivatives_and_lengths():
    assert_gradient(quadratic, X)
    assert_hessian(quadratic, X)
    with pytest.raises(ValueError, match="different lengths"):
        pb.grad(lambda x: np.einsum("i,i", x, x[1:]))(X)
