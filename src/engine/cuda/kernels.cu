// The CUDA dialect of the kernels: a team is a warp.
#include <cmath>
#include <cstdint>

#include "engine/gpu/entry_points.hpp"

#define GLOBAL
#define LOCAL
#define SHARED __shared__ __align__(16)
#define FUNCTION __device__ __forceinline__
#define KERNEL __global__ void __launch_bounds__(group_size)
// Several groups hide each other's waits for memory.
#define BIN_KERNEL __global__ void __launch_bounds__(group_size, 6)
// As many as local memory allows on one multiprocessor.
#define TEAM_KERNEL __global__ void __launch_bounds__(team_size, 23)
#define FLOAT64 1
#define IN_FLIGHT 4

namespace ringsum::gpu {
namespace {

constexpr unsigned whole_warp = ~0U;

FUNCTION uint32_t get_local_id(int) { return threadIdx.x; }
FUNCTION uint32_t get_local_size(int) { return blockDim.x; }
FUNCTION uint32_t get_group_id(int) { return blockIdx.x; }
FUNCTION uint32_t get_global_id(int) { return blockIdx.x * blockDim.x + threadIdx.x; }
FUNCTION float as_float(uint32_t bits) { return __uint_as_float(bits); }
FUNCTION uint32_t as_uint(float value) { return __float_as_uint(value); }
FUNCTION float quick_quotient(float a, float b) { return __fdividef(a, b); }
FUNCTION uint32_t clz(uint32_t bits) { return __clz(bits); }
FUNCTION uint64_t clz(uint64_t bits) { return __clzll(bits); }
FUNCTION uint32_t popcount(uint32_t bits) { return __popc(bits); }
FUNCTION uint32_t atomic_add(uint32_t* sum, uint32_t term) { return atomicAdd(sum, term); }
FUNCTION uint32_t atomic_or(uint32_t* word, uint32_t bits) { return atomicOr(word, bits); }
FUNCTION uint32_t atomic_max(uint32_t* most, uint32_t value) { return atomicMax(most, value); }

FUNCTION void prefetch(const void* line, int) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(line));
}

// The compiler makes two instructions of the plain expression.
FUNCTION uint32_t bitselect(uint32_t if_clear, uint32_t if_set, uint32_t mask) {
  uint32_t bits;
  asm("lop3.b32 %0, %1, %2, %3, 0xd8;" : "=r"(bits) : "r"(if_clear), "r"(if_set), "r"(mask));
  return bits;
}

FUNCTION uint2 pair(uint32_t x, uint32_t y) { return {x, y}; }
FUNCTION uint4 quartet(uint32_t x, uint32_t y, uint32_t z, uint32_t w) { return {x, y, z, w}; }
FUNCTION void add_float64(double* sum, double term) { atomicAdd(sum, term); }
FUNCTION void sync_team() { __syncwarp(); }
FUNCTION void sync_team_global() { __syncwarp(); }
FUNCTION void sync_group() { __syncthreads(); }

FUNCTION uint32_t team_vote(bool yes, uint32_t*) {
  __syncwarp();
  return __ballot_sync(whole_warp, yes);
}

FUNCTION uint32_t team_sum(uint32_t term, uint32_t*) {
  __syncwarp();
#pragma unroll
  for (int apart = 16; apart > 0; apart /= 2) term += __shfl_xor_sync(whole_warp, term, apart);
  return term;
}

#include "engine/gpu/kernels/all.cl"

}  // namespace

const void* cuda_function(EntryPoint entry) {
#define ADDRESS(name) reinterpret_cast<const void*>(name),
  static const void* const kernels[] = {RINGSUM_ENTRY_POINTS(ADDRESS)};
  return kernels[int(entry)];
}

}  // namespace ringsum::gpu
