; RUN: limit_code_growth([primitive("long", lines=500)])
; ADDS: !0 = !{!"llvm.loop.interleave.count", i32 2}
; KEEPS: !1 = !{!"llvm.loop.interleave.count", i32 1}
; KEEPS: !2 = !{!"llvm.loop.unroll.count", i32 4}

declare void @probad.value.long()
define void @rows() {
  call void @probad.value.long()
  ret void
}
!0 = !{!"llvm.loop.interleave.count", i32 4}
!1 = !{!"llvm.loop.interleave.count", i32 1}
!2 = !{!"llvm.loop.unroll.count", i32 4}
