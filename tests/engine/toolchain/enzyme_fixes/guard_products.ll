; RUN: guard_products
; ADDS: %product = call double @probad.guarded_product(double %x, double %y, i1 0, i1 1)
; ADDS: %single = call float @probad.product.float(float %z, float 2.0)
; ADDS: %sum = call double @probad.guarded_sum(double %guarded.2, double %x, double %y, i1 1)
; ADDS: call double @probad.decoded(double %sum)
; KEEPS: %users = fmul afn double %x, %y

define void @row(double %x, double %y, float %z, ptr %result) {
  %product = fmul double %x, %y
  %single = fmul float %z, 2.0
  %sum = fadd arcp double %x, %y
  store double %sum, ptr %result
  %users = fmul afn double %x, %y
  ret void
}
