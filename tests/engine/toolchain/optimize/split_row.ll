; RUN: split_row("row", ["own", "shared", "terms", "sums"], host())
; ORDER: @row.head( < store double %effect, ptr %slot.0.local < @row.middle(
; ORDER: @row.middle( < %effect = bitcast double %slot.0.wide to double < @row.tail(
; ORDER: @row.middle( < store double %rate, ptr %terms < @row.tail(
; ORDER: @row.tail( < %rate = bitcast double %slot.1.wide to double < store double %new, ptr %sum
; NEVER: %slot.2
; KEEPS: define void @row(i64 %group, ptr %effects, ptr %terms, ptr %sums) {

declare double @probad.value.exp(double) nounwind willreturn memory(none)
define void @row(i64 %group, ptr %effects, ptr %terms, ptr %sums) {
entry:
  %address = getelementptr double, ptr %effects, i64 %group
  %effect = load double, ptr %address, align 8
  %rate = call double @probad.value.exp(double %effect)
  store double %rate, ptr %terms, align 8
  %sum = getelementptr double, ptr %sums, i64 %group
  %old = load double, ptr %sum, align 8
  %new = fadd double %old, %rate
  store double %new, ptr %sum, align 8
  ret void
}
