"""Derive the approximations behind `probad.special` and write them to `coefficients.py`.

Run `python tools/make_coefficients.py` after changing a degree or an interval.
"""

from dataclasses import dataclass
from pathlib import Path

import mpmath as mp

TARGET = Path(__file__).resolve().parent.parent / "probad" / "special" / "_core" / "coefficients.py"
HEADER = '''"""Coefficients in ascending powers, written by tools/make_coefficients.py.

Each error is the largest that the fit adds to the result, relative to the result.
"""
'''

STIRLING_FROM = 3
LOG_SERIES_RADIUS = 0.2
NODES = 80
ROUNDS = 8


@dataclass
class Approximation:
    """A polynomial or rational approximation of `function` on an interval."""

    name: str
    formula: str
    function: object
    interval: tuple
    degree: int
    denominator_degree: int = 0
    # The weight that converts an error in `function` to one in the result. By default, relative.
    error_weight: object = None

    def source(self):
        numerator, denominator, error = self.fit()
        lines = [f"# {self.formula}", f"# Error {mp.nstr(error, 2)}."]
        if self.denominator_degree:
            lines += format_tuple(f"{self.name}_NUMERATOR", numerator)
            lines += format_tuple(f"{self.name}_DENOMINATOR", denominator)
        else:
            lines += format_tuple(self.name, numerator)
        return "\n".join(lines)

    def fit(self):
        """Approach the minimax fit at Chebyshev nodes, by Lawson's reweighted least squares."""
        lower, upper = map(mp.mpf, self.interval)
        angles = [mp.pi * (i + 0.5) / NODES for i in range(NODES)]
        nodes = [(lower + upper) / 2 + (upper - lower) / 2 * mp.cos(angle) for angle in angles]
        values = [self.function(x) for x in nodes]
        error_weights = [
            self.error_weight(x) if self.error_weight else 1 / self.function(x) for x in nodes
        ]
        lawson_weights, denominator = [mp.mpf(1)] * NODES, [1]
        for round_number in range(ROUNDS):
            weights = [
                mp.sqrt(lawson_weight) * error_weight / evaluate(denominator, x)
                for x, lawson_weight, error_weight in zip(
                    nodes, lawson_weights, error_weights, strict=True
                )
            ]
            numerator, denominator = self.solve(nodes, values, weights)
            errors = [
                abs(error_weight * (evaluate(numerator, x) / evaluate(denominator, x) - value))
                for x, value, error_weight in zip(nodes, values, error_weights, strict=True)
            ]
            if round_number >= 2:  # by now the denominator has settled
                lawson_weights = [
                    e * error / max(errors) for e, error in zip(lawson_weights, errors, strict=True)
                ]
        return numerator, denominator, max(errors)

    def solve(self, nodes, values, weights):
        """Minimise the weighted squares of numerator − value × denominator."""
        design = mp.matrix(
            [
                [weight * x**k for k in range(self.degree + 1)]
                + [-weight * value * x**k for k in range(1, self.denominator_degree + 1)]
                for x, value, weight in zip(nodes, values, weights, strict=True)
            ]
        )
        target = mp.matrix([weight * value for value, weight in zip(values, weights, strict=True)])
        solution = list(mp.lu_solve(design.T * design, design.T * target))
        return solution[: self.degree + 1], [1, *solution[self.degree + 1 :]]


def evaluate(coefficients, x):
    return mp.fsum(c * x**k for k, c in enumerate(coefficients))


def format_tuple(name, values):
    return [f"{name} = (", *(f"    {float(value)!r}," for value in values), ")"]


def format_split(name, value, bits):
    """Format a constant as a head with few enough bits for exact products, and a tail."""
    with mp.workprec(bits):
        head = +value
    return f"{name}_HEAD = {float(head)!r}\n{name}_TAIL = {float(value - head)!r}"


def format_pieces(name, value, bits, count):
    """Format a constant as a sum of `count` floats, all but the last with `bits` bits."""
    pieces = []
    for _ in range(count - 1):
        rest = value - mp.fsum(pieces)
        with mp.workprec(bits):
            pieces.append(+rest)
    return "\n".join(format_tuple(name, [*pieces, value - mp.fsum(pieces)]))


def two_over_pi(bits):
    with mp.workprec(2 * bits):
        digits = f"{int(mp.ldexp(2 / mp.pi, bits)):X}"
    lines = (f'    "{digits[start : start + 78]}"' for start in range(0, len(digits), 78))
    return "\n".join(
        ["# The hexadecimal digits of 2/π after the point.", "TWO_OVER_PI = (", *lines, ")"]
    )


def atanh_remainder(z, terms):
    """Return the remainder of 2 atanh(s)/s after `terms` terms in z = s², divided by z^terms."""
    s = mp.sqrt(z)
    return (2 * mp.atanh(s) / s - sum(2 * z**k / (2 * k + 1) for k in range(terms))) / z**terms


def gammaln_remainder(w):
    return (mp.loggamma(w) - (w - 0.5) * mp.log(w) + w - mp.log(2 * mp.pi) / 2) * w


def approximations(digamma_root):
    half_log2 = 1.001 * mp.log(2) / 2
    atanh_range = (0, 1.001 * (3 - 2 * mp.sqrt(2)) ** 2)
    trig_range = (0, 1.001 * (mp.pi / 4) ** 2)
    small, large = (0, STIRLING_FROM - 1), (0, mp.mpf(1) / STIRLING_FROM**2)

    def of_inverse_square(function):
        return lambda t: function(1 / mp.sqrt(t))

    return [
        Approximation(
            "EXP",
            "exp(r) = 1 + r + r² P(r) for |r| ≤ log(2)/2",
            lambda r: (mp.expm1(r) - r) / r**2,
            (-half_log2, half_log2),
            degree=9,
            error_weight=lambda r: r**2 / abs(mp.expm1(r)),
        ),
        Approximation(
            "LOG",
            "log((1 + s)/(1 − s)) = 2s + s³ P(s²) for |s| ≤ 3 − 2√2",
            lambda z: atanh_remainder(z, 1),
            atanh_range,
            degree=6,
            error_weight=lambda z: z / 2,
        ),
        Approximation(
            "EXTENDED_LOG",
            "log((1 + s)/(1 − s)) = 2s + 2s³/3 + s⁵ P(s²) for |s| ≤ 3 − 2√2",
            lambda z: atanh_remainder(z, 2),
            atanh_range,
            degree=7,
            error_weight=lambda z: z**2 / 2,
        ),
        Approximation(
            "LOG_SERIES",
            "−log(1 − v) = v + v²/2 + v³/3 + v⁴ P(v) for |v| ≤ LOG_SERIES_RADIUS",
            lambda v: (-mp.log1p(-v) - v - v**2 / 2 - v**3 / 3) / v**4,
            (-LOG_SERIES_RADIUS, LOG_SERIES_RADIUS),
            degree=13,
        ),
        Approximation(
            "SINC",
            "sin(πr)/π = r P(r²) for |r| ≤ 1/2",
            lambda z: mp.sincpi(mp.sqrt(z)),
            (0, 0.25),
            degree=8,
        ),
        Approximation(
            "SIN",
            "sin(r) = r + r³ P(r²) for |r| ≤ π/4",
            lambda z: (mp.sinc(mp.sqrt(z)) - 1) / z,
            trig_range,
            degree=5,
            error_weight=lambda z: z,
        ),
        Approximation(
            "COS",
            "cos(r) = 1 + r² P(r²) for |r| ≤ π/4",
            lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
            trig_range,
            degree=6,
            error_weight=lambda z: z,
        ),
        Approximation(
            "ATAN",
            "atan(t) = t + t³ P(t²) for |t| ≤ 1/2",
            lambda z: (mp.atan(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
            (0, 0.25),
            degree=11,
            error_weight=lambda z: z,
        ),
        Approximation(
            "GAMMALN",
            "gammaln(1 + t) = t (t − 1) P(t)/Q(t) for 0 ≤ t ≤ STIRLING_FROM − 1",
            lambda t: mp.loggamma(1 + t) / (t * (t - 1)),
            small,
            degree=7,
            denominator_degree=7,
        ),
        Approximation(
            "DIGAMMA",
            "digamma(1 + t) = (t − DIGAMMA_ROOT) P(t)/Q(t) for 0 ≤ t ≤ STIRLING_FROM − 1",
            lambda t: mp.digamma(1 + t) / (t - digamma_root),
            small,
            degree=6,
            denominator_degree=7,
        ),
        Approximation(
            "TRIGAMMA",
            "polygamma(1, 1 + t) = P(t)/Q(t) for 0 ≤ t ≤ STIRLING_FROM − 1",
            lambda t: mp.polygamma(1, 1 + t),
            small,
            degree=6,
            denominator_degree=7,
        ),
        Approximation(
            "GAMMALN_STIRLING",
            "gammaln(w) = (w − 1/2) log(w) − w + log(2π)/2 + P(1/w²)/w for w ≥ STIRLING_FROM",
            of_inverse_square(gammaln_remainder),
            large,
            degree=11,
            error_weight=mp.sqrt,
        ),
        Approximation(
            "DIGAMMA_STIRLING",
            "digamma(w) = log(w) − 1/(2w) − P(1/w²)/w² for w ≥ STIRLING_FROM",
            of_inverse_square(lambda w: (mp.log(w) - 1 / (2 * w) - mp.digamma(w)) * w**2),
            large,
            degree=11,
            error_weight=mp.sqrt,
        ),
        Approximation(
            "TRIGAMMA_STIRLING",
            "polygamma(1, w) = 1/w + 1/(2w²) + P(1/w²)/w³ for w ≥ STIRLING_FROM",
            of_inverse_square(lambda w: (mp.polygamma(1, w) - 1 / w - 1 / (2 * w**2)) * w**3),
            large,
            degree=11,
            error_weight=lambda t: t,
        ),
        Approximation(
            "TETRAGAMMA_STIRLING",
            "polygamma(2, w) = −1/w² − 1/w³ − P(1/w²)/w⁴ for w ≥ STIRLING_FROM",
            of_inverse_square(lambda w: -(mp.polygamma(2, w) + 1 / w**2 + 1 / w**3) * w**4),
            large,
            degree=12,
            error_weight=lambda t: t,
        ),
    ]


def main():
    mp.mp.dps = 100
    digamma_root = mp.findroot(lambda t: mp.digamma(1 + t), 0.46)
    bernoulli = [mp.bernoulli(2 * j) / mp.factorial(2 * j) for j in range(1, 13)]
    sections = [
        f"STIRLING_FROM = {float(STIRLING_FROM)}\nLOG_SERIES_RADIUS = {LOG_SERIES_RADIUS}",
        format_split("LOG2", mp.log(2), 42),
        format_split("LOG2_E", 1 / mp.log(2), 26),
        format_split("LOG10_E", 1 / mp.log(10), 26),
        format_split("QUARTER_PI", mp.pi / 4, 50),
        format_pieces("HALF_PI_PIECES", mp.pi / 2, 33, 4),
        two_over_pi(1248),
        format_split("TWO_THIRDS", mp.mpf(2) / 3, 8),
        "# The positive zero of digamma, minus 1.\n"
        + format_split("DIGAMMA_ROOT", digamma_root, 53),
        "\n".join(["# B₂ⱼ/(2j)! for j = 1, 2, ...", *format_tuple("BERNOULLI", bernoulli)]),
        *(approximation.source() for approximation in approximations(digamma_root)),
    ]
    TARGET.write_text(HEADER + "\n" + "\n\n".join(sections) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
