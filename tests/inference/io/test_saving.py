import gzip
import io
import json
import math
import pickle
import stat
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from pandas.testing import assert_frame_equal, assert_series_equal

import probad as pb
from probad import distributions as d
from probad.inference.io import records
from tests.inference.search.test_hessian_free import counts

VERSION_1 = Path(__file__).with_name("saved")
FIT = VERSION_1 / "fit.probad"
VERSION_2 = VERSION_1 / "labelled.probad"
X = np.random.default_rng(0).normal(2.0, 1.5, 60)
FIT_ATTRIBUTES = (
    "params",
    "stderr",
    "loglik",
    "logp",
    "aic",
    "bic",
    "nobs",
    "n_omitted",
    "converged",
)


@pb.model(a=pb.real(), b=pb.real(), s=pb.interval(0, 5), p=pb.simplex(3))
def whole(a, b, s, p):
    return -((a + b - 1) ** 2) - 50 * (s - 2) ** 2 + (np.array([20, 30, 50]) * np.log(p)).sum()


@pytest.fixture
def round_trip(tmp_path):
    def saved_and_loaded(result):
        result.save(tmp_path / "first")
        loaded = pb.load(str(tmp_path / "first"))
        loaded.save(tmp_path / "second")
        assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()
        assert type(loaded) is type(result)
        assert (repr(loaded), loaded.problems) == (repr(result), result.problems)
        assert_frame_equal(loaded.summary(), result.summary(), check_exact=True)
        return loaded

    return saved_and_loaded


def assert_same(loaded, result, *names):
    for name in names:
        assert_equal(getattr(loaded, name), getattr(result, name), name)
        assert type(getattr(loaded, name)) is type(getattr(result, name))
    assert_frame_equal(loaded.cov, result.cov, check_exact=True)


def test_a_fit_round_trips_and_refuses_what_needs_the_model(round_trip):
    result = pb.fit(d.norm, [*X, math.nan], nan_policy="omit")
    loaded = round_trip(result)
    assert_same(loaded, result, *FIT_ATTRIBUTES)
    assert_frame_equal(loaded.conf_int(), result.conf_int(), check_exact=True)
    ratios = (each.derived(lambda loc, scale: loc / scale) for each in (loaded, result))
    assert_series_equal(*ratios, check_exact=True)
    assert repr(loaded.distribution) == repr(result.distribution)
    with pytest.raises(pb.ProbadError, match=r"A profile needs the model.*load"):
        loaded.conf_int(method="profile")
    with pytest.raises(pb.ProbadError, match="A profile needs the model"):
        loaded.derived(lambda loc: loc, method="profile")


def test_constraints_and_problems_round_trip(round_trip):
    with pytest.warns(pb.ProbadWarning, match="do not determine a, b"):
        result = pb.fit(whole)
    loaded = round_trip(result)
    assert_same(loaded, result, *FIT_ATTRIBUTES)
    assert_frame_equal(loaded.conf_int(), result.conf_int(), check_exact=True)
    with pytest.raises(pb.ProbadError, match="not identified needs the model"):
        loaded.derived(lambda a, b: a + b)


def test_laplace_and_its_draws_round_trip(round_trip):
    result = pb.laplace(whole, fixed={"b": 0.5})
    loaded = round_trip(result)
    assert_same(loaded, result, "mode", "stderr", "unconstrained", "log_evidence", "pareto_k")
    draws = result.sample(20, seed=3)
    draws.stats |= {"diverging": np.arange(20)[None] == 3, "n_steps": np.ones((1, 20), np.int32)}
    assert_equal(dict(loaded.sample(20, seed=3)), dict(draws))
    loaded_draws = round_trip(draws)
    assert_equal(dict(loaded_draws), dict(draws))
    for name, values in draws.stats.items():
        assert_equal(loaded_draws.stats[name], values, strict=True)
    assert set(loaded_draws.to_datatree()) == {"posterior", "sample_stats"}
    with pytest.raises(pb.ProbadError, match="needs the model"):
        loaded_draws.to_datatree(log_likelihood=True)


def test_laplace_without_a_gaussian_round_trips(round_trip):
    with pytest.warns(pb.ProbadWarning, match="no Gaussian"):
        loaded = round_trip(pb.laplace(whole))
    assert math.isnan(loaded.log_evidence)
    with pytest.raises(pb.ProbadError, match="nothing to draw from"):
        loaded.sample(1)


@pytest.mark.parametrize("run", [pb.fit, pb.laplace])
def test_a_covariance_too_large_to_form_is_never_written_out(run, round_trip, tmp_path):
    k = 1 + np.arange(2600) % 5
    with pytest.warns(pb.ProbadWarning, match="2,600 free parameters"):
        result = run(counts, {"k": k, "group": np.arange(2600), "J": 2600})
    if run is pb.laplace:
        assert np.isnan(result.unconstrained.cov[0]).all()
    pickled = pickle.dumps(result)
    for each in (round_trip(result), pickle.loads(pickled)):
        assert_allclose(each.summary().iloc[:, 0], np.log(k), atol=1e-4)
        assert each.summary()["stderr"].isna().all()
        assert "No standard errors. There are 2,600 free" in repr(each)
        assert "... 2,592 more" in each._repr_html_()
        with pytest.raises(pb.ProbadError, match="at most 2,500"):
            each.sample(1) if run is pb.laplace else each.corr
    assert max(len(pickled), (tmp_path / "first").stat().st_size) < 500_000


@pytest.mark.parametrize(
    "family",
    [d.categorical, d.truncated(d.mixture(d.truncated(d.expon, 0.0, np.inf), d.norm), upper=1 / 3)],
)
def test_every_kind_of_family_is_encoded_exactly(family):
    encoded = json.loads(json.dumps(records.encode_family(family), allow_nan=False))
    assert pickle.dumps(records.decode_family(encoded)) == pickle.dumps(family)


def test_files_of_version_1_still_open():
    fit = pb.load(VERSION_1 / "fit.probad")  # truncated(expon, 1) to 2, 3 and 7
    assert fit.params == pytest.approx({"loc": 0, "scale": 3})
    assert fit.derived(lambda scale: scale).stderr == pytest.approx(math.sqrt(3))
    assert fit.conf_int().upper["scale"] == pytest.approx(3 * math.exp(1.959964 / math.sqrt(3)))
    assert (fit.nobs, fit.converged, fit.distribution.support()) == (3, True, (1, math.inf))
    assert fit.aic == pytest.approx(2 + 6 * math.log(3) + 6)

    laplace = pb.load(VERSION_1 / "laplace.probad")  # categorical to 20, 30 and 50 of each
    assert_allclose(laplace.mode["p"], np.array([21, 31, 51]) / 103)
    assert_allclose(laplace.sample(4000, seed=0)["p"].std(axis=1)[0], laplace.stderr["p"], 0.05)
    assert laplace.log_evidence is None

    posterior = pb.load(VERSION_1 / "posterior.probad")
    assert posterior["scale"].tolist() == [[1, 2, 3], [4, 5, 6]]
    assert posterior.stats["diverging"].sum() == 1
    assert [(p.code, p.parameters) for p in posterior.problems] == [("low_ess", ("scale",))]


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    result, path = pb.load(VERSION_1 / "fit.probad"), tmp_path / "kept"
    path.write_text("precious")
    path.chmod(0o600)

    def full(*args, **kwargs):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(np, "save", full)
        result.save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["precious"]
    (tmp_path / "link").symlink_to(path)
    result.save(tmp_path / "link")
    assert pb.load(path).params == result.params
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with pytest.raises(OSError, match="is a folder"):
        result.save(tmp_path)
    with pytest.raises(FileNotFoundError, match="no folder"):
        result.save(tmp_path / "absent" / "fit")


def loaded_from(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    return pb.load(tmp_path / "file")


def test_no_cut_or_changed_byte_is_misread(tmp_path):
    good = (VERSION_1 / "posterior.probad").read_bytes()
    right = loaded_from(tmp_path, good)
    for at in range(0, len(good), 3):
        with pytest.raises(pb.DataError, match=r"damaged: it is (cut short|empty)"):
            loaded_from(tmp_path, good[:at])
        try:
            loaded = loaded_from(tmp_path, good[:at] + bytes([good[at] ^ 0x11]) + good[at + 1 :])
        except pb.DataError:
            continue
        assert_equal((dict(loaded), loaded.stats), (dict(right), right.stats))
        assert loaded.problems == right.problems


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def declaring(*shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    return buffer.getvalue()


def altered(changes, members=(), folder="", method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(VERSION_1 / "fit.probad") as archive:
        contents = {name: archive.read(name) for name in sorted(archive.namelist())}
    contents["probad.json"] = json.dumps(json.loads(contents["probad.json"]) | changes)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in (contents | dict(members)).items():
            archive.writestr(folder + name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: b"x,y\n1,2\n", "not a result that probad saved"),
        (lambda: npy(np.ones(9)), "not a result that probad saved"),
        (lambda: pickle.dumps({}), "looks like a pickle"),
        (lambda: gzip.compress(altered({})), "compressed with gzip"),
        (lambda: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (lambda: FIT.read_bytes().replace(b"\n", b"\r\n"), "altered. Copy it again as a binary"),
        (lambda: FIT.read_bytes().decode(errors="replace").encode(), "as a binary"),
        (lambda: altered({}, folder="fit/"), "packed again inside a folder"),
        (lambda: altered({}, {"probad.json": "{,}"}), "not JSON.*line 1"),
        (lambda: altered({"converged": "false"}), "converged cannot be 'false'"),
        (lambda: altered({"loglik": None}), "loglik cannot be None"),
        (lambda: altered({"arrays": ["values", "theta", "root"]}), "'cov' is missing"),
        (lambda: altered({"version": 3}), "version 3.*upgrade"),
        (lambda: altered({"version": "1"}), "no format version"),
        (lambda: altered({"kind": "other"}), "'other' is missing or unknown"),
        (lambda: altered({"family": "nrom"}), "no family named 'nrom'"),
        (lambda: altered({}, {"cov.npy": npy(np.eye(2))}), "cov has the wrong shape"),
        (lambda: altered({}, {"cov.npy": npy(np.array([[{}]]))}), "Object arrays cannot be"),
        (lambda: altered({}, {"cov.npy": declaring(10**6, 10**6)}), "declares the shape"),
        (lambda: altered({}, {"root.npy": declaring(0, 10**12)}), "declares the shape"),
        (lambda: altered({"parameters": [{"shape": [0, 10**12]}]}), "vast axes"),
        (lambda: altered({}, {"x": bytes(20 << 20)}, method=zipfile.ZIP_DEFLATED), "unpack to"),
        (lambda: altered({}, method=zipfile.ZIP_BZIP2), "other than deflate"),
    ],
)
def test_other_files_get_a_clear_error(tmp_path, content, message):
    with pytest.raises(pb.DataError, match=message):
        loaded_from(tmp_path, content())


def test_an_archive_packed_in_another_order_is_the_same(tmp_path):
    assert repr(
        loaded_from(tmp_path, altered({"unknown": 1}, method=zipfile.ZIP_DEFLATED))
    ) == repr(pb.load(FIT))


def test_a_write_protected_file_is_not_replaced(tmp_path):
    (path := tmp_path / "kept").write_text("precious")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="write-protected"):
        pb.load(FIT).save(path)
    assert path.read_text() == "precious" and list(tmp_path.iterdir()) == [path]


def test_an_archive_of_other_arrays_is_refused(tmp_path):
    np.savez(tmp_path / "arrays.npz", theta=np.ones(3))
    with pytest.raises(pb.DataError, match="not a result that probad saved"):
        pb.load(tmp_path / "arrays.npz")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": [None, None]}, "has 1 axes, but labels for 2"),
        ({"labels": [{"values": ["a"]}]}, "length 3 has 1 labels"),
        ({"labels": [{"values": ["a", "b", ["c"]]}]}, "a label cannot be"),
        ({"labels": [{"values": ["a", "b", "a"], "name": "", "is_index": True}]}, "Two labels"),
        ({"fixed": [True, False, 0]}, "fixed cannot be 0"),
        ({"lower": [0, 1]}, "cannot reshape"),
    ],
)
def test_damaged_labels_and_entries_get_a_clear_error(tmp_path, change, message):
    with zipfile.ZipFile(VERSION_2) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members["probad.json"])
    assert header["version"] == 2
    header["parameters"][0] |= change
    with pytest.raises(pb.DataError, match=f"damaged: .*{message}"):
        loaded_from(tmp_path, altered({}, members | {"probad.json": json.dumps(header)}))
