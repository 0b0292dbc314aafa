"""The processor that code is made for, and llvmlite's optimiser for it."""

import functools
from typing import NamedTuple

import llvmlite.binding as llvm

ENTRY = "probad_entry"


class Processor(NamedTuple):
    triple: str
    name: str
    features: str

    @property
    def is_gpu(self) -> bool:
        return self.triple.startswith("nvptx")

    def target_machine(self) -> llvm.TargetMachine:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        target = llvm.Target.from_triple(self.triple)
        if self.is_gpu:
            return target.create_target_machine(self.name, self.features, 3, codemodel="default")
        # As in Numba: MCJIT places code anywhere, and on x86 it cannot relocate PIC.
        return target.create_target_machine(
            cpu=self.name,
            features=self.features,
            opt=3,
            reloc="static" if self.triple.startswith("x86") else "default",
            codemodel="jitdefault",
            jit=True,
        )


# The driver compiles PTX for whichever later GPU it has.
GPU = Processor("nvptx64-nvidia-cuda", "sm_70", "+ptx70")


@functools.cache
def host() -> Processor:
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # some platforms cannot list them
        features = ""
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def optimise(
    module: llvm.ModuleRef, machine: llvm.TargetMachine, *, vectorise: bool, unroll: bool = False
) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=3 if vectorise else 2)
    options.loop_vectorization = options.slp_vectorization = vectorise
    options.loop_unrolling, options.loop_interleaving = vectorise or unroll, vectorise
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)


def run_passes(module: llvm.ModuleRef, machine: llvm.TargetMachine, *names: str) -> None:
    manager = llvm.create_new_module_pass_manager()
    for name in names:
        getattr(manager, f"add_{name}_pass")()
    manager.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(0)))
