; RUN: hoist_invariant_phis
; REMOVES: %scale = phi
; ADDS: %scale = freeze double
; ORDER: %log = call double @probad.value.log(double %a) < %scale = freeze < header:
; ORDER: %doubled = fmul double %scale, 2.0 < header: < %x = load
; KEEPS: %sign = phi double [ 1.0, %merge ], [ -1.0, %negative ]

declare double @probad.value.log(double)
define void @rows(ptr %column, double %a, i1 %is_positive, i1 %more) {
entry:
  br label %header
header:
  br i1 %is_positive, label %positive, label %merge
positive:
  %log = call double @probad.value.log(double %a)
  br label %merge
merge:
  %scale = phi double [ %log, %positive ], [ 0.0, %header ]
  %doubled = fmul double %scale, 2.0
  %x = load double, ptr %column
  %is_negative = fcmp olt double %x, 0.0
  br i1 %is_negative, label %negative, label %latch
negative:
  br label %latch
latch:
  %sign = phi double [ 1.0, %merge ], [ -1.0, %negative ]
  br i1 %more, label %header, label %exit
exit:
  ret void
}
