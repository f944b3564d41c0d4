// Real: float64, or the sum of two float32, which holds 48 bits in the range of a float32.
#if FLOAT64

typedef double Real;

FUNCTION Real widen(float value) { return value; }
FUNCTION float narrow(Real value) { return (float)value; }
FUNCTION Real plus(Real a, Real b) { return a + b; }
FUNCTION Real minus(Real a, Real b) { return a - b; }
FUNCTION Real times(Real a, Real b) { return a * b; }
FUNCTION Real over(Real a, Real b) { return a / b; }
FUNCTION Real root(Real value) { return sqrt(value); }
FUNCTION Real logarithm(Real value) { return log(value); }
FUNCTION Real magnitude(Real value) { return fabs(value); }
FUNCTION bool exceeds(Real a, Real b) { return a > b; }
FUNCTION bool is_zero(Real value) { return value == 0; }
FUNCTION uint64_t whole_part(Real value) { return (uint64_t)value; }

FUNCTION void accumulate(GLOBAL Real* sum, Real term) { add_float64(sum, term); }
FUNCTION Real accumulated(Real sum) { return sum; }

#else

typedef float2 Real;  // x is the value rounded, y what is left

// Knuth's sum, whose rounding error is kept: 2^24 + 1 rounds to 2^24, `of_b` is 0, and 1 is left.
FUNCTION Real exact_sum(float a, float b) {
  const float sum = a + b;
  const float of_b = sum - a;
  return (Real)(sum, isfinite(sum) ? (a - (sum - of_b)) + (b - of_b) : 0);
}

FUNCTION Real widen(float value) { return (Real)(value, 0); }
FUNCTION float narrow(Real value) { return value.x; }

FUNCTION Real plus(Real a, Real b) {
  const Real high = exact_sum(a.x, b.x);
  return exact_sum(high.x, high.y + (a.y + b.y));
}

FUNCTION Real minus(Real a, Real b) { return plus(a, -b); }

FUNCTION Real times(Real a, Real b) {
  const float high = a.x * b.x;
  const float rest = fma(a.x, b.x, -high) + (a.x * b.y + a.y * b.x);
  return exact_sum(high, isfinite(high) ? rest : 0);
}

FUNCTION Real over(Real a, Real b) {
  const float high = a.x / b.x;
  return exact_sum(high, isfinite(high) ? minus(a, times(b, widen(high))).x / b.x : 0);
}

FUNCTION Real root(Real value) {
  const Real high = widen(sqrt(value.x));
  if (high.x == 0 || !isfinite(high.x)) return high;
  return exact_sum(high.x, minus(value, times(high, high)).x / (2 * high.x));
}

FUNCTION Real logarithm(Real value) { return widen(log(value.x)); }
FUNCTION Real magnitude(Real value) { return value.x < 0 ? -value : value; }
FUNCTION bool exceeds(Real a, Real b) { return a.x > b.x || (a.x == b.x && a.y > b.y); }
FUNCTION bool is_zero(Real value) { return value.x == 0; }

FUNCTION uint64_t whole_part(Real value) {
  const float whole = floor(value.x);
  return (uint64_t)whole + (long)floor(value.x - whole + value.y);
}

// Returns what was there.
FUNCTION float add_float32(GLOBAL uint32_t* sum, float term) {
  for (uint32_t seen = *(volatile GLOBAL uint32_t*)sum;;) {
    const uint32_t found = atomic_cmpxchg(sum, seen, as_uint(as_float(seen) + term));
    if (found == seen) return as_float(seen);
    seen = found;
  }
}

// The halves are changed one after the other, as 64-bit atomics may be lacking too. So y can
// outgrow its usual bounds, until `accumulated` reads the sum.
FUNCTION void accumulate(GLOBAL Real* sum, Real term) {
  GLOBAL uint32_t* const halves = (GLOBAL uint32_t*)sum;
  const float rest = exact_sum(add_float32(halves, term.x), term.x).y + term.y;
  if (rest != 0) add_float32(halves + 1, rest);
}

FUNCTION Real accumulated(Real sum) { return exact_sum(sum.x, sum.y); }

#endif

FUNCTION Real product(float a, float b) { return times(widen(a), widen(b)); }
FUNCTION Real squared(Real value) { return times(value, value); }
FUNCTION Real larger(Real a, Real b) { return exceeds(b, a) ? b : a; }
