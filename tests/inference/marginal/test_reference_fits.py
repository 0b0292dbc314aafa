"""Mixed models against glmmTMB, lme4 and TMB, at the tolerances of the reference's README."""

import math

import numpy as np
import pytest

import probad as pb
from probad import distributions as d
from tests.inference.marginal.models import autoregressive_counts, reference


@pb.likelihood(
    log_ke=pb.real(start=-2.5),
    log_ka=pb.real(),
    log_cl=pb.real(start=-3),
    sd_a=pb.positive(),
    sd_c=pb.positive(),
    sigma=pb.positive(),
    a=pb.latent(d.norm(0, "sd_a"), shape="Subject.levels"),
    c=pb.latent(d.norm(0, "sd_c"), shape="Subject.levels"),
)
def one_compartment(conc, Time, Dose, Subject, log_ke, log_ka, log_cl, sigma, a, c):
    ke, ka, cl = math.exp(log_ke), math.exp(log_ka + a[Subject]), math.exp(log_cl + c[Subject])
    curve = (math.exp(-ke * Time) - math.exp(-ka * Time)) / (ka - ke)
    return d.norm.logpdf(conc, Dose * ke * ka / cl * curve, sigma)


def regression(name, formula):
    if name.startswith("cbpp"):
        return pb.regression("binom", "incidence ~ period + (1 | herd)", n="size")
    if name == "salamanders":
        return pb.regression(d.zero_inflated(d.nbinom_mean), formula, zero_p="~ mined")
    return pb.regression("poisson" if name == "grouseticks" else "norm", formula)


def assert_matches(estimates, errors, expected):
    expected = list(expected)
    wanted, stderr = (np.array([each[key] for each in expected]) for key in ("estimate", "stderr"))
    assert np.abs((np.ravel(estimates) - wanted) / stderr).max() < 1e-3
    np.testing.assert_allclose(np.ravel(errors), stderr, rtol=1e-3)


def assert_mode_matches(row, expected):
    assert abs(row["mode"] - expected["mode"]) < 1e-3 * expected["total_sd"]
    wanted = expected["conditional_sd"], expected["total_sd"]
    np.testing.assert_allclose([row["conditional_sd"], row["stderr"]], wanted, rtol=1e-3)


def assert_sound(result, expected):
    assert result.converged
    assert not result.problems
    assert result.loglik == pytest.approx(expected["loglik"], abs=1e-6)
    assert result.n_params == expected["parameters"]


@pytest.mark.parametrize(
    "name",
    [
        "sleepstudy",
        "sleepstudy_reml",
        "cbpp",
        "cbpp_quadrature",
        "penicillin",
        "salamanders",
        "grouseticks",
    ],
)
def test_formulas(name):
    expected, data = reference(name)
    options = {"sleepstudy_reml": {"reml": True}, "cbpp_quadrature": {"nodes": 25}}.get(name, {})
    result = pb.fit(regression(name, expected["formula"]), data, **options)
    assert_sound(result, expected)
    params, errors = result.params, result.stderr
    main = next(iter(params)).removesuffix("_coef")
    for key, own in (("coefficients", f"{main}_coef"), ("zero_coefficients", "zero_p_coef")):
        if key in expected:
            assert_matches(params[own], errors[own], expected[key].values())
    for key, scale in expected["scales"].items():
        term, _, group = key[key.find("(") + 1 : -1].rpartition("|")
        if key == "size":
            found = result.derived(lambda alpha: 1 / alpha)
            assert_matches(found["estimate"], found["stderr"], [scale])
        elif key == "sigma":
            assert_matches(params["scale"], errors["scale"], [scale])
        else:
            own, at = (
                (f"{main}_{group}_sd", int(term == "Days"))
                if term
                else (f"{main}_{group}_corr", (0, 1))
            )
            assert_matches(params[own][at], errors[own][at], [scale])
    for mode in expected.get("modes", ()):
        table = result.latent[f"{main}_{mode['group']}"]
        by_text = table.set_axis([tuple(map(str, labels)) for labels in table.index])
        assert_mode_matches(by_text.T[mode["level"], mode["term"].strip("()")], mode)


def test_a_mean_that_is_not_linear_in_its_effects():
    expected, data = reference("theoph")
    result = pb.fit(one_compartment, data)
    assert_sound(result, expected)
    names = "log_ke", "log_ka", "log_cl", "sd_a", "sd_c", "sigma"
    wanted = *expected["coefficients"].values(), *expected["scales"].values()
    assert_matches([result.params[n] for n in names], [result.stderr[n] for n in names], wanted)
    for mode in expected["modes"]:
        table = result.latent["a" if mode["term"] == "log_ka" else "c"]
        assert_mode_matches(table.loc[mode["level"]], mode)


def test_an_autoregression():
    expected, data = reference("discoveries")
    result = pb.fit(autoregressive_counts, {"y": data["count"].to_numpy()})
    assert_sound(result, expected)
    wanted = *expected["coefficients"].values(), *expected["scales"].values()
    assert_matches(list(result.params.values()), list(result.stderr.values()), wanted)
    for mode in expected["modes"]:
        assert_mode_matches(result.latent["u"].iloc[int(mode["level"]) - 1860], mode)


def test_a_variance_at_zero():
    expected, data = reference("dyestuff2")
    with pytest.warns(pb.ProbadWarning, match=r"loc_Batch_sd\[Intercept\] = 0"):
        result = pb.fit(pb.regression("norm", expected["formula"]), data)
    assert [(p.code, p.parameters) for p in result.problems] == [
        ("at_bound", ("loc_Batch_sd[Intercept]",))
    ]
    assert result.converged
    assert result.params["loc_Batch_sd"] == 0
    assert result.loglik == pytest.approx(expected["loglik"], abs=1e-6)
    assert_matches(
        result.params["loc_coef"], result.stderr["loc_coef"], expected["coefficients"].values()
    )
    assert_matches(result.params["scale"], result.stderr["scale"], [expected["scales"]["sigma"]])


@pytest.mark.parametrize("name", ["sleepstudy", "sleepstudy_reml", "penicillin"])
def test_linear_models_match_their_closed_form(name):
    expected, data = reference(name)
    result = pb.fit(regression(name, expected["formula"]), data, reml=name.endswith("reml"))
    params, y = result.params, data[expected["formula"].split()[0]].to_numpy()
    X = np.ones((len(y), 1)) if name == "penicillin" else np.c_[np.ones(len(y)), data["Days"]]
    cov = params["scale"] ** 2 * np.eye(len(y))
    for group in ("plate", "sample") if name == "penicillin" else ("Subject",):
        terms, labels = X * params[f"loc_{group}_sd"], data[group].to_numpy()
        cov += (labels == labels[:, None]) * (
            terms @ params.get(f"loc_{group}_corr", np.eye(1)) @ terms.T
        )
    information = X.T @ np.linalg.solve(cov, X)
    beta = np.linalg.solve(information, X.T @ np.linalg.solve(cov, y))
    residuals = y - X @ beta
    twice = residuals @ np.linalg.solve(cov, residuals) + np.linalg.slogdet(math.tau * cov)[1]
    twice += np.linalg.slogdet(information / math.tau)[1] * name.endswith("reml")
    assert result.loglik == pytest.approx(-twice / 2, abs=1e-9)
    np.testing.assert_allclose(params["loc_coef"], beta, rtol=1e-8)
