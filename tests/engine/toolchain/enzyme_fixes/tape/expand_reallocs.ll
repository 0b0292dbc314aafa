; RUN: expand_reallocs
; REMOVES: call ptr @realloc(
; ADDS: i1 false), !tbaa !{!{!"double"
; ADDS: @malloc(i64 %grown.0.size), !enzyme_type !{!"Unknown", i32 -1, !{!"Pointer", i32 -1, !{!"Float@double"}}}
; ADDS: call void @llvm.memcpy.p0.p0.i64(ptr %floats, ptr %first, i64 %grown.0.copied, i1 false)
; ADDS: %unknown = call noalias nonnull ptr @malloc(i64 %grown.1.size)
; NEVER: @malloc(i64 %grown.1.size), !enzyme_type

declare ptr @realloc(ptr, i64)
define void @row(ptr %first, ptr %second, ptr %source, i64 %size, double %x) {
  %floats = call ptr @realloc(ptr %first, i64 %size)
  %entry = getelementptr inbounds nuw [8 x i8], ptr %floats, i64 1
  store double %x, ptr %entry, align 8
  %unknown = call ptr @realloc(ptr %second, i64 %size)
  %bits = load i64, ptr %source, align 8
  store i64 %bits, ptr %unknown, align 8
  ret void
}
