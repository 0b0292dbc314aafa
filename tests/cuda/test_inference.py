"""fit, laplace and sample with device="cuda", against the same on the CPU."""

import pickle

import numpy as np
import pytest

import probad as pb
from tests.cuda.models import Foreign, grouped, grouped_data, lifetimes, weibull
from tests.data.test_levels import by_site
from tests.data.test_ragged import subject

pytestmark = pytest.mark.usefixtures("gpu")


def assert_same_fit(found, expected):
    assert found.converged and not found.problems
    np.testing.assert_allclose(found.summary().iloc[:, :2], expected.summary().iloc[:, :2], 1e-7)
    assert (found.loglik, found.nobs) == pytest.approx((expected.loglik, expected.nobs), rel=1e-12)


@pytest.mark.parametrize("cov", ["hessian", "sandwich"])
def test_a_fit_with_vector_parameters(cov):
    data = grouped_data()
    assert_same_fit(pb.fit(grouped, data, cov=cov, device="cuda"), pb.fit(grouped, data, cov=cov))


def test_what_a_result_computes_later(tmp_path):
    found, expected = (pb.fit(weibull, lifetimes(), device=each) for each in ("cuda", "cpu"))
    profile = expected.conf_int(method="profile")
    np.testing.assert_allclose(found.conf_int(method="profile"), profile, rtol=1e-6)
    copy = pickle.loads(pickle.dumps(pb.fit(weibull, Foreign(lifetimes()), device="cuda")))
    np.testing.assert_allclose(copy.conf_int(method="profile"), profile, rtol=1e-6)
    found.save(tmp_path / "fit")
    assert_same_fit(pb.load(tmp_path / "fit"), expected)


def test_clusters_rows_and_comparisons():
    x = lifetimes()
    options = {"cluster": np.arange(x.size) % 7, "weights": np.arange(x.size) % 3.0}
    on_gpu = {name: Foreign(values) for name, values in options.items()}
    found, expected = (
        pb.fit(weibull, Foreign(x), device="cuda", **on_gpu),
        pb.fit(weibull, x, **options),
    )
    assert_same_fit(found, expected)
    np.testing.assert_allclose(found.pointwise_loglik(), expected.pointwise_loglik(), 1e-7)
    np.testing.assert_allclose(found.scores(), expected.scores(), atol=1e-7)
    assert pb.compare([found, expected]).delta_aic.max() < 1e-8


def test_arrays_on_the_gpu_beside_arrays_on_the_host():
    data = grouped_data()
    wide = np.column_stack([data["y"], data["X"]])
    mixed = data | {"y": Foreign(wide, lambda a: a[:, 0]), "X": Foreign(wide, lambda a: a[:, 1:])}
    assert_same_fit(pb.fit(grouped, mixed, device="cuda"), pb.fit(grouped, data))


def test_a_family_takes_data_and_weights_on_the_gpu():
    x = lifetimes(20_000).astype(np.float32)
    weights = np.random.default_rng(0).integers(3, size=x.size)
    assert_same_fit(pb.fit("gamma", Foreign(x), device="cuda"), pb.fit("gamma", x))
    found = pb.fit("gamma", Foreign(x), weights=Foreign(weights), device="cuda")
    assert_same_fit(found, pb.fit("gamma", x, weights=weights))


@pytest.mark.parametrize(
    ("value", "complaint"), [(np.nan, "NaN"), (np.inf, "infinite"), (-1.0, "outside the support")]
)
def test_bad_rows_on_the_gpu_are_named(value, complaint):
    x = lifetimes()
    x[[77, 2000]] = value
    with pytest.raises(pb.DataError, match=f"{complaint}.* in 2 rows, first in row 77"):
        pb.fit("gamma", Foreign(x), device="cuda")


def test_missing_rows_on_the_gpu_can_be_omitted():
    x = lifetimes()
    x[::9] = np.nan
    found = pb.fit(weibull, Foreign(x), nan_policy="omit", device="cuda")
    assert_same_fit(found, pb.fit(weibull, x[~np.isnan(x)]))


def test_laplace():
    found, expected = (pb.laplace(weibull, lifetimes(300), device=each) for each in ("cuda", "cpu"))
    assert found.mode == pytest.approx(expected.mode, rel=1e-8)
    assert found.stderr == pytest.approx(expected.stderr, rel=1e-7)
    assert found.pareto_k == pytest.approx(expected.pareto_k, abs=1e-3)


def test_sample():
    x = lifetimes(120)
    found = pb.sample(weibull, x, draws=700, chains=2, warmup=150, seed=1, device="cuda").summary()
    expected = pb.sample(weibull, x, draws=5000, seed=1).summary()
    assert (abs(found["mean"] - expected["mean"]) < 4 * found["mcse_mean"]).all()
    np.testing.assert_allclose(found["sd"], expected["sd"], rtol=0.15)


def test_an_exception_stops_the_sampler():
    data = grouped_data(50)
    data["group"][7] = -6
    with pytest.raises(IndexError, match="row 7 of the data"):
        pb.sample(grouped, data, device="cuda")


def test_one_weight_broadcast_over_the_rows_and_a_column_as_a_matrix():
    x = lifetimes(400)
    data = {"x": Foreign(x[:, None]), "unused": Foreign(x.astype(np.float16))}
    weights = Foreign([4.0], lambda one: np.broadcast_to(one, 400))
    found = pb.fit(weibull, data, weights=weights, cov="sandwich", device="cuda")
    assert_same_fit(found, pb.fit(weibull, x, weights=np.full(400, 4.0), cov="sandwich"))
    with pytest.raises(pb.DataError, match="It is on a GPU"):
        pb.Censored(Foreign(x), np.inf)


def test_labels_and_limits_from_arrays_on_the_gpu():
    y, site = np.array([5.0, 1, 2, 7, 9]), np.array([12, 3, 3, 12, 40])
    options = {"fixed": {"a['40']": 8}, "bounds": {"a": ("y.min", "y.max")}}
    found = pb.fit(by_site, {"y": Foreign(y), "site": Foreign(site)}, device="cuda", **options)
    assert found.summary()["estimate"].to_dict() == pytest.approx(
        {"a['3']": 1.5, "a['12']": 6, "a['40']": 8}
    )


def test_a_ragged_and_raw_column():
    y = pb.ragged(pb.raw(Foreign(np.array([1.0, np.nan, 3.0, 8.0]))), by=list("abab"))
    found = pb.fit(subject, {"y": y}, device="cuda")
    assert (found.params["mu"], found.stderr["mu"]) == pytest.approx((4, 3**-0.5))
