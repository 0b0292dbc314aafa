"""The lists of passes, and the compilation steps that the child process runs on request.

A kernel goes through `differentiate`, `hoist`, and then `emit` or `emit_ptx`.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Concatenate, Generic, ParamSpec

import llvmlite.binding as llvm

from . import dialects, enzyme, intrinsics, markers, operations, path_flags, polling
from .enzyme_fixes import escapes, switches, tape
from .enzyme_fixes.branch_conditions import cache_branch_conditions
from .enzyme_fixes.cleared_adjoints import read_cleared_adjoints
from .enzyme_fixes.loop_aliasing import (
    hide_load_offsets,
    hide_store_offsets,
    merge_swapped_pointers,
)
from .enzyme_fixes.loop_bounds import hide_loop_bounds, hide_merged_bounds
from .enzyme_fixes.loop_exits import unify_loop_exits
from .enzyme_fixes.select_recurrences import hide_select_recurrences
from .enzyme_fixes.strong_zero import (
    calls_guards,
    encode_factors,
    fold_zero_products,
    guard_products,
    mark_adjoints,
    relax_arithmetic,
)
from .enzyme_fixes.trip_counts import check_trip_counts
from .enzyme_fixes.types import annotate_arrays, annotate_floats, annotate_integers
from .ir import Module
from .llvm_tools import internalize, link, optimise, run_passes, target_machine
from .markers import PRIMITIVE
from .optimize import activity, compile_time, deferred_checks, inline_allocation, licm, loop_fission
from .optimize.conversions import expand_conversions
from .optimize.loop_memory import reuse_loop_memory
from .targets import gpu
from .targets.machine import ENTRY, Processor

P = ParamSpec("P")


class PassList(Generic[P]):
    """Passes that run in order. Each edits a module in place, and takes the same arguments."""

    def __init__(self, *passes: Callable[Concatenate[Module, P], None]) -> None:
        self.passes = passes

    def __call__(self, module: Module, *args: P.args, **kwargs: P.kwargs) -> Module:
        for run in self.passes:
            run(module, *args, **kwargs)
        return module


def allow_vectorisation(module: Module) -> None:
    """Disable the attribute that kept Enzyme's LLVM from vectorising, which would block ours."""
    module.replace_attribute("noimplicitfloat", '"vectorisable"')


def allow_merged_stores(module: Module) -> None:
    """Disable the hint that kept Enzyme's LLVM from merging stores, which bypasses the cache."""
    for access in module.instructions("load", "store"):
        access.metadata = access.metadata.replace("!nontemporal", "!probad.unmerged")


AFTER_LINKING = PassList(enzyme.declare_inactive)
BEFORE_ENZYME_STRONG_ZERO = PassList(encode_factors)
BEFORE_EITHER_MODE = PassList(
    switches.lower_switches, annotate_integers, annotate_floats, hide_loop_bounds
)
BEFORE_FORWARD = PassList(tape.zero_allocations)
BEFORE_REVERSE = PassList(
    annotate_arrays,
    hide_store_offsets,
    hide_load_offsets,
    merge_swapped_pointers,
    hide_merged_bounds,
    unify_loop_exits,
    cache_branch_conditions,
    hide_select_recurrences,
    switches.forbid_new_switches,
    escapes.escape_allocations,
    compile_time.split_long_blocks,
)
BEFORE_SWEEPS = PassList(activity.mark_active_values)
AFTER_SWEEPS = PassList(activity.unmark_active_values)
AFTER_REVERSE = PassList(
    escapes.remove_escapes,
    switches.allow_new_switches,
    tape.drop_invariant_groups,
    check_trip_counts,
    tape.remove_frees,
    tape.calloc_shadows,
    tape.guard_tape_sizes,
    tape.expand_reallocs,
    enzyme.reveal_to_forward_sweeps,
)
AFTER_REVERSE_STRONG_ZERO = PassList(mark_adjoints)
BEFORE_FORWARD_OVER_REVERSE = PassList(read_cleared_adjoints, tape.annotate_loaded_pointers)
AFTER_ENZYME = PassList(
    enzyme.allow_inlining_constants,
    allow_vectorisation,
    allow_merged_stores,
    fold_zero_products,
    relax_arithmetic,
)
AFTER_ENZYME_STRONG_ZERO = PassList(
    enzyme.allow_inlining_constants,
    allow_vectorisation,
    allow_merged_stores,
    fold_zero_products,
    guard_products,
    relax_arithmetic,
)
ON_ROW_FUNCTION = PassList(loop_fission.split_row)
ON_ROW_LOOPS = PassList(deferred_checks.defer_arithmetic_errors, licm.hoist_invariant_phis)
AFTER_HOISTING = PassList(path_flags.record_path)
BEFORE_INLINING = PassList(compile_time.limit_code_growth, compile_time.fuse_long_chains)
WITHOUT_REVERSE_SWEEP = PassList(reuse_loop_memory)
FOR_CPU = PassList(polling.poll_in_loops, inline_allocation.inline_allocations)
FOR_X86_WITHOUT_AVX512 = PassList(expand_conversions)
FOR_GPU = PassList(gpu.replace_libc)

_REQUESTS = {"forward": "__enzyme_fwddiff", "reverse": "__enzyme_autodiff"}
_ALLOCATORS = ("malloc", "calloc", "realloc")
# LLVM may introduce calls to these. Enzyme has rules for them, or they involve no floats.
_FROM_LIBC = {*_ALLOCATORS, "free", "memcmp", "bcmp", "fmod", "fmodf", "fmax", "fmin"}
_FROM_LIBC |= {"trunc", "truncf", "ceil", "ceilf", "floor", "floorf", "fabs", "fabsf"}
_KNOWN_PREFIXES = ("llvm.", "probad.", "probad_")

_FREE = "define void @free(ptr) alwaysinline {\n  ret void\n}"
_NO_ARENA = f"""{_FREE}
define ptr @probad_mark() alwaysinline {{\n  ret ptr null\n}}
define void @probad_release(ptr) alwaysinline {{\n  ret void\n}}
"""

Target = tuple[str, str, str]  # the fields of a `Processor`
Staged = tuple[str, list[str]]  # a function for loop fission, and the roles of its arguments


class UndefinedSymbols(Exception):
    """The code calls functions that have no definition."""


def differentiate(
    modules: Sequence[str],
    exports: Sequence[str],
    reversals: int,
    strong_zero: bool = False,
    inactive: Collection[str] = (),
) -> str:
    """Link modules and expand their sweeps, innermost first. `inactive` functions are skipped."""
    module = AFTER_LINKING(Module(dialects.to_enzyme(str(link(modules)))), inactive)
    # Optimisation creates the forms that Enzyme gets wrong, so a first run expands no sweep.
    module = enzyme.run(module, exports)
    if strong_zero:
        BEFORE_ENZYME_STRONG_ZERO(module)
    if module.declared("probad.forward.0."):
        _check_symbols(module.declared(), inactive)
        module = _forward(module, 0, exports)
    for level in range(1, reversals + 1):
        _check_symbols(module.declared(), inactive)
        module = _reverse(module, level, exports)
        if strong_zero:
            AFTER_REVERSE_STRONG_ZERO(module)
        if module.declared(f"probad.forward.{level}."):
            module = _forward(BEFORE_FORWARD_OVER_REVERSE(module), level, exports)
    _check_intrinsics(module)
    return dialects.to_llvmlite(str(module))


def _forward(module: Module, level: int, exports: Sequence[str]) -> Module:
    while module.calls(f"probad.forward.{level}."):
        _check_intrinsics(module)
        module = _expand(BEFORE_FORWARD(BEFORE_EITHER_MODE(module)), "forward", level, exports)
    return module


def _reverse(module: Module, level: int, exports: Sequence[str]) -> Module:
    _check_intrinsics(module)
    BEFORE_REVERSE(BEFORE_EITHER_MODE(module))
    while module.calls(f"probad.reverse.{level}."):
        module = _expand(module, "reverse", level, exports)
    return AFTER_REVERSE(module)


def _expand(module: Module, mode: str, level: int, exports: Sequence[str]) -> Module:
    """Have Enzyme expand the sweeps of a mode and level, or with operations only some of them."""
    prefix, request = f"probad.{mode}.{level}.", _REQUESTS[mode]
    sweeps, rules = module.calls(prefix), []
    if module.declared(operations.PREFIX):
        sweeps, width = operations.next_sweeps(module, prefix)
        rules = operations.add_rules(module, mode, width)
    for sweep in sweeps:
        sweep.set_callee(request)
    module.declare(f"declare void @{request}(...)")
    # Loop unswitching would create conditions that `cache_branch_conditions` has not seen.
    module = enzyme.run(BEFORE_SWEEPS(module), [*exports, *rules], may_unswitch=mode == "forward")
    operations.remove_rules(module, rules)
    return AFTER_SWEEPS(module)


def _check_intrinsics(module: Module) -> None:
    """Refuse unknown intrinsics. LLVM can make one in the very run that differentiates it."""
    if unknown := list(filter(intrinsics.is_unknown, module.declared())):
        raise UndefinedSymbols(unknown)


def hoist(
    derivatives: Sequence[str], entry: str, staged: Staged | None, strong_zero: bool, target: Target
) -> tuple[str, list[str]]:
    """Link the entry point's loops with the derivatives, and optimise with primitives opaque.

    As single pure calls, primitives are hoisted and deduplicated far more readily than they would
    be once inlined. Returns the module and the primitives that it needs.
    """
    processor = Processor(*target)
    passes = AFTER_ENZYME_STRONG_ZERO if strong_zero else AFTER_ENZYME
    modules = [passes(Module(text)) for text in derivatives]
    row_allocates = any(module.calls(*_ALLOCATORS) for module in modules)
    arena = _FREE if row_allocates or Module(entry).calls(*_ALLOCATORS) else _NO_ARENA
    texts = [*map(str, modules), markers.definitions(*modules), arena]
    if any(module.declared(operations.PREFIX) for module in modules):
        texts.append(operations.definitions(*modules))
    if staged:
        texts = _with_stages(texts, *staged, processor, may_split=not row_allocates)
    linked = link([entry, *texts], processor)
    for function in linked.functions:
        if function.name.startswith(PRIMITIVE):
            function.add_function_attribute("speculatable")
    internalize(linked, ENTRY)
    optimise(linked, processor)
    # Enzyme reverses a branch by a switch with an unreachable default, which blocks vectorisation.
    run_passes(linked, processor, "lower_switch", "instruction_namer")
    text = str(linked)
    if (hoisted := str(ON_ROW_LOOPS(Module(text)))) != text:
        linked = link([hoisted])
        linked.verify()
        optimise(linked, processor)
        text = str(linked)
    if path_flags.RECORD in text:
        text = str(AFTER_HOISTING(Module(text)))
    return text, _needed_primitives(linked)


def _with_stages(
    texts: list[str], name: str, roles: list[str], processor: Processor, *, may_split: bool
) -> list[str]:
    """Add the stages of loop fission for the function `name`, trivial ones if it is not split."""
    linked = link(texts, processor)
    types = [str(argument.type) for argument in linked.get_function(name).arguments]
    if may_split:
        optimise(linked, processor)
        run_passes(linked, processor, "lower_switch", "lcssa", "instruction_namer")
        text = str(linked)
        if (split := str(ON_ROW_FUNCTION(Module(text), name, roles, processor))) != text:
            return [split]
    return [*texts, loop_fission.unsplit_stages(name, types)]


def define_primitive(modules: Sequence[str], name: str, target: Target) -> tuple[str, list[str]]:
    """Compile a primitive's kernel to a module. Returns it and the primitives that it needs."""
    symbol, processor = PRIMITIVE + name, Processor(*target)
    parsed = [AFTER_ENZYME(Module(text)) for text in modules]
    linked = link([*parsed, markers.definitions(*parsed)], processor)
    internalize(linked, symbol)
    optimise(linked, processor)
    # A row loop vectorises only if every call is inlined, and never if it has an inner loop.
    if not _may_have_loop(function := linked.get_function(symbol)):
        function.add_function_attribute("alwaysinline")
    return str(linked), _needed_primitives(linked)


def emit(modules: Sequence[str], target: Target, has_tape: bool = True) -> tuple[bytes, str]:
    """Inline the primitives and vectorise. Returns object code, and the optimised IR."""
    processor = Processor(*target)
    linked = _link_with_primitives(modules, processor)
    internalize(linked, ENTRY)
    optimise(linked, processor, vectorise=True)
    for function in linked.functions:
        if function.name in _ALLOCATORS:
            function.name = f"probad_{function.name}"
    text = str(linked)
    module = FOR_CPU(Module(text) if has_tape else WITHOUT_REVERSE_SWEEP(Module(text)))
    if processor.triple.startswith("x86") and "+avx512dq" not in processor.features:
        FOR_X86_WITHOUT_AVX512(module)
    if (redirected := str(module)) != text:
        inlined = inline_allocation.FAST_PATH, polling.COUNTDOWN
        linked = link([redirected, *(path.read_text() for path in inlined)], processor)
        internalize(linked, ENTRY)
        run_passes(linked, processor, "always_inliner", "sroa")
    linked.verify()
    # Thousands of calls in one block take the optimising code generator minutes.
    machine = target_machine(processor, 0) if calls_guards(text) else target_machine(processor)
    return machine.emit_object(linked), text


def emit_ptx(modules: Sequence[str], target: Target) -> tuple[bytes, str]:
    """Inline the primitives and the GPU's runtime. Returns PTX, and the optimised IR."""
    processor = Processor(*target)
    module = FOR_GPU(Module(str(_link_with_primitives(modules, processor))))
    linked = link([module, gpu.RUNTIME.read_text()], processor)
    internalize(linked, ENTRY, gpu.FOLD)
    optimise(linked, processor, unroll=True)
    if missing := gpu.missing_functions(linked):
        raise UndefinedSymbols([f"probad.no_gpu.{name}" for name in missing])
    linked.verify()
    text = str(linked)
    return target_machine(processor).emit_assembly(linked).encode(), text


def _link_with_primitives(texts: Sequence[str], processor: Processor) -> llvm.ModuleRef:
    module, *libraries = map(Module, texts)
    return link([BEFORE_INLINING(module, libraries), *libraries], processor)


def _may_have_loop(function: llvm.ValueRef) -> bool:
    """Return whether a phi takes a value from its own block or a later one."""
    earlier: set[llvm.ValueRef] = set()
    for block in function.blocks:
        phis = (instruction for instruction in block.instructions if instruction.opcode == "phi")
        if any(source not in earlier for phi in phis for source in phi.incoming_blocks):
            return True
        earlier.add(block)
    return False


def _needed_primitives(module: llvm.ModuleRef) -> list[str]:
    declared = [v.name for v in (*module.functions, *module.global_variables) if v.is_declaration]
    _check_symbols(declared)
    if missing := [name for name in declared if name.startswith("probad.missing.")]:
        raise UndefinedSymbols(missing)
    return [name.removeprefix(PRIMITIVE) for name in declared if name.startswith(PRIMITIVE)]


def _check_symbols(declared: Iterable[str], allowed: Collection[str] = ()) -> None:
    known = {*_FROM_LIBC, *allowed}
    if unknown := [x for x in declared if not x.startswith(_KNOWN_PREFIXES) and x not in known]:
        raise UndefinedSymbols(unknown)
