"""What the child process does on request."""

import re
from collections.abc import Collection, Iterable, Sequence

import llvmlite.binding as llvm

from . import (
    allocation,
    budget,
    conditions,
    dialects,
    enzyme,
    escapes,
    exits,
    integers,
    invariants,
    limits,
    markers,
    overwrites,
    selects,
    switches,
    tapes,
    zeros,
)
from .flow import rewriting_swept
from .optimize import loop_fission
from .targets import gpu
from .targets.machine import ENTRY, Processor, optimise, run_passes

_ALLOCATORS = ("malloc", "calloc", "realloc")
_ALLOCATION = re.compile(rf'call [^@\n]*@"?(?:{"|".join(_ALLOCATORS)})\b')
_DECLARED = re.compile(r'^declare [^@]*@"?([^"(]+)', re.M)
# LLVM brings these into being, and Enzyme knows them or they hold no floats.
_FROM_LIBC = {*_ALLOCATORS, "free", "memcmp", "bcmp", "fmod", "fmodf", "fmax", "fmin"}
_FROM_LIBC |= {"trunc", "truncf", "ceil", "ceilf", "floor", "floorf", "fabs", "fabsf"}
_OURS = ("llvm.", "probad.", "probad_")

_FREE = "define void @free(ptr) alwaysinline {\n  ret void\n}"
_NO_ARENA = f"""{_FREE}
define ptr @probad_mark() alwaysinline {{\n  ret ptr null\n}}
define void @probad_release(ptr) alwaysinline {{\n  ret void\n}}
"""

Target = tuple[str, str, str]
Staged = tuple[str, list[str]]  # a function, and the roles of its arguments


class UnknownSymbols(Exception):
    """The code calls functions that have no body to differentiate."""


def differentiate(
    modules: Sequence[str], exports: Sequence[str], reversals: int, inert: Collection[str] = ()
) -> str:
    """Expand all sweeps, innermost first. Calls to `inert` functions are not looked into."""
    text = dialects.to_enzyme(str(_link(modules)))
    for name in inert:
        pattern = rf'^define [^@\n]*?(\w+ @"?{re.escape(name)}"?\([^\n]*\))[^)\n]*\{{$.*?^}}$'
        text = re.sub(pattern, rf"declare \1 nofree {enzyme.INACTIVE}", text, flags=re.S | re.M)
    # Optimising makes the forms that Enzyme gets wrong, so a run comes first that expands nothing.
    text = enzyme.run(text, exports)
    if "@probad.forward.0." in text:
        _check_symbols(_DECLARED.findall(text), inert)
        text = _forward(text, 0, exports)
    for stage in range(1, reversals + 1):
        _check_symbols(_DECLARED.findall(text), inert)
        text = _reverse(text, stage, exports)
        if f"@probad.forward.{stage}." in text:
            text = _forward(overwrites.with_cleared_adjoints_read(text), stage, exports)
    return dialects.to_llvmlite(text)


def _forward(text: str, stage: int, exports: Sequence[str]) -> str:
    text = limits.with_limits_hidden(integers.with_integers_marked(switches.without_switches(text)))
    text = tapes.with_memory_cleared(text)
    text = text.replace(f"@probad.forward.{stage}.", f"@__enzyme_fwddiff.{stage}.")
    return enzyme.run(text, exports)


def _reverse(text: str, stage: int, exports: Sequence[str]) -> str:
    text = integers.with_integers_marked(switches.without_switches(text))
    text = exits.with_gates(limits.with_limits_hidden(text))
    text = selects.with_selects_hidden(conditions.with_conditions_kept(text))
    text = rewriting_swept(text, "reverse", switches.kept_from_switches)
    text = text.replace(f"@probad.reverse.{stage}.", f"@__enzyme_autodiff.{stage}.")
    # A new condition would not be among those that are kept.
    text = enzyme.run(escapes.with_escapes(text), exports, may_unswitch=False)
    text = escapes.without_escapes(text)
    return tapes.mended(switches.free_to_switch(text), stage)


def hoist(
    derivatives: Sequence[str], entry: str, staged: Staged | None, strong_zero: bool, target: Target
) -> tuple[str, list[str]]:
    """Put the entry's loops around the derivatives, and optimise with primitives still opaque.

    As single pure calls they leave loops and merge with their twins far more readily than they
    would once inlined. Returns the module and the primitives that it needs.
    """
    texts = [_for_llvmlite(text, strong_zero) for text in derivatives]
    whole = "".join(texts)
    texts += [markers.definitions(whole), _FREE if _ALLOCATION.search(entry + whole) else _NO_ARENA]
    if staged:
        texts = _in_stages(texts, *staged, target, may_split=not _ALLOCATION.search(whole))
    module = _link([entry, *texts], target)
    for function in module.functions:
        if function.name.startswith("probad.value."):
            function.add_function_attribute("speculatable")
    _keep_only(module, ENTRY)
    machine = Processor(*target).target_machine()
    optimise(module, machine, vectorise=False)
    # Enzyme retraces a branch by a switch whose default cannot be reached, and will not vectorise.
    run_passes(module, machine, "lower_switch", "instruction_namer")
    if text := invariants.lifted(str(module)):
        module = _link([text])
        module.verify()
        optimise(module, machine, vectorise=False)
    return str(module), _needed_primitives(module)


def _in_stages(
    texts: list[str], name: str, roles: list[str], target: Target, *, may_split: bool
) -> list[str]:
    module, machine = _link(texts, target), Processor(*target).target_machine()
    kinds = [str(argument.type) for argument in module.get_function(name).arguments]
    if may_split:
        optimise(module, machine, vectorise=False)
        run_passes(module, machine, "lower_switch", "lcssa", "instruction_namer")
        function, text = module.get_function(name), str(module)

        def optimised(stage: str) -> str:
            alone = _link([f"{text}\n{stage}"])
            _keep_only(alone, *(f"{name}.{each}" for each in loop_fission.STAGES))
            optimise(alone, machine, vectorise=False)
            return str(alone)

        if split := loop_fission.split(loop_fission.Row.of(function, text, roles), optimised):
            return [f"{text}\n{split}"]
    return [*texts, loop_fission.unsplit(name, kinds)]


def define_primitive(modules: Sequence[str], name: str, target: Target) -> tuple[str, list[str]]:
    """Make a primitive's kernel a module of its own. Returns it and the primitives it needs."""
    symbol = f"probad.value.{name}"
    texts = [_for_llvmlite(text, strong_zero=False) for text in modules]
    module = _link([*texts, markers.definitions("".join(texts))], target)
    _keep_only(module, symbol)
    optimise(module, Processor(*target).target_machine(), vectorise=False)
    # A row loop vectorises only if all is inlined, but not around an inner loop in any case.
    if not _has_loop(function := module.get_function(symbol)):
        function.add_function_attribute("alwaysinline")
    return str(module), _needed_primitives(module)


def emit(modules: Sequence[str], target: Target) -> tuple[bytes, str]:
    """Inline the primitives, vectorise, and return object code with the IR that it came from."""
    machine = Processor(*target).target_machine()
    module = _link(budget.within_budget(modules), target)
    _keep_only(module, ENTRY)
    optimise(module, machine, vectorise=True)
    for function in module.functions:
        if function.name in _ALLOCATORS:
            function.name = f"probad_{function.name}"
    text = str(module)
    if inlining := allocation.calling_inline(text):
        module = _link([inlining, allocation.INLINE], target)
        _keep_only(module, ENTRY)
        run_passes(module, machine, "always_inliner")
    module.verify()
    return machine.emit_object(module), text


def emit_ptx(modules: Sequence[str], target: Target) -> tuple[bytes, str]:
    """The same for a GPU."""
    machine = Processor(*target).target_machine()
    module = _link(budget.within_budget(modules), target)
    module = _link([gpu.without_libc(module), gpu.runtime()], target)
    _keep_only(module, ENTRY, gpu.FOLD)
    optimise(module, machine, vectorise=False, unroll=True)
    if missing := gpu.missing(module):
        raise UnknownSymbols([f"probad.no_gpu.{name}" for name in missing])
    module.verify()
    text = str(module)
    return machine.emit_assembly(module).encode(), text


def _for_llvmlite(text: str, strong_zero: bool) -> str:
    return zeros.with_strong_zeros(
        text.replace("noimplicitfloat", '"vectorisable"'), strong_zero=strong_zero
    )


def _has_loop(function: llvm.ValueRef) -> bool:
    """Whether a phi takes a value from its own block or a later one."""
    earlier: set[llvm.ValueRef] = set()
    for block in function.blocks:
        phis = (instruction for instruction in block.instructions if instruction.opcode == "phi")
        if any(source not in earlier for phi in phis for source in phi.incoming_blocks):
            return True
        earlier.add(block)
    return False


def _link(texts: Iterable[str], target: Target | None = None) -> llvm.ModuleRef:
    # A context of its own, or types and constants would pile up for the life of the process.
    context = llvm.create_context()
    linked, *others = (llvm.parse_assembly(text, context) for text in texts)
    if target:
        linked.triple = target[0]
        linked.data_layout = str(Processor(*target).target_machine().target_data)
    for module in others:
        module.triple, module.data_layout = linked.triple, linked.data_layout
        linked.link_in(module)
    return linked


def _keep_only(module: llvm.ModuleRef, *names: str) -> None:
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in names:
            value.linkage = "internal"


def _needed_primitives(module: llvm.ModuleRef) -> list[str]:
    declared = [v.name for v in (*module.functions, *module.global_variables) if v.is_declaration]
    _check_symbols(declared)
    if missing := [name for name in declared if name.startswith("probad.missing.")]:
        raise UnknownSymbols(missing)
    prefix = "probad.value."
    return [name.removeprefix(prefix) for name in declared if name.startswith(prefix)]


def _check_symbols(declared: Iterable[str], allowed: Collection[str] = ()) -> None:
    known = {*_FROM_LIBC, *allowed}
    if unknown := [name for name in declared if not name.startswith(_OURS) and name not in known]:
        raise UnknownSymbols(unknown)
