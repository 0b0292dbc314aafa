; RUN: record_path
; ADDS: select i1 %is_below, i64 1, i64 2
; ADDS: fcmp oeq double %x, 1.000000e+00
; ADDS: getelementptr i64, ptr %flags, i64 3
; REMOVES: call void @probad.record_path
; KEEPS: %y = select
; NEVER: atomicrmw

declare void @probad.record_path(ptr, i1)

define double @f(double %x, ptr %flags) {
entry:
  %is_below = fcmp olt double %x, 1.000000e+00
  %y = select i1 %is_below, double %x, double 1.000000e+00
  call void @probad.record_path(ptr %flags, i1 false)
  ret double %y
}
