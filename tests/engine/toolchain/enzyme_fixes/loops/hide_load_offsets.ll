; RUN: hide_load_offsets
; ADDS: %apart.0.number = call i64 @probad.hide.i64(i64 1)
; ADDS: %apart.2 = getelementptr i8, ptr %element, i64 %apart.0
; ADDS: %apart.3 = getelementptr i8, ptr %element, i64 %apart.1
; KEEPS: load double, ptr %unchanged

declare ptr @malloc(i64)
define void @row(i1 %goes_on, i64 %i) {
entry:
  %v = call ptr @malloc(i64 8)
  %unchanged = call ptr @malloc(i64 8)
  %element = getelementptr double, ptr %v, i64 %i
  br label %first
first:
  %a = load double, ptr %element
  %b = load double, ptr %unchanged
  br i1 %goes_on, label %first, label %second
second:
  %c = load double, ptr %element
  %d = load double, ptr %unchanged
  br i1 %goes_on, label %second, label %done
done:
  store double %d, ptr %v
  ret void
}

declare void @probad.reverse.1.1(...)
define void @sweep() {
  call void (...) @probad.reverse.1.1(ptr @row)
  ret void
}
