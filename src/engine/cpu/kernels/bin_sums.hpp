// Sums over the pixels of one bin, all in float64.
#pragma once

#include "engine/cpu/bin_kernel.hpp"
#include "engine/cpu/kernels/folding.hpp"

namespace ringsum::cpu::RINGSUM_TARGET {
namespace {

// The sums that do not depend on the values.
struct ConstantSums {
  Doubles norm{}, weight{}, norm_squares{}, norm_cubes{}, weight_squares{};

  RINGSUM_INLINE void add(Doubles weights, Doubles weighted_norms) {
    const Doubles squares = weighted_norms * weighted_norms;
    norm += weighted_norms;
    weight += weights;
    norm_squares += squares;
    norm_cubes = add_product(norm_cubes, squares, weighted_norms);
    weight_squares = add_product(weight_squares, weights, weights);
  }

  RINGSUM_INLINE void add_to(Moments& sums) const {
    sums.norm += total(norm);
    sums.weight += total(weight);
    sums.norm_squares += total(norm_squares);
    sums.norm_cubes += total(norm_cubes);
    sums.weight_squares += total(weight_squares);
  }
};

RINGSUM_INLINE void invert_norms(const BinPixels& block, BlockTerms& terms) {
  const float* const norms = block.norm;
  const size_t count = block.count;
  for (size_t at = 0; at < count; at += floats_per_vector) {
    store(terms.inverse_norm + at, 1 / load<Floats>(norms + at));
  }
  for (size_t at = 0; count % bin_padding != 0 && at < bin_padding; at += floats_per_vector) {
    store(terms.inverse_norm + count + at, ~Integers{});
  }
}

inline void prepare_block(const BinPixels& pixels, LookParts parts, BlockTerms& terms) {
  const BinPixels block = pixels;
  const size_t end = padded(block.count);
  ConstantSums constants;
  const auto add = [&](size_t at, Doubles weight) {
    const Doubles norm = weight * load_doubles(block.norm + at);
    constants.add(weight, norm);
    store(terms.weight + at, weight);
    store(terms.norm + at, norm);
    store(terms.weight_squares + at, weight * weight);
  };
  size_t first = 0;
  for (; first + doubles_per_vector <= block.count; first += doubles_per_vector) {
    add(first, load_doubles(block.weight + first));
  }
  Doubles numbers{};
  for (size_t at = 0; at < doubles_per_vector; ++at) numbers[at] = double(at);
  for (; first < end; first += doubles_per_vector) {
    const auto left = double(int64_t(block.count - first));
    add(first, numbers < left ? load_doubles(block.weight + first) : 0);
  }
  for (size_t at = 0; block.dark != nullptr && at < end; at += doubles_per_vector) {
    store(terms.dark + at, load<Doubles>(terms.weight + at) * load_doubles(block.dark + at));
  }
  Doubles variance{};
  for (size_t at = 0; block.variance != nullptr && at < end; at += doubles_per_vector) {
    variance += load<Doubles>(terms.weight_squares + at) * load_doubles(block.variance + at);
  }
  terms.constants = {.variance = total(variance), .pixels = double(block.count)};
  constants.add_to(terms.constants);
  if (parts.range) invert_norms(block, terms);
}

template <bool with_dark>
RINGSUM_INLINE void widen_range(const BinPixels& block, const BlockTerms& terms, Look& look) {
  constexpr size_t chains = bin_padding / floats_per_vector;
  Floats lowest[chains], highest[chains];
  for (size_t chain = 0; chain < chains; ++chain) {
    lowest[chain] = filled<Floats>(look.lowest);
    highest[chain] = filled<Floats>(look.highest);
  }
  for (size_t first = 0; first < block.count; first += bin_padding) {
#pragma GCC unroll 4
    for (size_t chain = 0; chain < chains; ++chain) {
      const size_t at = first + chain * floats_per_vector;
      auto value = load<Floats>(block.raw + at);
      if constexpr (with_dark) value -= load<Floats>(block.dark + at);
      value *= load<Floats>(terms.inverse_norm + at);
      lowest[chain] = lesser(lowest[chain], value);
      highest[chain] = greater(highest[chain], value);
    }
  }
  for (size_t chain = 1; chain < chains; ++chain) {
    lowest[0] = lesser(lowest[0], lowest[chain]);
    highest[0] = greater(highest[0], highest[chain]);
  }
  look.lowest = fold(lowest[0], lesser);
  look.highest = fold(highest[0], greater);
}

enum class Poisson : uint8_t { none, of_counts, with_floor };

template <bool with_dark, Poisson poisson, bool with_spread>
bool look_as(const BinPixels& block, const BlockTerms& terms, CentredSums& sums) {
  constexpr bool with_variance = poisson != Poisson::none;
  // Enough to hide the latency of an addition, and few enough to stay in registers.
  constexpr size_t chains = width == 64 || (with_variance && with_spread) ? 2 : 4;
  Doubles signal[chains] = {}, variance[chains] = {}, squares[chains] = {}, cross[chains] = {};
  const auto least = filled<Doubles>(double{block.least_variance});
  for (size_t first = 0; first < block.count; first += chains * doubles_per_vector) {
#pragma GCC unroll 4
    for (size_t chain = 0; chain < chains; ++chain) {
      const size_t at = first + chain * doubles_per_vector;
      const Doubles raw = load_doubles(block.raw + at);
      const auto weight = load<Doubles>(terms.weight + at);
      const Doubles term =
          with_dark ? add_product(-load<Doubles>(terms.dark + at), raw, weight) : raw * weight;
      signal[chain] =
          with_dark || with_spread ? signal[chain] + term : add_product(signal[chain], raw, weight);
      if constexpr (with_variance) {
        const Doubles floored = poisson == Poisson::with_floor ? greater(least, raw) : raw;
        variance[chain] =
            add_product(variance[chain], floored, load<Doubles>(terms.weight_squares + at));
      }
      if constexpr (with_spread) {
        squares[chain] = add_product(squares[chain], term, term);
        cross[chain] = add_product(cross[chain], term, load<Doubles>(terms.norm + at));
      }
    }
  }
  const auto sum_of = [](const Doubles(&parts)[chains]) {
    if constexpr (chains == 2) return total(parts[0] + parts[1]);
    if constexpr (chains == 4) return total((parts[0] + parts[1]) + (parts[2] + parts[3]));
  };
  const double whole_signal = sum_of(signal);
  if (__builtin_isnan(whole_signal)) return false;
  Moments& moments = sums.moments;
  moments.signal += whole_signal;
  moments.norm += terms.constants.norm;
  moments.weight += terms.constants.weight;
  moments.variance += with_variance ? sum_of(variance) : terms.constants.variance;
  moments.norm_squares += terms.constants.norm_squares;
  moments.norm_cubes += terms.constants.norm_cubes;
  moments.weight_squares += terms.constants.weight_squares;
  moments.pixels += terms.constants.pixels;
  if constexpr (with_spread) {
    sums.squares += sum_of(squares);
    sums.cross += sum_of(cross);
  }
  return true;
}

template <bool with_dark>
RINGSUM_INLINE bool look_with(const BinPixels& block, LookParts parts, const BlockTerms& terms,
                              Look& look) {
  if (parts.range) widen_range<with_dark>(block, terms, look);
  const auto add = [&]<Poisson poisson>() {
    return parts.spread ? look_as<with_dark, poisson, true>(block, terms, look.sums)
                        : look_as<with_dark, poisson, false>(block, terms, look.sums);
  };
  if (!parts.variance) return add.template operator()<Poisson::none>();
  return parts.no_floor ? add.template operator()<Poisson::of_counts>()
                        : add.template operator()<Poisson::with_floor>();
}

inline bool look_at_block(const BinPixels& block, LookParts parts, const BlockTerms& terms,
                          Look& look) {
  return block.dark != nullptr ? look_with<true>(block, parts, terms, look)
                               : look_with<false>(block, parts, terms, look);
}

RINGSUM_INLINE bool is_plain(const BinPixels& pixels) {
  return pixels.dark == nullptr && pixels.variance == nullptr && pixels.frames == nullptr;
}

RINGSUM_INLINE Doubles in_all_frames(const BinPixels& pixels, const float* in_one, size_t at) {
  const Doubles values = load_doubles(in_one + at);
  return pixels.frames != nullptr ? values * load_doubles(pixels.frames + at) : values;
}

template <bool plain>
void add_between_as(const BinPixels& given, double centre, double low, double high,
                    CentredSums& sums) {
  const BinPixels pixels = given;
  const auto least = filled<Doubles>(double{pixels.least_variance});
  ConstantSums constants;
  Doubles signal{}, variance{}, count{}, squares{}, cross{};
  for (size_t at = 0; at < pixels.count; at += doubles_per_vector) {
    const Doubles raw = load_doubles(pixels.raw + at);
    Doubles own_signal = raw, own_norm = load_doubles(pixels.norm + at);
    if (!plain && pixels.dark != nullptr) own_signal -= in_all_frames(pixels, pixels.dark, at);
    if (!plain && pixels.frames != nullptr) own_norm *= load_doubles(pixels.exposure + at);
    // To spare a division the limits are multiplied by n, once its sign is moved over to s.
    const Bits sign = Bits(own_norm) & uint64_t{1} << 63;
    const auto value = Doubles(Bits(own_signal) ^ sign), size = Doubles(Bits(own_norm) ^ sign);
    const auto is_between = (value >= low * size) & (value < high * size);
    const Doubles weight = is_between ? load_doubles(pixels.weight + at) : 0;
    const Doubles term = is_between ? weight * own_signal : 0;
    const Doubles norm = weight * own_norm;
    const Doubles deviation = add_product(term, filled<Doubles>(-centre), norm);
    const Doubles own_variance =
        plain || pixels.variance == nullptr
            ? greater(least, raw)
            : (is_between ? in_all_frames(pixels, pixels.variance, at) : 0);
    constants.add(weight, norm);
    signal += term;
    variance = add_product(variance, weight * weight, own_variance);
    count += is_between ? filled<Doubles>(1.0) : 0;
    squares = add_product(squares, deviation, deviation);
    cross = add_product(cross, deviation, norm);
  }
  constants.add_to(sums.moments);
  sums.moments.signal += total(signal);
  sums.moments.variance += total(variance);
  sums.moments.pixels += total(count);
  sums.squares += total(squares);
  sums.cross += total(cross);
}

inline void add_between(const BinPixels& pixels, double centre, double low, double high,
                        CentredSums& sums) {
  (is_plain(pixels) ? add_between_as<true> : add_between_as<false>)(pixels, centre, low, high,
                                                                    sums);
}

inline bool are_whole(const float* raw, size_t count) {
  Integers fractions{};
  for (size_t at = 0; at < count; at += floats_per_vector) {
    // Floats from 2^23 on have no fraction, so adding that rounds one away: 2.25 comes back as 2.
    const auto size = Floats(load<Integers>(raw + at) & INT32_MAX);
    fractions |= (size < 0x1p23F) & ((size + 0x1p23F) - 0x1p23F != size);
  }
  return !any(Bits(fractions));
}

}  // namespace
}  // namespace ringsum::cpu::RINGSUM_TARGET
