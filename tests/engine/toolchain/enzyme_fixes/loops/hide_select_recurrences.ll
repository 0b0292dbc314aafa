; RUN: hide_select_recurrences
; ADDS: %selected.0 = select i1 %is_larger, double %x, double %best
; ADDS: %new_best = call double @probad.same.double(double %selected.0, double 1.0)
; KEEPS: %not_carried = select i1 %is_larger, double %best, double %x
; KEEPS: %new_index = select i1 %is_larger, i64 1, i64 %index

define void @row(double %x, i1 %more) {
entry:
  br label %loop
loop:
  %best = phi double [ 0.0, %entry ], [ %new_best, %loop ]
  %index = phi i64 [ 0, %entry ], [ %new_index, %loop ]
  %is_larger = fcmp ogt double %x, %best
  %new_best = select i1 %is_larger, double %x, double %best
  %new_index = select i1 %is_larger, i64 1, i64 %index
  %not_carried = select i1 %is_larger, double %best, double %x
  br i1 %more, label %loop, label %exit
exit:
  ret void
}
