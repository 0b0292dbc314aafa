"""Derivatives of operations: calls on arrays that have a routine in place of a body.

An operation is `double @probad.operation.<name>(ptr frame)`, whose frame holds the addresses and
shapes of its arrays. Enzyme builds the frame's shadows. The rule that it is given only gathers
them in a new frame, for an operation whose name records the sweep, and so rules nest to any order.
At the end each name is defined as a call of the routine on jets, or of its adjoint.

A step of a name is `f<width>` for a forward sweep, `k` for the first pass of a reverse sweep, which
keeps its values, and `r1` for the second. `engine/matrices/jets.py` reads the calls.
"""

import itertools
from collections.abc import Iterator, Sequence

from .cfg import reachable
from .enzyme import CONSTANT_CALL
from .enzyme_fixes.tape import tbaa_tag
from .ir import Instruction, Module

PREFIX, SLOT = "probad.operation.", "probad_slot_"
PLAIN, KEEPING, ADJOINT = range(3)

_DECLARATION = "declare double @{}(ptr) nofree nounwind"
_FIRST_NODE = 1 << 30  # above the number of any metadata node that LLVM prints

Digits = tuple[int, ...]  # a component of a jet: for each sweep, 0 or the number of a direction


def next_sweeps(module: Module, prefix: str) -> tuple[list[Instruction], int]:
    """Return some innermost sweeps of one width, and that width. One set of rules serves them."""
    callees = {
        f.name: {call.callee for call in f.instructions("call")}
        for f in module.functions
        if not f.name.startswith(CONSTANT_CALL)
    }

    def is_innermost(sweep: Instruction) -> bool:
        called = reachable([sweep.operands[0].value.strip('@"')], lambda x: callees.get(x, ()))
        return not any(name.startswith(prefix) for name in called)

    widths = {x: int(x.operands[2].value) for x in module.calls(prefix) if is_innermost(x)}
    width = min(widths.values())
    return [sweep for sweep in widths if widths[sweep] == width], width


def add_rules(module: Module, mode: str, width: int) -> list[str]:
    """Give each operation its rules for sweeps of one width, and return their names."""
    shadows, tangents = (x if width == 1 else f"[{width} x {x}]" for x in ("ptr", "double"))
    nodes, rules = itertools.count(_FIRST_NODE), []
    for name in module.declared(PREFIX):
        if mode == "forward":
            result, body = f"{{double, {tangents}}}", _gathering(f"{name}.f{width}", width)
            last = f"%both = insertvalue {result} zeroinitializer, double %result, 0"
            bodies = {"derivative": (result, "", [*body, last, f"ret {result} %both"])}
            module.declare(_DECLARATION.format(f"{name}.f{width}"))
        else:
            first = [
                f"%result = call double @{name}.k(ptr %frame)",
                "%both = insertvalue {ptr, double} zeroinitializer, double %result, 1",
                "ret {ptr, double} %both",
            ]
            second = [*_gathering(f"{name}.r{width}", width), "ret void"]
            bodies = {
                "augment": ("{ptr, double}", "", first),
                "gradient": ("void", f", {tangents} %unused, ptr %tape", second),
            }
            module.declare(*(_DECLARATION.format(f"{name}.{x}") for x in ("k", f"r{width}")))
        for kind, (result, more, lines) in bodies.items():
            rules.append(rule := module.fresh_name(f"{kind}.rule"))
            header = f"{result} @{rule}(ptr %frame, {shadows} %shadows{more}) alwaysinline"
            module.append(
                f"{_definition(header, lines)}\n!{(node := next(nodes))} = !{{ptr @{rule}}}"
            )
            operation = module.symbols[name]
            operation.header = operation.header.replace(" ", f" !enzyme_{kind} !{node} ", 1)
    module.declare("declare noalias ptr @calloc(i64, i64)")
    return rules


def remove_rules(module: Module, rules: Sequence[str]) -> None:
    """Detach the rules, which suit only the sweeps that they were made for."""
    for name in rules:
        function = module.symbols[name]
        function.header = function.header.replace("define ", "define internal ", 1)
    for name in module.declared(PREFIX):
        module.replace(name, _DECLARATION.format(name))


def _definition(header: str, lines: Sequence[str]) -> str:
    return "\n  ".join([f"define {header} {{\nentry:", *lines]) + "\n}"


def _gathering(callee: str, width: int) -> list[str]:
    """Call an operation on a new frame: a word for the result, the old frame, and its shadows."""
    lines, frames = [f"%all = call noalias ptr @calloc(i64 1, i64 {8 * (2 + width)})"], ["%shadows"]
    if width > 1:
        frames = [f"%shadow.{k}" for k in range(width)]
        lines += [f"{x} = extractvalue [{width} x ptr] %shadows, {k}" for k, x in enumerate(frames)]
    for slot, frame in enumerate(["%frame", *frames], 1):
        lines.append(f"%slot.{slot} = getelementptr inbounds ptr, ptr %all, i64 {slot}")
        lines.append(f"store ptr {frame}, ptr %slot.{slot}{tbaa_tag('any pointer')}")
    # Enzyme uses a rule for several directions only if the call's result is active.
    call = f"%result = call double @{callee}(ptr %all)"
    return [*lines, call, f"store double %result, ptr %all{tbaa_tag('double')}"]


def definitions(*modules: Module) -> str:
    """Return a module that defines every operation that `modules` call."""
    result, slots = Module("declare void @probad_operate(ptr, ptr, i1)"), set()
    for symbol in sorted({name for module in modules for name in module.declared(PREFIX)}):
        name, *steps = symbol.removeprefix(PREFIX).split(".")
        sweeps = [step for step in steps if step != "k"]
        mode = KEEPING if "k" in steps else ADJOINT if "r" in "".join(steps) else PLAIN
        slot = f"@{SLOT}{name}{'_adjoint' * (mode == ADJOINT)}"
        slots.add(f"{slot} = external global ptr")
        jets, table = _Jets(sweeps), f"@{symbol}.products"
        words = ", ".join(f"i64 {index}" for product in jets.products for index in product)
        result.append(f"{table} = private constant [{3 * len(jets.products)} x i64] [{words}]")
        lines = [*jets.call(slot, table, mode), "ret double 0.0"]
        result.append(_definition(f"double @{symbol}(ptr %frame)", lines))
    return "\n".join([str(result), *sorted(slots)])


class _Jets:
    """The components of an operation's arrays after some sweeps, and their multiplication table.

    A product (i, j, k) says that component i of a value times j of another goes into k. With a
    reverse sweep, j and k are of cotangents, for which any earlier sweep's products are transposed.
    Either way j <= k, and the table is sorted by k, so a routine can solve for each k in turn.
    """

    def __init__(self, sweeps: Sequence[str]) -> None:
        self._sizes = sizes = [1 + int(step[1:]) for step in sweeps]
        self._reverse = next((at for at, step in enumerate(sweeps) if step[0] == "r"), None)
        transposed = self._reverse or 0
        forward = [size for at, size in enumerate(sizes) if at != self._reverse]
        values = {digits: i for i, digits in enumerate(itertools.product(*map(range, forward)))}
        ranges = [range(n)[:: -1 if at < transposed else 1] for at, n in enumerate(forward)]
        self._components = {digits: k for k, digits in enumerate(itertools.product(*ranges))}
        self.products = []
        for terms in itertools.product(
            *(_terms(n, at < transposed) for at, n in enumerate(forward))
        ):
            i, j, k = (tuple(term[column] for term in terms) for column in range(3))
            self.products.append((values[i], self._components[j], self._components[k]))
        self.products.sort(key=lambda product: (product[2], -product[0]))

    def call(self, slot: str, table: str, mode: int) -> Iterator[str]:
        """Yield the instructions that call the routine on the frames of all the components."""
        levels, count, at = len(self._sizes), len(self._components), self._reverse
        yield f"%frames = alloca [{count * (1 + levels)} x ptr]"
        yield "%record = alloca [8 x i64]"
        for level in reversed(range(levels)):  # the last sweep made the outermost frame
            for digits in itertools.product(*map(range, self._sizes[level:])):
                name, outer = _frame(digits), _frame(digits[1:])
                yield f"{name}.at = getelementptr ptr, ptr {outer}, i64 {1 + digits[0]}"
                yield f"{name} = load ptr, ptr {name}.at"
        fields = [f"ptr {_frame((0,) * levels)}", "ptr %frames", f"i64 {levels}", f"i64 {count}"]
        fields += [f"ptr {table}", f"i64 {len(self.products)}", f"i64 {mode}"]
        yield from _stores("%record", fields, "%field", first=1)
        frames = []
        for own in self._components:
            digits = own if at is None else (*own[:at], 1, *own[at:])
            parents = [(*digits[:k], 0, *digits[k + 1 :]) for k in range(levels)]
            frames += [_frame(digits), *("null" if x == digits else _frame(x) for x in parents)]
        yield from _stores("%frames", [f"ptr {frame}" for frame in frames], "%entry")
        yield f"call void @probad_operate(ptr {slot}, ptr %record, i1 {int(mode == KEEPING)})"


def _terms(size: int, is_transposed: bool) -> list[Digits]:
    """List the products of one sweep's digits. That of two directions is zero."""
    by_direction = [(i, i, 0) if is_transposed else (i, 0, i) for i in range(1, size)]
    return [*((0, j, j) for j in range(size)), *by_direction]


def _frame(digits: Digits) -> str:
    return ".".join(["%frame", *map(str, digits)])


def _stores(array: str, values: Sequence[str], name: str, first: int = 0) -> Iterator[str]:
    for index, value in enumerate(values, first):
        yield f"{name}.{index} = getelementptr i64, ptr {array}, i64 {index}"
        yield f"store {value}, ptr {name}.{index}"
