; RUN: split_long_blocks(2)
; ORDER: %a = load < br i1 %piece.0.test, label %piece.0, label %piece.0.never < piece.0: < %c = fmul < piece.1: < %d = fmul < br i1 %stops
; ADDS: phi double [ %d, %piece.1 ], [ 0.0, %other ]

declare void @probad.reverse.1.1(...)
define double @row(ptr %x, i1 %stops) {
entry:
  %a = load double, ptr %x
  %b = fmul double %a, %a
  %c = fmul double %b, %a
  %d = fmul double %c, %a
  br i1 %stops, label %done, label %other
other:
  br label %done
done:
  %result = phi double [ %d, %entry ], [ 0.0, %other ]
  ret double %result
}
define void @gradient() {
  call void (...) @probad.reverse.1.1(ptr @row)
  ret void
}
