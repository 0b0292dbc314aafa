"""Make one freshly lowered module safe to differentiate."""

import re

from llvmlite import ir

from probad.engine import symbols
from probad.engine.symbols import DOUBLE, INACTIVE, PURE
from probad.special._primitive import PRIMITIVES

_C_NAMES = {"lgamma": "gammaln", "tgamma": "gamma", "numba_gamma": "gamma", "powi": "pow"}
_MEMORY_COPIES = ("llvm.memcpy", "llvm.memmove", "llvm.memset")
_TBAA_NAMES = {"double": "double", "float": "float", "i64": "long", "i32": "int"}


def prepare(module: ir.Module) -> None:
    for function in list(module.functions):
        if function.is_declaration:
            continue
        # `noimplicitfloat` stops Enzyme's LLVM from vectorising, which would block ours.
        function.attributes.difference_update({"noinline", "optnone"})
        symbols.add_attributes(function, "alwaysinline", "noimplicitfloat")
        for block in function.blocks:
            block.instructions[:] = map(_prepared, block.instructions)


def _prepared(instruction: ir.Instruction) -> ir.Instruction:
    operation = instruction.opname
    if operation in ("fadd", "fsub", "fmul"):
        # This flag changes nothing for these three. It tells them from Enzyme's own arithmetic.
        instruction.flags = ["afn"]
    elif operation == "fdiv":
        return _as_call(instruction, "probad.divide", instruction.operands)
    elif operation == "fcmp":
        # Seeing `a == 1.0`, LLVM would put the constant for `a` and lose its derivative.
        name = f"probad.compare.{instruction.op}"
        return _as_call(instruction, name, instruction.operands, *PURE, INACTIVE)
    elif operation == "load":
        _tag_memory_type(instruction, instruction.type)
    elif operation == "store":
        _tag_memory_type(instruction, instruction.operands[0].type)
    elif operation == "call" and isinstance(instruction.callee, ir.Function):
        if instruction.callee.name.startswith(_MEMORY_COPIES):
            _tag_memory_type(instruction, _element_type(instruction.args[0]))
        elif primitive := _primitive_for(instruction.callee.name):
            return _as_call(instruction, f"probad.{primitive}", instruction.args)
    return instruction


def _primitive_for(symbol: str) -> str | None:
    """The primitive for a name such as `llvm.exp.f64`, `exp` or `expf`."""
    name = re.sub(r"^llvm\.(\w+)\..*", r"\1", symbol)
    for candidate in (name, name.removesuffix("f")):
        candidate = _C_NAMES.get(candidate, candidate)
        if candidate in PRIMITIVES:
            return candidate
    return None


def _as_call(
    old: ir.Instruction, name: str, args: list[ir.Value], *attributes: str
) -> ir.Instruction:
    """A call of a function of doubles, which the users of `old` will refer to in its place."""
    result = DOUBLE if isinstance(old.type, ir.FloatType) else old.type
    callee = symbols.declare(old.module, name, result, [DOUBLE] * len(args), *attributes)
    if any(arg.type != DOUBLE for arg in args):
        callee = _through_doubles(callee, old.type, [arg.type for arg in args])
    new = ir.CallInstr(old.parent, callee, args)
    new._name = old.name
    return new


def _through_doubles(callee: ir.Function, result: ir.Type, given: list[ir.Type]) -> ir.Function:
    builder = symbols.define(callee.module, "widened", result, given)
    args = [
        builder.sitofp(arg, DOUBLE)
        if isinstance(arg.type, ir.IntType)
        else builder.fpext(arg, DOUBLE)
        for arg in builder.function.args
    ]
    builder.ret(builder.fptrunc(builder.call(callee, args), result))
    return builder.function


def _element_type(pointer: ir.Value) -> ir.Type | None:
    """What a byte pointer pointed at before it was cast."""
    while pointer.type == symbols.BYTES and getattr(pointer, "opname", None) == "bitcast":
        pointer = pointer.operands[0]
    element = getattr(pointer.type, "pointee", None)
    while isinstance(element, ir.ArrayType):
        element = element.element
    if isinstance(element, ir.LiteralStructType) and len(set(element.elements)) == 1:
        return element.elements[0]  # a complex number
    return element


def _tag_memory_type(instruction: ir.Instruction, held: ir.Type | None) -> None:
    """Tell Enzyme what memory holds. With a root for each type, this says nothing of aliasing."""
    name = "any pointer" if isinstance(held, ir.PointerType) else _TBAA_NAMES.get(str(held))
    if name:
        module, offset = instruction.module, symbols.WORD(0)
        kind = module.add_metadata([name, module.add_metadata([f"root of {name}"]), offset])
        instruction.set_metadata("tbaa", module.add_metadata([kind, kind, offset]))
