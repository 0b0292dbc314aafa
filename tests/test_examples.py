"""The examples run as written, and agree with independent answers."""

import functools
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

import probad as pb
from tests.autodiff.test_vectorize import closed_forms

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="module")
def quickstart():
    return runpy.run_path(str(ROOT / "examples" / "quickstart.py"))


def estimates(output, name):
    return [float(number) for number in re.findall(rf"^{name} +(\S+)", output, re.MULTILINE)]


def test_quickstart_agrees_with_scipy(quickstart, capsys):
    quickstart["main"]([])
    output, x = capsys.readouterr().out, quickstart["BEARINGS"]
    c, _, weibull_scale = stats.weibull_min.fit(x, floc=0)
    _, gumbel_scale = stats.gumbel_r.fit(x)
    assert estimates(output, "c") == pytest.approx([c], abs=0.001)
    assert estimates(output, "scale") == pytest.approx([weibull_scale, gumbel_scale], abs=0.01)


def test_quickstart_fits_a_csv_column(quickstart, capsys, tmp_path):
    (tmp_path / "a.csv").write_text("id,change\n1,-3\n2,0.5\n\n3,2\n4,4.5\n5,\n6,N/A\n")
    quickstart["main"]([str(tmp_path / "a.csv"), "change"])
    output, notes = capsys.readouterr()
    assert estimates(output, "loc")[0] == 1.0
    assert "skipped: 1" in notes and output.count("2 incomplete rows omitted") == 2


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbfsize,id\r\n1.5,1\r\n20,2\r\n",
        b"Gr\xf6\xdfen\n\nid; Size \n1;1.5\n;\n2; 2e1\n",
        'id\tsize\n1\t"1.5"\n2\t20\t\n'.encode("utf-16"),
        b"id;size\n1;1,5\n2;20\n",
        b'id,"two\nlines",size,note\n1,7,1.5,\n2,8,20,\n',
    ],
)
def test_quickstart_reads_files_as_spreadsheets_save_them(quickstart, tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content)
    assert quickstart["read_column"](tmp_path / "a.csv", "size").tolist() == [1.5, 20]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("size\n1,5\n", "line 2 has 2 fields"),
        ("id;size\n1;1,5\n2;2.5\n", "line 2: '1,5' is not a number"),
        ("id\tsize\n1\t1,500\n2\t900\n", "1,500 may mark thousands"),
        ("id;size\n1;1.500\n2;900\n", "1.500 may mark thousands"),
        ("id,size\n1,2\n2,<0.1\n", "line 3: '<0.1' is not a number"),
        ("id,size\n1,2\n2,3\nTotal,5\n", "line 4 looks like a total"),
        ("size,size\n1,2\n", "more than one column"),
        ("id,length\n1,2\n", "no column is named 'size'.*id,length"),
        ("size\n", "no rows"),
        ('size,note\n1,"open\n2,b\n', "quotation mark is misplaced or not closed"),
        ("size\n2\n<0.006\n", "line 3: '<0.006' is not a number. It is censored"),
    ],
)
def test_quickstart_stops_rather_than_guess(quickstart, tmp_path, content, message):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(SystemExit, match=message):
        quickstart["main"]([str(tmp_path / "a.csv"), "size"])


def run(name):
    return runpy.run_path(str(ROOT / "examples" / name))


def maximum(loglik, start):
    """Maximise `loglik` by Nelder–Mead, with the parameters scaled by their starting values."""
    options = {"xatol": 1e-5, "fatol": 1e-8, "maxfev": 5000}
    return -optimize.minimize(
        lambda u: -loglik(*(u * start)), np.ones(len(start)), method="Nelder-Mead", options=options
    ).fun


def assert_profile_ends(loglik, result, interval, others):
    """Check both endpoints. `loglik` takes the profiled quantity, then the `others`."""
    start = np.array([result.params[name] for name in others])
    assert result.problems == ()
    assert interval.lower < interval.upper
    for end in (interval.lower, interval.upper):
        drop = result.loglik - maximum(functools.partial(loglik, end), start)
        assert drop == pytest.approx(stats.chi2.isf(0.05, 1) / 2, abs=1e-5)


def test_return_level(capsys):
    names = run("return_level.py")

    def loglik(level, c, scale):
        loc = level - stats.genextreme.isf(0.01, c, 0, scale)
        return stats.genextreme.logpdf(names["maxima"], c, loc, scale).sum()

    profile = names["profile"]
    assert_profile_ends(loglik, names["result"], profile, ["c", "scale"])
    assert (
        f"profile interval: {profile.lower:.2f} to {profile.upper:.2f}" in capsys.readouterr().out
    )


def test_survival_regression():
    names = run("survival_regression.py")
    age, treated, months, died = names["trial"].to_numpy(float).T

    def loglik(ratio, shape, b0, b_age):
        hazard = (months / np.exp(b0 + b_age * age)) ** shape * ratio**treated
        return np.sum(died * np.log(shape * hazard / months) - hazard)

    assert 0.2 < died.mean() < 0.8
    assert_profile_ends(loglik, names["result"], names["ratio"], ["shape", "b0", "b_age"])


def test_signal_and_background():
    names = run("signal_and_background.py")
    result, masses = names["result"], names["masses"]

    def loglik(signal, background, mass, width, decay):
        gaussian = stats.norm.pdf(masses, mass, width)  # the window is ten widths away
        exponential = stats.truncexpon.pdf(masses, 60 / decay, 100, decay)
        return np.log(signal * gaussian + background * exponential).sum() - signal - background

    assert result.params["signal"] + result.params["background"] == pytest.approx(len(masses))
    others = ["background", "mass", "width", "decay"]
    assert_profile_ends(loglik, result, names["intervals"].loc["signal"], others)


def test_derivatives():
    names = run("derivatives.py")
    _, gradient, hessian = closed_forms(names["x"], 1, 2)
    np.testing.assert_allclose(names["gradient"], gradient, rtol=1e-13, strict=True)
    np.testing.assert_allclose(names["hessian"], hessian, rtol=1e-13, strict=True)


def test_the_three_methods_agree_on_the_hierarchical_example():
    with pytest.warns(pb.ProbadWarning, match="joint mode"):
        fit, laplace, draws = run("hierarchical.py")["main"]()
    assert fit.params["spread"] < draws["spread"].mean() and not draws.problems
    for name, truth in {"mean": 8.0, "spread": 1.5, "noise": 0.8}.items():
        centre, sd = draws[name].mean(), draws[name].std()
        assert centre == pytest.approx(truth, abs=3 * sd)
        assert [fit.params[name], laplace.mode[name]] == pytest.approx([centre] * 2, abs=1.5 * sd)
        assert [fit.stderr[name], laplace.stderr[name]] == pytest.approx([sd] * 2, rel=0.3)


def test_mixed_model(capsys):
    names = run("mixed_model.py")
    result, modes = names["result"], names["result"].latent["drift_subject"]["mode"]

    def loglik(theta):
        """Laplace's method for each subject, with SciPy's density and derivatives by hand."""
        coef, sd, (corr, threshold), total = theta[:2], theta[2:4], theta[4:], 0.0
        cov = np.outer(sd, sd) * [[1, corr], [corr, 1]]
        for subject, own in names["trials"].groupby("subject"):
            X, t = np.column_stack([np.ones(len(own)), own["hard"]]), own["seconds"].to_numpy()
            u = modes.loc[subject].to_numpy()
            for _ in range(8):
                drift = np.exp(X @ (coef + u))
                precision = X.T * (drift * (2 * drift * t - threshold)) @ X + np.linalg.inv(cov)
                gradient = X.T @ (drift * (threshold - drift * t)) - np.linalg.solve(cov, u)
                u = u + np.linalg.solve(precision, gradient)
            total += stats.invgauss.logpdf(t, 1 / (threshold * drift), scale=threshold**2).sum()
            total += stats.multivariate_normal.logpdf(u, cov=cov)
            total -= np.linalg.slogdet(precision / (2 * np.pi))[1] / 2
        return total

    theta, errors = result.coef_table()[["estimate", "stderr"]].to_numpy().T
    assert result.problems == ()
    assert result.loglik == pytest.approx(loglik(theta), abs=1e-6)
    for move in np.diag(0.05 * errors):
        assert max(loglik(theta + move), loglik(theta - move)) < result.loglik
    spreads, drifts = names["spreads"], names["drifts"]
    assert np.all((spreads["lower"] < [0.3, 0.15]) & (spreads["upper"] > [0.3, 0.15]))
    assert drifts.loc["someone new", "estimate"] == pytest.approx(np.exp(theta[:2].sum()))
    assert estimates(capsys.readouterr().out, "threshold") == pytest.approx([theta[5]], abs=1e-4)


def test_state_space(capsys):
    names = run("state_space.py")
    result, counts = names["result"], names["counts"]
    growth, capacity, noise = (result.params[name] for name in ("growth", "capacity", "noise"))
    states, is_seen = result.latent["log_size"], ~np.isnan(counts)
    x, identity = states["mode"].to_numpy(), np.eye(len(counts))

    # Laplace's method with a dense Hessian. `slopes` is the Jacobian of the shocks.
    crowding = growth * np.exp(x[:-1]) / capacity
    shocks = np.diff(x) - growth + crowding
    slopes = identity[1:] - (1 - crowding)[:, None] * identity[:-1]
    gradient = np.where(is_seen, counts - np.exp(x), 0) - slopes.T @ shocks / noise**2
    diagonal = is_seen * np.exp(x) + np.append(shocks * crowding, 0) / noise**2
    precision = slopes.T @ slopes / noise**2 + np.diag(diagonal)
    joint = stats.norm.logpdf(shocks, 0, noise).sum()
    joint += stats.poisson.logpmf(counts[is_seen], np.exp(x[is_seen])).sum()
    loglik = joint - np.linalg.slogdet(precision / (2 * np.pi))[1] / 2

    assert result.problems == ()
    assert result.loglik == pytest.approx(loglik, abs=1e-6)
    np.testing.assert_allclose(gradient, 0, atol=1e-6)
    variances = np.linalg.inv(precision).diagonal()
    np.testing.assert_allclose(states["conditional_sd"] ** 2, variances, rtol=1e-6)
    np.testing.assert_allclose(names["estimated"]["estimate"], np.exp(x))
    for name, truth in {"growth": 0.4, "capacity": 60, "noise": 0.2}.items():
        assert result.params[name] == pytest.approx(truth, abs=3 * result.stderr[name])
    assert estimates(capsys.readouterr().out, "84") == pytest.approx([np.exp(x[-1])], abs=0.06)


@pytest.mark.slow
def test_peak_regression():
    names = run("peak_regression.py")
    table = names["result"].coef_table()
    true = [1.2, 5.0, 91.2, -0.08, np.log(1.5), np.log(2.4 / 1.5)]
    assert np.all(np.abs(table.estimate - true) < 3 * table.stderr)
    lost = stats.crystalball.cdf(85, 1.2, 5.0, 91.2 - 0.08 * 8, np.array([1.5, 2.4]))
    assert np.all(np.abs(names["lost"].estimate - lost) < 3 * names["lost"].stderr)
