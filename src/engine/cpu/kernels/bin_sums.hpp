// Sums over the pixels of one bin, all in float64.
#pragma once

#include "engine/cpu/bin_kernel.hpp"
#include "engine/cpu/kernels/folding.hpp"
#include "engine/cpu/kernels/integrate.hpp"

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

inline Moments sum_constants(const BinPixels& block) {
  Doubles numbers{};
  for (size_t at = 0; at < doubles_per_vector; ++at) numbers[at] = double(at);
  ConstantSums constants;
  Doubles variance{};
  for (size_t at = 0; at < block.count; at += doubles_per_vector, numbers += doubles_per_vector) {
    const Doubles weight = numbers < double(block.count) ? load_doubles(block.weight + at) : 0;
    constants.add(weight, weight * load_doubles(block.norm + at));
    if (block.variance != nullptr) variance += weight * weight * load_doubles(block.variance + at);
  }
  Moments sums{.variance = total(variance), .pixels = double(block.count)};
  constants.add_to(sums);
  return sums;
}

template <bool with_variance, bool with_spread>
void prepare_as(const BinPixels& block, BlockTerms& terms) {
  const float *const weights = block.weight, *const norms = block.norm;
  for (size_t first = 0, end = padded(block.count); first < end; first += floats_per_vector) {
    store(terms.inverse_norm + first, 1 / load<Floats>(norms + first));
#pragma GCC unroll 2
    for (size_t at = first; at < first + floats_per_vector; at += doubles_per_vector) {
      const Doubles weight = load_doubles(weights + at);
      store(terms.weight + at, weight);
      if constexpr (with_spread) store(terms.norm + at, weight * load_doubles(norms + at));
      if constexpr (with_variance) store(terms.weight_squares + at, weight * weight);
    }
  }
}

inline void prepare_block(const BinPixels& block, LookParts parts, BlockTerms& terms) {
  if (!parts.spread) {
    prepare_as<true, false>(block, terms);
  } else {
    (parts.variance ? prepare_as<true, true> : prepare_as<false, true>)(block, terms);
  }
  pad(terms.weight_squares, block.count, Bits{});
  pad(terms.inverse_norm, block.count, ~Bits{});
  if (block.dark == nullptr) return;
  const float* const darks = block.dark;
  for (size_t at = 0, end = block.count; at < end; at += doubles_per_vector) {
    store(terms.less_dark + at, -load<Doubles>(terms.weight + at) * load_doubles(darks + at));
  }
  pad(terms.less_dark, block.count, Bits{});
}

enum class Poisson : uint8_t { none, of_counts, with_floor };

template <bool with_dark, Poisson poisson, bool with_spread>
bool look_as(const BinPixels& block, const BlockTerms& terms, const Moments& constants,
             OpenLook& look) {
  constexpr bool with_variance = poisson != Poisson::none;
  // Enough to hide the latency of an addition, and few enough to stay in registers.
  constexpr size_t chains = width == 64 || (with_variance && with_spread) ? 2 : 4;
  Doubles signal[chains] = {}, variance[chains] = {}, squares[chains] = {}, cross[chains] = {};
  auto lowest = load<Floats>(look.lowest), highest = load<Floats>(look.highest);
  const auto least = filled<Doubles>(double{block.least_variance});
  for (size_t first = 0; first < block.count; first += chains * doubles_per_vector) {
    Floats given{};
#pragma GCC unroll 4
    for (size_t chain = 0; chain < chains; ++chain) {
      const size_t at = first + chain * doubles_per_vector;
      if (chain % 2 == 0) {
        given = load<Floats>(block.raw + at);
        const Floats value = (with_dark ? given - load<Floats>(block.dark + at) : given) *
                             load<Floats>(terms.inverse_norm + at);
        lowest = lesser(lowest, value);
        highest = greater(highest, value);
      }
      // Loads are what AVX-512 has to spare, and shuffles what the others have.
      const Doubles raw = width == 64      ? load_doubles(block.raw + at)
                          : chain % 2 == 0 ? widen(given).lower
                                           : widen(given).upper;
      const auto weight = load<Doubles>(terms.weight + at);
      const Doubles term =
          with_dark ? add_product(load<Doubles>(terms.less_dark + at), raw, weight) : raw * weight;
      Doubles& sum = signal[with_spread ? chain % 2 : chain];
      sum = with_dark || with_spread ? sum + term : add_product(sum, raw, weight);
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
  store(look.lowest, lowest);
  store(look.highest, highest);

  const auto sum_of = [](const Doubles(&parts)[chains]) {
    if constexpr (chains == 2) return parts[0] + parts[1];
    if constexpr (chains == 4) return (parts[0] + parts[1]) + (parts[2] + parts[3]);
  };
  const Doubles probe = sum_of(signal);
  if (any(Bits(probe != probe))) return false;  // NOLINT(misc-redundant-expression): NaN
  const auto add = [&](double* to, const Doubles(&parts)[chains]) {
    store(to, load<Doubles>(to) + sum_of(parts));
  };
  add(look.signal, signal);
  if constexpr (with_variance) add(look.variance, variance);
  if constexpr (with_spread) add(look.squares, squares);
  if constexpr (with_spread) add(look.cross, cross);
  static_assert(sizeof constants == 64);
  auto* const to = reinterpret_cast<uint8_t*>(&look.sums.moments);
  for (size_t at = 0; at < sizeof constants; at += width) {
    store(to + at, load<Doubles>(to + at) +
                       load<Doubles>(reinterpret_cast<const uint8_t*>(&constants) + at));
  }
  return true;
}

template <bool with_dark>
RINGSUM_INLINE bool look_with(const BinPixels& block, LookParts parts, const BlockTerms& terms,
                              const Moments& constants, OpenLook& look) {
  const auto add = [&]<Poisson poisson>() {
    return parts.spread ? look_as<with_dark, poisson, true>(block, terms, constants, look)
                        : look_as<with_dark, poisson, false>(block, terms, constants, look);
  };
  if (!parts.variance) return add.template operator()<Poisson::none>();
  return parts.no_floor ? add.template operator()<Poisson::of_counts>()
                        : add.template operator()<Poisson::with_floor>();
}

inline bool look_at_block(const BinPixels& block, LookParts parts, const BlockTerms& terms,
                          const Moments& constants, OpenLook& look) {
  return block.dark != nullptr ? look_with<true>(block, parts, terms, constants, look)
                               : look_with<false>(block, parts, terms, constants, look);
}

inline Look end_look(OpenLook& open) {
  const auto take = [](double* from) {
    const double sum = total(load<Doubles>(from));
    store(from, Doubles{});
    return sum;
  };
  Look look{open.sums};
  open.sums = {};
  look.sums.moments.signal += take(open.signal);
  look.sums.moments.variance += take(open.variance);
  look.sums.squares += take(open.squares);
  look.sums.cross += take(open.cross);
  look.lowest = fold(load<Floats>(open.lowest), lesser);
  look.highest = fold(load<Floats>(open.highest), greater);
  store(open.lowest, filled<Floats>(infinite));
  store(open.highest, filled<Floats>(-infinite));
  return look;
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
