; RUN: reuse_loop_memory
; ADDS: store ptr %plain.old, ptr %reuse.0.at.0
; ADDS: store ptr %in_fresh_frame.old, ptr %reuse.0.at.0
; ORDER: @probad.enter_loop( < br label %plain.loop < %plain.old = phi < @probad.collect_if_grown( < %new = call
; NEVER: store ptr %stored.old
; NEVER: store ptr %stored_as_integer.old
; NEVER: store ptr %carried_as_integer.old
; NEVER: store ptr %in_carried_box.old
; NEVER: store ptr %stored_from_box.old
; NEVER: store ptr %copied_from_box.old
; NEVER: store ptr %read_from_stack.old
; NEVER: store ptr %passed_on.old

declare ptr @probad_malloc(i64)
declare void @unknown(ptr)
declare double @probad.operation.solve(ptr)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
define void @plain(ptr %outside, i1 %more) {
entry:
  %probad.block = alloca ptr
  %stack = alloca [2 x ptr]
  br label %plain.loop
plain.loop:
  %plain.old = phi ptr [ %outside, %entry ], [ %new, %plain.loop ]
  %new = call ptr @probad_malloc(i64 64)
  store double 1.0, ptr %new
  br i1 %more, label %plain.loop, label %done
done:
  ret void
}
define void @in_fresh_frame(ptr %outside, i1 %more) {
entry:
  %probad.block = alloca ptr
  %stack = alloca [2 x ptr]
  br label %in_fresh_frame.loop
in_fresh_frame.loop:
  %in_fresh_frame.old = phi ptr [ %outside, %entry ], [ %new, %in_fresh_frame.loop ]
  %new = call ptr @probad_malloc(i64 64)
  %box = call ptr @probad_malloc(i64 8)
  store ptr %new, ptr %box
  store ptr %box, ptr %stack
  %r = call double @probad.operation.solve(ptr %stack)
  br i1 %more, label %in_fresh_frame.loop, label %done
done:
  ret void
}
define void @stored(ptr %outside, i1 %more) {
entry:
  %stack = alloca [2 x ptr]
  br label %stored.loop
stored.loop:
  %stored.old = phi ptr [ %outside, %entry ], [ %new, %stored.loop ]
  %new = call ptr @probad_malloc(i64 64)
  %inside = getelementptr i8, ptr %new, i64 8
  store ptr %inside, ptr %outside
  br i1 %more, label %stored.loop, label %done
done:
  ret void
}
define void @stored_as_integer(ptr %outside, i1 %more) {
entry:
  %stack = alloca [2 x ptr]
  br label %stored_as_integer.loop
stored_as_integer.loop:
  %stored_as_integer.old = phi ptr [ %outside, %entry ], [ %new, %stored_as_integer.loop ]
  %new = call ptr @probad_malloc(i64 64)
  %word = ptrtoint ptr %new to i64
  store i64 %word, ptr %outside
  br i1 %more, label %stored_as_integer.loop, label %done
done:
  ret void
}
define void @carried_as_integer(ptr %outside, i1 %more) {
entry:
  %stack = alloca [2 x ptr]
  br label %carried_as_integer.loop
carried_as_integer.loop:
  %carried_as_integer.old = phi ptr [ %outside, %entry ], [ %new, %carried_as_integer.loop ]
  %kept = phi i64 [ 0, %entry ], [ %word, %carried_as_integer.loop ]
  %new = call ptr @probad_malloc(i64 64)
  %word = ptrtoint ptr %new to i64
  br i1 %more, label %carried_as_integer.loop, label %done
done:
  ret void
}
define void @in_carried_box(ptr %outside, i1 %more) {
entry:
  %stack = alloca [2 x ptr]
  br label %in_carried_box.loop
in_carried_box.loop:
  %in_carried_box.old = phi ptr [ %outside, %entry ], [ %new, %in_carried_box.loop ]
  %kept = phi ptr [ null, %entry ], [ %box, %in_carried_box.loop ]
  %new = call ptr @probad_malloc(i64 64)
  %box = call ptr @probad_malloc(i64 8)
  store ptr %new, ptr %box
  br i1 %more, label %in_carried_box.loop, label %done
done:
  ret void
}
define void @stored_from_box(ptr %outside, i1 %more) {
entry:
  %stack = alloca [2 x ptr]
  br label %stored_from_box.loop
stored_from_box.loop:
  %stored_from_box.old = phi ptr [ %outside, %entry ], [ %new, %stored_from_box.loop ]
  %new = call ptr @probad_malloc(i64 64)
  %box = call ptr @probad_malloc(i64 8)
  store ptr %new, ptr %box
  %again = load i64, ptr %box
  store i64 %again, ptr %outside
  br i1 %more, label %stored_from_box.loop, label %done
done:
  ret void
}
define void @copied_from_box(ptr %outside, i1 %more) {
entry:
  %stack = alloca [2 x ptr]
  br label %copied_from_box.loop
copied_from_box.loop:
  %copied_from_box.old = phi ptr [ %outside, %entry ], [ %new, %copied_from_box.loop ]
  %new = call ptr @probad_malloc(i64 64)
  %box = call ptr @probad_malloc(i64 8)
  store ptr %new, ptr %box
  call void @llvm.memcpy.p0.p0.i64(ptr %outside, ptr %box, i64 8, i1 false)
  br i1 %more, label %copied_from_box.loop, label %done
done:
  ret void
}
define void @read_from_stack(ptr %outside, i1 %more) {
entry:
  %stack = alloca [2 x ptr]
  br label %read_from_stack.loop
read_from_stack.loop:
  %read_from_stack.old = phi ptr [ %outside, %entry ], [ %new, %read_from_stack.loop ]
  %new = call ptr @probad_malloc(i64 64)
  %last = load ptr, ptr %stack
  store ptr %new, ptr %stack
  br i1 %more, label %read_from_stack.loop, label %done
done:
  ret void
}
define void @passed_on(ptr %outside, i1 %more) {
entry:
  %stack = alloca [2 x ptr]
  br label %passed_on.loop
passed_on.loop:
  %passed_on.old = phi ptr [ %outside, %entry ], [ %new, %passed_on.loop ]
  %new = call ptr @probad_malloc(i64 64)
  call void @unknown(ptr %new)
  br i1 %more, label %passed_on.loop, label %done
done:
  ret void
}
