"""A Gauss–Legendre rule for one panel over a whole tail, of exponential or of normal shape."""

import numpy as np

_nodes, _weights = np.polynomial.legendre.leggauss(32)
# The rule on [0, 1].
NODES, WEIGHTS = (_nodes + 1) / 2, _weights / 2

# It is accurate from the integrand's maximum to where its logarithm has fallen by this much.
CUTOFF = 40.0
