; The runtime library of every GPU kernel. Blocks have 128 threads, as in backends/cuda/launcher.py.
;
; Threads never synchronise or read each other's writes. Each has its own entry in these arrays.

@flags = internal addrspace(3) global [128 x ptr] undef
@tops = internal addrspace(3) global [128 x ptr] undef
@ends = internal addrspace(3) global [128 x ptr] undef

declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
declare void @llvm.nvvm.exit() noreturn
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare i64 @llvm.umin.i64(i64, i64)
declare double @llvm.fabs.f64(double)
declare double @llvm.copysign.f64(double, double)

define internal ptr addrspace(3) @thread_entry(ptr addrspace(3) %entries) alwaysinline {
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %entry = getelementptr ptr, ptr addrspace(3) %entries, i32 %thread
  ret ptr addrspace(3) %entry
}

define internal i64 @global_thread_id() alwaysinline {
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %wide_thread = zext i32 %thread to i64
  %wide_block = zext i32 %block to i64
  %first = mul i64 %wide_block, 128
  %id = add i64 %first, %wide_thread
  ret i64 %id
}

; Assigns the thread its share of the arena, and returns its global index.
define i64 @probad_begin(ptr %flags, ptr %arena, i64 %share) alwaysinline {
  %id = call i64 @global_thread_id()
  %offset = mul i64 %id, %share
  %bottom = getelementptr i8, ptr %arena, i64 %offset
  %end = getelementptr i8, ptr %bottom, i64 %share
  %own_flags = call ptr addrspace(3) @thread_entry(ptr addrspace(3) @flags)
  %own_end = call ptr addrspace(3) @thread_entry(ptr addrspace(3) @ends)
  store ptr %flags, ptr addrspace(3) %own_flags
  store ptr %end, ptr addrspace(3) %own_end
  call void @probad_release(ptr %bottom)
  ret i64 %id
}

; Ends the thread. The first flag gets the address of a pickled exception, or 1 for out of memory.
define void @probad_raise(ptr %exception) noreturn alwaysinline {
  %own_flags = call ptr addrspace(3) @thread_entry(ptr addrspace(3) @flags)
  %flags = load ptr, ptr addrspace(3) %own_flags
  %status = ptrtoint ptr %exception to i64
  %before = atomicrmw umax ptr %flags, i64 %status monotonic
  call void @llvm.nvvm.exit()
  unreachable
}

define ptr @probad_mark() alwaysinline {
  %own_top = call ptr addrspace(3) @thread_entry(ptr addrspace(3) @tops)
  %top = load ptr, ptr addrspace(3) %own_top
  ret ptr %top
}

define void @probad_release(ptr %mark) alwaysinline {
  %own_top = call ptr addrspace(3) @thread_entry(ptr addrspace(3) @tops)
  store ptr %mark, ptr addrspace(3) %own_top
  ret void
}

; A bump allocator. A 16-byte header before each allocation holds its size, for realloc.
define ptr @probad_malloc(i64 %size) alwaysinline {
  %capped = call i64 @llvm.umin.i64(i64 %size, i64 u0x1000000000000000)
  %padded = add i64 %capped, 31
  %needed = and i64 %padded, -16
  %top = call ptr @probad_mark()
  %new_top = getelementptr i8, ptr %top, i64 %needed
  %own_end = call ptr addrspace(3) @thread_entry(ptr addrspace(3) @ends)
  %end = load ptr, ptr addrspace(3) %own_end
  %fits = icmp ule ptr %new_top, %end
  br i1 %fits, label %take, label %out_of_memory
take:
  call void @probad_release(ptr %new_top)
  store i64 %size, ptr %top
  %memory = getelementptr i8, ptr %top, i64 16
  ret ptr %memory
out_of_memory:
  call void @probad_raise(ptr inttoptr (i64 1 to ptr))
  unreachable
}

define ptr @probad_calloc(i64 %count, i64 %each) alwaysinline {
  %size = mul i64 %count, %each
  %memory = call ptr @probad_malloc(i64 %size)
  call void @llvm.memset.p0.i64(ptr %memory, i8 0, i64 %size, i1 false)
  ret ptr %memory
}

define ptr @probad_realloc(ptr %old, i64 %size) {
  %memory = call ptr @probad_malloc(i64 %size)
  %is_new = icmp eq ptr %old, null
  br i1 %is_new, label %done, label %move
move:
  %size_field = getelementptr i8, ptr %old, i64 -16
  %old_size = load i64, ptr %size_field
  %kept = call i64 @llvm.umin.i64(i64 %old_size, i64 %size)
  call void @llvm.memcpy.p0.p0.i64(ptr %memory, ptr %old, i64 %kept, i1 false)
  br label %done
done:
  ret ptr %memory
}

; Binary long division, in which every step is exact. LLVM's own frem for a GPU rounds.
define double @probad_fmod(double %x, double %y) {
entry:
  %dividend = call double @llvm.fabs.f64(double %x)
  %divisor = call double @llvm.fabs.f64(double %y)
  %is_finite = fcmp olt double %dividend, 0x7FF0000000000000
  %can_divide = fcmp ogt double %divisor, 0.0
  %is_defined = and i1 %is_finite, %can_divide
  br i1 %is_defined, label %scale_up, label %undefined
scale_up:
  %multiple = phi double [%divisor, %entry], [%doubled, %scale_up]
  %doubled = fmul double %multiple, 2.0
  %can_double = fcmp ole double %doubled, %dividend
  br i1 %can_double, label %scale_up, label %subtract
subtract:
  %step = phi double [%multiple, %scale_up], [%halved, %subtract]
  %rest = phi double [%dividend, %scale_up], [%new_rest, %subtract]
  %fits = fcmp ole double %step, %rest
  %less = fsub double %rest, %step
  %new_rest = select i1 %fits, double %less, double %rest
  %halved = fmul double %step, 0.5
  %has_more = fcmp ogt double %step, %divisor
  br i1 %has_more, label %subtract, label %done
done:
  %remainder = call double @llvm.copysign.f64(double %new_rest, double %x)
  ret double %remainder
undefined:
  ret double 0x7FF8000000000000
}

define float @probad_fmodf(float %x, float %y) {
  %wide_x = fpext float %x to double
  %wide_y = fpext float %y to double
  %wide = call double @probad_fmod(double %wide_x, double %wide_y)
  %remainder = fptrunc double %wide to float
  ret float %remainder
}

; The second stage of a reduction: entry i < kept becomes the sum of entries i, i + kept, and so on.
define ptx_kernel void @probad_fold(ptr %sums, i64 %length, i64 %kept) {
entry:
  %own = call i64 @global_thread_id()
  %has_entry = icmp slt i64 %own, %kept
  br i1 %has_entry, label %add, label %done
add:
  %index = phi i64 [%own, %entry], [%next, %add]
  %total = phi double [0.0, %entry], [%new_total, %add]
  %source = getelementptr double, ptr %sums, i64 %index
  %term = load double, ptr %source
  %new_total = fadd double %total, %term
  %next = add nsw i64 %index, %kept
  %has_more = icmp slt i64 %next, %length
  br i1 %has_more, label %add, label %store, !llvm.loop !0
store:
  %target = getelementptr double, ptr %sums, i64 %own
  store double %new_total, ptr %target
  br label %done
done:
  ret void
}

!0 = distinct !{!0, !{!"llvm.loop.unroll.count", i32 8}}
