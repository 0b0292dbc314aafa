import math
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import probad as pb
from probad import distributions as d
from probad.inference.report.text import estimate_and_error

X = np.random.default_rng(0).gamma(4.0, 2.0, 200)


@pytest.fixture(scope="module")
def result():
    return pb.fit(d.gamma, X)


def test_covariance_is_the_inverse_information(result):
    a, scale = result.params["a"], result.params["scale"]
    information = np.array([[special.polygamma(1, a), 1 / scale], [1 / scale, a / scale**2]])
    cov = np.linalg.inv(len(X) * information)
    assert list(result.cov.index) == list(result.corr.columns) == ["a", "scale"]
    assert_allclose(result.cov, cov, rtol=1e-6)
    correlation = cov[0, 1] / math.sqrt(cov[0, 0] * cov[1, 1])
    assert_allclose(result.corr, [[1, correlation], [correlation, 1]], rtol=1e-6)


def test_criteria_count_only_free_parameters(result):
    loglik = stats.gamma.logpdf(X, **result.params).sum()
    expected = [loglik, 4 - 2 * loglik, 2 * math.log(200) - 2 * loglik]
    assert_allclose([result.logp, result.aic, result.bic], expected, rtol=1e-12)


def test_summary_and_text_show_fixed_parameters(result):
    summary = result.summary()
    assert summary["estimate"].to_dict() == result.params
    assert summary["stderr"].dropna().to_dict() == result.stderr
    assert summary["fixed"].to_dict() == {"a": False, "loc": True, "scale": False}
    lines = repr(result).splitlines()
    assert lines[0] == "Fit of gamma to 200 observations: converged"
    assert lines[-3].split() == ["a", f"{result.params['a']:.3f}", f"{result.stderr['a']:.3f}"]
    assert lines[-2].split() == ["loc", "0", "fixed"]


def test_html_has_the_cells_of_the_text_and_escapes_names():
    def row(x, a, scale):
        return d.gamma.logpdf(x, a, 0.0, scale)

    row.__name__ = "<script>"
    result = pb.fit(row, X, start={"a": 4.0}, fixed={"scale": 2.0})
    page = ElementTree.fromstring(result._repr_html_().replace("<br>", "<br/>"))
    assert page.find("p/strong").text == "Fit of <script> to 200 observations: converged"
    cells = [[cell.text for cell in line] for line in page.iterfind("table/tbody/tr")]
    assert cells == [line.split() for line in repr(result).splitlines()[-2:]]


@pytest.mark.parametrize(
    ("estimate", "error", "expected"),
    [
        (51999.279137, 0.44751, ("51999.279", "0.448")),
        (5730.64, 353.63, ("5731", "354")),
        (5730640.0, 353630.0, ("5731000", "354000")),
        (math.inf, 1e-20, ("inf", "1e-20")),
        (-1e-9, 0.5, ("0.000", "0.500")),
        (1.234567e-12, 2.5e-14, ("1.2346e-12", "2.50e-14")),
        (0.0, 2.5e14, ("0.00e+00", "2.50e+14")),
        (1 / 3, math.nan, ("0.333333", "nan")),
    ],
)
def test_estimates_are_rounded_to_their_errors(estimate, error, expected):
    assert estimate_and_error(estimate, error) == expected
