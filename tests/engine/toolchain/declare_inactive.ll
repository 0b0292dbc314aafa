; RUN: declare_inactive(["suspect"])
; REMOVES: fmul
; ADDS: declare double @"suspect"(ptr captures(none) %p, double %x) nofree "enzyme_inactive"
; KEEPS: %sum = fadd double %x, %x

define internal double @suspect(ptr captures(none) %p, double %x) alwaysinline {
  %square = fmul double %x, %x
  ret double %square
}
define double @other(double %x) {
  %sum = fadd double %x, %x
  ret double %sum
}
