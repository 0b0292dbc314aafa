; RUN: cache_branch_conditions
; ADDS: %is_two = icmp eq i64 %code, 2, !enzyme_mustcache !{}
; KEEPS: %in_range = icmp slt i64 %k, 4
; KEEPS: %is_invalid = icmp slt i64 %code, 0

define void @row(ptr %codes, i64 %k) {
entry:
  %in_range = icmp slt i64 %k, 4
  br i1 %in_range, label %read, label %exit
read:
  %address = getelementptr i64, ptr %codes, i64 %k
  %code = load i64, ptr %address, align 8
  %is_invalid = icmp slt i64 %code, 0
  br i1 %is_invalid, label %raise, label %test
test:
  %is_two = icmp eq i64 %code, 2
  br i1 %is_two, label %two, label %exit
two:
  br label %exit
raise:
  unreachable
exit:
  ret void
}
