"""A `Density` of two row terms with different data, against the same rows as one term."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probad as pb
from probad import distributions as d
from probad.backends.arguments import Column
from probad.modeling.binding import bind, describe
from probad.modeling.descriptions.base import ModelDescription
from probad.modeling.native.density import NativeDensity
from probad.modeling.options import Options
from probad.modeling.terms import TermRole
from probad.modeling.transforms.parameterization import parameterize

THETA = np.array([0.3, 1.5, -0.2])


@pb.likelihood(a=pb.real(), sigma=pb.real(start=1))
def first(x, a, sigma):
    return -0.5 * ((x - a) / sigma) ** 2 - math.log(sigma) + math.log(10 - x)


@pb.likelihood(b=pb.real(), sigma=pb.real(start=1))
def second(y, b, sigma):  # its parameters are not in theta's order
    return -0.5 * ((y - b) / sigma) ** 2 - math.log(sigma) + math.log(10 - y)


@pb.likelihood(a=pb.real(), sigma=pb.real(start=1), b=pb.real())
def stacked(z, is_second, a, sigma, b):
    mean = b if is_second else a
    return -0.5 * ((z - mean) / sigma) ** 2 - math.log(sigma) + math.log(10 - z)


class Joint(ModelDescription):
    """The sum of `first` and `second`, whose data and weights are pairs."""

    name, parameter_names = "joint", ("a", "sigma", "b")

    def __probad_description__(self, options):
        self.parts = [describe(model, options) for model in (first, second)]
        return self

    def read(self, data, options):
        (x, of_x), (y, of_y) = (
            part.read(own, replace(options, weights=weights))
            for part, own, weights in zip(self.parts, data, options.weights, strict=True)
        )
        return (x, y), of_x | of_y

    def terms(self, data, layout):
        pairs = zip(self.parts, data, strict=True)
        return [term for part, own in pairs for term in part.terms(own, layout)]


def densities(x, y, **options):
    """Return the joint density and the equivalent stacked one. Only `y` has weights."""
    weights = np.arange(len(y)) % 3 * 0.75
    joint = bind(Joint(), (x, y), Options.parse(weights=(None, weights), **options))
    data = {"z": np.r_[x, y], "is_second": np.arange(len(x) + len(y)) >= len(x)}
    all_weights = np.r_[np.ones(len(x)), weights]
    return joint, bind(stacked, data, Options.parse(weights=all_weights, **options))


def normal_rows(*sizes):
    return [np.random.default_rng(size).normal(size=size) for size in sizes]


@pytest.mark.parametrize("weight_kind", ["frequency", "sampling"])
@pytest.mark.parametrize("is_pickled", [False, True])
def test_two_row_terms_equal_the_stacked_rows(weight_kind, is_pickled):
    options = {"weight_kind": weight_kind, "prior": {"b": d.norm(0, 2)}}
    joint, reference = densities(*normal_rows(7, 12), **options)
    joint = pickle.loads(pickle.dumps(joint)) if is_pickled else joint
    assert [term.role for term in joint.terms] == [TermRole.ROWS, TermRole.ROWS, TermRole.PRIOR]
    assert [term.nobs for term in joint.terms] == [7, 9, None]
    assert joint.nobs == reference.nobs == {"frequency": 16, "sampling": 15}[weight_kind]
    for method in ("value", "loglik", "logp", "score_products", "row_values"):
        assert_allclose(getattr(joint, method)(THETA), getattr(reference, method)(THETA))
    for method, *rest in [("gradient",), ("hessian",), ("hvp", np.array([1.0, -2.0, 0.5]))]:
        results = (getattr(each, method)(THETA, *rest) for each in (joint, reference))
        for actual, expected in zip(*results, strict=True):
            assert_allclose(actual, expected, atol=1e-12)
    points = [THETA, 2 * THETA]
    assert_allclose(list(joint.evaluate_batch(points)), list(map(reference.value, points)))


def test_the_compiled_callback_adds_the_same_terms():
    joint, _ = densities(*normal_rows(7, 12), weight_kind="sampling", prior={"b": d.norm(0, 2)})
    native = NativeDensity(joint, parameterize(joint, jacobian=True))
    for actual, expected in zip(native.value_and_grad(THETA), joint.gradient(THETA), strict=True):
        assert_allclose(actual, expected)


def test_nonfinite_rows_are_counted_in_every_term_and_named_in_their_own():
    x, y = normal_rows(7, 12)
    y[[3, 4, 5]] = 11.0  # row 3 has weight 0
    joint, reference = densities(x, y)
    assert joint.nonfinite_rows(THETA) == reference.nonfinite_rows(THETA) == (11, 2)
    assert "is nan in 2 rows, first in row 4 " in joint.why_not_finite(THETA)
    x[2] = 11.0
    assert densities(x, y)[0].nonfinite_rows(THETA) == (2, 3)


@pytest.mark.parametrize(("sizes", "kept"), [((100, 80_000), 8100), ((60_000, 80_000), 14_000)])
def test_a_subsample_rescales_each_large_term(sizes, kept):
    joint, _ = densities(*normal_rows(*sizes))
    part = joint.subsample()
    assert part.sampled_fraction == kept / sum(sizes)
    for estimate, term in zip(part.terms, joint.terms, strict=True):
        assert estimate.value(THETA) == pytest.approx(term.value(THETA), rel=0.03)
    assert part.subsample() is None


def test_a_term_can_be_rebound_to_other_rows():
    x, y = normal_rows(7, 12)
    (term,) = bind(first, x, Options.parse(weights=np.full(7, 2.0))).terms
    other = bind(first, y, Options.parse(weights=np.arange(12.0)))
    rebound = term.rebind(other.data)
    assert (rebound.nobs, rebound.value(THETA[:2])) == (66, other.value(THETA[:2]))
    values = term.rebind({"x": Column(y)}).row_sum.row_values(THETA[:2])
    assert_array_equal(np.arange(12.0) * values, other.row_values(THETA[:2]))


def test_two_row_terms_have_no_single_table():
    with pytest.raises(pb.ProbadError, match="not bound to a single table"):
        _ = densities(*normal_rows(7, 12))[0].data


def test_a_row_that_raises_does_not_affect_the_shape_of_a_column():
    @pb.likelihood(mu=pb.real())
    def picky(x, mu):
        if mu < 1:
            raise RuntimeError("mu is too small")
        return -0.5 * (x - mu) ** 2

    assert picky.bind(np.ones((3, 1)))([2.0]) == -1.5
