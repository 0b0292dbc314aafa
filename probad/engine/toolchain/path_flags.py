"""The instrumentation that makes a kernel record which way its branches and comparisons went.

It runs after differentiation and inlining, so it cannot disturb Enzyme, and each call of a helper
has flags of its own. Primitives are still opaque, so their branches have none. Setting a flag is
an OR in a register, which does not keep a loop from being vectorised.
"""

import itertools

from .cfg import ControlFlowGraph
from .ir import FLOATS, Function, Instruction, Module

RECORD, DISCARD = "probad.record_path", "probad.discard"
PATH_WORDS = 4  # a kernel with more flags than these hold uses some twice


def record_path(module: Module) -> None:
    """Instrument the function that calls `RECORD`, and replace that call by the stores."""
    for function in module.functions:
        if calls := function.calls(RECORD):
            flags = _Flags(function)
            flags.instrument()
            for call in calls:
                flags.store_at(call)
    for call in module.calls(DISCARD):
        call.erase()


class _Flags:
    """The words of flags of one function. They are on its stack, until LLVM promotes them."""

    def __init__(self, function: Function) -> None:
        self._function, self._names, self._count = function, function.fresh_names("path"), 0
        self._words = list(itertools.islice(self._names, PATH_WORDS))

    def instrument(self) -> None:
        function, graph = self._function, ControlFlowGraph(self._function)
        returning = graph.returning()  # a path that raises gives no derivative
        instructions = graph.instructions(label for label in graph.order if label in returning)
        # Enzyme compares pointers to tell constants from variables.
        done = {"", *(x.result for x in instructions if x.opcode == "icmp" and x.type == "ptr")}
        for each in instructions:
            if each.opcode == "fcmp" and each.type in FLOATS and not {"uno", "ord"} & {*each.flags}:
                done.add(each.result)
                each.insert_after(*self._outcome(each.result), *self._tie(each))
            elif each.opcode == "select" and each.type == "i1":
                condition, chosen, _ = each.operands
                if chosen.type in FLOATS and condition.value not in done:
                    done.add(condition.value)
                    each.insert_before(*self._outcome(condition.value))
            elif each.opcode == "br" and each.block.condition not in done:
                successors = each.block.successors
                for label in successors if returning.issuperset(successors) else ():
                    if len(graph.predecessors[label]) == 1:
                        self._flag_block(label)
        starts = [f"{word} = alloca i64" for word in self._words]
        function.entry.insert(0, *starts, *(f"store i64 0, ptr {word}" for word in self._words))

    def store_at(self, call: Instruction) -> None:
        destination, is_shared = (operand.value for operand in call.operands)
        for index, word in enumerate(self._words):
            value, place, old = itertools.islice(self._names, 3)
            call.insert_before(
                f"{value} = load i64, ptr {word}",
                f"{place} = getelementptr i64, ptr {destination}, i64 {index}",
                f"{old} = atomicrmw or ptr {place}, i64 {value} monotonic"
                if is_shared == "true"
                else f"store i64 {value}, ptr {place}",
            )
        call.erase()

    def _flag_block(self, label: str) -> None:
        block = self._function.blocks[label]
        block.terminator.insert_before(*self._set("true", 1))

    def _outcome(self, condition: str) -> list[str]:
        return self._set(condition, 2)

    def _tie(self, comparison: Instruction) -> list[str]:
        if {"oeq", "une", "one", "ueq"} & {*comparison.flags}:
            return []
        name, (left, right) = next(self._names), comparison.operands
        test = f"{name} = fcmp oeq {comparison.type} {left.value}, {right.value}"
        return [test, *self._set(name, 1)]

    def _set(self, condition: str, count: int) -> list[str]:
        """Take a flag for a true condition, and with a `count` of 2 another for a false one."""
        if self._count % 64 + count > 64:
            self._count += 1
        word, bit = self._words[self._count // 64 % PATH_WORDS], 1 << self._count % 64
        self._count += count
        flag, old, new = itertools.islice(self._names, 3)
        return [
            f"{flag} = select i1 {condition}, i64 {bit}, i64 {2 * bit * (count - 1)}",
            f"{old} = load i64, ptr {word}",
            f"{new} = or i64 {old}, {flag}",
            f"store i64 {new}, ptr {word}",
        ]
