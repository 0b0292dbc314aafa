; RUN: reveal_to_forward_sweeps
; REMOVES: @probad.unreversed.0(double %x) #0
; ADDS: @probad.unreversed.0(double %x) alwaysinline
; KEEPS: @probad.constant_call.1(double %x) #0

define internal double @probad.unreversed.0(double %x) #0 {
  ret double %x
}
define internal double @probad.constant_call.1(double %x) #0 {
  ret double %x
}
attributes #0 = { noinline "enzyme_inactive" }
