; The fast path of the arena's bump allocator. The layout of a block is that of arena.ll.
; `%cache` holds the block that was newest when the function last asked.

declare ptr @probad_block()
declare void @probad_collect(ptr, ptr, i64) cold
declare ptr @probad_malloc(i64)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)

define ptr @probad.malloc(ptr %cache, i64 %size) alwaysinline {
  %block = load ptr, ptr %cache
  %top = load ptr, ptr %block
  %end_field = getelementptr ptr, ptr %block, i64 1
  %end = load ptr, ptr %end_field
  %padded = add i64 %size, 31
  %needed = and i64 %padded, -16
  %new_top = getelementptr i8, ptr %top, i64 %needed
  %is_small = icmp ult i64 %size, u0x100000000
  %is_within = icmp ule ptr %new_top, %end
  %fits = and i1 %is_small, %is_within
  br i1 %fits, label %bump, label %slow, !prof !{!"branch_weights", i32 1000, i32 1}
bump:
  store ptr %new_top, ptr %block
  store i64 %size, ptr %top
  %memory = getelementptr i8, ptr %top, i64 16
  ret ptr %memory
slow:
  %from_runtime = call ptr @probad_malloc(i64 %size)
  %newest = call ptr @probad_block()
  store ptr %newest, ptr %cache
  ret ptr %from_runtime
}

define ptr @probad.calloc(ptr %cache, i64 %count, i64 %each) alwaysinline {
  %size = mul i64 %count, %each
  %memory = call ptr @probad.malloc(ptr %cache, i64 %size)
  call void @llvm.memset.p0.i64(ptr %memory, i8 0, i64 %size, i1 false)
  ret ptr %memory
}

; For loop_memory.py. `%loop` holds the newest block on entry to the loop, and at its last header.
define void @probad.enter_loop(ptr %cache, ptr %loop) alwaysinline {
  %newest = call ptr @probad_block()
  %seen_field = getelementptr ptr, ptr %loop, i64 1
  store ptr %newest, ptr %cache
  store ptr %newest, ptr %loop
  store ptr %newest, ptr %seen_field
  ret void
}

define void @probad.collect_if_grown(ptr %cache, ptr %loop, ptr %roots, i64 %count) alwaysinline {
  %seen_field = getelementptr ptr, ptr %loop, i64 1
  %seen = load ptr, ptr %seen_field
  %block = load ptr, ptr %cache
  %has_grown = icmp ne ptr %block, %seen
  br i1 %has_grown, label %collect, label %done, !prof !{!"branch_weights", i32 1, i32 1000}
collect:
  %first = load ptr, ptr %loop
  call void @probad_collect(ptr %first, ptr %roots, i64 %count)
  %newest = call ptr @probad_block()
  store ptr %newest, ptr %cache
  store ptr %newest, ptr %seen_field
  br label %done
done:
  ret void
}
