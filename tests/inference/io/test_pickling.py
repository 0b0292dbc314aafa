import pickle
import subprocess
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import probad as pb
from probad import distributions as d

X = np.random.default_rng(0).normal(2.0, 1.5, 60)


@pb.likelihood(once=lambda mu: -0.5 * mu**2, mu=pb.real())
def with_a_lambda(x, mu):
    return -0.5 * (x - mu) ** 2


@pb.likelihood(mu=pb.real(), p=pb.simplex(2))
def at_module_level(x, mu, p, *, width=1.5):
    return d.norm.logpdf(x, mu, width) + np.log(p[int(x > 2)])


def test_a_model_pickles_with_its_defaults():
    model = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(at_module_level))))
    assert repr(model) == repr(at_module_level)
    assert model(1.0, 0.5, [0.2, 0.8]) == at_module_level(1.0, 0.5, [0.2, 0.8])
    assert model._parameters["p"].constraint is at_module_level._parameters["p"].constraint


def test_an_unpickled_fit_still_profiles_and_holds_only_the_columns_in_use():
    data = pd.DataFrame({"x": X, "notes": [f"{i}" * 1000 for i in range(60)]})
    result = pb.fit(at_module_level, data, prior={"mu": d.norm(0, 5)}, weights=np.arange(60) % 3)
    pickled = pickle.dumps(result)
    assert len(pickled) < 10_000
    again = pickle.loads(pickled)
    assert repr(again) == repr(result)
    assert_frame_equal(*(each.conf_int("mu", method="profile") for each in (again, result)))


@pytest.mark.parametrize("kind", ["frequency", "sampling"])
def test_a_family_keeps_its_censoring_and_its_weights(kind):
    data = pb.Censored(X, np.where(X > 4, np.inf, X))
    result = pb.laplace(d.norm, data, weights=np.linspace(1, 3, 60), weight_kind=kind)
    again, theta = pickle.loads(pickle.dumps(result)), np.array([1.0, 2.0])
    assert again._model.value(theta) == result._model.value(theta)
    draws = pickle.loads(pickle.dumps(again.sample(5, seed=1)))
    assert_frame_equal(draws.to_dataframe(), result.sample(5, seed=1).to_dataframe())


def test_cloudpickle_takes_a_local_model_and_a_lambda():
    shift = 3.0

    @pb.model(mu=pb.real())
    def local(mu):
        return -((mu - shift) ** 2)

    assert pickle.loads(cloudpickle.dumps(local))(mu=1.0) == -4
    result = pickle.loads(cloudpickle.dumps(pb.fit(with_a_lambda, X)))
    ends = result.conf_int(method="profile").loc["mu"]
    assert ends.tolist() == pytest.approx(X.sum() / 61 + np.array([-1, 1]) * 1.959964 / 61**0.5)


def test_a_model_in_a_script_reaches_a_process_that_lacks_the_script():
    script = """
import pickle, sys, cloudpickle, probad as pb

@pb.model(mu=pb.real())
def in_script(mu):
    return -(mu - 3) ** 2

assert pickle.loads(pickle.dumps(in_script))(1) == -4
sys.stdout.buffer.write(cloudpickle.dumps(in_script))
"""
    root = Path(pb.__file__).parents[1]
    sent = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, check=True)
    assert pickle.loads(sent.stdout)(mu=0) == -9
