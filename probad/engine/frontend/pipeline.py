"""Numba's pipeline for the user's functions, with probad's passes and a record of source lines."""

from typing import Any

from llvmlite import ir
from numba.core import typed_passes, untyped_passes
from numba.core.compiler_machinery import register_pass

from probad._caching import cached_property
from probad.engine.frontend import unsupported
from probad.engine.frontend.data_indices import check_data_indices
from probad.engine.frontend.fast.lowering import FastLower
from probad.engine.frontend.fast.passes import FastCompiler, replace_passes
from probad.engine.frontend.fusion import limit_fusion
from probad.engine.frontend.idioms import rewrite_idioms
from probad.engine.frontend.integers import IntegerLowering
from probad.engine.frontend.syntax.comprehensions import fill_arrays_directly
from probad.engine.frontend.syntax.conversion import check_late_binding, convert_closures
from probad.engine.frontend.syntax.inlining import inline_inner_functions
from probad.engine.frontend.syntax.recursion import unroll_recursion
from probad.engine.frontend.syntax.translation import translate_bytecode
from probad.engine.frontend.unbound import check_unbound
from probad.engine.source import Line, UnsupportedError, located_at


class _Lower(FastLower):
    @cached_property
    def _integers(self) -> IntegerLowering:
        return IntegerLowering(self)

    def lower_binop(self, result: Any, expression: Any, function: Any) -> Any:
        value = self._integers.binary(result, expression, function)
        return super().lower_binop(result, expression, function) if value is None else value

    def lower_inst(self, statement: Any) -> None:
        line = Line.at(statement.loc)
        identity = self.func_ir.func_id
        self.builder.user_line = (
            (identity.func.__qualname__, line.number - identity.code.co_firstlineno)
            if line.filename == identity.code.co_filename
            else None
        )
        block, blocks = self.builder.block, self.function.blocks
        instructions_before, blocks_before = len(block.instructions), len(blocks)
        with located_at(line):
            unsupported.check_types(statement, self.fndesc.typemap)
            super().lower_inst(statement)
            added = block.instructions[instructions_before:]
            added += [each for new in blocks[blocks_before:] for each in new.instructions]
            for instruction in added:
                if isinstance(instruction, ir.CallInstr):
                    self._record_call(instruction.callee, line)

    def _record_call(self, callee: ir.Value, line: Line) -> None:
        if not isinstance(callee, ir.Function):
            raise UnsupportedError(
                "a call through a function pointer (ctypes, cffi or @cfunc)",
                "There is no code behind it to differentiate. Write the function in Python.",
            )
        self.library.call_lines.setdefault(callee.name, line)


@register_pass(mutates_CFG=True, analysis_only=False)
class _LoweringWithLines(typed_passes.NativeLowering):
    _name = "probad_lowering"
    lowering_class = _Lower


class UserCompiler(FastCompiler):
    def customise(self, pipeline: Any) -> None:
        replacements = {
            typed_passes.NativeLowering: _LoweringWithLines,
            untyped_passes.TranslateByteCode: translate_bytecode,
            untyped_passes.InlineClosureLikes: fill_arrays_directly,
        }
        replace_passes(pipeline, replacements)
        pipeline.add_pass_after(inline_inner_functions, untyped_passes.FixupArgs)
        pipeline.add_pass_after(convert_closures, inline_inner_functions)
        pipeline.add_pass_after(unroll_recursion, convert_closures)
        pipeline.add_pass_after(rewrite_idioms, untyped_passes.IRProcessing)
        pipeline.add_pass_after(check_unbound, untyped_passes.LiteralUnroll)
        pipeline.add_pass_after(unsupported.check_names, check_unbound)
        pipeline.add_pass_after(check_data_indices, untyped_passes.ReconstructSSA)
        pipeline.add_pass_after(limit_fusion, typed_passes.PreLowerStripPhis)
        pipeline.add_pass_after(check_late_binding, limit_fusion)
