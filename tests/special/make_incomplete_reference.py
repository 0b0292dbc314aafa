"""Write incomplete_reference.json: python -m tests.special.make_incomplete_reference

The tails come from their continued fractions in mpmath, which share nothing with the quadrature
under test, and the derivatives from differences.
"""

import functools
import itertools
import json
import math
from pathlib import Path

import mpmath as mp
from scipy import special

PATH = Path(__file__).with_name("incomplete_reference.json")


def continued_fraction(first, terms):
    """Evaluate first + n₁/(d₁ + n₂/(d₂ + ...)) by Lentz's method."""
    value, c, d = first, first, 0
    for numerator, denominator in terms:
        d = 1 / (denominator + numerator * d)
        c = denominator + numerator / c
        value *= c * d
        if abs(c * d - 1) < 1e3 * mp.eps:
            return value
    raise AssertionError("the terms never end")


def with_complement(small):
    return small, mp.log1p(-mp.exp(small))


def log_gamma_tails(a, x):
    """The logarithms of the lower and upper tails."""
    front = a * mp.log(x) - x - mp.loggamma(a)
    if x > a + 5:
        terms = ((k * (a - k), x + 2 * k + 1 - a) for k in itertools.count(1))
        return with_complement(front - mp.log(continued_fraction(x + 1 - a, terms)))[::-1]
    terms = ((-(a + k // 2) * x if k % 2 else k // 2 * x, a + k) for k in itertools.count(1))
    return with_complement(front - mp.log(continued_fraction(a, perturbed(terms))))


def perturbed(terms):
    """Keep a partial denominator from being exactly 0."""
    return ((numerator * (1 + 4 * mp.eps), denominator) for numerator, denominator in terms)


def log_beta_tails(a, b, x, y):
    """The logarithms of the tails below and above x = 1 − y."""
    if x * (b + 1) > y * (a + 1):
        return log_beta_tails(b, a, y, x)[::-1]
    front = a * mp.log(x) + b * mp.log(y) + mp.loggamma(a + b) - mp.loggamma(a + 1) - mp.loggamma(b)

    def terms():
        for m in itertools.count():
            yield -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)), 1
            yield (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2)), 1

    if x < 1e-3 and b * x < 1:  # the fraction's even steps would be mistaken for convergence
        return with_complement(front + mp.log(mp.hyp2f1(a + b, 1, a + 1, x)))
    return with_complement(front - mp.log(continued_fraction(mp.mpf(1), terms())))


def log_beta_prime_tails(a, b, num, den):
    if b == math.inf:
        return log_gamma_tails(a, num / den)
    return log_beta_tails(a, b, num / (num + den), den / (num + den))


def central_differences(function, point, digits):
    """Return the value, gradient and Hessian of each result. Infinite arguments are constants."""
    with mp.workdps(digits):
        axes, relative = range(len(point)), mp.mpf(10) ** (-digits // 4)
        steps = [x * relative if x < math.inf else 1 for x in point]

        @functools.cache
        def at(*counts):
            moved = (mp.mpf(x) + k * h for x, k, h in zip(point, counts, steps, strict=True))
            return mp.matrix(function(*moved))

        def moved(sign, *which):
            return at(*(sign * (i in which) for i in axes))

        def second_difference(*which):
            return moved(1, *which) + moved(-1, *which) - 2 * moved(0)

        entries = [moved(0), *((moved(1, i) - moved(-1, i)) / (2 * steps[i]) for i in axes)]
        for i, j in itertools.combinations_with_replacement(axes, 2):
            change = (
                second_difference(i)
                if i == j
                else (second_difference(i, j) - second_difference(i) - second_difference(j)) / 2
            )
            is_constant = math.inf in (point[i], point[j])
            entries.append(change * (not is_constant) / (steps[i] * steps[j]))
        return [
            [float(f"{float(entry[k]):.15e}") for entry in entries] for k in range(len(entries[0]))
        ]


def gamma_points():
    for a in (1e-6, 1e-3, 0.07, 0.5, 1.001, 2.5, 17.0, 400.0):
        for x in (1e-100, 1e-9, 0.03, 0.9, 4.1, 21.0, 380.0, 700.0, 1e4, 1e30):
            yield a, math.inf, 1.25 * x, 1.25
    for a, deviations in [(1e6, (-36, -1, 0.01, 2, 36)), (1e12, (-30, -5, 4, 30))]:
        for z in deviations:
            yield a, math.inf, a + z * math.sqrt(a), 1.0
    yield 1e40, math.inf, 0.7e40, 1.0
    yield 1e40, math.inf, 1.1e40, 1.0


def beta_points():
    shapes = (1e-4, 0.3, 1.5, 23.0, 1e7)
    for a, b in itertools.combinations_with_replacement(shapes, 2):
        spread = math.sqrt(special.polygamma(1, [max(a, 1), max(b, 1)]).sum())
        for z in (-35, -4, 0.6, 5, 30):
            yield a, 1.1 * b, 3 * a * math.exp(z * spread), 3.3 * b
    for z in (-30, 5):
        yield 2e12, 5e12, 2 + z * 1.7e-6, 5.0
    yield 0.5, 1e30, 3e-30, 1.0


def digits_for(a, b, num, den):
    size = abs(math.log10(num / den)) + max(math.log10(s) for s in (a, b, 1) if s < math.inf)
    return 72 + 2 * int(size)


if __name__ == "__main__":
    rows = [
        [point, *central_differences(log_beta_prime_tails, point, digits_for(*point))]
        for point in (*gamma_points(), *beta_points())
    ]
    lines = (json.dumps(row, separators=(",", ":")) for row in rows)
    PATH.write_text("[\n" + ",\n".join(lines) + "\n]\n")
