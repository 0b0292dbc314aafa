"""One row per family: what the shared tests need to know about it."""

from dataclasses import dataclass

import mpmath as mp

from probad import distributions as d


def decay(t):
    """exp(−t). mpmath takes seconds over a huge t, and no float could tell the result from 0."""
    return mp.exp(-t) if t < 1e5 else mp.mpf(0)


@dataclass(frozen=True, eq=False)
class Row:
    family: object
    shapes: list  # tuples of shape parameters, a typical one first
    exact: dict  # by method: the mpmath formula at loc = 0 and scale = 1
    points: list  # (x, shapes..., loc, scale), for derivatives

    def exact_method(self, name):
        def method(x, *parameters):
            *shapes, loc, scale = parameters
            standard = self.exact[name]((x - loc) / scale, *shapes)
            return standard - mp.log(scale) if name == "logpdf" else standard

        if name == "pdf":
            return lambda *point: decay(-self.exact_method("logpdf")(*point))
        return method


def extreme_tails(t_of, plain, complement):
    """The four tail methods, when the one named `plain` is exp(−t)."""

    def log_complement(t):
        return mp.log(-mp.expm1(-t)) if t < 1 else mp.log1p(-decay(t))

    return {
        plain: lambda z, c: decay(t_of(z, c)),
        f"log{plain}": lambda z, c: -t_of(z, c),
        complement: lambda z, c: mp.exp(log_complement(t_of(z, c))),
        f"log{complement}": lambda z, c: log_complement(t_of(z, c)),
    }


def genextreme_t(z, c):
    return mp.exp(mp.log1p(-c * z) / c if c else -z)


ROWS = [
    Row(
        d.norm,
        shapes=[()],
        exact={"logpdf": lambda z: -(z**2) / 2 - mp.log(2 * mp.pi) / 2},
        points=[
            (0.7, 0.2, 1.3),
            (0.2, 0.2, 1.3),
            (-45, 0.2, 1.3),
            (3e100, 0, 2),
            (3e-90, 0, 1e-90),
        ],
    ),
    Row(
        d.lognorm,
        shapes=[(0.6,), (0.01,), (5.0,)],
        exact={
            "logpdf": lambda z, s: -((mp.log(z) / s) ** 2) / 2 - mp.log(s * z * mp.sqrt(2 * mp.pi))
        },
        points=[
            (3.1, 0.6, 0.2, 1.3),
            (1.3000001, 1e-7, 0, 1.3),
            (1e-140, 9, 0, 1.3),
            (1e200, 12, 0, 1e-130),
        ],
    ),
    Row(
        d.gamma,
        shapes=[(2.5,), (0.05,), (1.0,), (3.0,), (400.0,)],
        exact={"logpdf": lambda z, a: (a - 1) * mp.log(z) - z - mp.loggamma(a)},
        points=[
            (3.1, 2.5, 0.2, 1.2),
            (1100, 2.5, 0, 1.2),
            (505, 400, 0, 1.25),
            (9, 400, 0, 1.25),
            (0.7, 1, 0.2, 1.2),
            (1e-30, 1, 0, 1),
            (1e-200, 0.01, 0, 1.2),
            (2, 1e-4, 0, 1.2),
            (1e10 + 1.5e5, 1e10, 0, 1),
            (1e10, 1e10, 0, 1),
        ],
    ),
    Row(
        d.weibull_min,
        shapes=[(1.7,), (0.1,), (1.0,), (50.0,)],
        exact={
            "logpdf": lambda z, c: mp.log(c) + (c - 1) * mp.log(z) - z**c,
            **extreme_tails(lambda z, c: z**c, "sf", "cdf"),
        },
        points=[
            (3.1, 1.7, 0.2, 1.3),
            (0.4, 0.6, 0.2, 1.3),
            (55, 1.7, 0, 1.3),
            (1e9, 1.7, 0, 1.3),
            (1e-9, 1.7, 0, 1.3),
            (1e-75, 4, 0, 1.3),
            (1e-9, 50, 0, 1.3),
            (1e-250, 0.02, 0, 1e90),
            (1.30001, 1e5, 0, 1.3),
            (1e9, 50, 0, 1.3),
        ],
    ),
    Row(
        d.genextreme,
        shapes=[(-0.2,), (0.0,), (1e-9,), (0.3,), (1.0,), (-1.5,)],
        exact={
            "logpdf": lambda z, c: (1 - c) * mp.log(genextreme_t(z, c)) - genextreme_t(z, c),
            **extreme_tails(genextreme_t, "cdf", "sf"),
        },
        points=[
            *[(3.4, c, 1, 1.5) for c in (0, 1e-12, -1e-7, -0.2, 0.104, 0.105, 0.62)],
            (1, 0.3, 1, 1.5),
            (-8.5, 0, 1, 1.5),
            (-6.4, -0.2, 1, 1.5),
            (1200, 0, 1, 1.5),
            (-1200, 0, 1, 1.5),
            (-1e50, 1.4, 1, 1.5),
            (1e200, -2, 1, 1.5),
        ],
    ),
]

METHODS = [(row, name) for row in ROWS for name in ("pdf", *row.exact)]


def label(value):
    """A readable test id."""
    return value.family.name if isinstance(value, Row) else str(value)
