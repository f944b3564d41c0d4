// The OpenCL dialect of the kernels. A team is a work-group, and keeps in step by barriers alone.
// The host defines FLOAT64, IN_FLIGHT and NVIDIA.
#pragma OPENCL FP_CONTRACT OFF

typedef uchar uint8_t;
typedef ushort uint16_t;
typedef int int32_t;
typedef uint uint32_t;
typedef ulong uint64_t;

#define GLOBAL __global
#define LOCAL __local
#define SHARED __local __attribute__((aligned(16)))
#define FUNCTION static inline __attribute__((always_inline))
#define KERNEL __kernel void
#define BIN_KERNEL KERNEL
#define TEAM_KERNEL __kernel __attribute__((reqd_work_group_size(team_size, 1, 1))) void

FUNCTION uint2 pair(uint x, uint y) { return (uint2)(x, y); }
FUNCTION uint4 quartet(uint x, uint y, uint z, uint w) { return (uint4)(x, y, z, w); }
FUNCTION float quick_quotient(float a, float b) { return a / b; }
FUNCTION void sync_team(void) { barrier(CLK_LOCAL_MEM_FENCE); }
FUNCTION void sync_team_global(void) { barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE); }
FUNCTION void sync_group(void) { barrier(CLK_LOCAL_MEM_FENCE); }

// A barrier lies between two uses of `ballot`.
FUNCTION uint team_sum(uint term, LOCAL uint* ballot) {
  if (get_local_id(0) == 0) *ballot = 0;
  sync_team();
  if (term != 0) atomic_add(ballot, term);
  sync_team();
  return *ballot;
}

FUNCTION uint team_vote(bool yes, LOCAL uint* ballot) {
  return team_sum((uint)yes << get_local_id(0), ballot);
}

#if FLOAT64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#if NVIDIA
FUNCTION void add_float64(GLOBAL double* sum, double term) {
  asm volatile("red.global.add.f64 [%0], %1;" ::"l"(sum), "d"(term));
}
#else
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
FUNCTION void add_float64(GLOBAL double* sum, double term) {
  volatile GLOBAL ulong* const bits = (volatile GLOBAL ulong*)sum;
  for (ulong seen = *bits;;) {
    const ulong found = atom_cmpxchg(bits, seen, as_ulong(as_double(seen) + term));
    if (found == seen) return;
    seen = found;
  }
}
#endif
#endif

#include "engine/gpu/kernels/all.cl"
