"""Numba's pipeline for the user's functions, with probad's passes and a record of source lines."""

import itertools
from typing import Any

from llvmlite import ir
from numba import NumbaError
from numba.core import typed_passes, untyped_passes
from numba.core.compiler_machinery import register_pass

from probad._caching import cached_property
from probad.engine.frontend import unsupported
from probad.engine.frontend.containers.coercion import convert_operands
from probad.engine.frontend.containers.constants import allow_global_lists
from probad.engine.frontend.data_indices import check_data_indices
from probad.engine.frontend.fast.lowering import FastLower
from probad.engine.frontend.fast.passes import FastCompiler, replace_passes
from probad.engine.frontend.fusion import limit_fusion
from probad.engine.frontend.idioms import rewrite_idioms
from probad.engine.frontend.integers import IntegerLowering
from probad.engine.frontend.syntax.calls import remove_messages, remove_warnings, spread_arguments
from probad.engine.frontend.syntax.comprehensions import FILLS_ARRAYS, fill_arrays_directly
from probad.engine.frontend.syntax.conversion import check_late_binding, convert_closures
from probad.engine.frontend.syntax.inlining import inline_inner_functions
from probad.engine.frontend.syntax.mappings import check_dict_writes, rewrite_dicts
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


_ON_SYNTAX = (
    inline_inner_functions,
    remove_warnings,
    remove_messages,
    spread_arguments,
    rewrite_dicts,
    convert_closures,
    unroll_recursion,
)
_ON_TYPES = (
    check_late_binding,
    check_dict_writes,
    allow_global_lists,
    convert_operands,
    limit_fusion,
)


class UserCompiler(FastCompiler):
    def compile_extra(self, function: Any) -> Any:
        """Compile a function. Only its types show whether a comprehension can fill an array."""
        state = self.state
        given = state.library, state.args, state.return_type, state.flags, state.locals
        try:
            return super().compile_extra(function)
        except NumbaError:
            if not state.metadata.get(FILLS_ARRAYS):
                raise
        again = UserCompiler(state.typingctx, state.targetctx, *given)
        again.state.metadata[FILLS_ARRAYS] = False
        return again.compile_extra(function)

    def customise(self, pipeline: Any) -> None:
        replacements = {
            typed_passes.NativeLowering: _LoweringWithLines,
            untyped_passes.TranslateByteCode: translate_bytecode,
            untyped_passes.InlineClosureLikes: fill_arrays_directly,
        }
        replace_passes(pipeline, replacements)
        for previous, step in itertools.pairwise([untyped_passes.FixupArgs, *_ON_SYNTAX]):
            pipeline.add_pass_after(step, previous)
        pipeline.add_pass_after(rewrite_idioms, untyped_passes.IRProcessing)
        pipeline.add_pass_after(check_unbound, untyped_passes.LiteralUnroll)
        pipeline.add_pass_after(unsupported.check_names, check_unbound)
        pipeline.add_pass_after(check_data_indices, untyped_passes.ReconstructSSA)
        for previous, step in itertools.pairwise([typed_passes.PreLowerStripPhis, *_ON_TYPES]):
            pipeline.add_pass_after(step, previous)
