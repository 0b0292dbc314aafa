"""Rewrites of a newly lowered LLVM module that make it safe to differentiate."""

import functools
import math
import re

from llvmlite import ir

from probad.engine import symbols
from probad.engine.frontend import memory
from probad.engine.symbols import DOUBLE, INACTIVE, PURE
from probad.special._core.primitive import PRIMITIVES

_C_NAMES = {"lgamma": "gammaln", "tgamma": "gamma", "numba_gamma": "gamma", "powi": "pow"}
_MEMORY_COPIES = ("llvm.memcpy", "llvm.memset")
_TBAA_NAMES = {"double": "double", "float": "float", "i64": "long", "i32": "int"}


def prepare(module: ir.Module) -> None:
    for function in list(module.functions):
        if not function.is_declaration:
            _prepare_function(function)


def _prepare_function(function: ir.Function) -> None:
    # `noimplicitfloat` stops Enzyme's LLVM from vectorising, which would block ours.
    function.attributes.difference_update({"noinline", "optnone"})
    inlining = "noinline" if INACTIVE in function.attributes else "alwaysinline"
    symbols.add_attributes(function, inlining, "noimplicitfloat")
    _hide_non_finite_constants(function)
    for block in function.blocks:
        block.instructions[:] = map(_prepared, block.instructions)


def _prepared(instruction: ir.Instruction) -> ir.Instruction:
    operation = instruction.opname
    if operation in ("fadd", "fsub", "fmul"):
        # This flag changes nothing for these three. It distinguishes them from Enzyme's own.
        # A sum that a kernel has marked with `accumulate` stays free to be reordered.
        instruction.flags = ["reassoc", "afn"] if instruction.flags == ["reassoc"] else ["afn"]
    elif operation == "fdiv":
        return _as_call(instruction, "probad.divide", instruction.operands)
    elif operation == "fcmp":
        # Seeing `a == 1.0`, LLVM would substitute the constant for `a` and lose its derivative.
        name = f"probad.compare.{instruction.op}"
        return _as_call(instruction, name, instruction.operands, *PURE, INACTIVE)
    elif operation == "load":
        _tag_memory_type(instruction, _part_type(instruction.type))
    elif operation == "store":
        _tag_memory_type(instruction, _part_type(instruction.operands[0].type))
        if instruction.operands[0].type == DOUBLE:
            # This keeps LLVM from merging stores of 0.0 into a `memset`, which has no type.
            instruction.set_metadata("nontemporal", _nontemporal_hint(instruction.module))
    elif operation == "call" and isinstance(instruction.callee, ir.Function):
        if instruction.callee.name.startswith("llvm.memmove"):
            return _as_loop(instruction)
        if instruction.callee.name.startswith(_MEMORY_COPIES):
            _tag_memory_type(instruction, _element_type(instruction.args[0]))
        elif primitive := _primitive_for(instruction.callee.name):
            return _as_call(instruction, f"probad.{primitive}", instruction.args)
    return instruction


def _hide_non_finite_constants(function: ir.Function) -> None:
    """Make non-finite constants opaque, or LLVM would fold their product with a zero to NaN."""
    calls: list[ir.Instruction] = []
    entry = function.entry_basic_block
    for instruction in [each for block in function.blocks for each in block.instructions]:
        is_phi = isinstance(instruction, ir.PhiInstr)
        operands = [value for value, _ in instruction.incomings] if is_phi else instruction.operands
        for constant in filter(_is_non_finite, operands):
            calls.append(_call(entry, constant.type, "probad.freeze", [constant], *PURE, INACTIVE))
            instruction.replace_usage(constant, calls[-1])
    entry.instructions[:0] = calls


def _is_non_finite(value: ir.Value) -> bool:
    number = value.constant if isinstance(value, ir.Constant) else None
    return isinstance(number, float) and not math.isfinite(number)


def _as_loop(memmove: ir.Instruction) -> ir.Instruction:
    """Replace a `memmove` by a loop, since Enzyme's adjoint assumes that there is no overlap."""
    move = memory.define_move(memmove.module, _pointee(memmove.args[0]))
    _prepare_function(move)
    return ir.CallInstr(memmove.parent, move, memmove.args[:3])


def _primitive_for(symbol: str) -> str | None:
    """Return the primitive for a name such as `llvm.exp.f64`, `exp` or `expf`."""
    name = re.sub(r"^llvm\.(\w+).*", r"\1", symbol)
    for candidate in (name, name.removesuffix("f")):
        candidate = _C_NAMES.get(candidate, candidate)
        if candidate in PRIMITIVES:
            return candidate
    return None


def _as_call(
    old: ir.Instruction, name: str, args: list[ir.Value], *attributes: str
) -> ir.Instruction:
    """Build a call on doubles that takes the name of `old`, and so replaces it for its users."""
    new = _call(old.parent, old.type, name, args, *attributes)
    new._name = old.name
    return new


def _call(
    block: ir.Block, result: ir.Type, name: str, args: list[ir.Value], *attributes: str
) -> ir.Instruction:
    widened = DOUBLE if isinstance(result, ir.FloatType) else result
    callee = symbols.declare(block.module, name, widened, [DOUBLE] * len(args), *attributes)
    if any(arg.type != DOUBLE for arg in args):
        callee = _through_doubles(callee, result, [arg.type for arg in args])
    return ir.CallInstr(block, callee, args)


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


def _pointee(pointer: ir.Value) -> ir.Type:
    """Return the type that a byte pointer pointed to before it was cast."""
    while pointer.type == symbols.BYTES and getattr(pointer, "opname", None) == "bitcast":
        pointer = pointer.operands[0]
    return getattr(pointer.type, "pointee", symbols.BYTES.pointee)


def _element_type(pointer: ir.Value) -> ir.Type:
    element = _pointee(pointer)
    while isinstance(element, ir.ArrayType):
        element = element.element
    if isinstance(element, ir.LiteralStructType) and len(set(element.elements)) == 1:
        return element.elements[0]  # a complex number
    return element


def _part_type(kind: ir.Type) -> ir.Type:
    """Return the type of a complex number's parts, or any other type as it is."""
    is_complex = str(kind) in ("{double, double}", "{float, float}")
    return kind.elements[0] if is_complex else kind


def _tag_memory_type(instruction: ir.Instruction, stored: ir.Type) -> None:
    """Tell Enzyme the type in memory by TBAA. A root for each type implies nothing of aliasing."""
    name = "any pointer" if isinstance(stored, ir.PointerType) else _TBAA_NAMES.get(str(stored))
    if name:
        instruction.set_metadata("tbaa", _tbaa_tag(instruction.module, name))


@functools.lru_cache(maxsize=8)
def _tbaa_tag(module: ir.Module, name: str) -> ir.MDValue:
    offset = symbols.WORD(0)
    kind = module.add_metadata([name, module.add_metadata([f"root of {name}"]), offset])
    return module.add_metadata([kind, kind, offset])


@functools.lru_cache(maxsize=1)
def _nontemporal_hint(module: ir.Module) -> ir.MDValue:
    return module.add_metadata([ir.IntType(32)(1)])
