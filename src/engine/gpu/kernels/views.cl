// Every kernel's arguments, and the arrays in them as pointers.

#define ARGUMENTS                                                                                \
  GLOBAL const uint8_t *plan_memory, GLOBAL const uint8_t *upload, GLOBAL uint8_t *index_memory, \
      GLOBAL uint8_t *work_memory, GLOBAL float *image, const Launch launch

#define PLAN_ARRAY(type, name) ((GLOBAL const type*)(plan_memory + launch.plan.name))
#define WORK_ARRAY(type, name) ((GLOBAL type*)(work_memory + launch.work.name))
#define JOBS ((GLOBAL const FrameJob*)index_memory)
#define BLOCK_TABLES ((GLOBAL const uint32_t*)(index_memory + launch.block_tables))
#define SEQUENCES ((GLOBAL uint2*)(index_memory + launch.sequences))

// For a function that needs the arguments too.
#define PASSED plan_memory, upload, index_memory, work_memory, image, launch

FUNCTION uint32_t local_index() { return get_local_id(0); }
FUNCTION uint32_t thread_index() { return get_global_id(0); }

FUNCTION size_t first_sum_of(ARGUMENTS, GLOBAL const FrameJob* job) {
  return (size_t)(job->frame - launch.first_frame) * launch.plan.bins;
}

// Negating flips every bit above the lowest set one: 01100 & 10100 = 00100, which is bit 2.
FUNCTION uint32_t lowest_bit(uint32_t bits) { return 31 - clz(bits & -bits); }

// `field` has the pixel as stored in its low bits, and Validity says what a pattern is. Of 8 bits,
// 0x12fe goes up to 0xfe000000, and down to 0xfffffffe if it is signed or 0x000000fe if not.
FUNCTION uint32_t to_pattern(uint32_t field, uint32_t bits, bool is_signed) {
  field <<= 32 - bits;
  return is_signed ? (uint32_t)((int32_t)field >> (32 - bits)) : field >> (32 - bits);
}

FUNCTION float to_value(uint32_t pattern, bool is_signed, bool is_float) {
  if (is_float) return as_float(pattern);
  return is_signed ? (float)(int32_t)pattern : (float)pattern;
}

FUNCTION Real at_least_one_count(Real variance, Real weight_squares, Real pixels) {
  return larger(variance, over(weight_squares, pixels));
}

// As divide_sums does on the CPU.
FUNCTION void store_result(ARGUMENTS, size_t at, Real signal, Real variance, Real norm,
                           Real exposure) {
  float intensity = launch.reduction.empty;
  float error = launch.reduction.empty;
  if (!is_zero(norm)) {
    const Real scale = over(widen(1), times(norm, exposure));
    intensity = narrow(times(signal, scale));
    if (launch.reduction.has_errors) {
      error = narrow(times(root(larger(variance, widen(0))), magnitude(scale)));
    }
  }
  WORK_ARRAY(float, intensity)[at] = intensity;
  if (launch.work.errors) WORK_ARRAY(float, errors)[at] = error;
}

// For a caller that wants the sums themselves. `moments` are as in Moments.
FUNCTION void store_moments(ARGUMENTS, size_t at, const Real* moments, Real variance) {
  GLOBAL Real* const out = WORK_ARRAY(Real, moments) + at * (moments_count + 1);
#pragma unroll
  for (int k = 0; k < moments_count; ++k) out[k] = moments[k];
  out[moments_count] = variance;
}
