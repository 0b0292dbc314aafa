"""The hard cases that lie in a family's formulas."""

import pytest

import probad as pb
from probad import distributions as d
from tests.hard_cases.cases import assert_point, load, points


@pytest.mark.parametrize(
    "case_id",
    [
        "gamma-logsf-shape-derivatives",
        "t-logcdf-df-derivatives",
        "truncated-norm-far-tail",
        "poisson-zero-count-zero-rate",
        "beta-shapes-exactly-one",
        "genextreme-shape-through-zero",
        "nbinom-near-poisson-limit",
    ],
)
def test_value_gradient_and_hessian(case_id):
    case = load(case_id)
    given = case["input"]
    family = getattr(d, given["family"])
    if given["truncate"]:
        family = d.truncated(family, *given["truncate"])
    method, names = getattr(family, given["function"]), tuple(given["params"])
    for point, expected in points(case):
        bound = method.signature.bind(point.pop("x"), **point, **given["fixed"])
        bound.apply_defaults()
        value, gradient = pb.value_and_grad(method, names)(*bound.args)
        assert_point(value, gradient, pb.hessian(method, names)(*bound.args), expected, case["tol"])
