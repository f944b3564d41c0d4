// The fast path on the GPU. A warp takes one bitshuffle block from LZ4 to the frame's sums, in
// shared memory. Each lane handles columns: 32 pixels, which are one word of every bit plane.
#include "engine/cuda/accumulate.cuh"
#include "engine/cuda/launch.hpp"
#include "engine/cuda/lz4.cuh"

namespace ringsum::cuda {
namespace {

template <int pixel_bytes>
struct Block {
  static constexpr uint32_t bits = 8 * pixel_bytes;
  static constexpr uint32_t pixels = default_block_bytes / pixel_bytes;
  static constexpr uint32_t columns = pixels / 32;
  static constexpr uint32_t field_mask = ~0U >> (32 - bits);
  // With fewer pixels lit than this, adding them one by one beats going through all the weights.
  static constexpr uint32_t most_scattered = pixels / 16;

  // Planes from `distinct` on repeat the last one.
  __device__ uint32_t plane(uint32_t bit, uint32_t column) const {
    return words[min(bit, distinct - 1) * columns + column];
  }

  // Once transposed, a column's word i holds its pixels i, i + bits and so on. The exclusive or
  // spreads neighbouring pixels over the memory banks.
  __device__ uint32_t& transposed(uint32_t word, uint32_t column) const {
    return words[word * columns + (column ^ word)];
  }

  __device__ uint32_t stored_bits(uint32_t pixel) const {
    return transposed(pixel % bits, pixel / 32) >> (pixel % 32 / bits * bits) & field_mask;
  }

  uint32_t* words;
  uint32_t distinct;
};

// Within each field of `bits` bits, bit j of word i becomes bit i of word j.
template <uint32_t bits>
__device__ void transpose(uint32_t (&words)[bits]) {
#pragma unroll
  for (uint32_t half = bits / 2; half > 0; half /= 2) {
    const uint32_t low = ~0U / ((1U << half) + 1);  // 0x0000ffff, 0x00ff00ff ... 0x55555555
#pragma unroll
    for (uint32_t index = 0; index < bits; ++index) {
      if (index & half) continue;
      const uint32_t a = words[index];
      const uint32_t b = words[index + half];
      words[index] = (a & low) | (b << half & ~low);
      words[index + half] = (a >> half & low) | (b & ~low);
    }
  }
}

// A frame's last block has shorter planes, and the loose pixels follow it. This makes a whole block
// of them, with zeros after the frame's end.
template <int pixel_bytes>
__device__ void complete_block(uint8_t* block, uint32_t pixels, const uint8_t* loose,
                               uint32_t loose_pixels) {
  using B = Block<pixel_bytes>;
  constexpr uint32_t plane_bytes = B::pixels / 8;
  const uint32_t short_bytes = pixels / 8;
  // Bytes only move up, so going downwards overwrites nothing that is still to be read.
  for (int first = default_block_bytes - 32; first >= 0; first -= 32) {
    const uint32_t bit = first / plane_bytes;
    const uint32_t index = first % plane_bytes + lane_index();
    uint8_t byte = index < short_bytes ? block[bit * short_bytes + index] : 0;
    for (uint32_t pixel = 0; index == short_bytes && pixel < loose_pixels; ++pixel) {
      byte |= (loose[pixel * pixel_bytes + bit / 8] >> bit % 8 & 1) << pixel;
    }
    __syncwarp();
    block[first + lane_index()] = byte;
    __syncwarp();
  }
}

template <int pixel_bytes>
struct BlockIntegrator {
  using B = Block<pixel_bytes>;

  // The active pixels of a column whose stored bits from `bit` up are not all 0.
  __device__ uint32_t at_least(uint32_t bit, uint32_t column) const {
    uint32_t found = block.plane(block.distinct - 1, column);
    for (; bit < block.distinct - 1; ++bit) found |= block.words[bit * B::columns + column];
    return found & active[column];
  }

  __device__ uint32_t pattern_of(uint32_t column, uint32_t index) const {
    uint32_t stored = 0;
    for (uint32_t bit = 0; bit < block.distinct; ++bit) {
      stored |= (block.words[bit * B::columns + column] >> index & 1) << bit;
    }
    if (stored >> (block.distinct - 1)) stored |= B::field_mask << (block.distinct - 1);
    return to_pattern(stored & B::field_mask, validity.type);
  }

  __device__ void remove(uint32_t column, uint32_t index) {
    remove_pixel(plan, sums, first_pixel + column * 32 + index);
    ++invalid_pixels;
  }

  __device__ bool is_sparse() const {
    if (validity.plain_bits < 0) return false;
    uint32_t lit = 0;
    for (uint32_t column = lane_index(); column < B::columns; column += 32) {
      lit += __popc(at_least(0, column));
    }
    return warp_sum(lit) <= B::most_scattered;
  }

  __device__ void add_lit_pixels() {
    // One loop over all of a lane's columns, so that lanes wait for each other only at its end.
    uint32_t column = lane_index();
    for (uint32_t lit = at_least(0, column);; lit &= lit - 1) {
      while (lit == 0 && (column += 32) < B::columns) lit = at_least(0, column);
      if (lit == 0) return;
      const uint32_t index = __ffs(lit) - 1;
      const uint32_t pattern = pattern_of(column, index);
      if (validity.rejects(pattern)) {
        remove(column, index);
      } else {
        add_pixel(plan, sums, first_pixel + column * 32 + index, to_value(pattern, validity.type));
      }
    }
  }

  __device__ void transpose_and_check(uint32_t column) {
    const int plain_bits = validity.plain_bits;
    // A negative number has the top stored bit set, so that bit is always looked at.
    uint32_t suspects =
        plain_bits < 0 ? active[column] : at_least(min(uint32_t(plain_bits), B::bits - 1), column);
    uint32_t words[B::bits];
#pragma unroll
    for (uint32_t bit = 0; bit < B::bits; ++bit) words[bit] = block.plane(bit, column);
    transpose(words);
    __syncwarp();  // lanes write into each other's columns
#pragma unroll
    for (uint32_t word = 0; word < B::bits; ++word) block.transposed(word, column) = words[word];
    for (; suspects != 0; suspects &= suspects - 1) {
      const uint32_t index = __ffs(suspects) - 1;
      if (!validity.rejects(to_pattern(block.stored_bits(column * 32 + index), validity.type))) {
        continue;
      }
      block.transposed(index % B::bits, column) &= ~(B::field_mask << index / B::bits * B::bits);
      remove(column, index);
    }
  }

  __device__ void add_all_pixels() {
#pragma unroll 1
    for (uint32_t column = lane_index(); column < B::columns; column += 32) {
      transpose_and_check(column);
    }
    __syncwarp();
    const PixelType type = validity.type;
    for (uint32_t at = 0; at < B::pixels && first_pixel + at < plan.pixels; at += tile_pixels) {
      add_tile(plan, sums, (first_pixel + at) / tile_pixels, [&](uint32_t index) {
        return to_value(to_pattern(block.stored_bits(at + index), type), type);
      });
    }
  }

  const PlanView& plan;
  const FrameSums sums;
  const Validity& validity;
  const B block;
  const uint32_t first_pixel;
  const uint32_t* const active;
  uint32_t invalid_pixels = 0;
};

// One warp in each thread block, as blocks take very different times. Neighbouring thread blocks
// take the same pixels of different frames, and so find the weights in cache.
template <int pixel_bytes>
__global__ void __launch_bounds__(32, 24)
    decode_and_integrate(const __grid_constant__ PlanView plan, const uint8_t* __restrict__ upload,
                         const FrameJob* __restrict__ jobs, uint32_t job_count, SumsView sums) {
  using B = Block<pixel_bytes>;
  __shared__ uint32_t words[default_block_bytes / 4];
  auto* const bytes = reinterpret_cast<uint8_t*>(words);
  const FrameJob& job = jobs[blockIdx.x % job_count];
  const uint32_t index = blockIdx.x / job_count;
  const uint32_t first_pixel = index * B::pixels;
  const uint8_t* const chunk = upload + job.bytes;
  const auto* const table = reinterpret_cast<const uint32_t*>(upload + job.block_table);
  FrameTally& tally = sums.tallies[job.frame];

  const uint32_t pixels = min(B::pixels, (plan.pixels - first_pixel) / 8 * 8);
  uint32_t written = 0;
  if (pixels > 0) {
    const uint8_t* const in = chunk + table[index] + 4;
    const uint32_t in_size = table[index + 1] - table[index] - 4;
    for (uint32_t at = lane_index() * 128; at < min(in_size, default_block_bytes); at += 32 * 128) {
      asm volatile("prefetch.global.L1 [%0];" ::"l"(in + at));
    }
    written =
        expand_lz4(in, in_size, bytes, pixels * pixel_bytes, pixels == B::pixels ? pixels / 8 : 0);
    if (written == 0) {
      atomicMax(&tally.damage, ~index);
      return;
    }
  }
  __syncwarp();
  if (pixels < B::pixels) {
    complete_block<pixel_bytes>(bytes, pixels, chunk + table[job.blocks], plan.pixels % 8);
    written = default_block_bytes;
  }

  BlockIntegrator<pixel_bytes> integrator{plan,         FrameSums(plan, sums, job.frame),
                                          job.validity, {words, written / (B::pixels / 8)},
                                          first_pixel,  plan.active + first_pixel / 32};
  if (integrator.is_sparse()) {
    integrator.add_lit_pixels();
  } else {
    integrator.add_all_pixels();
  }
  const uint32_t invalid = warp_sum(integrator.invalid_pixels);
  if (lane_index() == 0 && invalid > 0) atomicAdd(&tally.invalid_pixels, invalid);
}

}  // namespace

void launch_fused(const PlanView& plan, const uint8_t* upload, const FrameJob* jobs, int count,
                  int pixel_bytes, const SumsView& sums, cudaStream_t stream) {
  const auto kernel = pixel_bytes == 4   ? decode_and_integrate<4>
                      : pixel_bytes == 2 ? decode_and_integrate<2>
                                         : decode_and_integrate<1>;
  const unsigned blocks = blocks_for(plan.pixels, default_block_bytes / pixel_bytes) * count;
  kernel<<<blocks, 32, 0, stream>>>(plan, upload, jobs, count, sums);
  check_launch();
}

}  // namespace ringsum::cuda
