; RUN: encode_factors
; ADDS: @probad.slope(double %factor.0.b, double %factor.0.a, double 0x0000000000000000)
; ADDS: @probad.slope(double %factor.1.b, double %factor.1.a, double 0x0000000000000002)
; ADDS: @probad.slope(double %factor.1.a, double %factor.1.b, double 0x0000000000000003)
; KEEPS: %twice = fmul afn double %x, 2.0

declare double @probad.value.sqrt(double)
define void @row(double %x) {
  %root = call double @probad.value.sqrt(double %x)
  %square = fmul afn double %x, %x
  %both = fmul afn double %square, %root
  %twice = fmul afn double %x, 2.0
  ret void
}
