; RUN: remove_escapes
; REMOVES: @probad.escape
; KEEPS: call void @other(ptr %array)

declare void @probad.escape(ptr)
declare void @other(ptr)
define void @row(ptr %array) {
  tail call void @probad.escape(ptr nonnull %array)
  call void @other(ptr %array)
  ret void
}
