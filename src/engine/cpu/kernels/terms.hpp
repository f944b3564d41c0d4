// Passes over the pixels of one bin, in float64.
#pragma once

#include "engine/cpu/kernel.hpp"
#include "engine/cpu/kernels/vectors.hpp"

namespace ringsum::cpu::RINGSUM_TARGET {
namespace {

static_assert(term_padding % (2 * doubles_per_vector) == 0);

RINGSUM_INLINE double total(Doubles values) {
  double sum = 0;
  for (size_t index = 0; index < doubles_per_vector; ++index) sum += values[index];
  return sum;
}

RINGSUM_INLINE Doubles magnitude(Doubles values) {
  return Doubles(Bits(values) & ~uint64_t{0} >> 1);
}

// Written for the compiler to vectorise: the choices are between values that are already loaded.
template <bool plain>
bool make_terms_of(const Gathered pixels, const Terms terms) {
  int fractions = 0;
#pragma omp simd reduction(| : fractions)
  for (size_t at = 0; at < terms.count; ++at) {
    const float stored = pixels.raw[at];
    const float stored_weight = pixels.weight[at];
    const bool valid = !__builtin_isnan(stored);
    const float raw = valid ? stored : 0.0F;
    const double weight = valid ? stored_weight : 0.0F;
    double signal = raw;
    double norm = pixels.norm[at];
    double variance = raw > pixels.least_variance ? raw : pixels.least_variance;
    // Floats from 2^23 on have no fraction, so adding that rounds one away: 2.25 comes back as 2.
    const float size = __builtin_fabsf(raw);
    fractions |= int(size < 0x1p23F) & int((size + 0x1p23F) - 0x1p23F != size);
    if constexpr (!plain) {
      const double frames = pixels.share[at].frames;
      const double supplied = frames * pixels.variance[at];
      signal -= frames * pixels.dark[at];
      norm *= pixels.share[at].exposure;
      variance = supplied < 0 ? variance : supplied;
    }
    terms.signal[at] = weight * signal;
    terms.norm[at] = weight * norm;
    terms.weight[at] = weight;
    terms.variance[at] = weight * weight * variance;
  }
  return fractions == 0;
}

inline bool make_terms(const Gathered& pixels, const Terms& terms) {
  return pixels.share == nullptr ? make_terms_of<true>(pixels, terms)
                                 : make_terms_of<false>(pixels, terms);
}

// The values where a comparison holds, and 0 elsewhere.
template <class Holds>
RINGSUM_INLINE Doubles where(Holds holds, Doubles values) {
  return Doubles(Bits(holds) & Bits(values));
}

inline Moments sum_terms(const Terms& terms) {
  Doubles signal{}, norm{}, weight{}, variance{};
  Doubles norm_squares{}, norm_cubes{}, weight_squares{}, pixels{};
  for (size_t at = 0; at < terms.count; at += doubles_per_vector) {
    const auto norms = load<Doubles>(terms.norm + at);
    const auto weights = load<Doubles>(terms.weight + at);
    signal += load<Doubles>(terms.signal + at);
    norm += norms;
    weight += weights;
    variance += load<Doubles>(terms.variance + at);
    norm_squares += norms * norms;
    norm_cubes += norms * norms * norms;
    weight_squares += weights * weights;
    pixels += where(weights != 0, 1 - Doubles{});
  }
  return {total(signal),       total(norm),       total(weight),         total(variance),
          total(norm_squares), total(norm_cubes), total(weight_squares), total(pixels)};
}

RINGSUM_INLINE Doubles deviations(const Terms& terms, size_t at, double mean) {
  return load<Doubles>(terms.signal + at) - mean * load<Doubles>(terms.norm + at);
}

inline double sum_spread(const Terms& terms, double mean) {
  Doubles even{}, odd{};
  for (size_t at = 0; at < terms.count; at += 2 * doubles_per_vector) {
    const Doubles first = deviations(terms, at, mean);
    const Doubles second = deviations(terms, at + doubles_per_vector, mean);
    even += first * first;
    odd += second * second;
  }
  return total(even + odd);
}

// |w n| (s / n - mean), which is compared with |w n| times a limit to spare a division.
RINGSUM_INLINE Doubles scaled_deviations(const Terms& terms, size_t at, double mean) {
  // Copying the norm's sign bit into an exclusive or negates where the norm is negative.
  const Bits sign = load(terms.norm + at) & uint64_t{1} << 63;
  return Doubles(Bits(deviations(terms, at, mean)) ^ sign);
}

inline Tails sum_tails(const Terms& terms, double mean, double reach) {
  Doubles below{}, above{};
  Bits between{};
  for (size_t at = 0; at < terms.count; at += doubles_per_vector) {
    const Doubles deviation = scaled_deviations(terms, at, mean);
    const Doubles norms = magnitude(load<Doubles>(terms.norm + at));
    below += where(deviation < -reach * norms, deviation * deviation);
    above += where(deviation > reach * norms, deviation * deviation);
    between |= Bits(where(magnitude(deviation) <= reach * norms, norms));
  }
  return {total(below), total(above), any(between)};
}

inline bool reject_terms(const Terms& terms, double mean, Deviations kept) {
  bool rejected = false;
  for (size_t at = 0; at < terms.count; at += doubles_per_vector) {
    const Doubles deviation = scaled_deviations(terms, at, mean);
    const Doubles norms = magnitude(load<Doubles>(terms.norm + at));
    const Bits outside = Bits(deviation < kept.low * norms) | Bits(deviation > kept.high * norms);
    if (!any(outside)) continue;
    rejected = true;
    double* const arrays[] = {terms.signal, terms.norm, terms.weight, terms.variance};
    for (double* array : arrays) store(array + at, load(array + at) & ~outside);
  }
  return rejected;
}

}  // namespace
}  // namespace ringsum::cpu::RINGSUM_TARGET
