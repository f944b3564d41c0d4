// The values s / n of one bin's pixels, and finding those that lie in a band.
#pragma once

#include "engine/cpu/bin_kernel.hpp"
#include "engine/cpu/kernels/bin_sums.hpp"
#include "engine/cpu/kernels/folding.hpp"

namespace ringsum::cpu::RINGSUM_TARGET {
namespace {

// Adding 2^52 leaves the nearest whole number in the last bits.
inline void make_masses(const BinPixels& given, double scale, uint64_t* masses, BlockTerms& terms) {
  const BinPixels block = given;
  const auto shift = filled<Doubles>(0x1p52);
  Bits sum{};
  const auto make = [&](auto norm_at) {
    for (size_t first = 0; first < padded(block.count); first += floats_per_vector) {
      store(terms.inverse_norm + first, 1 / load<Floats>(block.norm + first));
#pragma GCC unroll 2
      for (size_t at = first; at < first + floats_per_vector; at += doubles_per_vector) {
        const Doubles size = load_doubles(block.weight + at) * norm_at(at) * scale;
        const Bits mass = Bits(greater(filled<Doubles>(1.0), size) + shift) - Bits(shift);
        store(masses + at, mass);
        sum += mass;
      }
    }
  };
  if (block.frames == nullptr) {
    make([&](size_t at) { return load_doubles(block.norm + at); });
  } else {
    make([&](size_t at) {
      return load_doubles(block.norm + at) * load_doubles(block.exposure + at);
    });
  }
  terms.mass = total(sum);
}

// The sum of the masses whose values pass a test.
struct MassSum {
  Bits lower{}, upper{};

#ifdef __AVX512F__
  using Mask = __mmask16;
  RINGSUM_INLINE static Mask less(Floats a, Floats b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
  }
  RINGSUM_INLINE static Mask at_most(Floats a, Floats b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
  }
  RINGSUM_INLINE static Mask is_nan(Floats a) { return _mm512_cmp_ps_mask(a, a, _CMP_UNORD_Q); }
  RINGSUM_INLINE static Mask but(Mask mask, Mask other) { return _kandn_mask16(other, mask); }
  RINGSUM_INLINE static unsigned bits(Mask mask) { return mask; }

  RINGSUM_INLINE void add(Mask mask, const uint64_t* masses) {
    const auto add_half = [](Bits sum, __mmask8 half, const uint64_t* from) {
      return Bits(_mm512_mask_add_epi64(__m512i(sum), half, __m512i(sum), load<__m512i>(from)));
    };
    lower = add_half(lower, __mmask8(mask), masses);
    upper = add_half(upper, __mmask8(_kshiftri_mask16(mask, 8)), masses + 8);
  }
#else
  using Mask = Integers;
  RINGSUM_INLINE static Mask less(Floats a, Floats b) { return a < b; }
  RINGSUM_INLINE static Mask at_most(Floats a, Floats b) { return a <= b; }
  // NOLINTNEXTLINE(misc-redundant-expression): only NaN differs from itself
  RINGSUM_INLINE static Mask is_nan(Floats a) { return a != a; }
  RINGSUM_INLINE static Mask but(Mask mask, Mask other) { return mask & ~other; }
  RINGSUM_INLINE static unsigned bits(Mask mask) { return sign_bits(mask); }

  // Zipping stays within 16 bytes, so those first get pairs from each half: ab cd ef gh -> ab ef cd
  // gh.
  RINGSUM_INLINE void add(Mask mask, const uint64_t* masses) {
    const Bits pairs = [=]<size_t... at>(std::index_sequence<at...>) {
      return __builtin_shufflevector(Bits(mask), Bits(mask), (at / 2 + at % 2 * (width / 16))...);
    }
    (std::make_index_sequence<width / 8>{});
    lower += zip<uint32_t, 0>(pairs, pairs) & load(masses);
    upper += zip<uint32_t, 1>(pairs, pairs) & load(masses + width / 8);
  }
#endif

  RINGSUM_INLINE uint64_t sum() const { return total(lower + upper); }
};

RINGSUM_INLINE Floats values_at(const BinPixels& pixels, size_t at) {
  auto signal = load<Floats>(pixels.raw + at);
  auto norm = load<Floats>(pixels.norm + at);
  if (pixels.frames != nullptr) norm *= load<Floats>(pixels.exposure + at);
  if (pixels.dark != nullptr && pixels.frames == nullptr) signal -= load<Floats>(pixels.dark + at);
  if (pixels.dark != nullptr && pixels.frames != nullptr) {
    for (size_t one = 0; one < floats_per_vector; ++one) {
      signal[one] = float(signal[one] - double{pixels.frames[at + one]} * pixels.dark[at + one]);
    }
  }
  return signal / norm;
}

RINGSUM_INLINE Floats rough_inverse(Floats values) {
#if defined(__AVX512F__)
  return _mm512_maskz_rcp14_ps(0xffff, values);
#elif defined(__AVX2__)
  return _mm256_rcp_ps(values);
#else
  return 1 / values;
#endif
}

inline void make_rough_values(const BinPixels& given, float* values) {
  const BinPixels pixels = given;
  const auto make = [&](auto value_at) {
    for (size_t at = 0; at < pixels.count; at += floats_per_vector)
      store(values + at, value_at(at));
  };
  const auto inverse = [&](size_t at) { return rough_inverse(load<Floats>(pixels.norm + at)); };
  if (pixels.frames != nullptr) return make([&](size_t at) { return values_at(pixels, at); });
  if (pixels.dark == nullptr) {
    return make([&](size_t at) { return load<Floats>(pixels.raw + at) * inverse(at); });
  }
  make([&](size_t at) {
    return (load<Floats>(pixels.raw + at) - load<Floats>(pixels.dark + at)) * inverse(at);
  });
}

// With a fused multiply-add the remainder is exact, and one step of Newton's then gives what a
// division would, in a seventh of the time. An overflow comes out as NaN.
RINGSUM_INLINE Floats quotient(Floats signal, Floats norm, [[maybe_unused]] Floats inverse) {
#if defined(__AVX512F__)
  const Floats rough = signal * inverse;
  return _mm512_fmadd_ps(_mm512_fnmadd_ps(rough, norm, signal), inverse, rough);
#elif defined(__AVX2__)
  const Floats rough = signal * inverse;
  return _mm256_fmadd_ps(_mm256_fnmadd_ps(rough, norm, signal), inverse, rough);
#else
  return signal / norm;
#endif
}

inline uint64_t make_block_values(const BinPixels& block, const uint64_t* masses,
                                  const BlockTerms& terms, float* values) {
  const float *const raw = block.raw, *const norm = block.norm, *const dark = block.dark;
  const size_t end = padded(block.count);
  Floats probe{};  // NaN if any value is
  const auto make = [&](auto signal_at) {
    for (size_t first = 0; first < end; first += bin_padding) {
      Floats step{};
#pragma GCC unroll 4
      for (size_t at = first; at < first + bin_padding; at += floats_per_vector) {
        const Floats value =
            quotient(signal_at(at), load<Floats>(norm + at), load<Floats>(terms.inverse_norm + at));
        store(values + at, value);
        step = at == first ? value : step + value;
      }
      probe += step;
    }
  };
  if (block.frames == nullptr && dark == nullptr) {
    make([&](size_t at) { return load<Floats>(raw + at); });
  } else if (block.frames == nullptr) {
    make([&](size_t at) { return load<Floats>(raw + at) - load<Floats>(dark + at); });
  }
  if (block.frames == nullptr && MassSum::bits(MassSum::is_nan(probe)) == 0) return terms.mass;

  MassSum invalid;
  for (size_t at = 0; at < end; at += floats_per_vector) {
    if (block.frames == nullptr && MassSum::bits(MassSum::is_nan(load<Floats>(values + at))) == 0) {
      continue;
    }
    const Floats value = values_at(block, at);
    store(values + at, value);
    invalid.add(MassSum::is_nan(value), masses + at);
  }
  return terms.mass - invalid.sum();
}

// For each byte, the numbers of its set bits: 0b0110 gives 1 2.
struct SetBits {
  alignas(64) uint8_t numbers[256][8] = {};

  constexpr SetBits() {
    for (size_t byte = 0; byte < 256; ++byte) {
      for (size_t bit = 0, found = 0; bit < 8; ++bit) {
        if (byte >> bit & 1) numbers[byte][found++] = uint8_t(bit);
      }
    }
  }
};
inline constexpr SetBits set_bits;

// Lists the indices from `first` to `end` of the values in the band, and then up to a vector of
// anything. Given `copies`, it copies those values there and adds up the masses below the band.
template <bool with_copies>
RINGSUM_INLINE size_t list_band(const float* values, const uint64_t* masses, size_t first,
                                size_t end, Band band, uint32_t* found, float* copies,
                                MassSum& below) {
  const auto low = filled<Floats>(band.low), high = filled<Floats>(band.high);
  [[maybe_unused]] Integers index = Integers{} + int32_t(first);
  if constexpr (width == 64) index += element_numbers();
  size_t count = 0;
#pragma GCC unroll 2
  for (size_t at = first; at < end; at += floats_per_vector, index += int32_t{floats_per_vector}) {
    const auto value = load<Floats>(values + at);
    const MassSum::Mask is_below = MassSum::less(value, low);
    if constexpr (with_copies) below.add(is_below, masses + at);
    const unsigned bits = MassSum::bits(MassSum::but(MassSum::at_most(value, high), is_below));
#if defined(__AVX512F__)
    const auto mask = __mmask16(bits);
    store(found + count, _mm512_mask_compress_epi32(__m512i(index), mask, __m512i(index)));
    if constexpr (with_copies) store(copies + count, _mm512_mask_compress_ps(value, mask, value));
#elif defined(__AVX2__)
    const __m256i numbers =
        _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load<int64_t>(set_bits.numbers[bits])));
    store(found + count, index + Integers(numbers));
    if constexpr (with_copies) store(copies + count, _mm256_permutevar8x32_ps(value, numbers));
#else
    for (size_t bit = 0, next = count; bit < floats_per_vector; next += bits >> bit++ & 1) {
      found[next] = at + bit;
      if constexpr (with_copies) copies[next] = value[bit];
    }
#endif
    count += __builtin_popcount(bits);
  }
  return count;
}

inline size_t find_band(const float* values, size_t count, Band band, uint32_t* found) {
  MassSum unused;
  return list_band<false>(values, nullptr, 0, count, band, found, nullptr, unused);
}

// A stretch at a time, so that the masses are copied while they are in the L1 cache.
inline void narrow(const Candidates& given, Band band, Candidates& within) {
  constexpr size_t stretch = 1536;
  const Candidates from = given, to = within;
  MassSum below;
  uint64_t mass = 0;
  size_t count = 0;
  for (size_t first = 0; first < from.count; first += stretch) {
    const size_t end = count + list_band<true>(from.values, from.masses, first,
                                               lesser(from.count, first + stretch), band,
                                               to.indices + count, to.values + count, below);
    for (; count + 4 <= end; count += 4) {
#pragma GCC unroll 4
      for (size_t at = 0; at < 4; ++at) {
        mass += to.masses[count + at] = from.masses[to.indices[count + at]];
      }
    }
    for (; count < end; ++count) mass += to.masses[count] = from.masses[to.indices[count]];
  }
  for (size_t at = 0; from.indices != nullptr && at < count; ++at) {
    to.indices[at] = from.indices[to.indices[at]];
  }
  pad(to.values, count, ~Bits{});
  within.count = count;
  within.mass = mass;
  within.mass_before = from.mass_before + below.sum();
}

// For each rank, the highest value that has no more than that below it. What `add` adds for each
// lower value makes a rank.
template <class V, class Add>
RINGSUM_INLINE Band values_at_ranks(const float* sample, size_t count, V low_rank, V high_rank,
                                    Add add) {
  constexpr size_t parts = bin_padding / floats_per_vector;
  auto low = filled<Floats>(-infinite), high = low;
  for (size_t first = 0; first < count; first += bin_padding) {
    Floats values[parts];
    V ranks[parts][4] = {};
    for (size_t part = 0; part < parts; ++part) {
      values[part] = load<Floats>(sample + first + part * floats_per_vector);
    }
    for (size_t other = 0; other < count; other += 4) {
#pragma GCC unroll 16
      for (size_t turn = 0; turn < 4 * parts; ++turn) {
        V& rank = ranks[turn % parts][turn / parts];
        rank = add(rank, sample[other + turn / parts], values[turn % parts], other + turn / parts);
      }
    }
    for (size_t part = 0; part < parts; ++part) {
      const V rank = (ranks[part][0] + ranks[part][1]) + (ranks[part][2] + ranks[part][3]);
      low = rank <= low_rank ? greater(low, values[part]) : low;
      high = rank <= high_rank ? greater(high, values[part]) : high;
    }
  }
  return {fold(low, greater), fold(high, greater)};
}

// Ranking takes the square of the sample's size. A few candidates are all ranked, by their masses.
inline Band guess_band(const Candidates& candidates, float share, float deviations) {
  constexpr size_t most_ranked = 3 * bin_padding, largest_sample = 16 * bin_padding;
  const size_t count = candidates.count;
  alignas(64) float sample[largest_sample];
  if (count <= most_ranked) {
    const float unit = 1 / float(int64_t(candidates.mass));
    for (size_t at = 0; at < (count + 3) / 4 * 4; ++at) {
      sample[at] = float(int64_t(candidates.masses[at])) * unit;
    }
    return values_at_ranks(candidates.values, count, filled<Floats>(share), filled<Floats>(share),
                           [&](Floats rank, float other, Floats values, size_t at) {
                             if (width == 64) return other < values ? rank + sample[at] : rank;
                             return rank + (other < values ? filled<Floats>(sample[at]) : 0);
                           });
  }
  const size_t size =
      lesser(largest_sample, bin_padding * size_t(1.6F + __builtin_sqrtf(float(count)) / 16));
  const uint64_t step = (count << 16) / size;
  for (size_t at = 0; at < size; ++at) sample[at] = candidates.values[(at * step + step / 2) >> 16];
  int valid = int(size);
  for (size_t at = 0; at < size; at += floats_per_vector) {
    valid -= __builtin_popcount(MassSum::bits(MassSum::is_nan(load<Floats>(sample + at))));
  }
  if (valid == 0) return {-infinite, infinite};
  const float rank = share * float(valid);
  const float reach = deviations * (__builtin_sqrtf(rank * (1 - share)) + 0.3F);
  const int low_rank = int(rank - reach + 8) - 8, high_rank = int(rank + reach);
  const Band band = values_at_ranks(sample, size, Integers{} + low_rank, Integers{} + high_rank,
                                    [](Integers below, float other, Floats values, size_t) {
                                      if (width == 64) return other < values ? below + 1 : below;
                                      return below - (other < values);
                                    });
  return {band.low, high_rank >= valid && deviations > 0 ? infinite : band.high};
}

inline void keep_ranks(const BinPixels& pixels, const float* values, RankBound first, RankBound end,
                       float* raw) {
  const float* const given = pixels.raw;
  Integers index = element_numbers();
  for (size_t at = 0, count = pixels.count; at < count; at += floats_per_vector) {
    const auto value = load<Floats>(values + at);
    const auto is_before = [&](RankBound bound) {
      return (value < bound.value) | ((value == bound.value) & (index < bound.index));
    };
    store(raw + at, load<Integers>(given + at) | is_before(first) | ~is_before(end));
    index += int32_t{floats_per_vector};
  }
}

}  // namespace
}  // namespace ringsum::cpu::RINGSUM_TARGET
