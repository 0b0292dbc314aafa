; RUN: fuse_long_chains([], 3)
; ADDS: %sum = call nsz contract double @llvm.fmuladd.f64(double %a, double %b, double %shared)
; KEEPS: %again = fadd
; KEEPS: %users = fadd

define double @row(double %a, double %b) {
  %once = fmul nsz contract double %a, %b
  %shared = fmul nsz contract double %a, %a
  %sum = fadd nsz contract double %shared, %once
  %again = fadd nsz contract double %sum, %shared
  %product = fmul afn double %b, %b
  %users = fadd afn double %again, %product
  ret double %users
}
