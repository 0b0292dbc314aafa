"""Type inference that does not resolve the same call twice."""

from typing import Any

from numba import TypingError, types
from numba.core import errors, typeinfer, utils

from probad.engine.frontend.syntax.retyping import Retyping
from probad.engine.frontend.typing_errors import explained
from probad.engine.source import is_user_file

_CALLS = typeinfer.CallConstraint, typeinfer.IntrinsicCallConstraint


class _Network(typeinfer.ConstraintNetwork):
    def __init__(self) -> None:
        super().__init__()
        self.failed: list[Any] = []  # the constraints that failed in the last round
        self._settled: dict[Any, list[Any]] = {}  # for a call, the types that it was resolved for

    def propagate(self, inferer: Any) -> list[Exception]:
        """Apply each constraint, except calls whose types are as they were. Return the errors."""
        failures, self.failed = [], []
        for constraint in self.constraints:
            is_call = type(constraint) in _CALLS
            if is_call and self._settled.get(constraint) == _types_in(constraint, inferer):
                continue
            try:
                before = _types_in(constraint, inferer) if is_call else []
                constraint(inferer)
            except errors.ForceLiteralArg as error:
                failures.append(error)
            except TypingError as error:
                located = TypingError(str(error), loc=constraint.loc, highlighting=False)
                located.constraint = constraint
                self.failed.append(constraint)
                failures.append(utils.chain_exception(located, error))
            else:
                if is_call and _is_final(constraint, before):
                    self._settled[constraint] = [*before[:-1], _types_in(constraint, inferer)[-1]]
        return failures


def _types_in(call: Any, inferer: Any) -> list[Any]:
    """List the present types of a call's function and arguments, and last that of its result."""
    variables = [*call.args, *(each for _, each in call.kws), *filter(None, [call.vararg])]
    names = [call.func] if type(call) is typeinfer.CallConstraint else []
    names += [*(each.name for each in variables), call.target]
    return [inferer.typevars[name].type for name in names]


def _is_final(call: Any, given: list[Any]) -> bool:
    """Tell whether a call would have the same signature again. A recursive one may not."""
    is_precise = call.signature is not None and call.signature.return_type.is_precise()
    return is_precise and not isinstance(given[0], types.RecursiveCall)


def infer_types(state: Any) -> None:
    """Set the types of a function's variables, calls and result."""
    function = state.func_ir
    if len(state.args) != function.arg_count:
        raise TypeError("Mismatch number of argument types")
    is_users, retyping, first = is_user_file(function.func_id.filename), Retyping(function), None
    while True:
        inferer = typeinfer.TypeInferer(
            state.typingctx, function, errors.WarningsFixer(errors.NumbaWarning)
        )
        inferer.constraints = network = _Network()
        try:
            found = _run(state, inferer, retyping.seeds)
        except TypingError as error:
            if not is_users:
                raise
            latest = explained(error, inferer)
            first = first or latest
            if not retyping.after_failure(inferer, network.failed):
                raise latest from error
        else:
            if not (is_users and retyping.widen_lists(inferer)):
                break
    if first and not retyping.is_sound(inferer):
        raise first
    state.typemap, state.return_type, state.calltypes = found
    if isinstance(state.return_type, types.Phantom):
        raise errors.NumbaTypeError(f"Can't return function object ({state.return_type})")


def _run(state: Any, inferer: Any, seeds: dict[str, types.Type]) -> Any:
    function = state.func_ir
    with state.typingctx.callstack.register(
        state.targetctx.target, inferer, function.func_id, state.args
    ):
        for index, (name, typ) in enumerate(zip(function.arg_names, state.args, strict=True)):
            inferer.seed_argument(name, index, typ)
        if state.return_type is not None:
            inferer.seed_return(state.return_type)
        for name, typ in state.locals.items():
            inferer.seed_type(name, typ)
        for name, typ in seeds.items():
            inferer.add_type(name, typ, function.loc)
        inferer.build_constraint()
        inferer.propagate()
        return inferer.unify()
