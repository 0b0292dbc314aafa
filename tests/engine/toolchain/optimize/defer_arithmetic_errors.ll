; RUN: defer_arithmetic_errors
; REMOVES: call { i64, i1 } @llvm.sadd.with.overflow.i64
; REMOVES: br i1 %overflows, label %fail, label %latch
; ORDER: exit: < load i1 < .raise: < @probad_raise(ptr @arithmetic_error)

@arithmetic_error = private constant i64 0
declare void @probad_raise(ptr)
declare { i64, i1 } @llvm.sadd.with.overflow.i64(i64, i64)
define void @entry(ptr %counts, i64 %rows) {
start:
  br label %loop
loop:
  %row = phi i64 [ 0, %start ], [ %next, %latch ]
  %address = getelementptr i64, ptr %counts, i64 %row
  %count = load i64, ptr %address
  %sum = call { i64, i1 } @llvm.sadd.with.overflow.i64(i64 %count, i64 1)
  %overflows = extractvalue { i64, i1 } %sum, 1
  br i1 %overflows, label %fail, label %latch
fail:
  call void @probad_raise(ptr @arithmetic_error)
  unreachable
latch:
  %next = add i64 %row, 1
  %more = icmp slt i64 %next, %rows
  br i1 %more, label %loop, label %exit, !llvm.loop !0
exit:
  ret void
}
!0 = distinct !{!0, !1}
!1 = !{!"llvm.loop.interleave.count", i32 2}
