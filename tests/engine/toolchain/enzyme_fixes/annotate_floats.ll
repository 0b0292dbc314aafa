; RUN: annotate_floats
; ADDS: declare "enzyme_type"="{[-1]:Float@double}" double @probad.freeze(double)
; KEEPS: declare "enzyme_type"="{[-1]:Float@float}" float @probad.same.float(float, float)
; KEEPS: declare i1 @probad.hide(i1)
; KEEPS: declare double @fmod(double, double)

declare double @probad.freeze(double)
declare "enzyme_type"="{[-1]:Float@float}" float @probad.same.float(float, float)
declare i1 @probad.hide(i1)
declare double @fmod(double, double)
