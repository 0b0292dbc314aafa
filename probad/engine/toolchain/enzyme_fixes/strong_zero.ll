; The arithmetic of derivatives in a strong-zero kernel. strong_zero.py explains the codes, which
; are compared by their bits: 1 is a weak zero, 2 a stationary slope, and 3 a flat slope.
; The NaN 0x7FFC… is an overflow, and 0x7FFD… an overflow that any zero cancels completely.
; strong_zero.py fills in the attributes of the guards, which it inlines unless they are many.

; Encode a partial derivative. %at is 0 at a possible pole, and 0 or infinite where it may be flat.
; Encoding an overflow again gives the second kind.
define internal double @probad.slope(double %slope, double %at, double %code) alwaysinline {
  %is_origin = fcmp oeq double %at, 0.0
  %place = call i64 @probad.magnitude(double %at)
  %is_limit = icmp eq i64 %place, u0x7FF0000000000000
  %is_special = or i1 %is_origin, %is_limit
  %zero = select i1 %is_special, double %code, double 0.0
  %infinity = select i1 %is_origin, double %slope, double 0x7FFC000000000000
  %size = call i64 @probad.magnitude(double %slope)
  %is_zero = icmp eq i64 %size, 0
  %is_infinite = icmp eq i64 %size, u0x7FF0000000000000
  %is_overflow = icmp eq i64 %size, u0x7FFC000000000000
  %other = select i1 %is_overflow, double 0x7FFD000000000000, double %slope
  %nonzero = select i1 %is_infinite, double %infinity, double %other
  %result = select i1 %is_zero, double %zero, double %nonzero
  ret double %result
}

define internal double @probad.guarded_product(double %x, double %y, i1 %is_adjoint, i1 %has_adjoints) GUARD_ATTRIBUTES {
  %x_size = call i64 @probad.magnitude(double %x)
  %y_size = call i64 @probad.magnitude(double %y)
  %is_less = icmp ult i64 %x_size, %y_size
  %small = select i1 %is_less, i64 %x_size, i64 %y_size
  %large = select i1 %is_less, i64 %y_size, i64 %x_size
  %is_finite = icmp ult i64 %large, u0x7FF0000000000000
  %is_overflow = icmp uge i64 %large, u0x7FFC000000000000

  ; Whether the code in %small acts as a strong zero, which depends on the other factor.
  %is_stationary = icmp eq i64 %small, 2
  %is_slope = icmp ne i64 %small, 1
  %is_second_kind = icmp eq i64 %large, u0x7FFD000000000000
  %with_overflow = or i1 %is_slope, %is_second_kind
  %with_finite = select i1 %is_adjoint, i1 false, i1 %is_stationary
  %with_pole = and i1 %has_adjoints, %is_stationary
  %with_other = select i1 %is_overflow, i1 %with_overflow, i1 %with_pole
  %acts_strong = select i1 %is_finite, i1 %with_finite, i1 %with_other
  %is_zero = icmp eq i64 %small, 0
  %is_strong = or i1 %is_zero, %acts_strong

  %is_defined = or i1 %is_finite, %is_overflow
  %weak = select i1 %is_defined, double 0x0000000000000001, double 0x7FF8000000000000
  %zero = select i1 %is_strong, double 0.0, double %weak
  %product = fmul double %x, %y
  %nonzero = select i1 %is_overflow, double 0x7FFC000000000000, double %product
  %has_zero = icmp ule i64 %small, 3
  %result = select i1 %has_zero, double %zero, double %nonzero
  ret double %result
}

; Correct %sum, the sum or difference of %x and %y. Adjoints that cancel give a weak zero.
define internal double @probad.guarded_sum(double %sum, double %x, double %y, i1 %is_adjoint) GUARD_ATTRIBUTES {
  %x_size = call i64 @probad.magnitude(double %x)
  %y_size = call i64 @probad.magnitude(double %y)
  %both = or i64 %x_size, %y_size
  %are_codes = icmp ule i64 %both, 3
  %is_zero = fcmp oeq double %sum, 0.0
  %cancels = and i1 %is_zero, %is_adjoint
  %vanishes = or i1 %are_codes, %cancels
  %has_term = icmp ne i64 %both, 0
  %is_weak = and i1 %vanishes, %has_term
  %result = select i1 %is_weak, double 0x0000000000000001, double %sum
  ret double %result
}

define internal double @probad.decoded(double %x) alwaysinline {
  %size = call i64 @probad.magnitude(double %x)
  %is_weak = icmp eq i64 %size, 1
  %result = select i1 %is_weak, double 0.0, double %x
  ret double %result
}

define internal i64 @probad.magnitude(double %x) alwaysinline {
  %bits = bitcast double %x to i64
  %result = and i64 %bits, u0x7FFFFFFFFFFFFFFF
  ret i64 %result
}
