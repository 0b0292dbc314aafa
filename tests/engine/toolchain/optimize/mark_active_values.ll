; RUN: mark_active_values(1)
; ADDS: %square = fmul double %a, %a, !enzyme_active !{}
; ADDS: %total = fadd double %square, %constant, !enzyme_active !{}
; KEEPS: %constant = fmul
; KEEPS: %unused = fadd
; KEEPS: %frozen = call

declare double @probad.freeze(double)
declare void @__enzyme_autodiff.1.1(...)
define void @row(ptr %x, ptr %y, ptr %data) {
  %a = load double, ptr %x
  %b = load double, ptr %data
  %square = fmul double %a, %a
  %unused = fadd double %a, %b
  %frozen = call double @probad.freeze(double %unused)
  %constant = fmul double %frozen, %b
  %total = fadd double %square, %constant
  store double %total, ptr %y
  ret void
}
define void @gradient(ptr %x, ptr %dx, ptr %y, ptr %dy, ptr %data) {
  call void (...) @__enzyme_autodiff.1.1(ptr @row, metadata !"enzyme_dup", ptr %x, ptr %dx, metadata !"enzyme_dup", ptr %y, ptr %dy, metadata !"enzyme_const", ptr %data)
  ret void
}
