"""LLVM types and attributes, and helpers that declare, call and define LLVM functions."""

from collections.abc import Sequence

from llvmlite import ir

from probad.engine.toolchain import enzyme

DOUBLE = ir.DoubleType()
DOUBLES = DOUBLE.as_pointer()
WORD = ir.IntType(64)
WORDS = WORD.as_pointer()
BYTES = ir.IntType(8).as_pointer()
VOID = ir.VoidType()

# Not `speculatable`: an operation hoisted out of the branch that guards it can turn a
# derivative into NaN.
PURE = ("nounwind", "willreturn", "nofree", "nosync", "memory(none)")
INACTIVE = enzyme.INACTIVE


def add_attributes(function: ir.Function, *attributes: str) -> None:
    # llvmlite's own `add` knows neither Enzyme's attributes nor LLVM's newer ones.
    set.update(function.attributes, attributes)


def declare(
    module: ir.Module, name: str, result: ir.Type, arguments: Sequence[ir.Type], *attributes: str
) -> ir.Function:
    function = module.globals.get(name)
    if function is None:
        function = ir.Function(module, ir.FunctionType(result, arguments), name)
        add_attributes(function, *attributes)
    return function


def call(
    builder: ir.IRBuilder, name: str, result: ir.Type, args: Sequence[ir.Value], *attributes: str
) -> ir.Value:
    """Call a function that is defined elsewhere."""
    callee = declare(builder.module, name, result, [arg.type for arg in args], *attributes)
    return builder.call(callee, args)


def define(
    module: ir.Module, name: str, result: ir.Type, arguments: Sequence[ir.Type]
) -> ir.IRBuilder:
    """Start an internal function, with a name that is unique in its module."""
    function = ir.Function(module, ir.FunctionType(result, arguments), module.get_unique_name(name))
    function.linkage = "internal"
    add_attributes(function, "alwaysinline")
    return ir.IRBuilder(function.append_basic_block("entry"))
