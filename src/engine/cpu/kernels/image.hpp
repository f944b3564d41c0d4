// Writing the records of a few frames to their image, and gathering them again.
#pragma once

#include <utility>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "engine/cpu/bin_kernel.hpp"
#include "engine/cpu/kernels/folding.hpp"

namespace ringsum::cpu::RINGSUM_TARGET {
namespace {

// Calls action.operator()<T, words>(), where T holds a value.
template <class Action>
RINGSUM_INLINE void with_layout(RecordLayout layout, const Action& action) {
  const auto with_words = [&]<class T>(T /*unused*/) {
    if (layout.words == 1) return action.template operator()<T, 1>();
    if (layout.words == 2) return action.template operator()<T, 2>();
    return action.template operator()<T, 4>();
  };
  return layout.has_halves ? with_words(uint16_t{}) : with_words(uint32_t{});
}

inline bool holds_invalid_half(const uint16_t* halves, const uint64_t* active, size_t pixels) {
  for (size_t first = 0; first < pixels; first += 64) {
    Bits found{};
    for (size_t at = first; at < first + 64; at += width / 2) {
      found |= Bits(load<Vector<uint16_t>>(halves + at) == invalid_half);
    }
    for (uint64_t left = any(found) ? active[first / 64] : 0; left != 0; left &= left - 1) {
      if (halves[first + __builtin_ctzll(left)] == invalid_half) return true;
    }
  }
  return false;
}

// The image outgrows the cache, so its lines are not read before they are written.
RINGSUM_INLINE void store_past_cache(uint32_t* to, Vector<uint64_t, 16> piece) {
#ifdef __SSE2__
  _mm_stream_si128(reinterpret_cast<__m128i*>(to), __m128i(piece));
#else
  store(to, piece);
#endif
}

inline void finish_image() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

// Each round zips line i with line i + count / 2. With 4 lines of 4, two rounds give records:
//   abcd    aibj    aeim
//   efgh -> ckdl -> bfjn
//   ijkl    emfn    cgko
//   mnop    gohp    dhlp
template <class T, size_t count>
RINGSUM_INLINE void interleave(Bits (&lines)[count]) {
#pragma GCC unroll 3
  for (size_t done = 1; done < count; done *= 2) {
    Bits next[count];
#pragma GCC unroll 4
    for (size_t i = 0; i < count / 2; ++i) {
      zip_pair<T>(lines[i], lines[i + count / 2], next[2 * i], next[2 * i + 1]);
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < count; ++i) lines[i] = next[i];
  }
}

template <class T, size_t words>
void write_chunks_as(const void* const* sources, const uint32_t* slots, size_t chunks,
                     uint32_t* image) {
  constexpr size_t count = words * 4 / sizeof(T);
  constexpr size_t piece_pixels = 16 / sizeof(T);
  const T* from[count];
  for (size_t line = 0; line < count; ++line) from[line] = static_cast<const T*>(sources[line]);
  for (size_t first = 0; first < chunks * chunk_pixels; first += width / sizeof(T)) {
    Bits lines[count];
#pragma GCC unroll 8
    for (size_t line = 0; line < count; ++line) lines[line] = load(from[line] + first);
    interleave<T>(lines);
    [&]<size_t... group>(std::index_sequence<group...>) {
      const auto write = [&]<size_t which>() {
        const size_t pixel = first + which * piece_pixels;
        const uint32_t slot = slots[pixel / chunk_pixels];
        if (slot == no_slot) return;
        uint32_t* const to = image + (slot * chunk_pixels + pixel % chunk_pixels) * words;
#pragma GCC unroll 8
        for (size_t line = 0; line < count; ++line) {
          store_past_cache(to + 4 * line,
                           elements_from<2 * which>(lines[line], std::make_index_sequence<2>{}));
        }
      };
      (write.template operator()<group>(), ...);
    }
    (std::make_index_sequence<width / 16>{});
  }
}

inline void write_chunks(const void* const* lines, RecordLayout layout, const uint32_t* slots,
                         size_t chunks, uint32_t* image) {
  with_layout(layout, [&]<class T, size_t words>() {
    write_chunks_as<T, words>(lines, slots, chunks, image);
  });
}

template <class V, size_t... index>
RINGSUM_INLINE auto joined(V lower, V upper, std::index_sequence<index...> /*unused*/) {
  return __builtin_shufflevector(lower, upper, index...);
}

// Each 16 bytes get the records at the first 4 / words of their four positions.
template <size_t words, size_t bytes = width>
RINGSUM_INLINE Vector<uint32_t, bytes> load_records(const uint32_t* image, const uint32_t* at) {
  using Four = Vector<uint32_t, 16>;
  if constexpr (bytes > 16) {
    return joined(load_records<words, bytes / 2>(image, at),
                  load_records<words, bytes / 2>(image, at + bytes / 8),
                  std::make_index_sequence<bytes / 4>{});
  } else if constexpr (words == 4) {
    return load<Four>(image + size_t{at[0]} * 4);
  } else if constexpr (words == 2) {
    return Four(Vector<uint64_t, 16>{load<uint64_t>(image + size_t{at[0]} * 2),
                                     load<uint64_t>(image + size_t{at[1]} * 2)});
  } else {
    return Four{image[at[0]], image[at[1]], image[at[2]], image[at[3]]};
  }
}

template <bool may_be_invalid, size_t words>
RINGSUM_INLINE void store_as_floats(const Bits (&parts)[words], float* out, size_t spacing) {
#pragma GCC unroll 8
  for (size_t line = 0; line < 2 * words; ++line, out += spacing) {
    const auto pair = Unsigned(parts[line / 2]);
    const Unsigned half = line % 2 == 0 ? pair & 0xffff : pair >> 16;
    const auto value = Integers(__builtin_convertvector(Integers(half), Floats));
    store(out, may_be_invalid ? value | (half == invalid_half) : value);
  }
}

template <class T, size_t words>
uint32_t gather_as(const uint32_t* image, const uint32_t* positions, size_t count, float* out,
                   size_t spacing) {
  constexpr size_t line_count = words * 4 / sizeof(T);
  Unsigned highest{};
  for (size_t at = 0; at < count; at += floats_per_vector) {
    highest = greater(highest, load<Unsigned>(positions + at));
    Bits parts[words];
#pragma GCC unroll 4
    for (size_t part = 0; part < words; ++part) {
      parts[part] = Bits(load_records<words>(image, positions + at + part * 4 / words));
    }
    // Two rounds part 4 records of 4 words, and also 4 records of 2.
    interleave<uint32_t>(parts);
    if constexpr (words == 2) interleave<uint32_t>(parts);
    if constexpr (sizeof(T) == 4) {
#pragma GCC unroll 4
      for (size_t word = 0; word < words; ++word) store(out + word * spacing + at, parts[word]);
    } else {
      auto most = Vector<uint16_t>(parts[0]);
#pragma GCC unroll 4
      for (size_t word = 1; word < words; ++word)
        most = greater(most, Vector<uint16_t>(parts[word]));
      if (__builtin_expect(any(Bits(most == invalid_half)), 0)) {
        store_as_floats<true>(parts, out + at, spacing);
      } else {
        store_as_floats<false>(parts, out + at, spacing);
      }
    }
  }
  for (size_t line = 0; line < line_count; ++line) pad(out + line * spacing, count, Bits{});
  return fold(highest, greater);
}

inline uint32_t gather(const uint32_t* image, RecordLayout layout, const uint32_t* positions,
                       size_t count, float* out, size_t spacing) {
  uint32_t highest = 0;
  with_layout(layout, [&]<class T, size_t words>() {
    highest = gather_as<T, words>(image, positions, count, out, spacing);
  });
  return highest;
}

}  // namespace
}  // namespace ringsum::cpu::RINGSUM_TARGET
