"""A pass that makes forward-over-reverse mode follow the shadow pointers on the tape."""

from ..cfg import DefUse
from ..enzyme import INACTIVE, differentiated
from ..ir import Function, Instruction, Module
from .tape import ON_TAPE

_DECLARATION = f"declare double @probad.zero() nounwind willreturn memory(none) {INACTIVE}"


def read_cleared_adjoints(module: Module) -> None:
    """Before an adjoint is zeroed through a pointer from the tape, add 0 times it to the result.

    If nothing is read through such a pointer, Enzyme's activity analysis takes it for inactive,
    and the adjoint that is zeroed keeps its tangent. A further sweep finds that read dead if its
    function discards the result or a tangent of it, so these are passed on in the same way.
    """
    functions = differentiated(module, "forward")
    clearings = {function: _cleared_adjoints(function) for function in functions}
    if not any(clearings.values()):
        return
    module.declare(_DECLARATION)
    for function, cleared in clearings.items():
        output, names = function.parameters[1].value, function.fresh_names("cleared")
        for write, address in cleared:
            write.insert_before(*_add_zero_times(address, output, next(names)))
        for sweep in function.calls("probad.forward."):
            for address in _results(sweep):
                sweep.insert_after(*_add_zero_times(address, output, next(names)))


def _cleared_adjoints(function: Function) -> list[tuple[Instruction, str]]:
    """List the writes of zeros through pointers from the tape, each with its address."""
    loads = (x for x in function.instructions("load") if ON_TAPE in x.metadata)
    from_tape = [load.result for load in loads if load.type == "ptr"]
    derivations = function.instructions("getelementptr", "phi", "select")
    chains = DefUse(each for each in derivations if each.opcode != "phi" or each.type == "ptr")
    pointers = chains.dependents(from_tape)
    return [
        (write, address)
        for write in function.instructions("store", "call")
        if not pointers.isdisjoint(write.uses) and (address := _zeroed(write)) in pointers
    ]


def _zeroed(write: Instruction) -> str:
    """Return the address of a `memset` or of a store of 0.0, or else an empty string."""
    if write.opcode == "store" and write.operands[0].text == "double 0.000000e+00":
        return write.operands[1].value
    return write.operands[0].value if write.callee.startswith("llvm.memset.") else ""


def _results(sweep: Instruction) -> list[str]:
    """Return the addresses of a sweep's y and its shadows, which follow those of x."""
    arguments = [operand.value for operand in sweep.operands]
    x, y = [i for i, each in enumerate(sweep.operands) if '"enzyme_dup"' in each.text][:2]
    return arguments[y + 1 : y + (y - x)]


def _add_zero_times(address: str, output: str, name: str) -> list[str]:
    return [
        f"{name}.old = load double, ptr {address}",
        f"{name}.zero = call double @probad.zero()",
        f"{name}.product = fmul double {name}.old, {name}.zero",
        f"{name}.before = load double, ptr {output}",
        f"{name}.after = fadd double {name}.before, {name}.product",
        f"store double {name}.after, ptr {output}",
    ]
