; RUN: replace_libc
; ADDS: %array = call ptr @probad_malloc(i64 8)
; ADDS: %larger = call double @llvm.maxnum.f64(double %x, double 1.0)
; ADDS: %whole = call float @llvm.floor.f32(float %z)
; ADDS: %rest = call double @probad_fmod(double %x, double 2.0)
; REMOVES: @fmax(
; KEEPS: %other = call double @fmaximum(double %x, double 1.0)

declare ptr @malloc(i64)
declare double @fmax(double, double)
declare double @fmaximum(double, double)
declare float @floorf(float)
define void @row(double %x, float %z) {
  %array = call ptr @malloc(i64 8)
  %larger = call double @fmax(double %x, double 1.0)
  %other = call double @fmaximum(double %x, double 1.0)
  %whole = call float @floorf(float %z)
  %rest = frem afn double %x, 2.0
  ret void
}
