"""What the compiled parts of the sampler share: the target, the metric and the records."""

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

# The rows of a point. The last two are in the coordinates that the metric whitens.
POSITION, GRADIENT, MOMENTUM, FORCE = range(4)
# The points of a chain.
CURRENT, CANDIDATE, BACKWARD, FORWARD = range(4)

# What a transition records. ArviZ knows all but the last by these names.
STATS = np.dtype(
    [
        ("lp", "f8"),
        ("energy", "f8"),
        ("acceptance_rate", "f8"),
        ("step_size", "f8"),
        ("n_steps", "i8"),
        ("tree_depth", "i8"),
        ("diverging", "?"),
        ("reached_max_treedepth", "?"),
        ("has_moved", "?"),
    ],
    align=True,
)


class Target(Protocol):
    """A log-density in machine code, for one chain alone.

    `function` is the address of `double f(context, double *x, double *gradient, double floor)`.
    The gradient is not used if the value is below `floor`. Sampling stops as soon as `halt[0]` is
    not zero, which the function or another thread may bring about.
    """

    function: int
    context: int
    halt: NDArray[np.int64]

    def constrain(self, positions: Array, out: Array) -> None:
        """Fill each row of `out` with what is kept of a position."""


class System(NamedTuple):
    """A target with its geometry, as compiled code takes them. All vectors are padded."""

    function: int
    context: int
    halt: NDArray[np.int64]
    dim: int
    scale: Array
    directions: Array
    stretches: Array
    curvature: float  # that of the Gaussian whose energy the integrator keeps exactly, or 0
    bends: Array
    place: Array  # working memory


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
