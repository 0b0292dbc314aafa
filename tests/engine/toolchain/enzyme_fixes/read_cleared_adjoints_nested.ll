; RUN: read_cleared_adjoints
; ADDS: %cleared.0.old = load double, ptr %value
; ADDS: %cleared.1.old = load double, ptr %first
; ADDS: %cleared.2.old = load double, ptr %second
; ADDS: store double %cleared.2.after, ptr %result
; NEVER: %cleared.3
; ORDER: (ptr @gradient < load double, ptr %value

define void @gradient(ptr %x, ptr noalias %y, ptr %tape) {
  %shadow = load ptr, ptr %tape, align 8, !probad.tape !{}
  store double 0.000000e+00, ptr %shadow, align 8
  ret void
}

declare void @probad.forward.1.2(...)
define void @curvature(ptr %x, ptr noalias %result, ptr %seed, ptr %tape) {
  %value = alloca double, align 8
  %first = alloca double, align 8
  %second = alloca double, align 8
  call void (...) @probad.forward.1.2(ptr @gradient, metadata !"enzyme_width", i64 2, metadata !"enzyme_runtime_activity", metadata !"enzyme_dup", ptr %x, ptr %seed, ptr %seed, metadata !"enzyme_dup", ptr nonnull %value, ptr nonnull %first, ptr nonnull %second, metadata !"enzyme_const", ptr %tape)
  ret void
}

declare void @probad.forward.1.3(...)
define void @sweep() {
  call void (...) @probad.forward.1.3(ptr @curvature)
  ret void
}
