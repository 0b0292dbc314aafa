; RUN: poll_in_loops
; ORDER: @nest( < %probad.work_left = alloca i64 < outer: < i64 2052) < poll_if_due < along:
; ORDER: call void @llvm.memset < @probad.count(ptr %probad.work_left, i64 %size)
; ORDER: along: < @probad.count(ptr %probad.work_left, i64 6) < latch:
; ORDER: counting: < @probad.count(ptr %probad.work_left, i64 3) < poll_if_due < wrapping:
; ORDER: wrapping: < poll_if_due < %slot =

declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
define void @nest(ptr %array, i64 %size, i1 %again) {
entry:
  br label %outer
outer:
  call void @llvm.memset.p0.i64(ptr %array, i8 0, i64 %size, i1 false)
  call void @endless()
  br label %along
along:
  %i = phi i64 [ 0, %outer ], [ %next, %along ]
  %entry_i = getelementptr i64, ptr %array, i64 %i
  store i64 %i, ptr %entry_i
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, 100
  br i1 %more, label %along, label %latch
latch:
  br i1 %again, label %outer, label %done
done:
  ret void
}
define void @endless() {
entry:
  br label %counting
counting:
  %i = phi i64 [ 0, %entry ], [ %next, %counting ]
  %next = add i64 %i, 1
  br label %counting, !llvm.loop !0
}
define void @ring(ptr %array) {
entry:
  br label %wrapping
wrapping:
  %i = phi i64 [ 0, %entry ], [ %next, %wrapping ]
  %slot = and i64 %i, 7
  %address = getelementptr i64, ptr %array, i64 %slot
  store i64 %i, ptr %address
  %next = add i64 %i, 1
  br label %wrapping
}

!0 = distinct !{!0, !1}
!1 = !{!"llvm.loop.isvectorized", i32 1}
