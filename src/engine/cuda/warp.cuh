// Small things that the kernels share.
#pragma once

#include <cstdint>

#include "engine/cuda/runtime.hpp"

namespace ringsum::cuda {

constexpr unsigned whole_warp = 0xffffffff;

__device__ inline uint32_t lane_index() { return threadIdx.x % 32; }

template <class T>
__device__ T warp_sum(T value) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(whole_warp, value, distance);
  }
  return value;
}

// `bits` is the pixel as stored, in the low bits.
__device__ inline uint32_t to_pattern(uint32_t bits, PixelType type) {
  if (type == PixelType::int8) return int32_t(int8_t(bits));
  return type == PixelType::int16 ? int32_t(int16_t(bits)) : bits;
}

__device__ inline float to_value(uint32_t pattern, PixelType type) {
  if (type == PixelType::float32) return __uint_as_float(pattern);
  return type == PixelType::uint32 ? float(pattern) : float(int32_t(pattern));
}

inline unsigned blocks_for(uint64_t items, unsigned per_block) {
  return unsigned((items + per_block - 1) / per_block);
}

inline void check_launch() { check(cudaGetLastError(), "launching a kernel"); }

}  // namespace ringsum::cuda
