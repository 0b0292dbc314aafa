"""Labels and masks are honoured wherever they arrive."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pytest import approx
from scipy import stats

import probad as pb
from probad.data.columns import read

Y = pd.Series([1.0, 2.0, 4.0, 9.0], index=list("abcd"))
LABELLED = xr.DataArray(Y, dims="site")
SQUARE = xr.DataArray(np.eye(4), dims=("site", "term"))
BY_GROUP = pd.Series([0, 2, 2, 1, 2, 1], name="group").value_counts()

rows = pb.likelihood(m=pb.real(shape=3))(lambda y, other, m: 0.0)
whole = pb.model(m=pb.real(shape=3))(lambda y, other, m: 0.0)


@pytest.mark.parametrize(
    "call",
    [
        lambda: rows.bind({"y": LABELLED, "other": LABELLED[::-1]}),
        lambda: rows.bind({"y": Y, "other": 1}, weights=LABELLED[::-1]),
        lambda: rows.bind({"y": LABELLED.chunk(2), "other": LABELLED[::-1].chunk(2)}),
        lambda: rows.bind({"y": Y, "other": pb.shared(Y[::-1])}),
        lambda: rows.bind({"y": pd.DataFrame([Y, Y]), "other": pb.shared(Y[::-1])}),
        lambda: rows.bind({"y": [Y, Y[::-1]], "other": 1}),
        lambda: whole.bind({"y": (1.0, (Y, LABELLED[::-1])), "other": 1}),
        lambda: whole.bind({"y": [Y, Y[::-1]], "other": 1}),
        lambda: whole.bind({"y": pb.shared(Y), "other": Y[::-1]}),
        lambda: pb.Censored(LABELLED, LABELLED[::-1] + 9),
    ],
)
def test_labels_in_different_orders_are_refused(call):
    with pytest.raises(pb.DataError, match="different pandas indexes"):
        call()


@pytest.mark.parametrize("model", [rows, whole])
def test_transposed_arrays_and_tables_out_of_order_are_refused(model):
    with pytest.raises(pb.DataError, match="has the dimensions"):
        model.bind({"y": SQUARE, "other": SQUARE.T})
    with pytest.raises(pb.DataError, match="not in order"):
        model.bind({"y": Y, "other": pb.shared(BY_GROUP)})


@pytest.mark.parametrize("option", ["start", "fixed"])
@pytest.mark.parametrize("labels", [[2, 0, 1], ["m[1]", "m[0]", "m[2]"]])
def test_values_of_a_parameter_must_be_in_its_order(option, labels):
    values = pd.Series([1.0, 2.0, 3.0], labels)
    with pytest.raises(pb.DataError, match="not in order"):
        rows.bind({"y": Y, "other": 1}, **{option: {"m": values}})
    rows.bind({"y": Y, "other": 1}, **{option: {"m": values.sort_index()}})


@pytest.mark.parametrize("model", [rows, whole])
def test_labels_that_agree_or_are_unrelated_are_accepted(model):
    shuffled = pd.DataFrame(np.eye(4)).iloc[[2, 0, 3, 1]]
    model.bind({"y": LABELLED, "other": Y}, start={"m": Y[2::-1]})
    model.bind({"y": shuffled[0], "other": shuffled})
    model.bind({"y": shuffled[0], "other": pb.shared(BY_GROUP.sort_index())})
    model.bind(xr.Dataset({"y": LABELLED, "other": SQUARE}))


def test_a_coordinate_named_index_labels_a_bad_row():
    with pytest.raises(pb.DataError, match=r"row 2 \(counting from 0; index label 'c'\)"):
        pb.fit("norm", Y.replace(4.0, np.nan).to_xarray())


@pytest.mark.parametrize(
    "second",
    [
        np.ma.masked_equal([3, -9], -9),
        [3, np.ma.masked],
        (3, np.ma.array(-9, mask=True)),
        pd.Series([3, None], dtype="Int64"),
    ],
)
def test_masks_at_any_depth_of_a_list(second):
    for nested in ([[1, 2], second], [[np.array([1, 2])], (second,)]):
        np.testing.assert_equal(read(nested, "x").with_nan().ravel(), [1, 2, 3, np.nan])


def test_scipys_censored_counts_exclude_their_lower_ends():
    theirs = stats.CensoredData([1, 2], left=[1], right=[3], interval=[[2, 5]])
    result = pb.fit("poisson", theirs)
    at = stats.poisson(result.params["mu"])
    chances = [*at.pmf([1, 2]), at.cdf(1), at.sf(3), at.cdf(5) - at.cdf(2)]
    assert result.loglik == approx(np.log(chances).sum())


@pytest.mark.parametrize("end", [np.nan, np.inf])
def test_the_advice_for_an_open_end_is_not_to_drop_it(end):
    with pytest.raises(pb.DataError, match=r"would bias the fit.*Censored"):
        rows.bind({"y": [1.0, 2.0], "other": [3.0, end]})


def test_an_array_on_a_gpu_needs_its_device():
    class OnDevice:
        __cuda_array_interface__ = None

        def __array__(self, *args, **kwargs):
            raise TypeError("Implicit conversion is not allowed.")

    with pytest.raises(pb.DataError, match='device="cuda"'):
        pb.fit("norm", OnDevice())
