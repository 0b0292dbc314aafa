; RUN: unify_loop_exits
; REMOVES: br i1 %found, label %exit, label %inner_latch
; ADDS: br i1 %found, label %dispatch.0.to1, label %inner_latch
; ORDER: inner_latch.outer_crit_edge: < br label %dispatch.0.to0
; ADDS: %dispatch.0.0.hidden = call i1 @probad.exit_test(i1 %dispatch.0.0.visible)
; ADDS: br i1 %dispatch.0.0.hidden, label %outer, label %dispatch.0.1
; KEEPS: br i1 %found, label %exit, label %other.inner_latch

define void @row(i1 %found, i1 %more) {
entry:
  br label %outer
outer:
  br label %inner
inner:
  br i1 %found, label %exit, label %inner_latch
inner_latch:
  br i1 %more, label %inner, label %outer
exit:
  ret void
}

define void @not_differentiated(i1 %found, i1 %more) {
entry:
  br label %other.outer
other.outer:
  br label %other.inner
other.inner:
  br i1 %found, label %exit, label %other.inner_latch
other.inner_latch:
  br i1 %more, label %other.inner, label %other.outer
exit:
  ret void
}

declare void @probad.reverse.1.1(...)
define void @sweep() {
  call void (...) @probad.reverse.1.1(ptr @row)
  ret void
}
