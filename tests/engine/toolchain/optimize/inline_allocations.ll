; RUN: inline_allocations
; ORDER: @allocates( < %probad.first_block = call ptr @probad_block() < %probad.block = alloca ptr < br label %body
; ADDS: %array = tail call ptr @probad.malloc(ptr %probad.block, i64 %size)
; ADDS: %zeroed = call ptr @probad.calloc(ptr %probad.block, i64 1, i64 %size)
; REMOVES: !note
; KEEPS: %grown = call ptr @probad_realloc(ptr %array, i64 %size)

declare ptr @probad_malloc(i64)
declare ptr @probad_calloc(i64, i64)
declare ptr @probad_realloc(ptr, i64)
define void @allocates(i64 %size) {
entry:
  br label %body
body:
  %array = tail call ptr @probad_malloc(i64 %size), !note !{}
  %zeroed = call ptr @probad_calloc(i64 1, i64 %size)
  %grown = call ptr @probad_realloc(ptr %array, i64 %size)
  ret void
}
