; RUN: allow_inlining_constants
; REMOVES: @probad.constant_call.0(double %x) #0
; REMOVES: @probad.constant_call.1(double %x) noinline
; KEEPS: @other(double %x) #0

define internal double @probad.constant_call.0(double %x) #0 {
  ret double %x
}
define double @probad.constant_call.1(double %x) noinline {
  ret double %x
}
define double @other(double %x) #0 {
  ret double %x
}
attributes #0 = { noinline "enzyme_inactive" }
