// Sixteen LZ4 blocks decoded in lockstep.
//
// Within one block each match waits for the stores before it, and the long ones mispredict. Here
// each round parses a sequence of every block in vectors, and makes one copy for its match and one
// for its literals, with no branch. A long match takes several rounds. Whatever is unusual, damage
// included, is left to Lz4Stream.
#pragma once

#include "engine/cpu/kernel.hpp"
#include "engine/cpu/kernels/lz4.hpp"
#include "engine/cpu/kernels/vectors.hpp"

namespace ringsum::cpu::RINGSUM_TARGET {
namespace {

#ifdef __AVX2__

// For each period up to 16, how to fill a stride with it. The last row stands for a plain copy.
struct ShortRepeats {
  static constexpr int plain = 17;
  alignas(32) uint8_t source[plain + 1][stride] = {};

  constexpr ShortRepeats() {
    for (size_t period = 1; period <= plain; ++period) {
      for (size_t index = 0; index < stride; ++index) {
        source[period][index] = period == plain ? 0x80 : index % period;
      }
    }
  }
};
inline constexpr ShortRepeats short_repeats;

// Makes the compiler pass `object` through memory, which is quicker than moving single elements
// in and out of vectors.
RINGSUM_INLINE void keep_in_memory(void* object) { asm volatile("" : : "r"(object) : "memory"); }

class Lockstep {
 public:
  Lockstep(const StoredBlock* blocks, size_t plane_bytes, SegmentScratch* out, size_t* written)
      : blocks_(blocks), plane_bytes_(plane_bytes), out_(out), written_(written) {
    for (int lane = 0; lane < lanes; ++lane) {
      const auto [bytes, size] = blocks[lane];
      source_[lane] = bytes != nullptr ? bytes : out[lane].bytes;
      const auto bounded = int32_t(size < 2 * segment_bytes ? size : 2 * segment_bytes);
      last_in_[lane] = bounded > least_after_literals ? bounded - least_after_literals : 0;
      in_[lane] = done_[lane] = match_code_[lane] = header_[lane] = 0;
      Lz4Stream stream = stream_of(lane);
      const bool goes_on = stream.start();
      take_over(lane, stream, goes_on);
    }
  }

  void run() {
    // A round costs as much as about this many single steps.
    constexpr int fewest_worth_a_round = 5;
    Copies copies[2];
    Copies* planned = &copies[0];
    Copies* due = &copies[1];
    for (int lane = 0; lane < lanes; ++lane) {
      due->match_from[lane] = due->match_to[lane] = due->literals_to[lane] = idle;
      due->repeat[lane] = due->literals_from[lane] = 0;
    }
    for (;;) {
      unsigned moving = 0;
      unsigned stuck = 0;
      // The copies lag a round behind, so that they can run while parsing and fetching wait.
      for (size_t first = 0; first < lanes; first += floats_per_vector) {
        parse(first, *planned, moving, stuck);
      }
      keep_in_memory(copies);
      copy<0, lanes / 2>(*due);
      fetch_headers();
      copy<lanes / 2, lanes>(*due);
      keep_in_memory(copies);
      Copies* const spent = due;
      due = planned;
      planned = spent;
      if (__builtin_popcount(moving | stuck) < fewest_worth_a_round) break;
      for (; stuck != 0; stuck &= stuck - 1) {
        const int lane = __builtin_ctz(stuck);
        Lz4Stream stream = stream_of(lane);
        const bool goes_on = stream.step();
        take_over(lane, stream, goes_on);
      }
    }
    copy<0, lanes>(*due);
    for (; unfinished_ != 0; unfinished_ &= unfinished_ - 1) {
      const int lane = __builtin_ctz(unfinished_);
      written_[lane] = finish_stream(stream_of(lane));
    }
  }

 private:
  // Where the copies of a lane that does not move go: the padding.
  static constexpr int32_t idle = segment_bytes;

  struct alignas(64) Copies {
    int32_t match_from[lanes], match_to[lanes], repeat[lanes];
    int32_t literals_from[lanes], literals_to[lanes];
  };

  RINGSUM_INLINE Lz4Stream stream_of(int lane) const {
    return {source_[lane] + in_[lane],
            source_[lane] + blocks_[lane].size,
            out_[lane].bytes,
            segment_bytes,
            plane_bytes_,
            size_t(done_[lane]),
            size_t(match_code_[lane])};
  }

  RINGSUM_INLINE void take_over(int lane, const Lz4Stream& stream, bool goes_on) {
    copied_[lane] = 0;
    if (goes_on) {
      running_[lane] = -1;
      in_[lane] = int32_t(stream.in - source_[lane]);
      done_[lane] = int32_t(stream.done);
      match_code_[lane] = int32_t(stream.match_code);
      header_[lane] = load<int32_t>(stream.in);
    } else {
      running_[lane] = 0;
      written_[lane] = stream.written;
      unfinished_ &= ~(1U << lane);
    }
  }

  // Plans the copies of one vector of lanes, and moves them on. Masks are 0 or -1.
  RINGSUM_INLINE void parse(size_t first, Copies& copies, unsigned& moving, unsigned& stuck) {
    const auto get = [first](const int32_t* array) { return load<Integers>(array + first); };
    const auto set = [first](int32_t* array, Integers values) { store(array + first, values); };
    const Integers header = get(header_), in = get(in_), done = get(done_), copied = get(copied_);
    const Integers code = get(match_code_), last_in = get(last_in_), running = get(running_);

    const Integers extended = (code + 1) >> 4;
    const Integers offset = header & 0xffff;
    const Integers length = code + 4 + (header >> 16 & ((extended << 8) - extended));
    const Integers token = Integers(Unsigned(header) >> Unsigned(16 + (extended << 3)));
    const Integers literals = token >> 4 & 15;
    const Integers literals_at = in + 3 + extended;
    const Integers next_in = literals_at + literals;
    const Integers next_done = done + length + literals;
    // A plain copy is right only as far as its source is written.
    const Integers reach = Unsigned(offset - ShortRepeats::plain) < stride - ShortRepeats::plain
                               ? offset
                               : int32_t{stride};
    const Integers left = length - (copied + reach);
    // The next round waits for this, so it does not wait for the checks.
    set(fetch_, left > 0 ? in : next_in < last_in ? next_in : last_in);

    // Each term is negative if its condition fails.
    const Integers usual =
        running & ~((offset - 1) | (done - offset) | (int32_t{longest_plain_match} - length) |
                    (14 - literals) | (last_in - next_in) |
                    (int32_t{segment_bytes - last_match_start} - next_done)) >>
                      31;
    const Integers ends = usual & (left - 1) >> 31;

    const Integers at = idle + ((done + copied - idle) & usual);
    set(copies.match_to, at);
    set(copies.match_from, at - (offset & usual));
    set(copies.repeat, (offset < ShortRepeats::plain ? offset : ShortRepeats::plain) << 5);
    set(copies.literals_from, literals_at);
    set(copies.literals_to, at + ((length - copied) & usual));

    set(in_, in + ((next_in - in) & ends));
    set(done_, done + ((next_done - done) & ends));
    set(match_code_, code ^ ((code ^ token) & 15 & ends));
    set(copied_, (copied + reach) & usual & ~ends);
    set(running_, usual);
    moving |= sign_bits(usual) << first;
    // A lane that is down to its closing match, and its length bytes, waits for the others.
    stuck |= sign_bits(running & ~usual & (in + int32_t{segment_bytes / 255} - last_in)) << first;
  }

  RINGSUM_INLINE void fetch_headers() {
#pragma GCC unroll 16
    for (int lane = 0; lane < lanes; ++lane) {
      header_[lane] = load<int32_t>(source_[lane] + uint32_t(fetch_[lane]));
      keep_in_memory(this);
    }
  }

  // What is written beyond a lane's true end is overwritten before it is used.
  template <int first, int end>
  RINGSUM_INLINE void copy(const Copies& copies) {
    const auto* const choices = reinterpret_cast<const uint8_t*>(short_repeats.source);
    SegmentScratch* const scratch = out_;
#pragma GCC unroll 16
    for (int lane = first; lane < end; ++lane) {
      uint8_t* const out = scratch[lane].bytes;
      const uint8_t* const from = out + uint32_t(copies.match_from[lane]);
      const auto choice = load<__m256i>(choices + uint32_t(copies.repeat[lane]));
      const __m256i repeated =
          _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load<__m128i>(from)), choice);
      store(out + uint32_t(copies.match_to[lane]),
            _mm256_blendv_epi8(repeated, load<__m256i>(from), choice));
      __builtin_memcpy(out + uint32_t(copies.literals_to[lane]),
                       source_[lane] + uint32_t(copies.literals_from[lane]), 16);
    }
  }

  // Each lane's Lz4Stream, and the part of its match that is copied already.
  alignas(64) int32_t in_[lanes], done_[lanes], match_code_[lanes], copied_[lanes];
  int32_t header_[lanes];   // the four bytes at `in`: offset, extra length if any, and token
  int32_t last_in_[lanes];  // the last place at which a match may start
  int32_t running_[lanes];
  int32_t fetch_[lanes];  // where the next header is
  const uint8_t* source_[lanes];

  const StoredBlock* blocks_;
  size_t plane_bytes_;
  SegmentScratch* out_;
  size_t* written_;
  unsigned unfinished_ = (1U << lanes) - 1;
};

inline void expand_lz4_lanes(const StoredBlock* blocks, size_t plane_bytes, SegmentScratch* out,
                             size_t* written) {
  Lockstep(blocks, plane_bytes, out, written).run();
}

#else

inline void expand_lz4_lanes(const StoredBlock* blocks, size_t plane_bytes, SegmentScratch* out,
                             size_t* written) {
  for (int lane = 0; lane < lanes; ++lane) {
    const auto [bytes, size] = blocks[lane];
    written[lane] = expand_lz4(bytes, size, out[lane].bytes, segment_bytes, plane_bytes);
  }
}

#endif

}  // namespace
}  // namespace ringsum::cpu::RINGSUM_TARGET
