// What the host hands to the CUDA kernels. All pointers are on the card, and launches only queue
// work on their stream. They throw DeviceError.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "engine/share.hpp"
#include "engine/validity.hpp"
#include "plan/bin_constants.hpp"
#include "plan/error_model.hpp"
#include "plan/quad.hpp"
#include "plan/weight.hpp"

namespace ringsum::cuda {

constexpr uint32_t default_block_bytes = 8192;
// One warp's pixels: a default block of the widest type.
constexpr uint32_t tile_pixels = default_block_bytes / 4;
// Kernels may read this far past the end of a chunk.
constexpr uint32_t chunk_padding = 64;

struct PlanView {
  uint32_t pixels;
  uint32_t bins;
  const uint32_t* active;  // a bit for each pixel
  const float* norm;
  const float* dark;      // or null
  const float* variance;  // or null
  const BinConstants* constants;
  const BinConstants* magnitudes;

  // For a single pass: the weights by pixel, and by tile.
  const uint32_t* pixel_first;
  const Weight* pixel_weights;
  const uint32_t* tile_first;
  const Quad* quads;
  const uint32_t* quad_bins;

  // Otherwise: by bin, as in BinWeights.
  const uint32_t* bin_first;
  const uint32_t* entry_pixel;
  const float* entry_weight;
  const float* entry_norm;
  uint32_t entries;

  bool has_pedestal;
  ErrorModel errors;
  float empty;
  int clip_iterations;  // 0 without sigma clipping
  double clip_threshold;
  bool has_percentile;
  double percentile_low;
  double percentile_high;
};

// One frame's stored bytes. Offsets count from the start of the upload that holds them.
struct FrameJob {
  uint64_t bytes;
  uint64_t block_table;  // uint32 offsets within the chunk: each block's length, then the loose end
  uint32_t blocks;
  uint32_t block_pixels;  // 0 for raw pixels
  uint32_t frame;         // in the batch
  Validity validity;
};

struct FrameTally {
  uint32_t invalid_pixels;
  uint32_t damage;  // 0, or the complement of the first damaged block's number
};

// A batch's sums, each [frame * bins + bin], zero between batches.
struct SumsView {
  double* raw;
  double* excess;  // null without Poisson errors
  BinConstants* removed;
  FrameTally* tallies;  // [frame]
};

// The frames in which a pixel is valid, added up.
struct PixelSum {
  double raw;
  double exposure;
  double frames;
};

struct RowOutput {
  float* intensity;
  float* errors;  // or null
};

// Decodes and integrates `count` jobs of one pixel size, in default blocks.
void launch_fused(const PlanView& plan, const uint8_t* upload, const FrameJob* jobs, int count,
                  int pixel_bytes, const SumsView& sums, cudaStream_t stream);

// Decodes any frame to floats, NaN where invalid. `planes` is scratch space for the frame's size.
void launch_decode(const PlanView& plan, const uint8_t* upload, const FrameJob& job,
                   uint8_t* planes, float* image, FrameTally* tally, cudaStream_t stream);

// Integrates such an image into the sums of `frame`.
void launch_integrate_image(const PlanView& plan, const float* image, uint32_t frame,
                            const SumsView& sums, cudaStream_t stream);

// Turns the sums of `frames` frames into rows, and clears them.
void launch_finish(const PlanView& plan, const SumsView& sums, const double* exposures, int frames,
                   RowOutput out, cudaStream_t stream);

void launch_add_image(const PlanView& plan, const float* image, double exposure, PixelSum* sums,
                      cudaStream_t stream);
// Turns `sums` into an image with its shares, and clears them.
void launch_finish_sum(const PlanView& plan, PixelSum* sums, double exposure, float* image,
                       Share* shares, cudaStream_t stream);

// One row from its image, bin by bin. `shares` may be null; `gathered` has room for plan.entries.
void launch_reduce_bins(const PlanView& plan, const float* image, const Share* shares,
                        double exposure, float* gathered, RowOutput out, cudaStream_t stream);

}  // namespace ringsum::cuda
