"""Machine code for a function and a recipe, from memory, from disk or newly compiled."""

import pickle
from collections.abc import Callable
from typing import Any

from numba.core import serialize

from probad.engine import cache, native
from probad.engine.compiler import compile_kernel
from probad.engine.fingerprint import fingerprint
from probad.engine.program import Recipe
from probad.engine.recent import Recent
from probad.engine.source import Refusal
from probad.engine.toolchain.machine import host
from probad.errors import CompileError


class Kernel:
    def __init__(self, function: Any, recipe: Recipe, *, careful: bool = False) -> None:
        self._fingerprint = source = fingerprint(function)
        self.is_checked = False  # for its users to set, once they have run the self-check

        def make() -> bytes:
            compiled = compile_kernel(function, recipe, host(), careful=careful)
            return serialize.dumps((compiled.object_code, compiled.result_type))

        key = f"kernel {source.digest} {recipe!r} {careful} {host()}"
        stored = cache.cached(key, make) if source.outlives_process else make()
        object_code, self.result_type = pickle.loads(stored)
        self._code = native.MachineCode(object_code)
        self.addresses = self._code.runtime.call_address, self._code.address
        # run(frame, x, y, plan) returns 0, or a status to give to `exception`.
        self.run = self._code.runtime.builtin(self._code.address)

    def exception(self, status: int, replay: Callable[[], object]) -> BaseException:
        return native.decode_failure(status).exception(self._fingerprint.functions, replay)


_loaded: Recent[tuple[str, Recipe, bool], Kernel] = Recent(1024)


def get_kernel(function: Any, recipe: Recipe, *, careful: bool = False) -> Kernel:
    """`careful` asks for slower code in which zero wins in every product of the derivative.

    It gives the same numbers wherever the usual code gives no NaN, so it is run only then.
    """
    key = fingerprint(function).digest, recipe, careful
    try:
        return _loaded.get(key, lambda: Kernel(function, recipe, careful=careful))
    except Refusal as refusal:  # the engine's own stack would only bury the message
        raise CompileError(str(refusal)) from None
