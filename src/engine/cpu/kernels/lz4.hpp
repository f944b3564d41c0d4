// An LZ4 block decoder for bit planes, whose matches are short at short offsets or very long.
// It parses untrusted bytes, and rejects all that liblz4 rejects.
#pragma once

#include "engine/cpu/kernel.hpp"
#include "engine/cpu/kernels/vectors.hpp"

namespace ringsum::cpu::RINGSUM_TARGET {
namespace {

// Most matches fit in this, and wider stores would only cross more cache lines.
inline constexpr size_t stride = 32;
using Piece = Vector<uint8_t, (width < stride ? width : stride)>;

// memcpy would move 16 bytes at a time.
RINGSUM_INLINE void copy_stride(uint8_t* to, const uint8_t* from) {
  for (size_t at = 0; at < stride; at += sizeof(Piece)) store(to + at, load<Piece>(from + at));
}

// How to repeat the first `period` bytes of a stride to fill it. For period 3, from_lower is
// 0 1 2 0 1 2 ..., and the step 30. A shuffle gives 0 for 0x80, so the two halves can be or-ed.
struct Repeats {
  alignas(32) uint8_t from_lower[stride + 1][stride] = {};  // 0x80 where the byte is not in the 16
  alignas(32) uint8_t from_upper[stride + 1][stride] = {};
  uint8_t step[stride + 1] = {};  // the most whole periods in a stride, in bytes

  constexpr Repeats() {
    for (size_t period = 1; period <= stride; ++period) {
      step[period] = stride / period * period;
      for (size_t index = 0; index < stride; ++index) {
        const size_t source = index % period;
        from_lower[period][index] = source < 16 ? source : 0x80;
        from_upper[period][index] = source < 16 ? 0x80 : source - 16;
      }
    }
  }
};
inline constexpr Repeats repeats;

// Writes the first stride of a match at `to`; `period` is its offset, or a stride if that is less.
RINGSUM_INLINE void start_match(uint8_t* to, const uint8_t* from, size_t period) {
#ifdef __AVX2__
  const auto pick = [](const uint8_t* bytes, const uint8_t* choice) {
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load<__m128i>(bytes)),
                               load<__m256i>(choice));
  };
  store(to, pick(from, repeats.from_lower[period]) | pick(from + 16, repeats.from_upper[period]));
#else
  if (period == stride) {
    __builtin_memcpy(to, from, stride);
  } else if (period <= 2) {
    const uint8_t pair[2] = {from[0], from[period - 1]};
    const Vector<uint16_t, 16> filled = Vector<uint16_t, 16>{} + load<uint16_t>(pair);
    store(to, filled);
    store(to + 16, filled);
  } else {
    // Each copy doubles the part that is right, and the next overwrites the rest. With period 3:
    // abc|??? -> abc|abc??? -> abc|abcabcabc???
    for (size_t done = 0; done < stride; done += done + period) {
      __builtin_memmove(to + done, from, stride);
    }
  }
#endif
}

// The rest of a match that is longer than a stride.
RINGSUM_INLINE void finish_match(uint8_t* to, size_t offset, size_t length) {
  if (offset <= stride) {
    uint8_t pattern[stride];
    copy_stride(pattern, to);
    const size_t step = repeats.step[offset];
    for (size_t done = step; done < length; done += 3 * step) {
      for (size_t copy = 0; copy < 3; ++copy) copy_stride(to + done + copy * step, pattern);
    }
    return;
  }
  for (uint8_t* at = to + stride; at < to + length; at += 2 * stride) {
    copy_stride(at, at - offset);
    copy_stride(at + stride, at + stride - offset);
  }
}

// Adds the extra bytes of a length. Running out of input leaves `in` past `end`.
RINGSUM_INLINE size_t read_length(const uint8_t*& in, const uint8_t* end) {
  size_t length = 0;
  // Long runs take dozens of bytes of 255.
  while (in < end && load<uint64_t>(in) == ~uint64_t{0}) {
    in += 8;
    length += 8 * 255;
  }
  // The bytes ff ff 07 are 00 00 f8 inverted: 19 trailing zeros, so 2 full bytes, and 510 + 7.
  const uint64_t bytes = load<uint64_t>(in);
  const size_t full = __builtin_ctzll(~bytes | uint64_t{1} << 63) / 8;
  in += full + 1;
  return length + 255 * full + in[-1];
}

// The format ends every block with literals, and keeps matches this far from its end.
inline constexpr size_t last_literals = 5;
inline constexpr size_t last_match_start = 12;
// A match needs its offset, and a token and the last literals after it.
inline constexpr ptrdiff_t least_after_literals = 2 + 1 + last_literals;
// With one extra length byte.
inline constexpr size_t longest_plain_match = 15 + 4 + 254;

// Whether the block's closing literals, at `in`, carry on the match that ends before them.
inline bool ends_with_same_pattern(const uint8_t* in, const uint8_t* in_end, const uint8_t* match,
                                   size_t offset, size_t length) {
  if (in_end - in != 1 + last_literals || in[0] != last_literals << 4) return false;
  for (size_t index = 0; index < last_literals; ++index) {
    if (in[1 + index] != (match - offset)[(length + index) & (offset - 1)]) return false;
  }
  return true;
}

// One block on its way. Between two steps `in` points at a match's offset.
struct Lz4Stream {
  const uint8_t* in;
  const uint8_t* in_end;
  uint8_t* out;
  size_t size;
  size_t plane_bytes;
  size_t done = 0;
  size_t match_code = 0;  // the token's lower four bits
  size_t written = 0;     // stays 0 if the block is damaged

  // All three return whether there is more to do.
  RINGSUM_INLINE bool start() { return in != in_end && copy_literals(); }
  RINGSUM_INLINE bool step() { return copy_match() && copy_literals(); }

  RINGSUM_INLINE bool copy_literals() {
    const size_t token = *in++;
    match_code = token & 15;
    size_t literals = token >> 4;
    if (__builtin_expect(literals < 15, 1)) {
      __builtin_memcpy(out + done, in, 16);
    } else {
      literals += read_length(in, in_end);
      if (ptrdiff_t(literals) > in_end - in || literals > size - done) return false;
      for (size_t index = 0; index < literals; index += 128) {
        for (size_t at = index; at < index + 128; at += width)
          store(out + done + at, load(in + at));
      }
    }
    in += literals;
    done += literals;
    if (in_end - in >= least_after_literals && done + last_match_start <= size) return true;
    if (in == in_end && done == size) written = size;
    return false;
  }

  RINGSUM_INLINE bool copy_match() {
    const size_t offset = load<uint16_t>(in);
    in += 2;
    if (offset - 1 >= done) return false;
    uint8_t* const to = out + done;
    start_match(to, to - offset, offset < stride ? offset : stride);

    // One extra length byte is common and unpredictable, so it is read without a branch: -1 keeps
    // all of its bits, and -0 none.
    const size_t extended = match_code == 15;
    size_t length = match_code + 4 + (*in & -extended);
    in += extended;
    if (length > stride) {
      if (length > longest_plain_match) {
        length += read_length(in, in_end);
        if (in >= in_end) return false;
      }
      if (done + length + last_literals > size) return false;
      // The empty high planes are most of a block, and one match. One of them is enough.
      if (done + length + last_literals == size && (offset & (offset - 1)) == 0 &&
          offset <= plane_bytes && ends_with_same_pattern(in, in_end, to, offset, length)) {
        // With planes of 256 bytes, a match at 600 of offset 1 repeats what starts at 599. The
        // first plane that holds nothing else starts at 768, and ends at 1024.
        const size_t end = ((done - offset + plane_bytes - 1) & -plane_bytes) + plane_bytes;
        if (end < size) {
          finish_match(to, offset, end - done);
          written = end;
          return false;
        }
      }
      finish_match(to, offset, length);
    } else if (done + length + last_literals > size) {
      return false;
    }
    done += length;
    return true;
  }
};

inline size_t finish_stream(const Lz4Stream& started) {
  Lz4Stream stream = started;  // a copy can stay in registers
  while (stream.step()) {
  }
  return stream.written;
}

inline size_t expand_lz4(const uint8_t* in, size_t in_size, uint8_t* out, size_t size,
                         size_t plane_bytes) {
  Lz4Stream stream{in, in + in_size, out, size, plane_bytes};
  return stream.start() ? finish_stream(stream) : stream.written;
}

}  // namespace
}  // namespace ringsum::cpu::RINGSUM_TARGET
