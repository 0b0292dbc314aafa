; The runtime: a per-thread arena for temporaries and tapes, the longjmp that raises, and the
; poll that lets a long call be interrupted.
;
; An arena is a chain of blocks, and a list of spare ones. A thread-local slot points at the
; newest. Every block is in one or the other, so leaving by longjmp leaks nothing.

%block = type {
  ptr,  ; 0: the next free byte
  ptr,  ; 1: the end of the block
  ptr,  ; 2: the block before, or null
  ptr,  ; 3: the running call
  ptr,  ; 4: the pickled exception, once one is raised
  i64,  ; 5: the size of the block, with this header of 64 bytes
  ptr,  ; 6: in the newest block, the first spare one. Field 2 links those too.
  i1    ; 7: whether a loop has had to keep the block
}

%call = type {
  [64 x i64],  ; 0: the jump buffer
  i64          ; 1: the clock at the last poll, or -1
}

@slot = internal global i64 0
@probad_limit = global i64 0
@should_stop = internal global ptr null
@cancelled_error = internal global ptr null

declare ptr @malloc(i64)
declare void @free(ptr)
declare i32 @pthread_key_create(ptr, ptr)
declare ptr @pthread_getspecific(i64)
declare i32 @pthread_setspecific(i64, ptr)
declare i32 @_setjmp(ptr) returns_twice
declare void @_longjmp(ptr, i32) noreturn
declare i32 @clock_gettime(i32, ptr)
declare i32 @Py_IsInitialized()
declare void @Py_DecRef(ptr)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare ptr @PyObject_CallNoArgs(ptr)
declare i32 @PyObject_IsTrue(ptr)
declare void @PyErr_SetNone(ptr)
declare ptr @PyBytes_AsString(ptr)
declare ptr @PyLong_AsVoidPtr(ptr)
declare ptr @PyLong_FromLongLong(i64)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare i64 @llvm.umax.i64(i64, i64)
declare i64 @llvm.umin.i64(i64, i64)
declare i64 @llvm.usub.sat.i64(i64, i64)

define i32 @probad_start(i64 %most_bytes, ptr %should_stop, ptr %cancelled_error) {
  store ptr %should_stop, ptr @should_stop
  store ptr %cancelled_error, ptr @cancelled_error
  store i64 %most_bytes, ptr @probad_limit
  %status = call i32 @pthread_key_create(ptr @slot, ptr @free_arena)
  ret i32 %status
}

; Returns 0, or 1 if memory ran out, or 2 or 3 from a poll, or the address of a pickled exception.
define i64 @probad_call(ptr %kernel, ptr %frame, ptr %x, ptr %y, ptr %plan) {
entry:
  %jump = alloca %call, align 16
  %clock_field = getelementptr %call, ptr %jump, i32 0, i32 1
  store i64 -1, ptr %clock_field
  %kept = call ptr @probad_block()
  %is_first = icmp eq ptr %kept, null
  br i1 %is_first, label %create, label %ready
create:
  %created = call ptr @new_block(i64 262144)
  %failed = icmp eq ptr %created, null
  br i1 %failed, label %no_memory, label %ready
no_memory:
  ret i64 1
ready:
  %block = phi ptr [%kept, %entry], [%created, %create]
  %jump_field = getelementptr %block, ptr %block, i32 0, i32 3
  store ptr %jump, ptr %jump_field
  %jumped = call i32 @_setjmp(ptr %jump)
  %is_start = icmp eq i32 %jumped, 0
  br i1 %is_start, label %run, label %raised
run:
  call void %kernel(ptr %frame, ptr %x, ptr %y, ptr %plan)
  call void @empty()
  ret i64 0
raised:
  %newest = call ptr @probad_block()
  %exception_field = getelementptr %block, ptr %newest, i32 0, i32 4
  %exception = load i64, ptr %exception_field
  call void @empty()
  ret i64 %exception
}

; The same as a Python builtin `run(frame, x, y, plan)`, which ctypes would take a microsecond
; longer to call. The frame is a bytes object, and `self` is the kernel's address as an int.
define ptr @probad_builtin(ptr %self, ptr %args, i64 %count) {
  %objects = load [4 x ptr], ptr %args
  %bytes = extractvalue [4 x ptr] %objects, 0
  %x = extractvalue [4 x ptr] %objects, 1
  %y = extractvalue [4 x ptr] %objects, 2
  %plan = extractvalue [4 x ptr] %objects, 3
  %frame = call ptr @PyBytes_AsString(ptr %bytes)
  %kernel = call ptr @PyLong_AsVoidPtr(ptr %self)
  %thread = call ptr @PyEval_SaveThread()
  %status = call i64 @probad_call(ptr %kernel, ptr %frame, ptr %x, ptr %y, ptr %plan)
  call void @PyEval_RestoreThread(ptr %thread)
  switch i64 %status, label %finished [i64 2, label %raise  i64 3, label %stopped]
finished:
  %result = call ptr @PyLong_FromLongLong(i64 %status)
  ret ptr %result
stopped:
  %error = load ptr, ptr @cancelled_error
  call void @PyErr_SetNone(ptr %error)
  br label %raise
raise:
  ret ptr null
}

; Its PyMethodDef, with the flag METH_FASTCALL.
@name = internal constant [4 x i8] c"run\00"
@probad_method = global {ptr, ptr, i32, ptr} {ptr @name, ptr @probad_builtin, i32 128, ptr null}

define void @probad_raise(ptr %exception) noreturn {
  %block = call ptr @probad_block()
  %exception_field = getelementptr %block, ptr %block, i32 0, i32 4
  store ptr %exception, ptr %exception_field
  %jump_field = getelementptr %block, ptr %block, i32 0, i32 3
  %jump = load ptr, ptr %jump_field
  call void @_longjmp(ptr %jump, i32 1)
  unreachable
}

; Call `should_stop` of interrupts.py, if a clock that ticks every 67 ms has moved during this call.
define void @probad_poll() {
entry:
  %time = alloca {i64, i64}
  call i32 @clock_gettime(i32 0, ptr %time)
  %now = load {i64, i64}, ptr %time
  %seconds = extractvalue {i64, i64} %now, 0
  %nanoseconds = extractvalue {i64, i64} %now, 1
  %whole = shl i64 %seconds, 4
  %fraction = lshr i64 %nanoseconds, 26
  %clock = or i64 %whole, %fraction
  %block = call ptr @probad_block()
  %call_field = getelementptr %block, ptr %block, i32 0, i32 3
  %call = load ptr, ptr %call_field
  %clock_field = getelementptr %call, ptr %call, i32 0, i32 1
  %before = load i64, ptr %clock_field
  store i64 %clock, ptr %clock_field
  %has_moved = icmp ne i64 %before, %clock
  %is_later_poll = icmp ne i64 %before, -1
  %is_due = and i1 %has_moved, %is_later_poll
  br i1 %is_due, label %due, label %resume
due:
  %initialized = call i32 @Py_IsInitialized()
  %has_exited = icmp eq i32 %initialized, 0
  br i1 %has_exited, label %resume, label %ask
ask:
  %should_stop = load ptr, ptr @should_stop
  call void @call_python(ptr %should_stop)
  br label %resume
resume:
  ret void
}

; Run an operation's routine on a record. Its slot holds its address, or null until the Python
; function in the next word has been called. Unless it keeps a tape, its memory is released.
define void @probad_operate(ptr %slot, ptr %record, i1 %keeps) {
entry:
  %known = load atomic ptr, ptr %slot acquire, align 8
  %is_new = icmp eq ptr %known, null
  br i1 %is_new, label %load, label %run
load:
  %loader_field = getelementptr ptr, ptr %slot, i32 1
  %loader = load ptr, ptr %loader_field
  call void @call_python(ptr %loader)
  br label %run
run:
  %routine = load atomic ptr, ptr %slot acquire, align 8
  %mark = call ptr @probad_mark()
  call void %routine(ptr %record)
  br i1 %keeps, label %done, label %release
release:
  call void @probad_release(ptr %mark)
  br label %done
done:
  ret void
}

; Call a Python function. End the call with status 2 if that raises, and with 3 if it returns True.
define internal void @call_python(ptr %function) {
entry:
  %block = call ptr @probad_block()
  ; Python may call a kernel too, as from a signal's handler, which must get an arena of its own.
  call void @make_current(ptr null)
  %status = call i64 @ask_python(ptr %function)
  %nested = call ptr @probad_block()
  call void @free_arena(ptr %nested)
  call void @make_current(ptr %block)
  %may_resume = icmp eq i64 %status, 0
  br i1 %may_resume, label %resume, label %end
end:
  %as_exception = inttoptr i64 %status to ptr
  call void @probad_raise(ptr %as_exception)
  unreachable
resume:
  ret void
}

define internal i64 @ask_python(ptr %function) {
entry:
  %state = call i32 @PyGILState_Ensure()
  %answer = call ptr @PyObject_CallNoArgs(ptr %function)
  %has_raised = icmp eq ptr %answer, null
  br i1 %has_raised, label %done, label %answered
answered:
  %truth = call i32 @PyObject_IsTrue(ptr %answer)
  call void @Py_DecRef(ptr %answer)
  %is_false = icmp eq i32 %truth, 0
  %verdict = select i1 %is_false, i64 0, i64 3
  br label %done
done:
  %status = phi i64 [2, %entry], [%verdict, %answered]
  call void @PyGILState_Release(i32 %state)
  ret i64 %status
}

; Each allocation follows 16 bytes that hold its size, for realloc.
define ptr @probad_malloc(i64 %size) {
entry:
  %capped = call i64 @llvm.umin.i64(i64 %size, i64 u0x1000000000000000)
  %padded = add i64 %capped, 31
  %needed = and i64 %padded, -16
  %first = call ptr @probad_block()
  br label %try
try:
  %block = phi ptr [%first, %entry], [%grown, %grow]
  %top = load ptr, ptr %block
  %end_field = getelementptr %block, ptr %block, i32 0, i32 1
  %end = load ptr, ptr %end_field
  %new_top = getelementptr i8, ptr %top, i64 %needed
  %fits = icmp ule ptr %new_top, %end
  br i1 %fits, label %take, label %grow
grow:
  %grown = call ptr @grow(ptr %block, i64 %needed)
  br label %try
take:
  store ptr %new_top, ptr %block
  store i64 %size, ptr %top
  %memory = getelementptr i8, ptr %top, i64 16
  ret ptr %memory
}

define ptr @probad_calloc(i64 %count, i64 %each) {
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

define ptr @probad_mark() {
  %block = call ptr @probad_block()
  %top = load ptr, ptr %block
  ret ptr %top
}

; Release what was allocated since a mark. If the mark is in an older block, empty this one.
define void @probad_release(ptr %mark) {
  %block = call ptr @probad_block()
  %top = load ptr, ptr %block
  %bottom = getelementptr %block, ptr %block, i32 1
  %above = icmp uge ptr %mark, %bottom
  %below = icmp ule ptr %mark, %top
  %inside = and i1 %above, %below
  %new_top = select i1 %inside, ptr %mark, ptr %bottom
  store ptr %new_top, ptr %block
  ret void
}

; Make spare each block between `%first` and the newest into which none of the roots points.
define void @probad_collect(ptr %first, ptr %roots, i64 %count) {
entry:
  %newest = call ptr @probad_block()
  %is_first = icmp eq ptr %newest, %first
  br i1 %is_first, label %done, label %next
next:
  %later = phi ptr [%newest, %entry], [%block, %test_root], [%later, %dead]
  %link = getelementptr %block, ptr %later, i32 0, i32 2
  %block = load ptr, ptr %link
  %is_last = icmp eq ptr %block, %first
  br i1 %is_last, label %done, label %next_root
next_root:
  %index = phi i64 [0, %next], [%following, %test_root]
  %has_more = icmp ult i64 %index, %count
  br i1 %has_more, label %test_root, label %dead
test_root:
  %root_field = getelementptr ptr, ptr %roots, i64 %index
  %root = load ptr, ptr %root_field
  %end_field = getelementptr %block, ptr %block, i32 0, i32 1
  %end = load ptr, ptr %end_field
  %above = icmp uge ptr %root, %block
  %below = icmp ule ptr %root, %end
  %is_live = and i1 %above, %below
  %kept_field = getelementptr %block, ptr %block, i32 0, i32 7
  store i1 %is_live, ptr %kept_field
  %following = add i64 %index, 1
  br i1 %is_live, label %next, label %next_root
dead:
  %earlier = call ptr @make_spare(ptr %block, ptr %newest)
  store ptr %earlier, ptr %link
  br label %next
done:
  ret void
}

define ptr @probad_block() alwaysinline {
  %slot = load i64, ptr @slot
  %block = call ptr @pthread_getspecific(i64 %slot)
  ret ptr %block
}

define internal void @make_current(ptr %block) {
  %slot = load i64, ptr @slot
  call i32 @pthread_setspecific(i64 %slot, ptr %block)
  ret void
}

define internal ptr @new_block(i64 %size) {
  %block = call ptr @malloc(i64 %size)
  %failed = icmp eq ptr %block, null
  br i1 %failed, label %done, label %fill
fill:
  call void @begin_block(ptr %block, i64 %size)
  br label %done
done:
  ret ptr %block
}

; Make a block empty, unlinked and the newest.
define internal void @begin_block(ptr %block, i64 %size) {
  %bottom = getelementptr %block, ptr %block, i32 1
  %end = getelementptr i8, ptr %block, i64 %size
  %with_top = insertvalue %block zeroinitializer, ptr %bottom, 0
  %with_end = insertvalue %block %with_top, ptr %end, 1
  %header = insertvalue %block %with_end, i64 %size, 5
  store %block %header, ptr %block
  call void @make_current(ptr %block)
  ret void
}

; Move on to the first spare block that is large enough, and free those before it. A new block is
; half as large as the chain, without what loops have kept. So the chain grows geometrically, unless
; a loop gives blocks back.
define internal ptr @grow(ptr %old, i64 %needed) cold noinline {
entry:
  %least = add i64 %needed, 64
  %spare_field = getelementptr %block, ptr %old, i32 0, i32 6
  br label %next_spare
next_spare:
  %spare = load ptr, ptr %spare_field
  %has_spare = icmp ne ptr %spare, null
  br i1 %has_spare, label %test_spare, label %measure
test_spare:
  %spare_header = load %block, ptr %spare
  %following = extractvalue %block %spare_header, 2
  %spare_size = extractvalue %block %spare_header, 5
  store ptr %following, ptr %spare_field
  %fits = icmp uge i64 %spare_size, %least
  br i1 %fits, label %reuse, label %drop
drop:
  call void @free(ptr %spare)
  br label %next_spare
reuse:
  call void @begin_block(ptr %spare, i64 %spare_size)
  br label %link
measure:
  %member = phi ptr [%old, %next_spare], [%earlier, %measure]
  %so_far = phi i64 [0, %next_spare], [%total, %measure]
  %fresh_so_far = phi i64 [0, %next_spare], [%fresh, %measure]
  %member_header = load %block, ptr %member
  %earlier = extractvalue %block %member_header, 2
  %member_size = extractvalue %block %member_header, 5
  %total = add i64 %so_far, %member_size
  %is_kept = extractvalue %block %member_header, 7
  %counted = select i1 %is_kept, i64 0, i64 %member_size
  %fresh = add i64 %fresh_so_far, %counted
  %is_oldest = icmp eq ptr %earlier, null
  br i1 %is_oldest, label %test_size, label %measure
test_size:
  %half = lshr i64 %fresh, 1
  %usual = call i64 @llvm.umax.i64(i64 %half, i64 262144)
  %limit = load i64, ptr @probad_limit
  %room = call i64 @llvm.usub.sat.i64(i64 %limit, i64 %total)
  %allowed = call i64 @llvm.umin.i64(i64 %usual, i64 %room)
  %aligned = and i64 %allowed, -16
  %size = call i64 @llvm.umax.i64(i64 %aligned, i64 %least)
  %too_large = icmp ugt i64 %size, %room
  br i1 %too_large, label %no_memory, label %allocate
allocate:
  %new = call ptr @new_block(i64 %size)
  %failed = icmp eq ptr %new, null
  br i1 %failed, label %no_memory, label %link
link:
  %block = phi ptr [%spare, %reuse], [%new, %allocate]
  %header = load %block, ptr %old
  %previous_field = getelementptr %block, ptr %block, i32 0, i32 2
  store ptr %old, ptr %previous_field
  %jump = extractvalue %block %header, 3
  %jump_field = getelementptr %block, ptr %block, i32 0, i32 3
  store ptr %jump, ptr %jump_field
  %spares = extractvalue %block %header, 6
  %spares_field = getelementptr %block, ptr %block, i32 0, i32 6
  store ptr %spares, ptr %spares_field
  ret ptr %block
no_memory:
  call void @probad_raise(ptr inttoptr (i64 1 to ptr))
  unreachable
}

; Put a block first among the spare ones of `%owner`, and return the block that was before it.
define internal ptr @make_spare(ptr %block, ptr %owner) {
  %link = getelementptr %block, ptr %block, i32 0, i32 2
  %spare_field = getelementptr %block, ptr %owner, i32 0, i32 6
  %earlier = load ptr, ptr %link
  %spares = load ptr, ptr %spare_field
  store ptr %spares, ptr %link
  store ptr %block, ptr %spare_field
  ret ptr %earlier
}

; Empty the oldest block for the next call. Up to 256 MB of the others become spare.
define internal void @empty() {
entry:
  %newest = call ptr @probad_block()
  br label %next
next:
  %block = phi ptr [%newest, %entry], [%earlier, %retire]
  %link = getelementptr %block, ptr %block, i32 0, i32 2
  %earlier = load ptr, ptr %link
  %is_oldest = icmp eq ptr %earlier, null
  br i1 %is_oldest, label %oldest, label %retire
retire:
  call ptr @make_spare(ptr %block, ptr %newest)
  br label %next
oldest:
  %bottom = getelementptr %block, ptr %block, i32 1
  store ptr %bottom, ptr %block
  %has_grown = icmp ne ptr %block, %newest
  br i1 %has_grown, label %move_back, label %done
move_back:
  %old_field = getelementptr %block, ptr %newest, i32 0, i32 6
  %new_field = getelementptr %block, ptr %block, i32 0, i32 6
  %spares = load ptr, ptr %old_field
  store ptr %spares, ptr %new_field
  call void @make_current(ptr %block)
  call void @trim_spares(ptr %block, i64 268435456)
  br label %done
done:
  ret void
}

; Free the spare blocks that do not fit in `%room` bytes.
define internal void @trim_spares(ptr %owner, i64 %room) {
entry:
  %first_link = getelementptr %block, ptr %owner, i32 0, i32 6
  br label %next
next:
  %link = phi ptr [%first_link, %entry], [%own_link, %test], [%link, %drop]
  %left = phi i64 [%room, %entry], [%less, %test], [%left, %drop]
  %block = load ptr, ptr %link
  %is_end = icmp eq ptr %block, null
  br i1 %is_end, label %done, label %test
test:
  %own_link = getelementptr %block, ptr %block, i32 0, i32 2
  %size_field = getelementptr %block, ptr %block, i32 0, i32 5
  %size = load i64, ptr %size_field
  %less = sub i64 %left, %size
  %fits = icmp ule i64 %size, %left
  br i1 %fits, label %next, label %drop
drop:
  %following = load ptr, ptr %own_link
  store ptr %following, ptr %link
  call void @free(ptr %block)
  br label %next
done:
  ret void
}

; Free an arena, or null, between calls. It then has one block and its spare ones.
define internal void @free_arena(ptr %block) {
  %exists = icmp ne ptr %block, null
  br i1 %exists, label %free, label %done
free:
  call void @trim_spares(ptr %block, i64 0)
  call void @free(ptr %block)
  br label %done
done:
  ret void
}
