; RUN: expand_reallocs
; ADDS: !"Float@double"
; ADDS: !"root of double"

declare ptr @realloc(ptr, i64)

define void @row(ptr %holder, i64 %i, i64 %size, double %x) {
  %outer = load ptr, ptr %holder
  %slot = getelementptr ptr, ptr %outer, i64 %i
  %old = load ptr, ptr %slot
  %new = call ptr @realloc(ptr %old, i64 %size)
  store ptr %new, ptr %slot
  %outer.again = load ptr, ptr %holder
  %slot.again = getelementptr ptr, ptr %outer.again, i64 %i
  %inner = load ptr, ptr %slot.again
  store double %x, ptr %inner
  ret void
}
