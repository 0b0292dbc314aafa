"""A pass that makes `np.array([... for ...])` fill the array without a list."""

from typing import Any

from numba.core import analysis, inline_closurecall, ir_utils, postproc

from probad.engine.frontend import statements

FILLS_ARRAYS = "fills arrays"  # in the metadata: whether the pass did, or False to forbid it


@statements.function_pass
def fill_arrays_directly(state: Any) -> None:
    if state.metadata.get(FILLS_ARRAYS) is False:
        return
    function = state.func_ir
    values = (statement.value for _, statement in statements.assignments(function))
    if "build_list" not in map(statements.operation, values):
        return  # lifetimes take long to find
    postproc.PostProcessor(function).run(emit_dels=True)
    graph = analysis.compute_cfg_from_blocks(function.blocks)
    visited, found = [], []
    for loop in sorted(graph.loops().values(), key=lambda loop: -len(loop.body)):
        visited.append(loop.header)
        settings: Any = function, graph, visited, loop, {}, False, True
        found.append(ir_utils.guard(inline_closurecall._inline_arraycall, *settings))
    if any(found):
        state.metadata[FILLS_ARRAYS] = True
        inline_closurecall._fix_nested_array(function)
    ir_utils.remove_dels(function.blocks)
    if any(found):
        statements.remove_unused(function)
