// An LZ4 block decoder for one warp: every lane parses, and the lanes share the copying.
// It parses untrusted bytes, and rejects the same blocks as the CPU kernels.
#pragma once

#include "engine/cuda/warp.cuh"

namespace ringsum::cuda {

// Adds the extra bytes of a length, looking at 32 of them at once. Running out of input leaves `at`
// past `size`.
__device__ inline uint32_t read_length(const uint8_t* __restrict__ in, uint32_t& at,
                                       uint32_t size) {
  uint32_t length = in[at++];
  if (length != 255) return length;
  while (at < size && length < 0x7f000000) {
    const uint32_t byte = in[at + lane_index()];
    const int full = __ffs(__ballot_sync(whole_warp, byte != 255)) - 1;
    if (full >= 0) {
      at += full + 1;
      return length + 255 * full + __shfl_sync(whole_warp, byte, full);
    }
    at += 32;
    length += 32 * 255;
  }
  at = size + 1;
  return 0;
}

// Every byte comes from before the match, so the lanes need not wait for each other.
__device__ inline void copy_match(uint8_t* to, uint32_t offset, uint32_t length) {
  const uint8_t* from = to - offset;
  if (offset >= length) {
#pragma unroll 1
    for (uint32_t index = lane_index(); index < length; index += 32) to[index] = from[index];
  } else if (offset <= 32 && (offset & (offset - 1)) == 0) {
    const uint8_t byte = from[lane_index() & (offset - 1)];
#pragma unroll 2
    for (uint32_t index = lane_index(); index < length; index += 32) to[index] = byte;
  } else {
    const uint32_t step = 32 % offset;
    uint32_t source = lane_index() % offset;
#pragma unroll 1
    for (uint32_t index = lane_index(); index < length; index += 32) {
      to[index] = from[source];
      source += step;
      if (source >= offset) source -= offset;
    }
  }
}

// Expands a block to exactly `size` bytes; returns 0 if it is damaged. With a `plane_bytes` other
// than 0 it may stop early, at a plane that all later ones repeat, and returns the bytes up to that
// plane's end. The caller synchronises the warp before reading `out`.
__device__ __forceinline__ uint32_t expand_lz4(const uint8_t* __restrict__ in, uint32_t in_size,
                                               uint8_t* out, uint32_t size, uint32_t plane_bytes) {
  constexpr uint32_t last_literals = 5;
  constexpr uint32_t last_match_start = 12;
  const uint32_t lane = lane_index();
  if (in_size == 0) return 0;
  for (uint32_t at = 0, done = 0;;) {
    const uint32_t token = in[at++];
    uint32_t literals = token >> 4;
    if (literals == 15) literals += read_length(in, at, in_size);
    if (at > in_size || literals > in_size - at || literals > size - done) return 0;
    if (literals <= 32) {
      if (lane < literals) out[done + lane] = in[at + lane];
    } else {
#pragma unroll 4
      for (uint32_t index = lane; index < literals; index += 32) out[done + index] = in[at + index];
    }
    at += literals;
    done += literals;
    if (in_size - at < 2 + 1 + last_literals || size - done < last_match_start) {
      return at == in_size && done == size ? size : 0;
    }

    const uint32_t offset = in[at] | in[at + 1] << 8;
    at += 2;
    uint32_t length = (token & 15) + 4;
    if (length == 15 + 4) length += read_length(in, at, in_size);
    if (at >= in_size || offset - 1 >= done || length > size - done - last_literals) return 0;
    __syncwarp();

    // The empty high planes are most of a block, and one match. One of them is enough.
    if (done + length + last_literals == size && (offset & (offset - 1)) == 0 &&
        offset <= plane_bytes && in_size - at == 1 + last_literals &&
        in[at] == last_literals << 4) {
      const uint32_t end = ((done - offset + plane_bytes - 1) & -plane_bytes) + plane_bytes;
      const bool same = lane >= last_literals ||
                        in[at + 1 + lane] == out[done - offset + ((length + lane) & (offset - 1))];
      if (__all_sync(whole_warp, same) && end < size) {
        copy_match(out + done, offset, end - done);
        return end;
      }
    }
    copy_match(out + done, offset, length);
    done += length;
  }
}

}  // namespace ringsum::cuda
