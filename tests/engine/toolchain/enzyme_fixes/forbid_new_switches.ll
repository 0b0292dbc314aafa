; RUN: forbid_new_switches
; ADDS: define void @row(ptr captures(none) %x) unnamed_addr optforfuzzing #0 {
; KEEPS: define void @sweep() {

define void @row(ptr captures(none) %x) unnamed_addr #0 {
  ret void
}
attributes #0 = { nounwind }

declare void @probad.reverse.1.1(...)
define void @sweep() {
  call void (...) @probad.reverse.1.1(ptr @row)
  ret void
}
