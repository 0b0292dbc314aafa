; RUN: guard_products
; ADDS: %product = call double @probad.product.double(double %x, double %y)
; ADDS: %single = call float @probad.product.float(float %z, float 2.0)
; KEEPS: %sum = fadd double %x, %y
; KEEPS: %users = fmul afn double %x, %y

define void @row(double %x, double %y, float %z) {
  %product = fmul double %x, %y
  %single = fmul float %z, 2.0
  %sum = fadd double %x, %y
  %users = fmul afn double %x, %y
  ret void
}
