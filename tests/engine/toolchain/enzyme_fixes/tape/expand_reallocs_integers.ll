; RUN: expand_reallocs
; ADDS: @malloc(i64 %grown.0.size), !enzyme_type !{!"Unknown", i32 -1, !{!"Pointer", i32 -1, !{!"Integer"}}}
; ADDS: @malloc(i64 %grown.1.size), !enzyme_type !{!"Unknown", i32 -1, !{!"Pointer", i32 -1, !{!"Integer"}}}
; NEVER: @malloc(i64 %grown.2.size), !enzyme_type

declare ptr @realloc(ptr, i64)
define void @row(ptr %first, ptr %second, ptr %third, ptr %source, i64 %size) {
  %edges = call ptr @realloc(ptr %first, i64 %size)
  store i8 2, ptr %edges, align 1
  %strides = call ptr @realloc(ptr %second, i64 %size)
  %stride = load i64, ptr %source, align 8, !tbaa !0
  store i64 %stride, ptr %strides, align 8, !tbaa !0
  %floats = call ptr @realloc(ptr %third, i64 %size)
  %bits = load i64, ptr %source, align 8, !tbaa !3
  store i64 %bits, ptr %floats, align 8, !tbaa !3
  ret void
}

!0 = !{!1, !1, i64 0}
!1 = !{!"long", !2, i64 0}
!2 = !{!"root"}
!3 = !{!4, !4, i64 0}
!4 = !{!"double", !2, i64 0}
