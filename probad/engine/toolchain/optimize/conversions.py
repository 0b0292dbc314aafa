"""A pass that converts vectors of integers to floats, for which x86 needs AVX-512."""

from ..ir import Module

_LOW = 0x4330000000000000  # 2⁵², whose last 32 bits count ones
_HIGH = 0x4530000080000000  # 2⁸⁴ + 2⁶³, whose last 32 bits count 2³², offset for the sign
_OFFSETS = "0x4530000080100000"  # the sum of those two


def expand_conversions(module: Module) -> None:
    """Convert vectors of int64 to doubles by halves, which rounds once, as the instruction does.

    LLVM would convert each lane by `cvtsi2sd`, which waits for a register that it does not need.
    If that register holds a sum, each iteration of the row loop waits for the whole of the last.
    """
    for function in module.functions:
        names = function.fresh_names("converted")
        for each in function.instructions("sitofp"):
            integers, doubles = each.type, each.type.replace("i64", "double")
            if not (integers.endswith("x i64>") and each.expression.endswith(doubles)):
                continue
            name, value = next(names), each.operands[0].value
            each.insert_before(
                f"{name}.bottom = and {integers} {value}, splat (i64 {(1 << 32) - 1})",
                f"{name}.top = lshr {integers} {value}, splat (i64 32)",
                f"{name}.low.bits = or {integers} {name}.bottom, splat (i64 {_LOW})",
                f"{name}.high.bits = xor {integers} {name}.top, splat (i64 {_HIGH})",
                f"{name}.low = bitcast {integers} {name}.low.bits to {doubles}",
                f"{name}.high = bitcast {integers} {name}.high.bits to {doubles}",
                f"{name}.exact = fsub {doubles} {name}.high, splat (double {_OFFSETS})",
            )
            each.replace(f"{each.result} = fadd {doubles} {name}.exact, {name}.low")
