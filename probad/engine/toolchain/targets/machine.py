"""The description of a processor that code is generated for."""

import functools
from typing import NamedTuple

import llvmlite.binding as llvm

ENTRY = "probad_entry"


class Processor(NamedTuple):
    """LLVM's target triple, CPU name and feature string."""

    triple: str
    name: str
    features: str

    @property
    def is_gpu(self) -> bool:
        return self.triple.startswith("nvptx")

    def target_machine(self, level: int = 3) -> llvm.TargetMachine:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        target = llvm.Target.from_triple(self.triple)
        if self.is_gpu:
            return target.create_target_machine(self.name, self.features, 3, codemodel="default")
        # As in Numba: MCJIT places code anywhere, and on x86 it cannot relocate PIC.
        return target.create_target_machine(
            cpu=self.name,
            features=self.features,
            opt=level,
            reloc="static" if self.triple.startswith("x86") else "default",
            codemodel="jitdefault",
            jit=True,
        )


# The driver compiles PTX for whichever later GPU it has.
GPU = Processor("nvptx64-nvidia-cuda", "sm_70", "+ptx70")


@functools.cache
def host() -> Processor:
    """Describe the processor of this machine."""
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # some platforms cannot list them
        features = ""
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)
