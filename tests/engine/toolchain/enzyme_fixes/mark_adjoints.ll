; RUN: mark_adjoints
; ADDS: %product = fmul arcp double %x, %y
; KEEPS: %users = fmul afn double %x, %y

define void @row(double %x, double %y) {
  %product = fmul double %x, %y
  %users = fmul afn double %x, %y
  ret void
}
