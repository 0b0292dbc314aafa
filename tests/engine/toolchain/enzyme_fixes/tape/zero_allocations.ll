; RUN: zero_allocations
; ADDS: %array = tail call noalias ptr @calloc(i64 1, i64 noundef %size), !note !{}
; ADDS: %bounded = call ptr @calloc(i64 1, i64 range(i64 32, 65) 32)
; KEEPS: %zeroed = call ptr @calloc(i64 2, i64 %size)

declare ptr @malloc(i64)
declare ptr @calloc(i64, i64)
define void @row(i64 %size) {
  %array = tail call noalias ptr @malloc(i64 noundef %size) #0, !note !{}
  %bounded = call ptr @malloc(i64 range(i64 32, 65) 32)
  %zeroed = call ptr @calloc(i64 2, i64 %size)
  ret void
}
attributes #0 = { allocsize(0) }
