"""How many passes are made, and how little comes back from them."""

import math
import subprocess
import sys

import dask.array as da
import numpy as np
import pytest

import probad as pb
from probad.data.dask.columns import wrap_column
from probad.data.dask.rows import DaskRows
from tests.data.dask.cases import (
    TABLE,
    X,
    Y,
    array,
    assert_same_fit,
    frame,
    line,
    passes,
    regression,
)


def test_checks_take_one_pass_and_each_newton_step_another():
    with passes() as made:
        pb.fit(regression, {"y": array(Y), "X": array(X)})
    assert len(made) == 3  # the checks, the start, and the maximum of a quadratic


def test_no_pass_returns_more_than_the_sample():
    values = da.random.default_rng(0).gamma(3.0, 2.0, size=300_000, chunks=10_000)
    with passes() as made:
        pb.fit("gamma", values, cov="sandwich")
    assert made[0] < 3 * 8 * 8192  # values, weights and keys
    assert max(made[1:]) <= 8 * (2 + 4)  # a gradient and a Hessian
    assert len(made) <= 7


def test_laplace_checks_its_draws_in_a_pass_or_few():
    with passes() as made:
        pb.fit(line, frame(TABLE))
        for_fit = len(made)
        pb.laplace(line, frame(TABLE), jacobian=False)
    assert len(made) - 2 * for_fit <= 5


def test_the_guesses_for_a_point_of_a_profile_share_a_pass():
    result = pb.fit(line, frame(TABLE, (500, 500)))
    with passes() as made:
        result.conf_int("a", method="profile")
    assert len(made) < 50  # with one for each guess, there are over 90


def test_the_moves_that_repair_a_start_share_a_pass():
    def above(y, edge, scale):
        return -math.log(scale) - (y - edge) / scale + math.log((y - edge) / scale)

    options = {"start": {"edge": -1.0}, "fixed": {"scale": 3.0}}
    with pytest.warns(pb.ProbadWarning, match="It starts from") as warned, passes() as made:
        found, expected = (pb.fit(above, data, **options) for data in (array(Y), Y))
    assert_same_fit(found, expected)
    assert str(warned[0].message) == str(warned[1].message)
    assert len(made) < 40  # with one for each of 11 moves of each length, there are over 100


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_sample_represents_uneven_partitions(is_weighted):
    values, sizes = np.linspace(0, 1, 200_000), (150_000, *[5_000] * 10)
    weights = values**3 if is_weighted else np.ones_like(values)
    table = {"x": values, "weights": weights} if is_weighted else {"x": values}
    data = DaskRows({k: wrap_column(array(v, sizes)) for k, v in table.items()}, False, None, None)
    (sample,), shares = data.columns, data.weights
    error = 1 / math.sqrt(len(sample))
    assert shares.sum() == pytest.approx(weights.sum(), rel=4 * error)
    expected = np.average(values, weights=weights)
    assert np.average(sample, weights=shares) == pytest.approx(expected, abs=4 * 0.3 * error)


def test_dask_is_not_imported_for_other_data():
    script = (
        "import sys, probad as pb\n"
        "pb.likelihood(a=pb.real())(lambda y, a: a * y).bind({'y': [1.0]}, weights=[2])\n"
        "print([name for name in ('dask', 'distributed') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
