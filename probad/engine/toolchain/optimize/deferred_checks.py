"""A pass that moves arithmetic errors out of a row loop, so that it can be vectorised."""

from collections.abc import Iterator

from ..cfg import ControlFlowGraph, DefUse
from ..ir import BasicBlock, Function, Instruction, Module
from ..markers import ARITHMETIC_ERROR

_WITH_OVERFLOW = {f"llvm.s{name}.with.overflow.i64": name for name in ("add", "sub", "mul")}
_DIVISIONS = ("sdiv", "udiv", "srem", "urem")


def defer_arithmetic_errors(module: Module) -> None:
    """Let a row loop note an arithmetic error and go on. The kernel raises it before it returns.

    That is safe if no address and no divisor depends on what the loop reads.
    """
    for function in module.functions:
        if not any(ARITHMETIC_ERROR in each.expression for each in function.calls("probad_raise")):
            continue
        cfg, names = ControlFlowGraph(function), function.fresh_names("deferred")
        row_loops = module.loops_with_hint("interleave.count")
        chains, errors = DefUse(function.instructions()), []
        for header, body in cfg.loops.items():
            latches = (cfg.blocks[label].terminator for label in cfg.latches[header])
            is_over_rows = any(
                row_loops.intersection(x.metadata.replace(",", "").split()) for x in latches
            )
            if is_over_rows and not cfg.loops.keys() & body[1:] and _is_safe(cfg, body, chains):
                for label in body:
                    errors += _note_error(function, cfg.blocks[label], next(names))
        for flag, call in errors:
            _raise_on_return(function, flag, call, names)


def _is_safe(cfg: ControlFlowGraph, body: list[str], chains: DefUse) -> bool:
    instructions = cfg.instructions(body)
    read = chains.dependents(each.result for each in instructions if each.opcode == "load")
    for each in instructions:
        if each.opcode == "getelementptr" and each.result in read:
            return False
        if each.opcode in _DIVISIONS and each.operands[1].is_local:
            return False
        if each.opcode == "call" and not each.callee.startswith(("llvm.", "probad.")):
            return False
    return True


def _note_error(function: Function, block: BasicBlock, name: str) -> list[tuple[str, str]]:
    """Replace a branch to an arithmetic error by a flag. Return the flag and the call, if any."""
    for each in list(block.instructions):
        if each.callee in _WITH_OVERFLOW:
            _expand_overflow(each, f"{name}.{block.instructions.index(each)}")
    if not (condition := block.condition):
        return []
    for side, label in enumerate(block.successors):
        call = function.blocks[label].instructions[0]
        if call.callee == "probad_raise" and ARITHMETIC_ERROR in call.expression:
            function.entry.insert(0, f"{name} = alloca i1", f"store i1 false, ptr {name}")
            block.terminator.insert_before(
                f"{name}.fails = xor i1 {condition}, {side}",
                f"{name}.old = load i1, ptr {name}",
                f"{name}.new = or i1 {name}.old, {name}.fails",
                f"store i1 {name}.new, ptr {name}",
            )
            block.terminator.replace(f"br label {block.successors[1 - side]}{_hint(block)}")
            return [(name, call.expression)]
    return []


def _hint(block: BasicBlock) -> str:
    return "".join(f", {x}" for x in block.terminator.metadata.split(", ") if "llvm.loop" in x)


def _expand_overflow(call: Instruction, name: str) -> None:
    """Replace an intrinsic that reports overflow by instructions that have vector forms."""
    operation, (a, b) = _WITH_OVERFLOW[call.callee], (each.value for each in call.operands)
    lines = [f"{name}.value = {operation} i64 {a}, {b}"]
    if operation == "mul":  # a product that has wrapped is 2⁶⁴ or more from the true one
        lines += [
            f"{name}.a = sitofp i64 {a} to double",
            f"{name}.b = sitofp i64 {b} to double",
            f"{name}.product = fmul double {name}.a, {name}.b",
            f"{name}.wrapped = sitofp i64 {name}.value to double",
            f"{name}.gap = fsub double {name}.product, {name}.wrapped",
            f"{name}.square = fmul double {name}.gap, {name}.gap",
            f"{name}.flag = fcmp ogt double {name}.square, 1.0e+36",
        ]
    else:
        lines += [
            f"{name}.a = xor i64 {a}, {name}.value",
            f"{name}.b = xor i64 {b}, {f'{name}.value' if operation == 'add' else a}",
            f"{name}.signs = and i64 {name}.a, {name}.b",
            f"{name}.flag = icmp slt i64 {name}.signs, 0",
        ]
    call.insert_before(
        *lines, f"{name}.pair = insertvalue {{ i64, i1 }} poison, i64 {name}.value, 0"
    )
    call.replace(f"{call.result} = insertvalue {{ i64, i1 }} {name}.pair, i1 {name}.flag, 1")


def _raise_on_return(function: Function, flag: str, call: str, names: Iterator[str]) -> None:
    for ret in function.instructions("ret"):
        name = next(names)
        function.add_block(f"{name}.raise", call, "unreachable")
        function.add_block(f"{name}.return", ret.expression)
        ret.insert_before(f"{name} = load i1, ptr {flag}")
        ret.replace(f"br i1 {name}, label {name}.raise, label {name}.return")
