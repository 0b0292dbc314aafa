; RUN: escape_allocations
; ADDS: call void @probad.escape(ptr %array)
; ADDS: call void @probad.escape(ptr %"zeroed array")
; NEVER: @probad.escape(ptr %other)

declare ptr @malloc(i64)
declare ptr @calloc(i64, i64)
declare ptr @malloc_like(i64)
define void @row() {
  %array = tail call noalias ptr @malloc(i64 32)
  %"zeroed array" = call ptr @calloc(i64 1, i64 32)
  %other = call ptr @malloc_like(i64 32)
  ret void
}
