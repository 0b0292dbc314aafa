; RUN: remove_frees
; REMOVES: call void @free(
; KEEPS: call void @freeze(ptr %tape)

declare void @free(ptr)
declare void @freeze(ptr)
define void @row(ptr %tape) {
  call void @freeze(ptr %tape)
  tail call void @free(ptr nonnull %tape)
  ret void
}
