; The runtime: a per-thread arena for temporaries and tapes, the longjmp that raises, and the
; poll that lets a long call be interrupted.
;
; An arena is a chain of blocks, each at least twice as large as the one before. A thread-local
; slot points at the newest. Nothing is freed during a call, so leaving by longjmp leaks nothing.

%block = type {
  ptr,  ; 0: the next free byte
  ptr,  ; 1: the end of the block
  ptr,  ; 2: the block before, or null
  ptr,  ; 3: the running call
  ptr,  ; 4: the pickled exception, once one is raised
  i64   ; 5: the size of the block, with this header of 48 bytes
}

%call = type {
  [64 x i64],  ; 0: the jump buffer
  i64          ; 1: the clock at the last poll, or -1
}

@slot = internal global i64 0
@limit = internal global i64 0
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

; Between calls a thread has one block at most, which `free` releases when the thread ends.
define i32 @probad_start(i64 %largest_block, ptr %should_stop, ptr %cancelled_error) {
  store ptr %should_stop, ptr @should_stop
  store ptr %cancelled_error, ptr @cancelled_error
  store i64 %largest_block, ptr @limit
  %status = call i32 @pthread_key_create(ptr @slot, ptr @free)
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
; End the call with status 2 if that raises, and with 3 if it returns True.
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
  ; A signal's handler may call a kernel too, which must get an arena of its own.
  call void @make_current(ptr null)
  %status = call i64 @ask_python()
  %nested = call ptr @probad_block()
  call void @free(ptr %nested)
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

define internal i64 @ask_python() {
entry:
  %state = call i32 @PyGILState_Ensure()
  %should_stop = load ptr, ptr @should_stop
  %answer = call ptr @PyObject_CallNoArgs(ptr %should_stop)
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
  %bottom = getelementptr %block, ptr %block, i32 1
  %end = getelementptr i8, ptr %block, i64 %size
  %with_top = insertvalue %block zeroinitializer, ptr %bottom, 0
  %with_end = insertvalue %block %with_top, ptr %end, 1
  %header = insertvalue %block %with_end, i64 %size, 5
  store %block %header, ptr %block
  call void @make_current(ptr %block)
  br label %done
done:
  ret ptr %block
}

define internal ptr @grow(ptr %old, i64 %needed) cold noinline {
  %header = load %block, ptr %old
  %old_size = extractvalue %block %header, 5
  %doubled = shl i64 %old_size, 1
  %least = add i64 %needed, 48
  %size = call i64 @llvm.umax.i64(i64 %doubled, i64 %least)
  %limit = load i64, ptr @limit
  %too_large = icmp ugt i64 %size, %limit
  br i1 %too_large, label %no_memory, label %allocate
allocate:
  %block = call ptr @new_block(i64 %size)
  %failed = icmp eq ptr %block, null
  br i1 %failed, label %no_memory, label %link
link:
  %previous_field = getelementptr %block, ptr %block, i32 0, i32 2
  store ptr %old, ptr %previous_field
  %jump = extractvalue %block %header, 3
  %jump_field = getelementptr %block, ptr %block, i32 0, i32 3
  store ptr %jump, ptr %jump_field
  ret ptr %block
no_memory:
  call void @probad_raise(ptr inttoptr (i64 1 to ptr))
  unreachable
}

; Free all blocks but the newest, which serves the next call unless it is over 256 MB.
define internal void @empty() {
entry:
  %block = call ptr @probad_block()
  %previous_field = getelementptr %block, ptr %block, i32 0, i32 2
  %first = load ptr, ptr %previous_field
  br label %next
next:
  %older = phi ptr [%first, %entry], [%oldest, %drop]
  %is_last = icmp eq ptr %older, null
  br i1 %is_last, label %newest, label %drop
drop:
  %older_field = getelementptr %block, ptr %older, i32 0, i32 2
  %oldest = load ptr, ptr %older_field
  call void @free(ptr %older)
  br label %next
newest:
  %size_field = getelementptr %block, ptr %block, i32 0, i32 5
  %size = load i64, ptr %size_field
  %is_large = icmp ugt i64 %size, 268435456
  br i1 %is_large, label %discard, label %keep
discard:
  call void @make_current(ptr null)
  call void @free(ptr %block)
  ret void
keep:
  %bottom = getelementptr %block, ptr %block, i32 1
  store ptr %bottom, ptr %block
  store ptr null, ptr %previous_field
  ret void
}
