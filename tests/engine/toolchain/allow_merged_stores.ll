; RUN: allow_merged_stores
; REMOVES: !nontemporal
; ADDS: store double 0.0, ptr %p, align 8, !probad.unmerged !0

define void @row(ptr %p) {
  store double 0.0, ptr %p, align 8, !nontemporal !0
  ret void
}
!0 = !{i32 1}
