; The countdown of polling.py. Inlined, it is a subtraction in a register and a branch.

declare void @probad_poll() cold

define void @probad.count(ptr %counter, i64 %work) alwaysinline {
  %before = load i64, ptr %counter
  %after = sub i64 %before, %work
  store i64 %after, ptr %counter
  ret void
}

define void @probad.poll_if_due(ptr %counter, i64 %full) alwaysinline {
  %left = load i64, ptr %counter
  %is_due = icmp slt i64 %left, 0
  br i1 %is_due, label %poll, label %done, !prof !{!"branch_weights", i32 1, i32 1000000}
poll:
  call void @probad_poll()
  store i64 %full, ptr %counter
  br label %done
done:
  ret void
}
