"""Large global arrays, which are kept out of the IR text until the last link.

Every step of compiling prints and parses that text, and most have no use for the bytes.
"""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from llvmlite import ir

from probad.engine import frame
from probad.engine.frontend.library import Library
from probad.engine.symbols import WORD

_LARGEST_IN_TEXT = 4096  # bytes
_ALIGNMENT = 16


def may_be_in_text(array: np.ndarray) -> bool:
    """Return whether LLVM may fold an array's entries into the code: it is small and finite."""
    is_finite = array.dtype.kind not in "fc" or bool(np.isfinite(array).all())
    return is_finite and array.nbytes <= _LARGEST_IN_TEXT


def refer_to(context: Any, builder: ir.IRBuilder, typ: Any, array: np.ndarray) -> ir.Value:
    """Build Numba's structure for a contiguous array whose data is only declared."""
    content = array.tobytes(order="A")
    symbol = f"probad.constant.{hashlib.sha256(content).hexdigest()[:32]}"
    context.active_code_library.constants[symbol] = content
    data = builder.module.globals.get(symbol)
    if data is None:
        data = ir.GlobalVariable(builder.module, ir.ArrayType(ir.IntType(8), len(content)), symbol)
        data.global_constant, data.align = True, _ALIGNMENT
    data = builder.bitcast(data, context.get_data_type(typ.dtype).as_pointer())
    shape, strides = ([*map(WORD, each)] for each in (array.shape, array.strides))
    return frame.make_array(context, builder, typ, data, shape, strides)


def definitions(libraries: Iterable[Library]) -> list[str]:
    """Return a module for each array that the libraries refer to."""
    contents = {symbol: data for each in libraries for symbol, data in each.constants.items()}
    template = '@{} = constant [{} x i8] c"\\{}", align {}'
    return [template.format(k, len(v), v.hex("\\"), _ALIGNMENT) for k, v in contents.items()]
