; RUN: drop_invariant_groups
; REMOVES: !invariant.group
; ADDS: store i8 2, ptr %edge, align 1, !probad.tape !0
; ADDS: %taken = load i8, ptr %edge, align 1, !probad.tape !0

define i8 @row(ptr %edge, i1 %goes_on) {
first:
  store i8 1, ptr %edge, align 1, !invariant.group !0
  br i1 %goes_on, label %second, label %join
second:
  store i8 2, ptr %edge, align 1, !invariant.group !0
  br label %join
join:
  %taken = load i8, ptr %edge, align 1, !invariant.group !0
  ret i8 %taken
}
!0 = distinct !{}
