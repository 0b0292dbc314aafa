"""Linking and optimisation by llvmlite's LLVM."""

import functools
from collections.abc import Iterable

import llvmlite.binding as llvm

from . import dialects
from .ir import Module
from .targets.machine import Processor, host

# Shared between calls, so never to be given to an execution engine, which would take ownership.
target_machine = functools.cache(Processor.target_machine)


def link(sources: Iterable[str | Module], processor: Processor | None = None) -> llvm.ModuleRef:
    """Parse modules and link them into one, for `processor` or else for the first one's target."""
    # A new context each time, or types and constants would accumulate for the life of the process.
    context = llvm.create_context()
    linked, *others = (llvm.parse_assembly(str(source), context) for source in sources)
    if processor:
        linked.triple = processor.triple
        linked.data_layout = str(target_machine(processor).target_data)
    for module in others:
        module.triple, module.data_layout = linked.triple, linked.data_layout
        linked.link_in(module)
    return linked


def internalize(module: llvm.ModuleRef, *exports: str) -> None:
    """Give every definition but `exports` internal linkage, so that LLVM may delete it."""
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in exports:
            value.linkage = "internal"


def optimise(
    module: llvm.ModuleRef, processor: Processor, *, vectorise: bool = False, unroll: bool = False
) -> None:
    """Run LLVM's O2 pipeline, or O3 with the vectorisers."""
    options = llvm.create_pipeline_tuning_options(speed_level=3 if vectorise else 2)
    options.loop_vectorization = options.slp_vectorization = vectorise
    options.loop_unrolling, options.loop_interleaving = vectorise or unroll, vectorise
    builder = llvm.create_pass_builder(target_machine(processor), options)
    builder.getModulePassManager().run(module, builder)


def run_passes(module: llvm.ModuleRef, processor: Processor, *names: str) -> None:
    """Run LLVM passes, by llvmlite's names for them."""
    manager, machine = llvm.create_new_module_pass_manager(), target_machine(processor)
    for name in names:
        getattr(manager, f"add_{name}_pass")()
    manager.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(0)))


def run_on_enzyme_ir(module: Module, name: str) -> None:
    """Run one LLVM pass on a module that is in the dialect of Enzyme's LLVM."""
    parsed = link([dialects.to_llvmlite(str(module))])
    run_passes(parsed, host(), name)
    module.load(dialects.to_enzyme(str(parsed)))
