"""Sound fits of the models most likely to be taken for multimodal ones or for joint modes."""

import math

import numpy as np
import pytest
from scipy import special, stats

import probad as pb
from probad import distributions as d

# Each of these takes a generator, a number of rows and a unit, and draws a model, data and options.


def student(rng, n, unit):
    return d.t, unit * (5 + rng.standard_t(2.5, n + 300)), {}


def cauchy(rng, n, unit):
    return d.cauchy, unit * rng.standard_cauchy(n), {"fixed": {"scale": unit} if n % 2 else {}}


TWO_NORMALS = d.mixture(d.norm, d.norm)


def two_normals(rng, n, unit):
    is_second = rng.random(n + 100) < rng.uniform(0.25, 0.75)
    return TWO_NORMALS, unit * rng.normal(rng.uniform(5, 9) * is_second, 1 + 0.5 * is_second), {}


def angle(rng, n, unit):
    direction = rng.uniform(-10, 10)
    prior = {"loc": d.norm(direction, rng.uniform(0.3, 10))} if n % 2 else None
    return d.vonmises, rng.vonmises(direction, 4, n), {"prior": prior}


@pb.likelihood(height=pb.real(), rate=pb.positive(), phase=pb.real(), sd=pb.real())
def wave(t, y, height, rate, phase, sd):
    return -0.5 * ((y - height * math.sin(rate * t + phase)) / sd) ** 2 - 0.5 * math.log(sd * sd)


def oscillation(rng, n, unit):
    t, rate = np.arange(n + 40) if n % 2 else rng.uniform(0, n, n + 40), rng.uniform(0.3, 2)
    y = unit * (2 * np.sin(rate * t + 1) + rng.normal(size=t.size))
    start = {"height": unit, "rate": rate, "phase": 0.7, "sd": unit}
    return wave, {"t": t, "y": y}, {"start": start}


@pb.likelihood(top=pb.positive(), half=pb.positive(), sd=pb.positive())
def saturating(dose, y, top, half, sd):
    return d.norm.logpdf(y, top * dose / (half + dose), sd)


def dose_response(rng, n, unit):
    dose = rng.uniform(0, 10, n)
    data = {"dose": dose, "y": unit * rng.normal(dose / (2 + dose), 0.05)}
    return saturating, data, {"start": {"top": unit, "sd": unit}}


@pb.likelihood(share=pb.interval(0, 1), centre=pb.interval(0, 20), width=pb.positive())
def spectrum(x, share, centre, width):
    return math.log(share * d.norm.pdf(x, centre, width) + (1 - share) / 20)


def signal(rng, n, unit):
    x = np.append(rng.uniform(0, 20, n + 100), rng.normal(rng.uniform(7, 13), 0.7, n // 3 + 50))
    return spectrum, x, {}


@pb.likelihood(a=pb.real(), beta=pb.real(shape="X.1"), sd=pb.positive())
def linear(y, X, a, beta, sd):
    return d.norm.logpdf(y, a + X @ beta, sd)


def covariates(rng, n):
    X = rng.normal(rng.uniform(-1, 1), 1, (n + 40, rng.integers(3, 9)))
    return X, X @ rng.normal(0, 0.4, X.shape[1])


def ridge_regression(rng, n, unit):
    X, mean = covariates(rng, n)
    options = {"prior": {"beta": d.norm(0, unit * rng.uniform(0.2, 5))}, "start": {"sd": unit}}
    return linear, {"y": unit * rng.normal(mean), "X": X}, options


@pb.model(a=pb.real(), beta=pb.real(shape="X.1"), sd=pb.positive())
def whole_linear(y, X, a, beta, sd):
    residuals = (y - a - X @ beta) / sd
    return -0.5 * (residuals @ residuals + beta @ beta) - len(y) * math.log(sd)


def whole_regression(rng, n, unit):
    X, mean = covariates(rng, n)
    return whole_linear, {"y": rng.normal(mean), "X": X}, {}


@pb.model(a=pb.real(), beta=pb.real(shape="X.1"))
def whole_logistic(y, X, a, beta):
    eta = a + X @ beta
    return y @ eta - np.logaddexp(0.0, eta).sum() - 0.1 * (beta @ beta)


def whole_classes(rng, n, unit):
    X, eta = covariates(rng, n + 30)
    return (
        whole_logistic,
        {"y": 1.0 * stats.bernoulli.rvs(special.expit(eta), random_state=rng), "X": X},
        {},
    )


KINDS = [
    student,
    cauchy,
    two_normals,
    angle,
    oscillation,
    dose_response,
    signal,
    ridge_regression,
    whole_regression,
    whole_classes,
]


def draw(kind, rng):
    return kind(rng, int(10 ** rng.uniform(1.4, 3.3)), 10 ** rng.uniform(-8, 8))


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_thousand_sound_fits_raise_no_problem(kind):
    rng = np.random.default_rng([2718, KINDS.index(kind)])
    for _ in range(1000 // len(KINDS)):
        model, data, options = draw(kind, rng)
        assert pb.fit(model, data, **options).problems == ()
