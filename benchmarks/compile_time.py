"""Time the slowest kinds of compilation, each in a new process with an empty cache.

    python -m benchmarks.compile_time [ITEM ...] [--against CHECKOUT] [--repeats 1]

The figures are CPU seconds, of the process and of the toolchain's child, after `import probad`.
`--against` also times the probad in another directory, and prints how many times quicker this is.
"""

import argparse
import math
import os
import resource
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import probad as pb
from probad import distributions as d
from probad.special import ndtr

ITEMS = {}
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(15)


def item(function):
    ITEMS[function.__name__] = function
    return function


def fit_bins(expected):
    @pb.likelihood(
        signal=pb.positive(),
        background=pb.positive(),
        mu=pb.real(),
        sigma=pb.positive(),
        tau=pb.positive(),
    )
    def one_bin(count, low, high, signal, background, mu, sigma, tau):
        return d.poisson.logpmf(count, expected(low, high, signal, background, mu, sigma, tau))

    rng, edges = np.random.default_rng(0), np.linspace(0, 2, 21)
    counts = np.histogram([*rng.normal(1, 0.1, 1000), *rng.exponential(1, 1000)], edges)[0]
    data = {"count": counts, "low": edges[:-1], "high": edges[1:]}
    start = {"signal": 900, "background": 900, "mu": 0.95, "sigma": 0.12, "tau": 1.2}
    assert pb.fit(one_bin, data, start=start).converged


@item
def bins_truncated():
    """Fit a peak over a background to 20 bins, with four calls of a truncated family's cdf."""
    peak, decay = d.truncated(d.norm, 0, 2), d.truncated(d.expon, 0, 2)

    def expected(low, high, signal, background, mu, sigma, tau):
        in_peak = peak.cdf(high, mu, sigma) - peak.cdf(low, mu, sigma)
        return signal * in_peak + background * (decay.cdf(high, 0, tau) - decay.cdf(low, 0, tau))

    fit_bins(expected)


@item
def bins_ndtr():
    """Fit the same model, written with its formulas."""

    def expected(low, high, signal, background, mu, sigma, tau):
        in_peak = ndtr((high - mu) / sigma) - ndtr((low - mu) / sigma)
        in_peak /= ndtr((2 - mu) / sigma) - ndtr(-mu / sigma)
        in_decay = (math.exp(-low / tau) - math.exp(-high / tau)) / -math.expm1(-2 / tau)
        return signal * in_peak + background * in_decay

    fit_bins(expected)


@item
def gaussian_process():
    """Take the gradient of a Gaussian process's predictive log-density."""

    def covariance(a, b, amplitude, length):
        return amplitude**2 * np.exp(-0.5 * ((a[:, None] - b[None, :]) / length) ** 2)

    def predictive(theta, x, y, x_new, y_new):
        amplitude, length, noise = np.exp(theta)
        factor = np.linalg.cholesky(covariance(x, x, amplitude, length) + noise**2 * np.eye(len(x)))
        cross = covariance(x, x_new, amplitude, length)
        mean = cross.T @ np.linalg.solve(factor.T, np.linalg.solve(factor, y))
        whitened = np.linalg.solve(factor, cross)
        variance = amplitude**2 + noise**2 - np.sum(whitened**2, axis=0)
        return -0.5 * np.sum((y_new - mean) ** 2 / variance + np.log(variance))

    x, x_new = np.linspace(0, 5, 30), np.linspace(0.1, 4.9, 7)
    gradient = pb.grad(predictive)(np.array([0.0, 0.1, -1.0]), x, np.sin(x), x_new, np.sin(x_new))
    assert np.isfinite(gradient).all()


@item
def quadrature():
    """Fit a logistic regression whose random intercept is integrated out by hand."""

    @pb.likelihood(beta=pb.real(shape=2), sd=pb.positive())
    def cluster(y, X, beta, sd):
        fixed, terms = X @ beta, np.empty(len(NODES))
        for k in range(len(NODES)):
            eta = fixed + sd * NODES[k]
            terms[k] = np.sum(y * eta - np.log1p(np.exp(eta))) + np.log(WEIGHTS[k])
        largest = terms.max()
        return largest + np.log(np.sum(np.exp(terms - largest))) - 0.5 * np.log(2 * np.pi)

    rng = np.random.default_rng(0)
    X = np.stack([np.ones((60, 6)), rng.normal(size=(60, 6))], axis=2)
    y = X @ [0.3, 1.0] + rng.normal(size=(60, 1)) + rng.logistic(size=(60, 6)) > 0
    assert pb.fit(cluster, {"y": y.astype(float), "X": X}).converged


ARITHMETIC = (
    "u = 0.5 * u + {c} * math.exp(-b * v * v)",
    "v = 0.5 * v + {c} * x - 0.1 * u * a",
    "m = m + 0.01 * math.log(1.0 + {c} * u * u)",
    "m = 0.9 * m + 0.1 * a * v / (1.0 + {c} * b)",
)
BRANCHES = (
    "u = 0.5 * u + {c} * a * w[{k} % 3]",
    "v = 0.5 * v + {c} * b * x if x > {c} else 0.25 * v - b * u",
    "m = 0.9 * m + 0.1 * math.exp(-{c} * v * v)",
    "if w[1] < {c}: m += 0.1 * a * u",
)


def fit_long_row(patterns, count):
    """Fit a row of `count` statements, which follow the patterns in turn with other constants."""
    rng = np.random.default_rng(0)
    body = [patterns[k % 4].format(k=k, c=round(rng.uniform(0.2, 0.8), 6)) for k in range(count)]
    lines = ["u, v, m = a, x, 0.0", *body, "return -0.5 * (y - a - b * x - 0.1 * m) ** 2"]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "long_row.py")
        source.write_text("\n    ".join(["import math\ndef row(y, x, w, a, b):", *lines]))
        row = runpy.run_path(str(source))["row"]
        x = rng.uniform(size=50)
        data = {"y": 1 + x + 0.1 * rng.normal(size=50), "x": x, "w": rng.uniform(size=(50, 3))}
        assert pb.fit(pb.likelihood(a=pb.real(), b=pb.positive())(row), data).converged


for _count in (100, 300, 1000):
    ITEMS[f"arithmetic_{_count}"] = lambda count=_count: fit_long_row(ARITHMETIC, count)
    ITEMS[f"branches_{_count}"] = lambda count=_count: fit_long_row(BRANCHES, count)


@item
def hierarchical():
    """Find the Laplace approximation of a model with varying intercepts."""

    @pb.model(
        mu=pb.real(), tau=pb.positive(), z=pb.real(shape=12), slope=pb.real(), sigma=pb.positive()
    )
    def intercepts(y, x, group, mu, tau, z, slope, sigma):
        lp = d.norm.logpdf(mu, 0, 5) + d.halfnorm.logpdf(tau, 0, 1) + d.expon.logpdf(sigma)
        lp += d.norm.logpdf(z, 0, 1).sum()
        return lp + d.norm.logpdf(y, (mu + tau * z)[group] + slope * x, sigma).sum()

    rng = np.random.default_rng(0)
    group, x = np.arange(240) % 12, rng.normal(size=240)
    y = rng.normal(size=12)[group] + x + rng.normal(size=240)
    pb.laplace(intercepts, {"y": y, "x": x, "group": group})


@item
def first_sample():
    """Sample the eight schools briefly, which also builds the sampler."""

    @pb.model(mu=pb.real(), tau=pb.positive(), z=pb.real(shape="y"))
    def schools(y, sigma, mu, tau, z):
        lp = d.norm.logpdf(mu, 0, 5) + d.cauchy.logpdf(tau, 0, 5)
        return lp + d.norm.logpdf(z, 0, 1).sum() + d.norm.logpdf(y, mu + tau * z, sigma).sum()

    y, sigma = [28.0, 8, -3, 7, -1, 1, 18, 12], [15.0, 10, 16, 11, 9, 11, 10, 18]
    pb.sample(schools, {"y": y, "sigma": sigma}, chains=1, draws=100, warmup=100, seed=0)


@item
def nine_families():
    """Fit nine families in turn to one column."""
    x = np.random.default_rng(0).gamma(5, size=500)
    families = d.norm, d.lognorm, d.gamma, d.weibull_min, d.t, d.logistic, d.gumbel_r
    for family in (*families, d.genextreme, d.invgauss):
        pb.fit(family, x)


def cpu_seconds():
    from probad.engine.worker import worker

    worker.stop()  # a child counts once it has ended
    uses = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(each.ru_utime + each.ru_stime for each in uses)


def measure(name, checkout):
    """Return the CPU seconds of an item, with the probad in a directory."""
    with tempfile.TemporaryDirectory() as cache:
        settings = {"PYTHONPATH": str(checkout), "PROBAD_CACHE_DIR": cache}
        settings |= {"PROBAD_COMPILE_TIMEOUT": "1000", "OPENBLAS_NUM_THREADS": "1"}
        command = [sys.executable, "-P", "-W", "ignore", __file__, "--here", name]
        return float(subprocess.check_output(command, env=os.environ | settings).split()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("items", nargs="*", metavar="ITEM", help=", ".join(ITEMS))
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument("--repeats", type=int, default=1, help="of which the least is shown")
    parser.add_argument("--here", choices=ITEMS, help="run one item in this process")
    args = parser.parse_args()
    if unknown := set(args.items) - ITEMS.keys():
        parser.error(f"unknown items: {', '.join(sorted(unknown))}")
    if args.here:
        before = cpu_seconds()
        ITEMS[args.here]()
        print(cpu_seconds() - before)
        return
    checkouts = [Path(__file__).resolve().parents[1], *filter(None, [args.against])]
    print("| Item | CPU seconds |" + " Other checkout | Speed-up |" * bool(args.against))
    print("|---|--:|" + "--:|--:|" * bool(args.against))
    for name in args.items or ITEMS:
        runs = [[measure(name, each) for each in checkouts] for _ in range(args.repeats)]
        times = np.min(runs, axis=0)
        cells = [f"{each:.1f}" for each in times] + [f"{x / times[0]:.1f}×" for x in times[1:]]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
