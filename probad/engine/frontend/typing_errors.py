"""The explanation of a failure of type inference, in terms of the user's own variables.

Numba must still see a `TypingError`, since it may try the function with other types, and it keeps
only the text of one. So the explanation is encoded in that text, for `compile_errors.py` to find.
"""

import json
import operator
import re
from typing import Any

from numba import TypingError, types
from numba.core import ir, typeinfer, utils

from probad.engine.frontend import statements
from probad.engine.frontend.containers.dicts import StaticDict
from probad.engine.frontend.statements import operation
from probad.engine.source import PACKAGE, Line, UnsupportedError
from probad.engine.type_names import has_jargon, in_plain_words, in_words

SUPPORTED = "docs/language.md lists what compiled code may use."

_ENCODED = re.compile(r"<explained ([0-9a-f]+)>")
_ONE_TYPE = "Give it one type on every path, as with np.zeros(n) in place of 0, or use two names."
_SYMBOLS = utils.OPERATORS_TO_BUILTINS | {operator.matmul: "@"}


def explanation_in(report: str) -> UnsupportedError | None:
    if not (found := _ENCODED.search(report)):
        return None
    construct, remedy, *line = json.loads(bytes.fromhex(found[1]))
    return UnsupportedError(construct, remedy, Line(*line))


def explained(error: TypingError, inferer: Any) -> TypingError:
    """Add an explanation to an error, unless it comes from a helper and so has one already."""
    if _ENCODED.search(str(error)):
        return error
    construct, remedy, location = _Failure(error, inferer).explain()
    line = Line.at(location or error.loc or inferer.func_ir.loc)
    encoded = json.dumps([construct, remedy, line.filename, line.number]).encode().hex()
    return TypingError(f"<explained {encoded}> {error}")


def reason_in(report: str, *, ours_only: bool = False) -> str:
    """Return the first plain sentence in Numba's report, preferring probad's own to Numba's."""
    pattern = r"raised a specific error:\s+\w+:\s+(.*)\s+raised from (.*)"
    found = sorted(re.findall(pattern, report), key=lambda each: str(PACKAGE) not in each[1])
    texts = [text for text, place in found if str(PACKAGE) in place or not ours_only]
    texts += [] if ours_only else re.findall(r"Resolution failure for .*:\s+(.*)", report)
    texts += [line for line in report.splitlines() if not line.startswith("Failed in")][:1]
    for text in map(in_plain_words, texts):
        if text.strip() and not has_jargon(text):
            first, _, rest = text.strip().rstrip(".").partition(" ")
            is_word = first.isalpha() and first in ("a", "an", "the", "each", "only", "this", "in")
            return f"{first.capitalize() if is_word else first} {rest}".strip()[:400] + "."
    return ""


class _Failure:
    def __init__(self, error: TypingError, inferer: Any) -> None:
        self._report, self._inferer = str(error), inferer
        self._constraint = getattr(error, "constraint", None)
        self._values = {s.target.name: s for _, s in statements.assignments(inferer.func_ir)}

    def explain(self) -> tuple[str, str, ir.Loc | None]:
        """Return the construct, the remedy, and a location if it is not the error's."""
        failed = self._constraint
        if isinstance(failed, typeinfer.Propagate):
            return self._two_types(failed)
        if failed is None:
            return self._of_whole_function()
        if isinstance(failed, typeinfer.CallConstraint):
            return *self._call(failed), None
        if isinstance(failed, typeinfer.StaticGetItemConstraint):
            if failed.fallback:
                return *self._indexing("indexing", failed.value, failed.fallback.args[1]), None
            return f"item {failed.index} of {self._operand(failed.value)}", SUPPORTED, None
        if isinstance(failed, typeinfer.SetItemConstraint | typeinfer.StaticSetItemConstraint):
            return *self._assignment(failed), None
        if isinstance(failed, typeinfer.GetAttrConstraint):
            return *self._attribute(failed.value, failed.attr), None
        if isinstance(failed, typeinfer.ExhaustIterConstraint):
            construct = (
                f"the unpacking of {self._operand(failed.iterator)} into {failed.count} names"
            )
            return construct, "Give as many names as there are values.", None
        if isinstance(failed, typeinfer.SetAttrConstraint):
            construct = f"an assignment to .{failed.attr} of {self._operand(failed.target)}"
            return construct, "Make a new value, and assign it to a variable.", None
        return "this line", self._remedy(), None

    def _type(self, name: str) -> Any:
        return self._inferer.typevars[name].type

    def _value(self, name: str) -> Any:
        return getattr(self._values.get(name), "value", None)

    def _name(self, name: str) -> str | None:
        """Return what the source calls a variable, if it is a name or a dotted one."""
        value = self._value(name)
        if not name.startswith(("$", "bool", "implicit")):
            return name.partition(".")[0]
        if isinstance(value, ir.Global | ir.FreeVar):
            return str(value.name)
        if operation(value) == "getattr":
            return f"{self._name(value.value.name) or ''}.{value.attr}"
        return self._name(value.name) if isinstance(value, ir.Var) else None

    def _operand(self, variable: ir.Var) -> str:
        name, words = self._name(variable.name), in_words(self._type(variable.name))
        return f"{name} ({words})" if name else words

    def _remedy(self, advice: str = SUPPORTED, *, ours_only: bool = False) -> str:
        return "\n".join(filter(None, [reason_in(self._report, ours_only=ours_only), advice]))

    def _two_types(self, copy: Any) -> tuple[str, str, ir.Loc | None]:
        given = self._type(copy.dst), self._type(copy.src)
        first, second = map(in_words, given)
        subject = (
            f"the variable {name}, which" if (name := self._name(copy.dst)) else "a value that"
        )
        location = getattr(self._values.get(copy.src), "loc", None)
        if first == second and all(isinstance(typ, types.Callable) for typ in given):
            remedy = "Call each function in its own branch."
            return f"{subject} is sometimes one function and sometimes another", remedy, location
        are_dicts = all(isinstance(typ, StaticDict) for typ in given)
        remedy = "Give it the same keys on every path." if are_dicts else _ONE_TYPE
        return f"{subject} is sometimes {first} and sometimes {second}", remedy, location

    def _of_whole_function(self) -> tuple[str, str, ir.Loc | None]:
        function = self._inferer.func_ir
        if "unify return type" in self._report:
            ends = [s for block in function.blocks.values() for s in block.find_insts(ir.Return)]
            results = {in_words(self._type(end.value.name)): end.loc for end in ends}
            construct = f"{function.func_id.func_name}(), which returns {' or '.join(results)}"
            return construct, "Return the same type on every path.", list(results.values())[-1]
        if found := re.search(r"Untyped global name '(.*?)'", self._report):
            return found[1], f"It is not a function that can be compiled. {SUPPORTED}", None
        for name, statement in self._values.items():
            if isinstance(typ := self._type(name), types.List) and not typ.is_precise():
                construct = f"the empty list {self._name(name) or 'here'}, whose type is unknown"
                return (
                    construct,
                    "Append to it in this function, or give it a first item.",
                    statement.loc,
                )
        return "this line", self._remedy(), None

    def _call(self, call: Any) -> tuple[str, str]:
        operands = [*map(self._operand, call.args)]
        operands += [f"{key}={in_words(self._type(value.name))}" for key, value in call.kws]
        operands += [f"*{self._operand(call.vararg)}"] if call.vararg else []
        if not isinstance(call, typeinfer.IntrinsicCallConstraint):
            return self._function_call(call.func, operands)
        if call.func is operator.getitem:
            return self._indexing("indexing", *call.args)
        if call.func == "getiter":
            remedy = "Loop over an array, a list, a range, or a tuple whose items have one type."
            return f"a loop over {operands[0]}", remedy
        symbol = _SYMBOLS.get(call.func, getattr(call.func, "__name__", str(call.func)))
        construct = f"the operator {symbol} on {' and '.join(operands)}"
        target = self._type(call.args[0].name)
        if call.func in utils.INPLACE_BINOPS_TO_OPERATORS.values() and isinstance(
            target, types.Array
        ):
            remedy = "Assign to a new array, as in a = a + b, or start with a copy made of floats."
            return construct, remedy
        return construct, self._remedy(
            "Convert them first, as with np.array or float.", ours_only=True
        )

    def _function_call(self, variable: str, operands: list[str]) -> tuple[str, str]:
        callee = statements.named_object(self._inferer.func_ir, self._value(variable))
        if getattr(callee, "__module__", "").startswith("probad.engine.frontend"):
            return "this line", self._remedy(ours_only=True)  # a call that a pass has put in
        if not isinstance(typ := self._type(variable), types.Callable | types.TypeRef):
            name = self._name(variable) or "this"
            return f"a call of {name}, which is {in_words(typ)}", "Only a function can be called."
        name = f"{self._name(variable) or 'a function'}()"
        construct = f"{name} of {', '.join(operands)}" if operands else f"{name} with no arguments"
        return construct, self._remedy()

    def _indexing(self, noun: str, container: ir.Var, index: ir.Var) -> tuple[str, str]:
        construct = f"{noun} {self._operand(container)} by {self._operand(index)}"
        typ = self._type(container.name)
        if isinstance(typ, types.BaseTuple):
            return construct, "Index a tuple of several types by an integer that is written out."
        if isinstance(typ, types.Array):
            return construct, "Use integers, slices or masks, and no more of them than it has axes."
        if isinstance(typ, types.List):
            return construct, "Index a list by one integer or slice, or make it an array first."
        return construct, self._remedy(
            "Only arrays, lists, tuples and dicts have items.", ours_only=True
        )

    def _assignment(self, write: Any) -> tuple[str, str]:
        index = getattr(write, "index_var", write.index)
        construct, _ = self._indexing(
            f"assigning {self._operand(write.value)} into", write.target, index
        )
        typ = self._type(write.target.name)
        if isinstance(typ, types.Array) and not typ.mutable:
            return construct, "This array is read-only here. Write to a .copy() of it."
        if isinstance(typ, types.Array):
            return (
                construct,
                "The index must be of integers, slices or masks, and the value must fit it.",
            )
        if isinstance(typ, StaticDict):
            return construct, "Write to a copy made with dict(), or by a key that is written out."
        if isinstance(typ, types.List):
            return construct, "A list holds one type. Start it with that type, or append to []."
        return construct, "Only an array, a list or a dict can be written to."

    def _attribute(self, owner: ir.Var, attribute: str) -> tuple[str, str]:
        if not isinstance(typ := self._type(owner.name), types.Module):
            if family := getattr(typ, "namespace", None):  # a distribution
                remedy = f"In compiled code, that distribution has {', '.join(family._methods)}."
                return f"{family.name}.{attribute}", remedy
            return f".{attribute} of {self._operand(owner)}", SUPPORTED
        name = f"{self._name(owner.name) or typ.pymod.__name__}.{attribute}"
        if not hasattr(typ.pymod, attribute):
            return name, "The module has no such name."
        return name, f"Write it with other functions, or compute it beforehand. {SUPPORTED}"
