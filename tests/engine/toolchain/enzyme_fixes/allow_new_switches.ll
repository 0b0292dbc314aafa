; RUN: allow_new_switches
; ADDS: attributes #0 = { nounwind willreturn }
; KEEPS: c" optforfuzzing"

@message = constant [14 x i8] c" optforfuzzing"
define void @row() #0 {
  ret void
}
attributes #0 = { nounwind optforfuzzing willreturn }
