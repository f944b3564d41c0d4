// Kernels that go through a whole image in the card's memory: for raw frames, unusual block sizes,
// sums of frames, and statistics that need the pixels more than once.
#include <cmath>

#include "engine/bin_result.hpp"
#include "engine/cuda/accumulate.cuh"
#include "engine/cuda/launch.hpp"
#include "engine/cuda/lz4.cuh"

namespace ringsum::cuda {
namespace {

constexpr unsigned threads = 256;
constexpr unsigned warps = threads / 32;

__device__ uint32_t thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ bool is_active(const PlanView& plan, uint32_t pixel) {
  return pixel < plan.pixels && (plan.active[pixel / 32] >> pixel % 32 & 1);
}

__device__ const uint32_t* block_table(const uint8_t* upload, const FrameJob& job) {
  return reinterpret_cast<const uint32_t*>(upload + job.block_table);
}

// One warp for each block. A block of the default size or less is expanded in shared memory, where
// matches are far quicker.
__global__ void expand_blocks(uint32_t pixels, const uint8_t* __restrict__ upload,
                              const __grid_constant__ FrameJob job, uint32_t pixel_bytes,
                              uint8_t* planes, FrameTally* tally) {
  __shared__ uint64_t staged[default_block_bytes / 8];
  const uint32_t index = blockIdx.x;
  const uint32_t* const table = block_table(upload, job);
  const uint8_t* const in = upload + job.bytes + table[index] + 4;
  const uint32_t in_size = table[index + 1] - table[index] - 4;
  const uint32_t first = index * job.block_pixels;
  const uint32_t size = min(job.block_pixels, (pixels - first) / 8 * 8) * pixel_bytes;
  uint8_t* const out = planes + size_t{first} * pixel_bytes;
  bool whole = false;
  if (size <= default_block_bytes) {
    whole = expand_lz4(in, in_size, reinterpret_cast<uint8_t*>(staged), size, 0);
    __syncwarp();
    for (uint32_t word = lane_index(); whole && word < size / 8; word += 32) {
      reinterpret_cast<uint64_t*>(out)[word] = staged[word];
    }
  } else {
    whole = expand_lz4(in, in_size, out, size, 0);
  }
  if (!whole) atomicMax(&tally->damage, ~index);
}

// Bit j of byte i becomes bit i of byte j.
__device__ uint64_t transpose_bytes(uint64_t bits) {
  uint64_t moved = (bits ^ bits >> 7) & 0x00aa00aa00aa00aa;
  bits ^= moved | moved << 7;
  moved = (bits ^ bits >> 14) & 0x0000cccc0000cccc;
  bits ^= moved | moved << 14;
  moved = (bits ^ bits >> 28) & 0x00000000f0f0f0f0;
  return bits ^ (moved | moved << 28);
}

// One thread for each 8 pixels, which are one byte of every plane.
__global__ void write_image(const __grid_constant__ PlanView plan,
                            const uint8_t* __restrict__ upload,
                            const __grid_constant__ FrameJob job, uint32_t pixel_bytes,
                            const uint8_t* __restrict__ planes, float* image, FrameTally* tally) {
  const uint32_t first = thread_index() * 8;
  if (first >= plan.pixels) return;
  const uint32_t count = min(8U, plan.pixels - first);
  uint32_t stored[8] = {};
  if (job.block_pixels > 0 && count == 8) {
    const uint32_t block_first = first - first % job.block_pixels;
    const uint32_t plane_bytes = min(job.block_pixels, plan.pixels - block_first) / 8;
    const uint8_t* plane = planes + size_t{block_first} * pixel_bytes + (first - block_first) / 8;
    for (uint32_t byte = 0; byte < pixel_bytes; ++byte) {
      uint64_t square = 0;
#pragma unroll
      for (int bit = 0; bit < 8; ++bit, plane += plane_bytes) square |= uint64_t{*plane} << 8 * bit;
      square = transpose_bytes(square);
#pragma unroll
      for (int k = 0; k < 8; ++k) stored[k] |= uint32_t(square >> 8 * k & 255) << 8 * byte;
    }
  } else {
    const uint8_t* const values =
        upload + job.bytes +
        (job.block_pixels > 0 ? block_table(upload, job)[job.blocks] : size_t{first} * pixel_bytes);
    for (uint32_t byte = 0; byte < pixel_bytes; ++byte) {
#pragma unroll
      for (uint32_t k = 0; k < 8; ++k) {
        if (k < count) stored[k] |= uint32_t{values[k * pixel_bytes + byte]} << 8 * byte;
      }
    }
  }

  uint32_t invalid = 0;
  float out[8];
#pragma unroll
  for (uint32_t k = 0; k < 8; ++k) {
    const uint32_t pattern = to_pattern(stored[k], job.validity.type);
    const bool rejected = job.validity.rejects(pattern);
    out[k] = rejected ? NAN : to_value(pattern, job.validity.type);
    invalid += rejected && is_active(plan, first + k);
  }
  auto* const quads = reinterpret_cast<float4*>(image + first);
  quads[0] = {out[0], out[1], out[2], out[3]};
  quads[1] = {out[4], out[5], out[6], out[7]};
  if (invalid > 0) atomicAdd(&tally->invalid_pixels, invalid);
}

__global__ void integrate_image(const __grid_constant__ PlanView plan,
                                const float* __restrict__ image, uint32_t frame, SumsView view) {
  const uint32_t tile = thread_index() / 32;
  const uint32_t first = tile * tile_pixels;
  if (first >= plan.pixels) return;
  const FrameSums sums(plan, view, frame);
  for (uint32_t pixel = first + lane_index(); pixel < first + tile_pixels; pixel += 32) {
    if (is_active(plan, pixel) && isnan(image[pixel])) remove_pixel(plan, sums, pixel);
  }
  add_tile(plan, sums, tile, [&](uint32_t index) {
    const float value = image[first + index];
    return isnan(value) ? 0 : value;
  });
}

__global__ void finish_rows(const __grid_constant__ PlanView plan, SumsView sums,
                            const double* __restrict__ exposures, RowOutput out) {
  const uint32_t bin = thread_index();
  if (bin >= plan.bins) return;
  const size_t at = size_t{blockIdx.y} * plan.bins + bin;
  const BinConstants removed = sums.removed[at];
  const BinResult result =
      finish_single_pass(sums.raw[at], sums.excess ? sums.excess[at] : 0,
                         plan.constants[bin] - removed, exposures[blockIdx.y], plan.empty);
  out.intensity[at] = result.intensity;
  if (out.errors) out.errors[at] = result.error;
  sums.raw[at] = 0;
  if (sums.excess) sums.excess[at] = 0;
  if (removed.weights != 0) sums.removed[at] = {};
}

__global__ void add_image(uint32_t pixels, const float* __restrict__ image, double exposure,
                          PixelSum* sums) {
  const uint32_t pixel = thread_index();
  if (pixel >= pixels || isnan(image[pixel])) return;
  const PixelSum sum = sums[pixel];
  sums[pixel] = {sum.raw + image[pixel], sum.exposure + exposure, sum.frames + 1};
}

__global__ void finish_sum(uint32_t pixels, PixelSum* sums, double exposure, float* image,
                           Share* shares) {
  const uint32_t pixel = thread_index();
  if (pixel >= pixels) return;
  const PixelSum sum = sums[pixel];
  image[pixel] = sum.frames > 0 ? float(sum.raw) : NAN;
  shares[pixel] = {float(sum.frames), float(sum.exposure / exposure)};
  sums[pixel] = {};
}

}  // namespace

void launch_decode(const PlanView& plan, const uint8_t* upload, const FrameJob& job,
                   uint8_t* planes, float* image, FrameTally* tally, cudaStream_t stream) {
  const uint32_t bytes = pixel_bytes(job.validity.type);
  if (job.blocks > 0) {
    expand_blocks<<<job.blocks, 32, 0, stream>>>(plan.pixels, upload, job, bytes, planes, tally);
  }
  write_image<<<blocks_for(plan.pixels, 8 * threads), threads, 0, stream>>>(
      plan, upload, job, bytes, planes, image, tally);
  check_launch();
}

void launch_integrate_image(const PlanView& plan, const float* image, uint32_t frame,
                            const SumsView& sums, cudaStream_t stream) {
  integrate_image<<<blocks_for(plan.pixels, warps * tile_pixels), threads, 0, stream>>>(
      plan, image, frame, sums);
  check_launch();
}

void launch_finish(const PlanView& plan, const SumsView& sums, const double* exposures, int frames,
                   RowOutput out, cudaStream_t stream) {
  const dim3 grid(blocks_for(plan.bins, threads), frames);
  finish_rows<<<grid, threads, 0, stream>>>(plan, sums, exposures, out);
  check_launch();
}

void launch_add_image(const PlanView& plan, const float* image, double exposure, PixelSum* sums,
                      cudaStream_t stream) {
  add_image<<<blocks_for(plan.pixels, threads), threads, 0, stream>>>(plan.pixels, image, exposure,
                                                                      sums);
  check_launch();
}

void launch_finish_sum(const PlanView& plan, PixelSum* sums, double exposure, float* image,
                       Share* shares, cudaStream_t stream) {
  finish_sum<<<blocks_for(plan.pixels, threads), threads, 0, stream>>>(plan.pixels, sums, exposure,
                                                                       image, shares);
  check_launch();
}

}  // namespace ringsum::cuda
