"""The data structures that the compiled kernels share: target, Hamiltonian system, statistics."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

from probad._typing import Array
from probad.mcmc.kernels.simd import copy

# Without Numba's runtime, code counts no references and cannot allocate.
compiled = register_jitable(_nrt=False, error_model="numpy")

# The rows of a phase-space point. The momentum and the force (the gradient) are whitened.
POSITION, GRADIENT, MOMENTUM, FORCE = range(4)
# The points that a chain keeps: its state, the proposal, the two ends of the trajectory, and two
# for a step that is halved.
POINTS = CURRENT, PROPOSAL, BACKWARD, FORWARD, ORIGIN, RETURN = range(6)

# One map of the transform, which `transform.py` describes.
MAP = np.dtype(
    [
        ("index", "i8"),  # of the coordinate that it moves
        ("centre", "f8"),
        ("scale", "f8"),
        ("skew", "f8"),
        ("lower", "f8"),  # the rate of a stretch below its centre
        ("upper", "f8"),  # and above it
        ("slope", "f8"),  # of a shear
        ("derivative", "f8"),  # working memory: that of the map, at the latest position
        ("jacobian_gradient", "f8"),  # and the derivative of the log of that
    ],
    align=True,
)
IDENTITY = np.zeros(0, MAP)  # the transform without maps

# The statistics of a transition. All but the `PRIVATE_STATS` have ArviZ's names.
STATS = np.dtype(
    [
        ("lp", "f8"),
        ("energy", "f8"),
        ("acceptance_rate", "f8"),
        ("step_size", "f8"),
        ("n_steps", "i8"),
        ("tree_depth", "i8"),
        ("halvings", "i8"),  # the most that any step needed
        ("diverging", "?"),
        ("reached_max_treedepth", "?"),
        ("has_moved", "?"),
    ],
    align=True,
)
PRIVATE_STATS = "halvings", "has_moved"


class Target(Protocol):
    """A log-density in machine code, with working memory for one chain.

    `function` is the address of `double f(context, double *x, double *gradient, double floor)`.
    The gradient is not used if the value is below `floor`. Sampling stops as soon as `halt[0]` is
    not zero. The function or another thread may set it.
    """

    function: int
    context: int
    halt: NDArray[np.int64]

    def constrain(self, positions: Array, out: Array) -> None:
        """Fill each row of `out` with the constrained parameters at a row of `positions`."""


class System(NamedTuple):
    """A Hamiltonian system: a `Target` and a `Metric`, with the vectors padded for SIMD."""

    function: int
    context: int
    halt: NDArray[np.int64]
    dim: int
    scale: Array
    eigenvectors: Array
    eigenvalues: Array
    curvature: float  # of the Gaussian whose energy the modified leapfrog conserves, or 0
    tolerance: float  # the energy error above which a step is halved
    transform: Any  # a table of `MAP`s, which no other chain may share
    x: Array  # working memory for a position in the target's coordinates


@intrinsic
def call_target(
    _typing: Any, function: Any, context: Any, x: Any, gradient: Any, floor: Any
) -> tuple[Any, Any]:
    def generate(target: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        pointers = [target.make_array(x)(target, builder, array).data for array in args[2:4]]
        values = [args[1], *pointers, args[4]]
        kind = ir.FunctionType(ir.DoubleType(), [value.type for value in values])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    return types.float64(types.int64, types.int64, x, gradient, types.float64), generate


@compiled
def copy_rows(source: Array, destination: Array, count: int) -> None:
    for row in range(count):
        copy(destination[row], source[row])
