"""NIST's nonlinear regressions, as likelihoods with the deviation free."""

import json
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probad as pb
from tests.inference.mle.test_reference_fits import REFERENCE, pytestmark  # noqa: F401


def model_of(problem, columns):
    names = [*columns, *problem["parameters"], "sigma"]
    scope = {name: getattr(np, name) for name in ("exp", "log", "sin", "cos", "arctan", "pi")}
    residual = f"({problem['response']} - ({problem['formula']}))"
    return eval(f"lambda {', '.join(names)}: -0.5 * ({residual} / sigma)**2 - log(sigma)", scope)


def runs():
    for name, problem in json.loads((REFERENCE / "nist/nls.json").read_text())["problems"].items():
        data = {key: problem[key] for key in ("y", "x", "x1", "x2") if key in problem}
        model = model_of(problem, data)
        for which in ("start1", "start2"):
            start = dict(zip(problem["parameters"], problem[which], strict=True), sigma=1.0)
            with warnings.catch_warnings(action="ignore", category=pb.ProbadWarning):
                result = pb.fit(model, data, start=start, bounds={"sigma": (0, None)})
            yield f"{name} {which}", problem, result


@pytest.mark.slow
def test_certified_digits_or_a_reported_problem():
    missed = []
    for name, problem, result in runs():
        found = [result.params[key] for key in problem["parameters"]]
        if not np.allclose(found, problem["certified_values"], rtol=1e-6, atol=0):
            missed.append(name)
        elif not name.startswith("Lanczos1"):  # whose residuals are all rounding error
            assert result.converged, name
            errors = [result.stderr[key] for key in problem["parameters"]]
            assert_allclose(errors, problem["recomputed"]["mle_sd"], rtol=1e-5, err_msg=name)
    assert not missed
