"""Decide whether an (n, 1) array in the data is a column of numbers or a matrix.

That depends on what the user's function does with it, so each choice is tried by compiling it.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from types import CodeType

import numpy as np

from probad.backends.arguments import Argument, Column, Constant
from probad.backends.hardware import CPU
from probad.data.dataset import Data
from probad.data.signature import Signature
from probad.engine.fingerprint import fingerprint
from probad.engine.runtime.exceptions import is_from_compiled_code
from probad.errors import CompileError, DataError
from probad.modeling.layout import Layout
from probad.modeling.terms import BoundFunction, match_arguments

_MAX_MATRICES = 2  # among the (n, 1) arrays, unless all are. Each choice costs a compilation.
_TRANSPOSING = frozenset({"T", "mT", "transpose", "swapaxes", "moveaxis", "matrix_transpose"})


def flatten_columns(data: Data, row: Signature, layout: Layout) -> None:
    """Flatten as many of the data's (n, 1) arrays as the function accepts as vectors."""
    if not (narrow := data.narrow_arrays()):
        return
    kind = Column if data.has_rows else Constant
    sizes = sorted({*range(min(_MAX_MATRICES, len(narrow)) + 1), len(narrow)})
    chosen = None
    for kept in itertools.chain(*(itertools.combinations(narrow, size) for size in sizes)):
        flat = {name: kind(array[:, 0]) for name, array in narrow.items() if name not in kept}
        try:
            _try_out(row, layout, data, flat)
        except CompileError:
            continue
        except Exception as error:
            if not is_from_compiled_code(error):
                raise
            # The shapes may not match. If no choice runs, the fit raises the first one's error.
            chosen = flat if chosen is None else chosen
        else:
            chosen = flat
            break
    for name, argument in (chosen or {}).items():
        if not data.has_rows:
            _require_unambiguous(name, len(narrow[name]), data, row, layout)
        data.replace(name, argument)


def _try_out(row: Signature, layout: Layout, data: Data, flat: Mapping[str, Argument]) -> None:
    """Compile the function and run it on zero rows, so that for a row only its types decide."""
    arguments, entries = match_arguments(row, layout, {**data.arguments, **flat})
    empty = [
        replace(a, values=np.empty((0, *a.values.shape[1:]), a.values.dtype))
        if isinstance(a, Column)
        else a
        for a in arguments.values()
    ]
    function = BoundFunction.of(row, data.given_names).positional
    CPU.row_sum(function, empty, None).value(layout.start[entries])


def _require_unambiguous(name: str, n: int, data: Data, row: Signature, layout: Layout) -> None:
    """Raise if both shapes may run with different results: in `x - x.T`, or with an n × n array."""
    arrays = [each.value for each in data.arguments.values() if isinstance(each, Constant)]
    arrays += [parameter.value for parameter in layout.parameters.values()]
    has_square = any(isinstance(a, np.ndarray) and a.shape[-2:] == (n, n) for a in arrays)
    names = (name for f in fingerprint(row.positional).functions for name in _names(f.__code__))
    if n > 1 and (has_square or not _TRANSPOSING.isdisjoint(names)):
        raise DataError(
            f"The data's {name!r} has shape ({n}, 1), and {row.name} could take it as a "
            "vector or as a matrix, which broadcast differently. Flatten it, or wrap it in "
            "probad.shared() to keep its shape."
        )


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
