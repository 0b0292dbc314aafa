"""Loop-invariant code motion for computations that have branches of their own."""

from collections.abc import Iterator

from ..cfg import ControlFlowGraph
from ..ir import Instruction, Module
from ..markers import PRIMITIVE

# These neither trap nor access memory, so they may run ahead of the branches that guard them.
_SPECULATABLE = {"fadd", "fsub", "fmul", "fdiv", "fneg", "fcmp", "fpext", "fptrunc", "icmp", "and"}
_SPECULATABLE |= {"or", "xor", "sext", "zext", "trunc", "sitofp", "uitofp", "select", "freeze"}
_INTRINSICS = ("fabs", "floor", "ceil", "copysign", "is.fpclass")
_SPECULATABLE_CALLEES = (PRIMITIVE, *(f"llvm.{name}." for name in _INTRINSICS))


def hoist_invariant_phis(module: Module) -> None:
    """Turn each phi of invariant values and conditions into selects ahead of its innermost loop.

    LLVM's LICM stops at the first phi, so a normalising constant with an `if` would be recomputed
    for each row. LLVM's vectoriser also takes exponential time over a long chain of such
    instructions. A loop that has no such phi is left to LLVM. All blocks must have names.
    """
    for function in module.functions:
        cfg, names = ControlFlowGraph(function), function.fresh_names("hoisted")
        for header, body in cfg.loops.items():
            if body[0] == header and not cfg.loops.keys() & body[1:]:
                _LoopHoister(cfg, body, names).run()


def _is_scalar_phi(instruction: Instruction) -> bool:
    return instruction.opcode == "phi" and instruction.type.startswith(("double", "float", "i"))


class _LoopHoister:
    """The state of the pass in one loop: the values still defined in it, and the code to hoist."""

    def __init__(self, cfg: ControlFlowGraph, body: list[str], names: Iterator[str]) -> None:
        self._cfg, self._body, self._names = cfg, body, names
        self._in_loop = {each.result for each in cfg.instructions(body)}
        self._hoisted: list[str] = []

    def run(self) -> None:
        cfg, header, moved = self._cfg, self._body[0], list[Instruction]()
        for label in self._body:
            instructions = cfg.blocks[label].instructions
            is_merge = label != header and _is_scalar_phi(instructions[0])
            predicates = self._edge_predicates(label) if is_merge else None
            for each in instructions:
                if not (each.result and self._in_loop.isdisjoint(each.uses)):
                    continue
                if predicates and _is_scalar_phi(each):
                    self._convert_to_selects(each, predicates)
                elif each.opcode in _SPECULATABLE or each.callee.startswith(_SPECULATABLE_CALLEES):
                    self._hoisted.append(str(each))
                else:
                    continue
                self._in_loop.remove(each.result)
                moved.append(each)
        if any(each.opcode == "phi" for each in moved):
            for each in moved:
                each.erase()
            cfg.blocks[cfg.dominators[header]].terminator.insert_before(*self._hoisted)

    def _emit(self, expression: str) -> str:
        name = next(self._names)
        self._hoisted.append(f"{name} = {expression}")
        return name

    def _convert_to_selects(self, phi: Instruction, predicates: dict[str, str]) -> None:
        kind = phi.type
        choices = [pair for pair in phi.incoming if pair[0] not in ("undef", "poison")]
        result = choices.pop()[0] if choices else "zeroinitializer"
        for value, source in choices:
            result = self._emit(f"select i1 {predicates[source]}, {kind} {value}, {kind} {result}")
        self._hoisted.append(f"{phi.result} = freeze {kind} {result}")

    def _edge_predicates(self, merge: str) -> dict[str, str] | None:
        """Map each predecessor to whether `merge` is entered from it, or None if that varies."""
        cfg = self._cfg
        region = cfg.region(cfg.dominators[merge], [merge])
        reached, predicates = {region[0]: "true"}, {}
        for label in region[:-1]:
            # An edge that never leads to the merge says nothing about how the merge is entered.
            targets = [each for each in dict.fromkeys(cfg.successors[label]) if each in region[1:]]
            tests = ["true"]
            if len(targets) > 1:
                condition = cfg.blocks[label].condition
                if not condition or condition in self._in_loop:
                    return None
                tests = [condition, self._emit(f"xor i1 {condition}, true")]
            for target, test in zip(targets, tests, strict=True):
                # A select, since the condition in a block that is not reached may be poison.
                taken = self._emit(f"select i1 {reached[label]}, i1 {test}, i1 false")
                reached[target] = self._emit(f"or i1 {reached.get(target, 'false')}, {taken}")
                if target == merge:
                    predicates[label] = taken
        return predicates
