"""Sparse factors, inverses, colourings and detected patterns, against dense linear algebra."""

import numpy as np
import pytest
from scipy import linalg, sparse

from probad.sparse import pattern as patterns
from probad.sparse.block_diagonal import BlockDiagonal
from probad.sparse.cholesky import Analysis, Cholesky
from probad.sparse.colouring import Colouring
from probad.sparse.detection import detect_pattern
from probad.sparse.pattern import Pattern, TooDenseError


def _lattice(side):
    grid = np.arange(side * side).reshape(side, side)
    return (
        side * side,
        np.r_[grid[1:].ravel(), grid[:, 1:].ravel()],
        np.r_[grid[:-1].ravel(), grid[:, :-1].ravel()],
    )


_random = np.random.default_rng(0)
GRAPHS = {
    "single": (1, [], []),
    "diagonal": (50, [], []),
    "band": (200, np.arange(199), np.arange(1, 200)),
    "nested": (130, np.arange(10, 130), _random.integers(10, size=120)),
    "crossed": (190, _random.integers(150, size=1500), _random.integers(150, 190, size=1500)),
    "arrow": (100, np.tile(np.arange(100), 2), np.repeat([3, 60], 100)),
    "full": (30, *np.tril_indices(30)),
    "lattice": _lattice(45),
}


def example(name):
    """Return a pattern, and a positive definite matrix with it as its entries and as an array."""
    size, rows, columns = GRAPHS[name]
    pattern = Pattern(size, np.array(rows, np.intp), np.array(columns, np.intp))
    entries = np.random.default_rng(1).normal(size=pattern.count)
    entries += entries[pattern.transposed]
    entries[pattern.diagonal] = 0.1 + np.bincount(pattern.rows, np.abs(entries))
    return pattern, entries, pattern.matrix(entries).toarray()


@pytest.mark.parametrize("name", GRAPHS)
def test_factor_solves_and_inverts(name):
    pattern, entries, dense = example(name)
    factor, vector = Cholesky(Analysis(pattern), entries), np.cos(np.arange(pattern.size))
    inverse = np.linalg.inv(dense)
    assert factor.is_definite
    assert 2 * factor.log_pivots.sum() == pytest.approx(np.linalg.slogdet(dense)[1], rel=1e-12)
    np.testing.assert_allclose(factor.solve(vector), inverse @ vector, atol=1e-12)
    np.testing.assert_allclose(
        factor.selected_inverse, inverse[pattern.rows, pattern.columns], atol=1e-13
    )
    half = factor.inverse_factor_times(vector, transpose=True)
    assert half @ half == pytest.approx(vector @ inverse @ vector, rel=1e-12)
    np.testing.assert_allclose(factor.inverse_factor_times(half), inverse @ vector, atol=1e-12)


@pytest.mark.parametrize("name", ["diagonal", "crossed", "full"])
@pytest.mark.parametrize("bad", [-1.0, np.nan])
def test_factor_names_a_bad_pivot(name, bad):
    pattern, entries, _ = example(name)
    entries[pattern.diagonal[-1]] = bad
    factor = Cholesky(Analysis(pattern), entries)
    assert not factor.is_definite
    assert factor.failures[-1]


def test_ordering_keeps_the_factor_sparse():
    sizes = {name: Analysis(example(name)[0]).rows.size for name in ("band", "arrow", "lattice")}
    assert sizes["band"] == 399
    assert sizes["arrow"] == 297
    assert sizes["lattice"] < 45**3 / 2  # in its natural order it has 45³ entries


@pytest.mark.parametrize(
    ("name", "most"),
    [("diagonal", 1), ("band", 4), ("nested", 2), ("arrow", 3), ("crossed", 41), ("lattice", 8)],
)
def test_few_products_give_every_entry(name, most):
    pattern, entries, dense = example(name)
    colouring, found = Colouring(pattern), np.zeros(pattern.count)
    for colour, given in enumerate(colouring.entries):
        product = (dense @ (colouring.colours == colour))[pattern.rows[given]]
        found[given] = found[pattern.transposed[given]] = product
    assert colouring.count <= most
    np.testing.assert_allclose(found, entries, rtol=1e-14)


@pytest.mark.parametrize("name", GRAPHS)
def test_detection_finds_the_exact_pattern(name):
    pattern, entries, _ = example(name)
    lengths = np.array(
        [length for length in (pattern.size // 4, pattern.size - pattern.size // 4) if length]
    )
    found = detect_pattern(pattern.matrix(entries).dot, lengths, np.random.default_rng(2))
    np.testing.assert_array_equal([found.rows, found.columns], [pattern.rows, pattern.columns])


def test_a_long_band_takes_few_products():
    size, calls = 100_000, []
    band = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(size, size)).tocsr()
    found = detect_pattern(
        lambda v: calls.append(1) or band @ v, np.array([size]), np.random.default_rng(0)
    )
    assert found.count == band.nnz
    assert len(calls) < 150


def test_a_vast_full_matrix_is_refused_after_a_few_products():
    calls = []
    with pytest.raises(TooDenseError, match=r"about 1e\+12 nonzero entries"):
        detect_pattern(
            lambda v: calls.append(1) or v + v.sum(), np.array([10**6]), np.random.default_rng(0)
        )
    assert len(calls) < 10


def test_a_vast_full_block_of_one_run_is_refused_as_soon():
    calls, is_linked = [], np.arange(10**6) < 10**5

    def product(v):
        calls.append(1)
        assert len(calls) < 20
        return v + is_linked * v[is_linked].sum()

    with pytest.raises(TooDenseError, match=r"about 1e\+10 nonzero entries"):
        detect_pattern(product, np.array([10**5, 9 * 10**5]), np.random.default_rng(0))


def test_a_factor_that_fills_the_memory_is_refused(monkeypatch):
    pattern = Pattern(3000, *np.random.default_rng(0).integers(3000, size=(2, 15_000)))
    monkeypatch.setattr(patterns, "memory_size", lambda: 2e7)
    with pytest.raises(TooDenseError, match="Cholesky factor"):
        Analysis(pattern)


def test_block_diagonal_products():
    random, sizes = np.random.default_rng(3), [2] * 20 + [1] * 60 + [3] * 10
    lengths = np.repeat(sizes, sizes)
    first = np.repeat(np.cumsum(sizes) - sizes, sizes)
    blocks = BlockDiagonal(first, lengths, random.normal(size=(130, 3)))
    dense = linalg.block_diag(
        *(blocks.entries[i : i + lengths[i], : lengths[i]] for i in np.unique(first))
    )
    narrow, _, matrix = example("nested")
    pattern = narrow.with_whole_blocks(first)
    at, vector = (pattern.rows, pattern.columns), random.normal(size=130)
    np.testing.assert_allclose(blocks.times(vector, transpose=True), dense.T @ vector)
    np.testing.assert_allclose(
        blocks.congruence(pattern, matrix[at]), (dense @ matrix @ dense.T)[at], atol=1e-12
    )
    inverse = np.linalg.inv(matrix)
    found, whole = blocks.blocks_between(pattern, matrix[at], inverse[at]), matrix @ dense @ inverse
    for i in range(130):
        np.testing.assert_allclose(
            found[i, : lengths[i]], whole[i, first[i] : first[i] + lengths[i]], atol=1e-12
        )
