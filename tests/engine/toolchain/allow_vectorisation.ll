; RUN: allow_vectorisation
; REMOVES: noimplicitfloat
; ADDS: define void @inline_attribute() "vectorisable" {
; ADDS: attributes #0 = { "vectorisable" nounwind }

define void @inline_attribute() noimplicitfloat {
  ret void
}
define void @attribute_group() #0 {
  ret void
}
attributes #0 = { noimplicitfloat nounwind }
