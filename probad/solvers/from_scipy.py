"""The substitution of probad's solvers for SciPy's in compiled code, without importing SciPy."""

import sys
from typing import Any

from probad.engine.frontend.overloads import finds_substitutes
from probad.solvers.interface import compiled_module

_COUNTERPARTS = {
    "scipy.integrate": {"odeint": "odeint", "quad": "quad", "solve_ivp": "solve_ivp"},
    "scipy.optimize": {
        **dict.fromkeys(("bisect", "brenth", "brentq", "ridder", "toms748"), "brentq"),
        "fsolve": "fsolve",
    },
}


@finds_substitutes
def _for_scipy(value: object) -> Any:
    for module, counterparts in _COUNTERPARTS.items():
        originals = vars(sys.modules[module]) if module in sys.modules else {}
        for name, own in counterparts.items():
            if originals.get(name) is value:
                return getattr(compiled_module("_scipy_calls"), own)
    return None
