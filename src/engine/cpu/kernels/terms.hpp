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
void make_terms_of(const Gathered pixels, const Terms terms) {
#pragma omp simd
  for (size_t at = 0; at < terms.count; ++at) {
    const float stored = pixels.raw[at];
    const float stored_weight = pixels.weight[at];
    const bool valid = !__builtin_isnan(stored);
    const float raw = valid ? stored : 0.0F;
    const double weight = valid ? stored_weight : 0.0F;
    double signal = raw;
    double norm = pixels.norm[at];
    double variance = raw > 1 ? raw : 1.0F;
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
}

inline void make_terms(const Gathered& pixels, const Terms& terms) {
  if (pixels.share == nullptr) {
    make_terms_of<true>(pixels, terms);
  } else {
    make_terms_of<false>(pixels, terms);
  }
}

inline TermSums sum_terms(const Terms& terms) {
  Doubles signal{}, norm{}, weight{}, variance{}, norm_squares{};
  for (size_t at = 0; at < terms.count; at += doubles_per_vector) {
    const auto norms = load<Doubles>(terms.norm + at);
    signal += load<Doubles>(terms.signal + at);
    norm += norms;
    weight += load<Doubles>(terms.weight + at);
    variance += load<Doubles>(terms.variance + at);
    norm_squares += norms * norms;
  }
  return {total(signal), total(norm), total(weight), total(variance), total(norm_squares)};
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

inline bool reject_terms(const Terms& terms, double mean, double reach) {
  bool rejected = false;
  for (size_t at = 0; at < terms.count; at += doubles_per_vector) {
    const Bits outside = Bits(magnitude(deviations(terms, at, mean)) >
                              reach * magnitude(load<Doubles>(terms.norm + at)));
    if (!any(outside)) continue;
    rejected = true;
    double* const arrays[] = {terms.signal, terms.norm, terms.weight, terms.variance};
    for (double* array : arrays) store(array + at, load(array + at) & ~outside);
  }
  return rejected;
}

}  // namespace
}  // namespace ringsum::cpu::RINGSUM_TARGET
