; RUN: expand_conversions
; REMOVES: sitofp <4 x i64> %counts to <4 x double>
; ADDS: %doubles = fadd <4 x double> %converted.0.exact, %converted.0.low
; KEEPS: %singles = sitofp
; KEEPS: %narrow = sitofp
; KEEPS: %scalar = sitofp

define <4 x double> @row(<4 x i64> %counts, <4 x i32> %codes, i64 %count) {
  %doubles = sitofp <4 x i64> %counts to <4 x double>
  %singles = sitofp <4 x i64> %counts to <4 x float>
  %narrow = sitofp <4 x i32> %codes to <4 x double>
  %scalar = sitofp i64 %count to double
  ret <4 x double> %doubles
}
