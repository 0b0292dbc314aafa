; RUN: read_cleared_adjoints
; ADDS: %cleared.0.old = load double, ptr %entry
; ADDS: store double %cleared.0.after, ptr %y
; ADDS: %cleared.1.old = load double, ptr %shadow
; NEVER: %cleared.2
; KEEPS: store double 0.000000e+00, ptr %entry, align 8

define void @gradient(ptr %x, ptr noalias %y, ptr %tape) {
  %shadow = load ptr, ptr %tape, align 8, !probad.tape !{}
  %entry = getelementptr double, ptr %shadow, i64 1
  store double 0.000000e+00, ptr %entry, align 8
  call void @llvm.memset.p0.i64(ptr align 8 %shadow, i8 0, i64 8, i1 false)
  store double 1.000000e+00, ptr %entry, align 8
  %not_from_tape = load ptr, ptr %x, align 8
  store double 0.000000e+00, ptr %not_from_tape, align 8
  ret void
}

declare void @probad.forward.1.2(...)
define void @sweep() {
  call void (...) @probad.forward.1.2(ptr @gradient)
  ret void
}
