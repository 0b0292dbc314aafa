; RUN: unmark_active_values
; REMOVES: !enzyme_active

define double @row(double %a) {
  %square = fmul double %a, %a, !enzyme_active !0
  ret double %square
}
!0 = !{}
