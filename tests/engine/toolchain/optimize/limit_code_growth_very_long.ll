; RUN: limit_code_growth([primitive("long", lines=6000)])
; REMOVES: llvm.loop.interleave.count
; ADDS: !0 = !{!"llvm.loop.isvectorized", i32 1}

declare void @probad.value.long()
define void @rows() {
  call void @probad.value.long()
  call void @probad.value.long()
  ret void
}
!0 = !{!"llvm.loop.interleave.count", i32 4}
