"""Derive the approximations behind the error functions and the scaled Bessel functions.

Run `python tools/make_normal_coefficients.py` after changing a degree or an interval.
"""

import mpmath as mp
from make_coefficients import HEADER, TARGET, Approximation

ERF_SERIES_RADIUS = 1.0
QUANTILE_CENTRE = 0.875
QUANTILE_TAIL_FROM = 1.625
BESSEL_ASYMPTOTIC_FROM = 8.0


class OnHalfLine(Approximation):
    """A rational approximation for x ≥ 0 of a function that decays like 1/x.

    The fit is of (x + c) f(x), in t = x/(x + c), which runs over `interval`.
    """

    c = 4

    def fit(self):
        def mapped(t):
            return self.c / (1 - t) * self.function(self.c * t / (1 - t))

        in_t = Approximation("", "", mapped, self.interval, self.degree, self.degree)
        numerator, denominator, error = in_t.fit()
        numerator = self.in_x(numerator, self.degree)
        denominator = self.in_x(denominator, self.denominator_degree)
        unit = denominator[0]
        return [c / unit for c in numerator], [c / unit for c in denominator], error

    def in_x(self, coefficients, degree):
        """The coefficients of (x + c)^degree P(t)."""
        return [
            mp.fsum(
                coefficient * mp.binomial(degree - k, power - k) * self.c ** (degree - power)
                for k, coefficient in enumerate(coefficients[: power + 1])
            )
            for power in range(degree + 1)
        ]


def normal_moment_ratio(x):
    """Return the third tail T₃ of the continued fraction for the normal hazard."""
    first = mp.npdf(x) / mp.ncdf(-x) - x
    return 2 / (1 / first - x) - x


def bessel_moment_ratio(x):
    """The ratio of the fourth and third moments of 1 − cos(θ) under a von Mises distribution."""
    ratio = 1 - mp.besseli(1, x) / mp.besseli(0, x)
    for n in range(3):
        ratio = 2 - ((2 * n + 1) / ratio - (n + 1)) / x
    return ratio


def central_quantile(distance):
    y = mp.sqrt(QUANTILE_CENTRE**2 - distance)
    return mp.erfinv(y) / y


def tail_quantile(distance):
    r = QUANTILE_TAIL_FROM + distance
    return mp.findroot(lambda x: mp.log(mp.erfc(x) / 2) + r**2, r) / r


APPROXIMATIONS = [
    Approximation(
        "ERF",
        "erf(x) = x + x P(x²) for |x| ≤ ERF_SERIES_RADIUS",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        (0, ERF_SERIES_RADIUS**2),
        degree=11,
        error_weight=lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
    ),
    OnHalfLine(
        "NORMAL_RATIO",
        "pdf(x)/sf(x) = x + 1/(x + 2/(x + P(x)/Q(x))) for the standard normal and x ≥ 0",
        normal_moment_ratio,
        (0, 1),
        degree=11,
        denominator_degree=12,
    ),
    Approximation(
        "CENTRAL_QUANTILE",
        "erfinv(y) = y P(t)/Q(t) for t = QUANTILE_CENTRE² − y² ≥ 0",
        central_quantile,
        (0, QUANTILE_CENTRE**2),
        degree=8,
        denominator_degree=8,
    ),
    Approximation(
        "TAIL_QUANTILE",
        "erfc(x)/2 = exp(−r²) at x = r P(t)/Q(t), for t = r − QUANTILE_TAIL_FROM from 0 to 26",
        tail_quantile,
        (0, 26),
        degree=11,
        denominator_degree=11,
    ),
    Approximation(
        "I0_SERIES",
        "I₀(x) = 1 + x² P(x²) for |x| ≤ BESSEL_ASYMPTOTIC_FROM",
        lambda z: (mp.besseli(0, mp.sqrt(z)) - 1) / z,
        (0, BESSEL_ASYMPTOTIC_FROM**2),
        degree=14,
    ),
    Approximation(
        "I0_ASYMPTOTIC",
        "i0e(x) = P(BESSEL_ASYMPTOTIC_FROM/x)/√x for x ≥ BESSEL_ASYMPTOTIC_FROM",
        lambda t: mp.besseli(0, x := BESSEL_ASYMPTOTIC_FROM / t) * mp.exp(-x) * mp.sqrt(x),
        (0, 1),
        degree=22,
    ),
    OnHalfLine(
        "BESSEL_RATIO",
        "−i0e⁗(x)/i0e‴(x) = P(x)/Q(x) for x ≥ 0",
        bessel_moment_ratio,
        (0, 1),
        degree=19,
        denominator_degree=20,
    ),
]


def main():
    mp.mp.dps = 120
    limits = (
        f"{ERF_SERIES_RADIUS = }\n{QUANTILE_CENTRE = }\n"
        f"{QUANTILE_TAIL_FROM = }\n{BESSEL_ASYMPTOTIC_FROM = }"
    )
    sections = [limits, *(approximation.source() for approximation in APPROXIMATIONS)]
    header = HEADER.replace("make_coefficients", "make_normal_coefficients")
    target = TARGET.with_name("normal_coefficients.py")
    target.write_text(header + "\n" + "\n\n".join(sections) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
