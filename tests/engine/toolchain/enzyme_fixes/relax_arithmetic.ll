; RUN: relax_arithmetic
; ADDS: %product = fmul nsz contract double %x, %y
; ADDS: %sum = fadd nsz contract double %x, %y
; KEEPS: %users = fmul afn double %x, %y

define void @row(double %x, double %y, float %z) {
  %product = fmul double %x, %y
  %single = fmul float %z, 2.0
  %sum = fadd double %x, %y
  %users = fmul afn double %x, %y
  ret void
}
