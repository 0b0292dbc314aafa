; RUN: merge_swapped_pointers
; ADDS: %swapped.0 = select i1 %swapped.0.always, ptr %b, ptr %a
; ADDS: %new = phi ptr [ %swapped.0, %entry ], [ %old, %loop ]
; ADDS: %swapped.1 = select i1 %swapped.1.always, ptr %b, ptr %a
; ADDS: %second = select i1 %flips, ptr %swapped.1, ptr %a
; KEEPS: %apart = phi

define void @row(ptr %a, ptr %b, ptr %c, i1 %flips, i1 %goes_on) {
entry:
  br label %loop
loop:
  %old = phi ptr [ %a, %entry ], [ %new, %loop ]
  %new = phi ptr [ %b, %entry ], [ %old, %loop ]
  %apart = phi ptr [ %c, %entry ], [ %apart, %loop ]
  %first = select i1 %flips, ptr %a, ptr %b
  %second = select i1 %flips, ptr %b, ptr %a
  br i1 %goes_on, label %loop, label %done
done:
  ret void
}

declare void @probad.reverse.1.1(...)
define void @sweep() {
  call void (...) @probad.reverse.1.1(ptr @row)
  ret void
}
