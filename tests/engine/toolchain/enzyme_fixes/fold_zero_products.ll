; RUN: fold_zero_products
; ADDS: %next = bitcast double 0.0 to double
; ADDS: %marked = bitcast double 0.0 to double
; KEEPS: %users = fmul afn double %x, 0.000000e+00
; KEEPS: %unknown = fmul double %either, %x

declare double @probad.zero()
define void @row(double %x, i1 %more) {
entry:
  br label %loop
loop:
  %carried = phi double [ 0.000000e+00, %entry ], [ %next, %loop ]
  %next = fmul double %carried, %x
  br i1 %more, label %loop, label %exit
exit:
  %zero = call double @probad.zero()
  %marked = fmul double %x, %zero
  %users = fmul afn double %x, 0.000000e+00
  %either = select i1 %more, double %zero, double %x
  %unknown = fmul double %either, %x
  ret void
}
