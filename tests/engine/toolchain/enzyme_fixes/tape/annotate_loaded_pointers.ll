; RUN: annotate_loaded_pointers
; ADDS: %array = load ptr, ptr %tape, align 8, !tbaa !{!{!"any pointer"
; KEEPS: %entry = load double
; KEEPS: %tagged = load ptr

define double @row(ptr %tape) {
  %array = load ptr, ptr %tape, align 8
  %tagged = load ptr, ptr %tape, align 8, !tbaa !0
  %entry = load double, ptr %array, align 8
  ret double %entry
}
!0 = !{!1, !1, i64 0}
!1 = !{!"any pointer", !2, i64 0}
!2 = !{!"root"}
