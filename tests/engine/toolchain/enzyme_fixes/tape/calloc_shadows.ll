; RUN: calloc_shadows
; ADDS: %"a'mi" = call noalias nonnull ptr @calloc(i64 1, i64 %size)
; REMOVES: (ptr nonnull %"a'mi", i8 0
; KEEPS: store ptr %"a'mi", ptr %slot
; KEEPS: %"partly'mi" = call ptr @malloc(i64 %size)
; KEEPS: %primal = call ptr @malloc(i64 %size)

declare ptr @malloc(i64)
define void @row(ptr %tape, i64 %size) {
  %"a'mi" = tail call ptr @malloc(i64 noundef %size)
  %slot = getelementptr ptr, ptr %tape, i64 1
  store ptr %"a'mi", ptr %slot
  call void @llvm.memset.p0.i64(ptr nonnull %"a'mi", i8 0, i64 %size, i1 false)
  %"partly'mi" = call ptr @malloc(i64 %size)
  call void @llvm.memset.p0.i64(ptr %"partly'mi", i8 0, i64 8, i1 false)
  %primal = call ptr @malloc(i64 %size)
  call void @llvm.memset.p0.i64(ptr %primal, i8 0, i64 %size, i1 false)
  ret void
}
