// The weighted sums over one tile.
//
// Both forms keep one float32 sum for each place in a quad, and add the four in the same order, so
// that a frame's result does not depend on how many frames came with it.
#pragma once

#include "engine/cpu/kernel.hpp"
#include "engine/cpu/kernels/reorder.hpp"
#include "engine/cpu/kernels/vectors.hpp"

namespace ringsum::cpu::RINGSUM_TARGET {
namespace {

using FourFloats = Vector<float, 16>;

template <class V>
RINGSUM_INLINE V multiply_add(V a, V b, V sum) {
#ifdef __AVX2__
  if constexpr (sizeof(V) == 16) {
    return _mm_fmadd_ps(a, b, sum);
  } else if constexpr (sizeof(V) == 32) {
    return _mm256_fmadd_ps(a, b, sum);
  } else {
    return _mm512_fmadd_ps(a, b, sum);
  }
#else
  return a * b + sum;
#endif
}

// A negative float is a negative integer too (-1 is 0xbf800000), so an integer maximum does it.
// Compilers avoid the one for floats, which treats NaN differently.
template <class V>
RINGSUM_INLINE V at_least_zero(V values) {
  const auto bits = Vector<int32_t, sizeof(V)>(values);
  return V(bits > 0 ? bits : 0);
}

// On the scale of `value`. No weight is small enough for its term to underflow.
template <Reading reading = Reading::floating, class V>
RINGSUM_INLINE V excess_of(V value, float floor) {
  return at_least_zero(value - floor / reading_scale<reading>);
}

struct Widened {
  Doubles lower, upper;
};

RINGSUM_INLINE Widened widen(Floats values) {
#if defined(__AVX512F__)
  const Doubles lower = _mm512_maskz_cvtps_pd(0xff, _mm512_extractf32x8_ps(values, 0));
  const Doubles upper = _mm512_maskz_cvtps_pd(0xff, _mm512_extractf32x8_ps(values, 1));
#elif defined(__AVX2__)
  const Doubles lower = _mm256_cvtps_pd(_mm256_castps256_ps128(values));
  const Doubles upper = _mm256_cvtps_pd(_mm256_extractf128_ps(values, 1));
#else
  const auto all = __builtin_convertvector(values, Vector<double, 2 * width>);
  const Doubles lower = load<Doubles>(&all);
  const Doubles upper = load<Doubles>(reinterpret_cast<const uint8_t*>(&all) + width);
#endif
  return {lower, upper};
}

RINGSUM_INLINE void add_to(double* sums, Widened values) {
  store(sums, load<Doubles>(sums) + values.lower);
  store(sums + doubles_per_vector, load<Doubles>(sums + doubles_per_vector) + values.upper);
}

// A vector of the lanes from `lane` on, for a place in a quad.
template <Reading reading>
RINGSUM_INLINE Floats read_record(const Records& records, size_t offset, size_t lane) {
  if constexpr (reading == Reading::bit) {
    Integers lane_bits;
    for (size_t at = 0; at < floats_per_vector; ++at) lane_bits[at] = 1 << (lane + at);
    return (lane_bits & records.low[offset / 4]) != 0 ? Floats{} + 1 : Floats{};
  } else {
    return read_floats<reading>(records.low, records.high, offset * (lanes / 4) + lane);
  }
}

#ifdef __AVX512F__
// Left to itself, g++ goes through a general register, at twice the cost.
RINGSUM_INLINE __mmask16 load_mask(const uint16_t* records, size_t offset) {
  asm("" : "+r"(offset));
  const auto* const record = reinterpret_cast<const uint8_t*>(records) + offset / 2;
  __mmask16 mask;
  asm("kmovw %1, %0" : "=k"(mask) : "m"(*reinterpret_cast<const uint16_t*>(record)));
  return mask;
}
#endif

// Ends a run: its four sums go into float64.
template <Reading reading>
RINGSUM_INLINE void flush(const Floats (&four)[4], double* sums) {
  add_to(sums, widen(((four[0] + four[2]) + (four[1] + four[3])) * reading_scale<reading>));
}

// One multiplication for four weights, which are then broadcast by loads. Those cost no arithmetic.
RINGSUM_INLINE void square_weights(const Quad& quad, float (&squares)[4]) {
  store(squares, load<FourFloats>(quad.weight) * load<FourFloats>(quad.weight));
  asm("" : "+m"(squares));
}

// `counts` is the excess where no value is negative and there is no floor, with fewer steps.
enum class Second { none, excess, counts };

// What integrate_lanes_as does not flush, the compiler leaves out of this.
template <Reading reading, Second second>
RINGSUM_INLINE void add_weight(const Records& records, size_t offset, size_t lane, float weight,
                               float square, float floor, Floats& raw, Floats& excess) {
#ifdef __AVX512F__
  // A bit record is a mask as it stands, so nothing is converted.
  if constexpr (reading == Reading::bit && second != Second::excess) {
    const __mmask16 lit = load_mask(records.low, offset);
    raw = _mm512_mask_add_ps(raw, lit, raw, weight - Floats{});
    excess = _mm512_mask_add_ps(excess, lit, excess, square - Floats{});
    return;
  }
#endif
  const Floats value = read_record<reading>(records, offset, lane);
  raw = multiply_add(weight - Floats{}, value, raw);
  const Floats counted = second == Second::excess ? excess_of<reading>(value, floor) : value;
  excess = multiply_add(square - Floats{}, counted, excess);
}

template <Reading reading, bool with_raw, Second second, size_t vectors = width == 64 ? 1 : 2>
void integrate_lanes_as(TileWeights weights, Records records, Accumulators sums) {
  if constexpr (width == 32 && vectors == 2 && reading <= Reading::half && with_raw) {
    if (records.used_lanes == few_lanes) {
      return integrate_lanes_as<reading, with_raw, second, 1>(weights, records, sums);
    }
  }
  constexpr size_t step = vectors * floats_per_vector;
  // A constant wherever one step is all, so that the loop goes.
  const size_t end_lane = width == 16 ? records.used_lanes : step;
  const Quad* next = weights.quads;
  for (const Run* run = weights.runs; run != weights.runs + weights.run_count; ++run) {
    const Quad* const begin = next;
    next += run->quads;
    for (size_t lane = 0; lane < end_lane; lane += step) {
      Floats raw[vectors][4] = {};
      Floats excess[vectors][4] = {};
      const Quad* quad = begin;
      do {
        __builtin_prefetch(quad + 128);
        alignas(16) float squares[4] = {};
        if constexpr (second != Second::none) square_weights(*quad, squares);
#pragma GCC unroll 4
        for (int place = 0; place < 4; ++place) {
#pragma GCC unroll 2
          for (size_t part = 0; part < vectors; ++part) {
            add_weight<reading, second>(
                records, quad->offset[place], lane + part * floats_per_vector, quad->weight[place],
                squares[place], sums.floor, raw[part][place], excess[part][place]);
          }
        }
      } while (++quad != next);
#pragma GCC unroll 2
      for (size_t part = 0; part < vectors; ++part) {
        const size_t at = size_t{run->bin} * lanes + lane + part * floats_per_vector;
        if constexpr (with_raw) flush<reading>(raw[part], sums.raw + at);
        if constexpr (second != Second::none) flush<reading>(excess[part], sums.excess + at);
      }
    }
  }
}

// A product of two floats is exact in float64, so here the two forms need only the same order.
template <Reading reading>
void integrate_lanes_in_float64(TileWeights weights, Records records, double* __restrict sums) {
  constexpr size_t parts = lanes / floats_per_vector;
  const Quad* quad = weights.quads;
  for (const Run* run = weights.runs; run != weights.runs + weights.run_count; ++run) {
    Widened partial[parts] = {};
    for (const Quad* end = quad + run->quads; quad != end; ++quad) {
      for (int place = 0; place < 4; ++place) {
        const double weight = double{quad->weight[place]} * reading_scale<reading>;
        for (size_t part = 0; part < parts; ++part) {
          const Widened value =
              widen(read_record<reading>(records, quad->offset[place], part * floats_per_vector));
          partial[part].lower += weight * value.lower;
          partial[part].upper += weight * value.upper;
        }
      }
    }
    for (size_t part = 0; part < parts; ++part) {
      add_to(sums + size_t{run->bin} * lanes + part * floats_per_vector, partial[part]);
    }
  }
}

inline void integrate_lanes(TileWeights weights, Records records, Accumulators sums) {
  const auto integrate = [&]<Reading reading>() {
    if (sums.in_float64) {
      integrate_lanes_in_float64<reading>(weights, records, sums.raw);
      if (sums.excess == nullptr) return;
      return integrate_lanes_as<reading, false, Second::excess>(weights, records, sums);
    }
    if (sums.excess == nullptr) {
      return integrate_lanes_as<reading, true, Second::none>(weights, records, sums);
    }
    if constexpr (reading <= Reading::half) {
      if (sums.floor == 0) {
        return integrate_lanes_as<reading, true, Second::counts>(weights, records, sums);
      }
    }
    integrate_lanes_as<reading, true, Second::excess>(weights, records, sums);
  };
#if RINGSUM_VECTOR_BYTES == 64
  if (records.has_bit_records) return integrate.operator()<Reading::bit>();
#endif
  with_reading(reading_of(records.type, records.bits), integrate);
}

template <bool with_raw, bool with_excess>
void integrate_single_as(TileWeights weights, const float* values, Accumulators sums) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(values);
  const Run* const end_run = weights.runs + weights.run_count;
  const Quad* quad = weights.quads;
  for (const Run* run = weights.runs; run != end_run; ++run) {
    // The sums of a cake outgrow the cache.
    if (end_run - run > 16) __builtin_prefetch(sums.raw + run[16].bin, 1);
    FourFloats raw{}, excess{};
    for (const Quad* end = quad + run->quads; quad != end; ++quad) {
      __builtin_prefetch(quad + 256);
      const auto pixel = [&](int place) { return load<float>(bytes + quad->offset[place]); };
      const FourFloats weight = load<FourFloats>(quad->weight);
      const FourFloats value{pixel(0), pixel(1), pixel(2), pixel(3)};
      if constexpr (with_raw) raw = multiply_add(weight, value, raw);
      if constexpr (with_excess) {
        excess = multiply_add(weight * weight, excess_of(value, sums.floor), excess);
      }
    }
    if constexpr (with_raw) sums.raw[run->bin] += (raw[0] + raw[2]) + (raw[1] + raw[3]);
    if constexpr (with_excess)
      sums.excess[run->bin] += (excess[0] + excess[2]) + (excess[1] + excess[3]);
  }
}

inline void integrate_single_in_float64(TileWeights weights, const float* values, double* sums) {
  const Quad* quad = weights.quads;
  for (const Run* run = weights.runs; run != weights.runs + weights.run_count; ++run) {
    double partial = 0;
    for (const Quad* end = quad + run->quads; quad != end; ++quad) {
      for (int place = 0; place < 4; ++place) {
        partial += double(quad->weight[place]) * values[quad->offset[place] / 4];
      }
    }
    sums[run->bin] += partial;
  }
}

inline void integrate_single(TileWeights weights, const float* values, Accumulators sums) {
  if (sums.in_float64) {
    integrate_single_in_float64(weights, values, sums.raw);
    if (sums.excess != nullptr) integrate_single_as<false, true>(weights, values, sums);
  } else if (sums.excess != nullptr) {
    integrate_single_as<true, true>(weights, values, sums);
  } else {
    integrate_single_as<true, false>(weights, values, sums);
  }
}

}  // namespace
}  // namespace ringsum::cpu::RINGSUM_TARGET
