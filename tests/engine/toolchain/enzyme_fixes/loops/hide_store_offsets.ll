; RUN: hide_store_offsets
; ADDS: %moved.0 = call i64 @probad.hide.i64(i64 0)
; ADDS: %moved.1 = getelementptr i8, ptr %here, i64 %moved.0
; ADDS: store double %x, ptr %moved.1
; KEEPS: ptr %copy
; KEEPS: store double 1.0, ptr %v

define void @row(ptr %v, ptr %other, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %i.next, %loop ]
  %i.next = add i64 %i, 1
  %ahead = getelementptr double, ptr %v, i64 %i.next
  %x = load double, ptr %ahead
  %here = getelementptr double, ptr %v, i64 %i
  store double %x, ptr %here
  %copy = getelementptr double, ptr %other, i64 %i
  store double %x, ptr %copy
  store double 1.0, ptr %v
  %is_last = icmp eq i64 %i.next, %n
  br i1 %is_last, label %done, label %loop
done:
  ret void
}

declare void @probad.reverse.1.1(...)
define void @sweep() {
  call void (...) @probad.reverse.1.1(ptr @row)
  ret void
}
