; RUN: annotate_integers
; ADDS: %next = add nsw i64 %k, 1, !enzyme_type !{!"Unknown", i32 -1, !{!"Integer"}}
; ADDS: %half = lshr i64 %k, 1, !enzyme_type
; ADDS: @llvm.smax.i64(i64 %k, i64 0), !enzyme_type
; ADDS: %after_test = add i64 %flag, 1, !enzyme_type
; KEEPS: %high_half = lshr i64 %k, 32
; KEEPS: %moved = add i64 %address, 8
; KEEPS: %scaled = mul i64 %moved, 2

define void @row(i64 %k, ptr %p) {
  %next = add nsw i64 %k, 1
  %half = lshr i64 %k, 1
  %count = tail call i64 @llvm.smax.i64(i64 %k, i64 0)
  %high_half = lshr i64 %k, 32
  %address = ptrtoint ptr %p to i64
  %moved = add i64 %address, 8
  %scaled = mul i64 %moved, 2
  %is_null = icmp eq i64 %address, 0
  %flag = zext i1 %is_null to i64
  %after_test = add i64 %flag, 1
  ret void
}
