; RUN: annotate_arrays
; ADDS: %array = call ptr @malloc(i64 %size), !enzyme_type
; ADDS: !{!"Pointer", i32 -1, !{!"Float@double"}}
; KEEPS: %list = call ptr @malloc(i64 %size)
; KEEPS: %unused = call ptr @malloc(i64 %size)

declare ptr @malloc(i64)
define void @row(i64 %size, i64 %i, double %x) {
  %array = call ptr @malloc(i64 %size)
  %list = call ptr @malloc(i64 %size)
  %unused = call ptr @malloc(i64 %size)
  %element = getelementptr double, ptr %array, i64 %i
  store double %x, ptr %element
  store i64 0, ptr %array
  %item = getelementptr double, ptr %list, i64 3
  store i64 %size, ptr %list
  store double %x, ptr %item
  ret void
}
