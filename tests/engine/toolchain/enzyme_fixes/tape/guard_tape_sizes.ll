; RUN: guard_tape_sizes
; ADDS: %tape.0.requested = freeze i64 %size
; ADDS: %tape.0.size = select i1 %tape.0.is_valid, i64 %tape.0.requested, i64 0
; ADDS: %x_malloccache = call noalias nonnull ptr @malloc(i64 %tape.0.size)
; KEEPS: %fixed_malloccache = call ptr @malloc(i64 32)
; KEEPS: %array = call ptr @malloc(i64 %size)

declare ptr @malloc(i64)
define void @row(i64 %size) {
  %x_malloccache = tail call ptr @malloc(i64 noundef %size)
  %fixed_malloccache = call ptr @malloc(i64 32)
  %array = call ptr @malloc(i64 %size)
  ret void
}
