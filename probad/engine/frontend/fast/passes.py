"""Numba's pipeline without the work that code with no reference counts does not need.

Numba finds the lifetime of every variable after most passes, which takes quadratic time. It needs
them only for reference counts, generators and a few rare constructs, which get its own passes.
"""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import numba
from numba.core import compiler, ir, ir_utils, postproc, rewrites, transforms
from numba.core import typed_passes as typed
from numba.core import untyped_passes as untyped
from numba.core.compiler_machinery import PassManager

from probad.engine.frontend import statements
from probad.engine.frontend.fast import ssa
from probad.engine.frontend.fast.inference import infer_types
from probad.engine.frontend.fast.lowering import FastLowering


def _merge_back_edges(state: Any) -> None:
    function = state.func_ir
    if len(function.blocks) > 2:
        function.blocks = transforms.canonicalize_cfg(function.blocks)
    function.variable_lifetime = postproc.VariableLifetime(function.blocks)  # found on demand


def _construct_ssa(state: Any) -> None:
    ssa.construct(state.func_ir)
    untyped.ReconstructSSA()._patch_locals(state)
    state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
    _merge_back_edges(state)


def _destruct_ssa(state: Any) -> None:
    ssa.destruct(state.func_ir)
    state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)


def _rewrite(kind: str, state: Any) -> None:
    blocks = state.func_ir.blocks
    for rewrite in (each(state) for each in rewrites.rewrite_registry.rewrites[kind]):
        for label in reversed(blocks):
            while rewrite.match(state.func_ir, blocks[label], state.typemap, state.calltypes):
                blocks[label] = rewrite.apply()


def _validate(state: Any) -> None:
    """Refuse what Numba cannot lower, without its warning of lists that come from Python."""
    ir_utils.raise_on_unsupported_feature(state.func_ir, state.typemap)


def _skip(_: Any) -> None:
    pass


_REPLACEMENTS: dict[type, Callable[[Any], None]] = {
    untyped.IRProcessing: _merge_back_edges,
    untyped.GenericRewrites: functools.partial(_rewrite, "before-inference"),
    untyped.ReconstructSSA: _construct_ssa,
    typed.NopythonTypeInference: infer_types,
    typed.PreLowerStripPhis: _destruct_ssa,
    typed.NopythonRewrites: functools.partial(_rewrite, "after-inference"),
    typed.NoPythonSupportedFeatureValidation: _validate,
    typed.IRLegalization: _skip,  # it inserts `del` statements
    typed.AnnotateTypes: _skip,
    typed.DumpParforDiagnostics: _skip,
}


def _has_with(function: ir.FunctionIR) -> bool:
    return any(any(each.find_insts(ir.EnterWith)) for each in function.blocks.values())


def _may_inline(function: ir.FunctionIR) -> bool:
    """Tell whether a function has an inner function, a list or a call of `reduce`."""
    for _, statement in statements.assignments(function):
        value = statement.value
        if statements.operation(value) in ("make_function", "build_list"):
            return True
        if statements.named_object(function, value) is functools.reduce:
            return True
    return False


def _unrolls(function: ir.FunctionIR) -> bool:
    values = (statement.value for _, statement in statements.assignments(function))
    named = (each.value for each in values if isinstance(each, ir.Global | ir.FreeVar))
    return any(each is numba.literal_unroll for each in named)


# These run, with the lifetimes that they expect, only on the functions that need them.
_CONDITIONS: dict[type, Callable[[ir.FunctionIR], bool]] = {
    untyped.WithLifting: _has_with,
    untyped.InlineClosureLikes: _may_inline,
    untyped.LiteralUnroll: _unrolls,
}


class _FastManager(PassManager):
    def _runPass(self, index: int, step: Any, state: Any) -> None:
        if state.func_id.is_generator and _REPLACEMENTS.get(type(step)) is not _validate:
            return super()._runPass(index, step, state)
        if replacement := _REPLACEMENTS.get(type(step)):
            return replacement(state)
        if is_needed := _CONDITIONS.get(type(step)):
            if not is_needed(state.func_ir):
                return None
            postproc.PostProcessor(state.func_ir).run()
        step.analysis = self._analysis
        step.run_pass(state)


class FastCompiler(compiler.CompilerBase):
    """Numba's compiler for nopython mode, which is quicker on code that counts no references."""

    _pipelines: ClassVar[dict[tuple[Any, ...], PassManager]] = {}

    def define_pipelines(self) -> list[PassManager]:
        flags, builder = self.state.flags, compiler.DefaultPassBuilder
        if self.state.targetctx.counts_references:
            return [builder.define_nopython_pipeline(self.state)]
        key = type(self), flags.no_rewrites, flags.enable_ssa, flags.auto_parallel.enabled
        if key not in self._pipelines:
            pipeline = _FastManager("nopython")
            pipeline.passes = builder.define_nopython_pipeline(self.state).passes
            self.customise(pipeline)
            pipeline.finalize()
            self._pipelines[key] = pipeline
        return [self._pipelines[key]]

    def customise(self, pipeline: PassManager) -> None:
        """Edit Numba's list of passes, once for all functions."""
        replace_passes(pipeline, {typed.NativeLowering: FastLowering})


def replace_passes(pipeline: PassManager, replacements: dict[type, type]) -> None:
    pipeline.passes = [(replacements.get(step, step), name) for step, name in pipeline.passes]
