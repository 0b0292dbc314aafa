; RUN: lower_switches
; REMOVES: switch i64
; ADDS: = call i1 @probad.hide(i1 %Pivot.visible)
; ADDS: = call i1 @probad.hide(i1 %SwitchLeaf.visible)
; KEEPS: %is_small = icmp slt i64 %k, 9

define i1 @row(i64 %k) {
entry:
  switch i64 %k, label %other [
    i64 0, label %shared
    i64 3, label %shared
  ]
shared:
  ret i1 true
other:
  %is_small = icmp slt i64 %k, 9
  ret i1 %is_small
}
