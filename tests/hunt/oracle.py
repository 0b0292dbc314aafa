"""Run a program's source in plain Python, with dual numbers for all its floats."""

import ast
import itertools
import math
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from tests.hunt import matrices, solvers
from tests.hunt.complex_duals import Complex
from tests.hunt.duals import Dual, Undecided, maximum, minimum

# Above this, rounding could hide a wrong term.
_MAX_MAGNITUDE = 1e5


class Exact(NamedTuple):
    """The oracle's result. The derivatives' axes come after those of the value."""

    value: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray
    third: np.ndarray  # 0 unless the oracle's order is 3
    magnitude: float


def _duals(numbers):
    return np.frompyfunc(lambda x: x if isinstance(x, Complex) else Dual.of(x), 1, 1)(numbers)


def _is_minus_zero(x):
    return x.value == 0 and math.copysign(1.0, x.value) < 0


def _array(items):
    is_whole = all(isinstance(item, int | np.integer) for item in items)
    return np.array(items) if is_whole else _duals(np.array(items, dtype=object))


def _by_name(name):
    return lambda x: getattr(Dual.of(x), name)()


def _sorted(array):
    ordered = np.sort(array)
    for pair in itertools.pairwise(ordered):
        maximum(*pair)
    return ordered


_FUNCTIONS = "sin cos tanh atan asin erf exp expm1 log log1p sqrt lgamma".split()  # noqa: SIM905
_MATH = SimpleNamespace(
    **{name: _by_name(name) for name in _FUNCTIONS},
    floor=math.floor,
    fabs=abs,
    hypot=lambda x, y: Dual.of(x * x + y * y).sqrt(),
    copysign=lambda x, sign: -abs(x) if sign < 0 or _is_minus_zero(sign) else abs(x),
    inf=Dual(math.inf),
)
_UNCHANGED = """sin cos tanh exp log sqrt abs conj sum prod cumsum dot outer where concatenate
    ravel reshape transpose swapaxes expand_dims trace diag"""
_NUMPY = SimpleNamespace(
    **{name: getattr(np, name) for name in _UNCHANGED.split()},
    array=_array,
    linalg=matrices,
    eye=lambda size: _duals(np.eye(size)),
    zeros=lambda shape: _duals(np.zeros(shape)),
    empty=lambda shape: _duals(np.full(shape, np.nan)),
    full=lambda shape, value: _duals(np.full(shape, value, dtype=object)),
    mean=lambda array: array.sum() / array.size,
    maximum=np.frompyfunc(maximum, 2, 1),
    minimum=np.frompyfunc(minimum, 2, 1),
    max=lambda array: maximum(*array),
    min=lambda array: minimum(*array),
    sort=_sorted,
    int64=np.int64,
    arange=np.arange,
)


class _DualLiterals(ast.NodeTransformer):
    def visit_Constant(self, node):
        if isinstance(node.value, complex):
            return _call("complex", ast.Constant(0.0), ast.Constant(node.value.imag))
        return _call("float", node) if isinstance(node.value, float) else node

    def visit_Call(self, node):
        """Make a sum a float, since NumPy's of no objects is the integer 0."""
        self.generic_visit(node)
        is_sum = getattr(node.func, "attr", "") == "sum" and not node.args
        return _call("float", node) if is_sum else node

    def visit_Assign(self, node):
        """Copy what is written to a slice, as compiled code does if the two overlap.

        NumPy does not if they are vectors with unequal strides, and can read what it has written.
        """
        self.generic_visit(node)
        target = node.targets[0]
        # The list `rows` holds the array itself.
        if isinstance(target, ast.Subscript) and getattr(target.value, "id", "") != "rows":
            node.value = _call("copied", node.value)
        return node

    def visit_Subscript(self, node):
        if isinstance(node.ctx, ast.Store) and getattr(node.value, "attr", "") == "real":
            node.value = _call("RealParts", node.value.value)
        return self.generic_visit(node)

    def visit_Attribute(self, node):
        """Make a call of `.real` and `.imag`, which an array of objects does not pass on."""
        self.generic_visit(node)
        is_part = node.attr in ("real", "imag")
        return _call("part", node.value, ast.Constant(node.attr)) if is_part else node


def _call(name, *arguments):
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


def _copied(value):
    return value.copy() if isinstance(value, np.ndarray) else value


class _RealParts:
    """The target of an assignment to `array.real[index]`."""

    def __init__(self, array):
        self._array = array

    def __setitem__(self, index, value):
        self._array[index] = Complex(value, Complex.of(self._array[index]).imag)


_PART = np.frompyfunc(lambda z, name: getattr(Complex.of(z), name), 2, 1)


class Oracle:
    """The reference implementation of a program's value and derivatives."""

    def __init__(self, source, takes_vector, order=2):
        tree = ast.fix_missing_locations(_DualLiterals().visit(ast.parse(source)))
        names = {
            "pb": solvers,
            "math": _MATH,
            "np": _NUMPY,
            "float": Dual.of,
            "max": maximum,
            "min": minimum,
        }
        names |= {"complex": Complex, "part": _PART, "RealParts": _RealParts, "copied": _copied}
        exec(compile(tree, "<oracle>", "exec"), names)
        self._function, self._takes_vector, self._order = names["program"], takes_vector, order

    def __call__(self, point, data):
        """Evaluate at a point. Raises `Undecided`, or whatever the program raises."""
        variables = Dual.variables(point, self._order)
        parameters = [_array(variables)] if self._takes_vector else variables
        arguments = [_duals(each) if np.asarray(each).dtype == float else each for each in data]
        copies = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
        with np.errstate(all="ignore"):
            result = np.array(self._function(*parameters, *copies), dtype=object)
        zero = variables[0] * 0.0
        entries = [zero + entry for entry in result.flat]
        by_order = zip(*([entry.value, *entry.derivatives] for entry in entries), strict=True)
        parts = [np.reshape(part, result.shape + np.shape(part[0])) for part in by_order]
        parts += [np.zeros(())] * (3 - self._order)
        magnitude = max(entry.magnitude for entry in entries)
        if magnitude > _MAX_MAGNITUDE or not all(np.isfinite(part).all() for part in parts):
            raise Undecided
        return Exact(*parts, magnitude)
