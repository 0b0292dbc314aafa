"""Markers: functions that are opaque during differentiation, and defined and inlined after it."""

from .enzyme import INACTIVE
from .ir import FLOATS, Instruction, Module

PRIMITIVE = "probad.value."  # the prefix of a primitive's kernel, opaque until the last step
ARITHMETIC_ERROR = "arithmetic_error"  # the name of an exception that may be raised late
# Pure, and so free to be moved or deleted. Only its result is unknown to LLVM and Enzyme.
_PURE = f"nounwind willreturn nofree nosync memory(none) {INACTIVE}"
HIDE = f'declare i1 @probad.hide(i1) {_PURE} "enzyme_shouldrecompute"'
HIDE_INTEGER = f"declare i64 @probad.hide.i64(i64) {_PURE}"
# The attributes of a marker that must stay in place: it claims a side effect.
IMMOVABLE = f"nounwind willreturn nofree nosync memory(inaccessiblemem: readwrite) {INACTIVE}"

# A tape of this many entries cannot be allocated, and yet its size in bytes does not overflow.
MAX_TRIP_COUNT = float(1 << 48)
_CHECK_TRIP_COUNT = f"""
    %fits = fcmp olt double %count, {MAX_TRIP_COUNT}
    br i1 %fits, label %done, label %no_memory
no_memory:
    call void @probad_raise(ptr inttoptr (i64 1 to ptr))
    unreachable
done:
    ret void"""
_STRONG_ZERO_PRODUCT = """
    %x_is_zero = fcmp oeq float %x, 0.0
    %y_is_zero = fcmp oeq float %y, 0.0
    %is_zero = or i1 %x_is_zero, %y_is_zero
    %product = fmul float %x, %y
    %r = select i1 %is_zero, float 0.0, float %product
    ret float %r"""

_BODIES = {
    "freeze": ("double", "double %x", "ret double %x"),
    "increment": ("double", "double, double", "ret double -0.0"),
    "zero": ("double", "", "ret double 0.0"),
    "true": ("i1", "", "ret i1 true"),
    "hide": ("i1", "i1 %x", "ret i1 %x"),
    "hide.i64": ("i64", "i64 %x", "ret i64 %x"),
    "pin": ("i64", "i64 %x", "ret i64 %x"),
    "exit_test": ("i1", "i1 %x", "ret i1 %x"),
    "check_trip_count": ("void", "double %count", _CHECK_TRIP_COUNT),
    "product.float": ("float", "float %x, float %y", _STRONG_ZERO_PRODUCT),
    "value.divide": ("double", "double %x, double %y", "%r = fdiv double %x, %y\nret double %r"),
}


def hide_condition(comparison: Instruction, name: str) -> None:
    """Make the result of a comparison opaque, and give the visible one the new `name`."""
    comparison.insert_after(f"{comparison.result} = call i1 @probad.hide(i1 {name})")
    comparison.result = name


def definitions(*modules: Module) -> str:
    """Return a module that defines every marker that `modules` may call."""
    bodies, prefix = dict(_BODIES), "probad.compare."
    for name in (name for module in modules for name in module.declared(prefix)):
        predicate = name.removeprefix(prefix)
        body = f"%r = fcmp {predicate} double %x, %y\nret i1 %r"
        bodies[f"compare.{predicate}"] = ("i1", "double %x, double %y", body)
    for kind in FLOATS:
        bodies[f"same.{kind}"] = (kind, f"{kind} %x, {kind}", f"ret {kind} %x")
    declarations = ["declare void @probad_raise(ptr) cold noreturn"]
    for name in ("add", "sub", "mul"):
        intrinsic = f"{{i64, i1}} @llvm.s{name}.with.overflow.i64"
        body = f"%both = call {intrinsic}(i64 %x, i64 %y)\n%r = extractvalue {{i64, i1}} %both, 1"
        bodies[f"overflows.{name}"] = ("i1", "i64 %x, i64 %y", f"{body}\nret i1 %r")
        declarations.append(f"declare {intrinsic}(i64, i64)")
    texts = [
        f"define {result} @probad.{name}({arguments}) alwaysinline {{\n{body}\n}}"
        for name, (result, arguments, body) in bodies.items()
    ]
    return "\n".join([*texts, *declarations])
