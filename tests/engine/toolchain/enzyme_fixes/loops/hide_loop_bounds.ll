; RUN: hide_loop_bounds
; ADDS: %bound.0 = icmp samesign ult i64 %next, %n
; ADDS: %repeats = call i1 @probad.hide(i1 %bound.0)
; KEEPS: %in_range = icmp ult i64 %i, %n
; KEEPS: %is_early = icmp slt i64 %i, 9
; KEEPS: %differs = icmp ne i64 %i, %n

define void @row(i64 %n) {
entry:
  br label %header
header:
  %i = phi i64 [ 0, %entry ], [ %next, %latch ]
  %in_range = icmp ult i64 %i, %n
  br i1 %in_range, label %constant_bound, label %raise
constant_bound:
  %is_early = icmp slt i64 %i, 9
  br i1 %is_early, label %equality, label %exit
equality:
  %differs = icmp ne i64 %i, %n
  br i1 %differs, label %latch, label %exit
latch:
  %next = add nuw i64 %i, 1
  %repeats = icmp samesign ult i64 %next, %n
  br i1 %repeats, label %header, label %exit
raise:
  unreachable
exit:
  ret void
}
