"""`custom_jvp` and `stop_gradient`: derivatives that the user chooses.

As for a primitive in `engine/codegen/rules.py`, the function is replaced by a polynomial with the
same derivatives: its value, plus the integral of the rule's tangent along the increment.
"""

import collections
import copy
import functools
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from llvmlite import ir
from numba import njit, typeof, types
from numba.extending import is_jitted, register_jitable, typeof_impl

from probad._caching import cached_property
from probad._numba import target_extension
from probad.autodiff import operators
from probad.autodiff.operators import Types, Values
from probad.autodiff.trees import Trees, as_floats, ranks
from probad.engine.codegen.builtins import Builtin
from probad.engine.codegen.callee import Callee
from probad.engine.fingerprint import fingerprint
from probad.engine.frontend.overloads import TARGET, substitute
from probad.engine.frontend.statements import UNKNOWN
from probad.engine.frontend.syntax.dependence import dependent_callees
from probad.engine.rules import expansions
from probad.engine.rules.expansions import (
    as_constant,
    constant_part,
    increment,
    map_floats,
    map_numbers,
)
from probad.engine.snapshot import snapshot, user_function
from probad.engine.source import Line, UnsupportedError
from probad.engine.toolchain.custom_rules import EXPANSION, ON_TANGENTS, ORDER, PREFIX, VALUE
from probad.special._core.elementwise import Inlined

Function = Callable[..., Any]


@register_jitable
def stop_gradient(x: Any) -> Any:
    """Return x, which is a number, an array or a tuple of those, with all its derivatives zero."""
    return x


substitute(stop_gradient)(lambda x: constant_part(x))


class CustomJvp:
    """A function with a rule for its derivative. From Python it is the function itself."""

    __name__: str

    def __init__(self, function: Function, nondiff_argnums: Sequence[int]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self.nondiff_argnums = function, tuple(nondiff_argnums)
        self.__probad_rule__: Any = None  # a function, or a tuple of one for each argument
        self._count = len(inspect.signature(function).parameters)
        if not all(isinstance(at, int) and 0 <= at < self._count for at in self.nondiff_argnums):
            raise ValueError(
                f"nondiff_argnums must be positions of arguments, not {nondiff_argnums}."
            )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def defjvp(self, rule: Function) -> Function:
        """Set the rule: `rule(*nondiff_args, primals, tangents)` returns `(value, tangent)`."""
        self.__probad_rule__ = rule
        return rule

    def defjvps(self, *rules: Function | None) -> None:
        """Set a rule for each argument: `rule(tangent, value, *primals)`, or None for zero."""
        if self.nondiff_argnums or len(rules) != self._count or not any(rules):
            raise TypeError(
                "defjvps takes a rule or None for each argument, and no nondiff_argnums."
            )
        self.__probad_rule__ = rules

    @cached_property
    def for_numba(self) -> Any:
        """The function alone, for a caller that Numba itself compiles."""
        return self.function if is_jitted(self.function) else njit(self.function)

    def __probad_source__(self) -> object:
        return custom_jvp, self.function, self.nondiff_argnums

    def __probad_rewrap__(self, change: Callable[[Any], Any]) -> "CustomJvp":
        """Return the same with `change` applied to its function and its rules."""
        other, rule = copy.copy(self), self.__probad_rule__
        other.function = change(self.function)
        other.__probad_rule__ = (
            tuple(map(change, rule)) if isinstance(rule, tuple) else change(rule)
        )
        return other


def custom_jvp(function: Function | None = None, nondiff_argnums: Sequence[int] = ()) -> Any:
    """Make a function whose derivatives come from a rule, which its `defjvp` or `defjvps` sets.

    The rule must be linear in the tangents. It serves every mode, and higher derivatives are its
    own. The arguments at `nondiff_argnums` are constants, and come first among the rule's.
    """
    if function is None:
        return functools.partial(CustomJvp, nondiff_argnums=nondiff_argnums)
    return CustomJvp(function, nondiff_argnums)


@typeof_impl.register(CustomJvp)
def _type_of_custom(function: CustomJvp, _context: Any) -> types.Type:
    if target_extension.current_target() != TARGET:
        return typeof(function.for_numba)
    if function.__probad_rule__ is None:
        raise UnsupportedError(
            f"{function.__name__}(), which has no rule", "Give it one by defjvp."
        )
    return _CustomOperator(snapshot(function), fingerprint(function).digest)


class _CustomOperator(operators.Operator):
    """The type of a `CustomJvp`. A call is to a symbol that `toolchain/custom_rules.py` defines."""

    # A rule that calls its own function must be finished before that call's rule is begun.
    _pending: ClassVar[collections.deque[Callable[[], None]]] = collections.deque()

    def __init__(self, custom: CustomJvp, digest: str) -> None:
        super().__init__(digest)
        self._custom, self.pysig = custom, operators.signature_of(custom.function)
        self._libraries: dict[tuple[types.Type, ...], Any] = {}

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        result = Callee(typing_context, self._custom.function, given).result_type
        return as_floats(result, "function's result")

    def emit(self, trees: Trees, given: Types, args: Values) -> ir.Value:
        context, result = trees.context, self.result_type(trees.context.typing_context, given)
        if (library := self._libraries.get(key := tuple(given))) is None:
            library = context.codegen().create_library(f"{PREFIX}{next(_serial_numbers)}")
            library.defined.add(library.name)
            self._libraries[key] = library
            self._pending.append(functools.partial(self._define, context, library, given, result))
            if len(self._pending) == 1:
                self._define_pending()
        context.active_code_library.add_linking_library(library)
        return expansions.call_on_leaves(context, trees.builder, library.name, result, given, args)

    def _define_pending(self) -> None:
        try:
            while self._pending:
                self._pending[0]()
                self._pending.popleft()
        except BaseException:
            self._pending.clear()
            self._libraries.clear()
            raise

    def _define(self, context: Any, library: Any, given: Types, result: types.Type) -> None:
        custom, nondiff = self._custom, self._custom.nondiff_argnums
        others = [at for at in range(len(given)) if at not in nondiff]
        function, rule = custom.function, _joined_rule(custom)
        constants_of, primals_of = _Selection(nondiff), _Selection(others)
        require_result = _RuleResult(custom.__name__, result, fingerprint(custom.function).line)

        def value(*args: Any) -> Any:
            if _expansion_order():
                return map_numbers(_same, None, function(*args))
            return map_numbers(_same, None, as_constant(_call, args, function))

        def expansion(*args: Any) -> Any:
            constants, primals = constant_part(constants_of(args)), primals_of(args)
            centre, step = constant_part(primals), map_numbers(_increment, None, primals)
            count = (_expansion_order() + 1) // 2
            for k in range(count):
                node, weight = _GAUSS_LEGENDRE[count - 1, k]
                point = map_floats(_along, node, centre, step) if _expansion_order() > 1 else centre
                found, tangent = require_result(rule(*(constants + (point, step))))  # noqa: RUF005
                if k == 0:
                    total = map_numbers(_same, None, constant_part(found))
                total = map_numbers(_with_increment, weight, total, tangent)
            return total

        if _passes_tangents_on(custom):
            library.declared.add(ON_TANGENTS)
        for suffix, body in (VALUE, value), (EXPANSION, expansion):
            typ = Inlined(body)._numba_type_
            expansions.define_in_library(context, library, library.name + suffix, typ, given)


_serial_numbers = itertools.count()
_expansion_order = expansions.LinkedConstant(ORDER)


def _gauss_legendre(most: int) -> Any:
    """Return the nodes and weights on [0, 1] of the rules with up to this many."""
    table = np.zeros((most, most, 2))
    for count in range(1, most + 1):
        nodes, weights = np.polynomial.legendre.leggauss(count)
        table[count - 1, :count] = np.column_stack([nodes + 1, weights]) / 2
    return table


_GAUSS_LEGENDRE = _gauss_legendre(4)


def _call(args: Any, function: Any) -> Any:
    return function(*args)


def _same(_parameter: None, _index: int, x: float) -> float:
    return x


def _increment(_parameter: None, _index: int, x: float) -> float:
    return increment(x)


def _along(node: float, _index: int, x: float, step: float) -> float:
    return x + node * step


def _with_increment(weight: float, _index: int, x: float, tangent: float) -> float:
    return x + increment(weight * tangent)


def _passes_tangents_on(custom: CustomJvp) -> bool:
    """Return whether a rule may call a function with a rule, on something that has its tangents."""
    rules = custom.__probad_rule__
    position = 0 if isinstance(rules, tuple) else len(custom.nondiff_argnums) + 1
    return any(
        "custom_jvp" in fingerprint(rule if callee is UNKNOWN else callee).library_names
        for rule in (rules if isinstance(rules, tuple) else [rules])
        if (written := user_function(rule))
        for callee in dependent_callees(written, position)
    )


def _joined_rule(custom: CustomJvp) -> Function:
    """Return the rule of `defjvp`, or the sum of those of `defjvps`."""
    if not isinstance(rules := custom.__probad_rule__, tuple):
        return rules

    def with_term(others: Any, term: tuple[int, Any]) -> Any:
        at, rule = term
        if others is None:
            return lambda value, primals, tangents: rule(*((tangents[at], value) + primals))  # noqa: RUF005
        own = with_term(None, term)
        return lambda value, primals, tangents: (
            others(value, primals, tangents) + own(value, primals, tangents)
        )

    tangent = functools.reduce(with_term, [each for each in enumerate(rules) if each[1]], None)

    def joined(primals: Any, tangents: Any) -> Any:
        value = custom(*primals)
        return value, tangent(value, primals, tangents)

    return joined


class _Selection(Builtin):
    """The tuple of another's items at some positions."""

    def __init__(self, positions: Sequence[int]) -> None:
        self._positions = positions

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        return types.BaseTuple.from_types([given[0][at] for at in self._positions])

    def emit(self, context: Any, builder: ir.IRBuilder, given: Types, args: Values) -> ir.Value:
        items = [builder.extract_value(args[0], at) for at in self._positions]
        return context.make_tuple(builder, self.result_type(None, given), items)


class _RuleResult(Builtin):
    """The identity on a rule's result, which must be two trees like the function's."""

    def __init__(self, name: str, result: types.Type, line: Line | None) -> None:
        self._name, self._ranks, self._line = name, ranks(result), line

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        (pair,) = given
        if not (isinstance(pair, types.BaseTuple) and list(map(ranks, pair)) == [self._ranks] * 2):
            remedy = (
                "It must return (value, tangent), each with the shape of the function's result."
            )
            raise UnsupportedError(f"the rule of {self._name}()", remedy, self._line)
        return pair

    def emit(self, context: Any, builder: ir.IRBuilder, given: Types, args: Values) -> ir.Value:
        return args[0]
