"""A pass that makes forward-over-reverse mode follow the shadow pointers on the tape."""

from ..cfg import DefUse
from ..enzyme import INACTIVE, differentiated
from ..ir import Instruction, Module
from .tape import ON_TAPE

_DECLARATION = f"declare double @probad.zero() nounwind willreturn memory(none) {INACTIVE}"


def read_cleared_adjoints(module: Module) -> None:
    """Before an adjoint is zeroed through a pointer from the tape, add 0 times it to the result.

    If nothing is read through such a pointer, Enzyme's activity analysis takes it for inactive,
    and the adjoint that is zeroed keeps its tangent.
    """
    for function in differentiated(module, "forward"):
        loads = (x for x in function.instructions("load") if ON_TAPE in x.metadata)
        from_tape = [load.result for load in loads if load.type == "ptr"]
        derivations = function.instructions("getelementptr", "phi", "select")
        chains = DefUse(each for each in derivations if each.opcode != "phi" or each.type == "ptr")
        pointers = chains.dependents(from_tape)
        output, names = function.parameters[1].value, function.fresh_names("cleared")
        for write in function.instructions("store", "call"):
            if not pointers.isdisjoint(write.uses) and (address := _zeroed(write)) in pointers:
                name = next(names)
                write.insert_before(
                    f"{name}.old = load double, ptr {address}",
                    f"{name}.zero = call double @probad.zero()",
                    f"{name}.product = fmul double {name}.old, {name}.zero",
                    f"{name}.before = load double, ptr {output}",
                    f"{name}.after = fadd double {name}.before, {name}.product",
                    f"store double {name}.after, ptr {output}",
                )
                module.declare(_DECLARATION)


def _zeroed(write: Instruction) -> str:
    """Return the address of a `memset` or of a store of 0.0, or else an empty string."""
    if write.opcode == "store" and write.operands[0].text == "double 0.000000e+00":
        return write.operands[1].value
    return write.operands[0].value if write.callee.startswith("llvm.memset.") else ""
