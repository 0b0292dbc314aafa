; RUN: hide_merged_bounds
; ADDS: %bound = call i64 @probad.pin(i64 %merged.0)
; KEEPS: %other = phi
; KEEPS: %i = phi

define void @row(i64 %n, i1 %is_short) {
entry:
  br i1 %is_short, label %short, label %join
short:
  br label %join
join:
  %bound = phi i64 [ %n, %entry ], [ 2, %short ]
  %other = phi i64 [ %n, %entry ], [ 3, %short ]
  br label %loop
loop:
  %i = phi i64 [ 0, %join ], [ %i.next, %loop ]
  %i.next = add i64 %i, 1
  %is_last = icmp eq i64 %i.next, %bound
  br i1 %is_last, label %done, label %loop
done:
  ret void
}

declare void @probad.reverse.1.1(...)
define void @sweep() {
  call void (...) @probad.reverse.1.1(ptr @row)
  ret void
}
