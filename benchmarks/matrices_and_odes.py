"""Time the value and gradient of models with matrices or an ODE, beside JAX and Diffrax.

    taskset -c 0 python -m benchmarks.matrices_and_odes [WORKLOAD ...]

The peers are in ../shared/peers/gradient_peers.py, and the ODEs need Diffrax.
"""

import os
import statistics
import sys

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from scipy.linalg import solve_triangular

import probad as pb
from benchmarks.timing import PEERS_DIRECTORY, machine, median_seconds

sys.path.append(str(PEERS_DIRECTORY))
import gradient_peers


def gp(q, t, y):
    k = np.exp(q[0] - np.exp(q[1]) * (t[:, None] - t) ** 2) + np.exp(q[2]) * np.eye(t.size)
    factor = np.linalg.cholesky(k)
    z = solve_triangular(factor, y, lower=True)
    return -0.5 * z @ z - np.log(np.diag(factor)).sum()


def network(w, x, y):
    return -0.5 * ((np.tanh(x @ w[0]) @ w[1] - y) ** 2).sum()


def predation(t, y, q):
    return np.array([(q[0] - q[1] * y[1]) * y[0], (q[3] * y[0] - q[2]) * y[1]])


def reactions(t, y, q):
    a, b, c = np.exp(q[0]) * y[0], np.exp(q[1]) * y[1] ** 2, np.exp(q[2]) * y[1] * y[2]
    return np.array([c - a, a - b - c, b])


def predator_prey(q, ts, seen):
    return -0.5 * ((pb.odeint(predation, [33.0, 6.0], ts, (q,)) - seen) ** 2).sum()


def robertson(q, ts, seen):
    return -0.5 * ((pb.odeint(reactions, [1.0, 0.0, 0.0], ts, (q,), stiff=True) - seen) ** 2).sum()


def speed_up(name):
    ours = pb.value_and_grad(globals()[name.partition("_")[0] if name.startswith("gp") else name])
    q, data = gradient_peers.make_data(name)
    value, gradient = ours(q, *data)
    peer = gradient_peers.measure(name)
    found = [value, *gradient.ravel()[:4]]
    np.testing.assert_allclose(found, [peer["value"], *peer["gradient"]], rtol=1e-5)
    seconds = median_seconds(lambda: ours(q, *data), budget=1.0)
    ratio = peer["warm_s"] / seconds
    print(
        f"| {name} | {1e3 * seconds:.3g} | {1e3 * peer['warm_s']:.3g} | {ratio:.1f}× |", flush=True
    )
    return ratio


def main():
    print(f"{machine('jax')}\n\n| Workload | probad, ms | Peer, ms | Speed-up |\n|---|--:|--:|--:|")
    ratios = {name: speed_up(name) for name in sys.argv[1:] or gradient_peers.WORKLOADS}
    kinds = {"Matrices": gradient_peers.WORKLOADS[:4], "ODEs": gradient_peers.WORKLOADS[4:]}
    for label, names in kinds.items():
        if ratios.keys() >= set(names):
            mean = statistics.geometric_mean(map(ratios.get, names))
            print(f"{label}: {mean:.1f}× in geometric mean")


if __name__ == "__main__":
    main()
