; RUN: check_trip_counts
; ADDS: %trips.0.start = phi i64 [ 0, %entry ], [ %trips.0.start, %latch ]
; ADDS: %trips.0.distance = sub i64 %n, %trips.0.first
; ADDS: %trips.1.test = icmp sgt i64 %trips.1.first, 1
; ADDS: %trips.1.distance = sub i64 %trips.1.first, 1
; ADDS: %trips.1 = fmul afn double %trips.1.own, %trips.0
; ORDER: outer: < check_trip_count(double %trips.0) < inner: < check_trip_count(double %trips.1)
; NEVER: %trips.2

declare ptr @malloc(i64)
define void @row(i64 %n, i64 %m, i64 %size, i1 %breaks) {
entry:
  %x_malloccache = call ptr @malloc(i64 %size)
  br label %outer
outer:
  %i = phi i64 [ 0, %entry ], [ %i.next, %latch ]
  br label %inner
inner:
  %j = phi i64 [ %m, %outer ], [ %j.next, %inner ]
  store double 1.0, ptr %x_malloccache, !probad.tape !{}
  %j.next = add i64 %j, -1
  %goes_on = icmp sgt i64 %j, 1
  br i1 %goes_on, label %inner, label %latch
latch:
  %i.next = add i64 %i, 1
  %is_last = icmp eq i64 %i.next, %n
  br i1 %is_last, label %search, label %outer
search:
  %k = phi i64 [ 0, %latch ], [ %k.next, %again ]
  store double 1.0, ptr %x_malloccache, !probad.tape !{}
  br i1 %breaks, label %done, label %again
again:
  %k.next = add i64 %k, 1
  %gives_up = icmp eq i64 %k.next, %n
  br i1 %gives_up, label %done, label %search
done:
  ret void
}
