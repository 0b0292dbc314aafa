"""Whether an (n, 1) array is a column of numbers or a matrix. Only the function can tell."""

import itertools
from collections.abc import Iterator
from types import CodeType

import numpy as np

from probad.backends.arguments import Column, Constant
from probad.backends.hardware import Hardware
from probad.data.dataset import Data
from probad.data.signature import Signature
from probad.engine.fingerprint import fingerprint
from probad.errors import CompileError, DataError
from probad.modeling.layout import Layout
from probad.modeling.terms import function_term

_MOST_MATRICES = 2  # among the (n, 1) arrays, unless all are. Each choice costs a compilation.
_TRANSPOSING = frozenset({"T", "mT", "transpose", "swapaxes", "moveaxis", "matrix_transpose"})


def flatten_columns(data: Data, row: Signature, layout: Layout, hardware: Hardware) -> None:
    """Flatten as many of the data's (n, 1) arrays as the function can take that way."""
    if not (narrow := data.narrow_arrays()):
        return
    kind = Column if data.has_rows else Constant
    sizes = sorted({*range(min(_MOST_MATRICES, len(narrow)) + 1), len(narrow)})
    compiling = []
    for kept in itertools.chain(*(itertools.combinations(narrow, size) for size in sizes)):
        flat = {name: kind(array[:, 0]) for name, array in narrow.items() if name not in kept}
        try:
            term = function_term("", row, layout, data.arguments | flat, data.weights, hardware)
            term.value(layout.start)
        except CompileError:
            continue
        except Exception:  # maybe a mismatch of shapes. If not, the fit will raise it again.
            compiling.append(flat)
            if data.has_rows:
                break
        else:
            compiling = [flat]
            break
    if compiling:
        for name in () if data.has_rows else compiling[0]:
            _require_one_meaning(name, len(narrow[name]), data, row, layout)
        data.arguments.update(compiling[0])


def _require_one_meaning(
    name: str, length: int, data: Data, row: Signature, layout: Layout
) -> None:
    """In `x - x.T`, or beside an n × n matrix, both shapes run and give different numbers."""
    arrays = [each.value for each in data.arguments.values() if isinstance(each, Constant)]
    arrays += [parameter.value for parameter in layout.parameters.values()]
    has_square = any(isinstance(a, np.ndarray) and a.shape[-2:] == (length,) * 2 for a in arrays)
    names = (name for f in fingerprint(row.positional).functions for name in _names(f.__code__))
    if length > 1 and (has_square or not _TRANSPOSING.isdisjoint(names)):
        raise DataError(
            f"The data's {name!r} has shape ({length}, 1), and {row.name} could take it as a "
            "vector or as a matrix, which broadcast differently. Flatten it, or wrap it in "
            "probad.shared() to keep its shape."
        )


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
