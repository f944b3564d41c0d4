// From a segment of plain values to halves or floats, with invalid pixels found and cleared.
#pragma once

#include <type_traits>

#include "engine/cpu/kernel.hpp"
#include "engine/cpu/kernels/reorder.hpp"
#include "engine/cpu/kernels/screen.hpp"
#include "engine/cpu/kernels/vectors.hpp"

namespace ringsum::cpu::RINGSUM_TARGET {
namespace {

// The patterns of 64 pixels.
struct Patterns {
  static constexpr size_t count = 64 / floats_per_vector;
  Unsigned parts[count];

  template <class T>
  RINGSUM_INLINE void read(const uint8_t* values) {
#pragma GCC unroll 16
    for (size_t part = 0; part < count; ++part, values += floats_per_vector * sizeof(T)) {
      if constexpr (sizeof(T) == 4) {
        parts[part] = load<Unsigned>(values);
      } else {
        using Stored = std::conditional_t<sizeof(T) == 1, uint8_t, uint16_t>;
        // An int8 of 0xfe goes up to 0xfe000000, and down with its sign to 0xfffffffe.
        constexpr int spare = std::is_signed_v<T> ? 32 - 8 * sizeof(T) : 0;
        const auto widened = Unsigned(load_widened(reinterpret_cast<const Stored*>(values)));
        parts[part] = Unsigned(Integers(widened << spare) >> spare);
      }
    }
  }

  RINGSUM_INLINE bool any_has(uint32_t bits) const {
    Unsigned merged{};
#pragma GCC unroll 16
    for (const Unsigned part : parts) merged |= part;
    return any(Bits(merged & bits));
  }

  // Zeroes those in the interval, and returns a bit for each of them. One comparison tests both
  // ends: from 5 to 7, 6 - 5 <= 2 holds, while 8 - 5 and 4 - 5, which wraps, are larger.
  RINGSUM_INLINE uint64_t clear(Validity::Interval interval) {
    uint64_t bits = 0;
#pragma GCC unroll 16
    for (size_t part = 0; part < count; ++part) {
      const Integers within = parts[part] - interval.low <= interval.high - interval.low;
      parts[part] &= ~Unsigned(within);
      bits |= uint64_t{sign_bits(within)} << part * floats_per_vector;
    }
    return bits;
  }
};

// Calls write(first pixel, patterns) for each 64 pixels. T is an integer of the values' size.
template <class T, class Write>
RINGSUM_INLINE void screen_values_of(const uint8_t* values, Screen& screen, const Write& write) {
  const Validity& validity = *screen.validity;
  const int plain_bits = validity.plain_bits;
  constexpr uint32_t top_bit = 1U << 31;
  // With plain_bits = 12, 0xfffff000: only a pattern with one of these bits can be invalid.
  const auto doubtful = uint32_t(~uint64_t{0} << (plain_bits < 0 ? 0 : plain_bits)) | top_bit;
  screen.invalid_words = screen.overloaded_words = 0;
  for (size_t first = 0; first < segment_bytes / sizeof(T); first += 64) {
    const uint8_t* const from = values + first * sizeof(T);
    // The hardware's own prefetching stops at each page.
    for (size_t line = 0; line < sizeof(T); ++line) __builtin_prefetch(from + 4096 + 64 * line);
    Patterns patterns;
    patterns.read<T>(from);
    if (plain_bits < 0 || patterns.any_has(doubtful)) {
      // The intervals ascend, so a cleared value cannot fall into a later one.
      uint64_t invalid = 0;
      uint64_t overloaded = 0;
      for (int index = 0; index < validity.count; ++index) {
        const uint64_t found = patterns.clear(validity.invalid[index]) & screen.active[first / 64];
        invalid |= found;
        if (validity.overloads >> index & 1) overloaded |= found;
      }
      note_invalid(screen, first / 64, invalid);
      note_overloaded(screen, first / 64, overloaded);
      screen.has_top_bit |= patterns.any_has(top_bit);
    }
    write(first, patterns);
  }
}

template <class Write>
RINGSUM_INLINE void screen_values(const uint8_t* values, Screen& screen, const Write& write) {
  switch (screen.validity->type) {
    case PixelType::uint8:
      return screen_values_of<uint8_t>(values, screen, write);
    case PixelType::int8:
      return screen_values_of<int8_t>(values, screen, write);
    case PixelType::uint16:
      return screen_values_of<uint16_t>(values, screen, write);
    case PixelType::int16:
      return screen_values_of<int16_t>(values, screen, write);
    default:
      return screen_values_of<uint32_t>(values, screen, write);
  }
}

template <int half, size_t... index>
RINGSUM_INLINE Vector<uint16_t> pick_halves(Unsigned a, Unsigned b,
                                            std::index_sequence<index...> /*unused*/) {
  return __builtin_shufflevector(Vector<uint16_t>(a), Vector<uint16_t>(b), (2 * index + half)...);
}

// Writes the 16 bits from `shift` on of each pattern.
template <int shift>
RINGSUM_INLINE void store_half(const Patterns& patterns, uint16_t* out) {
#pragma GCC unroll 8
  for (size_t part = 0; part < Patterns::count; part += 2) {
    store(out + part * floats_per_vector,
          pick_halves<shift / 16>(patterns.parts[part], patterns.parts[part + 1],
                                  std::make_index_sequence<halves_per_vector>{}));
  }
}

inline void values_to_halves(const uint8_t* values, Screen& screen, Halves& out) {
  const size_t pixels = segment_bytes / bytes_of(screen.validity->type);
  out.wide = false;
  screen_values(values, screen, [&](size_t first, const Patterns& patterns) {
    store_half<0>(patterns, out.low + first);
    if (!patterns.any_has(0xffff0000)) return;
    if (!out.wide) __builtin_memset(out.high, 0, pixels * sizeof *out.high);
    out.wide = true;
    store_half<16>(patterns, out.high + first);
  });
}

inline void values_to_floats(const uint8_t* values, Screen& screen, float* out) {
  const PixelType type = screen.validity->type;
  screen_values(values, screen, [=](size_t first, const Patterns& patterns) {
#pragma GCC unroll 16
    for (size_t part = 0; part < Patterns::count; ++part) {
      const Unsigned pattern = patterns.parts[part];
      store(out + first + part * floats_per_vector,
            type == PixelType::float32  ? Floats(pattern)
            : type == PixelType::uint32 ? __builtin_convertvector(pattern, Floats)
                                        : __builtin_convertvector(Integers(pattern), Floats));
    }
  });
}

}  // namespace
}  // namespace ringsum::cpu::RINGSUM_TARGET
