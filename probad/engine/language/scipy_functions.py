"""The substitution of probad's functions for SciPy's of the same name, without importing SciPy."""

import sys
from typing import Any

from probad import special
from probad.engine.frontend.overloads import finds_substitutes
from probad.engine.language import decompositions, linear_algebra
from probad.special import solve_triangular


def _cholesky(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    if lower:
        return linear_algebra.cholesky(a)
    return linear_algebra.cholesky(a.T).T.copy()


def _cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    return _cholesky(a, lower), bool(lower)


def _cho_solve(
    c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    factor, lower = c_and_lower
    forward = solve_triangular(factor, b, 0 if lower else 2, lower)
    return solve_triangular(factor, forward, 2 if lower else 0, lower)


def _eigh(a: Any) -> Any:
    return decompositions.eigh(a)


def _eigvalsh(a: Any) -> Any:
    return decompositions.eigvalsh(a)


_COUNTERPARTS: dict[str, dict[str, Any]] = {
    "scipy.special": {name: getattr(special, name) for name in special.__all__},
    "scipy.linalg": {
        "cho_factor": _cho_factor,
        "cho_solve": _cho_solve,
        "cholesky": _cholesky,
        "det": linear_algebra.det,
        "eigh": _eigh,
        "eigvalsh": _eigvalsh,
        "expm": decompositions.expm,
        "inv": linear_algebra.inv,
        "solve": linear_algebra.solve,
        "solve_triangular": solve_triangular,
    },
}


@finds_substitutes
def _for_scipy(value: object) -> Any:
    for module, counterparts in _COUNTERPARTS.items():
        originals = vars(sys.modules[module]) if module in sys.modules else {}
        for name, function in counterparts.items():
            if originals.get(name) is value:
                return function
    return None
