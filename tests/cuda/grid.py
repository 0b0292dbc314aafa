"""Run a GPU kernel's IR on the CPU, one thread after another."""

import ctypes
import re

import llvmlite.binding as llvm
from numba.core.compiler_lock import global_compiler_lock

from probad.engine.toolchain.targets.machine import host

_REGISTERS = """
@thread = internal global i32 0
@block = internal global i32 0
@jump = internal global [64 x i64] zeroinitializer, align 16
declare i32 @_setjmp(ptr) returns_twice
declare void @_longjmp(ptr, i32) noreturn

define internal i32 @simulated.read.ptx.sreg.tid.x() {
  %value = load volatile i32, ptr @thread
  ret i32 %value
}
define internal i32 @simulated.read.ptx.sreg.ctaid.x() {
  %value = load volatile i32, ptr @block
  ret i32 %value
}
define internal void @simulated.exit() noreturn {
  call void @_longjmp(ptr @jump, i32 1)
  unreachable
}
"""

# The last thread runs first, so that code which relied on their order would go wrong.
_GRID = """
define void @{name}_grid(ptr %words, i32 %blocks, i32 %threads) {{
entry:
  %left = alloca i32
  %count = mul i32 %blocks, %threads
  store volatile i32 %count, ptr %left
  %jumped = call i32 @_setjmp(ptr @jump)
  br label %next
next:
  %before = load volatile i32, ptr %left
  %is_done = icmp eq i32 %before, 0
  br i1 %is_done, label %done, label %run
run:
  %number = sub i32 %before, 1
  store volatile i32 %number, ptr %left
  %block = udiv i32 %number, %threads
  %thread = urem i32 %number, %threads
  store volatile i32 %block, ptr @block
  store volatile i32 %thread, ptr @thread
{loads}
  call void @{name}({arguments})
  br label %next
done:
  ret void
}}
"""
_NAMES = ("probad_entry", "probad_fold")


class SimulatedModule:
    def __init__(self, ir):
        text = re.sub(r"^declare .*@llvm\.nvvm\..*$|^target .*$", "", ir, flags=re.M)
        text = text.replace("@llvm.nvvm.", "@simulated.").replace("ptx_kernel ", "")
        text = re.sub(r'"target-(cpu|features)"="[^"]*"', '"simulated"', text)
        with global_compiler_lock:
            kernels = llvm.parse_assembly(ir)
            self.parameters = {
                name: [str(each.type) for each in kernels.get_function(name).arguments]
                for name in _NAMES
            }
            grids = "".join(_grid(name, kinds) for name, kinds in self.parameters.items())
            module, processor = llvm.parse_assembly(text + _REGISTERS + grids), host()
            module.verify()
            processor.target_machine()  # which sets LLVM up
            machine = llvm.Target.from_triple(processor.triple).create_target_machine(
                processor.name, processor.features, opt=0, jit=True
            )
            self._engine = llvm.create_mcjit_compiler(module, machine)
            self._engine.finalize_object()

    def run(self, name, words, blocks, threads):
        signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int32, ctypes.c_int32)
        grid = signature(self._engine.get_function_address(f"{name}_grid"))
        grid(words.ctypes.data, blocks, threads)


def _grid(name, kinds):
    loads = "\n".join(
        f"  %at{k} = getelementptr i64, ptr %words, i64 {k}\n  %word{k} = load {kind}, ptr %at{k}"
        for k, kind in enumerate(kinds)
    )
    arguments = ", ".join(f"{kind} %word{k}" for k, kind in enumerate(kinds))
    return _GRID.format(name=name, loads=loads, arguments=arguments)
