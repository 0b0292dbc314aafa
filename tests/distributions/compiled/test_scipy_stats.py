"""`scipy.stats` in compiled code, against SciPy itself."""

import itertools
import warnings

import numba
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from scipy import stats
from scipy.stats import gamma, norm, poisson

import probad as pb
from probad.autodiff.functions import CompiledFunction
from probad.engine.fingerprint import Fingerprint
from probad.engine.frontend.overloads import substitute_for
from tests.distributions.table import ROWS
from tests.engine.language.differences import assert_gradient

SHARED = [row for row in ROWS if hasattr(stats, row.name)]
FROZEN = gamma(2.5, scale=1.5)
FROZEN_ARRAYS = norm([0.0, 1.0, 2.0], scale=np.array([1.0, 2.0, 3.0]))
COV = np.array([[2.0, 0.6, 0.1], [0.6, 1.0, 0.2], [0.1, 0.2, 1.5]])
FROZEN_VECTORS = (
    stats.multivariate_normal([1, 0, 2], COV),
    stats.dirichlet([1.5, 2, 3]),
    stats.multinomial(6, [0.25, 0.25, 0.5]),
)
NORMAL, DIRICHLET, MULTINOMIAL = FROZEN_VECTORS
log_density, shifted_tail = norm.logpdf, poisson(3, loc=1).sf


def all_methods(distribution, is_discrete, has_moments):
    density = distribution.pmf if is_discrete else distribution.pdf
    log_density = distribution.logpmf if is_discrete else distribution.logpdf
    mean, std = (distribution.mean, distribution.std) if has_moments else (norm.mean, norm.std)
    count = None if has_moments else 0

    def methods(x, q, p):
        frozen, shapes = distribution(*p), p[:count]
        tails = frozen.cdf(x), frozen.sf(x), frozen.logcdf(x), frozen.logsf(x)
        others = density(x, *p), log_density(x, *p), mean(*shapes), std(*shapes)
        return *tails, *others, frozen.ppf(q), frozen.isf(q)

    return methods


@pytest.mark.parametrize(
    "row",
    [row if row.name == "geom" else pytest.param(row, marks=pytest.mark.slow) for row in SHARED],
    ids=lambda row: row.name,
)
def test_every_shared_family(row):
    """Take the middle, the ends of the support, points outside it, and an invalid parameter."""
    theirs = getattr(stats, row.name)
    valid = tuple(map(float, row.settings[0])) + (2.0,) * row.is_discrete
    invalid = (-1.0, *valid[1:]) if row.is_discrete else (*valid[:-1], -1.0)
    has_moments = row.name not in ("crystalball", "invweibull")
    methods = all_methods(theirs, row.is_discrete, has_moments)
    compiled = CompiledFunction(methods)
    q = np.array([-0.1, 0.0, 0.03, 0.41, 0.93, 1.0, 1.1, np.nan])
    inner, (lowest, highest) = theirs.ppf(q[2:5], *valid), theirs.support(*valid)
    ends = [end for end in (lowest - 1, lowest, highest, highest + 1) if np.isfinite(end)]
    beyond = {"vonmises": inner + 2 * np.pi * valid[-1], "pearson3": [-100, 100]}.get(row.name, [])
    x = np.array([*inner, inner[1] + 0.25, *ends, *beyond, np.nan])
    for p, at in itertools.product((valid, invalid), itertools.zip_longest(x, q, fillvalue=0.5)):
        with warnings.catch_warnings(action="ignore"):
            expected = np.array(methods(*at, p))
        if p is invalid and row.is_discrete:  # above the support, SciPy's logcdf overlooks that
            expected[2] = expected[0]
        assert_allclose(compiled._run((*at, p)), expected, 1e-8, 1e-12, err_msg=f"at {at}, {p}")


@pytest.mark.parametrize("row", SHARED, ids=lambda row: row.name)
def test_every_shared_family_takes_scipys_arguments(row):
    theirs = getattr(stats, row.name)
    names = [*(theirs.shapes or "").replace(",", " ").split(), "loc", "scale"]
    assert [*substitute_for(theirs)._signature.parameters] == names[: len(names) - row.is_discrete]


def test_each_way_to_call_one():
    def function(x):
        total = scipy.stats.norm.logpdf(x[0], x[1], x[2]) + norm.cdf(x=x, scale=x[1]).sum()
        total += log_density(x[0], loc=1) + stats.expon(scale=x[2]).logpdf(x).sum()
        total += poisson.logpmf(k=4, mu=x[1], loc=1) + shifted_tail(4) * x[0] + FROZEN.pdf(x[1])
        for mean in x:
            frozen = norm(mean, x[1]) if mean > 0.5 else norm(0, 2)
            total += frozen.logpdf(x[2]) + frozen.std()
        return total + FROZEN_ARRAYS.logpdf(x=x).sum() + norm(x, 2).pdf(0.5).sum()

    assert_gradient(function, np.array([0.3, 1.7, 0.9]))


@pytest.mark.slow
def test_the_families_of_vectors():
    def function(x):
        cov = COV * x[0] + np.triu(np.ones((3, 3)), 1)  # SciPy reads the lower triangle
        shares, counts = x / x.sum(), np.array([[1, 2, 3], [0, 0, 6], [1, 1, 1]])
        total = stats.multivariate_normal.logpdf(COV, x, cov).sum() + NORMAL.pdf(x)
        total += stats.multivariate_normal(mean=x, cov=x[1]).logpdf(COV[0])
        total += stats.multivariate_normal.logpdf(x, cov=x[2]).sum()
        total += stats.dirichlet.logpdf(shares[:2], alpha=x) + DIRICHLET.pdf(shares)
        total += stats.dirichlet(x).logpdf(COV / COV.sum(axis=0))[1]
        total += stats.multinomial.pmf(counts, 6, shares).sum()
        return total + MULTINOMIAL.logpmf(counts[0]) * x[0]

    assert_gradient(function, np.array([0.5, 2.5, 1.0]))


def test_they_are_cached_on_disk_by_name_and_parameters():
    def digest(distribution):
        found = Fingerprint(lambda x: distribution.logpdf(x))
        assert found.outlives_process
        return found.digest

    others = gamma, norm(), norm(1), norm(scale=2), gamma(1), NORMAL, DIRICHLET
    assert len({digest(each) for each in (norm, *others, stats.multivariate_normal)}) == 9
    assert digest(norm(1, 2)) == digest(norm(scale=2.0, loc=1.0))
    assert Fingerprint(lambda x: log_density(x) + shifted_tail(x)).outlives_process


def test_a_change_to_the_array_of_a_frozen_one_is_seen():
    means = np.zeros(2)
    frozen = norm(means)
    gradient = pb.grad(lambda x: frozen.logpdf(x).sum())
    assert gradient(1.0) == -2
    means += 3
    assert gradient(1.0) == 4


class _Lookalike(type(norm)):
    def _logpdf(self, x):
        return -abs(x)


LOOKALIKE, RICE, DRAW = _Lookalike(name="norm"), stats.rice(2.0), norm.rvs


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: stats.vonmises_line.pdf(x, 2.0), "scipy.stats.vonmises_line"),
        (lambda x: RICE.pdf(x), "scipy.stats.rice"),
        (lambda x: DRAW(x), "scipy.stats.norm.rvs"),
        (lambda x: stats.wishart.pdf(x), "scipy.stats.wishart"),
        (lambda x: stats.skew(x), "scipy.stats.skew"),
        (lambda x: norm.entropy(x), "scipy.stats.norm.entropy"),
        (lambda x: norm.pdf(x, sd=2.0), "unexpected keyword argument 'sd'"),
        (lambda x: LOOKALIKE.logpdf(x), "_Lookalike"),
    ],
)
def test_the_rest_are_refused_by_name(function, message):
    with pytest.raises(pb.CompileError) as refusal:
        pb.grad(function)(0.5)
    construct, _place, source, *remedy = str(refusal.value).splitlines()
    assert "lambda x" in source  # which also has the expected text
    assert message in " ".join([construct, *remedy])


def test_numba_itself_is_not_affected():
    with pytest.raises(numba.TypingError):
        numba.njit(lambda x: norm.pdf(x))(0.5)
