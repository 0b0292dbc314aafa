"""What a result or a bound model gives does not depend on what the user changes afterwards."""

import copy
import pickle
from types import ModuleType

import numba
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import probad as pb
from probad.data.snapshots import LIMIT_FOR_RESULTS, Snapshots, rows_checksum

X = np.random.default_rng(0).normal(2.0, 1.0, 25)
HALF_WIDTH = 1.959964 * np.array([-1, 1])
GAIN = np.array([1.0])


@pb.likelihood(m=pb.real())
def shifted(x, offsets, m):
    return -0.5 * (x - m - offsets[0]) ** 2


def gained(m):
    return GAIN[0] * m


def profile(result):
    return result.conf_int("m", method="profile").to_numpy()[0]


def test_data_weights_and_shared_arrays_may_be_edited():
    x, weights, offsets = pd.Series(X.copy()), np.full(25, 4.0), np.zeros(1)
    data = {"x": x, "offsets": pb.shared(offsets)}
    result, bound = pb.fit(shifted, data, weights=weights), shifted.bind(data, weights=weights)
    draws = pb.laplace(shifted, data, weights=weights).sample(2, seed=0)
    x.iloc[:], weights[:], offsets[:] = 0.0, 1.0, 5.0
    assert profile(result) == approx(X.mean() + HALF_WIDTH / 10)
    assert bound([0.0]) == approx(-2 * X @ X)
    assert set(draws.to_datatree().observed_data["x"].values) == set(X)


def test_defaults_and_fixed_values_may_be_edited():
    centre, fixed = np.zeros(1), np.ones(2)

    @pb.model(m=pb.real(), k=pb.real(shape=2))
    def whole(m, k, about=centre):
        return -k.sum() * (m - about[0]) ** 2

    bound = whole.bind(fixed={"k": fixed}, prior=lambda m, about=centre: m * about[0])
    centre[:] = fixed[:] = 9.0
    assert bound([3.0]) == -18


def test_helpers_of_every_kind_keep_their_globals_and_closures(monkeypatch):
    module, table, factor = ModuleType("constants"), np.ones(2), 1.0
    module.__file__, module.UNIT = __file__, 1.0
    jitted = numba.njit("f8(f8)")(lambda m: m * table[0])
    vectorized = pb.vectorize(lambda m: m * factor)
    slope = pb.grad(lambda m: 0.5 * table[1] * m**2)

    @pb.likelihood(m=pb.real())
    def row(x, m):
        return -0.5 * (x - module.UNIT * slope(vectorized(jitted(gained(m))))) ** 2

    bound, result = row.bind(X), pb.fit(row, X)
    pickled = pickle.dumps(result)
    module.UNIT = table[:] = factor = 2.0
    monkeypatch.setitem(globals(), "GAIN", np.array([2.0]))
    assert bound.hvp([0.0], [1.0]) == approx([-25])  # which is compiled only now
    for each in (result, copy.deepcopy(result), pickle.loads(pickled)):
        assert profile(each) == approx(X.mean() + HALF_WIDTH / 5)
    assert row.bind(X)([1.0]) == approx(-0.5 * ((X - 32) ** 2).sum())


def test_a_change_that_no_copy_can_keep_out_is_refused():
    factor = 1.0
    scaled = numba.vectorize(lambda m: m * factor)
    bound = pb.model(m=pb.real())(lambda m: scaled(m)).bind()
    factor = 2.0
    with pytest.raises(pb.ProbadError, match="has changed since"):
        bound([1.0])


def test_a_modified_memory_map_is_refused(tmp_path):
    x = np.memmap(tmp_path / "x", float, "w+", shape=25)
    x[:] = X
    data = {"x": np.asarray(x), "offsets": pb.shared(np.zeros(1))}
    result, bound = pb.fit(shifted, data), shifted.bind(data)
    draws, early = pb.laplace(shifted, data).sample(2, seed=0), pickle.dumps(result)
    x[3] += 1e-9
    late = pickle.loads(pickle.dumps(result))
    uses = lambda: profile(result), lambda: profile(late), lambda: bound([0.0]), draws.to_datatree
    for use in (*uses, result.plot):
        with pytest.raises(pb.DataError, match="'x' has been modified"):
            use()
    assert result.conf_int().to_numpy()[0] == approx(X.mean() + HALF_WIDTH / 5)
    x[3] = X[3]
    assert profile(result) == approx(profile(pickle.loads(early)))


def test_a_large_array_is_watched_for_a_result_and_copied_for_a_log_density():
    x = np.ones(LIMIT_FOR_RESULTS // 8 + 1)
    data = {"x": x, "offsets": pb.shared(np.zeros(1))}
    result, bound = pb.fit(shifted, data), shifted.bind(data)
    x[:] = 2.0
    assert bound([1.0]) == 0
    with pytest.raises(pb.DataError, match="has been modified"):
        profile(result)


EDITS = {
    "negated": lambda a: np.negative(a, out=a),
    "reversed": lambda a: np.copyto(a, a[::-1].copy()),
    "two rows swapped": lambda a: a.__setitem__([4, 6], a[[6, 4]]),
    "the last entry": lambda a: a.__setitem__((-1, -1), 0),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i1"])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, lambda a: a[::2]])
def test_checksums_see_small_and_symmetric_edits(edit, dtype, layout):
    signs = np.random.default_rng(0).choice([-1, 1], (1 << 16, 4))
    signs[[4, 8]], signs[[6, 12]] = 1, -1
    array, snapshots = layout(signs.astype(dtype)), Snapshots(limit=0)
    assert snapshots.keep(array, "It") is array
    snapshots.require_unchanged()
    EDITS[edit](array)
    with pytest.raises(pb.DataError):
        snapshots.require_unchanged()


def test_the_checksum_of_rows_ignores_their_order_but_not_their_pairing():
    x, flags = np.arange(1.0, 101), np.arange(100) % 2 == 0
    assert rows_checksum([x, flags]) == rows_checksum([x[::-1], flags[::-1]])
    others = [x, flags[::-1]], [-x, flags], [flags, x]
    assert rows_checksum([x, flags]) not in map(rows_checksum, others)
