// Adding pixels to a frame's sums: a tile at a time, or one by one where few need it.
#pragma once

#include "engine/cuda/launch.hpp"
#include "engine/cuda/warp.cuh"

namespace ringsum::cuda {

struct FrameSums {
  __device__ FrameSums(const PlanView& plan, const SumsView& sums, uint32_t frame)
      : raw(sums.raw + size_t{frame} * plan.bins),
        excess(sums.excess ? sums.excess + size_t{frame} * plan.bins : nullptr),
        removed(sums.removed + size_t{frame} * plan.bins) {}

  double* raw;
  double* excess;
  BinConstants* removed;
};

__device__ inline void add_pixel(const PlanView& plan, const FrameSums& sums, uint32_t pixel,
                                 float value) {
  const uint32_t end = plan.pixel_first[pixel + 1];
  for (uint32_t index = plan.pixel_first[pixel]; index < end; ++index) {
    const Weight weight = plan.pixel_weights[index];
    const double share = weight.value;
    atomicAdd(&sums.raw[weight.bin], share * value);
    if (sums.excess && value > 1) atomicAdd(&sums.excess[weight.bin], share * share * (value - 1));
  }
}

__device__ inline void remove_pixel(const PlanView& plan, const FrameSums& sums, uint32_t pixel) {
  const PixelConstants known{plan.norm[pixel], plan.dark ? plan.dark[pixel] : 0,
                             plan.variance ? plan.variance[pixel] : 1};
  const uint32_t end = plan.pixel_first[pixel + 1];
  for (uint32_t index = plan.pixel_first[pixel]; index < end; ++index) {
    const Weight weight = plan.pixel_weights[index];
    const BinConstants term = known.times(weight.value);
    BinConstants& removed = sums.removed[weight.bin];
    atomicAdd(&removed.norm, term.norm);
    atomicAdd(&removed.weights, term.weights);
    if (plan.dark) atomicAdd(&removed.dark, term.dark);
    if (plan.errors != ErrorModel::none) atomicAdd(&removed.variance, term.variance);
  }
}

// Adds up the values of lanes that hold one bin, which are neighbours, into the last of them.
// `place` is how many such lanes come before this one.
template <class T>
__device__ T sum_along_bin(T value, uint32_t place) {
#pragma unroll
  for (uint32_t distance = 1; distance < 32; distance *= 2) {
    const T earlier = __shfl_up_sync(whole_warp, value, distance);
    if (distance <= place) value += earlier;
  }
  return value;
}

// At most 128 terms meet as `Partial`, in a tree; from there on sums are float64.
template <class Partial, class ValueAt>
__device__ void add_tile_as(const PlanView& plan, const FrameSums& sums, uint32_t tile,
                            const ValueAt& value_at) {
  const uint32_t lane = lane_index();
  const uint32_t end = plan.tile_first[tile + 1];
  for (uint32_t first = plan.tile_first[tile]; first < end; first += 32) {
    uint32_t bin = ~0U;
    Partial raw = 0;
    float excess = 0;
    if (first + lane < end) {
      const Quad quad = plan.quads[first + lane];
      bin = plan.quad_bins[first + lane];
#pragma unroll
      for (int place = 0; place < 4; ++place) {
        const float weight = quad.weight[place];
        const float value = value_at(quad.offset[place] / 4U);
        raw = fma(Partial(weight), Partial(value), raw);
        excess = fmaf(weight * weight, fmaxf(value - 1, 0), excess);
      }
    }
    const uint32_t starts =
        __ballot_sync(whole_warp, __shfl_up_sync(whole_warp, bin, 1) != bin) | 1;
    const uint32_t place = __clz(starts << (31 - lane));
    const bool last = lane == 31 || (starts >> (lane + 1) & 1);
    raw = sum_along_bin(raw, place);
    if (last && raw != 0) atomicAdd(&sums.raw[bin], double(raw));
    if (sums.excess) {
      excess = sum_along_bin(excess, place);
      if (last && excess != 0) atomicAdd(&sums.excess[bin], double(excess));
    }
  }
}

// The whole warp adds one tile. value_at(index) is the tile's pixel, 0 if invalid.
template <class ValueAt>
__device__ void add_tile(const PlanView& plan, const FrameSums& sums, uint32_t tile,
                         const ValueAt& value_at) {
  if (plan.has_pedestal) {
    add_tile_as<double>(plan, sums, tile, value_at);
  } else {
    add_tile_as<float>(plan, sums, tile, value_at);
  }
}

}  // namespace ringsum::cuda
