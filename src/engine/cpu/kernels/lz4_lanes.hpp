// Sixteen LZ4 blocks decoded in lockstep.
//
// Within one block each match waits for the stores before it, and the long ones mispredict. Here
// each round parses a sequence of every block in one vector, and writes one stride of each, with no
// branch. Unaligned stores are slow, so a match and the literals after it share one.
// A long sequence takes several rounds. Anything unusual, such as damage, is left to Lz4Stream.
#pragma once

#include "engine/cpu/kernel.hpp"
#include "engine/cpu/kernels/lz4.hpp"
#include "engine/cpu/kernels/vectors.hpp"

namespace ringsum::cpu::RINGSUM_TARGET {
namespace {

// Prefetches what follows the blocks, a little at a time: a burst would stall for fill buffers.
class Upcoming {
 public:
  // As many bytes as the blocks have themselves. Consecutive blocks of one frame count as one.
  explicit Upcoming(const StoredBlock* blocks) {
    size_t size = 0;
    for (const auto* block = blocks; block != blocks + lanes; ++block) {
      if (block->bytes == nullptr) continue;
      size += block->size < segment_bytes ? block->size : segment_bytes;
      const uint8_t* const end = block->bytes + block->size;
      if (block + 1 != blocks + lanes && block[1].bytes == end + sizeof(uint32_t)) continue;
      for (size_t at = 0; at < size; at += piece) pieces_[count_++] = end + at;
      size = 0;
    }
  }

  RINGSUM_INLINE void fetch_some() {
    if (next_ == count_) return;
    const uint8_t* const bytes = pieces_[next_++];
    for (size_t line = 0; line < piece; line += 64) __builtin_prefetch(bytes + line, 0, 2);
  }

 private:
  static constexpr size_t piece = 256;
  const uint8_t* pieces_[lanes * segment_bytes / piece];
  size_t count_ = 0;
  size_t next_ = 0;
};

#ifdef __AVX2__

// Where each byte of a stride comes from, given the period of the match that opens it and that
// match's length: from a place in 16 bytes of the match's source, or (0x80) from the literals.
// For period 3 and length 7: 0 1 2 0 1 2 0 80 80 ... The same bytes steer the shuffle and the
// blend.
struct StrideSources {
  static constexpr int16_t plain = 16;  // the period of a match that does not overlap itself
  static constexpr int16_t period_step = (stride + 1) * stride;
  alignas(32) uint8_t bytes[(plain + 1) * period_step] = {};

  constexpr StrideSources() {
    for (size_t period = 1; period <= plain; ++period) {
      for (size_t length = 0; length <= stride; ++length) {
        for (size_t at = 0; at < stride; ++at) {
          bytes[period * period_step + length * stride + at] = at < length ? at % period : 0x80;
        }
      }
    }
  }
};
inline constexpr StrideSources stride_sources;

// Makes the compiler pass `object` through memory, which is quicker than moving single elements
// out of vectors.
RINGSUM_INLINE void keep_in_memory(void* object) { asm volatile("" : : "r"(object) : "memory"); }

// Hands out the 16-bit elements of an array in turn. Loads are what bounds the decoder, so four
// elements share one: 0x4444333322221111 yields 0x1111, is shifted by 16, yields 0x2222, and so on.
class Unpacker {
 public:
  explicit Unpacker(const void* array) : array_(static_cast<const uint8_t*>(array)) {}

  // `lane` is a multiple of 4, or one more than the last.
  RINGSUM_INLINE size_t operator()(int lane) {
    four_ = lane % 4 == 0 ? load<uint64_t>(array_ + 2 * lane) : four_ >> 16;
    asm("" : "+r"(four_));  // or the compiler goes back to single loads
    return lane % 4 == 3 ? four_ : uint16_t(four_);
  }

 private:
  const uint8_t* array_;
  uint64_t four_ = 0;
};

class Lockstep {
 public:
  Lockstep(const StoredBlock* blocks, size_t plane_bytes, SegmentScratch* out, size_t* written)
      : blocks_(blocks), plane_bytes_(plane_bytes), out_(out), written_(written) {
    for (int lane = 0; lane < lanes; ++lane) {
      const auto [bytes, size] = blocks[lane];
      source_[lane] = bytes != nullptr ? bytes : stride_sources.bytes + stride;
      const auto bounded = int16_t(size < 2 * segment_bytes ? size : 2 * segment_bytes);
      last_in_[lane] = bounded - least_after_literals;
      Lz4Stream stream = stream_of(lane);
      const bool goes_on = stream.start();
      take_over(lane, stream, goes_on);
    }
  }

  void run() {
    // A round costs as much as about this many single steps.
    constexpr int fewest_worth_a_round = 8;
    Strides strides[2];
    Strides* planned = &strides[0];
    Strides* due = &strides[1];
    due->to = due->lower_from = due->upper_from = Words{} + idle;
    due->sources = due->literals_from = Words{};
    Upcoming upcoming(blocks_);
    for (;;) {
      // Writing lags a round behind, so that it can run while fetching and parsing wait.
      keep_in_memory(strides);
      keep_in_memory(this);
      const Headers headers = fetch_headers();
      write<0, lanes / 2>(*due);
      const Progress progress = parse(headers, *planned);
      write<lanes / 2, lanes>(*due);
      upcoming.fetch_some();
      Strides* const spent = due;
      due = planned;
      planned = spent;
      if (__builtin_popcount(progress.moving | progress.stuck) < fewest_worth_a_round) break;
      for (unsigned stuck = progress.stuck; stuck != 0; stuck &= stuck - 1) {
        const int lane = __builtin_ctz(stuck) / 2;
        Lz4Stream stream = stream_of(lane);
        const bool goes_on = stream.step();
        take_over(lane, stream, goes_on);
      }
    }
    keep_in_memory(strides);
    write<0, lanes>(*due);
    for (; unfinished_ != 0; unfinished_ &= unfinished_ - 1) {
      const int lane = __builtin_ctz(unfinished_);
      written_[lane] = finish_stream(stream_of(lane));
      upcoming.fetch_some();
      upcoming.fetch_some();
    }
  }

 private:
  using Words = Vector<int16_t, 2 * lanes>;  // masks are 0 or -1
  using UnsignedWords = Vector<uint16_t, 2 * lanes>;

  static constexpr int16_t whole = stride;
  // Where a lane that does not move writes: the padding.
  static constexpr int16_t idle = segment_bytes;

  // The six bytes at `in`: the offset, then the token among any extra lengths.
  struct Headers {
    Words offset, second, third;
  };

  struct Strides {
    Words to, lower_from, upper_from;
    Words sources;        // a place in StrideSources
    Words literals_from;  // counted from a stride before the block
  };

  // Bit 2 x lane of each.
  struct Progress {
    unsigned moving, stuck;
  };

  RINGSUM_INLINE static Words least(Words a, Words b) { return a < b ? a : b; }
  RINGSUM_INLINE static Words low_byte(Words words) { return words & 255; }
  RINGSUM_INLINE static Words high_byte(Words words) { return Words(UnsignedWords(words) >> 8); }
  RINGSUM_INLINE static Words choose(Words mask, Words set, Words clear) {
    return Words(_mm256_blendv_epi8(__m256i(clear), __m256i(set), __m256i(mask)));
  }
  RINGSUM_INLINE static unsigned lane_bits(Words mask) {
    return unsigned(_mm256_movemask_epi8(__m256i(mask))) & 0x55555555;
  }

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
    if (goes_on) {
      running_[lane] = -1;
      in_[lane] = int16_t(stream.in - source_[lane]);
      done_[lane] = int16_t(stream.done);
      match_code_[lane] = int16_t(stream.match_code);
    } else {
      written_[lane] = stream.written;
      unfinished_ &= ~(1U << lane);
    }
  }

  RINGSUM_INLINE Headers fetch_headers() const {
    Unpacker lower(in_), upper(in_);
    __m256i pairs[8];
#pragma GCC unroll 8
    for (int lane = 0; lane < 8; ++lane) {
      pairs[lane] = _mm256_blend_epi32(
          _mm256_castsi128_si256(_mm_cvtsi64_si128(load<int64_t>(source_[lane] + lower(lane)))),
          _mm256_set1_epi64x(load<int64_t>(source_[lane + 8] + upper(lane + 8))), 0xf0);
    }
    const auto two = [&](int lane) { return _mm256_unpacklo_epi16(pairs[lane], pairs[lane + 1]); };
    const __m256i a = two(0), b = two(2), c = two(4), d = two(6);
    const __m256i early = _mm256_unpacklo_epi32(a, b), late = _mm256_unpacklo_epi32(c, d);
    return {Words(_mm256_unpacklo_epi64(early, late)), Words(_mm256_unpackhi_epi64(early, late)),
            Words(_mm256_unpacklo_epi64(_mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d)))};
  }

  // Plans each lane's next stride, and moves it on. A mask is -1, so subtracting it adds a byte.
  // With match code 15 and the bytes 03 00 02 21 x y at `in`:
  //   offset 3, second 0x2102, more_length 2, length 15 + 4 + 2 = 21
  //   token 0x21: 2 literals at in + 4, and the next match's code is 1
  // The stride is 21 bytes of period 3, and then x y from a load that starts 21 bytes before them.
  RINGSUM_INLINE Progress parse(const Headers& headers, Strides& strides) {
    const Words in = load<Words>(in_), done = load<Words>(done_), code = load<Words>(match_code_);
    const Words last_in = load<Words>(last_in_), running = load<Words>(running_);
    const Words offset = headers.offset;

    const Words long_match = code == 15;
    const Words more_length = low_byte(headers.second) & long_match;
    const Words from_token =
        choose(long_match, high_byte(headers.second) | headers.third << 8, headers.second);
    const Words literal_code = from_token >> 4 & 15;
    const Words long_literals = literal_code == 15;
    const Words more_literals = high_byte(from_token) & long_literals;
    const Words length = code + 4 + more_length;
    const Words literals = literal_code + more_literals;
    const Words literals_at = in + 3 - long_match - long_literals;
    const Words next_in = literals_at + literals;
    const Words next_done = done + length + literals;

    const Words unusual = (UnsignedWords(offset) - 1 >= UnsignedWords(done)) |
                          (more_length == 255) | (more_literals == 255) | (next_in > last_in) |
                          (next_done > int16_t{segment_bytes - last_match_start});
    const Words usual = running & ~unusual;

    const Words at = done + written_part_;
    const Words matched = least(length - written_part_, Words{} + whole);  // negative once past it
    const Words overlaps = matched > offset;
    const Words repeats_itself = overlaps & (offset < StrideSources::plain) & usual;
    // A plain copy is right only as far as its source is written.
    const Words reach = choose(overlaps & ~repeats_itself, offset, Words{} + whole);
    const Words goes_on = next_done > at + reach;
    const Words ends = usual & ~goes_on;
    store(in_, choose(ends, next_in, in));
    store(done_, choose(ends, next_done, done));
    store(match_code_, choose(ends, from_token & 15, code));
    store(running_, usual);
    written_part_ = (written_part_ + reach) & usual & goes_on;

    strides.to = choose(usual, at, Words{} + idle);
    strides.lower_from = (at & usual) - (offset & usual);
    strides.upper_from = strides.lower_from + (16 & ~repeats_itself);
    strides.sources = choose(repeats_itself, offset, Words{} + StrideSources::plain) *
                          StrideSources::period_step +
                      (matched > 0 ? matched : 0) * whole;
    // The limit matters only if a mapped file has changed between two rounds of one sequence.
    strides.literals_from = least(literals_at - matched, last_in) + whole;

    // A lane that is down to its closing match, and its length bytes, waits for the others.
    const Words far_from_end = last_in > in + int16_t{segment_bytes / 255};
    return {lane_bits(usual), lane_bits(running & unusual & far_from_end)};
  }

  // What is written beyond a sequence's end is overwritten before it is used.
  template <int first, int end>
  RINGSUM_INLINE void write(const Strides& strides) {
    SegmentScratch* const scratch = out_;
    Unpacker to(&strides.to), lower_from(&strides.lower_from), upper_from(&strides.upper_from);
    Unpacker sources_at(&strides.sources), literals_from(&strides.literals_from);
#pragma GCC unroll 16
    for (int lane = first; lane < end; ++lane) {
      uint8_t* const out = scratch[lane].bytes;
      const auto sources = load<__m256i>(stride_sources.bytes + sources_at(lane));
      const __m256i match = _mm256_set_m128i(load<__m128i>(out + upper_from(lane)),
                                             load<__m128i>(out + lower_from(lane)));
      const auto literals = load<__m256i>(source_[lane] + literals_from(lane) - stride);
      store(out + to(lane),
            _mm256_blendv_epi8(_mm256_shuffle_epi8(match, sources), literals, sources));
    }
  }

  Words written_part_{};  // of each lane's sequence
  // Each lane's Lz4Stream, at the start of that sequence.
  alignas(32) int16_t in_[lanes] = {}, done_[lanes] = {}, match_code_[lanes] = {};
  int16_t last_in_[lanes];  // the last place at which a match may start
  int16_t running_[lanes] = {};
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
