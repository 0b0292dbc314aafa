"""Solvers for differential equations, roots and integrals, with the exact solution's derivatives.

The modules that begin with `_` run only as compiled code.
"""

from probad.solvers import from_scipy  # noqa: F401 - it registers substitutes
from probad.solvers.interface import fsolve, odeint, quad, root

__all__ = ["fsolve", "odeint", "quad", "root"]
