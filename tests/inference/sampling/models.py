"""Models that several tests share, since each takes a while to compile."""

import math
import warnings

import probad as pb


@pb.model(x=pb.real(shape="precision"))
def gaussian(precision, edge, x):
    """A Gaussian log-density that is -inf beyond one edge, and NaN beyond the other."""
    if abs(x[0]) > edge:
        return -math.inf if x[0] > 0 else math.nan
    return -0.5 * (x @ precision @ x)


@pb.likelihood(means=pb.real(shape="groups"), sigma=pb.positive())
def grouped(y, group, means, sigma):
    return -0.5 * ((y - means[group]) / sigma) ** 2 - math.log(sigma)


def sample_warned(*args, **options):
    """Sample, and return the result and any warnings besides those of its problems."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = pb.sample(*args, **options)
    assert all(each.category is pb.ProbadWarning for each in caught)
    messages = [str(each.message) for each in caught]
    others = len(messages) - len(result.problems)
    assert messages[others:] == [problem.message for problem in result.problems]
    return result, messages[:others]


def problems(result):
    return {problem.code: problem for problem in result.problems}
