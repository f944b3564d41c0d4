// What the kernels for a bin's pixels share: float64 arithmetic, and folding a vector into a
// number.
#pragma once

#include <utility>

#include "engine/cpu/bin_kernel.hpp"
#include "engine/cpu/kernels/vectors.hpp"

namespace ringsum::cpu::RINGSUM_TARGET {
namespace {

inline constexpr float infinite = __builtin_inff();

template <class V, class T>
RINGSUM_INLINE V filled(T value) {
  return value - V{};
}

RINGSUM_INLINE Integers element_numbers() {
  constexpr int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<Integers>(numbers);
}

RINGSUM_INLINE Doubles load_doubles(const float* from) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtps_pd(0xff, load<__m256>(from));
#elif defined(__AVX2__)
  return _mm256_cvtps_pd(load<__m128>(from));
#else
  return __builtin_convertvector(load<Vector<float, width / 2> >(from), Doubles);
#endif
}

RINGSUM_INLINE Doubles add_product(Doubles sum, Doubles a, Doubles b) {
#if defined(__AVX512F__)
  return _mm512_fmadd_pd(a, b, sum);
#elif defined(__AVX2__)
  return _mm256_fmadd_pd(a, b, sum);
#else
  return a * b + sum;
#endif
}

RINGSUM_INLINE size_t padded(size_t count) {
  return (count + bin_padding - 1) / bin_padding * bin_padding;
}

// With elements of all zeros or, which is NaN, all ones.
template <class T>
RINGSUM_INLINE void pad(T* values, size_t count, Bits filling) {
  for (size_t at = 0; count % bin_padding != 0 && at < bin_padding; at += width / sizeof(T)) {
    store(values + count + at, filling);
  }
}

// Both pass over a NaN in `next`.
inline constexpr auto lesser = [](auto so_far, auto next) { return next < so_far ? next : so_far; };
inline constexpr auto greater = [](auto so_far, auto next) {
  return next > so_far ? next : so_far;
};

template <size_t first, class V, size_t... index>
RINGSUM_INLINE auto elements_from(V values, std::index_sequence<index...> /*unused*/) {
  return __builtin_shufflevector(values, values, (first + index)...);
}

template <class V, class Join>
RINGSUM_INLINE auto fold(V values, Join join) {
  constexpr size_t half = sizeof values / sizeof values[0] / 2;
  if constexpr (half == 1) {
    return join(values[0], values[1]);
  } else {
    constexpr auto indices = std::make_index_sequence<half>{};
    return fold(join(elements_from<0>(values, indices), elements_from<half>(values, indices)),
                join);
  }
}

template <class V>
RINGSUM_INLINE auto total(V values) {
  return fold(values, [](auto a, auto b) { return a + b; });
}

}  // namespace
}  // namespace ringsum::cpu::RINGSUM_TARGET
