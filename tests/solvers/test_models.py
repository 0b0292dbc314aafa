"""Published models, written with `odeint`."""

import json
import math

import numpy as np
import pytest

import probad as pb
from benchmarks import posteriors
from probad import distributions as d
from probad.mcmc import convergence
from tests.inference.marginal.models import reference
from tests.inference.marginal.test_reference_fits import assert_matches
from tests.inference.sampling.models import sample_warned

pytestmark = pytest.mark.slow


@pb.model(theta=pb.positive(shape=4), z_init=pb.positive(shape=2), sigma=pb.positive(shape=2))
def hares_and_lynxes(ts, y_init, y, theta, z_init, sigma):
    def growth(_, z):
        return (theta[0] - theta[1] * z[1]) * z[0], (theta[3] * z[0] - theta[2]) * z[1]

    z = pb.odeint(growth, z_init, ts, rtol=1e-6, atol=1e-6, max_steps=500)
    return d.lognorm.logpdf(y_init, sigma, 0, z_init).sum() + d.lognorm.logpdf(y, sigma, 0, z).sum()


@pytest.mark.skipif(
    not posteriors.DIRECTORY.exists(), reason="posteriordb is not beside the checkout"
)
def test_lotka_volterra_matches_its_reference():
    options = posteriors.lotka_volterra(posteriors.load("lotka_volterra"))
    result, _ = sample_warned(hares_and_lynxes, options["data"], prior=options["prior"], seed=1)
    known = json.loads((posteriors.DIRECTORY / "lotka_volterra/reference.json").read_text())
    for label, expected in known["parameters"].items():
        own = result[label[:-3]][..., int(label[-2]) - 1]
        error = np.hypot(convergence.mcse_mean(own), expected["mcse_mean"])
        assert abs(own.mean() - expected["mean"]) < 4 * error
        assert own.std() == pytest.approx(expected["sd"], 0.1)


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
def gut_and_blood(conc, Time, Dose, Subject, log_ke, log_ka, log_cl, sigma, a, c):
    ke, ka, cl = math.exp(log_ke), math.exp(log_ka + a[Subject]), math.exp(log_cl + c[Subject])
    amounts = pb.odeint(lambda _, y: (-ka * y[0], ka * y[0] - ke * y[1]), (Dose, 0), [Time])
    return d.norm.logpdf(conc, amounts[0, 1] * ke / cl, sigma)


def test_theophylline_with_effects_for_each_subject_matches_tmb():
    expected, data = reference("theoph")
    result = pb.fit(gut_and_blood, data)
    assert not result.problems
    names = "log_ke", "log_ka", "log_cl", "sd_a", "sd_c", "sigma"
    wanted = *expected["coefficients"].values(), *expected["scales"].values()
    assert_matches([result.params[n] for n in names], [result.stderr[n] for n in names], wanted)
