"""The likelihood-ratio test of nested fits: `probad.lr_test`."""

import math
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from probad.data.names import listing
from probad.errors import ProbadWarning
from probad.inference.comparison.boundary import null_on_boundary
from probad.inference.comparison.same_data import require_same_data
from probad.inference.comparison.table import is_sound, problem_codes, require_fit
from probad.inference.mle.fit_result import FitResult

# In log-likelihood. A search that tends to the smaller model as its limit may end this far short.
_SHORTFALL = 1e-3


class LikelihoodRatioTest(NamedTuple):
    """Twice the gain in log-likelihood, its degrees of freedom, and its χ² tail probability."""

    statistic: float
    df: int
    p_value: float


def lr_test(smaller: FitResult, larger: FitResult) -> LikelihoodRatioTest:
    """Test a fit against a larger one that contains it, and return `(statistic, df, p_value)`.

    The statistic is twice the gain in `loglik`, and the p-value is from the χ² distribution whose
    `df` is the gain in `n_params`. That the models are nested is for the caller to ensure.

    It raises `DataError` if the fits' rows, responses, weights or truncation differ, or what
    REML integrated out. It raises `ValueError` for a prior, sampling weights, a fit without a
    maximum, or a `larger` that has no more parameters or fits worse. It warns of a sandwich fit, an
    unsound fit, and a null hypothesis on a bound, such as the lack of a random effect.
    """
    from scipy.special import chdtrc

    fits = {"smaller": smaller, "larger": larger}
    for name, result in fits.items():
        _require_testable(result, name)
    require_same_data(fits, is_nested=True)
    df, gain = larger.n_params - smaller.n_params, larger.loglik - smaller.loglik
    if df <= 0:
        raise ValueError(
            f"larger must have more free parameters than smaller, but has {larger.n_params} "
            f"against {smaller.n_params}. Pass the restricted fit first. For models that are not "
            "nested, use probad.compare."
        )
    tolerance = _SHORTFALL + 1e-13 * abs(smaller.loglik)
    if gain < -tolerance:
        raise ValueError(
            f"larger fits worse than smaller: its log-likelihood is lower by {-gain:.4g}. Either "
            "the models are not nested, or one leaves out a constant, or larger missed its highest "
            "peak: start it from the estimates of smaller."
        )
    for message in _doubts(fits, tolerance):
        warnings.warn(message, ProbadWarning, stacklevel=2)
    statistic = 2 * max(gain, 0.0)
    return LikelihoodRatioTest(statistic, df, float(chdtrc(df, statistic)))


def _require_testable(result: FitResult, name: str) -> None:
    require_fit(result, name)
    if result._criteria.has_prior:
        raise ValueError(
            f"{name} has a prior, so its loglik is not a maximum, and the ratio has no chi-squared "
            "distribution. Fit both models without priors, or compare the log_evidence of laplace."
        )
    if result._has_sampling_weights:
        raise ValueError(
            f"{name} has sampling weights, with which the ratio has no chi-squared distribution. "
            "Use the Wald tests of coef_table(), which have the sandwich errors."
        )
    if math.isnan(result.aic):
        codes = listing(problem_codes(result))
        raise ValueError(f"{name} found no maximum ({codes}), so there is no ratio to test.")


def _doubts(fits: dict[str, FitResult], tolerance: float) -> Iterator[str]:
    if any(result._optimum.is_robust for result in fits.values()):
        yield (
            "A likelihood-ratio test assumes that the model is right and the rows independent, so "
            "it ignores cov='sandwich' and cluster. The Wald tests of coef_table() use them."
        )
    for name, result in fits.items():
        if not is_sound(result):
            codes = listing(problem_codes(result))
            yield f"{name} is not a regular maximum ({codes}), so the p-value is unreliable."
    if names := null_on_boundary(fits["smaller"], fits["larger"], tolerance):
        yield (
            f"The null hypothesis lies on a bound of {listing(names)}, where the ratio has no "
            "chi-squared distribution. If only one parameter is tested, the right p-value is "
            "usually half of this one. If the null also leaves a parameter without effect, as in "
            "a mixture, it may be larger: find it by simulation."
        )
